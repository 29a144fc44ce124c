"""The loops for one token of a decoder, against ONNX Runtime's own operators."""

import numpy as np
import pytest

import workbench as wb
from tests.support.contrib import codes, contrib_node, normal, without_onnxruntime
from tests.support.cpu import PORTABLE, poisoned, scattered, uses_loops
from tests.support.oracle import assert_same, run_in_ort

HEADS = {"num_heads": 12, "kv_num_heads": 4}
SIZE, WIDTH = 48, 576


def check(op_type, inputs, skipped=(), **settings):
    proto, feeds = contrib_node(op_type, inputs, **settings)
    for slot in sorted(skipped, reverse=True):
        proto.graph.node[0].output[slot] = ""
        del proto.graph.output[slot]
    expected, model = run_in_ort(proto, feeds), wb.load(proto)
    with without_onnxruntime(), uses_loops():
        runs = [model.run(feeds), model.run({k: scattered(x, "spaced") for k, x in feeds.items()})]
    for name, wanted in expected.items():
        for actual in runs:
            assert_same(actual[name], wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


def step(lengths, held=None, packed=False, pairs=SIZE // 2):
    """`lengths` count the new token."""
    batch, held = len(lengths), max(lengths) - 1 if held is None else held
    qkv = [normal(batch, 1, heads * SIZE, seed=i) for i, heads in enumerate((12, 4, 4))]
    qkv = [np.concatenate(qkv, axis=-1), None, None] if packed else qkv
    caches = [normal(batch, 4, held, SIZE, seed=seed) for seed in (3, 4)]
    angles = normal(40, pairs)
    sizes = np.int32(lengths) - 1, np.int32(max(lengths))
    return [*qkv, *caches, *sizes, np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize(
    "inputs",
    [step([1]), step([38]), step([19, 3], packed=True), step([5, 7], held=20), step([9], pairs=8)],
    ids=["first", "long", "ragged and packed", "fixed capacity", "partly rotated"],
)
@pytest.mark.parametrize(
    "attributes",
    [
        {"scale": 0.3},
        {"do_rotary": 1, "local_window_size": 4},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
)
def test_attention_of_one_token(inputs, attributes):
    inputs = inputs if "do_rotary" in attributes else inputs[:7]
    check("GroupQueryAttention", inputs, outputs=3, **HEADS, **attributes)


@pytest.mark.parametrize("slot", range(5))
def test_nan_and_infinity_land_where_the_portable_attention_puts_them(slot):
    inputs = step([9, 6])
    inputs[slot] = poisoned(inputs[slot])
    proto, feeds = contrib_node("GroupQueryAttention", inputs, outputs=3, do_rotary=1, **HEADS)
    model = wb.load(proto)
    with uses_loops():
        actual = model.run(feeds)
    for name, expected in model.run(feeds, backend=PORTABLE).items():
        assert_same(actual[name], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        (step([6], held=2), "needs 5 earlier tokens"),
        (step([41]), "position index 40"),
        (step([6], pairs=25), "cannot rotate 50"),
        ([*step([6])[:5], np.int32([6]), *step([6])[6:]], "needs seqlens_k"),
        ([*step([6])[:5], np.int32([-1]), *step([6])[6:]], "needs seqlens_k"),
        ([*step([6])[:2], normal(1, 1, SIZE), *step([6])[3:]], "a value"),
    ],
)
def test_what_would_be_read_out_of_bounds_is_an_error(inputs, reason):
    proto, feeds = contrib_node("GroupQueryAttention", inputs, do_rotary=1, **HEADS)
    with without_onnxruntime(), pytest.raises(wb.WorkbenchError, match=reason):
        wb.load(proto).run(feeds)


@pytest.mark.parametrize("shape", [(2, 1, WIDTH), (1, 70, WIDTH)])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_norms_with_their_residual(shape, rows):
    x, skip = normal(*shape), normal(*shape, seed=1)
    vectors = [normal(WIDTH, seed=seed) for seed in range(rows)]
    check("SkipLayerNormalization", [x, skip, *vectors], [1, 2], outputs=4, epsilon=0.1)
    check("SkipSimplifiedLayerNormalization", [x, skip, *vectors[:2]], [1, 2], outputs=4)
    check("SimplifiedLayerNormalization", [x, vectors[0]], domain="")


def test_a_norm_gives_its_statistics_when_the_node_has_them():
    x = normal(1, 1, WIDTH)
    proto, feeds = contrib_node("SkipLayerNormalization", [x, x, normal(WIDTH)], outputs=3)
    _, mean, inverse = wb.load(proto).run(feeds).values()
    assert (mean.item(), inverse.item()) == pytest.approx((2 * x.mean(), 0.5 / x.std()), rel=1e-4)


@pytest.mark.parametrize("block_size", [16, 32, 128])
@pytest.mark.parametrize(("rows", "depth"), [(1, 256), (3, 301)])
@pytest.mark.parametrize("has_extras", [False, True])
def test_a_few_rows_times_weights_of_four_bits(block_size, rows, depth, has_extras):
    columns, blocks = 517, -(-depth // block_size)
    weights = codes(columns, blocks, block_size // 2), normal(columns, blocks)
    extras = [codes(columns, -(-blocks // 2)), None, normal(columns)] * has_extras
    inputs = [normal(1, rows, depth), *weights, *extras]
    check("MatMulNBits", inputs, K=depth, N=columns, bits=4, block_size=block_size)
