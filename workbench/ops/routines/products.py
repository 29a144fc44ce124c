"""Matrix products through BLAS, whatever the dtype. Every contraction comes through here.

BLAS has only float32 and float64. Narrower floats are widened, and integers are multiplied in
pieces small enough for floating point to be exact.
"""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe, is_float
from workbench.ops.machinery import Array, Namespace
from workbench.ops.routines.arrays import require_one_dtype

_LIMB_BITS = 16
_LIMB_DEPTH = 2 ** (53 - 2 * _LIMB_BITS)  # So many products of two limbs sum exactly in float64.
_BYTE_DEPTH = 2**24 // 128**2  # So many products of two int8 sum exactly in float32.
_FEW_MACS = 1 << 15  # Below this, a plain integer loop beats splitting into limbs.


def product_shape(a: Array, b: Array) -> tuple[int, ...]:
    """The shape of `a @ b`. Raises KernelError when there is no such product."""
    if a.ndim and b.ndim and a.shape[-1] == b.shape[-2 if b.ndim > 1 else 0]:
        rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
        if b.ndim <= 2 or a.shape[:-2] == b.shape[:-2]:
            return (*a.shape[:-2], *rows, *columns)
        try:
            return (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *rows, *columns)
        except ValueError:
            pass
    raise KernelError(f"cannot multiply {describe(a)} by {describe(b)}")


def matrix_product(xp: Namespace, a: Array, b: Array) -> Array:
    """`a @ b` as a new array. Narrow floats give float32, and integers wrap around."""
    shape = product_shape(a, b)
    a, b = xp.widen(a), xp.widen(b)
    require_one_dtype(a, b)
    xp.require_memory(shape, a.dtype)
    if is_float(a.dtype):
        return _gemm(xp, a, b)
    depth = a.shape[-1]
    if math.prod(shape) * depth < _FEW_MACS or depth > _LIMB_DEPTH:
        return xp.asarray(xp.matmul(a, b))
    return _wrapping_product(xp, a, b)


def quantized_product(
    xp: Namespace, a: Array, b: Array, a_zero: Array | None, b_zero: Array | None
) -> Array:
    """`(a - a_zero) @ (b - b_zero)` in int32, exactly, for matrices of 8-bit integers.

    A zero point is a scalar, or one per row of `a` (shape (..., rows, 1)) or column of `b`.
    """
    xp.require_memory(product_shape(a, b), np.dtype(np.int32))
    depth = a.shape[-1]
    left = _centred(xp, a)
    right = xp.derived(b, "centred", lambda: _centred(xp, b))
    y = xp.cast(_gemm(xp, left[..., :_BYTE_DEPTH], right[..., :_BYTE_DEPTH, :]), np.int32)
    for start in range(_BYTE_DEPTH, depth, _BYTE_DEPTH):
        part = slice(start, start + _BYTE_DEPTH)
        y += xp.cast(_gemm(xp, left[..., part], right[..., part, :]), np.int32)

    # (left + s) @ (right + t) = left @ right + s * sum(right) + t * sum(left + s)
    left_shift, right_shift = _shift(xp, a, a_zero), _shift(xp, b, b_zero)
    y += left_shift * xp.derived(b, "centred sums", lambda: _centred_sums(xp, b, -2))
    y += right_shift * (_centred_sums(xp, a, -1) + depth * left_shift)
    return y


def _gemm(xp: Namespace, a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:
        # One large product is faster than one for each matrix of the batch.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        y = xp.matmul(_blas_layout(xp, rows), _blas_layout(xp, b))
        return y.reshape(*a.shape[:-1], b.shape[1])
    return xp.asarray(xp.matmul(_blas_layout(xp, a), _blas_layout(xp, b)))


def _blas_layout(xp: Namespace, x: Array) -> Array:
    """BLAS takes matrices whose rows or columns are contiguous and do not overlap."""
    if x.ndim < 2 or x.flags.c_contiguous:
        return x
    (rows, columns), (row_step, column_step) = x.shape[-2:], x.strides[-2:]
    if column_step == x.itemsize and row_step >= columns * x.itemsize:
        return x
    if row_step == x.itemsize and column_step >= rows * x.itemsize:
        return x
    return xp.derived(x, "contiguous", lambda: xp.ascontiguousarray(x))


def _wrapping_product(xp: Namespace, a: Array, b: Array) -> Array:
    """Long multiplication in base 2**16, without the digits that overflow the dtype."""
    left, right = _limbs(xp, a), xp.derived(b, "limbs", lambda: _limbs(xp, b))
    total = sum(
        xp.cast(_gemm(xp, left[i], right[j]), np.int64) << (_LIMB_BITS * (i + j))
        for i in range(len(left))
        for j in range(len(right) - i)
    )
    return xp.cast(xp.asarray(total), a.dtype)


def _limbs(xp: Namespace, x: Array) -> list[Array]:
    wide, mask = xp.cast(x, np.int64), (1 << _LIMB_BITS) - 1
    shifts = range(0, 8 * x.itemsize, _LIMB_BITS)
    return [xp.cast((wide >> shift) & mask, np.float64) for shift in shifts]


def _middle(x: Array) -> int:
    return 128 if x.dtype == np.uint8 else 0


def _centred(xp: Namespace, x: Array) -> Array:
    """`x` in float32, moved into the range of int8."""
    result = xp.cast(x, np.float32)
    if middle := _middle(x):
        result -= middle
    return result


def _centred_sums(xp: Namespace, x: Array, axis: int) -> Array:
    return xp.sum(x, axis=axis, dtype=np.int32, keepdims=True) - _middle(x) * x.shape[axis]


def _shift(xp: Namespace, x: Array, zero_point: Array | None) -> Array:
    """What `x - zero_point` has over the centred `x`."""
    return _middle(x) - (0 if zero_point is None else xp.cast(zero_point, np.int32))
