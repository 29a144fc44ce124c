"""Run the two sides in step, so that only their live values are ever held.

The other side runs twice: freely, which gives its total error, and with each aligned value
replaced by the reference's as soon as it is made, which gives the error of each piece alone.

A node that computes on integers can only be given the reference's value rounded. Then the
reference runs a second time, as a baseline that gets the same rounded values, and a piece's error
is what it adds to the baseline's.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.comparison.alignment import Alignment, GraphMatch, Pair
from workbench.comparison.forms import Form
from workbench.comparison.sides import Side
from workbench.comparison.substitutes import ABSENT, converted, rebased, remoteness, with_masks
from workbench.comparison.tolerance import lasting_precision, precision_of
from workbench.errors import ExecutionError
from workbench.ir import Listed, Node, Value
from workbench.ir.sequences import LongSequence, with_end
from workbench.runtime import Execution, Plan, Step


class Sample(NamedTuple):
    """One occurrence of an aligned value, on the host. A growing sequence has only new items."""

    pair: Pair
    expected: Any
    actual: Any  # from the free run
    local: Any  # from the reference's inputs
    precision: float  # the default rtol of the coarsest dtype that it has passed through
    operands: Callable[[], Iterator[Any]]  # of the reference's node
    locals: Mapping[Form, Any]  # of each of the pair's ends. `local` is the worst of them.


class Cursor:
    """A run that advances on demand. It remembers a failure, and reaches nothing after it."""

    def __init__(self, side: Side, feeds: Mapping[Value, Any], seed: int) -> None:
        self.side = side
        self.execution = Execution(side.plan, feeds, seed)
        self.failure: ExecutionError | None = None
        self.readers: Mapping[Any, int] = {}  # how many pairs will take each value
        self.precision: dict[Value | None, float] = {}
        self.impure: set[Value | None] = set()  # computed from a value that could not be replaced
        self.operands: Sequence[Any] = ()  # of the latest step
        self._held: dict[Value | None, list[Any]] = {}

    def copy(self) -> "Cursor":
        """Of one that has not started."""
        twin = Cursor(self.side, {}, self.execution.seed)
        twin.execution, twin.readers = self.execution.copy(), self.readers
        return twin

    def take(self, value: Value, depth: int) -> Any:
        """The value in the frame at that depth, running as far as it takes."""
        frame = self.execution.frames[depth]
        if value.producer is None:
            return self.side.backend.download(frame.values[value])
        self.run_to(self.side.place_of(value.producer, frame.plan) + 1, depth)
        if self.failure or not self._held.get(value):
            return ABSENT
        return self.side.backend.download(self._held[value].pop())

    def replace(self, value: Value, depth: int, expected: Any, own: Any, known: int) -> None:
        """Let the steps that are still to come read the reference's data.

        Of a sequence, the first `known` items have been replaced already.
        """
        values = self.execution.frames[depth].values
        if (data := converted(_after(known, expected), _after(known, own))) is ABSENT:
            self.impure.add(value)
            return
        self.impure.discard(value)
        data = with_end(own, data) if isinstance(own, Listed) else data
        if value in values or value.tensor is not None:
            values[value] = data
        self._held[value] = [data for _ in self._held.get(value, ())]

    def run_to(self, place: int, depth: int) -> bool:
        """Stop before that step of the frame. False if it is past, or the run has failed."""
        frame = self.execution.frames[depth]
        while frame.position < place and not self.failure:
            self._advance(place - frame.position)
        return frame.position == place and not self.failure

    def enter(self, node: Node, depth: int) -> Plan | None:
        """Start the next frame of a control node, and return its plan. None if there is no more."""
        frames = self.execution.frames
        place = self.side.place_of(node, frames[depth].plan)
        if not self.run_to(place, depth) or frames[depth].step.control is None:
            return None
        if len(frames) > depth + 1:
            self.run_to(len(frames[depth + 1].plan.steps), depth + 1)
        if not self.failure:
            self._advance(1)
        return None if self.failure or len(frames) == depth + 1 else frames[-1].plan

    def _advance(self, count: int) -> None:
        try:
            self.execution.advance(count, self._observe)
        except ExecutionError as error:
            self.failure = error

    def _observe(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        self.operands = inputs
        sources = self.side.sources[step]
        precision = max((self.precision.get(value, 0.0) for value in sources), default=0.0)
        if outputs is None:
            bodies = step.control.plans if step.control else ()
            self.precision.update((value, precision) for body in bodies for value in body.inputs)
            return
        is_impure = not self.impure.isdisjoint(sources)
        for value, data in zip(step.outputs, outputs, strict=True):
            # A constant is exact in any dtype, and an integer forgets the precision before it.
            own = lasting_precision(data) if sources else 0.0
            self.precision[value] = own and max(own, precision)
            (self.impure.add if is_impure else self.impure.discard)(value)
            if value in self.readers:
                self._held[value] = [data] * self.readers[value]


class Lockstep:
    """One feed's runs. The pairs whose index is in `dropped` are passed over."""

    def __init__(
        self,
        alignment: Alignment,
        cursors: tuple[Cursor, Cursor, Cursor],
        dropped: Collection[int],
    ) -> None:
        self._alignment, self._dropped = alignment, dropped
        self.reference, self.free, self.fed = cursors
        pairs = [pair for pair in alignment.pairs if pair.index not in dropped]
        self.reference.readers = {pair.value: 1 for pair in pairs}
        self.free.readers = Counter(end.value for pair in pairs for end in pair.ends)
        self.fed.readers = Counter(form.value for pair in pairs for form in pair.forms)
        self._baseline = self.reference.copy() if any(pair.integers for pair in pairs) else None
        self._sequences: dict[int, list[LongSequence]] = {}  # as each pair was last seen

    def samples(self) -> Iterator[Sample]:
        """In the reference's order. Its failure is raised; the other side's is kept in `free`."""
        followers = [self.free, self.fed, *filter(None, [self._baseline])]
        yield from self._walk(self._alignment.main, 0, followers)
        for cursor in (self.reference, self.free):
            cursor.run_to(len(cursor.side.plan.steps), 0)
        self._check_reference()

    def _walk(self, match: GraphMatch, depth: int, followers: list[Cursor]) -> Iterator[Sample]:
        steps = self.reference.execution.frames[depth].plan.steps
        yield from self._sample(match.rounded_inputs, depth, followers)
        for step in steps:
            if step.control is not None and step.node in match.nodes:
                yield from self._walk_bodies(step.node, match.nodes[step.node], depth, followers)
            yield from self._sample(match.pairs.get(step.node, ()), depth, followers)
        yield from self._sample(match.pairs.get(None, ()), depth, followers)

    def _walk_bodies(
        self, node: Node, twin: Node, depth: int, followers: list[Cursor]
    ) -> Iterator[Sample]:
        """A follower that takes another branch, or stops earlier, is left out of the body."""
        matches = self._alignment.matches
        while plan := self.reference.enter(node, depth):
            entered = {c: c.enter(twin, depth) for c in followers if c is not self._baseline}
            inside = {
                cursor: matches[plan.graph, body.graph]
                for cursor, body in entered.items()
                if body is not None and (plan.graph, body.graph) in matches
            }
            baseline = [
                c for c in followers if c is self._baseline and c.enter(node, depth) is plan
            ]
            if inside:
                yield from self._walk(next(iter(inside.values())), depth + 1, [*inside, *baseline])

    def _sample(
        self, pairs: Sequence[Pair], depth: int, followers: list[Cursor]
    ) -> Iterator[Sample]:
        reference, free = self.reference, self.free
        for pair in pairs:
            if pair.index in self._dropped:
                continue
            expected = reference.take(pair.value, depth)
            self._check_reference()
            actuals = _taken(free, pair.ends, depth) if free in followers else {}
            held = _taken(self.fed, pair.forms, depth) if self.fed in followers else {}
            seen = [expected, *actuals.values(), *held.values()]
            known = self._known_items(pair, seen)
            locals = self._feed(pair, depth, followers, expected, held, known)
            end = pair.ends[0]
            if len(locals) > 1:
                end = max(locals, key=lambda end: remoteness(expected, locals[end]))
            actual = _after(known, _real(pair, end, actuals.get(end, ABSENT), expected))
            expected, local = _after(known, expected), locals.get(end, ABSENT)
            own = [precision_of(data) for data in (expected, actual, local) if data is not ABSENT]
            before = reference.precision.get(pair.value, 0.0), free.precision.get(end.value, 0.0)
            operands = functools.partial(map, reference.side.backend.download, reference.operands)
            yield Sample(pair, expected, actual, local, max(*own, *before), operands, locals)

    def _feed(
        self,
        pair: Pair,
        depth: int,
        followers: list[Cursor],
        expected: Any,
        held: Mapping[Form, Any],
        known: int,
    ) -> dict[Form, Any]:
        """Replace what the fed run `held` by the reference's value, and give each end's own."""
        given, ends = expected, [end for end in pair.ends if end in held]
        locals = {
            end: _after(known, _real(pair, end, held[end], expected))
            for end in ends
            if end.value not in self.fed.impure
        }
        if self._baseline:
            if (integers := pair.integers) in held and integers:
                given = _real(pair, integers, integers.encoded(expected, held[integers]), expected)
            base = self._baseline.take(pair.value, depth) if self._baseline in followers else ABSENT
            if base is not ABSENT:
                self._baseline.replace(pair.value, depth, given, base, known)
                locals = {end: rebased(data, base, expected) for end, data in locals.items()}
                if (form := pair.rounding) and pair.ends[0] in locals and form in held:
                    # Rounded inputs can hide a rounding, as when little is added to one of them.
                    rounded = _real(pair, form, form.encoded(expected, held[form]), expected)
                    both = locals[pair.ends[0]], rounded
                    locals[pair.ends[0]] = max(both, key=lambda data: remoteness(expected, data))
        for form, own in held.items():
            self.fed.replace(form.value, depth, form.encoded(given, own), own, known)
        return locals

    def _known_items(self, pair: Pair, sides: list[Any]) -> int:
        """How many items of a growing sequence were compared in earlier iterations."""
        earlier = self._sequences.pop(pair.index, [])
        if not all(isinstance(x, LongSequence) and len(x) == len(sides[0]) for x in sides):
            return 0
        self._sequences[pair.index] = sides
        has_grown = len(earlier) == len(sides) and all(map(LongSequence.extends, sides, earlier))
        return len(earlier[0]) if has_grown else 0

    def _check_reference(self) -> None:
        if self.reference.failure:
            raise self.reference.failure


def _taken(cursor: Cursor, forms: Sequence[Form], depth: int) -> dict[Form, Any]:
    """Those that it reaches. An input goes first, as it is freed once it has been quantized."""
    ordered = sorted(forms, key=lambda form: form.value.producer is not None)
    found = {form: cursor.take(form.value, depth) for form in ordered}
    return {form: data for form, data in found.items() if data is not ABSENT}


def _real(pair: Pair, form: Form, data: Any, expected: Any) -> Any:
    is_quantized = form.encoding or len(pair.forms) > 1
    return with_masks(form.decoded(data), expected) if is_quantized else data


def _after(count: int, data: Any) -> Any:
    return data[count:] if isinstance(data, LongSequence) else data
