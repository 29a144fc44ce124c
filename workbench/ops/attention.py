"""Attention, its linear form, and rotary position embeddings."""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import dtype_from_code
from workbench.ops.machinery import Cost, Family, NodeShapes, Size, Trait, operators_of, per_element
from workbench.ops.machinery.namespace import Array, Namespace, in_float32
from workbench.ops.routines import matrix_product
from workbench.ops.routines.operands import (
    choose,
    require_broadcast,
    require_choice,
    require_rank,
    require_shape,
)
from workbench.ops.softmax import softmax

op = operators_of(Family.CONTRACTION)

# Whether each rule takes a decay, and whether it takes a beta.
_UPDATE_RULES = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}


def attending_cost(pairs: Size, heads: Size, widths: Size, others: int = 0) -> Cost:
    """Both products over all heads' `widths`; a scale, a softmax and `others` on every score."""
    return Cost(pairs * widths, (6 + others) * pairs * heads)


def attention_cost(node: NodeShapes) -> Cost:
    """(head size + value head size) MACs and 6 others per score; 1 more if masked, 3 if capped"""
    q, attributes = node.input(0), node.attributes
    keys = node.input(1)[-2] + (node.input(4)[-2] if node.has_input(4) else 0)
    heads = q[1] if len(q) == 4 else attributes["q_num_heads"]
    is_masked = node.has_input(3) or node.has_input(6) or bool(attributes.get("is_causal"))
    is_masked |= max(attributes.get(f"{side}_window_size", -1) for side in ("left", "right")) >= 0
    others = int(is_masked) + (3 if attributes.get("softcap") else 0)
    widths = (q[-1] + node.output()[-1]) * (heads if len(q) == 4 else 1)
    return attending_cost(q[0] * q[-2] * keys, heads, widths, others)


@op("Attention", Trait.ATTENDS, cost=attention_cost)
def attention(
    xp: Namespace,
    q: Array,
    k: Array,
    v: Array,
    attn_mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    nonpad_kv_seqlen: Array | None = None,
    *,
    is_causal: int,
    kv_num_heads: int | None,
    left_window_size: int = -1,
    q_num_heads: int | None,
    qk_matmul_output_mode: int,
    right_window_size: int = -1,
    scale: float | None,
    softcap: float,
    softmax_precision: int | None,
    opset: int,
    output_count: int,
) -> tuple[Array, ...]:
    require_choice("qk_matmul_output_mode", qk_matmul_output_mode, range(4))
    queries = split_heads(q, q_num_heads, "Q")
    keys, values = split_heads(k, kv_num_heads, "K"), split_heads(v, kv_num_heads, "V")
    if (past_key is None) != (past_value is None):
        raise KernelError("needs both past_key and past_value, or neither")
    keys, values = (
        after_past(xp, past_key, keys, "key"),
        after_past(xp, past_value, values, "value"),
    )
    require_shape(values, (*keys.shape[:3], values.shape[3]), "values")
    raw = scaled_scores(xp, queries, keys, scale)
    batch, _, length, total = raw.shape
    require_shape(nonpad_kv_seqlen, (batch,), "nonpad_kv_seqlen")
    capped = softcap * xp.tanh(raw / softcap) if softcap > 0 else raw
    past = None if past_key is None else past_key.shape[2]
    right = 0 if is_causal else right_window_size
    visible = _visible(xp, length, total, past, nonpad_kv_seqlen, left_window_size, right)
    if opset < 24 and attn_mask is not None and attn_mask.shape[-1:] == (1,):
        attn_mask = xp.repeat(attn_mask, total, axis=-1)  # Later opsets take it for a short mask.
    scores = masked(xp, masked(xp, capped, attn_mask), visible)
    weights = softmax_or_zeros(xp, scores, softmax_precision)
    y = xp.cast(mix_values(xp, weights, values), q.dtype)
    chosen = (raw, capped, scores, weights)[qk_matmul_output_mode]
    product = xp.cast(chosen, q.dtype) if output_count > 3 else None
    return merge_heads(y) if q.ndim == 3 else y, keys, values, product, weights


def linear_attention_cost(node: NodeShapes) -> Cost:
    """Per token and state element: a MAC to write, one per query head, one for delta; 1 if gated"""
    batch, steps, query_width = node.input(0)
    key_size: Size = query_width // node.attributes["q_num_heads"]
    cells = batch * steps * key_size * node.input(2)[2]
    gated, delta = _UPDATE_RULES.get(node.attributes["update_rule"], (False, False))
    macs = cells * (1 + int(delta)) + node.output_size() * key_size
    return Cost(macs, cells * int(gated) + node.output_size())


@op("LinearAttention", cost=linear_attention_cost)
def linear_attention(
    xp: Namespace,
    query: Array,
    key: Array,
    value: Array,
    past_state: Array | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
    *,
    chunk_size: int,  # a hint, which does not change the result
    kv_num_heads: int,
    q_num_heads: int,
    scale: float,
    update_rule: str,
    v_num_heads: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    takes = choose("update_rule", update_rule, _UPDATE_RULES)
    for name, given, taken in zip(("decay", "beta"), (decay, beta), takes, strict=True):
        if taken == (given is None):
            raise KernelError(f"{'needs' if taken else 'takes no'} {name} for {update_rule!r}")
    require_rank(query, 3, "a query")
    heads = v_num_heads or kv_num_heads  # those of the state
    q, k, v = _state_heads(xp, query, key, value, q_num_heads, kv_num_heads, heads)
    batch, _, steps, key_size = k.shape
    state_shape = (batch, heads, key_size, v.shape[3])
    require_shape(past_state, state_shape, "a past state")
    if decay is not None:
        decay = xp.exp(split_heads(xp.widen(decay), heads, "the decay"))
        require_broadcast(decay, k.shape, "the decay")
    require_broadcast(beta, (batch, steps, heads), "beta")
    rate = None if beta is None else xp.widen(beta)

    state_dtype = (query if past_state is None else past_state).dtype
    state = xp.zeros(state_shape, dtype=v.dtype) if past_state is None else xp.widen(past_state)
    recorded = (batch, steps if output_count > 2 else 0, *state_shape[1:])
    xp.require_memory(recorded, v.dtype)
    states = xp.empty(recorded, dtype=v.dtype)
    y = xp.empty((*q.shape[:4], v.shape[3]), dtype=v.dtype)
    for t in range(steps):
        if decay is not None:
            state = state * decay[:, :, t, :, None]
        update = v[:, :, t, None, :]
        if rate is not None:
            update = rate[:, t, :, None, None] * (update - xp.matmul(k[:, :, t, None, :], state))
        state = state + k[:, :, t, :, None] * update
        y[:, :, :, t] = xp.matmul(q[:, :, :, t], state)
        if output_count > 2:
            states[:, t] = state
    y *= scale or _default_scale(key_size)
    y = merge_heads(y.reshape(batch, heads * q.shape[2], steps, v.shape[3]))
    return xp.cast(y, query.dtype), xp.cast(state, state_dtype), xp.cast(states, state_dtype)


@op("RotaryEmbedding", cost=per_element(3), family=Family.OTHER, tables=[1, 2])
@in_float32
def rotary_embedding(
    xp: Namespace,
    x: Array,
    cos_cache: Array,
    sin_cache: Array,
    position_ids: Array | None = None,
    *,
    interleaved: int,
    num_heads: int | None,
    rotary_embedding_dim: int,
) -> Array:
    heads = split_heads(x, num_heads, "the input")
    batch, _, length, head_size = heads.shape
    size = rotary_embedding_dim or head_size
    if size % 2 or not 0 <= size <= head_size:
        raise KernelError(f"cannot rotate {size} elements, in pairs, of heads of size {head_size}")
    require_shape(sin_cache, cos_cache.shape, "a sin_cache")
    require_rank(cos_cache, 3 if position_ids is None else 2, "a cos_cache")
    require_shape(cos_cache, (*cos_cache.shape[:-1], size // 2), "a cos_cache")
    if position_ids is not None:
        rows = xp.checked_indices(position_ids, cos_cache.shape[0], 0)
        cos_cache, sin_cache = cos_cache[rows], sin_cache[rows]
    require_broadcast(cos_cache, (batch, length, size // 2), "the angles")
    cos, sin = xp.expand_dims(cos_cache, -3), xp.expand_dims(sin_cache, -3)
    if interleaved:
        real, imaginary = (..., slice(0, size, 2)), (..., slice(1, size, 2))
    else:
        real, imaginary = (..., slice(0, size // 2, 1)), (..., slice(size // 2, size, 1))
    y = heads.copy()
    y[real] = cos * heads[real] - sin * heads[imaginary]
    y[imaginary] = sin * heads[real] + cos * heads[imaginary]
    return merge_heads(y) if x.ndim == 3 else y


def split_heads(x: Array, heads: int | None, role: str) -> Array:
    """`x` with the shape (batch, heads, sequence, head size), which it may have already."""
    if x.ndim == 4:
        return x
    require_rank(x, 3, role)
    if not heads:
        raise KernelError(f"needs the number of heads as an attribute, since {role} has rank 3")
    if heads < 0 or x.shape[2] % heads:
        raise KernelError(f"cannot split {role}, {describe(x)}, into {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def scaled_scores(xp: Namespace, queries: Array, keys: Array, scale: float | None) -> Array:
    """Every query times every key, in float32 at least. Several query heads may share a key's."""
    batch, heads, length, head_size = queries.shape
    _, kv_heads, total, _ = keys.shape
    require_shape(keys, (batch, kv_heads, total, head_size), "keys")
    rows = group_size(heads, kv_heads, "query", "key") * length
    scaled = xp.widen(queries) * (_default_scale(head_size) if scale is None else scale)
    grouped = scaled.reshape(batch, kv_heads, rows, head_size)
    return matrix_product(xp, grouped, keys.swapaxes(2, 3)).reshape(batch, heads, length, total)


def mix_values(xp: Namespace, weights: Array, values: Array) -> Array:
    """Each query's weighted sum of the values, by head."""
    batch, heads, length, total = weights.shape
    _, kv_heads, _, value_size = values.shape
    require_shape(values, (batch, kv_heads, total, value_size), "values")
    rows = group_size(heads, kv_heads, "query", "value") * length
    mixed = xp.cast(xp.widen(values), weights.dtype)
    y = matrix_product(xp, weights.reshape(batch, kv_heads, rows, total), mixed)
    return y.reshape(batch, heads, length, value_size)


def _default_scale(head_size: int) -> float:
    return 1 / math.sqrt(max(head_size, 1))


def group_size(heads: int, shared: int, role: str, shared_role: str) -> int:
    if shared < 1 or heads % shared:
        raise KernelError(f"cannot share {shared} {shared_role} heads among {heads} {role} heads")
    return heads // shared


def after_past(xp: Namespace, past: Array | None, new: Array, role: str) -> Array:
    if past is None:
        return new
    require_rank(past, 4, f"a past {role}")
    require_shape(past, (*new.shape[:2], past.shape[2], new.shape[3]), f"a past {role}")
    return xp.concatenate([past, new], axis=2)


def _visible(
    xp: Namespace,
    length: int,
    total: int,
    past: int | None,
    valid: Array | None,
    left: int,
    right: int,
) -> Array | None:
    """Which keys each query may see by its position. A negative `left` or `right` is no limit."""
    if valid is None and left < 0 and right < 0:
        return None
    keys, offset, visible = xp.arange(total), past or 0, xp.ones(total, dtype=bool)
    if valid is not None:
        valid = valid.reshape(-1, 1, 1, 1)
        visible = keys < valid
        offset = valid - length if past is None else past
    ahead = keys - (xp.arange(length)[:, None] + offset)
    if left >= 0:
        visible = visible & (ahead >= -left)
    return visible & (ahead <= right) if right >= 0 else visible


def masked(xp: Namespace, scores: Array, mask: Array | None) -> Array:
    """`scores` plus the bias that a mask stands for. Keys beyond a short mask are hidden."""
    if mask is None:
        return scores
    zero, hidden = scores.dtype.type(0), scores.dtype.type(-math.inf)
    bias = xp.where(mask, zero, hidden) if mask.dtype == bool else xp.cast(mask, scores.dtype)
    if bias.ndim and (missing := scores.shape[-1] - bias.shape[-1]) > 0:
        beyond = xp.full((*bias.shape[:-1], missing), hidden, dtype=bias.dtype)
        bias = xp.concatenate([bias, beyond], axis=-1)
    require_broadcast(bias, scores.shape, "the mask")
    return scores + bias


def softmax_or_zeros(xp: Namespace, scores: Array, precision: int | None = None) -> Array:
    """A query that may see no key at all gets zeros, not NaN."""
    precise = xp.cast(scores, dtype_from_code(precision)) if precision else scores
    weights = xp.cast(softmax(xp, precise, axis=-1), scores.dtype)
    blind = xp.all(scores == -np.inf, axis=-1, keepdims=True)
    return xp.where(blind, scores.dtype.type(0), weights)


def _state_heads(
    xp: Namespace, query: Array, key: Array, value: Array, q_heads: int, k_heads: int, heads: int
) -> tuple[Array, Array, Array]:
    """Queries, keys and values by the state's heads. Queries have an axis 2 for those of a head."""
    q = split_heads(xp.widen(query), q_heads, "the query")
    k = split_heads(xp.widen(key), k_heads, "the key")
    v = split_heads(xp.widen(value), heads, "the value")
    batch, _, steps, key_size = q.shape
    require_shape(key, (batch, steps, k_heads * key_size), "a key")
    require_shape(value, (batch, steps, value.shape[-1]), "a value")
    readers = group_size(q_heads, k_heads, "query", "key")
    q = q.reshape(batch, k_heads, readers, steps, key_size)
    if (copies := group_size(heads, k_heads, "value", "key")) == 1:
        return q, k, v
    if readers > 1:
        raise KernelError("needs as many query heads as key heads when v_num_heads is set")
    return xp.repeat(q, copies, axis=1), xp.repeat(k, copies, axis=1), v
