"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench.ops.machinery import Family, operators_of, per_element
from workbench.ops.machinery.namespace import Array, Namespace, in_float32, normalize_axis
from workbench.ops.routines import along, on_host

op = operators_of(Family.REDUCTION)


@op("CumSum", cost=per_element(1))
@in_float32
def cumulative_sum(xp: Namespace, x: Array, *, axis: int, exclusive: int, reverse: int) -> Array:
    return _accumulate(xp, xp.cumsum, 0, x, axis, exclusive, reverse)


@op("CumProd", cost=per_element(1))
@in_float32
def cumulative_product(
    xp: Namespace, x: Array, *, axis: int, exclusive: int, reverse: int
) -> Array:
    return _accumulate(xp, xp.cumprod, 1, x, axis, exclusive, reverse)


def _accumulate(
    xp: Namespace,
    running: Callable[..., Array],
    identity: int,
    x: Array,
    axis: int,
    exclusive: int,
    reverse: int,
) -> Array:
    axis = normalize_axis(axis, x.ndim)
    y = running(xp.flip(x, axis) if reverse else x, axis=axis, dtype=x.dtype)
    if exclusive:  # Shifted, since taking each element out again is inexact and fails on 0 or inf.
        inclusive, y = y, xp.full(y.shape, identity, y.dtype)
        y[along(axis, slice(1, None))] = inclusive[along(axis, slice(None, -1))]
    return xp.flip(y, axis) if reverse else y


@op("LogCumSumExp", cost=per_element(4))
@in_float32
def log_cumulative_sum_exp(xp: Namespace, x: Array, *, axis: int) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if on_host(x):
        return xp.cast(xp.logaddexp.accumulate(x, axis=axis, dtype=np.float64), x.dtype)
    # CuPy cannot accumulate with this function. Each pass doubles the span of every prefix.
    y, span = x.copy(), 1
    while span < x.shape[axis]:
        later, earlier = along(axis, slice(span, None)), along(axis, slice(None, -span))
        y[later] = xp.logaddexp(y[later], y[earlier])
        span *= 2
    return y
