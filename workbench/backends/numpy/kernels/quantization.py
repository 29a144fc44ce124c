"""Conversions between floats and bytes, with the same rounding as the portable kernels."""

import math
from typing import Any

import numpy as np

from workbench.backends.numpy.kernels.table import BYTES, INT8, UINT8, number, on_dense, plans
from workbench.backends.numpy.layout import FLOAT32, Layout
from workbench.backends.numpy.loops import formulas, maps, rows
from workbench.backends.numpy.loops.launch import ZERO, Call
from workbench.ir import DType
from workbench.ops import quantization
from workbench.ops.machinery import Array, Namespace
from workbench.ops.quantization import spread

_QUANTIZERS = {UINT8: formulas.quantize_to_uint8, INT8: formulas.quantize_to_int8}


def _with_parameters(
    xp: Namespace,
    formula: maps.Formula,
    dtype: DType,
    layouts: tuple[Layout, Layout, Layout | None],
    axis: int,
    block_size: int,
) -> Call | None:
    x, *parameters = layouts
    if all(item is None or (item.constant and item.ndim <= min(1, x.ndim)) for item in parameters):
        numbers = [number(float((item and item.constant) or 0)) for item in parameters]
        return maps.plan(formula, dtype, x, *numbers)

    def run(x: Array, scale: Array, zero_point: Array = None) -> Array:
        parameters = scale, ZERO if zero_point is None else number(zero_point)
        return maps.apply(
            formula, dtype, x, *[spread(xp, item, x, axis, block_size) for item in parameters]
        )

    return run


@plans(quantization.quantize_linear)
def quantize_linear(
    xp: Namespace,
    x: Layout,
    scale: Layout,
    zero_point: Layout | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int | None,
    **unused: Any,
) -> Call | None:
    dtype = zero_point.dtype if zero_point else UINT8
    if dtype not in BYTES or not x.dtype == scale.dtype == FLOAT32 or output_dtype or precision:
        return None
    return _with_parameters(xp, _QUANTIZERS[dtype], dtype, (x, scale, zero_point), axis, block_size)


@plans(quantization.dequantize_linear)
def dequantize_linear(
    xp: Namespace,
    x: Layout,
    scale: Layout,
    zero_point: Layout | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Call | None:
    if x.dtype not in BYTES or scale.dtype != FLOAT32 or output_dtype:
        return None
    return _with_parameters(
        xp, formulas.dequantize, FLOAT32, (x, scale, zero_point), axis, block_size
    )


@plans(quantization.dynamic_quantize_linear)
def dynamic_quantize_linear(xp: Namespace, x: Layout) -> Call | None:
    if x.dtype != FLOAT32:
        return None
    extremes = on_dense(rows.plan_extremes(x), x)
    quantize = maps.plan(formulas.quantize_to_uint8, UINT8, x, Layout.of(ZERO), Layout.of(ZERO))

    def run(x: Array) -> tuple[Array, Array, Array] | None:
        below, above = np.maximum.reduce(extremes(x))
        scale = (below + above) / 255
        if quantize is None or not 0 < scale < math.inf:
            return None
        zero_point = min(255, round(below / scale))
        scale = number(scale)
        return quantize(x, scale, number(zero_point)), scale, np.array(zero_point, UINT8)

    return run
