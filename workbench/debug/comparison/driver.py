"""`compare`: check the arguments, and add up what each feed shows."""

import contextlib
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import NamedTuple

from workbench.backends import NAMES, Backend
from workbench.debug.comparison.alignment import checked_mapping
from workbench.debug.comparison.result import Comparison
from workbench.debug.comparison.streams import feed_counter, is_stream, read_feeds
from workbench.debug.comparison.tally import Tally
from workbench.debug.comparison.tolerance import Tolerance
from workbench.debug.comparison.trial import Feed, Settings, Trial
from workbench.debug.comparison.workers import check_executor, measure_here, measure_on
from workbench.errors import InputError, UnknownNameError, WorkbenchError, unknown_name
from workbench.ir import Program
from workbench.runtime.feeds import Inputs


class _Progress(NamedTuple):
    """It is replaced as a whole, so that Ctrl-C never leaves a feed half counted."""

    tally: Tally
    worst_feed: Feed
    severity: tuple[bool, bool, float]

    def after(self, feed: Feed, tally: Tally) -> "_Progress":
        if (severity := tally.severity) > self.severity:
            return _Progress(self.tally.merged(tally), feed, severity)
        return self._replace(tally=self.tally.merged(tally))


def compare(
    program: Program,
    other: Program | str | Backend,
    inputs: Inputs | Iterable[Inputs],
    *,
    backend: str | Backend = "numpy",
    mapping: Mapping[str, str | None] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Comparison:
    """See `workbench.compare`."""
    twin, twin_backend = (other, backend) if isinstance(other, Program) else (program, other)
    _check_backend(backend, "")
    _check_backend(twin_backend, " To compare with a file, pass wb.load(path).")
    check_executor(executor)
    names = checked_mapping(program, twin, mapping)
    trial = Trial(
        program, twin, Settings((backend, twin_backend), names, Tolerance(rtol, atol), seed)
    )
    stream = inputs if is_stream(program.graph, inputs) else None
    feeds = read_feeds(program.graph, inputs)
    results = measure_here(trial, feeds) if executor is None else measure_on(executor, trial, feeds)
    progress, interrupted = None, False
    try:
        with contextlib.closing(results), feed_counter(stream) as count:
            for feed, tally in results:
                progress = (
                    progress.after(feed, tally)
                    if progress
                    else _Progress(tally, feed, tally.severity)
                )
                count()
    except KeyboardInterrupt:
        if progress is None:
            raise
        interrupted = True
    except WorkbenchError as error:
        if progress is not None:
            error.add_note(f"The first {progress.tally.feeds:,} feeds of the stream were accepted.")
        raise
    if progress is None:
        raise InputError(
            "The stream of inputs is empty, so nothing was compared. A generator runs only once."
        )
    return Comparison(trial, progress.tally, progress.worst_feed, interrupted=interrupted)


def _check_backend(backend: object, hint: str) -> None:
    """By name alone: the workers of an executor may have a GPU that this machine lacks."""
    if not isinstance(backend, Backend) and str(backend).partition(":")[0] not in NAMES:
        raise UnknownNameError(f"{unknown_name('backend', backend, NAMES)}{hint}")
