"""The one view in real JupyterLab, in a window of 1280×720."""

import inspect

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.browser import box_in, wait_until_still
from tests.support.pictures import chain

pytestmark = pytest.mark.browser

SETUP = """
import workbench as wb
model = wb.example("transformer")
x = model.sample_inputs()
view = model.show(inputs=x)
view
"""
FINDING = """
import workbench as wb
model = wb.example("overflow")
view = model.find_nan(model.sample_inputs()).show()
view
"""
SMALLEST_TEXT = """canvas => Math.min(...[...canvas.querySelectorAll("text, tspan")]
    .filter(text => text.textContent && !text.children.length && text.getBoundingClientRect().width)
    .map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().d))"""
CROWDED = [
    f"{inspect.getsource(chain)}\nchain(60).show(color='flops')",  # The kernel lacks `tests`.
    "chain(40).debug([1.0] * 4).show(color='flops', height=340)",  # Python expects more room.
    "model.show(color='flops', open='all', dims={'batch': 123456})",
]
COVERED_TEXT = """canvas => {
    const shown = selector => [...canvas.querySelectorAll(selector)].filter(
        each => getComputedStyle(each).visibility === "visible" && !each.closest(".wb-held"));
    const texts = shown("text").map(text => [text, text.getBoundingClientRect()]);
    return shown(".wb-badge").flatMap(badge => {
        const a = badge.getBoundingClientRect();
        const covers = ([text, b]) => !badge.contains(text)
            && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
        return texts.filter(covers).map(([text]) => `${badge.textContent} on ${text.textContent}`);
    });
}"""


def lies_in(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(
        b[start] - 1 <= a[start] and a[start] + a[size] <= b[start] + b[size] + 1
        for start, size in (("x", "width"), ("y", "height"))
    )


@pytest.fixture(scope="module")
def opened(lab_server):
    yield lab_server.run([SETUP, "wb.example('digits').show()", *CROWDED], width=1280, height=720)
    lab_server.close_notebooks()


@pytest.fixture
def notebook(opened):
    yield opened
    assert opened.errors == []


@pytest.fixture
def view(notebook):
    return notebook.output(0).locator(".wb-view")


@pytest.mark.parametrize("cell", [0, 1, 2, 3])
def test_the_first_picture_is_whole_and_readable(notebook, cell):
    view = notebook.output(cell).locator(".wb-view")
    expect(view.locator(".wb-box").first).to_be_visible()
    expect(notebook.output(cell).get_by_text("static picture").first).to_be_hidden()
    expect(view.get_by_label("Minimap")).to_be_hidden()
    wait_until_still(notebook.page)
    buttons = view.locator(".wb-tools").bounding_box()
    for box in view.locator(".wb-box > .wb-shape, .wb-badge:visible").all():
        assert lies_in(box, view.locator(".wb-stage"))
        assert box.bounding_box()["x"] + box.bounding_box()["width"] <= buttons["x"] + 2
    assert view.locator(".wb-canvas").evaluate(SMALLEST_TEXT) >= 10.99


@pytest.mark.parametrize("cell", [2, 3, 4])
def test_no_badge_covers_text_at_any_zoom(notebook, cell):
    view = notebook.output(cell).locator(".wb-view")
    expect(view.locator(".wb-box").first).to_be_visible()
    view.locator(".wb-stage").press("0")
    for _ in range(7):
        wait_until_still(notebook.page)
        assert view.locator(".wb-canvas").evaluate(COVERED_TEXT) == []
        view.locator(".wb-stage").press("+")
    assert view.locator(".wb-badge:visible").count() > 5


def test_a_long_size_can_be_read_in_its_field(notebook):
    field = notebook.output(4).get_by_label("batch")
    expect(field).to_have_value("123456")
    assert field.evaluate("field => field.scrollWidth <= field.clientWidth")


def test_an_opened_layer_comes_into_view_and_its_title_stays(notebook, view):
    stage = view.locator(".wb-stage")
    box_in(view, "layer.0–1").dblclick()
    box_in(view, "/encoder/layer.1").dblclick()
    expect(box_in(view, "/encoder/layer.1/attention")).to_be_in_viewport()
    notebook.evaluate("view.selected = '/encoder/layer.1/attention/Softmax'")
    expect(view.get_by_label("Minimap")).to_be_visible()
    expect(view.locator(".wb-selected > title")).to_have_text("/encoder/layer.1/attention/Softmax")
    wait_until_still(notebook.page)
    for title in "encoder", "layer.1", "attention":
        assert lies_in(view.locator(".wb-frame-title").get_by_text(title, exact=True), stage)
    view.get_by_label("Minimap").click(position={"x": 18, "y": 1})
    expect(box_in(view, "input tokens: int64 1×16")).to_be_in_viewport()


def test_search_marks_its_hits_and_steps_through_them(notebook, view):
    view.get_by_role("button", name="Fold all").click()
    view.get_by_role("searchbox").fill("attention/Softmax")
    expect(view.locator(".wb-box.wb-hit > title")).to_have_text(["layer.0–1"])
    for layer in 0, 1:
        view.get_by_role("searchbox").press("Enter")
        notebook.wait_until(f"view.selected == '/encoder/layer.{layer}/attention/Softmax'")
    expect(view.locator(".wb-hit-count")).to_contain_text("2 of 2")
    view.get_by_role("searchbox").press("Escape")
    expect(view.locator(".wb-hit")).to_have_count(0)


def test_one_click_is_answered_in_four_tabs_and_all_of_it_fits(notebook, view):
    notebook.evaluate("view.add(wb.compare(model, model.to_float16(), x))")
    view.get_by_role("button", name="Profile").click()
    expect(view.locator(".wb-findings")).to_contain_text("measured on tokens 1×16")
    view.get_by_role("button", name="Run", exact=True).click()
    expect(view.locator(".wb-counter")).to_contain_text("Step 77 of 77")
    notebook.evaluate("view.selected = '/encoder/layer.0/attention/Softmax'")
    for tab in "Details", "Time", "Error", "Values":
        view.get_by_role("tab", name=tab).click()
        expect(view.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")
        assert "/encoder/layer.0/attention/Softmax" in view.get_by_role("tabpanel").inner_text()
        view.scroll_into_view_if_needed()
        assert lies_in(view, notebook.page.locator(".jp-WindowedPanel-outer"))
    view.get_by_role("button", name="Full screen").click()
    expect(notebook.page.locator(":fullscreen .wb-transport")).to_be_in_viewport(ratio=0.99)
    view.get_by_role("button", name="Full screen").click()


def test_keys_work_after_a_button_and_in_either_case(notebook, view):
    notebook.evaluate("view.add(model.debug(x)); view.selected = '/head'")
    view.get_by_role("button", name="Run through it").click()
    expect(view.locator(".wb-status:visible")).to_have_text("Has run")
    notebook.page.keyboard.press("Shift+B")
    notebook.wait_until("view.debugger.breakpoints == ['/head']")
    view.get_by_role("button", name="Zoom in", exact=True).click()
    notebook.page.keyboard.press("Shift+F")
    expect(view.locator(".wb-crumbs [aria-current]")).to_have_text("head")
    expect(notebook.page.locator(".jp-CodeCell")).to_have_count(2 + len(CROWDED))


def test_a_button_says_when_it_waits_for_the_compiler(notebook, view, tmp_path):
    done = tmp_path / "done"
    notebook.evaluate(
        f"""
import os, time
from workbench.support.waiting import compiling
def slow(change):
    with compiling("sum"):
        while not os.path.exists({str(done)!r}):
            time.sleep(0.05)
view.observe(slow, "color")"""
    )
    try:
        view.locator(".wb-toolbar select").first.select_option("parameters")
        expect(view.get_by_text("Compiling the loop 'sum'")).to_be_visible()
    finally:
        done.touch()
    expect(view.get_by_text("Compiling the loop")).to_have_count(0)


def test_an_edit_appears_when_its_cell_ends(notebook, view):
    notebook.evaluate("view.selected = node = model.select('Softmax')[0]")
    notebook.evaluate("node.op_type = 'Hardmax'")
    expect(view.locator(".wb-selected")).to_contain_text("Hardmax")


def test_it_outlives_a_restart_a_reload_and_a_loss_of_trust(lab):
    notebook = lab.run([FINDING, "model"], width=1280, height=720)
    page, output = notebook.page, notebook.output(0)
    output.get_by_role("button", name="Start").click()
    output.get_by_role("button", name="Step").click()
    expect(output.locator(".wb-stand-in")).to_contain_text("Debugger at step 1 of")

    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(output.get_by_text("The kernel is gone").first).to_be_visible()
    output.get_by_role("slider", name="Step").press("End")
    output.get_by_role("slider", name="Step").press("Home")
    expect(output.locator(".wb-counter")).to_contain_text("Step 1 of")

    def shown():
        expect(output.get_by_alt_text("Picture").locator("visible=true")).to_have_count(1)
        return output.inner_text()

    notebook.command("docmanager:save")
    page.reload()
    expect(output).to_contain_text("model not found")
    assert "model not found" not in shown()
    for phrase in "overflows float16", "Debugger at step 1 of", "run this cell again":
        assert phrase in shown()

    path = lab.folder / page.evaluate("() => jupyterapp.shell.currentWidget.context.path")
    content = nbformat.read(path, as_version=4)
    content.cells[0].source += "# Another's notebook"
    nbformat.write(content, path)
    page.reload()
    expect(output.locator(".jp-mod-trusted")).to_have_count(0)
    assert shown().count("overflows float16") == 1
    expect(notebook.output(1).get_by_alt_text("Picture")).to_be_visible()
    assert "Exp" not in notebook.output(1).inner_text()
