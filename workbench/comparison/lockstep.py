"""Run the two sides in step, so that only their live values are ever held.

The other side runs twice: freely, which gives its total error, and with each aligned value
replaced by the reference's as soon as it is made, which gives the error of each piece alone.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from workbench.comparison.alignment import Alignment, GraphMatch, Pair
from workbench.comparison.sides import Side
from workbench.comparison.tolerance import lasting_precision, precision_of
from workbench.errors import ExecutionError
from workbench.ir import Listed, Node, Value, is_float
from workbench.ir.sequences import LongSequence, with_end
from workbench.runtime import Execution, Plan, Step
from workbench.tensors import is_numeric

ABSENT: Any = object()
"""In place of a value that a run did not reach. None is a value: an empty optional."""


class Sample(NamedTuple):
    """One occurrence of an aligned value, on the host. A growing sequence has only new items."""

    pair: Pair
    expected: Any
    actual: Any  # from the free run
    local: Any  # from the reference's inputs
    precision: float  # the default rtol of the coarsest dtype that it has passed through
    operands: Iterator[Any]  # of the reference's node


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
        if (data := _converted(_after(known, expected), _after(known, own))) is ABSENT:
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
    """One feed's three runs. The pairs whose index is in `dropped` are passed over."""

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
        self.free.readers = self.fed.readers = Counter(pair.twin for pair in pairs)
        self._sequences: dict[int, list[LongSequence]] = {}  # as each pair was last seen

    def samples(self) -> Iterator[Sample]:
        """In the reference's order. Its failure is raised; the other side's is kept in `free`."""
        yield from self._walk(self._alignment.main, 0, [self.free, self.fed])
        for cursor in (self.reference, self.free):
            cursor.run_to(len(cursor.side.plan.steps), 0)
        self._check_reference()

    def _walk(self, match: GraphMatch, depth: int, followers: list[Cursor]) -> Iterator[Sample]:
        steps = self.reference.execution.frames[depth].plan.steps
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
            entered = {cursor: cursor.enter(twin, depth) for cursor in followers}
            inside = {
                cursor: matches[plan.graph, body.graph]
                for cursor, body in entered.items()
                if body is not None and (plan.graph, body.graph) in matches
            }
            if inside:
                yield from self._walk(next(iter(inside.values())), depth + 1, list(inside))

    def _sample(
        self, pairs: Sequence[Pair], depth: int, followers: list[Cursor]
    ) -> Iterator[Sample]:
        reference, free, fed = self.reference, self.free, self.fed
        for pair in pairs:
            if pair.index in self._dropped:
                continue
            expected = reference.take(pair.value, depth)
            self._check_reference()
            actual = free.take(pair.twin, depth) if free in followers else ABSENT
            local = fed.take(pair.twin, depth) if fed in followers else ABSENT
            whole = expected, actual, local
            known = self._known_items(pair, [data for data in whole if data is not ABSENT])
            expected, actual, local = (_after(known, data) for data in whole)
            if local is not ABSENT:
                is_impure = pair.twin in fed.impure
                fed.replace(pair.twin, depth, whole[0], whole[2], known)
                local = ABSENT if is_impure else local
            own = [precision_of(data) for data in (expected, actual, local) if data is not ABSENT]
            before = reference.precision.get(pair.value, 0.0), free.precision.get(pair.twin, 0.0)
            operands = map(reference.side.backend.download, reference.operands)
            yield Sample(pair, expected, actual, local, max(*own, *before), operands)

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


def _after(count: int, data: Any) -> Any:
    return data[count:] if isinstance(data, LongSequence) else data


def _converted(expected: Any, own: Any) -> Any:
    """The reference's data in the form of the other side's own, or ABSENT if it has none."""
    if isinstance(expected, list) and isinstance(own, list) and len(expected) == len(own):
        items = [_converted(*both) for both in zip(expected, own, strict=True)]
        return ABSENT if any(item is ABSENT for item in items) else items
    if not (isinstance(expected, np.ndarray) and isinstance(own, np.ndarray)):
        return expected if type(expected) is type(own) and not isinstance(own, list) else ABSENT
    if expected.shape != own.shape:
        return ABSENT
    if expected.dtype == own.dtype:
        return expected
    if not (is_numeric(expected) and is_numeric(own)):
        return ABSENT
    with np.errstate(all="ignore"):
        if is_float(expected.dtype) and is_float(own.dtype):
            return _rounded(expected, own.dtype)
        # A float's name on an integer is quantized data, unless the two hold the same numbers.
        return own if np.array_equal(expected, own) else ABSENT


def _rounded(array: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Any:
    """Finite numbers stay finite, as a converter keeps them, or a mask would turn into NaNs."""
    wide = array.astype(np.float64 if array.dtype == np.float64 else np.float32)
    limit = float(ml_dtypes.finfo(dtype).max)
    return np.where(np.isinf(wide), wide, np.clip(wide, -limit, limit)).astype(dtype)
