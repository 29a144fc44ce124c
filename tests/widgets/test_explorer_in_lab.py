from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import box_in as box
from tests.support.browser import wait_until_still
from tests.support.pictures import AWKWARD_NAMES

pytestmark = pytest.mark.browser

SETUP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import ipywidgets
from tests.support.pictures import awkward, stack
model = stack()
first, second, odd = model.show(open=False), model.show(open=False), awkward().show(open="all")
"""


@pytest.fixture(scope="module")
def notebook(lab_server):
    yield lab_server.run(
        [SETUP, "first", "ipywidgets.HBox([second, ipywidgets.Label('x')])", "odd"]
    )
    lab_server.close_notebooks()


@pytest.fixture
def view(notebook):
    """The first explorer, put back as it began."""
    notebook.evaluate("first.selected, first.color = None, 'family'")
    notebook.evaluate(
        "first._picture.focus = None; first._picture.opened = set(); first._publish()"
    )
    view = notebook.output(1).locator(".wb-explorer")
    expect(view.locator(".wb-box")).to_have_count(5)
    view.get_by_role("button", name="Fit").click()
    yield view
    assert notebook.errors == []
    assert [
        url for url in notebook.requests if url.startswith("http") and "127.0.0.1" not in url
    ] == []


def top_centre(locator):
    locator.wait_for()
    wait_until_still(locator.page)
    rect = locator.locator("> .wb-shape").bounding_box()
    return rect["x"] + rect["width"] / 2, rect["y"]


def test_a_layer_opens_and_closes_in_place_in_that_explorer_alone(notebook, view):
    before = top_centre(box(view, "/stem"))
    box(view, "/stem").dblclick()
    expect(view.locator(".wb-frame")).to_be_attached()
    assert top_centre(view.locator(".wb-frame")) == pytest.approx(before, abs=3)
    expect(notebook.output(2).locator(".wb-box")).to_have_count(5)
    view.locator(".wb-heading text").dblclick()
    assert top_centre(box(view, "/stem")) == pytest.approx(before, abs=3)


def test_selection_goes_both_ways(notebook, view):
    box(view, "/stem").click()
    notebook.wait_until("first.selected == '/stem' and second.selected is None")
    notebook.evaluate("first.selected = '/body/block.2/dense/MatMul'")
    expect(view.locator(".wb-selected > title")).to_have_text("/body/block.2/dense/MatMul")
    expect(view.locator(".wb-weight-bars")).to_be_visible()
    canvas = view.locator(".wb-canvas").bounding_box()
    x, y = top_centre(view.locator(".wb-selected"))
    assert x == pytest.approx(canvas["x"] + canvas["width"] / 2, abs=3)
    assert y == pytest.approx(canvas["y"] + canvas["height"] / 2, abs=40)


def test_search_opens_the_hit_and_a_breadcrumb_focuses_on_its_layer(notebook, view):
    view.get_by_role("searchbox").press_sequentially("block.3 relu")
    view.get_by_role("searchbox").press("Enter")
    expect(view.locator(".wb-selected > title")).to_have_text("/body/block.3/Relu")
    view.locator(".wb-crumbs").get_by_text("block.3", exact=True).click()
    expect(box(view, "/stem")).to_have_count(0)
    expect(view.locator(".wb-stub")).to_have_count(2)


def test_an_overlay_follows_the_dimensions_and_errors_appear(view):
    view.get_by_label("Colour by").select_option("flops")
    expect(view.locator(".wb-legend")).to_contain_text("FLOPs at batch=1")
    for text, place, expected in [
        ("10", box(view, "/stem").locator(".wb-badge"), str(2 * 10 * 8)),
        ("ten", view.get_by_role("alert"), "must be a whole number"),
        ("", box(view, "/stem"), "batch×8"),
    ]:
        view.get_by_label("batch").fill(text)
        view.get_by_label("batch").press("Enter")
        expect(place).to_contain_text(expected)


def test_keys_walk_the_graph_and_do_not_reach_the_notebook(notebook, view):
    box(view, "/stem").click()
    for key in ["ArrowDown", "ArrowDown", "d", "d", "Enter"]:
        notebook.page.keyboard.press(key)
    expect(box(view, "/head/Sin")).to_be_attached()
    notebook.wait_until("first.selected == '/head'")
    expect(notebook.page.locator(".jp-CodeCell")).to_have_count(4)


def test_the_wheel_scrolls_the_notebook_and_zooms_only_with_control(notebook, view):
    page, world = notebook.page, view.locator(".wb-canvas > g")
    box(view, "/body").hover()
    style, top = world.get_attribute("style"), view.bounding_box()["y"]
    page.mouse.wheel(0, 60)
    page.wait_for_function(
        "([view, top]) => view.getBoundingClientRect().y < top", arg=[view.element_handle(), top]
    )
    expect(world).to_have_attribute("style", style)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -60)
    page.keyboard.up("Control")
    expect(world).not_to_have_attribute("style", style)


def test_full_screen_fills_the_screen(notebook, view):
    view.get_by_role("button", name="Full screen").click()
    expect(notebook.page.locator(":fullscreen .wb-window")).to_have_css("height", "1000px")
    view.get_by_role("button", name="Full screen").click()
    expect(view.locator(".wb-window")).to_have_css("height", "540px")


@pytest.mark.usefixtures("view")
def test_awkward_names_stay_text_and_inside_their_boxes(notebook):
    odd = notebook.output(3).locator(".wb-explorer")
    for name in AWKWARD_NAMES[6:9]:
        odd.get_by_role("searchbox").fill(name)
        odd.get_by_role("searchbox").press("Enter")
        expect(odd.locator(".wb-panel header code")).to_have_text(name)
        notebook.wait_until(f"odd.selected == {name!r}")
    expect(odd.locator("script, img")).to_have_count(0)
    assert notebook.page.evaluate("window.hacked") is None
    spilling = odd.locator(".wb-box > text").evaluate_all(
        """texts => texts.filter(text => text.getBBox().width
            > text.parentNode.querySelector(".wb-shape").getBBox().width).map(t => t.textContent)"""
    )
    assert spilling == []
