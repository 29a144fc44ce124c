import numpy as np
import pytest
from hypothesis import given

from tests.support.layers import flags, int_lists, needs_opset, noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@given(int_lists(1, 3, 6), flags, flags)
def test_grouped_attention_after_a_cache_follows_its_formula(sizes, causal, cached):
    batch, kv_heads, readers, length, size, value_size = sizes
    heads, past = kv_heads * readers, 2 * cached
    q = noise(batch, heads, length, size, seed=1)
    k, v = (noise(batch, kv_heads, past + length, n, seed=n) for n in (size, value_size))
    mask = noise(length, past + length)
    scores = q @ k.repeat(readers, 1).swapaxes(2, 3) / size**0.5 + mask
    if causal:
        scores = np.where(np.tri(length, past + length, past), scores, -np.inf)
    cache = [k[:, :, :past], v[:, :, :past]] * cached
    inputs = [q, k[:, :, past:], v[:, :, past:], mask, *cache]
    y = run_node("Attention", inputs, opset=23, is_causal=causal)
    assert_same(y, softmax(scores) @ v.repeat(readers, 1))


def test_a_query_that_sees_nothing_gets_zeros_but_a_nan_stays():
    q = np.float32([1, 1, np.nan]).reshape(1, 1, 3, 1)
    mask = np.array([[False, False], [True, False], [True, True]])
    kv = np.float32([5, 7]).reshape(1, 1, 2, 1)
    y = run_node("Attention", [q, kv, kv, mask], opset=23)
    assert_same(y.ravel(), np.float32([0, 5, np.nan]))


def test_float16_scores_may_pass_the_largest_float16():
    x = np.full((1, 1, 2, 4), 1000, np.float16)
    assert_same(run_node("Attention", [x, x, x], opset=23), x)


def test_a_mask_with_one_column_applies_to_every_key_at_opset_23():
    x, rows = noise(1, 1, 3, 4), np.ones((3, 1), bool)
    y = run_node("Attention", [x, x, x, rows], opset=23)
    assert_same(y, softmax(x @ x.swapaxes(2, 3) / 2) @ x)


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (1, 2, 0, 4)])
def test_empty_batches_and_sequences_flow_through(shape):
    x = noise(*shape)
    assert_same(run_node("Attention", [x, x, x], opset=23, is_causal=1), x)


def test_heads_that_do_not_fit_are_explained():
    packed, three, two = noise(1, 2, 6), noise(1, 3, 2, 4), noise(1, 2, 2, 4)
    assert_refused("needs the number of heads", "Attention", [packed] * 3, opset=23)
    assert_refused("2 key heads among 3 query heads", "Attention", [three, two, two], opset=23)


@needs_opset(27)
def test_plain_linear_attention_is_causal_attention_without_softmax():
    q, k, v = (noise(2, 5, 4, seed=seed) for seed in range(3))
    settings = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear", "opset": 27}
    y, state = run_node("LinearAttention", [q, k, v], outputs=2, **settings)
    assert_same(y, np.tril(q @ k.swapaxes(1, 2)) @ v / 2)
    assert_same(state, (k.swapaxes(1, 2) @ v)[:, None])


@needs_opset(27)
def test_linear_attention_asks_for_what_its_rule_needs():
    settings = {"q_num_heads": 1, "kv_num_heads": 1, "opset": 27, "outputs": 2}
    assert_refused("needs decay", "LinearAttention", [noise(1, 2, 4)] * 3, **settings)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 12), (2, 2, 3, 6)])
def test_a_partial_rotation_matches_onnxruntime(shape, interleaved):
    inputs = [noise(*shape), noise(9, 2), noise(9, 2, seed=1), np.array([[0, 8, 3], [1, 1, 2]])]
    settings = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    assert_matches_ort("RotaryEmbedding", inputs, opset=23, **settings)


def test_a_position_beyond_the_cache_is_named():
    inputs = [noise(1, 1, 1, 4), noise(9, 2), noise(9, 2), np.array([[9]])]
    assert_refused("index 9, which is out of range", "RotaryEmbedding", inputs, opset=23)
