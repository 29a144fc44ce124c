"""The Python side of the widgets for profiles and timings."""

from dataclasses import replace

import pytest

import workbench as wb
from tests.support.browser import ask, words
from tests.support.pictures import Drawn, chain
from tests.support.results import around, dot_timings, made_up_profile
from workbench.errors import InputError
from workbench.profiling import Profile


@pytest.fixture
def view():
    return made_up_profile().show()


def selections(view):
    return [part.selected for part in (view, view.timeline, view.bars, view.explorer)]


@pytest.mark.parametrize("name", ["/body/Relu", "/head", "/head/Identity"])
def test_a_selection_in_any_part_reaches_the_others(view, name):
    for part in (view, view.timeline, view.bars, view.explorer):
        part.selected = name
        assert selections(view) == [name] * 4
        part.selected = None
        assert selections(view) == [None] * 4


def test_a_kernel_that_belongs_to_no_node_is_selected_outside_the_graph(view):
    view.selected = "/body/Relu"
    view.bars.selected = "(ReorderOutput)"
    assert selections(view) == ["(ReorderOutput)"] * 4
    assert view._selection["id"] is None
    view.explorer.selected = "x"
    assert (view.selected, view.bars._marked, view.timeline._marked) == ("x", [], [])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("/body/Relu", "Fused with 1 other node into one FusedMatMul kernel, which takes 6 ms."),
        ("/head/Identity", "Folded away"),
        ("(ReorderOutput)", "belongs to no node"),
        ("/body", "6 ms (60.0%), of which 1.5 ms in its own nodes"),
    ],
)
def test_the_details_say_what_became_of_the_selection(view, name, words):
    view.selected = name
    assert words in view._selection["answers"]["Time"][1]


def test_a_share_of_a_fused_kernel_is_marked_as_rough_wherever_it_stands(view):
    view.selected = "/body/Relu"
    drawn, lists = Drawn(view._scene["svg"]), view.bars._content["lists"]
    listed = {line["whole"]: line["texts"][0] for line in lists["node"] + lists["layer"]}
    figure, sentence = view._selection["answers"]["Time"]
    assert drawn.box("/body/Relu").badge == listed["/body/Relu"] == figure == "~ 1.5 ms"
    assert "~ 1.5 ms" in sentence
    assert "~ 1.5 ms" in view._selection["details"]
    assert drawn.box("/head/Softmax").badge == listed["/head/Softmax"] == "3 ms"
    assert listed["/body"] == "6 ms"


def test_the_heading_says_when_the_nodes_take_longer_than_the_run(view):
    assert "one by one" not in view._controls["heading"]
    profile = made_up_profile()
    quicker = Profile(replace(profile.data, total=around(0.009)), profile.program)
    assert "its nodes take 10 ms" in quicker.show()._controls["heading"]


def test_the_details_keep_a_cost_that_only_the_profile_knows():
    model = wb.parse("""g (float[4] x) => (int64[1, ?] y) {
        found = NonZero(x)  [double] y = Add(found, found) }""")
    view = model.profile([1.0, 0, 1, 1], budget=0).show()
    view.selected = "double"
    assert " 3 FLOPs" in words(view._selection["details"])


def test_a_node_whose_name_hides_its_layer_is_listed_and_found_by_that():
    model = chain(4)
    modules = "layer.0.attention", "head.0", "layer.1.attention", "layer.1.output"
    names = "node_Neg_7", "node_neg", "node_neg_1", "node_neg_2"
    for node, module, name in zip(model.graph.nodes, modules, names, strict=True):
        node.name = name
        node.metadata["pkg.torch.onnx.name_scopes"] = repr(
            ["", module.rpartition(".")[0], module, "neg"]
        )
    view = model.profile(budget=0).show()
    lines = {
        line["whole"]: (line["name"], line["kind"]) for line in view.bars._content["lists"]["node"]
    }
    assert lines["node_Neg_7"] == ("layer.0/attention", "Neg_7")
    assert lines["node_neg"] == ("head/0", "Neg")
    assert lines["node_neg_2"] == ("layer.1/output", "Neg")
    hits = [hit[1:] for hit in ask(view, "search", query="layer.1 output neg")["hits"]]
    assert hits[0] == ["node_neg_2", "Neg in /layer.1/output"]


def test_a_profile_paints_its_model():
    model = wb.example("digits")
    assert "Time on numpy" in model.to_svg(color=model.profile(budget=0))


def test_both_widgets_leave_a_picture_for_static_pages(view):
    for widget in view, dot_timings().show():
        bundle = widget._repr_mimebundle_()
        data = bundle[0] if isinstance(bundle, tuple) else bundle
        assert data["image/svg+xml"].startswith("<svg")


def test_wrong_settings_are_refused_and_change_nothing(view):
    chart = dot_timings().show()
    for widget, trait in (view, "selected"), (view.bars, "by"), (chart, "metric"):
        before = getattr(widget, trait)
        with pytest.raises(InputError, match="named 'nothing'"):
            setattr(widget, trait, "nothing")
        assert getattr(widget, trait) == before
