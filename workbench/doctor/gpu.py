"""Everything that needs a GPU, checked in one go, with no network and no notebook packages."""

import functools
import itertools
import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from workbench.backends import get_backend
from workbench.bench import Timings, benchmark
from workbench.doctor.checks import Check, correctness, describe_error, guarded, target
from workbench.doctor.conformance import check_case, default_domain_cases, exclusion
from workbench.doctor.gpu_kernels import check_fused_kernels
from workbench.doctor.gpu_models import check_models
from workbench.errors import WorkbenchWarning, unknown_name
from workbench.support import format_seconds, usable_cores
from workbench.timing import Task, kernel_task, measure, measure_ceilings

SIZES = [10**power for power in range(4, 9)]

_BANDWIDTH_TARGETS = {"elementwise": 0.85, "reduction": 0.80}
_MOST_WORKERS = 8  # Each takes half a gigabyte of the GPU for its context.


def check_gpu(backend: str, groups: Sequence[str] = ()) -> Iterator[Check]:
    """The checks of some of the `GROUPS`, or of all. None runs until it is asked for."""
    for name in groups:
        if name not in GROUPS:
            raise unknown_name("check", name, GROUPS)
    return itertools.chain.from_iterable(
        guarded(name, functools.partial(GROUPS[name], backend))
        for name in dict.fromkeys(groups or GROUPS)
    )


def check_conformance(backend: str) -> Iterator[Check]:
    """Nearly all of the time goes into CuPy compiling kernels, which processes can share out."""
    get_backend(backend).release_memory()
    workers = min(usable_cores(), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        shares = pool.map(functools.partial(_run_share, backend, workers), range(workers))
        outcomes = {name: fault for share in shares for name, fault in share.items()}
    faults = {name: fault for name, fault in sorted(outcomes.items()) if fault}
    passed = len(outcomes) - len(faults)
    detail = f"{passed:,} of {len(outcomes):,} cases pass"
    yield correctness("conformance", not faults, detail, passed=passed, faults=faults)


def _run_share(backend: str, shares: int, share: int) -> dict[str, str]:
    """Neighbouring cases need the same kernels, so they go to the same process."""
    cases = [case for case in default_domain_cases() if not exclusion(case)]
    outcomes = {}
    warnings.simplefilter("error", WorkbenchWarning)  # A fused kernel must not step aside.
    for index, case in enumerate(cases):
        if index // 32 % shares == share:
            try:
                check_case(case, backend)
                outcomes[case.name] = ""
            except Exception as error:
                outcomes[case.name] = describe_error(error)
    return outcomes


def check_suites(backend: str) -> Iterator[Check]:
    ceilings = measure_ceilings(backend)
    yield Check(
        "ceilings",
        "ok",
        f"{ceilings.flops_per_second / 1e12:.1f} TFLOP/s in a float32 product, "
        f"{ceilings.bytes_per_second / 1e9:,.0f} GB/s in a copy",
        vars(ceilings),
    )
    for suite in ("elementwise", "reduction", "dot"):
        yield from guarded(
            suite, functools.partial(_run_suite, suite, backend, ceilings.bytes_per_second)
        )
    for size in SIZES:
        yield from guarded(f"dot at {size:,}", functools.partial(_check_dot, backend, size))


def _run_suite(suite: str, backend: str, bandwidth: float) -> Iterator[Check]:
    timings = benchmark(suite, backends=[backend], sizes=SIZES)
    yield _check_suite(suite, timings)
    if suite in _BANDWIDTH_TARGETS and len(timings.points) == len(SIZES):
        share, least = timings.points[-1].throughput * 1e9 / bandwidth, _BANDWIDTH_TARGETS[suite]
        detail = f"{share:.0%} of the copy's bandwidth (target {least:.0%})"
        yield target(f"{suite} at 10^8", share >= least, detail, share=share)


def _check_suite(suite: str, timings: Timings) -> Check:
    """A suite leaves out any size at which its result differs from float64."""
    times = ", ".join(format_seconds(point.seconds) for point in timings.points)
    detail = " ".join([f"{times} at sizes 10^4 to 10^8.", *timings.notes])
    complete = len(timings.points) == len(SIZES)
    return correctness(suite, complete, detail, timings=timings.to_dict())


def _check_dot(backend: str, size: int) -> Iterator[Check]:
    import cupy

    rng = np.random.default_rng(0)
    pair = [
        rng.random(shape, dtype=np.float32) for shape in ((100, size // 100), (size // 100, 100))
    ]
    task = kernel_task(backend, "MatMul", pair)
    assert task.backend is not None
    with task.backend.running():
        bare = functools.partial(cupy.matmul, *map(cupy.asarray, pair))
    ours, theirs = (m.median for m in measure(task, Task(bare, backend=task.backend)))
    detail = f"{format_seconds(ours)} beside {format_seconds(theirs)} for cupy.matmul"
    met = ours <= 1.1 * theirs + 5e-6
    yield target(f"dot at {size:,}", met, detail, seconds=ours, cupy_seconds=theirs)


GROUPS: dict[str, Callable[[str], Iterator[Check]]] = {
    "kernels": check_fused_kernels,
    "models": check_models,
    "suites": check_suites,
    "conformance": check_conformance,
}
"""Those that tell the most in the least time come first."""
