"""Tell whoever waits for the compiler what for: in a widget, under a cell or on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from workbench.support.notebook import current_shell, in_notebook
from workbench.support.text import counted
from workbench.support.units import format_seconds

_LISTENER: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


def compiling(title: str) -> AbstractContextManager[None]:
    message = f"Compiling the loop '{title}' for this processor…"
    if listener := _LISTENER.get():
        return _told_to(listener, message)
    return _CellLine.current().saying(message) if in_notebook() else _on_stderr(message)


@contextmanager
def waits_told_to(listener: Callable[[str], object]) -> Iterator[None]:
    """For work outside a cell. It is given each message, and then '' when that wait is over."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


@contextmanager
def _told_to(listener: Callable[[str], object], message: str) -> Iterator[None]:
    listener(message)
    try:
        yield
    finally:
        listener("")


class _CellLine:
    """One line under the cell that is running. In the end it says why the cell was slow."""

    _latest: "_CellLine | None" = None

    def __init__(self, request: object) -> None:
        self._request, self._count, self._seconds = request, 0, 0.0
        self._output: Any = None

    @classmethod
    def current(cls) -> "_CellLine":
        request = getattr(current_shell(), "parent_header", None)  # The message that runs the cell.
        if cls._latest is None or cls._latest._request is not request:
            cls._latest = cls(request)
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
        with suppress(Exception):  # It would pass for a fault of the compiler's.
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
