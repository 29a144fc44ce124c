"""What limits a kernel: compute, memory or overhead."""

from typing import NamedTuple

from workbench.profiling.data import Kernel
from workbench.timing import Ceilings

COMPUTE, MEMORY, OVERHEAD = "compute", "memory", "overhead"

_FAR_BELOW = 0.1  # Under this share of the nearer ceiling, neither explains the time.


class Bound(NamedTuple):
    """`reached` is the share of the nearer ceiling. `kind` is '' when the work is unknown."""

    kind: str
    reached: float | None


def bound_of(kernel: Kernel, ceilings: Ceilings) -> Bound:
    if not kernel.members:
        return Bound(OVERHEAD, None)
    if kernel.flops is None or kernel.bytes is None:
        return Bound("", None)
    if not kernel.seconds:
        return Bound(OVERHEAD, None)
    computing = kernel.flops / ceilings.flops_per_second
    moving = kernel.bytes / ceilings.bytes_per_second
    reached = max(computing, moving) / kernel.seconds
    if reached < _FAR_BELOW:
        return Bound(OVERHEAD, reached)
    return Bound(COMPUTE if computing > moving else MEMORY, reached)
