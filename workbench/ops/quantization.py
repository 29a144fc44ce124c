"""Conversion between real numbers and their quantized form."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import DType, dtype_code, dtype_from_code, is_float, is_integer
from workbench.ops.casting import cast
from workbench.ops.machinery import Array, Namespace, normalize_axis, per_element
from workbench.ops.machinery.registry import Family, operators_of
from workbench.ops.routines import along_axis, finite_range, require_one_dtype, require_shape

op = operators_of(Family.UNARY)

_UINT8: DType = np.dtype(np.uint8)


@op("QuantizeLinear", cost=per_element(4))
def quantize_linear(
    xp: Namespace,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int | None,
    saturate: int = 1,
    opset: int,
) -> Array:
    dtype = _quantized_dtype(zero_point, output_dtype)
    divisor = spread(xp, scale, x, axis, block_size)
    ratio = _divide(xp, x, divisor, precision)
    offset = None if zero_point is None else spread(xp, zero_point, x, axis, block_size)
    if is_integer(dtype):
        return round_and_saturate(xp, ratio, offset, dtype)
    if offset is not None:
        offset = xp.cast(offset, ratio.dtype)
        ratio = xp.where(offset == 0, ratio, ratio + offset)  # Adding 0 would lose the sign of -0.
    return cast(xp, xp.asarray(ratio), to=dtype_code(dtype), saturate=saturate, opset=opset)


@op("DequantizeLinear", cost=per_element(2))
def dequantize_linear(
    xp: Namespace,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    y = xp.cast(x, np.float32)
    if zero_point is not None:
        require_one_dtype(x, zero_point)
        y = y - spread(xp, xp.cast(zero_point, np.float32), x, axis, block_size)
    y = xp.asarray(y * spread(xp, xp.cast(scale, np.float32), x, axis, block_size))
    return xp.cast(y, dtype_from_code(output_dtype) if output_dtype else scale.dtype)


@op("DynamicQuantizeLinear", cost=per_element(6))
def dynamic_quantize_linear(xp: Namespace, x: Array) -> tuple[Array, Array, Array]:
    zero = xp.zeros((), dtype=x.dtype)
    low = xp.minimum(xp.min(x), zero) if x.size else zero
    high = xp.maximum(xp.max(x), zero) if x.size else zero
    scale = xp.asarray(xp.where(high == low, xp.ones_like(zero), (high - low) / 255))
    zero_point = round_and_saturate(xp, -low / scale, None, _UINT8)
    return round_and_saturate(xp, x / scale, zero_point, _UINT8), scale, zero_point


def round_and_saturate(xp: Namespace, x: Array, zero_point: Array | None, dtype: DType) -> Array:
    """`x` rounded, ties to even, then moved by the zero point and held in an integer's range."""
    y = xp.asarray(xp.rint(x))
    if zero_point is not None:
        y += xp.cast(zero_point, y.dtype)
    xp.clip(y, *finite_range(dtype), out=y)
    return xp.cast(y, dtype)


def spread(xp: Namespace, parameter: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point (per tensor, per axis or per block), shaped to broadcast over `x`."""
    if parameter.size == 1 and parameter.ndim <= 1:
        return parameter.reshape(())
    axis = normalize_axis(axis, x.ndim)
    size = x.shape[axis]
    if block_size < 0:
        raise KernelError(f"has block_size={block_size}, which must be positive")
    if not block_size:
        require_shape(
            parameter, (size,), f"a scale and zero point for axis {axis} of {describe(x)}"
        )
        return along_axis(parameter, axis, x.ndim)
    blocks = (*x.shape[:axis], -(-size // block_size), *x.shape[axis + 1 :])
    require_shape(parameter, blocks, f"a scale and zero point for blocks of {block_size}")
    return xp.take(parameter, xp.arange(size) // block_size, axis=axis)


def _quantized_dtype(zero_point: Array | None, output_dtype: int) -> DType:
    wanted = dtype_from_code(output_dtype) if output_dtype else None
    if zero_point is None:
        return _UINT8 if wanted is None else wanted
    if wanted is not None and wanted != zero_point.dtype:
        raise KernelError(f"has output_dtype {wanted}, but the zero point {describe(zero_point)}")
    dtype: DType = zero_point.dtype
    return dtype


def _divide(xp: Namespace, x: Array, scale: Array, precision: int | None) -> Array:
    """`x / scale`, as float32 or float64. Opsets without `precision` leave it open."""
    dtype = dtype_from_code(precision) if precision else scale.dtype
    if not is_float(dtype):
        dtype = np.dtype(np.float64)  # It holds every int32.
    elif precision is None or dtype.itemsize == 1:
        dtype = np.dtype(np.float32)
    ratio = xp.widen(xp.cast(x, dtype)) / xp.widen(xp.cast(scale, dtype))
    return xp.widen(xp.cast(xp.asarray(ratio), dtype))
