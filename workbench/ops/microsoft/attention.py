"""Attention as ONNX Runtime's optimizer fuses it, with or without the projection before it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.attention import (
    after_past,
    attending_cost,
    masked,
    merge_heads,
    mix_values,
    scaled_scores,
    softmax_or_zeros,
    split_heads,
)
from workbench.ops.machinery import Cost, Family, NodeShapes, Size, Trait
from workbench.ops.machinery.namespace import Array, Ints, Namespace
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.microsoft.activations import biased
from workbench.ops.routines import matrix_product, require_rank, require_shape

op = microsoft_operators_of(Family.CONTRACTION)


class _Scoring(NamedTuple):
    """The settings that turn queries and keys into probabilities."""

    scale: float
    unidirectional: int
    mask_filter_value: float
    mask: Array | None
    bias: Array | None


def attention_shapes(node: NodeTypes) -> list[Shape]:
    """The result, and the present keys and values in one tensor."""
    (batch, length, _), heads = node.shape(), node.attributes["num_heads"]
    width = _widths(node.attributes.get("qkv_hidden_sizes"), node.shape(1)[1])[2]
    present = (2, batch, heads, length, width // heads)
    if node.attributes.get("past_present_share_buffer"):
        present = node.shape(4)
    elif node.has_input(4):
        present = node.like("Concat", node.shape(4), present, axis=3)
    return [(batch, length, width), present]


def attention_cost(node: NodeShapes) -> Cost:
    """The projection's MACs; (head size + value head size) MACs and 6 others per score"""
    (batch, length, width), packed = node.input(), node.input(1)[1]
    keys = length + (node.input(4)[3] if node.has_input(4) else 0)
    widths = _widths(node.attributes.get("qkv_hidden_sizes"), packed)
    attending = attending_cost(batch * length * keys, node.attributes["num_heads"], sum(widths[1:]))
    projected = batch * length * packed
    return Cost(projected * width + attending.macs, projected + attending.other)


@op(
    "Attention",
    Trait.ATTENDS,
    cost=attention_cost,
    schema=OwnSchema(
        attention_shapes,
        outputs=2,
        only={"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0},
        float16=True,
    ),
)
def attention(
    xp: Namespace,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask_index: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    qkv_hidden_sizes: Ints | None = None,
    scale: float = 0.0,
    unidirectional: int = 0,
    output_count: int,
) -> tuple[Array | None, ...]:
    require_rank(x, 3, "an input")
    require_rank(weights, 2, "weights")
    projected = biased(matrix_product(xp, x, weights), bias)
    parts = _parts(projected, _widths(qkv_hidden_sizes, weights.shape[1]))
    q, k, v = (split_heads(part, num_heads, "the projection") for part in parts)
    if past is not None:
        require_shape(past, (2, *past.shape[-4:]), "a past")
        k = after_past(xp, xp.widen(past[0]), k, "key")
        v = after_past(xp, xp.widen(past[1]), v, "value")
    scoring = _Scoring(scale, unidirectional, mask_filter_value, mask_index, attention_bias)
    y, _, probabilities = _attend(xp, q, k, v, k.shape[2] - q.shape[2], scoring)
    present = xp.cast(xp.stack([k, v]), x.dtype) if output_count > 1 else None
    return xp.cast(y, x.dtype), present, probabilities


def multi_head_shapes(node: NodeTypes) -> list[Shape]:
    """The result, the present keys and values, and the scores."""
    heads, (batch, length, *_) = node.attributes["num_heads"], node.shape()

    def present(slot: int) -> Shape:
        shape = node.shape(next(each for each in range(slot, -1, -1) if node.has_input(each)))
        if len(shape) != 4:
            shape = (batch, heads, shape[1], shape[2] // heads if len(shape) == 3 else shape[4])
        if not node.has_input(slot + 5):
            return shape
        past = node.shape(slot + 5)
        return past if node.has_input(8) else node.like("Concat", past, shape, axis=2)

    keys, values = present(1), present(2)
    return [(batch, length, heads * values[3]), keys, values, (batch, heads, length, keys[2])]


def multi_head_cost(node: NodeShapes) -> Cost:
    """(head size + value head size) MACs and 6 others per score"""
    query, (batch, length, value_width) = node.input(), node.output()
    key = node.input(1) if node.has_input(1) else query
    keys = key[2 if len(key) == 4 else 1] + (node.input(6)[2] if node.has_input(6) else 0)
    widths = value_width + (query[2] if len(query) == 3 else value_width)
    return attending_cost(batch * length * keys, node.attributes["num_heads"], widths)


@op(
    "MultiHeadAttention",
    Trait.ATTENDS,
    cost=multi_head_cost,
    schema=OwnSchema(multi_head_shapes, outputs=4, float16=True),
)
def multi_head_attention(
    xp: Namespace,
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    key_padding_mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Array, ...]:
    inputs = [xp.widen(x) for x in _unpacked(query, key, value)]
    if bias is not None:
        widths = [x.shape[-1] * (num_heads if x.ndim == 4 else 1) for x in inputs]
        # Keys and values that come by head are a cache, which has had its bias.
        pairs = zip(inputs, _parts(xp.widen(bias), widths), strict=True)
        inputs = [x if x.ndim == 4 else biased(x, part) for x, part in pairs]
    roles = ("the query", "the key", "the value")
    q, k, v = (split_heads(x, num_heads, role) for x, role in zip(inputs, roles, strict=True))
    if (past_key is None) != (past_value is None):
        raise KernelError("needs both past_key and past_value, or neither")
    past = 0 if past_key is None else past_key.shape[-2]
    k, v = after_past(xp, past_key, k, "key"), after_past(xp, past_value, v, "value")
    scoring = _Scoring(scale, unidirectional, mask_filter_value, key_padding_mask, attention_bias)
    y, scores, probabilities = _attend(xp, q, k, v, past, scoring)
    return *(xp.cast(x, query.dtype) for x in (y, k, v, scores)), probabilities


def _widths(given: Ints | None, packed: Size) -> Shape:
    """Those of the queries, the keys and the values."""
    return tuple(given or [packed // 3] * 3)


def _parts(x: Array, widths: Ints) -> list[Array]:
    if len(widths) != 3 or sum(widths) != x.shape[-1]:
        raise KernelError(f"cannot split {describe(x)} into Q, K and V of widths {list(widths)}")
    first, second = widths[0], widths[0] + widths[1]
    return [x[..., :first], x[..., first:second], x[..., second:]]


def _unpacked(query: Array, key: Array | None, value: Array | None) -> list[Array]:
    """The query, key and value. The last two or all three may come as one input of rank 5."""
    if key is not None and value is not None:
        require_rank(query, 3, "a query")
        return [query, key, value]
    *separate, packed = [query] if key is None else [query, key]
    require_rank(packed, 5, "a packed input")
    batch, length, heads, count, head_size = packed.shape
    require_shape(packed, (batch, length, heads, 3 - len(separate), head_size), "a packed input")
    parts = (packed[:, :, :, part] for part in range(count))
    return [*separate, *(part.reshape(batch, length, heads * head_size) for part in parts)]


def _attend(
    xp: Namespace, q: Array, k: Array, v: Array, past: int, scoring: _Scoring
) -> tuple[Array, Array, Array]:
    """The result with its heads merged, the masked scores, and the probabilities."""
    scores = masked(xp, scaled_scores(xp, q, k, scoring.scale or None), scoring.bias)
    batch, _, length, total = scores.shape
    if scoring.mask is not None:
        kept = _unpadded(xp, scoring.mask, batch, total)
        # The filter is finite, so a query whose keys are all padding still attends to them.
        filtered = xp.where(kept, np.float32(0), np.float32(scoring.mask_filter_value))
        scores = masked(xp, scores, filtered)
    if scoring.unidirectional and length > 1:
        queries = xp.arange(length)[:, None]
        # The last query sees every key, even where there are more of them than of queries.
        scores = masked(xp, scores, (xp.arange(total) <= queries + past) | (queries == length - 1))
    probabilities = softmax_or_zeros(xp, scores)
    return merge_heads(mix_values(xp, probabilities, v)), scores, probabilities


def _unpadded(xp: Namespace, mask: Array, batch: int, total: int) -> Array:
    """Which keys are no padding. A vector has each sequence's end, and then perhaps its start."""
    if mask.shape in ((batch,), (2 * batch,)):
        keys, bounds = xp.arange(total), mask.reshape(-1, batch, 1, 1, 1)
        return (keys < bounds[0]) & (keys >= bounds[1]) if len(bounds) == 2 else keys < bounds[0]
    if mask.ndim not in (2, 3) or mask.shape[-1] not in (1, total):
        raise KernelError(f"cannot mask {total} keys of {batch} sequences with {describe(mask)}")
    kept = mask[:, None, None] > 0 if mask.ndim == 2 else mask[:, None] > 0
    return xp.broadcast_to(kept, (*kept.shape[:-1], total))
