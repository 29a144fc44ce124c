"""Sequences, which no kernel changes, and optionals, which are a value or None."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.errors import KernelError
from workbench.ir.sequences import appended, as_sequence
from workbench.ops.layout import concat
from workbench.ops.machinery import Array, HostArray, Namespace, free, normalize_axis
from workbench.ops.machinery.registry import Family, Trait, operators_of
from workbench.ops.routines import require_one_dtype
from workbench.ops.shapes import squeeze, unsqueeze
from workbench.ops.slicing import cut

op = operators_of(Family.MOVEMENT)


@op("SequenceEmpty", cost=free)
def sequence_empty(xp: Namespace) -> Sequence[Array]:
    return []


@op("SequenceConstruct", cost=free)
def sequence_construct(xp: Namespace, *tensors: Array) -> Sequence[Array]:
    require_one_dtype(*tensors)
    return as_sequence(list(tensors))


@op("SequenceLength", Trait.READS_ONLY_SHAPES, cost=free)
def sequence_length(xp: Namespace, sequence: Sequence[Array]) -> Array:
    return xp.asarray(np.array(len(sequence), np.int64))


@op("SequenceAt", Trait.PICKS, cost=free)
def sequence_at(xp: Namespace, sequence: Sequence[Array], *, position: int) -> Array:
    return sequence[_place(position, len(sequence))]


@op("SequenceInsert", cost=free)
def sequence_insert(
    xp: Namespace, sequence: Sequence[Array], tensor: Array, *, position: int | None = None
) -> Sequence[Array]:
    require_one_dtype(*sequence[:1], tensor)
    if position is None or position == len(sequence):
        return appended(sequence, tensor)
    place = _place(position, len(sequence))
    return as_sequence([*sequence[:place], tensor, *sequence[place:]])


@op("SequenceErase", cost=free)
def sequence_erase(
    xp: Namespace, sequence: Sequence[Array], *, position: int = -1
) -> Sequence[Array]:
    place = _place(position, len(sequence))
    return as_sequence([*sequence[:place], *sequence[place + 1 :]])


def _place(position: int, length: int) -> int:
    if not -length <= position < length:
        raise KernelError(
            f"got the position {position}, which is out of range for a sequence of length {length}"
        )
    return position % length


@op("SplitToSequence", cost=free)
def split_to_sequence(
    xp: Namespace, x: Array, *, split: HostArray | None, axis: int, keepdims: int
) -> Sequence[Array]:
    axis = normalize_axis(axis, x.ndim)
    size = x.shape[axis]
    if split is None:
        pieces = cut(x, [1] * size, axis)
        return as_sequence(pieces if keepdims else [squeeze(xp, p, axes=[axis]) for p in pieces])
    if split.ndim:
        return as_sequence(cut(x, split.ravel().tolist(), axis))
    chunk = split.item()
    if chunk < 1:
        raise KernelError(f"cannot split into pieces of size {chunk}")
    return as_sequence(cut(x, [min(chunk, size - start) for start in range(0, size, chunk)], axis))


@op("ConcatFromSequence", cost=free)
def concat_from_sequence(
    xp: Namespace, sequence: Sequence[Array], *, axis: int, new_axis: int
) -> Array:
    if not sequence:
        raise KernelError("got an empty sequence, which has no shape to join along")
    if new_axis:
        sequence = [unsqueeze(xp, tensor, axes=[axis]) for tensor in sequence]
    return concat(xp, *sequence, axis=axis)


@op("Optional", cost=free)
def optional(xp: Namespace, element: Any = None) -> Any:
    return element


@op("OptionalHasElement", cost=free)
def optional_has_element(xp: Namespace, element: Any = None) -> Array:
    return xp.asarray(np.array(element is not None))


@op("OptionalGetElement", cost=free)
def optional_get_element(xp: Namespace, element: Any) -> Any:
    if element is None:
        raise KernelError("got an optional that is empty")
    return element
