"""Run an experiment over its whole grid: here or on an executor, at once or in the background."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from workbench.bench import ongoing
from workbench.bench.experiment import Experiment, Outcome, describe_failure, measure_place
from workbench.bench.timings import Timings
from workbench.errors import ExecutionError, WorkbenchError
from workbench.support.parallel import check_executor, submit
from workbench.support.progress import progress_bar
from workbench.timing import checked_budget

_POLL_SECONDS = 0.1


def run_experiment(
    experiment: Experiment, budget: float, executor: Executor | None, background: bool
) -> Timings:
    """Ctrl-C keeps what was measured. Failures are notes, unless nothing at all was measured."""
    check_executor(executor)
    if executor is None:
        experiment.open()
    run = _Run(experiment, checked_budget(budget), executor)
    if background:
        run.timings.work.is_running = True
        run.timings.work.ended.clear()
        ongoing.track(run.timings)
        threading.Thread(target=run.in_background, name="workbench-bench", daemon=True).start()
        return run.timings
    with progress_bar(experiment.design.name) as advance_to:
        run.to_the_end(advance_to)
    return run.timings


class _Run:
    def __init__(self, experiment: Experiment, budget: float, executor: Executor | None) -> None:
        self._experiment, self._budget, self._executor = experiment, budget, executor
        self._outcomes: dict[int, Outcome] = {}
        self._remarks: list[str] = []
        self.timings = Timings(experiment.design)

    def in_background(self) -> None:
        work = self.timings.work
        try:
            self.to_the_end(lambda share: None)
        except BaseException as error:  # wait() raises it in the caller's thread.
            work.failure, self._remarks = error, [f"Failed: {error}"]
        work.is_running = False
        ongoing.forget(self.timings)
        try:
            self._publish()
        finally:
            work.ended.set()

    def to_the_end(self, advance_to: Callable[[float], object]) -> None:
        def advanced(share_of_place: float) -> None:
            if self.timings.work.is_stopping:
                raise KeyboardInterrupt
            advance_to((len(self._outcomes) + share_of_place) / len(self._experiment.grid))

        try:
            if self._executor is None:
                self._run_here(advanced)
            else:
                self._run_on(self._executor, functools.partial(advanced, 0.0))
        except KeyboardInterrupt:
            self._publish("Interrupted. These are the points that were measured until then.")
            return
        errors = [error for outcome in self._ordered() for error in outcome.errors]
        if errors and not self.timings.points:
            raise errors[0]
        if _any_shared_a_machine(self._ordered()):
            self._publish(
                "Some points were measured at the same time on one machine, and may have slowed "
                "each other. Give each machine one worker."
            )

    def _run_here(self, advanced: Callable[[float], object]) -> None:
        for index, at in enumerate(self._experiment.grid):
            self._remarks += (
                f"The background run of {other.design.title} was going on too, and may have "
                "slowed these points. Its stop() ends it."
                for other in ongoing.running()
                if other is not self.timings
            )
            self._outcomes[index] = measure_place(self._experiment, at, self._budget, advanced)
            if self._outcomes[index].interrupted:
                raise KeyboardInterrupt
            self._publish()

    def _run_on(self, executor: Executor, advanced: Callable[[], None]) -> None:
        pending: dict[Future[Outcome], int] = {}
        try:
            for index, at in enumerate(self._experiment.grid):
                job = functools.partial(measure_place, self._experiment, at, self._budget)
                try:
                    pending[submit(executor, job)] = index
                except Exception as error:
                    raise _executor_failure(error) from error
            while pending:
                for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                    self._outcomes[pending.pop(future)] = _outcome_of(future)
                    self._publish()
                advanced()
        finally:
            for future in pending:
                future.cancel()

    def _ordered(self) -> list[Outcome]:
        return [self._outcomes[index] for index in sorted(self._outcomes)]

    def _publish(self, *remarks: str) -> None:
        outcomes, order = self._ordered(), self._experiment.design.series
        points = [point for outcome in outcomes for point in outcome.points]
        notes = [note for outcome in outcomes for note in outcome.notes]
        self._remarks += remarks
        self.timings.points = tuple(sorted(points, key=lambda point: order.index(point.series)))
        self.timings.remarks = (
            *dict.fromkeys([*self._experiment.notes(), *notes, *self._remarks]),
        )
        for changed in self.timings.work.watchers:
            changed()


def _outcome_of(future: Future[Outcome]) -> Outcome:
    """A worker that dies costs its own point alone."""
    try:
        return future.result()
    except Exception as error:
        failure = error if isinstance(error, WorkbenchError) else _executor_failure(error)
        return Outcome(notes=[str(failure)], errors=[failure])


def _executor_failure(error: Exception) -> ExecutionError:
    failure = ExecutionError(f"The executor could not run a point: {describe_failure(error)}.")
    failure.__cause__ = error
    return failure


def _any_shared_a_machine(outcomes: Iterable[Outcome]) -> bool:
    periods = sorted(
        (outcome.points[0].machine["host"], *outcome.period)
        for outcome in outcomes
        if outcome.points
    )
    return any(
        host == next_host and next_start < end
        for (host, _, end), (next_host, next_start, _) in itertools.pairwise(periods)
    )
