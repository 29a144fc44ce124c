"""The shapes that the file declares. They are checked, and used only where nothing else tells."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from workbench.analysis.shapes.facts import Certainty, Fact, Gap, from_type, static_size
from workbench.analysis.shapes.trace import Frame
from workbench.ir import Dim, Node, TensorType, Value
from workbench.ops.machinery import Size


class StaleShape(NamedTuple):
    """A value whose type in the file is not the one that it gets."""

    name: str
    stored: str
    actual: str

    def __str__(self) -> str:
        return f"{self.name!r} is stored as {self.stored}, but is {self.actual}."


class StoredShapes:
    """Reads declared types. `sizes` has the inputs' dimensions by name; other names say nothing."""

    def __init__(self, sizes: Mapping[str, Size]) -> None:
        self._sizes = sizes
        self._checked: dict[Frame, int] = {}
        self._refuted: dict[Value, frozenset[Dim]] = {}

    def is_stale(self, value: Value, fact: Fact) -> bool:
        if not isinstance(value.type, TensorType) or (fact.gap and fact.is_complete):
            return False
        stored = self._declared(value)
        if stored.dtype is not None and fact.dtype is not None and stored.dtype != fact.dtype:
            return True
        if stored.shape is None or fact.shape is None:
            return False
        return len(stored.shape) != len(fact.shape) or any(
            a is not None and b is not None and a != b and _is_plain(b)
            for a, b in zip(stored.shape, fact.shape, strict=True)
        )

    def assume(self, node: Node, outputs: Sequence[Fact], frame: Frame) -> Sequence[Fact]:
        """The declared outputs of an operator that has no rule.

        One that repeats a size which proved stale on the way here, as a frozen batch does, is not
        believed. Other stale shapes say nothing about it.
        """
        self._check_earlier(frame)
        refuted = self._refuted_before(node)
        reason = "has no rule for its shapes, so those stored in the file are taken unchecked"
        assumed = []
        for value, fact in zip(node.outputs, outputs, strict=True):
            stored = fact if value is None else self._declared(value)
            if stored.is_complete and refuted.isdisjoint((value and value.shape) or ()):
                assumed.append(stored.with_gap(Gap(node, Certainty.ASSUMED, reason)))
            elif fact.type is None:
                assumed.append(Fact(stored.dtype, gap=fact.gap))
            else:
                assumed.append(fact)
        return assumed

    def _check_earlier(self, frame: Frame) -> None:
        for visit in frame.visits[self._checked.get(frame, 0) :]:
            inherited = self._refuted_before(visit.node)
            for value in visit.node.results:
                self._refuted[value] = self._refuted_at(value, frame.facts[value], inherited)
        self._checked[frame] = len(frame.visits)

    def _refuted_before(self, node: Node) -> frozenset[Dim]:
        return frozenset().union(*(self._refuted.get(value, ()) for value in node.operands))

    def _refuted_at(self, value: Value, fact: Fact, inherited: frozenset[Dim]) -> frozenset[Dim]:
        """The stored sizes that are in doubt from here on. A right shape clears those it has."""
        if value.shape is None or fact.shape is None or fact.gap:
            return inherited
        pairs = zip_longest(value.shape, self._declared(value).shape or (), fact.shape)
        wrong = {dim for dim, stored, size in pairs if stored is not None and stored != size}
        return inherited | wrong if self.is_stale(value, fact) else inherited - set(value.shape)

    def _declared(self, value: Value) -> Fact:
        return from_type(value.type, self._size_of)

    def _size_of(self, dim: Dim) -> Size:
        return self._sizes.get(dim) if isinstance(dim, str) else static_size(dim)


def _is_plain(size: Size) -> bool:
    """A formula such as Min(n, 512) may equal what is stored wherever the model can run."""
    return isinstance(size, int) or bool(size.is_polynomial())
