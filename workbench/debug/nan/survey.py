"""One watched run, which lists every step where a NaN or an infinity enters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.debug.nan.sources import Source, Sources, all_finite, floats_in
from workbench.debug.nan.suspects import Kind, Suspect, epsilon_of, is_suspect, source_kinds
from workbench.debug.subject import Subject
from workbench.errors import ExecutionError
from workbench.runtime import Step
from workbench.tensors import summarize


class Fault(NamedTuple):
    """A step that reads a bad `source`, or else makes the trouble itself. Most are harmless."""

    position: int
    path: str
    kinds: Kind
    source: Source | None


class Survey:
    """`outputs` is None when the run ended in `failure`."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.sources = subject, Sources(subject)
        self.faults: list[Fault] = []
        self.guards: dict[str, Any] = {}  # by path: how the model itself tested for bad values
        self.epsilon = 0.0  # of the coarsest dtype that overflowed
        self.outputs: list[Any] | None = None
        self.failure: ExecutionError | None = None
        self._execution = subject.start()
        for value, data in subject.feeds.items():
            if value is not None:
                self.sources.find(value, data)  # A branch may pass one on without reading it.
        try:
            self._execution.advance(observe=self._observe)
            self.outputs = self._execution.outputs()
        except ExecutionError as error:
            self.failure = error
        self.length = self._execution.position

    def suspect_at(self, fault: Fault) -> Suspect:
        execution, found = self.subject.start(), []

        def capture(step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
            sources = self.sources.read_by(step, inputs)
            found.append(Suspect(self.subject.backend, step, inputs, outputs or (), sources))

        execution.advance(fault.position)
        execution.advance(1, capture)
        return found[0]

    def count(self, kind: Kind, data: Sequence[Any]) -> int:
        """The number of NaNs in some values, or for any other kind that of infinities."""
        backend = self.subject.backend
        bad = [summarize(x, backend) for x in floats_in(data) if not all_finite(backend, x)]
        return sum(found.nans if kind is Kind.NAN else found.infs for found in bad)

    def _observe(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        backend, sources = self.subject.backend, self.sources.read_by(step, inputs)
        if outputs is None or step.control is not None:
            return
        position = self._execution.position
        for source in sources.values():
            self.faults.append(Fault(position, self._execution.path, source_kinds(source), source))
        if (guard := self._guard(step, inputs, outputs)) is not None:
            self.guards[self._execution.path] = guard
        if is_suspect(backend, step, inputs, outputs):
            suspect = Suspect(backend, step, inputs, outputs, sources)
            if kinds := suspect.kinds:
                self.faults.append(Fault(position, self._execution.path, kinds, None))
            if Kind.OVERFLOW in kinds:
                self.epsilon = max(self.epsilon, epsilon_of(outputs[min(suspect.marks)].dtype))

    def _guard(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """A Where's condition, or a test's answer, if bad values were involved."""
        name, backend = "" if step.node.domain else step.node.op_type, self.subject.backend
        is_test = name in ("IsNaN", "IsInf") or (name == "Equal" and inputs[0] is inputs[1])
        if (is_test or name == "Where") and not all_finite(backend, inputs):
            return outputs[0] if is_test else inputs[0]
        return None
