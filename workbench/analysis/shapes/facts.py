"""What is known of a value, and why the rest is not."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.analysis import sizes
from workbench.ir import Dim, Listed, Node, OptionalType, SequenceType, TensorType, ValueType
from workbench.ir.dtypes import STRING, DType
from workbench.ir.sequences import appended, as_sequence, fold
from workbench.ir.tensor import SMALL
from workbench.ir.types import format_shape, type_of
from workbench.ops.machinery import HostArray, Size

Sizes: TypeAlias = tuple[Size, ...]


class Certainty(enum.StrEnum):
    """How far a shape or a cost is known."""

    EXACT = "exact"
    DATA_DEPENDENT = "data-dependent"
    ASSUMED = "assumed"
    UNKNOWN = "unknown"


class Gap(NamedTuple):
    """The place where knowledge ends. Everything that suffers from it refers to the same one."""

    node: Node | None
    kind: Certainty
    reason: str


@dataclass(frozen=True, eq=False)
class Fact:
    """A tensor's dtype, shape and small data, each as far as it is known.

    Data of a numeric dtype is an object array when some elements are formulas or None. A sequence,
    optional or map has its type in `container`, and its contents in `items` if they are known.
    Those are read with `fold`, since a loop that appends has a longer sequence in each iteration.
    """

    dtype: DType | None = None
    shape: Sizes | None = None
    data: HostArray | None = None
    container: ValueType | None = None
    items: Sequence[Fact] | None = None
    gap: Gap | None = None
    _key: tuple[Any, ...] = field(init=False, repr=False)
    _hash: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.items:
            object.__setattr__(self, "items", as_sequence(self.items))
        data: Any = self.data
        if data is not None:
            data = tuple(data.flat) if data.dtype == object else data.tobytes()
        # NumPy takes None for float64 when it compares dtypes, so the number of the dtype is used.
        dtype = None if self.dtype is None else self.dtype.num
        key = dtype, self.shape, data, self.container, self.items, self.gap
        object.__setattr__(self, "_key", key)
        object.__setattr__(self, "_hash", hash(key))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fact) and self._hash == other._hash and self._key == other._key

    @functools.cached_property
    def is_complete(self) -> bool:
        """Whether every size is a number or a formula."""
        if self.container is not None:
            return self.items is not None and fold(self.items, _stay_complete, True)
        return self.shape is not None and not any(size is None for size in self.shape)

    @functools.cached_property
    def size(self) -> Size:
        return None if self.shape is None else sizes.product(self.shape)

    @functools.cached_property
    def nbytes(self) -> Size:
        """In memory, where even a 4-bit element takes a byte and a string is one pointer."""
        if self.items is not None:
            return fold(self.items, _add_bytes, 0)
        return None if self.dtype is None else sizes.product([self.size, self.dtype.itemsize])

    @functools.cached_property
    def is_small(self) -> bool:
        is_static = self.shape is not None and all(isinstance(size, int) for size in self.shape)
        return is_static and self.size <= SMALL

    @property
    def is_concrete(self) -> bool:
        """Whether all the data is known, as plain numbers or strings."""
        return self.data is not None and (self.data.dtype != object or self.dtype is STRING)

    @property
    def has_all_data(self) -> bool:
        """Whether every element is a number or a formula."""
        if self.data is None or self.is_concrete:
            return self.is_concrete
        return not any(element is None for element in self.data.flat)

    @property
    def is_typed(self) -> bool:
        return self.dtype is not None or self.container is not None

    @property
    def has_formulas(self) -> bool:
        elements = () if self.data is None or self.is_concrete else self.data.flat
        return any(map(sizes.is_formula, (*(self.shape or ()), *elements))) or fold(
            self.items or (), _get_formulas, False
        )

    @functools.cached_property
    def bare(self) -> Fact:
        """The same without data."""
        if self.items:
            return replace(self, items=fold(self.items, _add_bare, _NO_ITEMS))
        return self if self.data is None else replace(self, data=None)

    @functools.cached_property
    def type(self) -> ValueType | None:
        """The IR's type, in which a formula is its text."""
        return self.to_type(str)

    def to_type(self, spell: Callable[[Size], str]) -> ValueType | None:
        if self.items and isinstance(self.container, SequenceType | OptionalType):
            return type(self.container)(element_of(self).to_type(spell))
        if self.container is not None or (self.dtype is None and self.shape is None):
            return self.container
        if self.shape is None:
            return TensorType(self.dtype)
        shape = tuple(spell(size) if sizes.is_formula(size) else size for size in self.shape)
        return TensorType(self.dtype, shape)

    def with_gap(self, gap: Gap | None) -> Fact:
        return self if gap is self.gap else replace(self, gap=gap)

    def __str__(self) -> str:
        return str(self.type or format_shape(None))


NOTHING = Fact()
_NO_ITEMS: Sequence[Fact] = ()


def _stay_complete(so_far: bool, item: Fact) -> bool:
    return so_far and item.is_complete


def _get_formulas(so_far: bool, item: Fact) -> bool:
    return so_far or item.has_formulas


def _add_bytes(total: Size, item: Fact) -> Size:
    return sizes.total([total, item.nbytes])


def _add_bare(items: Sequence[Fact], item: Fact) -> Sequence[Fact]:
    return appended(items, item.bare)


def _add_fact(items: Sequence[Fact], data: Any, keep: bool) -> Sequence[Fact]:
    return appended(items, from_data(data, keep=keep))


def _widen(shared: Fact | None, item: Fact) -> Fact | None:
    return item if shared is None else join(shared, item)


def from_data(data: Any, *, keep: bool = True) -> Fact:
    """The facts of a run-time value. Small data is kept when `keep` says so."""
    if isinstance(data, np.ndarray):
        dtype = STRING if data.dtype == object else data.dtype
        return Fact(dtype, data.shape, data if keep and data.size <= SMALL else None)
    items = data if isinstance(data, Listed) else ()
    return Fact(container=type_of(data), items=fold(items, _add_fact, _NO_ITEMS, keep))


def from_elements(dtype: DType | None, elements: Any) -> Fact:
    """The facts of a tensor whose elements are numbers, formulas or None."""
    data = np.asarray(elements, dtype=object)
    if dtype is not None and all(isinstance(item, int | float) for item in data.flat):
        return from_data(data.astype(dtype))
    return Fact(dtype, data.shape, None if all(item is None for item in data.flat) else data)


def from_type(type: ValueType | None, size_of: Callable[[Dim], Size]) -> Fact:
    if isinstance(type, SequenceType | OptionalType):
        # Each item may have another size for the same name.
        return Fact(container=replace(type, element=from_type(type.element, static_size).type))
    if not isinstance(type, TensorType):
        return Fact(container=type)
    dtype = STRING if type.dtype is not None and type.dtype.kind == "O" else type.dtype
    return Fact(dtype, None if type.shape is None else tuple(map(size_of, type.shape)))


def static_size(dim: Dim) -> Size:
    return dim if isinstance(dim, int) and dim >= 0 else None


def element_of(container: Fact) -> Fact:
    """What holds for every item of a sequence, or for the content of an optional."""
    shared = fold(container.items or (), _widen, None)
    return shared or from_type(getattr(container.container, "element", None), static_size)


def join(a: Fact, b: Fact) -> Fact:
    """What holds for both."""
    if a == b:
        return a
    gap = a.gap or b.gap
    if a.container is not None or b.container is not None:
        if a.items is not None and b.items is not None and len(a.items) == len(b.items):
            return Fact(container=a.container, items=tuple(map(join, a.items, b.items)), gap=gap)
        return Fact(container=_join_containers(a, b), gap=gap)
    shape = None
    if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
        shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    return Fact(b.dtype if a.dtype is None else a.dtype, shape, gap=gap)


def join_all(facts: Iterable[Fact]) -> Fact:
    return functools.reduce(join, facts)


def _join_containers(a: Fact, b: Fact) -> ValueType | None:
    kind = a.container or b.container
    if not isinstance(kind, SequenceType | OptionalType):
        return kind
    if type(a.container) is not type(b.container):
        return OptionalType(None) if a.container and b.container else type(kind)(None)
    return type(kind)(join_all(element_of(fact) for fact in (a, b) if fact.items != ()).type)
