"""Tell whoever waits for the compiler what for."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from workbench.support import counted, format_seconds
from workbench.support.notebook import current_shell, in_notebook


@contextmanager
def compiling(title: str) -> Iterator[None]:
    message = f"Compiling the loop '{title}' for this processor…"
    with _CellLine.current().saying(message) if in_notebook() else _on_stderr(message):
        yield


class _CellLine:
    """One line under the cell that is running. In the end it says why the cell was slow."""

    _latest: "_CellLine | None" = None

    def __init__(self, cell: object) -> None:
        self._cell, self._count, self._seconds = cell, 0, 0.0
        self._output: Any = None

    @classmethod
    def current(cls) -> "_CellLine":
        cell = current_shell().execution_count
        if cls._latest is None or cls._latest._cell != cell:
            cls._latest = cls(cell)
        return cls._latest

    @contextmanager
    def saying(self, message: str) -> Iterator[None]:
        self._show(message)
        began = time.perf_counter()
        try:
            yield
            self._count += 1
        finally:
            self._seconds += time.perf_counter() - began
            waited, loops = format_seconds(self._seconds), counted(self._count, "loop")
            self._show(f"Waited {waited} to compile {loops} for this processor.")

    def _show(self, message: str) -> None:
        from IPython.display import display

        if self._output is None:
            self._output = display({"text/plain": message}, raw=True, display_id=True)
        else:
            self._output.update({"text/plain": message}, raw=True)


@contextmanager
def _on_stderr(message: str) -> Iterator[None]:
    """A terminal's line is wiped afterwards, and a log keeps it."""
    line = f"workbench: {message}"
    _write(line, "\r", "\n")
    try:
        yield
    finally:
        _write("", " " * len(line) + "\r", "")


def _write(text: str, end_on_terminal: str, end_in_log: str) -> None:
    with suppress(AttributeError, OSError, ValueError):  # There is no stderr, or it is closed.
        sys.stderr.write(text + (end_on_terminal if sys.stderr.isatty() else end_in_log))
        sys.stderr.flush()
