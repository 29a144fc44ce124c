"""Rotary position embeddings, as ONNX Runtime had them before ONNX did."""

from __future__ import annotations

from workbench.ops import attention
from workbench.ops.machinery import Array, Family, Namespace, OwnSchema, per_element
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.routines import require_rank

op = microsoft_operators_of(Family.OTHER)


@op(
    "RotaryEmbedding",
    cost=per_element(3),
    tables=[2, 3],
    schema=OwnSchema(only={"is_packed_batching": 0, "scale": 1.0}, float16=True),
)
def rotary_embedding(
    xp: Namespace,
    x: Array,
    position_ids: Array,
    cos_cache: Array,
    sin_cache: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    require_rank(x, 3, "an input", or_more=True)
    require_rank(cos_cache, 2, "a cos_cache")
    if position_ids.ndim < 2 and position_ids.size == 1:  # that of the first token
        position_ids = position_ids.reshape(1, 1) + xp.arange(x.shape[-2])
    return attention.rotary_embedding(
        xp,
        x,
        cos_cache,
        sin_cache,
        position_ids,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // max(2 * cos_cache.shape[1], 1),
        rotary_embedding_dim=rotary_embedding_dim,
    )
