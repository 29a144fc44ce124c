"""The contents of a profile. They refer to nodes by label, so they need no model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workbench.backends.onnxruntime_settings import CPU
from workbench.results import NodeInfo
from workbench.timing import Ceilings, Machine, Measurement


@dataclass(frozen=True)
class ProfiledNode:
    """A node of the model. `flops` is the analyzer's count for one run, if it is known."""

    name: str
    op: str
    layer: str
    flops: float | None
    folded: bool
    key: str

    @property
    def info(self) -> NodeInfo:
        return NodeInfo(self.key, self.name, self.op, self.layer)


@dataclass(frozen=True)
class Kernel:
    """What was timed as one: a node, several fused nodes, or work that belongs to no node.

    Its figures are for one run, over all of its `calls`. `seconds` is the median over the runs,
    with a share of the stalls that a typical run has.
    """

    name: str
    op: str
    members: tuple[str, ...]
    runs_on: str
    calls: int
    seconds: float
    q1_seconds: float
    q3_seconds: float
    flops: float | None
    bytes: float | None
    transferred_bytes: int
    dtype: str = ""  # in which it computes; "int8" is signed or not
    provider: str = ""
    float_seconds: float | None = None  # of its float form, where that was measured

    @property
    def is_offloaded(self) -> bool:
        """Whether it ran on a provider for which there are no ceilings."""
        return self.provider not in ("", CPU)


class Span(NamedTuple):
    """One call in the timeline, of the kernel at this index."""

    kernel: int
    start: float
    seconds: float


@dataclass(frozen=True)
class ProfileData:
    """Everything that was measured. The timeline is that of the run with the median time."""

    model: str
    backend: str
    input_shapes: Mapping[str, tuple[int, ...]]
    total: Measurement
    runs: int
    machine: Machine
    ceilings: Ceilings
    nodes: tuple[ProfiledNode, ...]
    kernels: tuple[Kernel, ...]
    timeline: tuple[Span, ...]
    notes: tuple[str, ...]
    optimized: bool  # The engine rewrote the graph.
    preferred_provider: str = CPU


def rate(amount: float | None, seconds: float) -> float | None:
    """In billions per second."""
    return amount / seconds / 1e9 if amount is not None and seconds else None
