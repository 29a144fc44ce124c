"""What each step of a run was. It holds no data, so it costs a few dozen bytes a step."""

from __future__ import annotations

import bisect
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from workbench.debug.subject import arrays_in
from workbench.ir import Value, ValueType
from workbench.ir.types import type_of
from workbench.runtime import Execution, Frame, Step


class Entry(NamedTuple):
    """A step that was taken. The iterations of a loop share their entries."""

    step: Step
    types: tuple[ValueType, ...]  # of its results; none when it only entered a frame
    nbytes: int


class Journal:
    """Indexed by position: entry `n` is the step that led from position `n` to `n + 1`."""

    def __init__(self, start: Execution) -> None:
        self.entries: list[Entry] = []
        self.scopes: list[str] = []  # the path up to the step's label, such as 'loop[3]/'
        self.live_bytes = array("q", [_frame_bytes(start.frames[0])])
        self._births: dict[Value, array[int]] = defaultdict(lambda: array("q"))
        self._shared: dict[Entry, Entry] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def path(self, position: int) -> str:
        return self.scopes[position] + self.entries[position].step.label

    def birth(self, value: Value, before: int, scope: str | None = None) -> int | None:
        """The last step before position `before` that defined the value, if need be in `scope`."""
        births = self._births.get(value, ())
        for index in reversed(range(bisect.bisect_left(births, before))):
            if scope is None or self._scope_of(value, births[index]) == scope:
                return births[index]
        return None

    def record(
        self, step: Step, scope: str, outputs: Sequence[Any] | None, freed: int, after: Execution
    ) -> None:
        """Add the step that `after` has just taken, which let go of `freed` bytes."""
        results = [data for value, data in zip(step.outputs, outputs or (), strict=False) if value]
        entry = Entry(step, tuple(map(type_of, results)), bytes_in(results))
        for value in after.frames[-1].plan.inputs if outputs is None else step.node.results:
            self._births[value].append(len(self.entries))
        if step.control is None:
            self.live_bytes.append(self.live_bytes[-1] + entry.nbytes - freed)
        else:
            self.live_bytes.append(sum(map(_frame_bytes, after.frames)))
        self.scopes.append(scope)
        self.entries.append(self._shared.setdefault(entry, entry))

    def truncate(self, length: int) -> None:
        del self.entries[length:], self.scopes[length:], self.live_bytes[length + 1 :]
        for births in self._births.values():
            del births[bisect.bisect_left(births, length) :]

    def _scope_of(self, value: Value, birth: int) -> str | None:
        """A body's inputs are defined by the step that enters it, and belong with the next one."""
        position = birth if value.producer else birth + 1
        return self.scopes[position] if position < len(self.scopes) else None


def bytes_in(items: Iterable[Any]) -> int:
    return sum(array.nbytes for array in arrays_in(list(items)))


def _frame_bytes(frame: Frame) -> int:
    own = (
        data for value, data in frame.values.items() if value and value.graph is frame.plan.graph
    )
    return bytes_in(own) + len(frame.collected) * bytes_in(frame.collected[-1:])
