"""Softmax and its relatives. Before opset 13 they work on all the axes from `axis` on."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from workbench.ir import DType
from workbench.ops.machinery import Family, operators_of, per_element
from workbench.ops.machinery.namespace import Array, Namespace, in_float32, normalize_axis
from workbench.ops.routines import along_axis

op = operators_of(Family.REDUCTION)


@op("Softmax", since=13, cost=per_element(5))
def softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if x.size == 0:
        return x
    wide = xp.widen(x)
    y = wide - wide.max(axis=axis, keepdims=True)
    y = _as_stored(xp, xp.exp(y, out=y), x.dtype)
    y /= _as_stored(xp, y.sum(axis=axis, keepdims=True), x.dtype)
    return xp.cast(y, x.dtype)


@op("LogSoftmax", since=13, cost=per_element(5))
@in_float32
def log_softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if x.size == 0:
        return x
    y = x - xp.max(x, axis=axis, keepdims=True)
    # The largest term is exactly 1. Leaving it to log1p keeps the digits of a tiny remainder.
    is_largest = xp.cast(y == 0, x.dtype)
    ties = xp.sum(is_largest, axis=axis, keepdims=True) - 1
    y -= xp.log1p(xp.sum(xp.exp(y) - is_largest, axis=axis, keepdims=True) + ties)
    return y


@op("Hardmax", since=13, cost=per_element(1))
@in_float32
def hardmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if x.size == 0:
        return x
    positions = along_axis(xp.arange(x.shape[axis]), axis, x.ndim)
    return xp.cast(positions == xp.argmax(x, axis=axis, keepdims=True), x.dtype)


@op("Softmax", cost=per_element(5))
def flattened_softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return on_flattened(softmax, xp, x, axis)


@op("LogSoftmax", cost=per_element(5))
def flattened_log_softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return on_flattened(log_softmax, xp, x, axis)


@op("Hardmax", cost=per_element(1))
def flattened_hardmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return on_flattened(hardmax, xp, x, axis)


def _as_stored(xp: Namespace, y: Array, dtype: DType) -> Array:
    """`y` with the digits that a float16 step of Softmax's function body keeps, but no overflow.

    ONNX's float16 attention cases are tight enough to tell this from rounding once at the end.
    """
    if dtype != np.float16:
        return y
    rounded = xp.widen(xp.cast(y, dtype))
    return xp.where(xp.isinf(rounded), y, rounded)


def on_flattened(kernel: Callable[..., Array], xp: Namespace, x: Array, axis: int) -> Array:
    """Run `kernel` on the rows of `x` seen as a matrix, whose columns are the axes from `axis`."""
    # The default axis is 1 even for a vector, which makes it a single column.
    axis = axis if axis == x.ndim == 1 else normalize_axis(axis, x.ndim)
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return kernel(xp, rows, axis=1).reshape(x.shape)
