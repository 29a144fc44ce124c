"""Saved pages, opened from their files."""

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.support.browser import box_in
from tests.support.pictures import AWKWARD_NAMES, awkward
from tests.support.results import dot_timings
from tests.support.variants import scaled
from workbench.cli import main
from workbench.errors import SaveError


@pytest.fixture
def visit(lab):
    """Open a file with no network. It must raise no error and ask for nothing else."""
    context, problems = lab.browser.new_context(offline=True), []

    def visit(path):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.url.startswith("http") and problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()
    assert problems == []


def test_a_colleague_drills_searches_paints_and_reads(visit, tmp_path):
    model = wb.example("transformer")
    x, other = model.sample_inputs(), model.copy()
    weight = other.graph.node("/encoder/layer.1/mlp/up/MatMul").inputs[1]
    diff = wb.compare(model, scaled(other, **{weight.name: 1.05}), x)
    view = model.show(inputs=x).add(model.debug(x), diff, model.profile(x, budget=0))
    before = view.to_svg()
    view.save(tmp_path / "view.html")
    assert view.to_svg() == before

    page = visit(tmp_path / "view.html")
    expect(page.locator(".wb-findings")).to_contain_text("measured on tokens 1×16")
    expect(page.get_by_role("button", name="Find NaN")).to_be_hidden()
    box_in(page, "layer.0–1").dblclick()
    box_in(page, "/encoder/layer.0").dblclick()
    expect(box_in(page, "/encoder/layer.0/attention")).to_be_visible()

    page.get_by_role("tab", name="Error").click()
    page.locator(".wb-ranked-row:visible").first.click()
    expect(page.locator(".wb-selected > title")).to_have_text("/encoder/layer.1/mlp/up/MatMul")
    expect(page.locator(".wb-selected .wb-badge")).to_have_text("5%")
    page.get_by_label("Colour by").select_option("parameters")
    expect(page.locator(".wb-legend")).to_contain_text("Parameters")

    page.get_by_role("tab", name="Details").click()
    page.get_by_role("searchbox").fill("layer.0 softmax")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator(".wb-panel header code")).to_have_text("/encoder/layer.0/attention/Softmax")
    page.locator(".wb-crumbs").get_by_text("transformer").click()
    expect(box_in(page, "/head")).to_be_visible()
    page.get_by_role("tab", name="Values").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("Debugger at step 0")


def test_a_page_opens_on_its_selection_and_its_statistics_have_room(visit, tmp_path):
    wb.example("writer").generate("Once", max_tokens=2).save(tmp_path / "text.html")
    page = visit(tmp_path / "text.html")
    expect(page.locator(".wb-selected")).to_be_in_viewport(ratio=0.9)
    panel = page.get_by_role("tabpanel").bounding_box()
    statistics = page.locator(".wb-words td:last-child").first.bounding_box()
    assert 0.8 * panel["width"] < statistics["width"] < panel["width"]
    expect(page.locator(".wb-held > .wb-plate").first).to_be_visible()
    expect(page.locator(".wb-heading > rect")).to_have_count(0)


def test_a_models_text_stays_text(visit, tmp_path):
    awkward().show().save(tmp_path / "odd.html")
    page = visit(tmp_path / "odd.html")
    for name in AWKWARD_NAMES[6:9]:
        page.get_by_role("searchbox").fill(name)
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator(".wb-panel header code")).to_have_text(name)
    expect(page.locator(".wb-view").locator("script, img")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("draw example:digits -o", "conv1"),
        ("run example:digits -o", "'logits': float32"),
        ("analyze example:digits --dim batch=2 --save", "digits at batch=2"),
        ("profile example:digits --budget 0 --save", "digits on numpy"),
        ("compare example:digits example:digits --save", "agree"),
        ("check example:digits --save", "digits"),
    ],
)
def test_each_command_saves_a_page(visit, tmp_path, command, phrase):
    assert main([*command.split(), str(tmp_path / "page.html")]) == 0
    expect(visit(tmp_path / "page.html").locator("body")).to_contain_text(phrase)


def test_a_result_without_a_graph_saves_its_static_form(visit, tmp_path):
    dot_timings().save(tmp_path / "dot.HTML")
    expect(visit(tmp_path / "dot.HTML").locator(".wb-card")).to_contain_text("numpy")


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(SaveError, match="absent"):
        wb.example("chain").show().save(tmp_path / "absent" / "page.html")
