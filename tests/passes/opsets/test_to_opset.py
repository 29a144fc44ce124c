import numpy as np
import pytest

import workbench as wb
from tests.support.files import adder
from tests.support.passes import assert_equivalent, operators, padded_tokens, parse

SCALES = "s = Constant<value = float[4] {1, 1, 2, 2}>()"
VECTOR = "v = Constant<value = float[3] {1, 2, 3}>()"


def around(body, opset):
    return parse(f"g (float[2, 3, 4, 5] x) => (float[?, ?, ?, ?] y) {{ {body} }}", opset)


@pytest.mark.parametrize(
    ("body", "start", "end"),
    [
        ("y = Softmax(x)", 11, 20),
        ("y = Softmax<axis = 3>(x)", 11, 20),
        ("y = Hardmax<axis = 2>(x)", 11, 13),
        ("y = Softmax(x)", 20, 11),
        ("y = LogSoftmax<axis = 1>(x)", 20, 11),
        ("y = Hardmax<axis = -2>(x)", 13, 12),
        (f'{SCALES}  y = Resize<mode = "linear">(x, s)', 10, 19),
        (f"{SCALES}  y = Upsample(x, s)", 9, 19),
        (f"{SCALES}  y = Resize(x, , s)", 19, 11),
        ("y = ReduceMean<axes = [1]>(x)", 11, 20),
        ("a = Constant<value_ints = [1]>()  y = ReduceSum(x, a)", 20, 11),
        ("y = Clip<min = 0.0>(x)", 7, 20),
        ("a, y = Split<axis = 3, num_outputs = 2>(x)", 18, 11),
        ("a, y = Split<axis = 2>(x)", 13, 18),
        ("s = Shape<start = 1, end = -1>(x)  n = ReduceProd(s)  c = Cast<to = 1>(n)"
         "  y = Add(x, c)", 20, 13),
        ("s = Shape(x)  y = Reshape<allowzero = 1>(x, s)", 20, 13),
        (f"{VECTOR}  y = BatchNormalization<training_mode = 0>(x, v, v, v, v)", 20, 11),
        ("t = Dropout(x)  y = Pow(t, x)", 20, 11),
        ("s = Constant<value_float = 0.1>()  q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s)",
         13, 11),
        ("y, mask = Dropout<ratio = 0.3>(x)", 9, 20),
        ("y = Gelu(x)", 20, 13),
        ("y = HardSwish(x)", 20, 11),
        ("s = Constant<value = float[5] {1, 2, 3, 4, 5}>()  y = LayerNormalization(x, s)", 20, 13),
    ],
)  # fmt: skip
def test_a_node_keeps_its_meaning(body, start, end):
    converted = around(body, start).to_opset(end)
    assert converted.opsets[""] == end
    assert_equivalent(converted, around(body, start))


def test_group_normalization_gets_a_scale_for_each_channel():
    text = """g (float[1, 4, 2] x) => (float[1, 4, 2] y) <float[2] s = {2, 3}> {
        y = GroupNormalization<num_groups = 2>(x, s, s) }"""
    (node,) = parse(text, opset=18).to_opset(21).graph.nodes
    assert node.inputs[1].tensor.numpy().tolist() == [2, 2, 3, 3]


def test_names_and_metadata_survive():
    model = around("[mean] y = ReduceMean<axes = [1]>(x)", 11)
    model.graph.node("mean").metadata["namespace"] = "pool"
    model.program.metadata["author"] = "me"
    converted = model.to_opset(18)
    assert converted.graph.node("mean").metadata == {"namespace": "pool"}
    assert converted.program.metadata == {"author": "me"}
    assert converted.changes == ("Changed the opset from 11 to 18.", "Rewrote nodes (1): 'mean'.")


def test_subgraphs_and_functions_are_converted():
    model = parse(
        """g (float[2, 3, 4] x, bool c) => (float[2, 3, 4] y) {
            y = If(c) <then_branch = p () => (float[2, 3, 4] a) { a = Softmax(x) },
                       else_branch = q () => (float[2, 3, 4] b) { b = my.F<at = 0>(x) }> }
        <domain: "my", opset_import: ["" : 11]> F <at> (v) => (r) {
            r = Softmax<axis: int = @at>(v) }""",
        opset=11,
    )
    for flag in (True, False):
        feeds = {**model.sample_inputs(), "c": np.array(flag)}
        assert_equivalent(model.to_opset(20), model, feeds)


def test_weights_are_shared():
    model = wb.load(adder())
    assert model.to_opset(11).graph.value("b").tensor is model.graph.value("b").tensor


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[t] y = Trilu(x)", "Trilu 't' to opset 11.*came with opset 14.*as far as opset 14"),
        ("s = Constant<value_ints = [0, 1, 1, 1]>()  y = Reshape<allowzero = 1>(x, s)", "zero"),
        (f"n = Neg(x)  {SCALES}  [r] y = Resize<antialias = 1>(n, , s)", "Resize 'r'"),
    ],
)
def test_what_an_opset_cannot_express_is_named(body, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        around(body, 20).to_opset(11)


@pytest.mark.parametrize("version", [0, 1000, "20", 20.5])
def test_a_version_that_does_not_exist_is_refused(version):
    with pytest.raises(wb.WorkbenchError, match="Give a number from 7"):
        around("y = Neg(x)", 20).to_opset(version)


def test_minilm_gives_the_same_outputs_at_opset_20(minilm):
    converted = minilm.to_opset(20)
    assert operators(converted).count("Softmax") == 6
    assert_equivalent(converted, minilm, padded_tokens(16))
