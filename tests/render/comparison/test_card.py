import math

import pytest

import workbench as wb
from tests.support.variants import batch, chain, network, scaled

HOSTILE = '<img src=x onerror="alert(1)"> $\\frac{$'


def lines_of(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}


def test_the_card_has_the_verdict_the_table_the_chart_and_the_structure_in_that_order():
    page = wb.compare(network(), scaled(network(), w1=1.01), batch())._repr_html_()
    parts = ("The models differ", "<table", "<svg", "Structure: 1 weight changed")
    assert [page.index(part) for part in parts] == sorted(map(page.index, parts))


def test_names_stay_text():
    model = network()
    model.program.name = model.graph.value("a2").name = HOSTILE
    model.graph.value("w1").name = f"{HOSTILE}!"
    for node in model.graph.nodes:
        node.name = node.name.replace("layer", HOSTILE)
    page = wb.compare(model, scaled(model, **{f"{HOSTILE}!": 2}), batch())._repr_html_()
    assert page.count("<img") == page.count('<img alt="Picture"') == 1  # the chart
    assert "&lt;img" in page


def test_the_chart_puts_each_local_error_at_its_place_in_the_run():
    lines = lines_of(wb.compare(network(), scaled(network(), w1=1.01, w2=1.05), batch()).plot())
    assert lines["Local, too large"].ravel() == pytest.approx([2, 0.01, 4, 0.05], rel=1e-3)
    assert list(lines["Total"][:, 0]) == [2, 3, 4, 5]
    assert lines["First divergence"][0, 0] == 2


def test_a_nan_has_a_marker_and_no_error_has_a_chart():
    broken = wb.compare(chain("y = Abs(x)"), chain("y = Sqrt(x)"), {"x": [-1.0]})
    assert math.isfinite(lines_of(broken.plot())["NaN, Inf, shape"][0, 1])
    assert "No error anywhere" in wb.compare(network(), network()).plot()._repr_svg_()


def test_a_long_graph_is_thinned_without_losing_its_worst_node():
    model = network(depth=500, width=2)
    lines = lines_of(wb.compare(model, scaled(model, w7=1.5), batch(width=2)).plot())
    assert lines["Local, too large"].ravel() == pytest.approx([14, 0.5], rel=1e-3)
    assert len(lines["Total"]) <= 800
