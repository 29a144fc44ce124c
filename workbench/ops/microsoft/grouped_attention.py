"""A decoder's attention in one node: it rotates, extends the cache, and masks by position."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import DType
from workbench.ops.attention import (
    attending_cost,
    group_size,
    masked,
    merge_heads,
    mix_values,
    rotary_embedding,
    scaled_scores,
    softmax_or_zeros,
    split_heads,
)
from workbench.ops.machinery import Cost, Family, NodeShapes, Trait
from workbench.ops.machinery.namespace import Array, HostArray, Ints, Namespace
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.routines import require_indices, require_rank, require_shape

op = microsoft_operators_of(Family.CONTRACTION)


def group_query_shapes(node: NodeTypes) -> list[Shape]:
    """The result, the present keys and values, and the scores."""
    batch, length, width = node.shape()
    heads, kv_heads = node.attributes["num_heads"], node.attributes["kv_num_heads"]
    head_size = width // (heads if node.has_input(1) else heads + 2 * kv_heads)
    past = node.shape(3) if node.has_input(3) else (batch, kv_heads, 0, head_size)
    total = node.scalar(6)
    if total is None:  # It comes with the data, so the cache is taken to be one that grows.
        (total,) = node.like("Concat", past[2:3], (length,), axis=0)
    rows = past[2] if node.attributes.get("sliding_window_cache") else node.larger(total, past[2])
    is_packed = node.attributes.get("kv_cache_bit_width") == 4
    present = (batch, kv_heads, rows, past[3] if is_packed else head_size)
    return [(batch, length, heads * head_size), present, present, (batch, heads, length, total)]


def group_query_dtypes(node: NodeTypes) -> list[DType | None]:
    cache = node.dtype(3 if node.has_input(3) else 0)
    return [node.dtype(), cache, cache, node.dtype()]


def group_query_cost(node: NodeShapes) -> Cost:
    """2 × head size MACs and 7 others per score, 3 more if capped; 3 per rotated element"""
    (batch, length, width), attributes = node.output(), node.attributes
    if 6 in node.constants:
        keys = node.constants[6].item()
    elif node.has_output(1):
        keys = node.output(1)[2]
    else:
        keys = length + (node.input(3)[2] if node.has_input(3) else 0)
    heads, others = attributes["num_heads"], 1 + 3 * bool(attributes.get("softcap"))
    cost = attending_cost(batch * length * keys, heads, 2 * width, others)
    rotated = batch * length * (width + width // heads * attributes["kv_num_heads"])
    return Cost(cost.macs, cost.other + (3 * rotated if attributes.get("do_rotary") else 0))


@op(
    "GroupQueryAttention",
    Trait.ATTENDS,
    cost=group_query_cost,
    tables=[7, 8],
    schema=OwnSchema(
        group_query_shapes,
        group_query_dtypes,
        outputs=3,
        host_inputs={5: "seqlens_k", 6: "total_sequence_length"},
        only={
            "k_quant_type": "NONE",
            "qk_output": 0,
            "sliding_window_cache": 0,
            "v_quant_type": "NONE",
        },
        float16=True,
    ),
)
def group_query_attention(
    xp: Namespace,
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    cos_cache: Array | None = None,
    sin_cache: Array | None = None,
    position_ids: Array | None = None,
    attention_bias: Array | None = None,
    head_sink: Array | None = None,
    *,
    seqlens_k: Ints,
    total_sequence_length: int,
    causal: int = 1,
    do_rotary: int = 0,
    kv_num_heads: int,
    local_window_size: int = -1,
    num_heads: int,
    qk_norm_epsilon: float = 1e-6,  # of inputs that only ONNX Runtime takes
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
) -> tuple[Array, ...]:
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    batch, _, length, _ = q.shape
    total = total_sequence_length
    ends = _sequence_ends(seqlens_k, batch, length, total)
    # A prompt may be padded on the right. Later tokens are the last of their sequence.
    starts = np.zeros_like(ends) if length == total else ends - length
    places = starts[:, None] + np.arange(length)
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise KernelError("needs cos_cache and sin_cache, since do_rotary is set")
        if position_ids is not None and length == total:  # Of a prompt's, only the first is read.
            position_ids = position_ids.reshape(1, -1)[:, :1] + xp.arange(length)
        cos, sin = (_angles(xp, table, position_ids, places) for table in (cos_cache, sin_cache))
        size = 2 * cos.shape[-1]
        settings = {"interleaved": rotary_interleaved, "rotary_embedding_dim": size}
        q, k = (rotary_embedding(xp, x, cos, sin, num_heads=0, **settings) for x in (q, k))
    keys = _extended(xp, past_key, k, starts, total, "key")
    values = _extended(xp, past_value, v, starts, total, "value")

    scores = scaled_scores(xp, q, keys[:, :, :total], scale or None)
    if softcap > 0:
        scores = softcap * xp.tanh(scores / softcap)
    if attention_bias is not None:
        scores = masked(xp, scores, attention_bias[..., :total])
    visible = _visible(places, ends, total, causal, local_window_size)
    scores = masked(xp, scores, None if visible.all() else xp.asarray(visible))
    if head_sink is None and smooth_softmax == 1:
        head_sink = xp.zeros(num_heads, scores.dtype)
    weights = _softmax_with_sink(xp, scores, head_sink)
    y = merge_heads(mix_values(xp, weights, values[:, :, :total]))
    return xp.cast(y, query.dtype), keys, values, weights


def _heads(
    query: Array, key: Array | None, value: Array | None, heads: int, kv_heads: int
) -> tuple[Array, Array, Array]:
    require_rank(query, 3, "a query")
    group_size(heads, kv_heads, "query", "key")
    if key is None and value is None:
        packed = split_heads(query, heads + 2 * kv_heads, "the packed query, key and value")
        return packed[:, :heads], packed[:, heads:-kv_heads], packed[:, -kv_heads:]
    if key is None or value is None:
        raise KernelError("needs both a key and a value, or neither")
    q = split_heads(query, heads, "the query")
    for role, x in (("a key", key), ("a value", value)):
        require_shape(x, (*query.shape[:2], kv_heads * q.shape[3]), role)
    return q, split_heads(key, kv_heads, "the key"), split_heads(value, kv_heads, "the value")


def _sequence_ends(seqlens_k: Ints, batch: int, length: int, total: int) -> HostArray:
    """How many tokens each sequence has, with the new ones."""
    ends = np.array(seqlens_k, np.int64) + 1
    require_shape(ends, (batch,), "seqlens_k")
    if total < length:
        raise KernelError(f"has {length} new tokens, but a total_sequence_length of only {total}")
    fewest = min(1, length) if length == total else length
    if ((ends < fewest) | (ends > total)).any():
        raise KernelError(
            f"needs seqlens_k, the mask's sum less one, from {fewest - 1} to {total - 1}, "
            f"but got {(ends - 1).tolist()}"
        )
    return ends


def _angles(xp: Namespace, table: Array, position_ids: Array | None, places: HostArray) -> Array:
    """A row of the table for each new token."""
    require_rank(table, 2, "a cos_cache and sin_cache")
    if position_ids is not None:
        return table[xp.checked_indices(position_ids[..., : places.shape[1]], len(table), 0)]
    require_indices(places, len(table), "position")
    if places.size and (places == places[0]).all():
        return table[None, int(places[0, 0]) : int(places[0, -1]) + 1]  # Nothing to upload.
    return table[xp.asarray(places)]


def _extended(
    xp: Namespace, past: Array | None, new: Array, starts: HostArray, total: int, role: str
) -> Array:
    """The cache with each sequence's new rows after its old ones, and zeros after those."""
    past = new[:, :, :0] if past is None else past
    require_rank(past, 4, f"a past {role}")
    batch, heads, length, head_size = new.shape
    held = past.shape[2]
    require_shape(past, (batch, heads, held, head_size), f"a past {role}")
    if (starts > held).any():
        raise KernelError(
            f"needs {starts.max()} earlier tokens by seqlens_k, but the past {role} is "
            f"{describe(past)}"
        )
    if total == held + length and (starts == held).all():
        return xp.concatenate([past, new], axis=2)
    present = xp.zeros((batch, heads, max(total, held), head_size), new.dtype)
    for row, start in enumerate(starts.tolist()):
        present[row, :, :start] = past[row, :, :start]
        present[row, :, start : start + length] = new[row]
    return present


def _visible(places: HostArray, ends: HostArray, total: int, causal: int, window: int) -> HostArray:
    """Which keys each query sees. A window counts the query's own key."""
    keys, queries = np.arange(total), places[:, None, :, None]
    visible: HostArray = keys < ends[:, None, None, None]
    if causal:
        visible = visible & (keys <= queries)
    return visible & (keys > queries - window) if window >= 0 else visible


def _softmax_with_sink(xp: Namespace, scores: Array, sink: Array | None) -> Array:
    """A sink is one more score for each head, whose share of the probability is dropped."""
    if sink is None:
        return softmax_or_zeros(xp, scores)
    require_shape(sink, scores.shape[1:2], "a head_sink")
    column = xp.broadcast_to(xp.cast(sink, scores.dtype)[:, None, None], (*scores.shape[:3], 1))
    return softmax_or_zeros(xp, xp.concatenate([scores, column], axis=-1))[..., :-1]
