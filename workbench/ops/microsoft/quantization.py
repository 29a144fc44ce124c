"""Quantization, and operators on quantized tensors: each dequantizes, computes and quantizes."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ops import activations, pooling, quantization
from workbench.ops.machinery import CostRule, Family, per_element, per_input_element
from workbench.ops.machinery.namespace import Array, Ints, Namespace, normalize_axis
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape, dtype_of
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.routines import as_scalar, broadcast_shape, require_one_dtype, require_rank
from workbench.ops.softmax import flattened_softmax, softmax

op = microsoft_operators_of(Family.UNARY)

_SAME = OwnSchema()


def requantizing(inputs: int, operations: int) -> CostRule:
    """2 operations to dequantize each input, those on the real numbers, and 4 to quantize."""
    return per_element(2 * inputs + operations + 4)


@op("QuantizeLinear", cost=per_element(4), schema=OwnSchema(dtypes=dtype_of(2, "uint8")))
def quantize_linear(
    xp: Namespace, x: Array, scale: Array, zero_point: Array | None = None, *, axis: int = 1
) -> Array:
    return quantization.quantize_linear(
        xp, x, scale, zero_point, axis=axis, precision=None, opset=21
    )


@op("DequantizeLinear", cost=per_element(2), schema=OwnSchema(dtypes=dtype_of(1)))
def dequantize_linear(
    xp: Namespace, x: Array, scale: Array, zero_point: Array | None = None, *, axis: int = 1
) -> Array:
    return quantization.dequantize_linear(xp, x, scale, zero_point, axis=axis)


def binary_shapes(node: NodeTypes) -> list[Shape]:
    return [node.like("Add", node.shape(), node.shape(3))]


_BINARY = OwnSchema(binary_shapes)


@op("QLinearAdd", cost=requantizing(2, 1), family=Family.BINARY, schema=_BINARY)
def qlinear_add(
    xp: Namespace,
    a: Array,
    a_scale: Array,
    a_zero_point: Array | None,
    b: Array,
    b_scale: Array,
    b_zero_point: Array | None,
    c_scale: Array,
    c_zero_point: Array | None = None,
) -> Array:
    _require_operands(xp, a, b)
    # In ONNX Runtime's order of operations. Where one scale is half the other, as in the erf + 1
    # of a Gelu, half of all sums are ties, and another order rounds them another way.
    a_ratio, b_ratio = (as_scalar(scale / c_scale, "scale") for scale in (a_scale, b_scale))
    a_zero, b_zero, c_zero = (
        np.float32(0) if point is None else xp.cast(as_scalar(point, "zero point"), np.float32)
        for point in (a_zero_point, b_zero_point, c_zero_point)
    )
    offset = c_zero - (a_ratio * a_zero + b_ratio * b_zero)
    y = xp.cast(a, np.float32) * a_ratio + (xp.cast(b, np.float32) * b_ratio + offset)
    return quantization.round_and_saturate(xp, y, None, a.dtype)


@op("QLinearMul", cost=requantizing(2, 1), family=Family.BINARY, schema=_BINARY)
def qlinear_mul(
    xp: Namespace,
    a: Array,
    a_scale: Array,
    a_zero_point: Array | None,
    b: Array,
    b_scale: Array,
    b_zero_point: Array | None,
    c_scale: Array,
    c_zero_point: Array | None = None,
) -> Array:
    _require_operands(xp, a, b)
    y = _real(xp, a, a_scale, a_zero_point) * _real(xp, b, b_scale, b_zero_point)
    return _quantized(xp, y, c_scale, c_zero_point, a)


@op("QLinearLeakyRelu", cost=requantizing(1, 2), schema=_SAME)
def qlinear_leaky_relu(
    xp: Namespace,
    x: Array,
    x_scale: Array,
    x_zero_point: Array | None,
    y_scale: Array,
    y_zero_point: Array | None = None,
    *,
    alpha: float = 0.01,
) -> Array:
    y = activations.leaky_relu(xp, _real(xp, x, x_scale, x_zero_point), alpha=alpha)
    return _quantized(xp, y, y_scale, y_zero_point, x)


@op("QLinearSigmoid", cost=requantizing(1, 4), schema=_SAME)
def qlinear_sigmoid(
    xp: Namespace,
    x: Array,
    x_scale: Array,
    x_zero_point: Array | None,
    y_scale: Array,
    y_zero_point: Array | None = None,
) -> Array:
    y = activations.sigmoid(xp, _real(xp, x, x_scale, x_zero_point))
    return _quantized(xp, y, y_scale, y_zero_point, x)


@op("QLinearSoftmax", cost=requantizing(1, 5), family=Family.REDUCTION, schema=_SAME)
def qlinear_softmax(
    xp: Namespace,
    x: Array,
    x_scale: Array,
    x_zero_point: Array | None,
    y_scale: Array,
    y_zero_point: Array,
    *,
    axis: int = -1,
    opset: int,  # the attribute, which says whose Softmax is meant
) -> Array:
    kernel = softmax if opset >= 13 else flattened_softmax
    y = kernel(xp, _real(xp, x, x_scale, x_zero_point), axis=axis)
    return _quantized(xp, y, y_scale, y_zero_point, x)


def pool_shapes(node: NodeTypes) -> list[Shape]:
    shape, is_last = node.shape(), node.attributes.get("channels_last")
    image = (shape[0], shape[-1], *shape[1:-1]) if is_last else shape
    if "kernel_shape" in node.attributes:
        pooled = node.like("AveragePool", image, **node.attributes)
    else:
        pooled = image[:2] + (1,) * len(image[2:])
    batch, channels, *sides = pooled
    return [(batch, *sides, channels) if is_last else (batch, channels, *sides)]


_POOL = OwnSchema(pool_shapes)


@op("QLinearAveragePool", cost=pooling.per_tap(1), family=Family.REDUCTION, schema=_POOL)
def qlinear_average_pool(
    xp: Namespace,
    x: Array,
    x_scale: Array,
    x_zero_point: Array | None,
    y_scale: Array,
    y_zero_point: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    require_rank(x, 3, "an input", or_more=True)
    channels = -1 if channels_last else 1
    image = xp.moveaxis(_real(xp, x, x_scale, x_zero_point), channels, 1)
    windows = pooling.pool_windows(image, kernel_shape, auto_pad, pads, strides, None, ceil_mode)
    # Unlike in AveragePool, what `ceil_mode` adds beyond the padding counts as padding.
    sizes = windows.taps if count_include_pad else pooling.window_sizes(windows, False)
    y = pooling.window_sums(xp, image, windows) / xp.asarray(np.asarray(sizes, np.float32))
    return _quantized(xp, xp.moveaxis(y, 1, channels), y_scale, y_zero_point, x)


@op("QLinearGlobalAveragePool", cost=per_input_element(1), family=Family.REDUCTION, schema=_POOL)
def qlinear_global_average_pool(
    xp: Namespace,
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    *,
    channels_last: int = 0,
) -> Array:
    require_rank(x, 3, "an input", or_more=True)
    channels = -1 if channels_last else 1
    image = xp.moveaxis(_real(xp, x, x_scale, x_zero_point), channels, 1)
    y = xp.moveaxis(pooling.global_average_pool(xp, image), 1, channels)
    return _quantized(xp, y, y_scale, y_zero_point, x)


def concat_shapes(node: NodeTypes) -> list[Shape]:
    parts = map(node.shape, range(2, node.input_count, 3))
    return [node.like("Concat", *parts, axis=node.attributes["axis"])]


@op(
    "QLinearConcat",
    cost=requantizing(1, 0),
    family=Family.MOVEMENT,
    schema=OwnSchema(concat_shapes, dtype_of(1)),
)
def qlinear_concat(
    xp: Namespace, y_scale: Array, y_zero_point: Array, *inputs: Array, axis: int
) -> Array:
    if not inputs or len(inputs) % 3:
        raise KernelError("needs a scale and a zero point after each tensor")
    parts = [_real(xp, *inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    y = xp.concatenate(parts, axis=normalize_axis(axis, parts[0].ndim))
    return _quantized(xp, y, y_scale, y_zero_point, y_zero_point)


def where_shapes(node: NodeTypes) -> list[Shape]:
    return [node.like("Where", *map(node.shape, (0, 1, 4)))]


@op(
    "QLinearWhere",
    cost=requantizing(2, 1),
    family=Family.BINARY,
    schema=OwnSchema(where_shapes, dtype_of(1)),
)
def qlinear_where(
    xp: Namespace,
    condition: Array,
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    y: Array,
    y_scale: Array,
    y_zero_point: Array,
    z_scale: Array,
    z_zero_point: Array,
) -> Array:
    _require_operands(xp, x, y)
    choices = _real(xp, x, x_scale, x_zero_point), _real(xp, y, y_scale, y_zero_point)
    return _quantized(xp, xp.where(condition, *choices), z_scale, z_zero_point, x)


def _require_operands(xp: Namespace, a: Array, b: Array) -> None:
    require_one_dtype(a, b)
    xp.require_memory(broadcast_shape(a, b), np.dtype(np.float32))


def _real(xp: Namespace, x: Array, scale: Array, zero_point: Array | None) -> Array:
    return quantization.dequantize_linear(xp, x, as_scalar(scale, "scale"), zero_point)


def _quantized(
    xp: Namespace, y: Array, scale: Array, zero_point: Array | None, like: Array
) -> Array:
    offset = None if zero_point is None else as_scalar(zero_point, "zero point")
    return quantization.round_and_saturate(xp, y / as_scalar(scale, "scale"), offset, like.dtype)
