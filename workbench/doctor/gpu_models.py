"""Whole networks on the GPU: right against NumPy, and quick beside PyTorch."""

import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

from workbench import passes, runtime
from workbench.backends import get_backend
from workbench.doctor import networks
from workbench.doctor.checks import Check, correctness, guarded, target
from workbench.doctor.gpu_kernels import relative_error, rounding_of
from workbench.ir import Program
from workbench.runtime.inputs import sample_inputs
from workbench.support import format_seconds
from workbench.timing import Task, measure

_TOLERANCE = 1e-4
_FLOAT16_TOLERANCE = (
    1e-2  # Each layer rounds to 11 bits, and sums in another order round otherwise.
)
_BATCH = 32


def check_models(backend: str) -> Iterator[Check]:
    for name in ("resnet50", "encoder"):
        program = getattr(networks, name)()
        for title, check in (
            (name, _check_float32),
            (f"{name} in float16", _check_float16),
            (f"{name} at batch {_BATCH}", functools.partial(_check_speed, name)),
        ):
            yield from guarded(title, functools.partial(check, title, program, backend))


def _check_result(title: str, program: Program, backend: str, tolerance: float) -> Check:
    inputs = sample_inputs(program.graph, {"batch": 2})
    (actual,) = runtime.run(program, inputs, backend=backend).values()
    (expected,) = runtime.run(program, inputs).values()
    error = relative_error(actual, expected)
    right = error <= max(tolerance, rounding_of(get_backend(backend)))
    return correctness(title, right, f"error {error:.1e} from NumPy", error=error)


def _check_float32(title: str, program: Program, backend: str) -> Iterator[Check]:
    yield _check_result(title, program, backend, _TOLERANCE)


def _check_float16(title: str, program: Program, backend: str) -> Iterator[Check]:
    half = passes.to_float16(program).program
    yield _check_result(title, half, backend, _FLOAT16_TOLERANCE)
    batch = _batch_on_device(program, backend)
    timed = measure(*(_task(each, batch, backend) for each in (half, program)))
    seconds, wide = (measurement.median for measurement in timed)
    detail = f"{format_seconds(seconds)} beside {format_seconds(wide)} in float32"
    figures = {"seconds": seconds, "float32_seconds": wide}
    yield target(f"{title} at batch {_BATCH}", seconds < wide, detail, **figures)


def _batch_on_device(program: Program, backend: str) -> Any:
    (batch,) = sample_inputs(program.graph, {"batch": _BATCH}).values()
    return get_backend(backend).upload(batch)


def _task(program: Program, batch: Any, backend: str) -> Task:
    run = functools.partial(runtime.run, program, batch, backend=backend, on_device=True)
    return Task(run, backend=get_backend(backend))


def _check_speed(name: str, title: str, program: Program, backend: str) -> Iterator[Check]:
    """Inputs and results are on the device, for both."""
    device, batch = get_backend(backend), _batch_on_device(program, backend)
    ours = _task(program, batch, backend)
    if not _has_torch_on_gpu():
        seconds = measure(ours)[0].median
        detail = f"{format_seconds(seconds)}; there is no PyTorch with CUDA to compare with"
        yield Check(title, "absent", detail, {"seconds": seconds})
        return

    import torch

    from workbench.doctor import torch_networks

    device.release_memory()
    tensor = torch.from_dlpack(batch)
    forward = getattr(torch_networks, name)(program, tensor.device)
    torch.set_float32_matmul_precision("highest")
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
    with torch.inference_mode(), cudnn:
        (actual,) = ours.call().values()
        error = relative_error(actual.get(), forward(tensor).cpu().numpy())
        if error > max(_TOLERANCE, rounding_of(device)):
            yield correctness(title, False, f"error {error:.1e} from PyTorch", error=error)
            return
        theirs = Task(lambda: forward(tensor), backend=device)
        seconds, torch_seconds = (m.median for m in measure(ours, theirs, budget=1.5))
    figures: dict[str, Any] = {"seconds": seconds, "torch_seconds": torch_seconds, "error": error}
    detail = (
        f"{format_seconds(seconds)}, {seconds / torch_seconds:.2f} times the "
        f"{format_seconds(torch_seconds)} of PyTorch {torch.__version__} (target 2)"
    )
    yield target(title, seconds <= 2 * torch_seconds, detail, **figures)


def _has_torch_on_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    return bool(importlib.import_module("torch").cuda.is_available())
