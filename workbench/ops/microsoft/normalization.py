"""Layer normalizations, alone or with the residual sum or the embeddings that come before them."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir.dtypes import DType, dtype_from_code
from workbench.ops.machinery import Family, per_element
from workbench.ops.machinery.namespace import Array, Ints, Namespace, normalize_axis
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.microsoft.activations import biased
from workbench.ops.normalization import root_mean_square, standardize, stashed
from workbench.ops.routines import require_broadcast, require_rank, require_shape

op = microsoft_operators_of(Family.REDUCTION)

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)


def simplified_shapes(node: NodeTypes) -> list[Shape]:
    shape = node.shape()
    axis = normalize_axis(node.attributes.get("axis", -1), len(shape))
    return [shape, (*shape[:axis], *[1] * (len(shape) - axis))]


def simplified_dtypes(node: NodeTypes) -> list[DType | None]:
    return [node.dtype(1), dtype_from_code(node.attributes.get("stash_type", 1))]


@op(
    "SimplifiedLayerNormalization",
    domain="",  # where ONNX Runtime has it, though ONNX does not
    cost=per_element(4),
    schema=OwnSchema(simplified_shapes, simplified_dtypes, 2, float16=True, float32_outputs=[1]),
)
def simplified_layer_normalization(
    xp: Namespace,
    x: Array,
    scale: Array,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    output_slots: Ints = (),  # for backends that have no statistics to give
) -> tuple[Array, Array]:
    require_broadcast(scale, x.shape, "the scale")
    wide = stashed(xp, x, stash_type)
    axes = tuple(range(normalize_axis(axis, x.ndim), x.ndim))
    inverse = 1 / root_mean_square(xp, wide, axes, epsilon)
    y = wide * inverse * xp.widen(scale)
    return xp.cast(y, scale.dtype), xp.cast(inverse, dtype_from_code(stash_type))


def skip_shapes(node: NodeTypes) -> list[Shape]:
    """The result, the mean, the inverse deviation, and the sum that was normalized."""
    shape = node.shape()
    return [shape, (*shape[:-1], 1), (*shape[:-1], 1), shape]


def skip_dtypes(node: NodeTypes) -> list[DType | None]:
    return [node.dtype(), _FLOAT32, _FLOAT32, node.dtype()]


_SKIP = OwnSchema(skip_shapes, skip_dtypes, 4, float16=True, float32_outputs=[1, 2])


@op("SkipLayerNormalization", cost=per_element(8), schema=_SKIP)
def skip_layer_normalization(
    xp: Namespace,
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
    output_slots: Ints = (),
) -> tuple[Array, ...]:
    total = _residual_sum(xp, x, skip, bias)
    y, mean, inverse = standardize(xp, total, (x.ndim - 1,), epsilon)
    statistics = xp.cast(mean, _FLOAT32), xp.cast(inverse, _FLOAT32)
    return xp.cast(_affine(xp, y, gamma, beta), x.dtype), *statistics, xp.cast(total, x.dtype)


@op("SkipSimplifiedLayerNormalization", cost=per_element(5), schema=_SKIP)
def skip_simplified_layer_normalization(
    xp: Namespace,
    x: Array,
    skip: Array,
    gamma: Array,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
    output_slots: Ints = (),
) -> tuple[Array, ...]:
    total = _residual_sum(xp, x, skip, bias)
    inverse = 1 / root_mean_square(xp, total, (x.ndim - 1,), epsilon)
    y = _affine(xp, total * inverse, gamma, None)
    statistics = xp.zeros(inverse.shape, _FLOAT32), xp.cast(inverse, _FLOAT32)
    return xp.cast(y, x.dtype), *statistics, xp.cast(total, x.dtype)


def embedding_shapes(node: NodeTypes) -> list[Shape]:
    """The result, each sequence's length, and the sum that was normalized."""
    embedded = (*node.shape(), node.shape(2)[-1])
    return [embedded, embedded[:1], embedded]


def embedding_dtypes(node: NodeTypes) -> list[DType | None]:
    return [node.dtype(2), _INT32, node.dtype(2)]


@op(
    "EmbedLayerNormalization",
    cost=per_element(9),
    tables=[2, 3, 4],
    schema=OwnSchema(embedding_shapes, embedding_dtypes, 3, float16=True),
)
def embed_layer_normalization(
    xp: Namespace,
    input_ids: Array,
    segment_ids: Array | None,
    word_embedding: Array,
    position_embedding: Array,
    segment_embedding: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None = None,
    position_ids: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # a hint to ONNX Runtime's shape inference
) -> tuple[Array, Array, Array]:
    require_rank(input_ids, 2, "input IDs")
    require_shape(segment_ids, input_ids.shape, "segment IDs")
    require_shape(mask, input_ids.shape, "a mask")
    require_broadcast(position_ids, input_ids.shape, "the position IDs")
    if (segment_ids is None) != (segment_embedding is None):
        raise KernelError("needs both segment IDs and their embedding, or neither")
    batch, length = input_ids.shape

    def rows(table: Array, ids: Array) -> Array:
        require_shape(table, (table.shape[0], word_embedding.shape[-1]), "an embedding")
        return xp.widen(table[xp.checked_indices(ids, table.shape[0], 0)])

    total = rows(word_embedding, input_ids)
    total += rows(position_embedding, xp.arange(length) if position_ids is None else position_ids)
    if segment_ids is not None:
        total += rows(segment_embedding, segment_ids)
    y = _affine(xp, standardize(xp, total, (2,), epsilon)[0], gamma, beta)
    lengths = xp.zeros(batch, _INT32) if mask is None else xp.sum(mask == 1, axis=1, dtype=_INT32)
    return xp.cast(y, word_embedding.dtype), lengths, xp.cast(total, word_embedding.dtype)


def _residual_sum(xp: Namespace, x: Array, skip: Array, bias: Array | None) -> Array:
    require_rank(x, 2, "an input", or_more=True)
    require_broadcast(skip, x.shape, "the skip")
    return biased(xp.widen(x) + xp.widen(skip), None if bias is None else xp.widen(bias))


def _affine(xp: Namespace, y: Array, gamma: Array, beta: Array | None) -> Array:
    require_shape(gamma, y.shape[-1:], "a gamma")
    require_shape(beta, y.shape[-1:], "a beta")
    y *= xp.widen(gamma)
    return y if beta is None else y + xp.widen(beta)
