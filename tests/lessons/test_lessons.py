"""Every lesson, executed once in an empty folder, with its solution and its claims."""

import re
import sys
from importlib.util import find_spec

import pytest
from nbconvert import HTMLExporter

import workbench as wb
from tests.lessons.claim import claims_of
from tests.lessons.sitting import ANSWER, LESSONS, ROOT, SOLUTION, prose, read, results_of, sit

WIDGET = "application/vnd.jupyter.widget-view+json"
OWN_MODEL = "08-your-own-model"
OUTPUT_WIDTH = 848  # pixels, in a window of 1,280 with the file browser open
MOST_LINES = 12

every_lesson = pytest.mark.parametrize("lesson", LESSONS)


def code_of(lesson):
    return [cell.source for cell in read(lesson).cells if cell.cell_type == "code"]


def marks_of(lesson):
    return [pytest.mark.hub] * (lesson == OWN_MODEL)


@pytest.fixture(scope="module")
def sittings():
    return {}


@pytest.fixture
def sitting(lesson, sittings, tmp_path, request):
    if lesson == OWN_MODEL:
        for model in ("minilm", "minilm_int8"):
            request.getfixturevalue(model)
    if lesson not in sittings:
        sittings[lesson] = None
        sittings[lesson] = sit(lesson, tmp_path)
    return sittings[lesson] or pytest.fail("The lesson did not run: see its first test.")


def test_the_manual_and_the_tour_lead_to_every_lesson():
    manual = (ROOT / "docs/lessons.md").read_text(encoding="utf-8")
    tour = " ".join(map(prose, read(LESSONS[0]).cells))
    assert re.findall(r"notebooks/([\w-]+)\.ipynb", manual) == LESSONS
    assert sorted(re.findall(r"\(([\w-]+)\.ipynb\)", tour)) == LESSONS[1:]


@every_lesson
def test_lesson_is_committed_without_outputs_or_widget_state(lesson):
    notebook = read(lesson)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") for cell in notebook.cells)


@every_lesson
def test_lesson_starts_with_a_question_and_ends_with_an_exercise(lesson):
    cells = read(lesson).cells
    assert re.match(r"# .*\n\n\*\*[^*]*\?\*\*", cells[0].source)
    # No code follows the answer, so the lesson runs just as well without the solution.
    last = max(index for index, cell in enumerate(cells) if cell.cell_type == "code")
    question, answer, solution = cells[last - 1 : last + 2]
    assert "## Exercise" in question.source
    assert answer.source == ANSWER
    assert SOLUTION.fullmatch(solution.source)


@every_lesson
def test_lesson_says_what_it_needs_and_links_to_lessons_that_exist(lesson):
    texts, code = list(map(prose, read(lesson).cells)), "\n".join(code_of(lesson))
    assert ("hf://" in code) == (lesson == OWN_MODEL)
    assert ('"onnxruntime"' in code) == ("needs ONNX Runtime" in texts[0])
    assert set(re.findall(r"\(([\w-]+)\.ipynb\)", " ".join(texts))) <= set(LESSONS)


@pytest.mark.parametrize("lesson", ["06-profiling", OWN_MODEL])
def test_without_onnx_runtime_a_lesson_says_so_and_goes_on(lesson, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (cell,) = (source for source in code_of(lesson) if '"onnxruntime"' in source)
    model = wb.example("digits")
    exec(cell, {"find_spec": find_spec, "model": model, "x": model.sample_inputs()})
    assert capsys.readouterr().out.startswith("ONNX Runtime is not installed")


def test_only_the_first_cell_knows_which_model_is_your_own(minilm):
    names = [*minilm.dims, *minilm.input_names, *minilm.output_names, "encoder", "MiniLM"]
    assert [name for name in names if name in "\n".join(code_of(OWN_MODEL)[1:])] == []


@every_lesson
def test_each_claim_quotes_one_cell_and_each_figure_is_in_a_claim(lesson):
    texts = list(map(prose, read(lesson).cells))
    unclaimed = " ".join(texts)
    for quotes, _ in claims_of(lesson):
        assert sum(all(quote in text for quote in quotes) for text in texts) == 1, quotes
        assert sum(quotes[0] in text for text in texts) == 1, quotes
        for quote in quotes:
            unclaimed = unclaimed.replace(quote, "")
    code_and_links = r"```.*?```|`.*?`|\[[^]]*\]\(.*?\)|CC BY 4\.0"
    assert re.findall(r".{,30}(?<!\w)\d.{,30}", re.sub(code_and_links, "", unclaimed)) == []


@pytest.mark.parametrize("lesson", [pytest.param(name, marks=marks_of(name)) for name in LESSONS])
def test_lesson_runs_without_a_warning_fits_a_small_screen_and_exports_with_pictures(sitting):
    for cell in sitting.notebook.cells:
        outputs = results_of(cell)
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        lines = "".join(output.get("text", "") for output in outputs).splitlines()
        assert len(lines) <= MOST_LINES, cell.source
        if ".show(" in cell.source and cell.cell_type == "code":
            forms = outputs[-1].data
            assert WIDGET in forms
            assert "<svg" in forms.get("image/svg+xml", forms.get("text/html", ""))
        elif outputs and (svg := outputs[-1].get("data", {}).get("image/svg+xml")):
            points = float(re.search(r'<svg [^>]*width="([\d.]+)pt"', svg)[1])
            assert points * 4 / 3 <= OUTPUT_WIDTH, cell.source
    page, _ = HTMLExporter().from_notebook_node(sitting.notebook)
    assert "jupyter-widgets jp-OutputArea-output" not in page
    (folded,) = re.findall(r"<details>\s*<summary>Solution</summary>(.*?)</details>", page, re.S)
    assert 'class="highlight"' in folded


@pytest.mark.parametrize(
    ("lesson", "index"),
    [
        pytest.param(name, index, id=f"{name}: {claim.quotes[0][:50]}", marks=marks_of(name))
        for name in LESSONS
        for index, claim in enumerate(claims_of(name))
    ],
)
def test_claim_holds(sitting, index):
    assert not sitting.failures[index], sitting.failures[index]
