"""Read the file that ONNX Runtime's profiler writes."""

import json
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from workbench.profiling.recording import Event, Unit

_KERNEL = "_kernel_time"
_RUN, _GRAPH = "model_run", "SequentialExecutor::Execute"
_TYPES = {"float": "float32", "double": "float64", "uint8": "int8"}


class Call(NamedTuple):
    """Of a kernel, or without a name of a whole graph. Times are in microseconds."""

    name: str
    start: int
    duration: int
    output_bytes: int


class Facts(NamedTuple):
    """What is the same in every call of a kernel. `dtype` is that of its first input."""

    op: str
    provider: str
    dtype: str


class Trace:
    """An event is a line of nearly a kilobyte, of which little is kept.

    It is written when it ends, so a run or a graph follows its kernels.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self.runs: list[tuple[int, list[Call]]] = []  # each with its start
        self.facts: dict[str, Facts] = {}
        calls: list[Call] = []
        for line in lines:
            if not any(mark in line for mark in (_KERNEL, _RUN, _GRAPH)):
                continue
            record = json.loads(line.strip().removesuffix(","))
            if record["name"] == _RUN:
                self.runs.append((record["ts"], calls))
                calls = []
            elif record["name"] == _GRAPH:
                calls.append(Call("", record["ts"], record["dur"], 0))
            elif record["cat"] == "Node":
                calls.append(self._call(record))

    def _call(self, record: dict[str, Any]) -> Call:
        name, details = sys.intern(record["name"].removesuffix(_KERNEL)), record["args"]
        if name not in self.facts:
            dtype = next((key for types in details["input_type_shape"] for key in types), "")
            dtype = _TYPES.get(dtype, dtype)
            self.facts[name] = Facts(details["op_name"], details["provider"], dtype)
        return Call(name, record["ts"], record["dur"], int(details["output_size"]))


def events_of(origin: int, calls: Iterable[Call], unit_of: Callable[[str], Unit]) -> list[Event]:
    """The profiler's own work lies between kernels, so a node's own time is outside its bodies."""
    events: list[Event] = []
    graphs: list[Call] = []  # those that have ended, in a node that has not
    for call in calls:
        inside = 0
        while graphs and graphs[-1].start >= call.start:
            inside += graphs.pop().duration
        if not call.name:
            graphs.append(call)
            continue
        unit = unit_of(call.name)
        times = call.start - origin, call.duration, max(0, call.duration - inside)
        start, seconds, own_seconds = (time / 1e6 for time in times)
        events.append(Event(unit, start, seconds, own_seconds, call.output_bytes * unit.is_copy))
    return sorted(events, key=lambda event: (event.start, -event.seconds))
