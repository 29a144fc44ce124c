import numpy as np
import pytest

import workbench as wb
from tests.support.contrib import assert_agrees, contrib_node, normal
from tests.support.oracle import assert_same, run_in_ort
from workbench.runtime.evaluate import attention_probabilities


def masks(total):
    """For two sequences of three queries."""
    by_key = np.int32(np.arange(total) < [[total], [2]])
    by_query = np.int32(normal(2, 3, total) > -0.5) | np.int32(np.arange(total) == 0)
    return {"none": None, "ends": np.int32([total, 2]), "by key": by_key, "by query": by_query}


SETTINGS = [{}, {"unidirectional": 1}, {"scale": 0.7, "mask_filter_value": -2.0}]


@pytest.mark.parametrize("attributes", SETTINGS)
@pytest.mark.parametrize("mask", [*masks(3), "ends and starts"])
@pytest.mark.parametrize("past", [0, 4])
def test_attention(past, mask, attributes):
    total = past + 3
    given = {**masks(total), "ends and starts": np.int32([total, 2, 0, 0])}[mask]
    cache = normal(2, 2, 2, past, 4) if past else None
    inputs = [normal(2, 3, 6), normal(6, 24), normal(24), given, cache]
    assert_agrees("Attention", inputs, num_heads=2, outputs=1 + bool(past), **attributes)


def test_attention_with_left_padding_a_bias_and_narrower_values():
    inputs = [normal(2, 3, 6), normal(6, 20), normal(20), np.int32([3, 3, 1, 2]), None]
    assert_agrees(
        "Attention", [*inputs, normal(1, 2, 3, 3)], num_heads=2, qkv_hidden_sizes=[8, 8, 4]
    )


@pytest.mark.parametrize("attributes", SETTINGS)
@pytest.mark.parametrize("mask", masks(3))
@pytest.mark.parametrize("past", [0, 4])
def test_multi_head_attention(past, mask, attributes):
    qkv = [normal(2, 3, 8, seed=seed) for seed in range(3)]
    caches = [normal(2, 2, past, 4, seed=seed) for seed in range(2 if past else 0)]
    inputs = [*qkv, normal(24), masks(past + 3)[mask], normal(2, 1, 3, past + 3), *caches]
    assert_agrees("MultiHeadAttention", inputs, num_heads=2, outputs=3, **attributes)


@pytest.mark.parametrize("attributes", SETTINGS)
@pytest.mark.parametrize("queries", [1, 3])
@pytest.mark.parametrize("shapes", [[(2, 5, 8), (2, 5, 6), (22,)], [(2, 2, 5, 4)] * 2 + [(24,)]])
def test_cross_attention(queries, shapes, attributes):
    inputs = [normal(2, queries, 8), *(normal(*shape, seed=i) for i, shape in enumerate(shapes))]
    assert_agrees("MultiHeadAttention", inputs, num_heads=2, **attributes)


def test_the_scores_as_an_output():
    inputs = [*(normal(2, 3, 8, seed=seed) for seed in range(3)), None, masks(3)["by key"]]
    proto, feeds = contrib_node("MultiHeadAttention", inputs, num_heads=2, outputs=4)
    proto.graph.output[3].type.tensor_type.elem_type = 1  # ONNX Runtime cannot infer it.
    assert_same(wb.load(proto).run(feeds)["y3"], run_in_ort(proto, feeds)["y3"])


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_inputs_mean_what_separate_ones_do(packed):
    """ONNX Runtime takes these on a GPU only."""
    qkv = [normal(2, 3, 8, seed=seed) for seed in range(3)]
    stack = np.stack([x.reshape(2, 3, 2, 4) for x in qkv[-packed:]], axis=3)
    proto, feeds = contrib_node("MultiHeadAttention", [*qkv[:-packed], stack], num_heads=2)
    expected = run_in_ort(*contrib_node("MultiHeadAttention", qkv, num_heads=2))["y0"]
    np.testing.assert_allclose(wb.load(proto).run(feeds)["y0"], expected, atol=1e-5)
    assert wb.load(proto).analyze().macs == 2 * 3 * 3 * 16


Q, K, V = (normal(1, 3, 32, seed=seed) for seed in range(3))
LENGTHS = [None, None, np.int32([2]), np.int32(3)]


@pytest.mark.parametrize(
    ("op_type", "inputs", "settings"),
    [
        ("MultiHeadAttention", [Q, K, V], {"num_heads": 2, "unidirectional": 1}),
        ("GroupQueryAttention", [Q, K, V, *LENGTHS], {"num_heads": 2, "kv_num_heads": 2}),
        (
            "Attention",
            [np.concatenate([Q, K, V], axis=-1), np.eye(96, dtype="f"), np.zeros(96, "f")],
            {"num_heads": 2, "unidirectional": 1},
        ),
        (
            "Attention",
            [Q, K, V],
            {"domain": "", "opset": 23, "q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1},
        ),
    ],
)
def test_the_probabilities_inside(op_type, inputs, settings):
    model = wb.load(contrib_node(op_type, inputs, **settings)[0])
    arrays = [None if x is None else np.asarray(x) for x in inputs]
    found = attention_probabilities(model.graph.nodes[0], arrays, model.program.opsets)
    q, k = (x.reshape(1, 3, 2, 16) for x in (Q, K))
    expected = np.tril(np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / 4))
    np.testing.assert_allclose(found, expected / expected.sum(-1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize("positions", [np.int64([3]), np.int64([[0, 5, 2], [1, 1, 7]])])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize(
    "attributes", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4, "num_heads": 2}]
)
def test_rotary_embedding(positions, shape, attributes):
    angles = normal(9, attributes.get("rotary_embedding_dim", 8) // 2)
    inputs = [normal(*shape), positions, np.cos(angles), np.sin(angles)]
    assert_agrees("RotaryEmbedding", inputs, **attributes)
