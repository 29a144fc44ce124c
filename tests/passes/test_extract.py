import numpy as np
import onnx
import pytest

import workbench as wb
from tests.support.oracle import assert_same, run_in_ort
from tests.support.passes import operators, padded_tokens, parse

MODEL = """g (float[N, 2] x, float[N, 2] mask) => (float[N, 2] y, float[N, 2] other)
    <float[2] w = {1, 2}, float[2] unrelated = {3, 4}> {
    ["/a/Constant"] k = Constant<value_float = 3.0>()
    ["/a/Mul"] h = Mul(x, k)
    ["/mask/Neg"] m = Neg(mask)
    ["/b/Add"] t = Add(h, m)
    ["/b/Mul"] u = Mul(t, k)
    ["/b/Sub"] v = Sub(u, w)
    ["/c/Relu"] y = Relu(v)
    ["/c/Add"] other = Add(mask, unrelated)
}"""


def boundary(model):
    return model.input_names, model.output_names


def test_a_layer_gets_its_boundary_and_copies_of_the_constants_it_reads():
    model = parse(MODEL)
    piece = model.extract("/b")
    assert boundary(piece) == (["h", "m"], ["v"])
    assert [str(value.type) for value in piece.graph.inputs] == ["float32[N,2]"] * 2
    assert operators(piece) == ["Constant", "Add", "Mul", "Sub"]
    assert [value.tensor for value in piece.graph.initializers] == [model.graph.value("w").tensor]
    assert piece.changes[0] == "Kept 4 of the model's 8 nodes."


def test_a_constant_that_others_read_is_no_output():
    assert boundary(parse(MODEL).extract("/a")) == (["x"], ["h"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"inputs": ["h"], "outputs": ["v"]}, (["h", "mask"], ["v"])),
        ({"outputs": ["t", "h"]}, (["x", "mask"], ["t", "h"])),
        ({"inputs": "u"}, (["u"], ["y"])),
        ({"inputs": ["w", "u"], "outputs": "v"}, (["w", "u"], ["v"])),
    ],
)
def test_the_rest_of_a_boundary_is_found(arguments, expected):
    piece = parse(MODEL).extract(**arguments)
    assert boundary(piece) == expected
    onnx.checker.check_model(piece.to_onnx(), full_check=True)


def test_one_output_of_a_node_can_be_cut():
    model = parse("""g (float[2] x) => (float[1] y) {
        a, b = Split<num_outputs = 2>(x)  y = Sub(a, b) }""")
    proto = model.extract(inputs=["a"]).to_onnx()
    assert run_in_ort(proto, {"a": np.float32([9]), "x": np.float32([1, 2])})["y"] == 7


BRANCHES = """g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
    h = Neg(x)
    y = If(c) <then_branch = p () => (a) { t = Mul(h, w)  a = Relu(t) },
               else_branch = q () => (b) { b = Abs(x) }> }"""


def test_values_that_only_a_subgraph_reads_are_part_of_the_boundary():
    piece = parse(BRANCHES).extract(inputs=["h"])
    assert boundary(piece) == (["h", "x", "c"], ["y"])
    onnx.checker.check_model(piece.to_onnx(), full_check=True)


def test_a_part_of_a_subgraph_can_be_extracted():
    proto = parse(BRANCHES).extract(outputs=["t"]).to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    assert run_in_ort(proto, {"h": np.float32([3, 4])})["t"].tolist() == [3, 8]


def test_the_sound_part_of_an_invalid_model_can_be_extracted():
    model = parse("g (float[2] x) => (float[2] y) { h = Neg(x)  y = Add(h, lost) }")
    assert operators(model.extract(outputs=["h"])) == ["Neg"]
    with pytest.raises(wb.WorkbenchError, match="Nothing produces 'lost'"):
        model.extract(outputs=["y"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say what to extract"),
        ({"layer": "/", "outputs": ["y"]}, "either a layer"),
        ({"layer": "/nope"}, "no layer named '/nope'"),
        ({"outputs": ["nope"]}, "no value named 'nope'"),
        ({"outputs": []}, "at least one value"),
        ({"inputs": ["t"], "outputs": ["y"]}, "across the edge of a subgraph"),
    ],
)
def test_a_bad_boundary_is_refused(arguments, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        parse(BRANCHES).extract(**arguments)


def test_a_layer_of_minilm_gives_the_values_of_the_whole(minilm, tmp_path):
    piece = minilm.extract("/encoder/layer.3")
    piece.save(tmp_path / "layer.onnx")
    onnx.checker.check_model(tmp_path / "layer.onnx", full_check=True)
    assert len(piece.input_names) == 2  # The hidden state and the attention mask.
    whole = minilm.to_onnx()
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in piece.output_names)
    feeds = padded_tokens(16)
    expected = run_in_ort(whole, feeds)
    actual = run_in_ort(onnx.load(tmp_path / "layer.onnx"), minilm.inputs_for(piece, feeds))
    (name,) = actual
    assert_same(actual[name], expected[name], atol=1e-4)
