"""A run in which any position can be reached, by checkpoints and exact replay."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.debug.checkpoints import Checkpoints, as_lists
from workbench.debug.journal import Journal
from workbench.debug.subject import Subject
from workbench.errors import ExecutionError
from workbench.ir import Value
from workbench.ir.schemas import attribute_defaults, opset_of
from workbench.runtime import Execution, Step

SPACING = 32
"""The least work between checkpoints. A step counts as 1, and 1 more for each 128 KiB it gives."""

_BYTES_PER_WORK = 1 << 17


class Assignment(NamedTuple):
    """A value that the user replaced. Replay replaces it again on reaching `position`."""

    position: int
    value: Value
    data: Any


class Operation(NamedTuple):
    """One step with its data. The arrays are the run's own, so they must not reach the user."""

    step: Step
    path: str
    opset: int
    attributes: dict[str, Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any] | None  # None when the step enters a frame, or fails
    failure: str | None


class _Cursor:
    """An execution that takes one step at a time."""

    step: Step | None  # the next
    scope: str  # its path up to its label

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.work_left = SPACING  # until the next checkpoint
        self._outputs: Sequence[Any] | None = None
        self._find_place()

    def advance(self) -> Sequence[Any] | None:
        """The step's outputs, or None if it entered a frame."""
        frame, step = self.execution.frames[-1], self.step
        self.execution.advance(1, self._observe)
        if step and step.control is None and frame.position < len(frame.plan.steps):
            self.step = frame.plan.steps[frame.position]
        else:
            self._find_place()
        outputs, self._outputs = self._outputs, None
        return outputs

    def _observe(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        self._outputs = outputs

    def _find_place(self) -> None:
        self.step = self.execution.next_step
        self.scope = self.execution.path.removesuffix(self.step.label) if self.step else ""


class Timeline:
    """The state at each position is a function of the inputs, the seed and the assignments."""

    def __init__(self, subject: Subject, budget: int) -> None:
        self.subject = subject
        self.lock = threading.RLock()  # A widget's requests may come on a thread of their own.
        self.position = 0
        self.journal = Journal(subject.start())
        self.checkpoints = Checkpoints(budget, subject.outlives_run)
        self.assignments: tuple[Assignment, ...] = ()
        plan = subject.start().frames[0].plan
        self._is_straight = all(step.control is None for step in plan.steps)
        self.length = len(plan.steps) if self._is_straight else None  # None until the end is seen
        self._cursor: _Cursor | None = None
        self._noted = 0  # the steps whose weights the subject has been told of
        self._failures: dict[int, str] = {}

    @property
    def execution(self) -> Execution:
        """The state at `position`. Only the timeline may advance it."""
        return self._current().execution

    @property
    def next_step(self) -> Step | None:
        return (self._cursor or self._current()).step

    @property
    def scope(self) -> str:
        """The path of the next step up to its label, such as 'loop[3]/'."""
        return self._current().scope

    @property
    def failure(self) -> str | None:
        """Why the next step failed, if it has been tried."""
        return self._failures.get(self.position)

    def seek(self, position: int) -> None:
        """Go to a position, or to the end if that comes first."""
        saved = self.checkpoints.latest(position)
        if not saved <= self.position <= position:
            self.position, self._cursor = saved, None
        while self.position < position and self.next_step is not None:
            self.step(focus=position)

    def step(self, focus: int | None = None) -> None:
        """Take one step. If it fails or is interrupted, the position stays as it was."""
        cursor, known = self._cursor or self._current(), len(self.journal.entries)
        try:
            self._advance(cursor, self.position + 1 if focus is None else focus)
        except BaseException as error:
            # An interrupt can come between any two lines, and a device reports faults late.
            self._cursor = None
            self.journal.truncate(known)
            self.checkpoints.forget_from(known + 1)
            if isinstance(error, ExecutionError):
                self._failures[self.position] = error.reason
                advice = "The debugger rests just before it, with its inputs there to read."
                raise ExecutionError(error.reason, advice) from error.__cause__
            raise
        self.position += 1

    def reassign(self, assignments: tuple[Assignment, ...], changed_from: int) -> None:
        """Change the assignments, and forget all that followed from the old ones."""
        self.assignments = assignments
        self._failures.clear()
        self.checkpoints.forget_from(changed_from)
        self.journal.truncate(changed_from)
        self._noted = min(self._noted, changed_from)
        if not self._is_straight:
            self.length = None
        if self.position >= changed_from:
            self.position, self._cursor = changed_from, None

    def read(self, value: Value, birth: int) -> Any:
        """The data that step `birth` gave the value, or what has been assigned to it since."""
        reborn = self.journal.birth(value, self.position)
        if birth == reborn:
            for frame in self.execution.frames:
                if value in frame.values:
                    return frame.values[value]
        if assignment := self.assignment_to(value, birth):
            return assignment.data
        cursor = self._replayed(birth)
        outputs = self._advance(cursor, birth)
        if outputs is None:
            return cursor.execution.frames[-1].values[value]
        return outputs[self.journal.entries[birth].step.outputs.index(value)]

    def assignment_to(self, value: Value, birth: int | None) -> Assignment | None:
        """The latest one in force that replaced what step `birth` gave the value."""
        for assignment in self.assignments[::-1]:
            is_past = assignment.value is value and assignment.position <= self.position
            if is_past and self.journal.birth(value, assignment.position) == birth:
                return assignment
        return None

    def operation(self, position: int) -> Operation:
        """Try the step at a position that has been reached, without moving."""
        cursor = self._current() if position == self.position else self._replayed(position)
        execution = cursor.execution.copy()
        frame, path = execution.frames[execution.depth], execution.path
        step, node = frame.step, frame.step.node
        opset = opset_of(node, self.subject.program.opsets_of(frame.plan.graph))
        defaults = attribute_defaults(node.domain, node.op_type, opset)
        attributes = {**defaults, **frame.plan.attributes(node)}
        inputs = [frame.values[value] for value in step.inputs]
        try:
            outputs, failure = _Cursor(execution).advance(), None
        except ExecutionError as error:
            outputs, failure = None, error.reason
        outputs = outputs and as_lists(outputs)
        return Operation(step, path, opset, attributes, as_lists(inputs), outputs, failure)

    def _current(self) -> _Cursor:
        with self.lock:
            if self._cursor is None:
                self._cursor = self._replayed(self.position)
            return self._cursor

    def _replayed(self, position: int) -> _Cursor:
        execution = self.subject.start()
        self.checkpoints.restore(position, execution)
        self._apply_assignments(execution)
        cursor = _Cursor(execution)
        while execution.position < position:
            self._advance(cursor, position)
        return cursor

    def _advance(self, cursor: _Cursor, focus: int) -> Sequence[Any] | None:
        execution, step, scope = cursor.execution, cursor.step, cursor.scope
        assert step is not None
        position, entries = execution.position, self.journal.entries
        outputs = cursor.advance()
        if position == len(entries):
            self.journal.record(step, scope, outputs, execution)
        if cursor.step is None:
            self.length = execution.position
        if self.assignments:
            self._apply_assignments(execution)
        cursor.work_left -= 1
        for nbytes, _, _ in entries[position].outputs:
            cursor.work_left -= nbytes // _BYTES_PER_WORK
        if cursor.work_left <= 0:
            # Saving takes time for each live array, so wider states are saved less often.
            cursor.work_left = SPACING + 4 * self._save(execution, focus)
        return outputs

    def _save(self, execution: Execution, focus: int) -> int:
        entries = self.journal.entries
        self.subject.note_weights(entry.step.node for entry in entries[self._noted :])
        self._noted = len(entries)
        return self.checkpoints.add(execution, focus)

    def _apply_assignments(self, execution: Execution) -> None:
        for position, value, data in self.assignments:
            if position == execution.position:
                for frame in execution.frames:
                    if frame.plan.graph is value.graph or value in frame.values:
                        frame.values[value] = data
