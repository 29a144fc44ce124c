import numpy as np
import pytest

import workbench as wb
from tests.support.passes import assert_equivalent, operators, padded_tokens, parse
from workbench.ir import TensorType

SIGNATURE = "g (float[N, 3] x) => (float[N, 3] y)"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Relu(x)  dead = Neg(x)  more = Neg(dead)", ["Relu"]),
        ("a = Identity(x)  b = Relu(a)  c = Dropout(b)  y = Identity(c)", ["Relu"]),
        ("y = Identity(x)", ["Identity"]),
        ("a = Cast<to = 1>(x)  b = Transpose<perm = [0, 1]>(a)  y = Relu(b)", ["Relu"]),
        ("a = Constant<value_float = 2.0>()  b = Sqrt(a)  y = Mul(x, b)", ["Mul"]),
        ("a = Relu(x)  b = Relu(x)  c = Neg(a)  d = Neg(b)  y = Add(c, d)", ["Relu", "Neg", "Add"]),
        ("a = Elu<alpha = 1.0>(x)  b = Elu<alpha = 2.0>(x)  y = Add(a, b)", ["Elu", "Elu", "Add"]),
        (
            "s = Shape(x)  i = Constant<value_int = 1>()  n = Gather(s, i)  f = Cast<to = 1>(n)"
            "  y = Mul(x, f)",
            ["Mul"],
        ),
    ],
)
def test_what_makes_no_difference_goes(body, expected):
    model = parse(f"{SIGNATURE} {{ {body} }}")
    assert operators(model.simplify()) == expected
    assert_equivalent(model.simplify(), model)


def test_it_says_what_it_changed():
    model = parse(f"{SIGNATURE} {{ [spare] a = Neg(x)  [copy] b = Identity(x)  y = Relu(b) }}")
    assert model.simplify().changes == (
        "Removed dead nodes (1): 'spare'.",
        "Removed nodes that change nothing (1): 'copy'.",
    )


def test_zeros_of_different_signs_are_not_merged():
    model = parse(f"""{SIGNATURE} <float p = {{0.0}}, float n = {{-0.0}}> {{
        a = Div(x, p)  b = Div(x, n)  y = Min(a, b) }}""")
    assert_equivalent(model.simplify(), model)


def test_random_and_unknown_operators_are_neither_folded_nor_merged():
    model = parse("""g () => (float[3] y) <float r = {0.5}, bool t = {1}> {
        a = RandomNormal<shape = [3]>()  b = RandomNormal<shape = [3]>()
        c = my.Noise(r)  d = my.Noise(r)  e = Dropout(a, r, t)  f = Dropout(a, r, t)
        y = Sum(b, c, d, e, f) }""")
    assert model.simplify().changes == ()


def test_an_initializer_that_a_run_can_override_is_not_folded():
    model = parse("""g (float[6] x, int64[2] s) => (int64[2] y, float[2] z) <int64[2] s = {2, 3}> {
        r = Reshape(x, s)  y = Shape(r)  z = Cast<to = 1>(s) }""")
    feeds = {"x": np.zeros(6, np.float32), "s": np.array([3, 2])}
    assert_equivalent(model.simplify(), model, feeds)


def test_weights_that_an_old_format_lists_as_inputs_are_folded():
    text = """g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
        n = Neg(w)  y = Add(x, n) }"""
    model = parse(text, opset=8, ir_version=3)
    assert operators(model.simplify()) == ["Add"]
    assert_equivalent(model.simplify(), model)


def test_an_output_of_an_old_opset_is_folded_into_a_valid_constant():
    model = parse("g () => (bool[2] y) <bool[2] w = {0, 1}> { y = Not(w) }", opset=7)
    assert operators(model.simplify()) == []
    assert_equivalent(model.simplify(), model)


def test_a_stale_declared_shape_is_not_folded():
    model = parse("""g (float[N] x) => (int64[1] y) <float[1] t> { t = Relu(x)  y = Shape(t) }""")
    assert model.simplify().run({"x": np.ones(5, np.float32)})["y"].tolist() == [5]


def test_the_shape_of_a_value_that_grows_in_a_loop_is_not_folded():
    model = parse("""g (float[1] x) => (float[?] y, int64[?, 1] sizes)
        <int64 n = {3}, bool t = {1}> {
        y, sizes = Loop(n, t, x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w,
            int64[1] s) { d = Identity(c)  s = Shape(v)  w = Concat<axis = 0>(v, x) }> }""")
    assert_equivalent(model.simplify(), model)


@pytest.mark.parametrize("size", [10**3, 10**6])
def test_folding_does_not_blow_a_model_up(size):
    model = parse(f"""g () => (float[?, ?] y) <int64[2] s = {{{size}, {size}}}> {{
        y = ConstantOfShape(s) }}""")
    assert operators(model.simplify()) == ["ConstantOfShape"]


def test_a_large_weight_is_folded_when_that_frees_as_much():
    graph = wb.Graph()
    weight = graph.add_initializer("w", np.ones((1000, 500), np.float32))
    turned = graph.add_node("Transpose", [weight]).outputs[0]
    x = graph.add_input("x", "float32", (1, 500))
    graph.add_output(graph.add_node("MatMul", [x, turned]).outputs[0])
    simpler = wb.Model(graph).simplify()
    assert [value.shape for value in simpler.graph.initializers] == [(500, 1000)]


def test_quantized_weights_stay_quantized():
    model = parse(f"""{SIGNATURE} <int8[3] q = {{1, 2, 3}}, float s = {{0.5}}> {{
        w = DequantizeLinear(q, s)  y = Mul(x, w) }}""")
    assert model.simplify().changes == ()


def test_a_node_that_would_fail_is_left_for_the_run_to_report():
    model = parse("g () => (float[1] y) <float[2] w = {1, 2}, int64[1] i = {9}> {y = Gather(w, i)}")
    assert operators(model.simplify()) == ["Gather"]


CONV = """g (float[1, 2, 2, 2] x) => (float[1, 2, 2, 2] y, float[1, 2, 2, 2] z)
    <float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2] a = {2, 3}, float[2] b = {0.5, 4}> {
    c = Conv(x, w)  y = BatchNormalization(c, a, b, a, b) """


def test_batch_norm_is_folded_without_touching_a_shared_weight():
    model = parse(CONV + "z = Conv(y, w) }")
    assert operators(model.simplify()) == ["Conv", "Conv"]
    assert_equivalent(model.simplify(), model)


def test_batch_norm_stays_when_the_convolution_has_another_reader():
    assert parse(CONV + "z = Relu(c) }").simplify().changes == ()


def test_a_convolution_stays_apart_from_a_twin_that_took_in_a_norm():
    model = parse(CONV + "twin = Conv(x, w)  z = Sub(y, twin) }")
    assert operators(model.simplify()) == ["Conv", "Conv", "Sub"]
    assert_equivalent(model.simplify(), model)


@pytest.mark.parametrize(
    ("body", "norms"),
    [
        ("a = Conv(x, w)  b = Conv(a, w)  y = BatchNormalization(b, v, v, v, v)", 1),
        ("a = Conv(x, w)  y = BatchNormalization(a, v, v, v, v)", 0),
        ("y = If(c) <else_branch = q () => (b) { b = Neg(x) }, then_branch = p () => (n) {"
         "  a = Conv(x, w)  n = BatchNormalization(a, v, v, v, v) }>", 0),
    ],
)  # fmt: skip
def test_batch_norm_is_folded_into_a_large_weight_only_if_that_is_not_shared(body, norms):
    model = parse(f"""g (float[1, 600, 1] x, bool c) => (float[1, 600, 1] y)
        <float w = {{0}}, float v = {{0}}> {{ {body} }}""")
    for name, shape in (("w", (600, 600, 1)), ("v", (600,))):
        model.graph.value(name).tensor = np.ones(shape, np.float32)
    assert operators(model.simplify()).count("BatchNormalization") == norms


@pytest.mark.parametrize("dims", [("2", "m"), ("1 + 1", "m"), ("n", "n"), ("n", "n + 1")])
def test_the_name_of_a_dimension_does_not_settle_its_size(dims):
    model = parse("""g (float[?, ?] x) => (int64[1] rows, int64[1] rest)
        <int64[1] one = {1}, int64[1] end = {9223372036854775807}> {
        rows = Shape<end = 1>(x)  tail = Slice(x, rows, end, one)
        rest = Shape<start = 1>(tail) }""")
    model.graph.inputs[0].type = TensorType(np.dtype(np.float32), dims)
    assert_equivalent(model.simplify(), model, {"x": np.zeros((3, 7), np.float32)})


@pytest.mark.parametrize(
    ("equation", "expected"),
    [("bij,bjk->bik", [5, 3, 2]), ("...ij,...jk", [5, 3, 2]), ("bij,bjk->kb", [2, 5])],
)
def test_the_shape_of_an_einsum_that_broadcasts_is_folded_rightly(equation, expected):
    model = parse(f"""g (float[1, 3, 4] a, float[5, 4, 2] b) => (int64[?] y) {{
        product = Einsum<equation = "{equation}">(a, b)  y = Shape(product) }}""")
    (constant,) = model.simplify().graph.nodes
    assert constant.attributes["value"].numpy().tolist() == expected


def test_a_constant_branch_is_inlined_under_names_of_its_own():
    model = parse(f"""{SIGNATURE} <bool yes = {{1}}> {{
        a = If(yes) <then_branch = p () => (r) {{ t = Neg(x)  r = Exp(t) }},
                     else_branch = q () => (r) {{ r = Abs(x) }}>
        t = Relu(x)
        y = Sub(a, t) }}""")
    assert sorted(operators(model.simplify())) == ["Exp", "Neg", "Relu", "Sub"]
    assert_equivalent(model.simplify(), model)


def test_functions_are_simplified_for_every_call():
    model = parse("""g (float[2] x, float[3] z) => (int64[1] a, int64[1] b) {
            a = my.F<k = 2>(x)  b = my.F<k = 3>(z) }
        <domain: "my", opset_import: ["" : 21]> F <k> (v) => (r) {
            dead = Neg(v)  s = Shape(v)  one = Constant<value_int = 1>()  minus = Neg(one)
            n = Constant<value_int: int = @k>()  t = Mul(s, n)  r = Add(t, minus) }
        <domain: "my", opset_import: ["" : 21]> Unused (v) => (r) { r = Neg(v) }""")
    simpler = model.simplify()
    (function,) = simpler.to_onnx().functions
    assert "Neg" not in [node.op_type for node in function.node]
    assert_equivalent(simpler, model)
    assert [y.item() for y in simpler.run(model.sample_inputs()).values()] == [3, 8]


def test_an_invalid_model_is_refused():
    with pytest.raises(wb.WorkbenchError, match="cycle"):
        parse(f"{SIGNATURE} {{ y = Neg(t)  t = Neg(y) }}").simplify()


def test_minilm_pinned_and_simplified_has_at_most_330_nodes(minilm):
    simpler = minilm.pin({"batch_size": 1, "sequence_length": 128}).simplify()
    assert len(simpler.graph.nodes) <= 330
    assert_equivalent(simpler, minilm, padded_tokens())
