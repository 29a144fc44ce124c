"""Every pass keeps the outputs of random graphs, as ONNX Runtime computes them."""

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.oracle import assert_same, run_in_ort
from tests.support.random_graphs import random_models

PASSES = {
    "simplify": lambda model: model.simplify(),
    "pin": lambda model: model.pin({"batch": 2}),
    "pin and simplify": lambda model: model.pin({"batch": 2}).simplify(),
    "to_float16": lambda model: model.to_float16(),
    "to_float16 in part": lambda model: model.to_float16(keep=["Add", "Conv", "Loop"]),
    "down to opset 11": lambda model: model.to_opset(11),
    "down and up": lambda model: model.to_opset(12).to_opset(20),
}


@pytest.mark.parametrize("name", PASSES)
@settings(max_examples=25)
@given(case=random_models())
def test_a_pass_keeps_the_outputs_and_leaves_its_argument_alone(name, case):
    model, feeds = case
    before = model.to_onnx()
    after = PASSES[name](model).to_onnx()
    assert model.to_onnx() == before
    onnx.checker.check_model(after, full_check=True)
    expected, actual = run_in_ort(before, feeds), run_in_ort(after, feeds)
    assert list(actual) == list(expected)
    tolerance = 1e-2 if "float16" in name else 1e-5
    for output in expected:
        assert_same(actual[output], expected[output], rtol=tolerance, atol=tolerance)


@settings(max_examples=25)
@given(case=random_models())
def test_simplifying_twice_changes_nothing_more(case):
    assert case[0].simplify().simplify().changes == ()


@settings(max_examples=40)
@given(case=random_models(), data=st.data())
def test_a_part_gives_the_values_of_the_whole(case, data):
    model, feeds = case
    cut = data.draw(st.sampled_from([node.outputs[0].name for node in model.graph.nodes]))
    piece = model.extract(inputs=[cut], outputs=model.output_names)
    onnx.checker.check_model(piece.to_onnx(), full_check=True)
    actual = run_in_ort(piece.to_onnx(), model.inputs_for(piece, feeds))
    for output, expected in run_in_ort(model.to_onnx(), feeds).items():
        assert_same(actual[output], expected)
