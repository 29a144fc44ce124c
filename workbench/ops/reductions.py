"""The Reduce operators, and the positions of extremes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import is_float, is_integer
from workbench.ops.binary import truncating_divide
from workbench.ops.machinery import Family, Kernel, operators_of, per_input_element
from workbench.ops.machinery.namespace import Array, Ints, Namespace, in_float32, normalize_axis
from workbench.ops.routines import finite_range, on_host

op = operators_of(Family.REDUCTION)

Axes: TypeAlias = tuple[int, ...]

_LONG_SUM = 4096  # Adding more float32 terms one by one loses digits that people notice.


def reduction(reduce: Callable[[Namespace, Array, Axes], Array]) -> Kernel:
    """The kernel of a Reduce operator, from a function that keeps the axes that it reduces."""

    def kernel(
        xp: Namespace, x: Array, *, axes: Ints | None, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Array:
        if axes:
            reduced = tuple(sorted({normalize_axis(axis, x.ndim) for axis in axes}))
        else:
            reduced = () if noop_with_empty_axes else tuple(range(x.ndim))
        y = xp.cast(xp.asarray(reduce(xp, xp.widen(x), reduced)), x.dtype)
        return y if keepdims else y.reshape([n for i, n in enumerate(x.shape) if i not in reduced])

    functools.update_wrapper(kernel, reduce, ("__module__", "__name__", "__qualname__", "__doc__"))
    delattr(kernel, "__wrapped__")  # Nodes are bound to the kernel's own signature.
    return kernel


def _count(x: Array, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _sum(xp: Namespace, x: Array, axes: Axes) -> Array:
    if on_host(x) and x.dtype == np.float32 and _count(x, axes) > _LONG_SUM:
        # NumPy adds pairwise only along contiguous memory.
        pairwise = x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim))
        if not pairwise:
            return x.sum(axis=axes, keepdims=True, dtype=np.float64)
    return x.sum(axis=axes, keepdims=True)


def _real(xp: Namespace, x: Array) -> Array:
    return xp.cast(x, np.float64) if is_integer(x.dtype) else x


def _extreme(xp: Namespace, x: Array, axes: Axes, *, largest: bool) -> Array:
    if x.size:
        return x.max(axis=axes, keepdims=True) if largest else x.min(axis=axes, keepdims=True)
    if is_float(x.dtype):
        lowest, highest = -math.inf, math.inf
    else:
        lowest, highest = (False, True) if x.dtype == np.bool_ else finite_range(x.dtype)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return xp.full(shape, lowest if largest else highest, x.dtype)


@op("ReduceSum", cost=per_input_element(1))
@reduction
def reduce_sum(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _sum(xp, x, axes)


@op("ReduceMean", cost=per_input_element(1))
@reduction
def reduce_mean(xp: Namespace, x: Array, axes: Axes) -> Array:
    total, count = _sum(xp, x, axes), _count(x, axes)
    return truncating_divide(total, max(count, 1)) if is_integer(x.dtype) else total / count


@op("ReduceProd", cost=per_input_element(1))
@reduction
def reduce_prod(xp: Namespace, x: Array, axes: Axes) -> Array:
    return x.prod(axis=axes, keepdims=True)


@op("ReduceMax", cost=per_input_element(1))
@reduction
def reduce_max(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _extreme(xp, x, axes, largest=True)


@op("ReduceMin", cost=per_input_element(1))
@reduction
def reduce_min(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _extreme(xp, x, axes, largest=False)


@op("ReduceSumSquare", cost=per_input_element(2))
@reduction
def reduce_sum_square(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _sum(xp, x * x, axes)


@op("ReduceL1", cost=per_input_element(2))
@reduction
def reduce_l1(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _sum(xp, xp.abs(x), axes)


@op("ReduceL2", cost=per_input_element(2))
@reduction
def reduce_l2(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.sqrt(_sum(xp, xp.square(_real(xp, x)), axes))


@op("ReduceLogSum", cost=per_input_element(1))
@reduction
def reduce_log_sum(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.log(_sum(xp, _real(xp, x), axes))


@op("ReduceLogSumExp", cost=per_input_element(4))
@reduction
def reduce_log_sum_exp(xp: Namespace, x: Array, axes: Axes) -> Array:
    x = _real(xp, x)
    peak = _extreme(xp, x, axes, largest=True)
    shift = xp.where(xp.isfinite(peak), peak, x.dtype.type(0))  # inf - inf would be NaN.
    return xp.log(_sum(xp, xp.exp(x - shift), axes)) + shift


@op("ArgMax", cost=per_input_element(1))
@in_float32
def arg_max(
    xp: Namespace, x: Array, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Array:
    return _position_of(xp, xp.argmax, x, axis, keepdims, select_last_index)


@op("ArgMin", cost=per_input_element(1))
@in_float32
def arg_min(
    xp: Namespace, x: Array, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Array:
    return _position_of(xp, xp.argmin, x, axis, keepdims, select_last_index)


def _position_of(
    xp: Namespace, find: Callable[..., Array], x: Array, axis: int, keepdims: int, last: int
) -> Array:
    axis = normalize_axis(axis, x.ndim)
    if not x.shape[axis]:
        raise KernelError(f"has nothing to choose from along axis {axis} of {describe(x)}")
    found = find(xp.flip(x, axis) if last else x, axis=axis, keepdims=bool(keepdims))
    return xp.cast(xp.asarray(x.shape[axis] - 1 - found if last else found), np.int64)
