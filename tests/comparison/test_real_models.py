import numpy as np
import pytest

import workbench as wb
from tests.support.variants import blamed, relative_error, scaled

DENSE = "/encoder/layer.{}/output/dense/MatMul"


def tokens(length=32, padding=8):
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 20000, (1, length)),
        "attention_mask": (np.arange(length) < length - padding)[None].astype(np.int64),
        "token_type_ids": np.zeros((1, length), np.int64),
    }


@pytest.mark.parametrize(
    "node",
    [
        DENSE.format(3),
        "/encoder/layer.5/attention/self/key/Add",
        "/encoder/layer.0/attention/output/LayerNorm/Mul",
    ],
)
def test_a_weight_disturbed_by_one_percent_is_blamed_on_its_reader(minilm, node):
    (weight,) = (value for value in minilm.graph.node(node).inputs if value.tensor)
    assert blamed(wb.compare(minilm, scaled(minilm, **{weight.name: 1.01}), tokens())) == (
        node,
        node,
    )


@pytest.mark.parametrize("other", ["copy", "simplify", "to_float16", "onnxruntime"])
def test_honest_rounding_and_masks_are_no_divergence(minilm, other):
    diff = wb.compare(minilm, getattr(minilm, other, lambda: other)(), tokens())
    assert (diff.agrees, blamed(diff)) == (True, (None, None))
    assert diff.aligned > 450


def test_quantized_products_are_ranked_as_plain_numpy_ranks_them(minilm, minilm_int8):
    x, expected = tokens(128, padding=0), {}
    products = [n for n in minilm.graph.nodes if n.op_type == "MatMul" and n.inputs[1].tensor]
    clean = minilm.run(x, outputs=[node.inputs[0].name for node in products], backend="onnxruntime")
    for node in products:
        data, weight = clean[node.inputs[0].name], node.inputs[1]
        steps, scale, zero = (
            minilm_int8.graph.value(f"{weight.name}_{part}").tensor.numpy().astype(np.float32)
            for part in ("quantized", "scale", "zero_point")
        )
        low, high = min(data.min(), 0), max(data.max(), 0)
        step = (high - low) / 255
        shift = np.rint(-low / step)
        rounded = (np.clip(np.rint(data / step) + shift, 0, 255) - shift) * step
        exact = data @ weight.tensor.numpy()
        expected[node.name] = relative_error(rounded @ ((steps - zero) * scale), exact)

    diff = wb.compare(minilm, minilm_int8, x)
    table = diff.table().query("op == 'MatMul' and status == 'cause'")
    assert table.local_error.to_dict() == pytest.approx(expected, rel=1e-3)
    assert table.local_error.is_monotonic_decreasing
    assert (table.index[0], table.index[-1]) == (DENSE.format(1), DENSE.format(5))
    assert diff.aligned == diff.value_count
