import ast
import shlex
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from workbench.cli import lab as launcher
from workbench.cli import main
from workbench.cli.lab import TOUR, copy_lessons, prepare_folder, starter_notebook

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("line", "notebook", "passed_on"),
    [
        ("--port 9000", TOUR, ["--port=9000"]),
        ("--port=9000 example:chain", "example-chain.ipynb", ["--port=9000"]),
        ("--port 9000 example:chain -y", "example-chain.ipynb", ["--port=9000", "-y"]),
        (
            "--no-browser example:chain --ip ::1",
            "example-chain.ipynb",
            ["--no-browser", "--ip=::1"],
        ),
        ("--IdentityProvider.token '' --debug", TOUR, ["--IdentityProvider.token=", "--debug"]),
        ("--config 'a b.py' --browser='c d'", TOUR, ["--config=a b.py", "--browser=c d"]),
        ("--debug -- example:chain", "example-chain.ipynb", ["--debug"]),
    ],
)
def test_jupyters_options_may_be_followed_by_their_values(
    monkeypatch, tmp_path, line, notebook, passed_on
):
    events = []
    monkeypatch.setattr(launcher, "start_worker", lambda: events.append("compile everything"))
    monkeypatch.setattr(launcher.os, "execv", lambda program, command: None)
    monkeypatch.setattr(launcher.subprocess, "call", events.append)
    assert main(["lab", "--folder", str(tmp_path), *shlex.split(line)]) == 0
    first, command = events
    assert first == "compile everything"
    assert (Path(command[3]).name, command[5:]) == (notebook, passed_on)


def test_a_checkout_uses_its_own_notebooks(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    assert prepare_folder(None) == CHECKOUT / "notebooks"


def test_elsewhere_the_lessons_are_copied_to_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert prepare_folder(None) == tmp_path / "workbench-notebooks"
    assert len(list(tmp_path.glob("workbench-notebooks/*.ipynb"))) == 11


def test_a_new_release_renews_untouched_lessons_and_never_an_edited_one(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "mine"
    source.mkdir()
    folder.mkdir()
    (folder / "own.ipynb").write_text("mine")
    for release in ("first", "second"):
        for name in ("edited", "own", "untouched"):
            (source / f"{name}.ipynb").write_text(release)
        copy_lessons(source, folder)
        if release == "first":
            (folder / "edited.ipynb").write_text("my answers")
    contents = {path.stem: path.read_text() for path in folder.glob("*.ipynb")}
    assert contents == {"edited": "my answers", "own": "mine", "untouched": "second"}


@pytest.mark.parametrize("name", ["plain.onnx", 'it\'s "odd" {0}\\é.onnx'])
def test_a_model_gets_one_notebook_in_which_its_path_stays_text(tmp_path, name):
    model = str(tmp_path / name)
    notebook = starter_notebook(model, tmp_path)
    code = ast.parse(nbformat.read(notebook, as_version=4).cells[0].source)
    assert [node.value for node in ast.walk(code) if isinstance(node, ast.Constant)] == [model]
    assert starter_notebook(model, tmp_path) == notebook
    assert starter_notebook(str(tmp_path / "other" / name), tmp_path) != notebook


def test_the_tour_in_jupyterlab_does_what_its_text_invites(lab):
    notebook = lab.run(CHECKOUT / "notebooks" / TOUR, width=1280, height=720)
    view = notebook.output(0)

    view.locator("[data-role=output] .wb-numbers button").first.click()
    expect(view.locator(".wb-sum")).to_contain_text("×")
    for tab, words in (("Time", "/conv2"), ("Error", "Local"), ("Details", "conv1.weight")):
        view.get_by_role("tab", name=tab).click()
        expect(view.locator(".wb-side")).to_contain_text(words, use_inner_text=True)

    view.get_by_role("tab", name="Values").click()
    view.get_by_role("button", name="Back (").click()
    notebook.wait_until("dbg.position == 7")

    solution = notebook.page.locator(".jp-RenderedMarkdown details")
    expect(solution.locator("pre")).to_be_hidden()
    solution.get_by_text("Solution").click()
    expect(solution.locator("pre")).to_be_visible()
    assert notebook.errors == []
