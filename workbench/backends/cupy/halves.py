"""Operators on float16 and bfloat16, without the casts around their portable kernels.

Given `dtype=float32` and a narrow `out`, CuPy converts inside its one kernel. The arithmetic and
the single rounding are those of the portable kernel, at a third of the launches.
"""

import functools
import math
from typing import Any

import numpy as np

from workbench.ir.dtypes import is_narrow_float
from workbench.ops import binary, pooling, reductions, unary
from workbench.ops.machinery import Array, Ints, Kernel, Namespace, normalize_axis
from workbench.ops.routines import broadcast_shape

_UFUNCS: dict[Kernel, str] = {
    binary.add: "add",
    binary.subtract: "subtract",
    binary.multiply: "multiply",
    binary.divide: "divide",
    unary.absolute: "absolute",
    unary.negative: "negative",
    unary.reciprocal: "reciprocal",
    unary.sqrt: "sqrt",
    unary.exp: "exp",
    unary.log: "log",
    unary.sin: "sin",
    unary.cos: "cos",
    unary.tanh: "tanh",
}


def _apply(xp: Namespace, ufunc: str, dtype: Any, *operands: Array) -> Array:
    y = xp.ndarray(broadcast_shape(*operands), dtype)
    return getattr(xp, ufunc)(*operands, out=y, dtype=np.float32, casting="unsafe")


def _elementwise(ufunc: str, xp: Namespace, x: Array, *others: Array) -> Array | None:
    is_alike = all(other.dtype == x.dtype for other in others)
    return _apply(xp, ufunc, x.dtype, x, *others) if is_alike else None


def _power(xp: Namespace, x: Array, exponent: Array) -> Array | None:
    count = xp.known_scalar(exponent)
    if count not in (2, 3) or exponent.ndim > x.ndim:
        return None
    lower = x if count == 2 else _apply(xp, "multiply", np.float32, x, x)
    return _apply(xp, "multiply", x.dtype, lower, x)


def _reduce(
    xp: Namespace,
    x: Array,
    *,
    is_mean: bool,
    axes: Ints | None,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> Array | None:
    if not x.size or (noop_with_empty_axes and not axes):
        return None
    reduced = tuple(sorted({normalize_axis(axis, x.ndim) for axis in axes or range(x.ndim)}))
    # Without a dtype, CUB would add up in float16.
    total = x.sum(axis=reduced, dtype=np.float32, keepdims=bool(keepdims))
    if not is_mean:
        return xp.cast(total, x.dtype)
    count = np.float32(math.prod(x.shape[axis] for axis in reduced))
    return _apply(xp, "divide", x.dtype, total, count)


def _global_average_pool(xp: Namespace, x: Array) -> Array | None:
    axes = range(2, x.ndim)
    return _reduce(xp, x, is_mean=True, axes=axes, keepdims=1) if axes else None


def _when_narrow(portable: Kernel, direct: Kernel) -> Kernel:
    @functools.wraps(portable)
    def kernel(xp: Namespace, x: Array, *others: Array, **settings: Any) -> Array:
        y = direct(xp, x, *others, **settings) if is_narrow_float(x.dtype) else None
        return portable(xp, x, *others, **settings) if y is None else y

    return kernel


_DIRECT: dict[Kernel, Kernel] = {
    **{portable: functools.partial(_elementwise, name) for portable, name in _UFUNCS.items()},
    binary.power: _power,
    reductions.reduce_sum: functools.partial(_reduce, is_mean=False),
    reductions.reduce_mean: functools.partial(_reduce, is_mean=True),
    pooling.global_average_pool: _global_average_pool,
}
WITHOUT_CASTS = {portable: _when_narrow(portable, direct) for portable, direct in _DIRECT.items()}
"""For a portable kernel, one that takes all the same inputs."""
