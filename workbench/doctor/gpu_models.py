"""Whole networks on the GPU: right against NumPy, and quick beside PyTorch."""

import importlib.util
from collections.abc import Iterator
from typing import Any

from workbench import runtime
from workbench.backends import get_backend
from workbench.doctor import networks
from workbench.doctor.checks import Check, correctness, target
from workbench.doctor.gpu_kernels import relative_error
from workbench.ir import Program
from workbench.runtime.inputs import sample_inputs
from workbench.support import format_seconds
from workbench.timing import Task, measure

_TOLERANCE = 1e-4
_BATCH = 32


def check_models(backend: str) -> Iterator[Check]:
    for name in ("resnet50", "encoder"):
        program = getattr(networks, name)()
        inputs = sample_inputs(program.graph, {"batch": 2})
        (actual,) = runtime.run(program, inputs, backend=backend).values()
        (expected,) = runtime.run(program, inputs).values()
        error = relative_error(actual, expected)
        yield correctness(name, error <= _TOLERANCE, f"error {error:.1e} from NumPy", error=error)
        yield _check_speed(name, program, backend)


def _check_speed(name: str, program: Program, backend: str) -> Check:
    """Inputs and results are on the device, for both."""
    device, title = get_backend(backend), f"{name} at batch {_BATCH}"
    with device.running():
        (batch,) = map(device.upload, sample_inputs(program.graph, {"batch": _BATCH}).values())
    ours = Task(lambda: runtime.run(program, batch, backend=backend, on_device=True), None, device)
    if not _has_torch_on_gpu():
        seconds = measure(ours)[0].median
        detail = f"{format_seconds(seconds)}; there is no PyTorch with CUDA to compare with"
        return Check(title, "absent", detail, {"seconds": seconds})

    import torch

    from workbench.doctor import torch_networks

    tensor = torch.from_dlpack(batch)
    forward = getattr(torch_networks, name)(program, tensor.device)
    torch.set_float32_matmul_precision("highest")
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
    with torch.inference_mode(), cudnn:
        (actual,) = ours.call().values()
        if (error := relative_error(actual.get(), forward(tensor).cpu().numpy())) > _TOLERANCE:
            return correctness(title, False, f"error {error:.1e} from PyTorch", error=error)
        theirs = Task(lambda: forward(tensor), backend=device)
        seconds, torch_seconds = (m.median for m in measure(ours, theirs, budget=1.5))
    figures: dict[str, Any] = {"seconds": seconds, "torch_seconds": torch_seconds, "error": error}
    detail = (
        f"{format_seconds(seconds)}, {seconds / torch_seconds:.2f} times the "
        f"{format_seconds(torch_seconds)} of PyTorch {torch.__version__} (target 2)"
    )
    return target(title, seconds <= 2 * torch_seconds, detail, **figures)


def _has_torch_on_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    return bool(importlib.import_module("torch").cuda.is_available())
