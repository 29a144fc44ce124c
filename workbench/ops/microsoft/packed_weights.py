"""Products and embeddings whose weights have a few bits each, and a scale for each block."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe, is_float
from workbench.ir.dtypes import DType
from workbench.ops.machinery import Cost, Family, NodeShapes, Size, Trait, per_element
from workbench.ops.machinery.namespace import Array, Namespace, normalize_axis
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape, dtype_of
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.microsoft.activations import biased
from workbench.ops.quantization import spread
from workbench.ops.routines import along_axis, matrix_product, require_choice, require_shape

op = microsoft_operators_of(Family.CONTRACTION)

_BITS = (2, 4, 8)
_SPARE_BYTES = 1 << 30  # the memory that dequantized weights leave free


def matmul_nbits_shapes(node: NodeTypes) -> list[Shape]:
    return [node.like("MatMul", node.shape(), (node.attributes["K"], node.attributes["N"]))]


def matmul_nbits_cost(node: NodeShapes) -> Cost:
    """K MACs per output element; 1 more operation with a bias"""
    outputs = node.output_size()
    return Cost(outputs * node.attributes["K"], outputs * int(node.has_input(5)))


def matmul_nbits_parameters(
    attributes: Mapping[str, Any], slot: int, dtype: DType | None, size: Size
) -> Size:
    if slot == 1 and size:
        return int(attributes.get("K", 0) * attributes.get("N", 0))
    return 0 if slot in (2, 3, 4) else size


@op(
    "MatMulNBits",
    cost=matmul_nbits_cost,
    schema=OwnSchema(
        matmul_nbits_shapes,
        only={"weight_prepacked": 0},
        float16=True,
        parameters=matmul_nbits_parameters,
    ),
)
def matmul_nbits(
    xp: Namespace,
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: Array | None = None,
    bias: Array | None = None,
    *,
    accuracy_level: int = 0,  # the least that is allowed; float32 meets every level
    bits: int = 4,
    block_size: int,
    k: int,
    n: int,
) -> Array:
    require_choice("bits", bits, _BITS)
    if block_size < 1 or block_size * bits % 8:
        raise KernelError(f"has block_size={block_size}, which is no whole number of bytes")
    blocks = -(-k // block_size)
    require_shape(b, (n, blocks, block_size * bits // 8), "packed weights")

    def by_row(parameter: Array, width: int, role: str) -> Array:
        if parameter.size != n * width:  # Old files have them flat.
            require_shape(parameter, (n, width), role)
        return parameter.reshape(n, width)

    def dequantize() -> Array:
        xp.require_memory((k, n), np.dtype(np.float32))
        if zero_points is None:
            zeros = xp.full((n, blocks), 1 << (bits - 1), np.uint8)
        elif is_float(zero_points.dtype):
            zeros = by_row(zero_points, blocks, "zero points")
        else:
            packed = by_row(zero_points, -(-blocks * bits // 8), "zero points")
            zeros = _unpacked(xp, packed, bits)
        groups = xp.arange(k) // block_size
        if g_idx is not None:
            groups = xp.checked_indices(g_idx[:k], blocks, 1)
        codes = _unpacked(xp, b.reshape(n, math.prod(b.shape[1:])), bits)[:, :k]
        weights = xp.cast(xp.ascontiguousarray(codes.T), np.float32)
        weights -= zeros.T[groups]
        weights *= by_row(scales, blocks, "scales").T[groups]
        return weights

    weights = _kept(xp, b, (scales, zero_points, g_idx), (bits, k), 4 * k * n, dequantize)
    return xp.cast(biased(matrix_product(xp, a, weights), bias), a.dtype)


def gather_shapes(node: NodeTypes) -> list[Shape]:
    *shape, last = node.shape()
    shape.append(last * _codes_per_element(node.attributes.get("bits", 4), node.dtype()))
    axis = normalize_axis(node.attributes.get("gather_axis", 0), len(shape))
    return [(*shape[:axis], *node.shape(1), *shape[axis + 1 :])]


def gather_parameters(
    attributes: Mapping[str, Any], slot: int, dtype: DType | None, size: Size
) -> Size:
    if slot == 0:
        return size * _codes_per_element(attributes.get("bits", 4), dtype)
    return size if slot == 1 else 0


@op(
    "GatherBlockQuantized",
    Trait.PICKS,
    cost=per_element(2),
    family=Family.MOVEMENT,
    schema=OwnSchema(gather_shapes, dtype_of(2), float16=True, parameters=gather_parameters),
)
def gather_block_quantized(
    xp: Namespace,
    data: Array,
    indices: Array,
    scales: Array,
    zero_points: Array | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    require_choice("bits", bits, _BITS)
    if is_float(data.dtype):
        raise KernelError(f"gathers only integers, but got {describe(data)}")
    axis, block_axis = (normalize_axis(each, data.ndim) for each in (gather_axis, quantize_axis))
    is_packed, size = data.dtype == np.uint8, data.shape[axis]
    if block_size < 1 or (is_packed and axis == data.ndim - 1):
        raise KernelError(f"cannot gather blocks of {block_size} on axis {axis} of packed bytes")
    blocks = [*data.shape[:-1], data.shape[-1] * _codes_per_element(bits, data.dtype)]
    blocks[block_axis] = -(-blocks[block_axis] // block_size)
    require_shape(scales, blocks, "scales")
    blocks[-1] = -(-blocks[-1] // _codes_per_element(bits, data.dtype))
    require_shape(zero_points, blocks, "zero points")
    flat = indices.reshape(-1)
    rows = flat % max(size, 1)

    def picked(table: Array, places: Array) -> Array:
        found = xp.take(table, places, axis=axis)
        return _unpacked(xp, found, bits) if table.dtype == np.uint8 else found

    def for_each_code(parameter: Array) -> Array:
        if axis == block_axis:
            return xp.cast(picked(parameter, rows // block_size), np.float32)
        found = xp.cast(picked(parameter, rows)[..., : scales.shape[-1]], np.float32)
        return spread(xp, found, y, block_axis, block_size)

    y = xp.cast(picked(data, rows), np.float32)
    if zero_points is not None:
        y -= for_each_code(zero_points)
    elif is_packed:
        y -= 1 << (bits - 1)
    y *= for_each_code(scales)
    # Unlike Gather, it is defined to give zeros for an index out of range.
    y = xp.where(along_axis((flat >= -size) & (flat < size), axis, y.ndim), y, np.float32(0))
    return xp.cast(y, scales.dtype).reshape(*y.shape[:axis], *indices.shape, *y.shape[axis + 1 :])


def _codes_per_element(bits: int, dtype: DType | None) -> int:
    return 8 // bits if dtype == np.uint8 and bits in _BITS else 1


def _unpacked(xp: Namespace, x: Array, bits: int) -> Array:
    """The codes in the bytes of the last axis, the low bits first."""
    codes = [(x >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)]
    return xp.stack(codes, axis=-1).reshape(*x.shape[:-1], x.shape[-1] * len(codes))


def _kept(
    xp: Namespace,
    packed: Array,
    parameters: tuple[Array | None, ...],
    layout: tuple[int, ...],
    nbytes: int,
    dequantize: Callable[[], Array],
) -> Array:
    """`dequantize()`, done once if it reads only weights and the memory can hold its result."""
    given = [packed, *(parameter for parameter in parameters if parameter is not None)]
    if not all(map(xp.is_constant, given)):
        return dequantize()
    # Edited models share `packed` but not their scales, whose ids may be used again.
    key = layout, *(xp.derived(array, "identity", object) for array in given[1:])
    weights = xp.derived(
        packed, key, lambda: dequantize() if xp.available_bytes() > nbytes + _SPARE_BYTES else None
    )
    return dequantize() if weights is None else weights
