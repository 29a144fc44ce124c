import pytest

import workbench as wb
from tests.support.passes import assert_equivalent, operators, parse

MODEL = """g (float[N, M] x, float[N, ?] z) => (float[?] y) <float[1, M] t> {
    t = Relu(x)  size = Size(t)  axis = Constant<value_ints = [0]>()
    shape = Unsqueeze(size, axis)  y = Reshape(t, shape) }"""


def shapes(model):
    return [model.graph.value(name).shape for name in "xzty"]


def test_inputs_outputs_and_stale_shapes_get_the_sizes():
    model = parse(MODEL)
    pinned = model.pin({"N": 2, "M": 3})
    assert shapes(pinned) == [(2, 3), (2, None), (2, 3), (6,)]
    assert shapes(model) == shapes(parse(MODEL))
    assert pinned.changes[0] == "Pinned inputs to [2,3] (1): 'x'."


def test_a_whole_shape_pins_unnamed_sizes_and_the_names_in_it():
    assert shapes(parse(MODEL).pin(shapes={"z": (4, 5)}))[:3] == [(4, "M"), (4, 5), (4, "M")]


def test_shape_arithmetic_folds_away_once_pinned():
    model = parse(MODEL)
    simpler = model.pin({"N": 2, "M": 3}).simplify()
    assert operators(simpler) == ["Relu", "Reshape"]
    assert_equivalent(simpler, model, simpler.sample_inputs())


def test_the_sizes_reach_subgraphs_and_unknown_operators():
    model = parse("""g (float[N] x, bool c) => (float[N] y, float[N] z) {
        y = If(c) <then_branch = p () => (float[N] a) { a = Neg(x) },
                   else_branch = q () => (float[N] b) { b = Abs(x) }>
        z = my.Unknown(x) }""").pin({"N": 4})
    assert {model.graph.value(name).shape for name in "abyz"} == {(4,)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say what to pin.*'N', 'M'"),
        ({"dims": {"n": 1}}, "no input dimension named 'n'"),
        ({"dims": {"N": -1}}, "whole number"),
        ({"shapes": {"x": (1, 2, 3)}}, "cannot have shape"),
    ],
)
def test_bad_sizes_are_refused(arguments, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        parse(MODEL).pin(**arguments)


def test_a_size_at_odds_with_a_default_is_refused():
    model = parse("g (float[N] w) => (float[N] y) <float[2] w = {1, 2}> { y = Neg(w) }")
    with pytest.raises(wb.WorkbenchError, match=r"its default is float32\[2\]"):
        model.pin({"N": 3})


def test_a_constant_that_is_declared_with_the_wrong_rank_does_not_stop_a_save(tmp_path):
    model = parse("""g (float[N] x) => (float[1] y) <int64 axes> {
        axes = Constant<value = int64[1] {0}>()  y = ReduceSum(x, axes) }""")
    model.pin({"N": 2}).save(tmp_path / "pinned.onnx")
    assert wb.load(tmp_path / "pinned.onnx").graph.value("axes").shape == (1,)


def test_a_name_that_is_given_two_sizes_settles_nothing_else():
    model = parse("g (float[n, n] x, float[n] z) => (float[n, n] y) { y = my.Op(x, z) }")
    pinned = model.pin(shapes={"x": (3, 5)})
    assert [value.shape for value in (*pinned.graph.inputs, *pinned.graph.outputs)] == [
        (3, 5),
        (None,),
        (None, None),
    ]
