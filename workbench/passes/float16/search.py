"""Keep as little in float32 as gives the error that was asked for, and check that by running it."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from workbench import runtime
from workbench.errors import WorkbenchError, warn
from workbench.ir import Node, Program
from workbench.passes.float16.assignment import Assignment, Halves, Measured
from workbench.passes.float16.choice import PROTECTED
from workbench.passes.float16.conversion import convert
from workbench.passes.float16.culprits import culprits
from workbench.passes.float16.effects import trace_effects
from workbench.passes.float16.ranges import Ranges
from workbench.passes.rewrite import Log, Rewrite
from workbench.runtime.handover import hand_over
from workbench.runtime.inputs import Inputs
from workbench.support import collector_paused, counted, format_error
from workbench.support.progress import progress_bar
from workbench.tensors import Difference, PooledError

_MOST_CHECKS, _MOST_TRACES = 6, 16  # before whole kinds of nodes are kept
_MARGIN = 0.85  # One feed stands for all while effects are traced.
_LAST_RESORT = "for nothing less reached the error"


class _Trial(NamedTuple):
    """An assignment that was checked. `worst` has, for each output, the feed that errs most."""

    assignment: Assignment
    pooled: PooledError
    worst: Mapping[str, tuple[int, Difference]]

    @property
    def error(self) -> float:
        return self.pooled.error


class Search:
    """It holds no value beyond the run that made it, so each check runs both models again."""

    def __init__(
        self, halves: Halves, feeds: Sequence[Inputs], error: float, keep_io: bool, log: Log
    ) -> None:
        self._halves, self._flow, self._feeds = halves, halves.flow, feeds
        self._error, self._keep_io, self._log = error, keep_io, log
        self._ranges = Ranges(self._flow)
        self._traces = self._runs = 0
        self._show: Callable[[float], object] = lambda done: None

    def run(self, kept: Mapping[Node, str]) -> Rewrite:
        trials = []
        with progress_bar("to_float16", " runs", total=None) as self._show:
            for feed in self._feeds:
                self._ranges.add(feed)
                self._count(1)
            assignment: Assignment | None = self._by_ranges(kept)
            while assignment is not None:
                rewrite = self._convert(assignment)
                trials.append(self._check(assignment, rewrite.program))
                assignment = self._next(trials)
        # Where all fail, the smallest model among those that fail about as little.
        enough = max(self._error, 1.1 * min(trial.error for trial in trials))
        best = trials[-1] if trials[-1].error <= self._error else None
        best = best or next(trial for trial in trials if trial.error <= enough)
        if best is not trials[-1]:
            rewrite = self._convert(best.assignment)
        said = [self._summary(best)]
        if shortfall := self._shortfall(best, trials):
            warn(shortfall)
            said.insert(0, shortfall)
        return Rewrite(rewrite.program, (*said, *rewrite.changes))

    def _by_ranges(self, kept: Mapping[Node, str]) -> Assignment:
        """Where a model's own Cast proves to be needed, the figures are the better reason."""
        ranges, firm = (
            self._ranges,
            {n: reason for n, reason in kept.items() if reason != PROTECTED},
        )
        measured = Measured(ranges.masks(), ranges.scalings())
        return Assignment(
            self._halves, {**kept, **ranges.reasons(), **firm}, self._keep_io, measured
        )

    def _next(self, trials: Sequence[_Trial]) -> Assignment | None:
        """What to check next, unless the last is good or nothing is left to keep."""
        last = trials[-1].assignment
        if trials[-1].error <= self._error or not last.forms:
            return None
        if len(trials) < _MOST_CHECKS and (refined := self._refined(trials[-1])) is not last:
            return refined
        cheap = [node for node in last.forms if not self._flow.is_product(node)]
        return last.keeping(dict.fromkeys(cheap or last.forms, _LAST_RESORT))

    def _refined(self, trial: _Trial) -> Assignment:
        """Keep what harms the worst feed, until that has lost its part of the excess."""
        number, difference = trial.worst[trial.pooled.worst or ""]
        lenience = difference.error / trial.error if trial.error < math.inf else 1.0
        goal, assignment = _MARGIN * self._error * min(lenience, 1.0), trial.assignment
        while self._traces < _MOST_TRACES:
            effects = trace_effects(assignment, self._feeds[number], goal)
            is_first, self._traces = self._traces == 0, self._traces + 1
            self._count(2)
            if not (more := culprits(assignment, effects, goal, self._ranges.macs, is_first)):
                break
            assignment = assignment.keeping(more)
        return assignment

    @collector_paused()
    def _convert(self, assignment: Assignment) -> Rewrite:
        log = copy.deepcopy(self._log)
        return log.finish(convert(assignment, log))

    def _check(self, assignment: Assignment, converted: Program) -> _Trial:
        pooled = PooledError()
        worst: dict[str, tuple[int, Difference]] = {}
        for number, feed in enumerate(self._feeds):
            own = self._compare(converted, feed)
            pooled = pooled.merged(own)
            for name, difference in own.outputs.items():
                if name not in worst or _harm(difference) > _harm(worst[name][1]):
                    worst[name] = number, difference
            self._count(2)
        return _Trial(assignment, pooled, worst)

    def _compare(self, converted: Program, feed: Inputs) -> PooledError:
        reference = runtime.start(self._flow.program, feed, fold=True)
        reference.advance()
        expected = hand_over(reference)
        try:
            execution = runtime.start(converted, feed, fold=True)
            execution.advance(8 * reference.position + 10_000)  # A loop may no longer converge.
            if execution.done:
                return PooledError.of(expected, hand_over(execution))
            failure = "A loop does not end."
        except WorkbenchError as error:
            failure = str(error)
        return PooledError(dict.fromkeys(expected, Difference(mismatch=failure)), 1)

    def _count(self, runs: int) -> None:
        self._runs += runs
        self._show(self._runs)

    def _share(self, trial: _Trial) -> float | None:
        """Of the MACs on the feeds, how many are in float16."""
        macs = self._ranges.macs
        total = macs.total()
        return sum(macs[node] for node in trial.assignment.forms) / total if total else None

    def _outcome(self, trial: _Trial) -> str:
        share = self._share(trial)
        narrow = counted(len(trial.assignment.forms), "node")
        if share is not None:
            narrow = f"{math.floor(1000 * share) / 10:g}% of the MACs"
        return f"with {narrow} in float16, the error is {format_error(trial.error)}"

    def _summary(self, trial: _Trial) -> str:
        outputs = trial.pooled.outputs
        where = f" in {trial.pooled.worst!r}" if trial.error and len(outputs) > 1 else ""
        summary = (
            f"Checked on {counted(len(self._feeds), 'feed')}: {self._outcome(trial)}{where}, "
            f"where {format_error(self._error)} was asked."
        )
        if any(difference.shared_nans for difference in outputs.values()):
            summary += " That leaves out the NaNs that the model gives in float32 too."
        return summary

    def _shortfall(self, best: _Trial, trials: Sequence[_Trial]) -> str | None:
        start = f"An error of {format_error(self._error)} cannot be reached"
        if best.error > self._error:
            failure = best.pooled.outputs[best.pooled.worst or ""].mismatch
            hint = "" if self._keep_io else " keep_io=True would spare the inputs and outputs."
            return f"{start}: at best, {self._outcome(best)}. {failure}".rstrip() + hint
        narrower = [trial for trial in trials if trial.assignment.forms]
        if not best.assignment.forms and narrower:
            closest = min(narrower, key=lambda trial: trial.error)
            return f"{start} in float16, so nothing was converted: {self._outcome(closest)}."
        if self._share(best) == 0 and (narrower := list(filter(self._share, trials))):
            return f"{start} with any product in float16: {self._outcome(narrower[-1])}."
        return None


def _harm(difference: Difference) -> float:
    return math.inf if difference.is_broken else difference.norm
