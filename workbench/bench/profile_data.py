"""The contents of a profile. They refer to nodes by label, so they need no model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workbench.bench.ceilings import Ceilings
from workbench.bench.machine import Machine
from workbench.bench.timer import Measurement

UNMAPPED = "(no node)"
"""The layer of the work that belongs to no node of the model."""


@dataclass(frozen=True)
class NodeInfo:
    """A node of the model. `flops` is the analyzer's count for one run, if it is known."""

    name: str
    op: str
    layer: str
    flops: float | None
    folded: bool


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
    nodes: tuple[NodeInfo, ...]
    kernels: tuple[Kernel, ...]
    timeline: tuple[Span, ...]
    notes: tuple[str, ...]


def rate(amount: float | None, seconds: float) -> float | None:
    """In billions per second."""
    return amount / seconds / 1e9 if amount is not None and seconds else None


def known_sum(amounts: Iterable[float | None]) -> float | None:
    """None if any is unknown: a rate from a part of the work and all of the time would mislead."""
    total = 0.0
    for amount in amounts:
        if amount is None:
            return None
        total += amount
    return total


def enclosing_layers(path: str) -> list[str]:
    """'/a/b' gives '/', '/a' and '/a/b'."""
    if path == UNMAPPED:
        return ["/", UNMAPPED]
    names = path.split("/")[1:] if path != "/" else []
    return ["/", *("/" + "/".join(names[: depth + 1]) for depth in range(len(names)))]
