"""A decoder's attention in one node, for one new token. Longer inputs are mostly products."""

import math
from typing import Any

import numpy as np

from workbench.backends.numpy.kernels.table import are_floats, plans
from workbench.backends.numpy.layout import FLOAT32, Layout, dense
from workbench.backends.numpy.loops.decoding import Decoding, attend
from workbench.backends.numpy.loops.launch import Call
from workbench.backends.numpy.loops.team import SCRATCH_BYTES
from workbench.ops.machinery import Array, Ints, Namespace
from workbench.ops.microsoft import grouped_attention


@plans(grouped_attention.group_query_attention)
def group_query_attention(
    xp: Namespace,
    query: Layout,
    key: Layout | None,
    value: Layout | None,
    past_key: Layout | None,
    past_value: Layout | None,
    cos: Layout | None = None,
    sin: Layout | None = None,
    *rare_inputs: Layout | None,
    seqlens_k: Ints,
    total_sequence_length: int,
    do_rotary: int = 0,
    kv_num_heads: int,
    local_window_size: int = -1,
    num_heads: int,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    **unused: Any,
) -> Call | None:
    if any(rare_inputs) or softcap > 0 or smooth_softmax == 1 or local_window_size == 0:
        return None
    if past_key is None or past_value is None or past_key.ndim != 4 or query.dtype != FLOAT32:
        return None
    (batch, kv_heads, held, size), total = past_key.shape, total_sequence_length
    if not 0 < kv_heads == kv_num_heads <= num_heads or num_heads % kv_heads:
        return None
    width, kv_width, last = num_heads * size, kv_heads * size, max(seqlens_k, default=0)
    widths = [width, kv_width, kv_width] if key or value else [width + 2 * kv_width]
    if [x.shape for x in (query, key, value) if x] != [(batch, 1, n) for n in widths]:
        return None
    if past_value.shape != past_key.shape or not 0 < 4 * size <= SCRATCH_BYTES:
        return None
    if len(seqlens_k) != batch or min(seqlens_k) < 0 or last >= total or last > held:
        return None
    if not are_floats(query, key, value, past_key, past_value, cos, sin):
        return None
    pairs = _rotated_pairs(cos, sin, last, size) if do_rotary else 0
    if pairs is None:
        return None

    cache = Layout.dense((batch, kv_heads, max(total, held), size))
    weights = Layout.dense((batch, num_heads, 1, total))
    job = Decoding(
        y=Layout.dense((batch, 1, width)),
        keys=cache,
        values=cache,
        weights=weights,
        query=query,
        key=key or query,
        value=value or query,
        past_keys=past_key,
        past_values=past_value,
        cos=cos or query,
        sin=sin or query,
        places=np.array(seqlens_k, np.int64),
        kv_heads=kv_heads,
        group=num_heads // kv_heads,
        head_size=size,
        query_step=widths[0],
        key_step=widths[-1],
        key_start=0 if key else width,
        value_start=0 if key else width + kv_width,
        past_rows=held,
        rows=max(total, held),
        total=total,
        window=local_window_size if local_window_size > 0 else total,
        pairs=pairs,
        is_interleaved=rotary_interleaved,
        scale=scale or 1 / math.sqrt(size),
    )
    launch = attend.plan(job, batch * kv_heads)

    def run(*inputs: Array) -> tuple[Array, ...]:
        # A growing cache never has the same size twice, so it is not worth recycling.
        written = [np.empty(x.shape, FLOAT32) for x in (cache, cache, weights)]
        query = dense(inputs[0])
        operands = [query if x is None else dense(x) for x in inputs[1:7]]
        return launch(*written, query, *operands), *written

    return run


def _rotated_pairs(cos: Layout | None, sin: Layout | None, last: int, size: int) -> int | None:
    if cos is None or sin is None or cos.ndim != 2 or cos.shape != sin.shape:
        return None
    places, pairs = cos.shape
    return pairs if last < places and 0 < 2 * pairs <= size else None
