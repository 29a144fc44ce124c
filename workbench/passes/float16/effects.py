"""How much of the outputs' error each float16 node causes, from one pair of runs.

A node's own error says little: a norm scales it away, and a difference of near numbers blows it up.
So a second run goes beside the exact one, and rounds as the converted model would. At each step,
the kernel itself tells how much of the result's error is new and how much came with each input. The
outputs' error is then handed back along those shares, to the nodes that made it.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from workbench import runtime
from workbench.errors import WorkbenchError
from workbench.ir import Node, Value
from workbench.passes.float16.assignment import Assignment
from workbench.passes.float16.flow import across_edge
from workbench.passes.float16.narrowing import FULL, HALF, LARGEST_MASK, narrowed, rounded
from workbench.passes.float16.scaling import scaled
from workbench.runtime import Step
from workbench.runtime.execution import as_outputs
from workbench.runtime.inputs import Inputs
from workbench.tensors import distance, is_numeric, measure

T = TypeVar("T")

_BROKEN = 1e100  # the squared error of a value with new NaNs or infinities
_NEGLIGIBLE = 1e-7  # a share of the outputs' error


class Effects(NamedTuple):
    """The error on one feed, and each node's share of its square."""

    error: float
    shares: Mapping[Node, float]


class _Parted(Exception):
    """The runs have taken different branches, or made different shapes."""


def trace_effects(assignment: Assignment, feed: Inputs, goal: float) -> Effects:
    """Only the outputs whose error is above `goal` are traced."""
    return _Tracer(assignment, feed).run(goal)


class _Tracer:
    """Both runs hold float32. All errors are sums of squares, over the times that a node ran."""

    def __init__(self, assignment: Assignment, feed: Inputs) -> None:
        self._assignment, self._flow = assignment, assignment.flow
        self._exact = runtime.start(self._flow.program, feed)
        self._rough = self._exact.copy()
        self._own: dict[Value, float] = defaultdict(float)
        self._inherited: dict[Value, dict[Value, float]] = defaultdict(lambda: defaultdict(float))
        self._errors: dict[Value, float] = defaultdict(float)
        self._runs: Counter[Node | None] = Counter()
        self._decision: Value | None = None  # the last index, size or condition that differed

    def run(self, goal: float) -> Effects:
        try:
            self._rough.advance(observe=self._observe)
        except (_Parted, WorkbenchError):
            step = self._rough.next_step
            suspects = [self._decision] if self._decision else step.node.operands if step else []
            return Effects(np.inf, self._shares(dict.fromkeys(suspects, 1.0)))
        outputs = zip(self._exact.outputs(), self._rough.outputs(), strict=True)
        errors = {
            value: measure(*pair).error
            for value, pair in zip(self._flow.program.graph.outputs, outputs, strict=True)
        }
        above = {value: min(error, 1.0) ** 2 for value, error in errors.items() if error > goal}
        return Effects(max(errors.values(), default=0.0), self._shares(above))

    def _observe(self, step: Step, inputs: Sequence[Any], wide: Sequence[Any] | None) -> None:
        """`wide` is what the step makes in float32 of the inputs that were rounded."""
        if self._exact.next_step is not step:
            raise _Parted
        seen: list[Any] = []
        self._exact.advance(1, lambda _, *data: seen.extend(data))
        exact_inputs, exact = seen
        if (wide is None) != (exact is None):
            raise _Parted
        if wide is None:
            return
        self._runs[step.node] += 1
        if step.random or step.control or not all(map(_is_plain, (*inputs, *wide))):
            self._pass_through(step)
            return
        if [np.shape(x) for x in wide] != [np.shape(x) for x in exact]:
            self._pass_through(step)
            raise _Parted
        rough = self._in_half(step, inputs) if step.node in self._assignment.forms else wide
        differing = [slot for slot, x in enumerate(inputs) if not _is_same(x, exact_inputs[slot])]
        for slot, source in enumerate(step.inputs):
            if source is not None and slot in differing:
                mixed = [*exact_inputs[:slot], inputs[slot], *exact_inputs[slot + 1 :]]
                alone = wide if len(differing) == 1 else _call(step, mixed)
                for value, error in self._gaps(step, exact, alone):
                    self._inherited[value][source] += error
                    self._errors[value] += error
        for value, error in self._gaps(step, wide, rough):
            self._own[value] += error
            self._errors[value] += error
        # What is right is shared, so that the steps after it are known to have equal inputs.
        is_right = not differing and rough is wide
        self._rough.frames[-1].values.store(step.outputs, exact if is_right else rough)

    def _in_half(self, step: Step, inputs: Sequence[Any]) -> list[Any]:
        form, halves = self._assignment.forms[step.node], self._assignment.halves
        operands = list(inputs)
        for slot, value in enumerate(step.inputs):
            if value is None or slot not in form.inputs:
                continue
            power = self._assignment.power(step.node, slot)
            if self._flow.is_constant(value):
                operands[slot] = halves.tensor(value, power).numpy()
                self._rough.backend.xp.mark_constant(operands[slot])
            elif self._assignment.is_excessive(value) and not power:
                operands[slot] = narrowed(inputs[slot], halves.limit(value))
            else:
                operands[slot] = rounded(scaled(inputs[slot], power), HALF)
        results, scaling = _call(step, operands), self._assignment.scalings.get(step.node)
        for slot, value in enumerate(step.outputs):
            if value is None or slot not in form.outputs:
                continue
            if halves.is_stored(value):
                results[slot] = narrowed(results[slot], halves.limit(value))
            wide = rounded(rounded(results[slot], HALF), FULL)
            results[slot] = scaled(wide, -scaling.result) if scaling else wide
        return results

    def _gaps(
        self, step: Step, expected: Sequence[Any], actual: Sequence[Any]
    ) -> Iterable[tuple[Value, float]]:
        """The outputs that differ, with their squared errors."""
        for value, left, right in zip(step.outputs, expected, actual, strict=True):
            if value is None or left is right:
                continue
            if value in self._flow.masks:  # How far down a mask goes makes no difference.
                left, right = (np.asarray(np.maximum(x, -LARGEST_MASK / 2)) for x in (left, right))
            if error := _squared_error(left, right):
                if not self._flow.is_float(value):
                    self._decision = value
                yield value, error

    def _pass_through(self, step: Step) -> None:
        """For a step that cannot be run again or measured: it passes on what it is given."""
        for value in step.node.results:
            sources = across_edge(value) if step.control else step.node.operands
            self._inherited[value].update({source: self._error(source) for source in sources})
            self._errors[value] = sum(self._inherited[value].values())

    def _error(self, value: Value) -> float:
        if value.producer is not None:
            return self._errors[value]
        sources = across_edge(value)
        return sum(self._errors[s] if s.graph is value.graph else self._error(s) for s in sources)

    def _shares(self, blame: Mapping[Value, float]) -> dict[Node, float]:
        """Hand `blame` back, latest value first. It goes round a loop as often as that ran."""
        places = {node: place for place, node in enumerate(self._flow.nodes)}
        pending: dict[Value, float] = {}
        queue: list[tuple[int, int, Value]] = []
        shares: dict[Node, float] = defaultdict(float)
        visits: Counter[Value] = Counter()

        def charge(value: Value, amount: float) -> None:
            if value.producer is None:
                sources = [
                    s for s in across_edge(value) if s.graph is not value.graph or s.producer
                ]
                for source, share in _normalized({s: self._error(s) for s in sources}).items():
                    charge(source, amount * share)
            elif amount > _NEGLIGIBLE:
                if value not in pending:
                    slot = value.producer.outputs.index(value)
                    heapq.heappush(queue, (-places[value.producer], slot, value))
                pending[value] = pending.get(value, 0.0) + amount

        for value, share in _normalized(blame).items():
            charge(value, share)
        while queue:
            *_, value = heapq.heappop(queue)
            amount, node = pending.pop(value), value.producer
            visits[value] += 1
            parts = {value: self._own[value], **self._inherited[value]}
            for source, share in _normalized(parts).items():
                if source is value and node is not None:
                    shares[node] += amount * share
                elif visits[value] <= self._runs[node]:
                    charge(source, amount * share)
        return _normalized(shares)


def _normalized(weights: Mapping[T, float]) -> dict[T, float]:
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items() if weight}


def _call(step: Step, inputs: Sequence[Any]) -> list[Any]:
    assert step.call is not None
    try:
        return as_outputs(step.call(*inputs), step.outputs)
    except Exception:  # A kernel may refuse inputs that do not belong together in any way.
        raise _Parted from None


def _is_plain(data: Any) -> bool:
    return data is None or is_numeric(data)


def _is_same(left: Any, right: Any) -> bool:
    """Floats are seldom equal by chance, so they are not compared."""
    return left is right or (left.dtype.kind != "f" and np.array_equal(left, right))


def _squared_error(expected: Any, actual: Any) -> float:
    if expected.shape == actual.shape and np.isfinite(actual).all():
        return min(distance(expected, actual), 1e50) ** 2
    difference = measure(expected, actual)
    return _BROKEN if difference.is_broken else min(difference.norm, 1e50) ** 2
