"""Matrix products and convolutions of 8-bit integers. Their sums are exact."""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.contraction import matmul_cost
from workbench.ops.convolution import check_filters, convolve
from workbench.ops.machinery import Array, Cost, Family, Ints, Namespace, NodeShapes, operators_of
from workbench.ops.quantization import round_and_saturate, spread
from workbench.ops.routines import add_channel_bias, require_broadcast, sliding_windows
from workbench.ops.routines.products import product_shape, quantized_product

op = operators_of(Family.CONTRACTION)

_FLOAT32_DEPTH = 2**24 // 255**2  # So many products of two differences of bytes sum exactly.
_REQUANTIZE = 4  # operations per element: scale, round, add the zero point, saturate


@op("MatMulInteger", cost=matmul_cost)
def matmul_integer(
    xp: Namespace,
    a: Array,
    b: Array,
    a_zero_point: Array | None = None,
    b_zero_point: Array | None = None,
) -> Array:
    _require_bytes(a, b)
    shape = product_shape(a, b)
    a, b = _as_matrices(a, b)
    y = quantized_product(xp, a, b, per_row(a_zero_point, a), per_column(b_zero_point, b))
    return y.reshape(shape)


def qlinear_matmul_cost(node: NodeShapes) -> Cost:
    """K MACs and 4 other operations per output element, where K is the inner dimension"""
    return Cost(matmul_cost(node).macs, _REQUANTIZE * node.output_size())


@op("QLinearMatMul", cost=qlinear_matmul_cost)
def qlinear_matmul(
    xp: Namespace,
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
) -> Array:
    shape = product_shape(a, b)
    a, b = _as_matrices(a, b)
    sums = xp.apply(matmul_integer, a, b, a_zero_point, b_zero_point)
    scale = per_row(xp.widen(a_scale), a) * per_column(xp.widen(b_scale), b)
    real = xp.cast(sums, np.float32) * (scale / per_row(xp.widen(y_scale), sums))
    y = round_and_saturate(xp, real, per_row(y_zero_point, sums), y_zero_point.dtype)
    return y.reshape(shape)


def conv_integer_cost(node: NodeShapes) -> Cost:
    """kernel × input channels per group MACs per output element"""
    return Cost(macs=node.output_size() * math.prod(node.input(1)[1:]))


@op("ConvInteger", cost=conv_integer_cost)
def conv_integer(
    xp: Namespace,
    x: Array,
    w: Array,
    x_zero_point: Array | None = None,
    w_zero_point: Array | None = None,
    *,
    auto_pad: str,
    dilations: Ints | None,
    group: int,
    kernel_shape: Ints | None,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    _require_bytes(x, w)
    check_filters(x, w, group, kernel_shape)
    windows = sliding_windows(
        x.shape[2:], w.shape[2:], auto_pad=auto_pad, pads=pads, strides=strides, dilations=dilations
    )
    exact = np.float32 if math.prod(w.shape[1:]) <= _FLOAT32_DEPTH else np.float64
    image, filters = xp.cast(x, exact), xp.derived(w, exact, lambda: xp.cast(w, exact))
    if x_zero_point is not None:
        image -= spread(xp, x_zero_point, x, axis=1, block_size=0)
    if w_zero_point is not None:
        filters = filters - spread(xp, w_zero_point, w, axis=0, block_size=0)
    return xp.cast(convolve(xp, image, filters, windows, group), np.int32)


def qlinear_conv_cost(node: NodeShapes) -> Cost:
    """kernel × input channels per group MACs and 4 others per output element; 5 with a bias"""
    outputs = node.output_size()
    others = _REQUANTIZE + int(node.has_input(8))
    return Cost(outputs * math.prod(node.input(3)[1:]), outputs * others)


@op("QLinearConv", cost=qlinear_conv_cost)
def qlinear_conv(
    xp: Namespace,
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    w: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    b: Array | None = None,
    *,
    auto_pad: str,
    dilations: Ints | None,
    group: int,
    kernel_shape: Ints | None,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    sums = xp.apply(
        conv_integer,
        x,
        w,
        x_zero_point,
        w_zero_point,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    sums = add_channel_bias(xp, sums, b)
    x_scale, w_scale, y_scale, y_zero_point = (
        spread(xp, parameter, sums, axis=1, block_size=0)
        for parameter in (x_scale, w_scale, y_scale, y_zero_point)
    )
    real = xp.cast(sums, np.float32) * (x_scale * w_scale / y_scale)
    return round_and_saturate(xp, real, y_zero_point, y_zero_point.dtype)


def _require_bytes(*operands: Array) -> None:
    for x in operands:
        if x.dtype not in (np.int8, np.uint8):
            raise KernelError(f"multiplies only int8 and uint8, but got {describe(x)}")


def _as_matrices(a: Array, b: Array) -> tuple[Array, Array]:
    return a[None, :] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b


def per_row(parameter: Array | None, matrix: Array) -> Array:
    if parameter is not None and parameter.ndim == 1:
        parameter = parameter[:, None]
    require_broadcast(parameter, (*matrix.shape[:-1], 1), "a scale or zero point for each row")
    return parameter


def per_column(parameter: Array | None, matrix: Array) -> Array:
    shape = (*matrix.shape[:-2], 1, matrix.shape[-1])
    require_broadcast(parameter, shape, "a scale or zero point for each column")
    return parameter
