"""What either profiler hands over: the kernels of a model, and when they ran."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.ir import Node
from workbench.timing import Measurement


@dataclass(eq=False)
class Unit:
    """What is timed as one: a node, several fused nodes, or work that belongs to no node."""

    name: str
    op: str
    members: Sequence[Node]
    runs_on: str
    is_view: bool = False  # Its result is its input seen differently, so it moves no data.


class Event(NamedTuple):
    """One call of a unit. `own_seconds` leaves out the events that ran inside it."""

    unit: Unit
    start: float
    seconds: float
    own_seconds: float
    transferred_bytes: int = 0


@dataclass
class Recording:
    """The events of each profiled run, and the time of runs that were not profiled."""

    runs: list[list[Event]]
    total: Measurement
    folded: set[Node]
    notes: list[str] = field(default_factory=list)


INTERRUPTED = "Interrupted. This profile is from the runs that were finished until then."

MOST_RUNS = 100
