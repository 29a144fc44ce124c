"""What either profiler hands over: the kernels of a model, and when they ran."""

from collections.abc import Collection, Sequence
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
    dtype: str = ""  # in which it computes
    provider: str = ""
    is_copy: bool = False  # between providers
    reads_integers: bool = False  # where the model has a DequantizeLinear before it
    skipped: Collection[Node] = ()  # the conversions among its members that this makes needless


class Event(NamedTuple):
    """One call of a unit. `own_seconds` leaves out the events that ran inside it."""

    unit: Unit
    start: float
    seconds: float
    own_seconds: float
    transferred_bytes: int = 0
    ends_call: bool = True  # A Loop also has an event before each turn of its body.


@dataclass
class Recording:
    """The events of each profiled run, and the time of runs that were not profiled."""

    runs: list[list[Event]]
    total: Measurement
    folded: set[Node]
    notes: list[str] = field(default_factory=list)


INTERRUPTED = "Interrupted. This profile is from the runs that were finished until then."

MOST_RUNS = 100
