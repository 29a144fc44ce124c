import numpy as np
import pytest

import workbench as wb
from tests.support.variants import batch, blamed, chain, network, parse, scaled
from workbench.errors import InputError

X = {"x": np.array([1, -2, 3], np.float32)}
MODEL = "[a] h = Neg(x) [b] y = Exp(h)"
RENAMED = "k = Abs(x) y = Exp(k)"


def test_it_says_when_only_the_outputs_are_aligned():
    diff = wb.compare(chain(MODEL), chain(RENAMED), X)
    assert (blamed(diff), diff.aligned, diff.value_count) == (("b", "b"), 1, 2)
    assert diff.notes[0].startswith("Only the outputs could be aligned")


def test_a_mapping_narrows_the_blame():
    diff = wb.compare(chain(MODEL), chain(RENAMED), X, mapping={"h": "k"})
    assert (blamed(diff), diff.notes) == (("a", "a"), ())
    assert diff.table(by="value").other_value["h"] == "k"


def test_a_value_that_is_mapped_to_none_is_left_out():
    other = chain("h = Abs(x) k = Neg(x) y = Exp(k)")
    assert wb.compare(chain(MODEL), other, X, mapping={"h": None}).agrees


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"k": "h"}, "no value of the first model named 'k'"),
        ({"h": "typo"}, "no value of the second model named 'typo'"),
        (["h"], "takes a dictionary"),
    ],
)
def test_a_bad_mapping_is_refused(mapping, message):
    with pytest.raises(InputError, match=message):
        wb.compare(chain(MODEL), chain(RENAMED), X, mapping=mapping)


def test_renamed_inputs_and_outputs_pair_by_position():
    other = chain("h = Neg(input) output = Exp(h)", "float[N] output", "float[N] input")
    diff = wb.compare(chain(MODEL), other, X)
    assert diff.agrees
    assert "'x' with 'input', 'y' with 'output'" in diff.notes[0]


def test_mapped_inputs_win_over_names():
    model = chain("y = Sub(a, b)", inputs="float[N] a, float[N] b")
    other = chain("y = Sub(b, a)", inputs="float[N] a, float[N] b")
    feed = {"a": [1.0], "b": [5.0]}
    assert not wb.compare(model, other, feed).agrees
    assert wb.compare(model, other, feed, mapping={"a": "b", "b": "a"}).agrees


@pytest.mark.parametrize(
    ("text", "output"), [(f"{MODEL} z = Neg(y)", "float[N] z"), ("h = Neg(x)", "float[N] h")]
)
def test_a_node_added_or_removed_at_the_end_changes_the_output(text, output):
    assert blamed(wb.compare(chain(MODEL), chain(text, output), X)) == ("b", "b")


def test_a_lost_output_is_a_difference_and_an_extra_one_is_not():
    both = chain(f"{MODEL} z = Abs(x)", "float[N] y, float[N] z")
    diff = wb.compare(both, chain(MODEL), X)
    assert (diff.agrees, blamed(diff)) == (False, (None, None))
    assert "lacks the output 'z'" in diff.verdict
    assert wb.compare(chain(MODEL), both, X).agrees


def test_an_output_that_is_a_weight_is_compared():
    model = chain("y = Neg(x)", "float[N] y, float w", weights="float w = {1}")
    diff = wb.compare(model, scaled(model, w=2), X)
    assert not diff.agrees
    assert "first at the output 'w'" in diff.verdict


def test_models_with_nothing_in_common_are_refused():
    other = chain("p = Neg(x) q = Abs(x)", "float[N] p, float[N] q")
    with pytest.raises(InputError, match="Pass mapping="):
        wb.compare(chain(MODEL), other, X)


def test_an_input_that_one_side_lacks_goes_to_the_other_alone():
    wide = chain("h = Neg(x) e = Exp(h) y = Mul(e, k)", inputs="float[N] x, float k")
    assert wb.compare(chain(MODEL), wide, {**X, "k": 1.0}).agrees
    assert wb.compare(wide, chain(MODEL), {**X, "k": 1.0}).agrees
    with pytest.raises(InputError, match="In the second model: Missing input 'k'"):
        wb.compare(chain(MODEL), wide, X)
    with pytest.raises(InputError, match="'typo' is not an input"):
        wb.compare(chain(MODEL), wide, {**X, "k": 1.0, "typo": 1.0})


def test_each_side_gets_the_inputs_in_its_own_dtype():
    assert wb.compare(network(), network().to_float16(keep_io=False), batch()).agrees


def test_an_extracted_piece_is_fed_from_inside_the_model():
    model = network()
    piece = model.extract(inputs=["a0"], outputs=["a1"])
    diff = wb.compare(model, piece, batch())
    assert (diff.agrees, diff.aligned) == (True, 2)
    assert blamed(wb.compare(model, scaled(piece, w1=2), batch()))[0] == "/layer1/MatMul"


def test_every_kind_of_structural_change_is_listed():
    model = chain(
        "[m] a = Mul(x, w) [l] b = LeakyRelu(a) [gone] c = Identity(b) [f] y = Add(c, old)",
        weights="float w = {2}, float old = {1}",
    )
    other = chain(
        "[m] a = Mul(x, w) [l] b = LeakyRelu<alpha=0.5>(a) [new] t = Neg(b) [g] y = Sub(bias, t)",
        weights="float w = {3}, float bias = {1}",
    )
    assert set(wb.compare(model, other, X).changes) == {
        ("weight", "changed", "w", "by 50%"),
        ("weight", "removed", "old", "float32[]"),
        ("weight", "added", "bias", "float32[]"),
        ("node", "changed", "l", "alpha: 0.01 → 0.5"),
        ("node", "changed", "f", "Add → Neg, Sub"),
        ("node", "removed", "gone", "Identity"),
        ("node", "added", "new", "Neg"),
    }


def test_a_saved_and_reloaded_model_has_no_changes():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (3,))
    graph.add_output(graph.add_node("LeakyRelu", [x], alpha=0.1).outputs[0])
    model = wb.Model(graph)
    assert wb.compare(model, wb.load(model.to_onnx()), X).changes == ()


def test_a_changed_opset_is_listed():
    model = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    assert ("opset", "changed", "ai.onnx", "21 → 22") in wb.compare(
        model, model.to_opset(22)
    ).changes
