"""Take a lesson as a student who copies each solution, and check its claims on the way."""

import html
import re
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from tests.lessons.claim import claims_of

ROOT = Path(__file__).parents[2]
LESSONS = [path.stem for path in sorted(ROOT.glob("notebooks/*.ipynb"))]
ANSWER = "# Your answer"
SOLUTION = re.compile(
    r"<details>\n<summary>Solution</summary>\n\n.+\n\n```python\n(.+)\n```\n\n</details>", re.DOTALL
)
# The checks leave no name behind in the kernel.
_VERIFY = """
__import__("sys").path.insert(0, {root!r})
__import__("importlib").import_module("tests.lessons.claim").verify(
    {lesson!r}, {index}, globals() | {outputs!r}
)
"""


class Sitting(NamedTuple):
    """`failures` has the traceback of each claim that was checked, or "" where it holds."""

    notebook: nbformat.NotebookNode
    failures: dict[int, str]


def read(lesson):
    return nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", as_version=4)


def prose(cell):
    return " ".join(cell.source.split()) if cell.cell_type == "markdown" else ""


def results_of(cell):
    """Its outputs but for progress bars and notes on compiling, which come and go with timing."""
    pictured = {"text/html", "image/svg+xml", "image/png"}
    return [
        output
        for output in cell.get("outputs", [])
        if output.output_type != "display_data" or pictured & set(output.data)
    ]


def sit(lesson, folder):
    notebook, failures = read(lesson), {}
    cells = notebook.cells
    starts = [index for index, cell in enumerate(cells) if prose(cell)]
    client = NotebookClient(
        notebook, timeout=600, store_widget_state=False, resources={"metadata": {"path": folder}}
    )
    with client.setup_kernel():
        above = ""
        for start, end in zip(starts, [*starts[1:], len(cells)], strict=True):
            for index in range(start + 1, end):
                if cells[index].source == ANSWER:
                    cells[index].source = SOLUTION.fullmatch(cells[end].source)[1]
                client.execute_cell(cells[index], index)
            below = "\n".join(map(_shown, cells[start + 1 : end]))
            for index, claim in enumerate(claims_of(lesson)):
                if claim.quotes[0] in prose(cells[start]):
                    outputs = {"above": above, "below": below}
                    code = _VERIFY.format(
                        root=str(ROOT), lesson=lesson, index=index, outputs=outputs
                    )
                    failures[index] = _failure_of(client, code)
            above = below
    return Sitting(notebook, failures)


def _shown(cell):
    """What the student reads: the HTML of an output where it has some, and else its text."""
    texts = []
    for output in results_of(cell):
        forms = output.get("data", {})
        if markup := forms.get("image/svg+xml") or forms.get("text/html"):
            words = html.unescape(
                re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.DOTALL)
            )
            texts.append(" ".join(words.split()) + "\n")
        else:
            texts.append(output.get("text") or forms.get("text/plain", ""))
    return "".join(texts)


def _failure_of(client, code):
    cells = client.nb.cells
    cells.append(nbformat.v4.new_code_cell(code))
    try:
        client.execute_cell(cells[-1], len(cells) - 1, store_history=False)
    except CellExecutionError as error:
        return str(error)
    finally:
        cells.pop()
    return ""
