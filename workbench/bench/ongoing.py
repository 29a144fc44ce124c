"""The runs that are going on in the background, so that none goes on unseen."""

import sys
from typing import Any

from workbench.bench.timings import Timings
from workbench.support import printable
from workbench.support.notebook import current_shell

_SECONDS_TO_STOP = 5.0

_cell_of: dict[Timings, str | None] = {}


def running() -> list[Timings]:
    return [timings for timings in [*_cell_of] if timings.running]


def track(timings: Timings) -> None:
    """Running its cell again drops the only handle on it, so that will stop it."""
    shell, cell = current_shell(), None
    if shell is not None and (execution := shell.displayhook.exec_result) is not None:
        cell = _identity(execution.info)
        shell.events.register("pre_run_cell", _stop_runs_of)
    _cell_of[timings] = cell


def forget(timings: Timings) -> None:
    _cell_of.pop(timings, None)


def _identity(cell: Any) -> str:
    """A terminal gives its cells no ID."""
    return str(cell.cell_id or cell.raw_cell)


def _stop_runs_of(cell: Any) -> None:
    for timings in running():
        if _cell_of.get(timings) == _identity(cell):
            timings.stop(wait=False).work.ended.wait(_SECONDS_TO_STOP)
            title = printable(timings.design.title, 80)
            print(f"Stopped this cell's earlier background run: {title}", file=sys.stderr)
