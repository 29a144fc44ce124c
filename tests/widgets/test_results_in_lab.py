"""The chart of timings and the view of a profile, in real JupyterLab."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

SETUP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import threading
import workbench as wb
from tests.support.results import AWKWARD, dot_timings, made_up_profile
chart, view = dot_timings().show(), made_up_profile().show()
gate = threading.Semaphore(1)
live = wb.sweep(id, {{"n": range(1, 9)}}, setup=lambda n: gate.acquire(), budget=0, background=True)
"""
LONG = """
from tests.support.pictures import chain
long = chain(60).profile(budget=0).show()
long
"""
ODD = "display(dot_timings((AWKWARD,)).show(), made_up_profile(softmax=AWKWARD).show())"


@pytest.fixture(scope="module")
def opened(lab_server):
    cells = [SETUP, "chart", "view", "live.show()", ODD, "dot_timings().plot()", LONG]
    yield lab_server.run(cells)
    lab_server.close_notebooks()


@pytest.fixture
def notebook(opened):
    yield opened
    assert opened.errors == []


def button(area, name):
    return area.get_by_role("button", name=name, exact=True)


def dots(area):
    return area.locator("g[id^='dot-']")


def test_the_chart_switches_metric_toggles_series_and_shows_values(notebook):
    chart = notebook.output(1)
    expect(dots(chart)).to_have_count(6)
    chart.locator("[id='dot-1-2']").hover(force=True)
    expect(chart.get_by_role("tooltip")).to_contain_text("size=1,000,0005 ms, 40 GFLOP/s")
    for name, label in ("Throughput", "throughput (GFLOP/s)"), ("Speed-up", "speed-up over numpy"):
        button(chart, name).click()
        expect(chart.locator(".wb-timings-picture")).to_contain_text(label)
    button(chart, "numpy").click()
    expect(dots(chart)).to_have_count(3)
    assert notebook.evaluate("chart.metric, chart.hidden") == "('speedup', ['numpy'])"
    button(chart, "Cumo's V100").click()
    expect(button(chart, "Cumo on a V100 (published, not measured)")).to_be_visible()
    expect(dots(chart)).to_have_count(6)


def test_the_chart_fills_in_while_work_goes_on(notebook):
    chart = notebook.output(3)
    expect(dots(chart)).to_have_count(1)
    notebook.evaluate("gate.release()")
    expect(chart.get_by_role("status")).to_have_text("Measuring: 2 points so far")
    expect(dots(chart)).to_have_count(2)
    button(chart, "Stop").click()
    notebook.wait_until("live.work.is_stopping")
    notebook.evaluate("gate.release()")
    expect(chart).to_contain_text("Interrupted")
    expect(button(chart, "Stop")).to_have_count(0)


def test_a_click_in_bars_timeline_or_graph_selects_in_the_others(notebook):
    view = notebook.output(2)
    bar, box = (
        view.locator(".wb-ranked-row[aria-pressed='true']"),
        view.locator(".wb-kernel.wb-marked"),
    )

    view.locator(".wb-ranked-row", has_text="Relu").click()
    expect(box).to_have_text("FusedMatMul")
    notebook.wait_until("view.explorer.selected == '/body/Relu'")

    view.locator(".wb-kernel", has_text="Softmax").click()
    expect(bar).to_have_attribute("title", "/head/Softmax")
    notebook.wait_until("view.explorer.selected == '/head/Softmax'")

    button(view, "Fit").click()
    view.locator(".wb-box", has_text="Relu").click()
    expect(bar).to_have_attribute("title", "/body/Relu")
    expect(box).to_have_text("FusedMatMul")

    button(view, "Layers").click()
    expect(bar).to_contain_text("body")


def test_a_list_sorts_by_a_column_and_its_layers_fold(notebook):
    view = notebook.output(2)
    names = view.locator(".wb-ranked-name bdi")
    notebook.evaluate("view.selected, view.bars.by = None, 'op'")
    expect(names).to_have_text(["MatMul", "Softmax", "Relu", "ReorderOutput"])
    view.get_by_title("Sort by Name").click()
    expect(names).to_have_text(["MatMul", "Relu", "ReorderOutput", "Softmax"])
    button(view, "Layers").click()
    expect(names).to_have_text(["whole model", "(no node)", "body", "dense", "head"])
    button(view, "Fold body").click()
    expect(names).to_have_text(["whole model", "(no node)", "body", "head"])


def test_the_timeline_zooms_and_pans(notebook):
    view = notebook.output(2)
    kernels = view.locator(".wb-kernel")
    button(view, "Zoom in on the timeline").click(click_count=3)
    expect(kernels).to_have_text(["FusedMatMul"])
    track = view.locator(".wb-timeline-track")
    width = track.bounding_box()["width"]
    track.drag_to(track, source_position={"x": width - 9, "y": 9}, target_position={"x": 9, "y": 9})
    expect(kernels).to_have_text(["FusedMatMul", "ReorderOutput"])
    button(view, "Show the whole run").click()
    expect(kernels).to_have_count(3)


def test_names_stay_text(notebook):
    odd = notebook.output(4)
    odd.locator(".wb-ranked-row", has_text="<img").click()
    expect(odd.locator(".wb-words")).to_contain_text("<img src=x")
    expect(odd.locator(".wb-timings-legend")).to_contain_text("<img src=x")
    expect(odd.locator(".wb").locator("img, mjx-container")).to_have_count(0)


def test_a_bare_figure_is_shown_without_pyplot(notebook):
    expect(notebook.output(5).locator("img")).to_be_visible()


def test_the_list_scrolls_to_the_selection(notebook):
    view = notebook.output(6).locator(".wb-view")
    view.scroll_into_view_if_needed()
    for place in -1, 0:
        notebook.evaluate(f"long.selected = long.bars._content['lists']['node'][{place}]['whole']")
        row = view.locator(".wb-ranked-row").nth(place)
        expect(row).to_have_attribute("aria-pressed", "true")
        expect(row).to_be_in_viewport(ratio=0.9)


def test_no_label_of_the_timeline_is_cut_off(notebook):
    track = notebook.output(2).locator(".wb-timeline-track")
    expect(track).to_contain_text("Softmax")
    cut = (
        "boxes => boxes.filter(box => box.textContent && box.scrollWidth > box.clientWidth).length"
    )
    assert track.locator(".wb-timeline-box").evaluate_all(cut) == 0
