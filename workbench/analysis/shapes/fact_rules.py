"""Operators whose result follows from facts alone: Shape, Size, sequences and optionals.

The items of a sequence are followed one by one while their number is known. Where a rule is
`Undetermined`, ONNX's inference gives the type that all items share.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from workbench.analysis.shapes.facts import Fact, element_of, from_data, from_elements
from workbench.analysis.shapes.query import Query, Undetermined
from workbench.analysis.shapes.rules import concatenated
from workbench.ir import OptionalType, SequenceType, TensorType
from workbench.ir.dtypes import dtype_from_code
from workbench.ir.sequences import LongSequence, appended
from workbench.ir.tensor import SMALL
from workbench.ops.machinery import normalize_axis

_INT64 = np.dtype(np.int64)


def sequence_of(items: Iterable[Fact], like: Fact) -> Fact:
    held = items if isinstance(items, LongSequence) else tuple(items)
    return Fact(container=SequenceType(TensorType(like.dtype)), items=held)


def _items(query: Query) -> Sequence[Fact]:
    if (items := query.fact().items) is None:
        raise Undetermined
    return items


def _position(query: Query, slot: int, default: int) -> int:
    return (query.integers(slot) or [default])[0]


def _empty(query: Query) -> Fact:
    return sequence_of([], Fact(dtype_from_code(query.attributes.get("dtype", 1))))


def _construct(query: Query) -> Fact:
    return sequence_of(query.operands, query.fact())


def _insert(query: Query) -> Fact:
    items = _items(query)
    item, place = query.fact(1), _position(query, 2, len(items))
    if place == len(items):
        return sequence_of(appended(items, item), item)
    if len(items) >= SMALL:
        raise Undetermined  # A long loop that inserts elsewhere would take quadratic time.
    return sequence_of([*items[:place], item, *items[place:]], item)


def _erase(query: Query) -> Fact:
    items = list(_items(query))
    erased = items.pop(_position(query, 1, -1))
    return sequence_of(items, erased)


def _at(query: Query) -> Fact:
    try:
        return _items(query)[_position(query, 1, 0)]
    except Undetermined:
        return element_of(query.fact())


def _length(query: Query) -> Fact:
    return from_data(np.array(len(_items(query)), _INT64))


def _split(query: Query) -> Fact:
    source, shape = query.fact(), query.shape()
    axis = normalize_axis(query.attributes["axis"], len(shape))
    size, parts = shape[axis], query.integers(1)
    if parts is None or query.shape(1) == ():
        chunk = parts[0] if parts else 1
        if not isinstance(size, int) or size > chunk * SMALL:
            raise Undetermined
        parts = [min(chunk, size - start) for start in range(0, size, chunk)]
    keeps_axis = query.input(1) is not None or query.attributes["keepdims"]
    pieces = {
        part: Fact(source.dtype, (*shape[:axis], *[part] * bool(keeps_axis), *shape[axis + 1 :]))
        for part in set(parts)
    }
    return sequence_of((pieces[part] for part in parts), source)


def _concat(query: Query) -> Fact:
    items, axis = _items(query), query.attributes["axis"]
    shapes = [item.shape for item in items if item.shape is not None]
    if not shapes or len(shapes) < len(items):
        raise Undetermined
    if query.attributes["new_axis"]:
        axis = normalize_axis(axis, len(shapes[0]) + 1)
        shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes]
    return Fact(items[0].dtype, concatenated(shapes, axis))


def _optional(query: Query) -> Fact:
    element = query.attributes.get("type")
    return Fact(container=OptionalType(element), items=tuple(query.operands))


def _has_element(query: Query) -> Fact:
    optional = query.input(0)
    if optional is None or isinstance(optional.container, OptionalType):
        return from_data(np.array(optional is not None and bool(_items(query))))
    if optional.type is None:
        raise Undetermined
    return from_data(np.array(True))


def _get_element(query: Query) -> Fact:
    optional = query.fact()
    return element_of(optional) if isinstance(optional.container, OptionalType) else optional


def _shape(query: Query) -> Fact:
    if query.fact().shape is None:
        return Fact(_INT64, (None,))
    start, end = query.attributes.get("start", 0), query.attributes.get("end")
    return from_elements(_INT64, query.shape()[start:end])


def _size(query: Query) -> Fact:
    return from_elements(_INT64, query.fact().size)


FACT_RULES: dict[str, Callable[[Query], Fact]] = {
    "ConcatFromSequence": _concat,
    "Identity": Query.fact,
    "Optional": _optional,
    "OptionalGetElement": _get_element,
    "OptionalHasElement": _has_element,
    "SequenceAt": _at,
    "SequenceConstruct": _construct,
    "SequenceEmpty": _empty,
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": _length,
    "Shape": _shape,
    "Size": _size,
    "SplitToSequence": _split,
}
"""The operators whose one output follows from the facts of their inputs, data included."""
