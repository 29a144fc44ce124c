"""When a node is large enough for a fast kernel, so that small models never wait for Numba.

The choice depends on shapes alone. It is the same whether a model runs or is stepped through.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from workbench.ops import (
    activations,
    binary,
    casting,
    contraction,
    convolution,
    detection,
    normalization,
    pooling,
    quantization,
    quantized_layers,
    recurrent,
    reductions,
    softmax,
    unary,
    vision,
)
from workbench.ops.machinery import Array, Kernel
from workbench.ops.microsoft import grouped_attention, packed_weights
from workbench.ops.microsoft import normalization as contrib

MANY_ELEMENTS = 1 << 15
MANY_MACS = 1 << 20
FEW_ROWS = 4  # With fewer, packing an operand costs more than multiplying by it.

# Above this, one product wakes OpenBLAS's threads, which then spin on the cores that loops need.
_THREADED_MACS = 1 << 18
_WIDE = 512

Test: TypeAlias = Callable[..., bool]


def _first_is_large(x: Array, *others: Array) -> bool:
    return bool(x.size >= MANY_ELEMENTS)


def is_wide_token(x: Array, *others: Array) -> bool:
    """One token of a model whose products need the loops anyway, and leave Python's caches cold."""
    shape = x.shape
    return bool(len(shape) == 3 and shape[1] == 1 and shape[2] >= _WIDE and shape[0])


def _is_large_or_token(x: Array, *others: Array) -> bool:
    return bool(x.size >= MANY_ELEMENTS or is_wide_token(x))


def _erf_is_slow(x: Array, *others: Array) -> bool:
    """NumPy lacks the function, so the portable kernel makes twenty passes."""
    return bool(x.size >= MANY_ELEMENTS // 4 or is_wide_token(x))


def _either_is_large(a: Array, b: Array) -> bool:
    return bool(a.size >= MANY_ELEMENTS or b.size >= MANY_ELEMENTS)


def _any_is_large(*operands: Array) -> bool:
    return any(x.size >= MANY_ELEMENTS for x in operands)


def conversion_is_large(x: Array, dtype: Any) -> bool:
    """Only for conversions that NumPy makes an element at a time, or on one thread."""
    if x.size < MANY_ELEMENTS or x.dtype == dtype or type(x) is not np.ndarray:
        return False
    return bool(dtype == np.float16 or x.dtype in (np.float16, np.int32))


def _product_is_large(a: Array, b: Array, *others: Array) -> bool:
    if a.ndim < 2 or b.ndim < 2 or a.size == 0 or b.size == 0:
        return False
    if b.size >= MANY_ELEMENTS and is_wide_token(a):
        return True
    macs = max(a.size * b.shape[-1], b.size * a.shape[-2])
    each = macs if b.ndim == 2 else a.shape[-2] * a.shape[-1] * b.shape[-1]
    return bool(macs >= MANY_MACS or each > _THREADED_MACS)


def _gemm_is_large(a: Array, b: Array, *others: Array) -> bool:
    """The inner dimension is a length that both have, whichever of them is transposed."""
    shared = set(a.shape) & set(b.shape)
    return bool(shared and a.size * b.size > _THREADED_MACS * max(shared))


def _packed_product_is_thin(a: Array, b: Array, *others: Array) -> bool:
    return bool(b.size >= MANY_ELEMENTS and a.ndim and 0 < a.size < FEW_ROWS * a.shape[-1])


def _convolution_is_large(x: Array, w: Array, *others: Array) -> bool:
    """Strides are left out of the count. Depthwise filters are few MACs but much work."""
    if x.ndim < 3 or x.size == 0 or w.size == 0:
        return False
    macs = x.size // x.shape[1] * w.size
    return bool(x.size >= MANY_ELEMENTS or macs >= MANY_MACS or macs > _THREADED_MACS * len(x))


def _recurrence_is_long(x: Array, w: Array, r: Array, *others: Array) -> bool:
    """Each step costs the portable kernel some twenty calls, however small its arrays are."""
    return bool(x.ndim == 3 and r.size >= 1 << 10 and x.shape[0] * x.shape[1] * r.size >= 1 << 14)


def _has_many_points(x: Array, grid: Array) -> bool:
    return bool(x.size >= MANY_ELEMENTS or grid.size >= MANY_ELEMENTS // 16)


def _has_many_boxes(boxes: Array, scores: Array) -> bool:
    return bool(scores.size >= 64)


FORMULAS = (
    activations.clip,
    activations.hard_sigmoid,
    activations.hard_swish,
    activations.leaky_relu,
    activations.prelu,
    activations.relu,
    activations.sigmoid,
    activations.swish,
    binary.power,
    quantization.dequantize_linear,
    quantization.quantize_linear,
    unary.is_nan,
    unary.negative,
    unary.reciprocal,
    unary.sqrt,
    unary.tanh,
)
"""Functions of each element of their first input."""

TESTS: dict[Kernel, Test] = {
    **dict.fromkeys(
        [
            *FORMULAS,
            detection.roi_align,
            normalization.batch_normalization,
            normalization.group_normalization,
            normalization.instance_normalization,
            pooling.average_pool,
            pooling.global_average_pool,
            pooling.max_pool,
            quantization.dynamic_quantize_linear,
            reductions.reduce_sum,
            softmax.flattened_softmax,
            softmax.softmax,
        ],
        _first_is_large,
    ),
    **dict.fromkeys(
        [
            activations.sigmoid,
            activations.swish,
            binary.power,
            contrib.simplified_layer_normalization,
            contrib.skip_layer_normalization,
            contrib.skip_simplified_layer_normalization,
            normalization.layer_normalization,
            normalization.rms_normalization,
            reductions.reduce_mean,
            unary.tanh,
        ],
        _is_large_or_token,
    ),
    grouped_attention.group_query_attention: is_wide_token,
    **dict.fromkeys(
        [binary.add, binary.subtract, binary.multiply, binary.divide], _either_is_large
    ),
    activations.gelu: _erf_is_slow,
    unary.erf: _erf_is_slow,
    **dict.fromkeys([recurrent.rnn, recurrent.gru, recurrent.lstm], _recurrence_is_long),
    vision.grid_sample: _has_many_points,
    detection.non_max_suppression: _has_many_boxes,
    casting.cast: lambda x: conversion_is_large(x, np.float32),
    binary.where: _any_is_large,
    contraction.matmul: _product_is_large,
    quantized_layers.matmul_integer: _product_is_large,
    packed_weights.matmul_nbits: _packed_product_is_thin,
    contraction.gemm: _gemm_is_large,
    convolution.conv: _convolution_is_large,
    convolution.conv_transpose: _convolution_is_large,
    quantized_layers.conv_integer: _convolution_is_large,
}
