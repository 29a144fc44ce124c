import subprocess
import sys

import numpy as np
import onnx
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.support.real_shapes import assert_exact, assert_never_wrong, real_types
from workbench import analysis
from workbench.ir import TensorType

N = sympy.Symbol("n")
INT_MAX = 2**63 - 1


def ones(*shape):
    return np.ones(shape, np.float32)


def single(op_type, shape, *constants, opset=21, **attributes):
    graph = wb.Graph()
    inputs = [graph.add_input("x", "float32", shape)]
    for slot, data in enumerate(constants):
        inputs.append(None if data is None else graph.add_initializer(f"c{slot}", np.array(data)))
    graph.add_output(graph.add_node(op_type, inputs, outputs=["y"], **attributes).outputs[0])
    return wb.Model(graph, opset=opset)


HEADS = """
heads (float[b, n, 8] x) => (float[b, n, 2, 4] y, int64[m] flat) {
    shape = Shape(x)
    zero = Constant<value_ints = [0]>()
    two = Constant<value_ints = [2]>()
    tail = Constant<value_ints = [2, -1]>()
    front = Slice(shape, zero, two)
    target = Concat<axis = 0>(front, tail)
    y = Reshape(x, target)
    count = ReduceProd<keepdims = 0>(front)
    start = Constant<value_int = 0>()
    step = Constant<value_int = 2>()
    flat = Range(start, count, step)
}
"""


def test_shape_arithmetic_is_followed_in_numbers():
    report = wb.parse(HEADS).analyze(dims={"b": 3, "n": 5})
    assert (report.shape("y"), report.shape("flat")) == ((3, 5, 2, 4), (8,))
    assert {type(size) for size in report.shape("y")} == {int}


def test_formulas_use_the_models_names_as_plain_symbols():
    report = wb.parse(HEADS).analyze()
    assert report.shape("y") == (sympy.Symbol("b"), N, 2, 4)
    assert report.shape("flat")[0].subs({"b": 3, "n": 5}) == 8


def test_some_dimensions_may_stay_open():
    assert wb.parse(HEADS).analyze(dims={"b": 3}).shape("y") == (3, N, 2, 4)


def test_a_misspelt_dimension_gets_the_real_ones():
    with pytest.raises(wb.WorkbenchError, match=r"'batch'.*'b', 'n'"):
        wb.parse(HEADS).analyze(dims={"batch": 1})


def test_inputs_that_contradict_dims_are_refused():
    with pytest.raises(wb.WorkbenchError, match="n is 4"):
        wb.parse(HEADS).analyze({"x": ones(1, 2, 8)}, dims={"n": 4})


def test_a_misspelt_value_gets_the_real_ones():
    with pytest.raises(wb.WorkbenchError, match="'target'"):
        wb.parse(HEADS).analyze().shape("targt")


def test_a_dimension_without_a_name_is_named_after_its_input():
    assert single("Relu", (None, 4)).analyze().flops == 4 * sympy.Symbol("x_dim0")


def test_a_dimension_named_by_a_sum_is_that_sum():
    report = single("Relu", ("n", "n + 1")).analyze()
    assert report.shape("y") == (N, N + 1)


def test_an_input_without_a_rank_is_settled_by_shapes():
    model = single("Relu", None)
    assert "shapes=" in model.analyze().explain("y")
    assert model.analyze(shapes={"x": (2, 3)}).shape("y") == (2, 3)


bounds = st.integers(-7, 7) | st.sampled_from([INT_MAX, -INT_MAX - 1])


@settings(max_examples=60)
@given(bounds, bounds, st.sampled_from([1, 2, 3, -1, -2]))
def test_a_slice_formula_holds_at_every_size(start, end, step):
    model = single("Slice", ("n",), [start], [end], [0], [step])
    report = model.analyze()
    for size in (1, 2, 5, 9):
        real = real_types(model, {"x": ones(size)})
        assert_exact(report, real, {"n": size})
        assert_exact(model.analyze(dims={"n": size}), real)


@pytest.mark.parametrize(
    "model",
    [
        single("Conv", (1, 1, "n"), ones(2, 1, 3), strides=[2], pads=[1, 0], dilations=[2]),
        single("Conv", (1, 1, "n"), ones(2, 1, 3), strides=[3], auto_pad="SAME_LOWER"),
        single("ConvTranspose", (1, 1, "n"), ones(1, 2, 4), strides=[2], pads=[1, 1]),
        single("MaxPool", (1, 1, "n"), kernel_shape=[2], strides=[3], pads=[0, 1], ceil_mode=1),
        single("Resize", (1, 1, "n"), None, np.float32([1, 1, 1.5])),
        single("Pad", (1, 1, "n"), [2, -1], None, [-1]),
        single("Tile", (1, 1, "n"), [1, 2, 3]),
        single("Flatten", (1, 1, "n"), axis=-2),
        single("Reshape", (1, 1, "n"), [-1, 0]),
        single("Expand", (1, 1, "n"), [3, 1, 1, 1]),
    ],
    ids=lambda model: next(iter(model.graph.nodes)).op_type,
)
def test_a_formula_holds_at_every_size(model):
    for size in range(6, 12):
        assert_exact(model.analyze(), real_types(model, {"x": ones(1, 1, size)}), {"n": size})


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
def test_arithmetic_on_sizes_keeps_its_sign_and_rounding(op_type):
    model = wb.parse(f"""
        g (float[n] x) => (float[m] y) <int64[1] three = {{3}}, int64[1] eight = {{8}}> {{
            size = Shape(x)
            maybe_negative = Sub(size, eight)
            result = {op_type}(maybe_negative, three)
            magnitude = Abs(result)
            y = ConstantOfShape(magnitude)
        }}""")
    for size in (1, 4, 7, 8, 13):
        assert_exact(model.analyze(), real_types(model, {"x": ones(size)}), {"n": size})


def test_two_names_broadcast_to_the_larger():
    model = wb.parse("g (float[m] a, float[n] b) => (float[k] y) { y = Add(a, b) }")
    for m, n in ((1, 4), (4, 1), (3, 3)):
        real = real_types(model, {"a": ones(m), "b": ones(n)})
        assert_exact(model.analyze(), real, {"m": m, "n": n})


def test_a_scale_that_float32_rounds_gets_no_formula():
    model = single("Resize", ("n",), None, np.float32([0.7]))
    assert model.analyze().certainty("y") == "unknown"
    assert "dims=" in model.analyze().explain("y")
    assert model.analyze(dims={"n": 10}).shape("y") == (7,)


def test_a_squeeze_without_axes_has_no_rank_until_sizes_are_given():
    model = single("Squeeze", ("n", 1, 3))
    assert model.analyze().shape("y") is None
    assert model.analyze(dims={"n": 1}).shape("y") == (3,)


SELECTION = """
g (float[2000] x) => (float[1, k] y) {
    where = NonZero(x)
    as_float = Cast<to = 1>(where)
    y = Relu(as_float)
}
"""


def test_a_data_dependent_shape_names_its_cause():
    report = wb.parse(SELECTION).analyze()
    assert (report.shape("y"), report.certainty("y")) == ((1, None), "data-dependent")
    (unknown,) = report.unknowns
    assert "NonZero" in unknown.reason
    assert unknown.values == ("where", "as_float", "y")


def test_real_inputs_settle_a_data_dependent_shape():
    report = wb.parse(SELECTION).analyze({"x": np.arange(2000) % 4 == 0})
    assert (report.shape("y"), report.unknowns) == ((1, 500), ())


def test_a_run_goes_no_further_than_the_last_open_shape(monkeypatch):
    ran = []
    advance = wb.runtime.Execution.advance

    def spy(self, count=None, observe=None):
        ran.append(self.next_step.node.op_type)
        advance(self, count, observe)

    monkeypatch.setattr(wb.runtime.Execution, "advance", spy)
    wb.parse(HEADS).analyze({"x": ones(1, 2, 8)})
    wb.parse(SELECTION).analyze({"x": ones(2000)})
    assert ran == ["NonZero"]


def test_a_run_that_fails_leaves_the_shape_open_and_says_why():
    model = wb.parse("""
        g (float[2000] x, int64[2000] i) => (int64[1, k] y) { a = Gather(x, i)  y = NonZero(a) }""")
    report = model.analyze({"x": ones(2000), "i": np.full(2000, 5000)})
    assert report.shape("y") == (1, None)
    assert "Gather" in report.unknowns[0].reason


def test_stale_stored_shapes_are_reported_and_not_believed():
    model = wb.parse(
        "g (float[n, 4] x) => (float[1, 4] y) <float[n, 4] a> { a = Neg(x) y = Neg(a) }"
    )
    report = model.analyze(dims={"n": 3})
    assert report.shape("y") == (3, 4)
    assert report.stale_shapes == (("y", "float32[1,4]", "float32[3,4]"),)
    assert report.unknowns == ()
    assert "stored as float32[1,4]" in str(report)


def mystery(stored, first_stored=None):
    graph = wb.Graph()
    x = graph.add_input("x", "float32", ("n", 4))
    (a,) = graph.add_node("Neg", [x]).outputs
    (b,) = graph.add_node("Mystery", [a], domain="my", name="odd").outputs
    a.type, b.type = first_stored, stored
    graph.add_output(graph.add_node("Relu", [b], outputs=["y"]).outputs[0])
    return wb.Model(graph)


def test_an_operator_without_a_rule_makes_what_follows_unknown():
    report = mystery(None).analyze(dims={"n": 2})
    assert (report.shape("y"), report.certainty("y")) == (None, "unknown")
    assert "my.Mystery 'odd'" in report.explain("y")


def test_its_stored_shape_is_assumed_but_never_called_exact():
    report = mystery(TensorType(np.dtype("float32"), ("n", 7))).analyze(dims={"n": 2})
    assert (report.shape("y"), report.certainty("y")) == ((2, 7), "assumed")


def test_a_size_that_proved_stale_is_not_assumed_later():
    stored = TensorType(np.dtype("float32"), (1, 4))
    assert mystery(stored, stored).analyze(dims={"n": 2}).shape("y") is None


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", ("n", 9)), ("float32", ()), ("int8", None)]
)
def test_one_stale_shape_does_not_discredit_the_others(dtype, shape):
    model = mystery(TensorType(np.dtype("float32"), (2, 4)), TensorType(np.dtype(dtype), shape))
    report = model.analyze(dims={"n": 2})
    assert (report.shape("y"), report.certainty("y")) == ((2, 4), "assumed")
    assert len(report.stale_shapes) == 1


def test_real_inputs_settle_a_users_operator():
    wb.register_op("Mystery", domain="my", cost=lambda node: 3 * node.output_size())(
        lambda xp, x: x[:, :3]
    )
    try:
        report = mystery(TensorType(np.dtype("float32"), ("n", 7))).analyze(ones(2, 4))
    finally:
        wb.unregister_op("Mystery", domain="my")
    assert (report.shape("y"), report.unknowns) == ((2, 3), ())
    assert report.table().loc["odd", "flops"] == 18
    assert len(report.stale_shapes) == 1


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (single("MatMul", (2, 3), ones(4, 5)), "cannot multiply"),
        (single("Add", (2, 3), ones(4)), "cannot broadcast"),
        (single("Reshape", (2, 3), [4, -1]), "cannot reshape"),
        (single("Conv", (1, 1, 8), ones(1, 1, 3), strides=[0]), "strides"),
        (single("Transpose", (2, 3), perm=[0, 5]), "do not fit"),
        (single("Einsum", (2, 3), equation=7), "do not fit"),
        (single("Cast", (2, 3)), "do not fit"),
        (single("If", (1,)), "_branch"),
    ],
)
def test_a_node_that_cannot_run_is_reported(model, words):
    report = model.analyze()
    assert words in report.explain("y")
    assert "at least" in str(report)


def test_cycles_and_dangling_inputs_are_reported():
    graph = wb.Graph()
    x, back = graph.add_input("x", "float32", (2,)), graph.add_value("back")
    first = graph.add_node("Add", [x, back])
    graph.add_node("Relu", first.outputs, outputs=[back])
    graph.add_output(graph.add_node("Neg", [graph.add_value("lost")]).outputs[0])
    for inputs in (None, ones(2)):
        report = wb.Model(graph).analyze(inputs)
        assert "cycle" in str(report)
        assert "'lost' is not defined" in str(report)


def test_weights_are_not_read(tmp_path):
    path = tmp_path / "model.onnx"
    proto = single("MatMul", ("n", 64), ones(64, 32)).to_onnx()
    onnx.save(proto, path, save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    report = wb.load(path).analyze(dims={"n": 2})
    assert (report.macs, report.weight_bytes, report.unknowns) == (2 * 64 * 32, 4 * 64 * 32, ())


def test_sequences_are_followed_item_by_item():
    model = wb.parse("""
        g (float[5, n] x) => (float[k, n] y) <int64 two = {2}, int64 first = {0}> {
            parts = SplitToSequence(x, two)
            rest = SequenceErase(parts, first)
            y = ConcatFromSequence<axis = 0>(rest)
        }""")
    assert model.analyze().shape("y") == (3, N)
    assert_never_wrong(model.analyze(), real_types(model, ones(5, 2)), {"n": 2})


def test_types_alone_give_formulas_as_text():
    model = single("Pad", ("n", 2), [1, 0, 1, 0])
    types = analysis.infer_types(model.program)
    assert types[model.graph.value("y")] == TensorType(np.dtype("float32"), ("n + 2", 2))


def test_an_edit_drops_the_report():
    model = single("Relu", (4,))
    before = model.analyze()
    model.graph.add_node("Neg", model.graph.outputs)
    assert (before.node_count, len(before.table()), model.analyze().node_count) == (1, 1, 2)


def test_given_sizes_need_neither_sympy_nor_pandas():
    script = (
        "import sys, workbench as wb\n"
        "model = wb.example('transformer')\n"
        "str(model.analyze(dims=dict.fromkeys(model.dims, 2)))\n"
        "assert not {'sympy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
