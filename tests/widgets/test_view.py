"""One view for several results: its tabs, its colours, its sizes and its static form."""

import numpy as np
import pytest

import workbench as wb
from tests.support.browser import ask, words
from tests.support.pictures import Drawn, stack
from tests.support.results import made_up_profile
from tests.support.variants import batch, network, scaled
from workbench.errors import InputError
from workbench.results import Column, Format, NodeTable, Result, Row, snapshot

SIZED_BY_DATA = """g (float[N] x) => (y) {
    [find] i = NonZero(x)  f = Cast<to=1>(i)  [square] y = Mul(f, f) }"""


def heading(view):
    return words(view._controls["heading"])


def sizes(view):
    return [size for _, size, _ in view._controls["axes"]]


def box(view, name):
    return Drawn(view._scene["svg"]).box(name)


@pytest.fixture
def model():
    return stack()


@pytest.fixture
def x():
    return np.ones((3, 8), np.float32)


class TestOneView:
    def test_every_show_gives_the_same_class_with_its_own_tab_in_front(self):
        model = wb.example("overflow")
        x = model.sample_inputs()
        results = model, model.debug(x), model.find_nan(x), model.profile(x, budget=0)
        views = [result.show() for result in (*results, wb.compare(model, model, x))]
        assert {type(view).__qualname__ for view in views} == {"View"}
        fronts = [view._parts["front"] for view in views]
        assert fronts == ["Details", "Values", "Values", "Time", "Error"]
        assert "overflows float16" in heading(views[2])

    def test_one_selection_is_answered_in_every_tab(self):
        model, x = network(), batch()
        profile, debugger = model.profile(x, budget=0), model.debug(x)
        debugger.finish()
        view = model.show().add(profile, wb.compare(model, scaled(network(), w1=1.01), x), debugger)
        view.selected = "/layer1/MatMul"
        assert view._selection["answers"]["Error"][0] == "local 1%"
        assert view.bars.selected == view.ranking.selected == "/layer1/MatMul"
        output = model.graph.node("/layer1/MatMul").results[0].name
        assert view._front.inspector._content["cards"][0]["name"] == output
        titles = [title for _, title in view._controls["colors"]]
        assert titles[4:] == ["Time on numpy", "Local error", "Inherited error", "Total error"]

    def test_an_overlay_of_a_result_in_the_view_is_its_entry_in_the_menu(self):
        diff = wb.compare(network(), scaled(network(), w1=1.01), batch())
        view = diff.show()
        view.color = diff.overlay("total")
        assert (view._controls["color"], len(view._controls["colors"])) == ("Total error", 7)

    def test_a_result_of_a_related_model_is_joined_by_key(self):
        text = "g (float[2] x) => (float[2] y) {{ [{}] a = Neg(x)  [{}] y = Exp(a) }}"
        first, second = wb.parse(text.format("p", "q")), wb.parse(text.format("q", "p"))
        view = first.show().add(second.profile(budget=0))
        view.selected = "p"
        assert (view.bars.selected, words(view._selection["answers"]["Time"][1])[:3]) == (
            "q",
            "Neg",
        )
        view.bars.selected = "p"
        assert view.selected == "q"

    def test_what_does_not_belong_is_refused_and_changes_nothing(self, model):
        view = model.show()
        for stranger, reason in (made_up_profile(), "another model"), (None, "not None"):
            with pytest.raises(InputError, match=reason):
                view.add(stranger)
        assert (view.color, view._parts["front"], hasattr(view, "bars")) == (
            "family", "Details", False,
        )  # fmt: skip

    def test_any_result_gets_a_tab_and_a_colour_without_a_class_of_its_own(self, model):
        class Inputs(Result):
            FORMAT = Format("example.inputs", 1)
            node_table = NodeTable(
                [Column("inputs", "Inputs")],
                [Row(i, {"inputs": len(n.inputs)}) for n, i in snapshot(model.program).items()],
            )

        view = model.show().add(Inputs())
        view.selected = "/body/block.0/dense/MatMul"
        assert view._selection["answers"]["Inputs"][0] == box(view, view.selected).badge == "2"

    def test_another_debugger_takes_the_place_of_the_first_and_keeps_the_selection(self, model, x):
        view = model.debug(x).show()
        view.selected = "x"
        second = model.debug(x[:2])
        view.add(second)
        assert (view.debugger, view.selected, sizes(view)) == (second, "x", [2])
        assert view._front.inspector._content["cards"][0]["type"] == "float32[2,8]"

    def test_the_buttons_run_profile_and_search_on_the_inputs(self):
        model = wb.example("overflow")
        view = model.show(inputs=model.sample_inputs())
        ask(view, "run")
        assert view.debugger.done
        ask(view, "find_nan")
        assert view.debugger.path == "/softmax/Exp"
        assert (view.error, "overflows float16" in heading(view)) == ("", True)

    def test_a_search_without_a_nan_says_so(self):
        view = wb.example("chain").show(inputs=[1, 2])
        ask(view, "find_nan")
        assert heading(view).startswith("No NaN")


class TestSizes:
    def test_one_click_settles_what_depends_on_data(self):
        model = wb.parse(SIZED_BY_DATA)
        view = model.show("flops")
        ask(view, "resize", sizes=["7"])
        assert heading(view).endswith("Settle with sample inputs")
        ask(view, "settle")
        assert (box(view, "square").badge, sizes(view)) == ("7", [7])
        assert heading(view) == "Shapes and costs are for sample inputs."

    @pytest.mark.parametrize(
        ("action", "arguments"), [("settle", {}), ("resize", {"sizes": ["3"]})]
    )
    def test_inputs_outlast_a_size_field(self, action, arguments):
        view = wb.parse(SIZED_BY_DATA).show("flops", inputs=[1, 0, 2])
        ask(view, "resize", sizes=["9"])
        assert (sizes(view), heading(view).endswith("Back to the inputs")) == ([9], True)
        ask(view, action, **arguments)
        assert (box(view, "square").badge, sizes(view), heading(view)) == ("2", [3], "")

    def test_times_stand_only_beside_the_sizes_that_were_measured(self, model, x):
        view = model.show(dims={"batch": 50}).add(model.profile(x, budget=0))
        assert (sizes(view), "measured on x 3×8" in heading(view)) == ([3], True)
        ask(view, "resize", sizes=["9"])
        assert (sizes(view), "cannot change" in view.error) == ([3], True)
        view.selected = "/stem"
        ask(view, "turn_to", tab="Details")
        view.color = "family"
        assert (sizes(view), view._selection["answers"]["Time"][0]) == ([50], "")

    def test_profiles_of_two_sizes_each_bring_their_own(self, model, x):
        small, large = model.profile(x[:1], budget=0), model.profile(x, budget=0)
        view = model.show().add(small, large)
        assert (view._parts["front"], sizes(view)) == ("Time 2", [3])
        view.color = small
        assert (view._parts["front"], sizes(view)) == ("Time", [1])


class TestEdits:
    def test_the_picture_and_a_fresh_display_follow(self, model):
        view = model.show(open="all")
        model.graph.node("/head/Sin").op_type = "Tan"
        assert "Tan" in Drawn(view.to_svg()).titles
        model.graph.node("/head/Sin").op_type = "Abs"
        assert "Abs" in Drawn(view._repr_mimebundle_()[0]["image/svg+xml"]).titles
        assert "Abs" in Drawn(view._scene["svg"]).titles

    def test_a_click_on_a_removed_node_says_so(self, model):
        view = model.show({"/head/Cos": 1}, open="all")
        token, cos = box(view, "/head/Cos").id, model.graph.node("/head/Cos")
        model.graph.replace_all_uses(cos.results[0], cos.inputs[0])
        model.graph.remove_node(cos)
        ask(view, "select", target=token)
        assert view.error == "That has been removed from the model."
        assert "Cos" not in Drawn(view._scene["svg"]).titles

    def test_older_figures_are_marked(self, model, x):
        view = model.show().add(model.profile(x, budget=0))
        model.graph.node("/head/Sin").op_type = "Tan"
        view.selected = "/head"
        assert "edited since this was measured" in heading(view)


def test_search_reaches_every_hit_a_page_at_a_time():
    view = stack(blocks=150).show()
    first, second = (ask(view, "search", query="/Relu", start=start) for start in (0, 100))
    names = [name for _, name, _ in first["hits"] + second["hits"]]
    assert names[:150] == [f"/body/block.{number}/Relu" for number in range(150)]


def test_a_list_keeps_the_part_of_a_name_that_differs():
    graph = wb.Graph()
    value = graph.add_input("x", "float32", (2,))
    for layer in range(6):
        for part in "intermediate", "output", "attention/output":
            name = f"/encoder/layer.{layer}/{part}/dense/Exp"
            (value,) = graph.add_node("Exp", [value], name=name).results
    graph.add_output(value)
    rows = wb.Model(graph).profile(budget=0).show().bars._content["lists"]["node"]
    assert (len({row["name"] for row in rows}), {row["kind"] for row in rows}) == (18, {"Exp"})


def test_the_static_form_holds_the_point():
    model = wb.example("overflow")
    finding = model.find_nan(model.sample_inputs())
    diff = wb.compare(network(), scaled(network(), w2=1.05), batch())
    expected = {
        finding.show(): ["overflows float16", f"Debugger at step {finding.position}"],
        diff.show(): ["The models differ", "/layer2/MatMul MatMul 5%"],
        made_up_profile().show(): ["10 ms", "/head/Softmax"],
    }
    for view, phrases in expected.items():
        still = view._repr_mimebundle_()[0]["text/html"]
        assert [p for p in [*phrases, "run this cell again"] if p not in words(still)] == []
        assert 'src="data:image/svg+xml' in still


def test_a_node_that_cannot_run_at_these_sizes_is_named_before_and_after_settling():
    model = wb.parse("g (float[N] x, float[3] b) => (y) { [add] s = Add(x, b)  y = Neg(s) }")
    view = model.show(dims={"N": 5})
    for _ in range(2):
        assert "cannot broadcast [5] with [3]" in heading(view)
        assert "lower bounds" in heading(view)
        ask(view, "settle")


def test_a_colour_is_worked_out_once_for_all_views_of_a_model(model, monkeypatch):
    profile = model.profile(budget=0)
    first, second = model.show(color="flops"), model.show()
    third = profile.show(color="flops")
    third.color = profile
    monkeypatch.setattr("workbench.render.picture.fold_values", None)
    second.color, third.color = "flops", "flops"
    third.color = profile
    assert second._scene["svg"] == first._scene["svg"]
    assert second.error == third.error == ""


def test_a_report_opens_on_its_flops_at_its_sizes():
    model = wb.parse("g (float[N,3] x, float[3,5] w) => (y) { y = MatMul(x, w) }")
    picture = model.analyze(dims={"N": 7}).show().to_svg()
    assert f">{2 * 7 * 3 * 5}<" in picture
    assert "7×5" in picture
