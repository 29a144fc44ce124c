import numpy as np
import onnxruntime
import pytest

import workbench as wb
from tests.support.narrowing import static
from tests.support.residual import residual_network
from workbench.comparison import saturation

X = {"x": np.full((16, 16), 255, np.uint8)}


def product(weight, dtype=np.int8):
    graph = wb.Graph()
    x = graph.add_input("x", "uint8", (16, 16))
    w = graph.add_initializer("w", np.full((16, 16), weight, dtype))
    graph.add_output(graph.add_node("MatMulInteger", [x, w], outputs=["y"]).outputs[0])
    return wb.Model(graph)


def is_noted(result):
    return any("saturate" in note for note in result.notes)


@pytest.fixture
def saturating(monkeypatch):
    monkeypatch.setattr(saturation, "saturates", lambda engine: True)


@pytest.mark.parametrize("weight", [127, 65, 64, -64, -65, -128])
def test_the_note_comes_just_when_this_processor_gets_the_product_wrong(weight):
    model = product(weight)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    is_wrong = (session.run(None, X)[0] != 16 * 255 * weight).any()
    assert is_noted(wb.compare(model, "onnxruntime", X)) == is_wrong


@pytest.mark.parametrize(
    ("weight", "dtype", "backend", "expected"),
    [
        (127, np.int8, "onnxruntime", True),
        (-128, np.int8, "onnxruntime", True),
        (64, np.int8, "onnxruntime", False),
        (200, np.uint8, "onnxruntime", False),
        (127, np.int8, "numpy", False),
    ],
)
def test_it_takes_large_signed_weights_in_onnxruntime(saturating, weight, dtype, backend, expected):
    diff = wb.compare(product(1, dtype), product(weight, dtype), X, backend=backend)
    assert is_noted(diff) == expected


def test_sides_that_agree_have_no_note(saturating):
    model = product(127)
    assert not is_noted(wb.compare(model, "onnxruntime", {"x": np.ones((16, 16), np.uint8)}))


@pytest.mark.parametrize("reduce_range", [False, True])
def test_mend_says_that_its_errors_belong_to_this_processor(saturating, reduce_range):
    model = residual_network()
    feeds = [model.sample_inputs()]
    fix = wb.mend(model, static(model, feeds, reduce_range=reduce_range), feeds, error=0.9)
    assert is_noted(fix) != reduce_range
    assert any("exact products" in note for note in fix.notes) != reduce_range
