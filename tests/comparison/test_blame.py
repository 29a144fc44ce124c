import numpy as np
import pytest

import workbench as wb
from tests.support.variants import batch, blamed, chain, network, parse, relative_error, scaled
from workbench.errors import ExecutionError, InputError, UnsupportedOperatorError

X = {"x": np.array([1, 2, 3], np.float32)}


def test_a_model_agrees_with_itself():
    diff = wb.compare(network(), network(), batch())
    assert (diff.agrees, diff.first_divergence, diff.worst) == (True, None, None)
    assert (diff.aligned, diff.value_count, diff.changes, diff.notes) == (6, 6, (), ())


def test_the_first_and_the_worst_are_nodes_of_the_reference():
    model = network()
    diff = wb.compare(model, scaled(model, w1=1.01, w2=1.05), batch())
    assert diff.first_divergence is model.graph.node("/layer1/MatMul")
    assert diff.worst is model.graph.node("/layer2/MatMul")
    assert diff.table().status.to_dict() == {
        "/layer2/MatMul": "cause", "/layer1/MatMul": "cause", "/layer0/MatMul": "agrees",
        "/layer0/Tanh": "agrees", "/layer1/Tanh": "inherits", "/layer2/Tanh": "inherits",
    }  # fmt: skip


def test_local_and_inherited_error_match_a_calculation_by_hand():
    model, x = network(depth=2), batch()
    w0, w1 = (value.tensor.numpy() for value in model.graph.initializers)
    clean, dirty = np.tanh(x["x"] @ w0), np.tanh(x["x"] @ w0 * 1.2)
    expected, local, total = clean @ w1, clean @ w1 * 1.01, dirty @ w1 * 1.01
    diff = wb.compare(model, scaled(model, w0=1.2, w1=1.01), x)
    row = diff.table().loc["/layer1/MatMul"]
    assert row.local_error == pytest.approx(0.01, rel=1e-3)
    assert row.total_error == pytest.approx(relative_error(total, expected), rel=1e-3)
    inherited = np.linalg.norm(total - local) / np.linalg.norm(expected)
    assert row.inherited_error == pytest.approx(inherited, rel=1e-3)
    np.testing.assert_allclose(diff.tensors("h1"), [expected, total, local], atol=1e-5)


def test_a_piece_of_several_nodes_is_fed_as_a_whole():
    model = chain("[a] h = Neg(x) [b] k = Exp(h) [c] y = Abs(k)")
    other = chain(
        "h = Mul(x, c) t = Cast<to=11>(h) u = Exp(t) v = Cast<to=1>(u) k = Add(v, v) y = Abs(k)",
        weights="float c = {-1.1}",
    )
    errors = wb.compare(model, other, X).table().local_error
    assert errors.to_dict() == pytest.approx({"a": 0.1, "b": 1, "c": 0}, rel=1e-5)


def test_the_order_in_which_the_other_lists_its_nodes_does_not_matter():
    model = chain("[a] p = Neg(x) [b] q = Abs(x) [c] r = Exp(q) [d] y = Add(p, r)")
    other = chain("q = Neg(x) r = Exp(q) p = Neg(x) y = Add(p, r)")
    assert list(wb.compare(model, other, X).table().local_error) == [2, 0, 0, 0]


def test_values_that_depend_on_each_other_the_other_way_round_are_still_compared():
    model = chain("[a] p = Neg(x) [b] q = Abs(p) [c] y = Add(p, q)")
    assert wb.compare(model, chain("q = Abs(x) p = Neg(q) y = Add(p, q)"), X).agrees


def test_a_constant_belongs_to_the_node_that_reads_it():
    model, other = (chain(f"c = Constant<value_float={c}>() [m] y = Mul(x, c)") for c in (2.0, 3.0))
    diff = wb.compare(model, other, X)
    assert blamed(diff) == ("m", "m")
    assert diff.changes == (("weight", "changed", "c", "by 50%"),)


def test_errors_that_cancel_are_reported_with_the_outputs_intact():
    text = "[up] h = Add(x, c) [down] y = Sub(h, c)"
    diff = wb.compare(*(chain(text, weights=f"float c = {{{c}}}") for c in (1, 2)), X)
    assert diff.first_divergence.name == "up"
    assert "outputs are still within tolerance" in diff.verdict


def test_a_name_that_now_holds_a_folded_result_is_left_out():
    model = chain(
        "[w] h = Mul(x, a) [norm] n = Add(h, b) [act] y = Relu(n)",
        weights="float a = {2}, float b = {5}",
    )
    text = "t = Mul(x, a) h = Add(t, b) y = Relu(h)"
    diff = wb.compare(model, chain(text, weights="float a = {2}, float b = {5}"), X)
    assert diff.agrees
    assert "mean something else in the second model: 'h'" in str(diff)
    wrong = wb.compare(model, chain(text, weights="float a = {2}, float b = {5.1}"), X)
    assert blamed(wrong) == ("act", "act")
    assert wrong.table().local_error.iloc[0] == pytest.approx(0.1 * 3**0.5 / 251**0.5, rel=1e-3)


def test_a_relu_that_a_quantizer_left_to_its_rounding_is_compared_after_that():
    model = chain("h = Neg(x) [relu] r = Relu(h) [last] y = Exp(r)")
    other = chain(
        "r = Neg(x) q = QuantizeLinear(r, s) d = DequantizeLinear(q, s) y = Exp(d)",
        weights="float s = {0.25}",
    )
    errors = wb.compare(model, other, {"x": [5, -1.1]}).table().local_error
    assert list(errors[["relu", "last"]]) == pytest.approx([0.1 / 1.1, 0], rel=1e-5)


def test_a_transposed_weight_of_the_same_name_is_no_divergence():
    model = network(depth=1)
    other = model.copy()
    weight, product = other.graph.value("w0"), other.graph.node("/layer0/MatMul")
    weight.tensor, product.op_type = weight.tensor.numpy().T, "Gemm"
    product.attributes["transB"] = 1
    assert wb.compare(model, other, batch()).agrees


def test_a_folded_batch_normalization_is_no_divergence():
    model = chain(
        "h = Conv(x, w) n = BatchNormalization(h, s, b, m, v) y = Relu(n)",
        "float[1,1,3] y",
        "float[1,1,3] x",
        "float[1,1,1] w = {0.7}, " + ", ".join(f"float[1] {name} = {{0.3}}" for name in "sbmv"),
    )
    diff = wb.compare(model, model.simplify())
    assert (diff.agrees, diff.aligned, diff.value_count) == (True, 2, 3)


def test_a_new_shape_is_called_out_and_not_blamed_on_what_follows():
    text = "[sum] h = ReduceSum<keepdims={}>(x) [neg] y = Neg(h)"
    diff = wb.compare(*(chain(text.format(keep), "float[] y") for keep in (0, 1)), X)
    assert blamed(diff) == ("sum", "sum")
    assert "float32[] against float32[1]" in diff.verdict
    assert diff.table().status["neg"] == "inherits"


def test_an_overflow_in_float16_is_blamed_where_it_starts():
    model = chain("[a] h = Abs(x) [exp] e = Exp(h) [div] y = Div(e, e)")
    diff = wb.compare(model, model.to_float16(), {"x": np.array([1, 12], np.float32)})
    assert blamed(diff) == ("exp", "exp")
    notes = diff.table().note
    assert notes["exp"] == "float32 against float16; 1 Inf on one side only"
    assert (notes["div"], diff.table().status["div"]) == ("1 NaN on one side only", "inherits")


def test_a_failure_of_the_other_side_is_a_finding_with_its_cause_upstream():
    text = "[index] i = Add(x, c) [lookup] y = Gather(table, i)"
    model, other = (
        chain(text, inputs="int64[N] x", weights=f"float[2] table = {{1, 2}}, int64 c = {{{c}}}")
        for c in (0, 5)
    )
    diff = wb.compare(model, other, {"x": [1]})
    assert (diff.agrees, blamed(diff)) == (False, ("index", "index"))
    assert "Gather 'lookup'" in diff.notes[0]
    assert "out of range" in diff.to_dict()["failure"]
    assert diff.tensors("y").other is None
    with pytest.raises(ExecutionError, match="Gather 'lookup'"):
        wb.compare(other, model, {"x": [1]})


def test_a_node_that_fails_on_the_same_inputs_is_itself_to_blame():
    model, other = (
        chain("[shape] y = Reshape(x, s)", weights=f"int64[1] s = {{{size}}}") for size in (3, 4)
    )
    assert blamed(wb.compare(model, other, X)) == ("shape", "shape")


def test_a_second_model_that_cannot_start_is_named():
    with pytest.raises(UnsupportedOperatorError, match="In the second model"):
        wb.compare(chain("y = Neg(x)"), chain("y = local.Unknown(x)"), X)


def test_a_very_deep_model_is_compared():
    model = network(depth=600, width=2)
    assert blamed(wb.compare(model, scaled(model, w3=2), batch(width=2)))[0] == "/layer3/MatMul"


class TestTolerances:
    @pytest.mark.parametrize(
        ("dtype", "tolerated", "caught"),
        [("float64", 1e-12, 1e-7), ("float32", 1e-6, 1e-3), ("float16", 2e-3, 1e-2)],
    )
    def test_they_follow_the_dtype(self, dtype, tolerated, caught):
        model = network(dtype=dtype)
        assert wb.compare(model, scaled(model, w1=1 + tolerated), batch()).agrees
        assert (
            blamed(wb.compare(model, scaled(model, w1=1 + caught), batch()))[0] == "/layer1/MatMul"
        )

    def test_an_output_that_went_through_float16_gets_its_tolerance(self):
        model = wb.example("digits")
        assert wb.compare(model, model.to_float16()).agrees
        assert not wb.compare(model, model.to_float16(), rtol=1e-5).agrees

    def test_one_percent_is_caught_across_a_conversion_to_float16(self):
        diff = wb.compare(network(), scaled(network(), w1=1.01).to_float16(), batch())
        assert blamed(diff) == ("/layer1/MatMul", "/layer1/MatMul")

    def test_weights_that_are_only_stored_in_float16_loosen_nothing(self):
        model, other = (
            chain(
                f"w = Cast<to=1>(half) h = Mul(x, w) [last] y = {op}",
                weights="float16 half = {15360}",
            )
            for op in ("Identity(h)", "LeakyRelu<alpha=1.002>(h)")
        )
        assert blamed(wb.compare(model, other, {"x": -X["x"]})) == ("last", "last")

    def test_one_element_of_a_large_weight_is_caught(self):
        model, factors = network(width=512), np.ones((512, 512))
        factors[0, 0] = 1.01
        diff = wb.compare(model, scaled(model, w1=factors), batch(width=512))
        assert blamed(diff) == ("/layer1/MatMul", "/layer1/MatMul")

    def test_tiny_values_are_judged_at_their_own_scale(self):
        model, other = chain("[f] y = Neg(x)"), chain("y = Abs(x)")
        assert blamed(wb.compare(model, other, {"x": X["x"] * 1e-12})) == ("f", "f")

    def test_a_sum_that_cancels_is_no_divergence(self):
        x = np.random.default_rng(0).standard_normal(1000).astype(np.float32)
        model = chain("m = ReduceMean(x) y = Neg(m)", "float[1] y")
        other = chain(
            "t = Cast<to=11>(x) u = ReduceMean(t) m = Cast<to=1>(u) y = Neg(m)", "float[1] y"
        )
        diff = wb.compare(model, other, {"x": x - x.mean()})
        assert diff.table().total_error.max() > 0.01
        assert diff.agrees

    @pytest.mark.parametrize(("rtol", "atol"), [(0.011, 0), (0.009, 0), (0, 0.031), (0, 0.029)])
    def test_given_ones_mean_what_they_do_in_numpy(self, rtol, atol):
        model = chain("y = Mul(x, w)", weights="float w = {1}")
        diff = wb.compare(model, scaled(model, w=1.01), X, rtol=rtol, atol=atol)
        assert diff.agrees == np.allclose(X["x"] * 1.01, X["x"], rtol, atol)

    def test_integers_must_be_equal(self):
        model, other = (
            chain("y = Add(x, c)", "int64[N] y", "int64[N] x", f"int64 c = {{{c}}}") for c in (0, 1)
        )
        assert not wb.compare(model, other, {"x": [2**60]}).agrees
        assert wb.compare(model, other, {"x": [5]}, atol=1).agrees

    @pytest.mark.parametrize("bad", [-1, float("nan"), "0.1"])
    def test_bad_ones_are_refused(self, bad):
        with pytest.raises(InputError, match="rtol must be"):
            wb.compare(network(), network(), rtol=bad)


LOOP = """g (float[N] x) => (float[N] y) <int64 n = {{{trips}}}, float w = {{{w}}}> {{
  [loop] z = Loop(n, , x) <body = b (int64 i, bool c, float[N] s) => (bool d, float[N] t) {{
    d = Identity(c) [early] e = Sqrt(s) [late] t = Mul(e, w) }}>
  [after] y = Neg(z) }}"""
BRANCH = """g (float[N] x) => (float[N] y) <float w = {{{w}}}, float limit = {{{limit}}}> {{
  s = ReduceSum<keepdims=0>(x) [test] c = Greater(s, limit)
  [if] y = If(c) <then_branch = a () => (float[N] p) {{ [then] p = Mul(x, w) }},
                  else_branch = b () => (float[N] p) {{ [else] p = Neg(x) }}> }}"""
CALLS = """g (float[N] x) => (float[N] y) {{
  [one] h = local.F<k=2.0>(x) [two] y = local.F<k={k}>(h) }}
<domain: "local", opset_import: ["": 21]> F <k> (a) => (b) {{
  m = Neg(a) [inner] l = LeakyRelu<alpha: float = @k>(m) b = Neg(l) }}"""


class TestBodies:
    def test_the_node_inside_a_loop_that_errs_first_in_time_is_blamed(self):
        diff = wb.compare(*(parse(LOOP.format(trips=3, w=w)) for w in (2, 2.2)), X)
        assert blamed(diff) == ("late", "late")
        table = diff.table()
        assert table.local_error["late"] == pytest.approx(0.1, rel=1e-5)
        assert set(table.status[["early", "loop", "after"]]) == {"inherits"}
        reference, _, local = diff.tensors(diff.worst)
        np.testing.assert_allclose(local, reference * 1.1, rtol=1e-6)

    @pytest.mark.parametrize("trips", [0, 2, 5])
    def test_another_trip_count_is_the_fault_of_the_loop(self, trips):
        diff = wb.compare(*(parse(LOOP.format(trips=n, w=2)) for n in (3, trips)), X)
        assert blamed(diff) == ("loop", "loop")

    def test_a_branch_is_compared_with_the_same_branch(self):
        model = parse(BRANCH.format(w=2, limit=0))
        assert blamed(wb.compare(model, parse(BRANCH.format(w=3, limit=0)), X)) == ("then", "then")
        diff = wb.compare(model, parse(BRANCH.format(w=2, limit=100)), X)
        assert blamed(diff) == ("test", "test")
        statuses = diff.table().status[["if", "then", "else"]]
        assert list(statuses) == ["inherits", "not reached", "not compared"]

    def test_each_call_of_a_function_is_followed(self):
        model = parse(CALLS.format(k=2.0))
        assert blamed(wb.compare(model, parse(CALLS.format(k=3.0)), X)) == ("inner", "inner")

    def test_a_call_stands_for_its_body_where_the_other_has_inlined_it(self):
        other = chain("h = Add(x, x) y = Add(h, x)")
        assert blamed(wb.compare(parse(CALLS.format(k=2.0)), other, X)) == ("two", "two")

    @pytest.mark.parametrize(
        "text", [LOOP.format(trips=3, w=2), BRANCH.format(w=2, limit=0), CALLS.format(k=3.0)]
    )
    def test_they_agree_with_onnx_runtime(self, text):
        diff = wb.compare(parse(text), "onnxruntime", X)
        assert (diff.agrees, diff.notes) == (True, ())
        assert diff.aligned >= 4


class TestChance:
    MODEL = "[draw] r = RandomNormalLike(x) y = Add(x, r)"

    def test_both_sides_get_the_same_draws_whatever_their_names(self):
        other = chain("noise = RandomNormalLike(x) y = Add(x, noise)")
        for mapping in (None, {"r": "noise"}):
            diff = wb.compare(chain(self.MODEL), other, X, mapping=mapping, seed=7)
            assert diff.agrees
        np.testing.assert_array_equal(
            diff.tensors("y").other, chain(self.MODEL).run(X, seed=7)["y"]
        )

    @pytest.mark.parametrize("draw", ["RandomUniformLike(x)", "RandomNormalLike<seed=1.0>(x)"])
    def test_draws_that_cannot_be_shared_are_flagged(self, draw):
        diff = wb.compare(chain(self.MODEL), chain(f"r = {draw} y = Add(x, r)"), X)
        assert blamed(diff) == ("draw", "draw")
        assert "random draws of 2 nodes, such as RandomNormalLike 'draw'" in diff.notes[0]

    def test_onnx_runtime_is_given_the_draws_and_that_is_said(self):
        diff = wb.compare(chain(self.MODEL), "onnxruntime", X)
        assert diff.agrees
        assert "random operators are not checked" in diff.notes[0]

    def test_dropout_at_inference_is_not_random(self):
        assert wb.compare(chain("y = Dropout(x)"), chain("y = Identity(x)"), X).notes == ()


def test_a_local_error_is_not_explained_by_a_shape_that_was_inherited():
    text = """g (float[N] x) => (float[M] y) <float zero = {0}, float k = {%s}> {
        [shift] s = Add(x, k) above = Greater(s, zero) kept = Compress(x, above)
        [last] y = %s(kept) }"""
    x = np.float32([-1, -0.05, 1])
    model, other = wb.parse(text % (0.1, "Abs")), wb.parse(text % (0.01, "Sqrt"))
    assert "(1 NaN on one side only) is at Abs 'last'" in wb.compare(model, other, x).verdict
