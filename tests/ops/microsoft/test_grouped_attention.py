import numpy as np
import pytest

import workbench as wb
from tests.support.contrib import assert_agrees, contrib_node, normal, without_onnxruntime

HEADS = {"num_heads": 4, "kv_num_heads": 2}


def step(past, new, lengths=None, *, held=None, packed=False, dtype="float32"):
    """The first seven inputs. `lengths` count the new tokens; `held` is the cache's capacity."""
    lengths = np.int32(lengths or [past + new])
    batch, held = len(lengths), past if held is None else held
    qkv = [normal(batch, new, w, dtype=dtype, seed=i) for i, w in enumerate((64, 32, 32))]
    if packed:
        qkv = [np.concatenate(qkv, axis=-1), None, None]
    caches = [normal(batch, 2, held, 16, dtype=dtype, seed=seed) for seed in (3, 4)]
    return [*qkv, *caches, lengths - 1, np.int32(past + new)]


def tables(width=8, dtype="float32"):
    angles = normal(12, width)
    return [np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)]


def check(inputs, **settings):
    assert_agrees("GroupQueryAttention", inputs, **{"outputs": 3, **HEADS, **settings})


STEPS = [(0, 5), (0, 1), (5, 1), (4, 3), (5, 1, [6, 3]), (0, 5, [5, 5])]


@pytest.mark.parametrize("lengths", STEPS)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"scale": 0.4, "softcap": 1.5},
        {"local_window_size": 2},
        {"smooth_softmax": 1},
        {"causal": 0},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
)
def test_attributes(lengths, attributes):
    check([*step(*lengths), *(tables() if "do_rotary" in attributes else [])], **attributes)


@pytest.mark.parametrize("lengths", STEPS)
def test_packed_inputs_with_the_optional_ones_skipped(lengths):
    check([*step(*lengths, packed=True), *tables(), *[None] * 5], do_rotary=1)


@pytest.mark.parametrize(("past", "new"), [(0, 5), (5, 1), (4, 3)])
def test_positions_bias_and_sinks(past, new):
    positions = np.arange(new)[None] + 2
    extras = [positions, normal(1, 4, new, past + new), normal(4)]
    check([*step(past, new), *tables(), *extras], do_rotary=1, softcap=2.0)


def test_a_prompt_counts_on_from_its_first_position():
    check([*step(0, 3, [3, 3]), *tables(), np.int64([[4, 1, 7], [2, 2, 0]])], do_rotary=1)


def test_a_prompt_padded_on_the_right():
    check([*step(0, 5, [5, 2]), *tables()], do_rotary=1)


@pytest.mark.parametrize("lengths", [(0, 3), (4, 1), (4, 1, [5, 2])])
def test_a_cache_of_fixed_capacity(lengths):
    check(step(*lengths, held=9))


def test_no_past():
    inputs = step(0, 4)
    check([*inputs[:3], None, None, *inputs[5:]])


def test_only_part_of_a_head_is_rotated():
    inputs = [normal(1, 3, 128), None, None, None, None, np.int32([2]), np.int32(3), *tables()]
    check(inputs, do_rotary=1, num_heads=2, kv_num_heads=1)


def test_float16():
    inputs = [*step(5, 1, dtype="float16"), *tables(dtype="float16")]
    check(inputs, do_rotary=1, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        (step(5, 1, [9]), r"seqlens_k.*from 0 to 5, but got \[8\]"),
        (step(5, 1, held=2), r"needs 5 earlier tokens.*float32\[1,2,2,16\]"),
        (step(12, 1), "position index 12, which is out of range for 12"),
    ],
)
def test_lengths_that_do_not_fit_are_named(inputs, reason):
    proto, feeds = contrib_node("GroupQueryAttention", [*inputs, *tables()], do_rotary=1, **HEADS)
    with without_onnxruntime(), pytest.raises(wb.WorkbenchError, match=reason):
        wb.load(proto).run(feeds)


def test_shapes_and_macs_are_formulas():
    model = wb.parse("""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[B,S,128] x, float[B,2,P,D] k, int64[B,"P + S"] mask, int32[B] n) => (y, keys) {
            size = Shape<start=1>(mask)
            total = Cast<to=6>(size)
            y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
                x, "", "", k, k, n, total)
        }""")
    report = model.analyze()
    assert report.unknowns == ()
    assert list(map(str, report.shape("keys"))) == ["B", "2", "P + S", "16"]
    assert report.macs.subs({"B": 3, "S": 2, "P": 5}) == 3 * 4 * 2 * 7 * (16 + 16)
