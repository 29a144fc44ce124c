"""Operators that put elements in order."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.machinery import Array, HostArray, Namespace, normalize_axis, per_input_element
from workbench.ops.machinery.registry import Family, Trait, operators_of
from workbench.ops.routines import on_host

op = operators_of(Family.REDUCTION)

_WORTH_SELECTING = 16  # Rows this many times longer than k are not sorted whole.


@op("TopK", cost=per_input_element(1))
def top_k(xp: Namespace, x: Array, *, k: int, axis: int, largest: int = 1) -> tuple[Array, Array]:
    """A NaN counts as the largest value. Of equal values, the one with the lower index wins."""
    axis = normalize_axis(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise KernelError(f"cannot take {k} elements from axis {axis} of {describe(x)}")
    rows = xp.moveaxis(xp.widen(x), axis, -1)
    if on_host(rows) and 0 < k * _WORTH_SELECTING < x.shape[axis] and not np.isnan(rows).any():
        chosen = _best_positions(rows, k, largest)
        order = _ranking(xp, np.take_along_axis(rows, chosen, -1), largest)
        indices = np.take_along_axis(chosen, order, -1)
    else:
        indices = _ranking(xp, rows, largest)[..., :k]
    indices = xp.cast(xp.moveaxis(indices, -1, axis).copy(), np.int64)
    return xp.take_along_axis(x, indices, axis), indices


def _ranking(xp: Namespace, rows: Array, largest: int) -> Array:
    if not largest:
        return xp.argsort(rows, axis=-1, kind="stable")
    # Reversed twice, not negated: that would fail on unsigned integers.
    return rows.shape[-1] - 1 - xp.argsort(rows[..., ::-1], axis=-1, kind="stable")[..., ::-1]


def _best_positions(rows: HostArray, k: int, largest: int) -> HostArray:
    """Where the k best of each row are, from left to right, in linear time."""
    rank = rows.shape[-1] - k if largest else k - 1
    threshold = np.partition(rows, rank, axis=-1)[..., rank, None]
    better, tied = rows > threshold if largest else rows < threshold, rows == threshold
    room = k - better.sum(axis=-1, keepdims=True)
    chosen = better | (tied & (tied.cumsum(axis=-1) <= room))
    return np.nonzero(chosen)[-1].reshape(*rows.shape[:-1], k)


@op("Unique", Trait.SIZED_BY_DATA, cost=per_input_element(1), family=Family.OTHER, host_only=True)
def unique(xp: Namespace, x: Array, *, axis: int | None, sorted: int) -> tuple[Array, ...]:
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = normalize_axis(axis, x.ndim)
    keys = xp.widen(x)
    if x.ndim > 1:  # NumPy compares slices of numbers only, so each element becomes its rank.
        ranks = np.unique(keys.ravel(), return_inverse=True)[1].reshape(x.shape)
        keys = np.unique(ranks, return_inverse=True, axis=axis)[1].ravel()
    _, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return np.take(x, first, axis), *(part.astype(np.int64) for part in (first, inverse, counts))
