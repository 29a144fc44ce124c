"""What limits a kernel: compute, memory or overhead."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from workbench.profiling.data import Kernel
from workbench.timing import Ceilings
from workbench.timing.ceilings import COPY, FLOAT32

COMPUTE, MEMORY, OVERHEAD = "compute", "memory", "overhead"

_FAR_BELOW = 0.1  # Under this share of the nearer ceiling, neither explains the time.
_SHORTEST_CALL = 50e-6  # Shorter ones are timed too coarsely to contradict a ceiling.


class Bound(NamedTuple):
    """`reached` is the share of the nearer ceiling. `kind` is '' when either is unknown."""

    kind: str
    reached: float | None


def bound_of(kernel: Kernel, ceilings: Ceilings) -> Bound:
    if not kernel.members:
        return Bound(OVERHEAD, None)
    if kernel.is_offloaded:
        return Bound("", None)
    return bound(kernel.flops, kernel.bytes, kernel.seconds, ceilings.for_type(kernel.dtype))


def bound(flops: float | None, bytes: float | None, seconds: float, ceilings: Ceilings) -> Bound:
    if flops is None or bytes is None:
        return Bound("", None)
    if not seconds:
        return Bound(OVERHEAD, None)
    computing, moving = flops / ceilings.flops_per_second, bytes / ceilings.bytes_per_second
    reached = max(computing, moving) / seconds
    if reached < _FAR_BELOW:
        return Bound(OVERHEAD, reached)
    return Bound(COMPUTE if computing > moving else MEMORY, reached)


def best_rates(kernels: Iterable[Kernel], types: Collection[str]) -> dict[str, float]:
    """What the kernels reach under the ceiling of each of these types, and under that of a copy."""
    rates = defaultdict(float, dict.fromkeys(types, 0.0))
    for kernel in kernels:
        if kernel.seconds > _SHORTEST_CALL * kernel.calls and not kernel.is_offloaded:
            product = kernel.dtype if kernel.dtype in types else FLOAT32
            for kind, work in ((product, kernel.flops), (COPY, kernel.bytes)):
                rates[kind] = max(rates[kind], (work or 0.0) / kernel.seconds)
    return rates
