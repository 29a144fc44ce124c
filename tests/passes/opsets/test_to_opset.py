import numpy as np
import pytest

import workbench as wb
from tests.support.files import adder
from tests.support.oracle import run_in_ort
from tests.support.passes import assert_equivalent, operators, padded_tokens, parse

SCALES = "s = Constant<value = float[4] {1, 1, 2, 2}>()"
VECTOR = "v = Constant<value = float[3] {1, 2, 3}>()"
SYMMETRIC = 'coordinate_transformation_mode = "half_pixel_symmetric"'
ASYMMETRIC = 'coordinate_transformation_mode = "asymmetric"'
BOXES = "r = Constant<value = float[1, 4] {0, 1, 3, 3}>()  b = Constant<value = int64[1] {1}>()"


def scales(*numbers):
    return f"s = Constant<value = float[{len(numbers)}] {{{', '.join(map(str, numbers))}}}>()"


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
        *[(f"{scales(1, 1, *pair)}  y = Resize(x, s)", 10, 13)
          for pair in ((0.6, 0.7), (0.6, 1.5), (1, 1.5))],
        (f"{scales(1, 1, 0.6, 1.5)}  m = ReduceMax<keepdims = 0>(x)  z = Sub(m, m)  t = Add(s, z)"
         "  y = Resize(x, t)", 10, 13),
        (f'{SCALES}  e = Constant<value = float[0] {{}}>()  y = Resize<nearest_mode = "floor",'
         ' coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, e, s)', 11, 13),
        (f'{SCALES}  y = Resize<mode = "linear", {SYMMETRIC}>(x, , s)', 19, 18),
        (f"{scales(2, 0.6)}  y = Resize<axes = [3, 2]>(x, , s)", 18, 13),
        ("s = Constant<value_ints = [7, 3]>()  y = Resize<axes = [3, 2]>(x, , , s)", 18, 13),
        (f'{SCALES}  y = Resize<nearest_mode = "floor", {ASYMMETRIC}>(x, , s)', 13, 7),
        *[(f'g = Constant<value = float[2, 1, 1, 2] {{0.1, -0.3, 0.7, 0.2}}>()'
           f'  y = GridSample<mode = "{mode}">(x, g)', *opsets)
          for mode, opsets in (("linear", (20, 16)), ("cubic", (20, 16)), ("bicubic", (16, 20)))],
        (f"{BOXES}  y = RoiAlign(x, r, b)", 13, 16),
        (f'{BOXES}  y = RoiAlign<coordinate_transformation_mode = "output_half_pixel">(x, r, b)',
         16, 10),
        ("p = Constant<value_ints = [1, 0, 2, 1]>()  a = Constant<value_ints = [-1, 1]>()"
         "  y = Pad(x, p, , a)", 18, 7),
        ("a = Constant<value_ints = [2]>()  b = Neg(a)  y = ReduceMax(x, b)", 18, 9),
        (f"{VECTOR}  y = GroupNormalization<num_groups = 1>(x, v, v)", 21, 11),
        ("s = Constant<value = float[5] {1, 2, 3, 4, 5}>()  y = RMSNormalization<axis = 2>(x, s)",
         23, 9),
        ("s = Constant<value = float[5] {1, 2, 3, 4, 5}>()  n, m, i = LayerNormalization(x, s, s)"
         "  y = Sum(n, m, i)", 17, 11),
        *[(f"i = Cast<to = 7>(x)  z = Sub(i, i)  y = {name}<axis = 3>(x, z, x)", *opsets)
          for name, opsets in (("Scatter", (9, 13)), ("ScatterElements", (13, 9)))],
        ("i = Constant<value_ints = [-1]>()  y = Gather<axis = -1>(x, i)", 13, 9),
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


@pytest.mark.parametrize(
    ("node", "axes"),
    [
        ("LayerNormalization(x, ones)", 2),
        ("GroupNormalization<num_groups = 1>(x, one, zero)", (1, 2)),
    ],
)
def test_an_expanded_norm_does_not_cancel_when_the_mean_is_large(node, axes):
    model = parse(f"""g (float[3, 1, 64] x) => (float[3, 1, 64] y)
        <float[1] ones = {{1}}, float[1] one = {{1}}, float[1] zero = {{0}}> {{ y = {node} }}""")
    x = np.random.default_rng(0).normal(1000, 0.1, (3, 1, 64)).astype(np.float32)
    centred = x - x.mean(axes, np.float64, keepdims=True)
    expected = centred / np.sqrt(centred.var(axes, keepdims=True) + 1e-5)
    np.testing.assert_allclose(model.to_opset(13).run(x)["y"], expected, atol=5e-3)


def test_a_norm_of_float16_is_expanded_in_float32():
    model = parse("""g (float16[2] x, float16[2] s) => (float16[2] y) {
        y = RMSNormalization(x, s) }""", opset=23)  # fmt: skip
    feeds = {"x": np.float16([-1000, 1000]), "s": np.float16([1, 2])}
    assert model.to_opset(13).run(feeds)["y"].tolist() == [-1, 2]


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_the_bounds_of_clip_and_the_value_of_pad_take_the_type_of_the_data(dtype):
    text = f"""g ({dtype}[2] x) => ({dtype}[3] y) {{
        c = Clip<min = 0.0, max = 6.0>(x)  y = Pad<pads = [1, 0], value = 0.5>(c) }}"""
    proto = parse(text, opset=10).to_opset(13).to_onnx()
    x = np.array([-1, 8], dtype)
    assert run_in_ort(proto, {"x": x})["y"].tolist() == [0.5, 0, 6]


@pytest.mark.parametrize(("start", "end", "last"), [(9, 13, 0), (13, 9, 1)])
def test_a_negative_index_of_one_hot_keeps_the_meaning_that_it_had(start, end, last):
    text = """g (int64[2] x) => (float[2, 2] y) <int64 depth = {2}, float[2] v = {0, 1}> {
        y = OneHot(x, depth, v) }"""
    converted = parse(text, start).to_opset(end)
    assert converted.run(np.int64([0, -1]))["y"].tolist() == [[1, 0], [0, last]]


def test_the_domain_may_be_spelled_out():
    proto = around("y = ReduceMean<axes = [1]>(x)", 11).to_onnx()
    proto.opset_import[0].domain = proto.graph.node[0].domain = "ai.onnx"
    assert_equivalent(wb.load(proto).to_opset(18), around("y = ReduceMean<axes = [1]>(x)", 11))


def test_the_earliest_opsets_go_up():
    text = """g (float[1, 2, 1] x) => (double[1, 2, 2] y) <float[2] w = {10, 20}> {
        a = Add<broadcast = 1, axis = 1, consumed_inputs = [0]>(x, w)
        p = Pad<paddings = [0, 0, 1, 0, 0, 0]>(a)  y = Cast<to = "DOUBLE">(p) }"""
    proto = parse(text, opset=1).to_opset(13).to_onnx()
    y = run_in_ort(proto, {"x": np.float32([[[1], [2]]])})["y"]
    assert y.tolist() == [[[0, 11], [0, 22]]]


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
        (f"{scales(1, 1, 1, 1.5)}  y = Resize<{SYMMETRIC}>(x, , s)", "half_pixel_symmetric"),
        (
            'p = Constant<value_ints = [0, 0, 0, 1, 0, 0, 0, 1]>()  y = Pad<mode = "wrap">(x, p)',
            "wrap",
        ),
        ('i = Cast<to = 7>(x)  y = ScatterElements<reduction = "max">(x, i, x)', "'max'.*opset 18"),
        (f"{BOXES}  y = RoiAlign(x, r, b)", "half_pixel"),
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
