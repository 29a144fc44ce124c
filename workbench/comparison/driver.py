"""Add up what each feed of a trial shows."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Executor
from typing import NamedTuple

from workbench.comparison.effects import each_effect
from workbench.comparison.optimizer_blame import blame_optimizer
from workbench.comparison.result import Comparison
from workbench.comparison.ruins import blame_ruins
from workbench.comparison.tally import Tally
from workbench.comparison.trial import Feed, Trial
from workbench.errors import InputError, WorkbenchError
from workbench.runtime.inputs import Inputs, count_feeds, read_feeds
from workbench.support.parallel import check_executor, map_shared
from workbench.support.progress import progress_bar


class _Progress(NamedTuple):
    """It is replaced as a whole, so that Ctrl-C never leaves a feed half counted."""

    tally: Tally
    worst_feed: Feed
    severity: tuple[bool, bool, float]

    def after(self, feed: Feed, tally: Tally) -> "_Progress":
        if (severity := tally.severity) > self.severity:
            return _Progress(self.tally.merged(tally), feed, severity)
        return self._replace(tally=self.tally.merged(tally))


class _HalfDone(KeyboardInterrupt):
    """It carries the progress of a feed that lacks only some of its effects."""


def _with_effects(trial: Trial, feed: Feed, dropped: Collection[int] | None) -> Tally:
    tally = trial.measure(feed, dropped)
    tally.effects = dict(each_effect(trial, feed, tally.dropped))
    return tally


def _with_effects_in_sight(trial: Trial, feed: Feed, dropped: Collection[int] | None) -> Tally:
    """One feed's replays can take minutes, so they have a bar of their own."""
    tally = trial.measure(feed, dropped)
    tally.effects = {}
    try:
        with progress_bar("Replaying", "piece", len(trial.alignment.pairs)) as advance_to:
            for index, effect in each_effect(trial, feed, tally.dropped):
                tally.effects[index] = effect
                advance_to(index + 1)
    except KeyboardInterrupt:
        raise _HalfDone(_Progress(tally, feed, tally.severity)) from None
    return tally


def compare(
    trial: Trial,
    inputs: Inputs | Iterable[Inputs],
    executor: Executor | None,
    result: type[Comparison] = Comparison,
    *,
    effects: bool = False,
) -> Comparison:
    """See `workbench.compare`."""
    check_executor(executor)
    graph = trial.alignment.program.graph
    progress: _Progress | None = None
    interrupted = False
    total = count_feeds(graph, inputs)
    measure: Callable[..., Tally] = type(trial).measure
    if effects:
        measure = _with_effects if executor else _with_effects_in_sight
    # Each call is made when it is due, so all but the first know what that one dropped.
    calls = (
        functools.partial(measure, feed=feed, dropped=progress and progress.tally.dropped)
        for feed in read_feeds(graph, inputs)
    )
    try:
        with (
            contextlib.closing(map_shared(executor, trial, calls)) as results,
            progress_bar("Comparing", "feed", total) as advance_to,
        ):
            for call, tally in results:
                feed = call.keywords["feed"]
                progress = (
                    progress.after(feed, tally)
                    if progress
                    else _Progress(tally, feed, tally.severity)
                )
                advance_to(progress.tally.feeds)
    except KeyboardInterrupt as interrupt:
        if progress is None and isinstance(interrupt, _HalfDone):
            progress = interrupt.args[0]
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
    tally, fault = progress.tally, None
    if not interrupted:
        with contextlib.suppress(KeyboardInterrupt):
            tally, fault = blame_optimizer(trial, tally, progress.worst_feed)
    tally = blame_ruins(trial.alignment, tally)
    return result(trial, tally, progress.worst_feed, fault, interrupted=interrupted)
