"""Operators that pick elements by index or by value."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.machinery import Array, Family, Namespace, Trait, normalize_axis, operators_of
from workbench.ops.machinery.cost import free, per_element, per_input_element
from workbench.ops.routines import along, positions, require_rank

op = operators_of(Family.MOVEMENT)


def valid_indices(xp: Namespace, indices: Array, data: Array, axis: int) -> Array:
    """`indices`, once they are known to be integers within one axis of `data`."""
    if indices.dtype.kind not in "iu":
        raise KernelError(f"needs integer indices, but got {describe(indices)}")
    return xp.checked_indices(indices, data.shape[axis], axis)


def element_index(xp: Namespace, data: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """A subscript in which each element of `indices` replaces its own coordinate on `axis`."""
    axis = normalize_axis(axis, data.ndim)
    if indices.ndim != data.ndim or any(
        size > data.shape[other] for other, size in enumerate(indices.shape) if other != axis
    ):
        raise KernelError(f"cannot index axis {axis} of {describe(data)} by {describe(indices)}")
    index = [positions(xp, size, other, data.ndim) for other, size in enumerate(indices.shape)]
    index[axis] = valid_indices(xp, indices, data, axis)
    return tuple(index)


def tuple_index(xp: Namespace, data: Array, indices: Array, batch_dims: int) -> tuple[Array, ...]:
    """A subscript from the coordinates along the last axis of `indices`.

    Its arrays get a leading axis of size 1, so that even one tuple selects an array.
    """
    if (
        not 0 <= batch_dims < indices.ndim
        or batch_dims + indices.shape[-1] > data.ndim
        or indices.shape[:batch_dims] != data.shape[:batch_dims]
    ):
        batches = f" with {batch_dims} batch axes" if batch_dims else ""
        raise KernelError(f"cannot index {describe(data)} by {describe(indices)}{batches}")
    batch = [positions(xp, data.shape[axis], axis + 1, indices.ndim) for axis in range(batch_dims)]
    coordinates = [
        valid_indices(xp, indices[None, ..., slot], data, batch_dims + slot)
        for slot in range(indices.shape[-1])
    ]
    return (*batch, *coordinates)


@op("Gather", Trait.PICKS, cost=free, moves=[0])
def gather(xp: Namespace, data: Array, indices: Array, *, axis: int) -> Array:
    axis = normalize_axis(axis, data.ndim)
    shape = data.shape[:axis] + indices.shape + data.shape[axis + 1 :]
    if indices.size > data.shape[axis]:
        xp.require_memory(shape, data.dtype)
    flat = valid_indices(xp, indices.reshape(-1), data, axis)
    # `take` is quicker on inner axes, but first copies all of a strided or unaligned table.
    if axis and data.flags.c_contiguous:
        return xp.take(data, flat, axis=axis).reshape(shape)
    return data[along(axis, flat)].reshape(shape)


@op("GatherElements", Trait.PICKS, cost=free, moves=[0])
def gather_elements(xp: Namespace, data: Array, indices: Array, *, axis: int) -> Array:
    return data[element_index(xp, data, indices, axis)]


@op("GatherND", Trait.PICKS, cost=free)
def gather_nd(xp: Namespace, data: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    index = tuple_index(xp, data, indices, batch_dims)
    if not indices.shape[-1]:
        raise KernelError(f"needs at least one coordinate per index, but got {describe(indices)}")
    shape = indices.shape[:-1] + data.shape[len(index) :]
    xp.require_memory(shape, data.dtype)
    return data[index].reshape(shape)


@op("Compress", Trait.SIZED_BY_DATA, cost=free)
def compress(xp: Namespace, x: Array, condition: Array, *, axis: int | None) -> Array:
    require_rank(condition, 1, "a condition")
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = normalize_axis(axis, x.ndim)
    return xp.take(x, valid_indices(xp, xp.flatnonzero(condition), x, axis), axis=axis)


@op("NonZero", Trait.SIZED_BY_DATA, cost=per_input_element(1), family=Family.OTHER)
def non_zero(xp: Namespace, x: Array) -> Array:
    found = xp.nonzero(xp.atleast_1d(xp.widen(x)))
    coordinates = xp.cast(xp.stack(found), np.int64)
    return coordinates[: x.ndim]  # A scalar has no coordinates.


@op("OneHot", Trait.GROWS, cost=per_element(1), family=Family.OTHER)
def one_hot(
    xp: Namespace, indices: Array, values: Array, *, depth: int, axis: int, opset: int
) -> Array:
    depth, rank = int(depth), indices.ndim + 1
    axis = normalize_axis(axis, rank)
    if depth < 0:
        raise KernelError(f"has the negative depth {depth}")
    if values.size != 2:
        raise KernelError(f"needs an off value and an on value, but got {describe(values)}")
    xp.require_memory((*indices.shape[:axis], depth, *indices.shape[axis:]), values.dtype)
    hot = xp.expand_dims(xp.cast(indices, np.int64), axis)
    if opset >= 11:  # Before, a negative index matched nothing.
        hot = xp.where(hot < 0, hot + depth, hot)
    values = values.reshape(2)
    return xp.where(hot == positions(xp, depth, axis, rank), values[1:], values[:1])
