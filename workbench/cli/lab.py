"""Open JupyterLab on the lessons, or on a new notebook for one model."""

import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from workbench import hooks
from workbench.backends.numpy.ahead import start_worker

TOUR = "01-tour.ipynb"

_PACKAGE = Path(__file__).parents[1]
_OWN_OPTIONS = ("--folder", "--help", "-h")
_RECORD = ".workbench.json"  # the digest of each notebook as it was copied
_STARTER = (
    "import workbench as wb\n\nmodel = {load}\nmodel.show()",
    "x = model.sample_inputs()\nmodel.analyze(x)",
    "model.debug(x).show()",
    "model.profile(x).show()",
)


def split_options(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our own arguments, and JupyterLab's. Only its flags take no value, so no model is lost."""
    own, passed_on = [], []
    rest = deque(words)
    while rest and rest[0] != "--":
        word = rest.popleft()
        if not word.startswith("-") or word.partition("=")[0] in _OWN_OPTIONS:
            own.append(word)
        elif "=" in word or not rest or rest[0].startswith("-") or word.lstrip("-") in _flags():
            passed_on.append(word)
        else:
            passed_on.append(f"{word}={rest.popleft()}")
    return [*own, *rest], passed_on


def _flags() -> set[str]:
    flags = hooks.require("jupyterlab.labapp", "workbench lab").LabApp().flags
    return {name for key in flags for name in (key if isinstance(key, tuple) else [key])}


def launch(model: str | None, folder: Path | None, options: Sequence[str]) -> int:
    """Become JupyterLab, so that Ctrl-C and signals reach it."""
    hooks.require("jupyterlab", "workbench lab")
    folder = prepare_folder(folder)
    notebook = folder / TOUR if model is None else starter_notebook(model, folder)
    print(f"Opening {notebook}", flush=True)
    command = [sys.executable, "-m", "jupyterlab", str(notebook)]
    command += [f"--LabApp.default_url=/lab/tree/{notebook.name}", *options]
    start_worker()  # JupyterLab takes over this process, and with it the part of the parent.
    if os.name == "posix":
        os.execv(sys.executable, command)
    return subprocess.call(command)


def prepare_folder(folder: Path | None) -> Path:
    """The folder of the lessons: the one given, a checkout's own, or one in the home folder."""
    in_checkout = Path("notebooks", TOUR).is_file() and Path("workbench", "model.py").is_file()
    if folder is None and in_checkout:
        return Path("notebooks").resolve()
    folder = (folder or Path("~/workbench-notebooks")).expanduser().resolve()
    installed = _PACKAGE / "notebooks"
    copy_lessons(installed if installed.is_dir() else _PACKAGE.parent / "notebooks", folder)
    return folder


def copy_lessons(source: Path, folder: Path) -> None:
    """Add the lessons that are missing, and renew only those that are as they were copied."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        copied = dict(json.loads((folder / _RECORD).read_text()))
    except (OSError, ValueError, TypeError):
        copied = {}
    for lesson in sorted(source.glob("*.ipynb")):
        target = folder / lesson.name
        if not target.exists() or _digest(target) == copied.get(lesson.name):
            target.write_bytes(lesson.read_bytes())
            copied[lesson.name] = _digest(target)
    (folder / _RECORD).write_text(json.dumps(copied, indent=1))


def starter_notebook(model: str, folder: Path) -> Path:
    """A notebook that opens the model. One from an earlier call is used again, with its edits."""
    import nbformat

    if model.startswith("example:"):
        load = f"wb.example({model.removeprefix('example:')!r})"
    else:
        source = model if model.startswith("hf://") else os.path.abspath(os.path.expanduser(model))
        load = f"wb.load({source!r})"
    stem = re.sub(r"[^\w.-]+", "-", Path(model).stem).strip(".-") or "model"
    paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.ipynb" for n in itertools.count(1))
    path = next(path for path in paths if not path.exists() or _mentions(path, load))
    if not path.exists():
        cells = [nbformat.v4.new_code_cell(cell.format(load=load)) for cell in _STARTER]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def _mentions(notebook: Path, code: str) -> bool:
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        return any(code in "".join(cell["source"]) for cell in cells)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
