"""Operators that return a copy of a tensor with some elements replaced or combined."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import is_float, is_integer
from workbench.ops.indexing import element_index, tuple_index, valid_indices
from workbench.ops.machinery import Array, Namespace, NodeShapes, Size, free, normalize_axis
from workbench.ops.machinery.registry import Family, operators_of
from workbench.ops.routines import on_host, positions, require_one_dtype
from workbench.ops.routines.operands import require_choice, require_shape

op = operators_of(Family.MOVEMENT)


def _scatter_cost(node: NodeShapes) -> Size:
    """1 per update with a reduction, else 0"""
    return 0 if node.attributes.get("reduction", "none") == "none" else node.input_size(2)


@op("Scatter", cost=free)
@op("ScatterElements", cost=_scatter_cost, moves=[0, 2])
def scatter_elements(
    xp: Namespace,
    data: Array,
    indices: Array,
    updates: Array,
    *,
    axis: int,
    reduction: str = "none",
) -> Array:
    index = element_index(xp, data, indices, axis)
    _require_updates(data, indices, updates, indices.shape)
    return _scattered(xp, data, index, updates, reduction)


@op("ScatterND", cost=_scatter_cost, moves=[0, 2])
def scatter_nd(
    xp: Namespace, data: Array, indices: Array, updates: Array, *, reduction: str = "none"
) -> Array:
    index = tuple_index(xp, data, indices, 0)
    _require_updates(data, indices, updates, indices.shape[:-1] + data.shape[len(index) :])
    if not index:  # Each empty tuple addresses the whole tensor.
        index = (xp.zeros((1, *indices.shape[:-1]), np.int64),)
        return _scattered(xp, data[None], index, updates[None], reduction).reshape(data.shape)
    return _scattered(xp, data, index, updates[None], reduction)


def _require_updates(data: Array, indices: Array, updates: Array, shape: tuple[int, ...]) -> None:
    require_one_dtype(data, updates)
    if updates.shape != shape:
        raise KernelError(
            f"needs updates of shape {list(shape)} for {describe(data)} and the indices "
            f"{describe(indices)}, but got {describe(updates)}"
        )


def _scattered(
    xp: Namespace, data: Array, index: tuple[Array, ...], updates: Array, reduction: str
) -> Array:
    if reduction == "none":
        y = data.copy()
        xp.scatter(y, index, updates)
        return y
    if reduction == "mean":
        return _scattered_mean(xp, data, index, updates)
    y = xp.widen(data).copy()
    xp.scatter(y, index, xp.widen(updates), reduction)
    return xp.cast(y, data.dtype)


def _scattered_mean(xp: Namespace, data: Array, index: tuple[Array, ...], updates: Array) -> Array:
    """The mean of each element and its updates, whose sum need not fit the element type."""
    if not (is_float(data.dtype) or is_integer(data.dtype)):
        raise KernelError(f"cannot take a mean of {describe(data)}")
    counts = xp.ones(data.shape, np.int64)
    xp.scatter(counts, index, xp.ones(updates.shape, np.int64), "add")
    wide = np.float64 if is_float(data.dtype) else np.uint64 if data.dtype.kind == "u" else np.int64
    first, others, counts = xp.cast(data, wide), xp.cast(updates, wide), xp.cast(counts, wide)
    if is_float(data.dtype):
        # Dividing by a power of two is exact, and this one keeps a float64 sum finite.
        scale = xp.exp2(xp.ceil(xp.log2(counts)))
        total = first / scale
        xp.scatter(total, index, others / scale[index], "add")
        return xp.cast(total / counts * scale, data.dtype)
    quotients, remainders = first // counts, first % counts
    xp.scatter(quotients, index, others // counts[index], "add")
    xp.scatter(remainders, index, others % counts[index], "add")
    return xp.cast(quotients + remainders // counts, data.dtype)


@op("TensorScatter", cost=free)
def tensor_scatter(
    xp: Namespace,
    cache: Array,
    update: Array,
    write_indices: Array | None = None,
    *,
    axis: int,
    mode: str,
) -> Array:
    axis = normalize_axis(axis, cache.ndim)
    require_choice("mode", mode, ("linear", "circular"))
    _check_cache_update(cache, update, axis)
    require_shape(write_indices, cache.shape[:1], "write indices")
    batch, capacity, length = cache.shape[0], cache.shape[axis], update.shape[axis]
    starts = xp.zeros(batch, np.int64) if write_indices is None else write_indices
    slots = starts.reshape(batch, 1) + positions(xp, length, 1, 2)
    if mode == "circular":
        slots = slots % max(capacity, 1)
    elif on_host(starts) and batch and starts.min() < 0:
        raise KernelError(f"got the negative write index {starts.min()}")
    y = cache.copy()
    index = positions(xp, batch, 0, 2), valid_indices(xp, slots, cache, axis)
    xp.scatter(xp.moveaxis(y, axis, 1), index, xp.moveaxis(update, axis, 1))
    return y


def _check_cache_update(cache: Array, update: Array, axis: int) -> None:
    require_one_dtype(cache, update)
    if axis == 0:
        raise KernelError("cannot write along axis 0, which is the batch")
    if (
        update.ndim != cache.ndim
        or update.shape[axis] > cache.shape[axis]
        or any(update.shape[i] != size for i, size in enumerate(cache.shape) if i != axis)
    ):
        raise KernelError(f"cannot write {describe(update)} into axis {axis} of {describe(cache)}")
