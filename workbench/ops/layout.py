"""Operators that reorder, repeat, join or mask elements."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.machinery import Array, Ints, Namespace, free, normalize_axis
from workbench.ops.machinery.registry import Family, Trait, operators_of
from workbench.ops.routines import on_host, positions, require_one_dtype, zeros
from workbench.ops.routines.operands import require_choice, require_rank, require_shape

op = operators_of(Family.MOVEMENT)


@op("Transpose", cost=free, moves=[0])
def transpose(xp: Namespace, x: Array, *, perm: Ints | None) -> Array:
    if perm is None:
        return x.T
    try:
        return x.transpose(perm)
    except (ValueError, IndexError):
        raise KernelError(
            f"has perm {list(perm)}, which does not name each axis of {describe(x)} once"
        ) from None


@op("Concat", cost=free, moves=range(1 << 31))
def concat(xp: Namespace, *parts: Array, axis: int = 1) -> Array:
    # An empty vector joins anything. PyTorch allows that, and so exporters write it.
    parts = tuple(part for part in parts if part.shape != (0,)) or parts
    first = parts[0]
    axis = normalize_axis(axis, first.ndim)
    require_one_dtype(*parts)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    length = 0
    for part in parts:
        shape = part.shape
        if part.ndim != first.ndim or shape[:axis] != before or shape[axis + 1 :] != after:
            raise KernelError(
                f"cannot join {describe(first)} and {describe(part)} along axis {axis}"
            )
        length += shape[axis]
    xp.require_memory((*before, length, *after), first.dtype)
    return xp.concatenate(parts, axis=axis)


@op("Expand", Trait.GROWS, cost=free, moves=[0])
def expand(xp: Namespace, x: Array, *, shape: Ints) -> Array:
    target = _expanded(x.shape, tuple(shape))
    if target is None:
        raise KernelError(f"cannot expand {describe(x)} to {list(shape)}")
    if target == x.shape:
        return x
    xp.require_memory(target, x.dtype)
    y = xp.empty(target, x.dtype)
    y[...] = x
    return y


@functools.lru_cache(maxsize=1024)
def _expanded(have: Ints, want: Ints) -> tuple[int, ...] | None:
    pairs = list(itertools.zip_longest(reversed(have), reversed(want), fillvalue=1))[::-1]
    if any(new < 0 or (old != new and 1 not in (old, new)) for old, new in pairs):
        return None
    return tuple(new if old == 1 else old for old, new in pairs)


@op("Tile", Trait.GROWS, cost=free, since=6, moves=[0])
def tile(xp: Namespace, x: Array, *, repeats: Ints) -> Array:
    if len(repeats) != x.ndim or any(count < 0 for count in repeats):
        raise KernelError(
            f"needs a count of 0 or more for each axis of {describe(x)}, but got {list(repeats)}"
        )
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    xp.require_memory(shape, x.dtype)
    return xp.tile(x, tuple(repeats)) if x.ndim else x


@op("Trilu", cost=free)
def trilu(xp: Namespace, x: Array, *, k: int = 0, upper: int) -> Array:
    require_rank(x, 2, "an input", or_more=True)
    rows, columns = x.shape[-2:]
    diagonal = positions(xp, columns, 1, 2) - positions(xp, rows, 0, 2)
    return xp.where(diagonal >= k if upper else diagonal <= k, x, zeros(xp, (), x.dtype))


@op("DepthToSpace", cost=free)
def depth_to_space(xp: Namespace, x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, depth, height, width = _image_shape(x, blocksize, mode)
    channels, left_over = divmod(depth, blocksize**2)
    if left_over:
        raise KernelError(f"needs channels in multiples of {blocksize**2}, but got {describe(x)}")
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, channels, height, width)
        blocks = blocks.transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, channels, blocksize, blocksize, height, width)
        blocks = blocks.transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, channels, height * blocksize, width * blocksize)


@op("SpaceToDepth", cost=free)
def space_to_depth(xp: Namespace, x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, channels, height, width = _image_shape(x, blocksize, mode)
    if height % blocksize or width % blocksize:
        raise KernelError(f"cannot cut {describe(x)} into blocks of {blocksize} by {blocksize}")
    rows, columns = height // blocksize, width // blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize).transpose(order)
    return blocks.reshape(batch, channels * blocksize**2, rows, columns)


def _image_shape(x: Array, blocksize: int, mode: str) -> tuple[int, ...]:
    require_rank(x, 4, "an input")
    require_choice("mode", mode, ("DCR", "CRD"))
    if blocksize < 1:
        raise KernelError(f"has the blocksize {blocksize}, which must be at least 1")
    return tuple(x.shape)


@op("ReverseSequence", cost=free)
def reverse_sequence(
    xp: Namespace, x: Array, lengths: Array, *, batch_axis: int, time_axis: int
) -> Array:
    if {batch_axis, time_axis} != {0, 1} or x.ndim < 2:
        raise KernelError(f"needs axes 0 and 1 of {describe(x)} as its batch and time axes")
    batch, steps = x.shape[batch_axis], x.shape[time_axis]
    require_shape(lengths, (batch,), "sequence lengths")
    if on_host(lengths) and batch and not 0 <= lengths.min() <= lengths.max() <= steps:
        raise KernelError(f"needs sequence lengths from 0 to {steps}, but got {lengths}")
    row, time = positions(xp, batch, batch_axis, 2), positions(xp, steps, time_axis, 2)
    length = xp.cast(lengths, np.int64).reshape(row.shape)
    source = xp.checked_indices(xp.where(time < length, length - 1 - time, time), steps, time_axis)
    return x[row, source] if batch_axis == 0 else x[source, row]
