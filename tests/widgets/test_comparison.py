import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.support.browser import box_in
from tests.support.variants import batch, chain, network, scaled
from workbench.errors import InputError

SETUP = """
import workbench as wb
model = wb.example("digits")
other = model.copy()
for layer, factor in (("/conv1/Conv", 1.01), ("/conv2/Conv", 1.05)):
    for value in other.graph.node(layer).inputs[1:]:
        value.tensor = value.tensor.numpy() * factor
view = wb.compare(model, other).show()
view
"""


def roles(view):
    return [card["role"] for card in view.tensors._content["cards"]]


@pytest.fixture
def view():
    return wb.compare(network(), scaled(network(), w1=1.01, w2=1.05), batch()).show()


def test_it_opens_on_the_worst_node_with_its_tensors(view):
    assert view.selected == view.explorer.selected == view.ranking.selected == "/layer2/MatMul"
    assert roles(view) == ["reference", "other", "difference", "local difference"]
    assert "image/svg+xml" in view._repr_mimebundle_()[0]


def test_a_layer_shows_its_worst_node_and_an_input_nothing(view):
    view.selected = "/layer1"
    assert "/layer1/MatMul" in view._selection["answers"]["Error"][1]
    assert roles(view) == ["reference", "other", "difference"]
    view.explorer.selected = "x"
    assert (view.selected, roles(view)) == ("x", [])
    with pytest.raises(InputError, match="named 'typo'"):
        view.selected = "typo"
    assert view.selected == "x"


def test_tensors_of_different_shapes_are_shown_without_a_difference():
    other = chain("y = Concat<axis=0>(x, x)", "float[M] y")
    view = wb.compare(chain("y = Neg(x)"), other, {"x": [1.0, 2.0]}).show()
    assert roles(view) == ["reference", "other"]
    assert "float32[2] against float32[4]" in view._selection["answers"]["Error"][1]


def test_the_list_the_chart_and_the_graph_select_in_a_browser(lab):
    notebook = lab.run([SETUP], height=1300)
    output = notebook.output(0).locator(".wb-view")
    heading, rows = output.locator(".wb-words"), output.locator(".wb-ranked-row")
    expect(output).to_contain_text("The models differ, first at Conv '/conv1/Conv'")
    expect(heading).to_contain_text("/conv2/Conv")

    rows.nth(1).click()
    expect(heading).to_contain_text("/conv1/Conv")
    expect(output.locator(".wb-role")).to_have_text(["reference", "other", "difference"])

    output.locator("[id='wb-cause'] use").nth(1).click(force=True)
    expect(rows.nth(0)).to_have_attribute("aria-pressed", "true")
    expect(heading).to_contain_text("/conv2/Conv")

    output.get_by_role("button", name="Fit").click()
    box_in(output, "/conv2/Relu").click()
    expect(heading).to_contain_text("/conv2/Relu")
    output.locator("[data-role='difference'] .wb-numbers button").first.click()
    expect(output.locator(".wb-sum")).to_contain_text("difference = ")
    assert output.locator(".wb-sum").evaluate("sum => sum.scrollHeight <= sum.clientHeight")

    output.locator(".wb-stage").press("Escape")
    expect(output.locator(".wb-tensor")).to_have_count(0)
    room = output.locator(".wb-inside").bounding_box()["height"]
    assert output.locator(".wb-ranked").bounding_box()["height"] == pytest.approx(room, abs=2)

    output.get_by_role("button", name="Layers").click()
    expect(rows.nth(1)).to_have_attribute("title", "/conv2")
    output.get_by_role("button", name="Structure").click()
    expect(output.locator(".wb-ranked-list")).to_contain_text("weight changed")
    assert notebook.errors == []


def test_a_node_inside_a_piece_says_where_its_error_counts():
    view = wb.compare(chain("[a] h = Neg(x) [b] y = Exp(h)"), chain("y = Exp(x)")).show()
    view.selected = "a"
    assert "Its error counts for Exp b." in view._selection["answers"]["Error"][1]


def test_effects_rank_the_list_and_paint_the_graph():
    body = "[faint] f = Mul(x, a) [loud] g = Mul(x, b) y = Add(f, g)"
    model = chain(body, weights="float a = {0.01}, float b = {0.99}")
    view = wb.compare(model, scaled(model, a=1.5, b=1.02), effects=True).show()
    content = view.ranking._content
    assert content["headings"] == ["Effect", "Local"]
    assert [line["texts"] for line in content["lists"]["node"]] == [
        ["1.98%", "2%"],
        ["0.5%", "50%"],
    ]
    assert view.selected == "loud"
    assert view._selection["answers"]["Error"][0] == "effect 1.98%"


def test_no_box_is_red_when_the_models_agree():
    model, red = wb.example("digits"), "#e2362c"
    half, x = model.to_float16(), model.sample_inputs()
    lenient, strict = (wb.compare(model, half, x, rtol=rtol, atol=rtol) for rtol in (1, 1e-7))
    assert (lenient.agrees, strict.agrees) == (True, False)
    assert red not in lenient.show().to_svg()
    assert red in strict.show().to_svg()
