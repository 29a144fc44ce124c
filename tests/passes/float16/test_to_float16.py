import numpy as np
import onnx
import pytest

import workbench as wb
from tests.support.oracle import assert_same, relative_error, run_in_ort
from tests.support.passes import assert_equivalent, operators, padded_tokens, parse

MODEL = """g (float[2] x) => (float[2] y) <float[2] w = {0.1, 0.2}> {
    ["/a/Mul"] t = Mul(x, w)  ["/b/Exp"] u = Exp(t)  ["/b/Add"] v = Add(u, w)
    ["/c/Neg"] y = Neg(v) }"""


def dtypes(model, names):
    values = model.run(model.sample_inputs(), outputs=list(names))
    return [value.dtype.name for value in values.values()]


def test_the_inside_is_float16_under_its_old_names_and_the_outside_is_not():
    half = parse(MODEL).to_float16()
    assert operators(half) == ["Cast", "Mul", "Exp", "Add", "Neg", "Cast"]
    assert dtypes(half, "xwtuvy") == ["float32", *["float16"] * 4, "float32"]
    assert_equivalent(half, parse(MODEL), tolerance=2e-3)


def test_inputs_and_outputs_can_be_converted_too():
    half = parse(MODEL).to_float16(keep_io=False)
    assert operators(half) == operators(parse(MODEL))
    assert dtypes(half, "xy") == ["float16", "float16"]
    onnx.checker.check_model(half.to_onnx(), full_check=True)


@pytest.mark.parametrize(
    "keep", [["/b"], "/b", ["Exp", "Add", "Softmax"], ["/b/Exp", "/b/Add"], None]
)
def test_nodes_are_kept_by_layer_operator_name_or_identity(keep):
    model = parse(MODEL)
    half = model.to_float16(keep=keep or model.graph.nodes[1:3])
    assert dtypes(half, "tuv") == ["float16", "float32", "float32"]
    assert half.graph.node("/b/Add").inputs[1].tensor is model.graph.value("w").tensor
    assert_equivalent(half, model, tolerance=2e-3)


def test_a_misspelt_name_to_keep_is_refused():
    with pytest.raises(wb.WorkbenchError, match="no node, layer or operator type named 'Expp'"):
        parse(MODEL).to_float16(keep=["Expp"])


def test_constants_out_of_range_are_clamped_and_reported():
    model = parse("""g (float[4] x) => (float[4] y) <float[4] w = {-3e38, 1e-12, 0, -inf}> {
        y = Add(x, w) }""")
    half = model.to_float16()
    assert half.graph.value("w").tensor.numpy().tolist() == [-65504, 2**-24, 0, -np.inf]
    assert any("Clamped" in change and "'w'" in change for change in half.changes)


@pytest.mark.parametrize(
    "body",
    [
        "s = Constant<value_floats = [1.0, 2.0]>()  y = Resize(x, , s)",
        "s = Shape(x)  c = ConstantOfShape(s)  y = Add(x, c)",
        "i = ArgMax(x)  f = Cast<to = 1>(i)  y = Add(x, f)",
        "i = ArgMax(x)  f = CastLike(i, x)  y = Add(x, f)",
        "q, s, z = DynamicQuantizeLinear(x)  d = DequantizeLinear(q, s, z)  y = Add(x, d)",
        "n = Neg(x)  s = SequenceConstruct(x, n)  y = ConcatFromSequence<axis = 0>(s)",
        "s = Constant<value_floats = [1.0, 2.0]>()  n, m = LayerNormalization(x, s)  y = Add(n, m)",
    ],
)
def test_operators_with_fixed_types_get_them(body):
    model = parse(f"g (float[2, 2] x) => (float[?, ?] y) {{ {body} }}")
    assert_equivalent(model.to_float16(), model, tolerance=5e-3)


def test_the_sums_of_a_quantized_product_do_not_overflow():
    model = parse("""g (uint8[1, 2] x) => (float[1, 1] y)
        <uint8[2, 1] w = {255, 255}, float scale = {0.001}> {
        sums = MatMulInteger(x, w)  wide = Cast<to = 1>(sums)  y = Mul(wide, scale) }""")
    assert model.to_float16().run({"x": np.uint8([[200, 200]])})["y"] == pytest.approx(102)


def test_arithmetic_on_sizes_stays_exact():
    model = parse("""g (float[N] x) => (int64[1] y) {
        s = Shape(x)  f = Cast<to = 1>(s)  r = Floor(f)  y = Cast<to = 7>(r) }""")
    assert model.to_float16().run({"x": np.zeros(4097, np.float32)})["y"] == 4097


@pytest.mark.parametrize(
    "body",
    [
        "s = Concat<axis = 0>(one, ratio)  y = Resize(x, , s)",
        "s = Shape(x)  f = Cast<to = 1>(s)  m = Mul(f, factors)  n = Cast<to = 7>(m)"
        "  y = Resize(x, , , n)",
        "s = Size(x)  p = Range(zero, s, step)  f = Cast<to = 1>(p)  a = Mul(f, ratio)  c = Cos(a)"
        "  y = Add(x, c)",
        "m = Mul(x, big)  i = Cast<to = 7>(m)  y = Gather<axis = 1>(x, i)",
        "m = Mul(x, big)  y = Sin(m)",
        "s = Size(x)  f = Cast<to = 1>(s)  q = Mul(f, f)  m = Mul(x, big)  y = Div(m, q)",
        "m = Mul(x, big)  y = Div(m, huge)",
        "m = Mul(x, big)  i = If(yes) <then_branch = p () => (a) { a = Identity(m) },"
        " else_branch = q () => (b) { b = Neg(m) }>  r = Floor(i)  y = Mod<fmod = 1>(r, two)",
    ],
)
def test_sizes_positions_and_indices_are_not_rounded(body):
    model = parse(f"""g (float[1, N] x) => (float[] y) <float[1] one = {{1}}, float two = {{2}},
        float[1] ratio = {{0.4}}, float[2] factors = {{1, 2}}, int64 zero = {{0}},
        int64 step = {{1}}, float big = {{4000}}, float huge = {{1e6}}, bool yes = {{1}}>
        {{ {body} }}""")
    x = np.random.default_rng(0).uniform(0.1, 1, (1, 4105)).astype(np.float32)
    expected = run_in_ort(model.to_onnx(), {"x": x})["y"]
    scale = np.abs(expected).max()
    assert_same(model.to_float16().run(x)["y"], expected, rtol=0, atol=2e-3 * scale)


def test_a_network_is_converted_though_its_result_becomes_an_index():
    model = parse("""g (float[1, 2] x) => (int64[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
        t = MatMul(x, w)  u = Relu(t)  y = Cast<to = 7>(u) }""")
    assert dtypes(model.to_float16(), "wtu") == ["float16"] * 3


@pytest.mark.parametrize("keep", [[], ["Mul", "Add", "ConstantOfShape"]])
@pytest.mark.parametrize(
    "body",
    [
        "b = Mul(padding, lowest)  s = Add(x, b)",
        "c = Cast<to = 1>(wide)  b = Mul(padding, c)  t = Add(x, b)  s = Add(t, b)",
        "r = Reshape(lowest, flat)  p = Cast<to = 9>(padding)  s = Where(p, r, x)",
        "n = Shape(x)  f = ConstantOfShape<value = float[1] {-1e30}>(n)  b = Mul(f, padding)"
        "  s = Add(x, b)",
        "i = Cast<to = 7>(padding)  f = Cast<to = 1>(i)  b = Mul(f, lowest)  s = Add(x, b)",
        "b = If(yes) <then_branch = p () => (m) { m = Mul(padding, lowest) },"
        " else_branch = q () => (n) { n = Neg(padding) }>  s = Add(x, b)",
    ],
)
def test_a_mask_leaves_room_for_the_scores(body, keep):
    model = parse(f"""g (float[2, 2] x, float[2, 2] padding) => (float[2, 2] y)
        <float lowest = {{-3.4e38}}, double wide = {{-1e30}}, int64[1] flat = {{1}},
        bool yes = {{1}}> {{ {body}  y = Softmax(s) }}""")
    feeds = {"x": np.full((2, 2), -40, np.float32), "padding": np.float32([[0, 1], [1, 1]])}
    assert model.to_float16(keep=keep).run(feeds)["y"].tolist() == [[1, 0], [0.5, 0.5]]


@pytest.mark.parametrize("keep", [[], ["Add"]])
@pytest.mark.parametrize(
    "body",
    [
        "e = Cast<to = 1>(tiny)  d = Add(x, e)",
        "e = Mul(tiny, tiny)  v = Add(x, e)  d = Sqrt(v)",
        "e = CastLike(tiny, x)  d = Max(x, e)",
        "i = Cast<to = 7>(x)  count = Cast<to = 1>(i)  d = Clip(count, tiny)",
    ],
)
def test_an_epsilon_still_keeps_a_divisor_from_zero(body, keep):
    model = parse(f"""g (float[1] x) => (float[1] y) <float tiny = {{1e-12}}> {{
        {body}  y = Div(x, d) }}""")
    assert model.to_float16(keep=keep).run(np.float32([0]))["y"].tolist() == [0]


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("n = RandomNormal<shape = [2], scale = 1e-6>()  y = Add(x, n)", 17),
        ("n = RandomUniformLike<high = 1e-6>(x)  y = Add(x, n)", 17),
        ('i = Constant<value = int64[2, 1] {1, 1}>()'
         '  y = ScatterND<reduction = "add">(x, i, x)', 17),
        ("s = Shape(x)  t = Reshape(x, s)  y = MatMul(t, x)", 5),
    ],
)  # fmt: skip
def test_onnx_runtime_still_runs_the_model(body, opset):
    model = parse(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}", opset)
    assert_equivalent(model.to_float16(), model, tolerance=5e-3)


def test_onnx_runtimes_own_operators_are_converted():
    model = wb.parse("""<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[1, 2, 2] x) => (float[1, 2, 2] y) <float[2] w = {1, 2}> {
        a = com.microsoft.QuickGelu(x)
        b, , , c = com.microsoft.SkipSimplifiedLayerNormalization(a, x, w)
        d, inverse = SimplifiedLayerNormalization(c, w)  y = Add(b, d) }""")
    half, feeds = model.to_float16(), model.sample_inputs()
    assert dtypes(half, [*"abcdw", "inverse"]) == [*["float16"] * 5, "float32"]
    expected, actual = (run_in_ort(each.to_onnx(), feeds)["y"] for each in (model, half))
    assert_same(actual, expected, rtol=5e-3, atol=5e-3)


def test_an_unknown_operator_keeps_its_float32_input():
    half = parse("g (float[2] x) => (float[2] y) { t = Neg(x)  y = my.Op(t) }").to_float16()
    assert operators(half) == ["Cast", "Neg", "Cast", "Op"]


def test_subgraphs_and_functions_are_converted():
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
            y = If(c) <then_branch = p () => (float[2] a) { a = my.Scale<k = 3.0>(x) },
                       else_branch = q () => (float[2] b) { b = my.Scale(x) }> }
        <domain: "my", opset_import: ["" : 21]> Scale <k: float = 2.0> (v) => (r) {
            f = Constant<value_float: float = @k>()  r = Mul(v, f) }""")
    half = model.to_float16()
    factors = [n.attributes["value"].numpy() for n in half.graph.all_nodes() if not n.inputs]
    assert [(x.dtype, x.item()) for x in factors] == [(np.float16, 3), (np.float16, 2)]
    for flag in (True, False):
        assert_equivalent(half, model, {"x": np.float32([1, 2]), "c": np.array(flag)})


def test_minilm_halves_its_weights_and_keeps_its_outputs_on_a_padded_input(minilm):
    half = minilm.to_float16()
    assert {value.dtype.name for value in half.graph.initializers} <= {"float16", "int64"}
    onnx.checker.check_model(half.to_onnx(), full_check=True)
    (expected,) = run_in_ort(minilm.to_onnx(), padded_tokens(16)).values()
    (actual,) = run_in_ort(half.to_onnx(), padded_tokens(16)).values()
    assert relative_error(actual, expected) < 1e-2
