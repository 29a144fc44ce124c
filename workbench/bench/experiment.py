"""Measure rival series at one place of a grid. Every suite and sweep is an `Experiment`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from workbench.bench.grid import Design, Point, Setting, as_setting, format_place
from workbench.errors import ExecutionError, InputError, WorkbenchError
from workbench.runtime import Engine, Runner, get_engine
from workbench.structure import one_or_many
from workbench.timing import SPIN_PAUSE, Sampler, Task, describe_machine, turns


class Skipped(Exception):
    """A point cannot be measured, through no fault of the caller. The message says why."""


@dataclass
class Contender:
    """One series at one place, ready to be timed."""

    task: Task
    work: float = 1.0
    details: dict[str, Setting] = field(default_factory=dict)


class Experiment(ABC):
    """What to time at each place of a grid. It is pickled when an executor runs it."""

    design: Design
    grid: Sequence[Mapping[str, Any]]
    engines: Mapping[str, Engine] = {}

    def open(self) -> None:
        """An engine that is missing is an error, never a note."""
        for engine in self.engines.values():
            engine.open()

    def prepare(self, at: Mapping[str, Any]) -> Any:
        """Make what all series share at one place, outside the clock."""
        return at

    @abstractmethod
    def contender(self, series: str, prepared: Any) -> Contender:
        """Get one series ready. An exception becomes a note, and the others go on."""

    def notes(self) -> list[str]:
        """What is known to be missing before anything is measured."""
        return []

    def machine(self) -> dict[str, Any]:
        """The record of this process, once it has measured."""
        return describe_machine(self.engines.values())

    @property
    def has_rival_pools(self) -> bool:
        return any(engine.has_own_pools for engine in self.engines.values())


@dataclass
class Outcome:
    """What came of one place."""

    points: list[Point] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[WorkbenchError] = field(default_factory=list)
    interrupted: bool = False
    period: tuple[float, float] = (0.0, 0.0)  # by the wall clock of its machine


def measure_place(
    experiment: Experiment,
    at: Mapping[str, Any],
    budget: float,
    advanced: Callable[[float], object] = lambda share: None,
) -> Outcome:
    """Time every series at `at`, in turns. `advanced` hears of progress, and may interrupt."""
    experiment.open()
    settings = {name: as_setting(value) for name, value in at.items()}
    outcome, start = Outcome(), time.time()
    entries: dict[Sampler, tuple[str, Contender]] = {}

    def noting(series: str = "") -> Any:
        subject = " at ".join(filter(None, [series, format_place(settings)]))
        return _noting_failure(outcome, subject or "the only point")

    try:
        with noting():
            prepared = experiment.prepare(at)
            for series in experiment.design.series:
                with noting(series):
                    contender = experiment.contender(series, prepared)
                    entries[Sampler(contender.task, budget)] = series, contender
        for turn in turns(list(entries), min(SPIN_PAUSE, budget) * experiment.has_rival_pools):
            if turn.sampler in entries:
                failures = len(outcome.notes)
                with noting(entries[turn.sampler][0]):
                    turn.take()
                if len(outcome.notes) > failures:
                    del entries[turn.sampler]
                advanced(turn.share)
    except KeyboardInterrupt:
        outcome.interrupted = True
    outcome.period, machine = (start, time.time()), experiment.machine()
    outcome.points = [
        Point(series, settings, sampler.measurement, contender.work, machine, contender.details)
        for sampler, (series, contender) in entries.items()
        if sampler.samples
    ]
    return outcome


def engines_by_name(backends: Runner | Sequence[Runner]) -> dict[str, Engine]:
    """Two of one name, such as two objects of a user's class, are numbered."""
    if not isinstance(backends, Runner | Sequence) or not backends:
        raise InputError(f"Give a list of backends, such as ['numpy'], not {backends!r}.")
    engines: dict[str, Engine] = {}
    for number, engine in enumerate(dict.fromkeys(map(get_engine, one_or_many(backends))), 1):
        engines[f"{engine.name} {number}" if engine.name in engines else engine.name] = engine
    return engines


@contextmanager
def _noting_failure(outcome: Outcome, subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = describe_failure(error)
        outcome.notes.append(f"Skipped {subject}: {reason}.")
        if isinstance(error, WorkbenchError):
            outcome.errors.append(error.with_traceback(None))  # The frames hold large arrays.
        elif not isinstance(error, Skipped | MemoryError):
            outcome.errors.append(ExecutionError(f"Timing {subject} failed: {reason}."))
            outcome.errors[-1].__cause__ = error


def describe_failure(error: Exception) -> str:
    """A short reason, without a full stop."""
    text = str(error).strip().partition("\n")[0][:400].rstrip(".: ")
    if isinstance(error, MemoryError):
        return f"it does not fit in memory ({text})" if text else "it does not fit in memory"
    is_ours = isinstance(error, Skipped | WorkbenchError)
    return text if is_ours else f"{type(error).__name__}: {text}".rstrip(": ")
