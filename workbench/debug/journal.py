"""What each step of a run was. It holds no data, so it costs a few dozen bytes a step.

Kernels push the interpreter out of the cache, which makes each line between them slow. So a step
only leaves a note, and all that can be worked out from the notes waits until it is asked for.
"""

from __future__ import annotations

import bisect
from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.ir import Listed, TensorType, Value, ValueType
from workbench.ir.sequences import fold
from workbench.ir.types import type_of
from workbench.runtime import Execution, Frame, Plan, Step


class TakenStep(NamedTuple):
    """A step that was taken. The iterations of a loop share their entries."""

    step: Step
    outputs: tuple[tuple[int, Any, Any], ...]  # bytes, with a dtype and a shape or a type and None
    entered: Plan | None  # A step that enters a frame has no outputs.

    @property
    def types(self) -> dict[Value, ValueType]:
        return {
            value: kind if shape is None else TensorType(kind, shape)
            for value, (_, kind, shape) in zip(self.step.outputs, self.outputs, strict=False)
            if value is not None
        }


class Journal:
    """Indexed by position: entry `n` is the step that led from position `n` to `n + 1`."""

    def __init__(self, start: Execution) -> None:
        self.entries: list[TakenStep] = []
        self.scopes: list[str] = []  # the path up to the step's label, such as 'loop[3]/'
        self._totals = array("q", [_live_bytes(start)])  # at the start and after each control step
        self._shared: dict[TakenStep, TakenStep] = {}
        self._index = _Index(self._totals[0])

    def path(self, position: int) -> str:
        return self.scopes[position] + self.entries[position].step.label

    def resumes(self, position: int) -> bool:
        """Whether the step is that of a control node to which a frame has come back."""
        if not position:
            return False
        before, entry = self.entries[position - 1 : position + 1]
        had_empty_body = before.entered is not None and before.step is entry.step
        return had_empty_body or len(self.scopes[position - 1]) > len(self.scopes[position])

    @property
    def live_bytes(self) -> Sequence[int]:
        """At each position. Weights are left out, and a view counts by its own size."""
        return self._indexed().live_bytes

    def birth(self, value: Value, before: int, scope: str | None = None) -> int | None:
        """The last step before position `before` that defined the value, if need be in `scope`."""
        births = self._indexed().births.get(value, ())
        for index in reversed(range(bisect.bisect_left(births, before))):
            if scope is None or self._scope_of(value, births[index]) == scope:
                return births[index]
        return None

    def record(
        self, step: Step, scope: str, outputs: Sequence[Any] | None, after: Execution
    ) -> None:
        """Add the step that `after` has just taken."""
        entered = after.frames[-1].plan if outputs is None else None
        entry = TakenStep(step, tuple(map(_note, outputs or ())), entered)
        if step.control is not None:
            self._totals.append(_live_bytes(after))
        self.scopes.append(scope)
        self.entries.append(self._shared.setdefault(entry, entry) if scope or entered else entry)

    def truncate(self, length: int) -> None:
        del self.entries[length:], self.scopes[length:]
        del self._totals[1 + sum(entry.step.control is not None for entry in self.entries) :]
        if len(self._index.live_bytes) > length + 1:
            self._index = _Index(self._totals[0])

    def _indexed(self) -> _Index:
        index, self._index = self._index, _Index(self._totals[0])  # An interrupt leaves this one.
        for position in range(len(index.live_bytes) - 1, len(self.entries)):
            index.add(position, self.entries[position], self._totals)
        self._index = index
        return index

    def _scope_of(self, value: Value, birth: int) -> str | None:
        """A body's inputs are defined by the step that enters it, and belong with the next one."""
        position = birth if value.producer else birth + 1
        return self.scopes[position] if position < len(self.scopes) else None


class _Index:
    def __init__(self, input_bytes: int) -> None:
        self.live_bytes = array("q", [input_bytes])
        self.births: dict[Value, array[int]] = defaultdict(lambda: array("q"))
        self._sizes: dict[Value, int] = {}
        self._controls = 0

    def add(self, position: int, entry: TakenStep, totals: Sequence[int]) -> None:
        step, live = entry.step, self.live_bytes[-1]
        for value in entry.entered.inputs if entry.entered else step.node.results:
            self.births[value].append(position)
        for output, (nbytes, _, _) in zip(step.outputs, entry.outputs, strict=False):
            if output is not None:
                self._sizes[output] = nbytes
                live += nbytes
        if step.control is None:
            self.live_bytes.append(live - sum(self._sizes[value] for value in step.frees))
        else:
            self._controls += 1
            self.live_bytes.append(totals[self._controls])


def _note(data: Any) -> tuple[int, Any, Any]:
    try:
        return data.nbytes, data.dtype, data.shape
    except AttributeError:
        return _bytes_in(data), type_of(data), None


def _bytes_in(data: Any) -> int:
    is_nested = isinstance(data, Listed | tuple)
    return fold(data, _add_bytes, 0) if is_nested else getattr(data, "nbytes", 0)


def _add_bytes(total: int, item: Any) -> int:
    return total + _bytes_in(item)


def _live_bytes(execution: Execution) -> int:
    return sum(map(_frame_bytes, execution.frames))


def _frame_bytes(frame: Frame) -> int:
    graph = frame.plan.graph
    own = [data for value, data in frame.values.items() if value and value.graph is graph]
    return _bytes_in(own) + len(frame.collected) * _bytes_in(frame.collected[-1:])
