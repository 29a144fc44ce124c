"""A picture never looks surer than the figures behind it."""

import numpy as np
import pytest

import workbench as wb
from tests.support.pictures import Drawn, stack
from workbench.render.diagram.details import Details
from workbench.render.picture import Picture
from workbench.results import Overlay

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>\n'
SIZED_BY_DATA = """g (float[6] x, bool[6] keep) => (z) {
    ["/known/Neg"] a = Neg(x)
    ["/known/Abs"] b = Abs(a)
    ["/partly/Exp"] c = Exp(b)
    ["/partly/Compress"] d = Compress(c, keep)
    ["/partly/Log"] e = Log(d)
    [last] z = Neg(e)
}"""
CHOICE = """g (bool c, float[10] x) => (y) {
    [choice] y = If <then_branch = a () => (p) { [one] p = Neg(x) },
                     else_branch = b () => (r) { q = Neg(x)  [two] r = Neg(q) }> (c)
}"""
CALLS = """g (float[5] x, float[95] u) => (y, v) { [small] y = my.F(x)  [large] v = my.F(u) }
    <domain: "my", opset_import: ["": 21]>
    F (a) => (b) { [square] b = Mul(a, a) }"""


def hatched(picture):
    marked = {g.get("data-id") for g in picture.root.findall(".//*[@class='wb-hatch']/..")}
    return {box.tooltip for box in picture.boxes if box.id in marked}


def details(model, name, **options):
    return Details(Picture(model.program, **options), str).of(model.graph.node(name))


def test_unknown_is_hatched_and_a_bound_says_so():
    model = wb.parse(HEADER + SIZED_BY_DATA)
    picture = Drawn(model.to_svg("flops", open=False))
    assert hatched(picture) == {"/partly", "last"}
    assert [picture.box(name).badge for name in ("/known", "last")] == ["12", "unknown"]
    assert picture.box("/partly").badge.startswith("≥ ")
    assert "unknown, a lower bound" in picture.text
    assert "<b>unknown</b><span>FLOPs" in details(model, "last")
    assert "Dashed: unknown" in model.to_graphviz("flops").source


def test_real_inputs_leave_nothing_hatched():
    inputs = {"x": np.ones(6, np.float32), "keep": np.ones(6, bool)}
    picture = Drawn(wb.parse(HEADER + SIZED_BY_DATA).to_svg("flops", inputs=inputs))
    assert not hatched(picture)
    assert "unknown" not in picture.text


@pytest.mark.parametrize("by_report", [False, True])
def test_an_open_if_costs_at_least_its_cheaper_branch(by_report):
    model = wb.parse(HEADER + CHOICE)
    picture = Drawn(model.to_svg(model.analyze() if by_report else "flops", open=False))
    assert picture.box("choice").badge == "≥ 10"
    assert "<b>≥ 10</b><span>FLOPs" in details(model, "choice")
    assert "<b>≥ 10</b><span>FLOPs" in model._repr_html_()


def test_a_loop_of_unknown_length_is_not_priced_as_one_iteration():
    model = wb.parse(
        HEADER
        + """g (int64 n, float[10] x) => (y) {
            [loop] y = Loop <body = b (int64 i, bool c, float[10] p) => (c, q) { q = Neg(p) }>
                (n, , x)
        }"""
    )
    assert Drawn(model.to_svg("flops", open=False)).box("loop").badge == "unknown"


def test_each_call_has_its_own_cost_inside_too_and_an_average_is_marked():
    model = wb.parse(HEADER + CALLS)
    closed, opened = (Drawn(model.to_svg("flops", open=each)) for each in (False, "all"))
    assert [closed.box(call).badge for call in ("small", "large")] == ["5", "95"]
    assert [box.badge for box in opened.boxes if box.lines[0] == "Mul square"] == ["5", "95"]
    for color, badges in (model.analyze(), ["5", "95"]), ({"square": 100}, ["~ 50"] * 2):
        boxes = Drawn(model.to_svg(color, open="all")).boxes
        assert [box.badge for box in boxes if box.lines[0] == "Mul square"] == badges
    assert "<b>95</b><span>FLOPs" in details(model, "large")


def test_a_call_within_a_call_or_a_loop_has_its_own_cost():
    model = wb.parse(
        HEADER
        + """g (float[2] x, float[30] y) => (a, b) { a = my.Outer(x)  b = my.Outer(y) }
        <domain: "my", opset_import: ["": 21, "my": 1]>
        Outer (v) => (w) {
            once = my.Inner(v)
            n = Constant <value_int = 3> ()
            w = Loop <body = body (int64 i, bool c, s) => (c, t) { t = my.Inner(s) }> (n, "", once)
        }
        <domain: "my", opset_import: ["": 21]>
        Inner (p) => (q) { q = Mul(p, p) }"""
    )
    boxes = Drawn(model.to_svg("flops", open="all")).boxes
    assert [box.badge for box in boxes if box.lines[0] == "Mul"] == ["2", "6", "30", "90"]


def test_a_painted_result_brings_its_warnings():
    class Noisy:
        notes = ("Do not conclude from <this>.",)

        def overlay(self):
            return Overlay("Time", {"/head/Sin": 1})

    assert "Do not conclude from <this>." in Drawn(stack().to_svg(Noisy())).text


@pytest.mark.parametrize(("choice", "runs"), [(True, "then_branch"), (False, "else_branch")])
def test_a_model_that_is_one_if_opens_on_the_branch_that_runs(choice, runs):
    def branch(name):
        nodes = (f'["/block.{i // 5}/N{i}"] {name}{i + 1} = Neg({name}{i})' for i in range(20))
        return f"{name} () => ({name}20) {{ {name}0 = Abs(x) {' '.join(nodes)} }}"

    model = wb.parse(
        HEADER
        + f"""g (bool c, float[2] x) => (y) {{
            [if] y = If <then_branch = {branch("a")}, else_branch = {branch("b")}> (c) }}"""
    )
    inputs = {"c": np.array(choice), "x": np.ones(2, np.float32)}
    picture = Drawn(model.to_svg(inputs=inputs))
    assert picture.frames[:2] == ["If", runs]
    assert picture.text.count("does not run") == 1
    focused = Drawn(model.to_svg(inputs=inputs, focus="block.2"))
    assert focused.frames == ["block.2"]
    assert "does not run" not in focused.text
    layers = [line for line in repr(model.analyze(inputs)).splitlines() if line.startswith("/if.")]
    assert {line.split("/")[1] for line in layers} == {f"if.{runs}"}


def test_many_constant_outputs_fold_to_one_box():
    graph = wb.Graph()
    for _ in range(40):
        graph.add_output(graph.add_node("Constant", [], value=np.zeros(0)).results[0])
    assert Drawn(wb.Model(graph).to_svg(open=False)).titles[0] == "Constants"


def test_an_edge_tells_its_shape():
    picture = Drawn(stack().to_svg(open=False, dims={"batch": 3}))
    tips = [title.text for title in picture.root.findall(".//*[@class='wb-edge']/{*}title")]
    assert {"x: float32 3×8", "y: float32 3×8"} <= set(tips)


def test_the_bias_of_an_lstm_is_not_a_weight():
    graph = wb.Graph()
    shapes = {"w": (1, 8, 3), "r": (1, 8, 2), "b": (1, 16)}
    weights = [graph.add_initializer(k, np.ones(v, np.float32)) for k, v in shapes.items()]
    x = graph.add_input("x", "float32", (4, 1, 3))
    graph.add_output(graph.add_node("LSTM", [x, *weights], name="n", hidden_size=2).results[0])
    assert "W 1×8×3 · R 1×8×2 · B 1×16" in Drawn(wb.Model(graph).to_svg()).box("n").lines


def test_figures_that_are_all_zero_have_no_scale():
    model = wb.parse("g (float[4] x) => (float[4] y) { y = Identity(x) }")
    assert Drawn(model.to_svg(color="flops")).text.endswith("FLOPs: 0")
