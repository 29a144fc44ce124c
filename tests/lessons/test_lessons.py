"""Every lesson, executed in an empty folder."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


def needs_hub(path):
    return "hf://" in path.read_text(encoding="utf-8")


def test_there_are_eight_lessons_and_only_the_last_needs_the_network():
    assert [needs_hub(path) for path in NOTEBOOKS] == [False] * 7 + [True]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_lesson_is_committed_without_outputs_or_widget_state(path):
    notebook = nbformat.read(path, as_version=4)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.hub] * needs_hub(path)) for path in NOTEBOOKS],
    ids=lambda path: path.stem,
)
def test_lesson_runs_without_a_warning_and_exports_with_pictures(path, tmp_path, request):
    if needs_hub(path):
        for model in ("minilm", "minilm_int8"):
            request.getfixturevalue(model)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook, timeout=600, store_widget_state=False, resources={"metadata": {"path": tmp_path}}
    ).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    for cell in notebook.cells:
        if ".show(" in cell.source and cell.cell_type == "code":
            forms = cell.outputs[-1].data
            assert WIDGET in forms
            assert "<svg" in forms.get("image/svg+xml", forms.get("text/html", ""))
    page, _ = HTMLExporter().from_notebook_node(notebook)
    assert "svg" in page
    assert "jupyter-widgets jp-OutputArea-output" not in page
