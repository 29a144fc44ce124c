"""Measure rival series at one place of a grid. Every suite and sweep is an `Experiment`."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from workbench.backends import NAMES, ONNXRUNTIME, get_backend, onnxruntime
from workbench.bench.machine import Machine, describe_machine
from workbench.bench.points import Design, Point, Setting, as_setting, format_place
from workbench.bench.timer import Sampler, Task, turns
from workbench.errors import ExecutionError, InputError, WorkbenchError, unknown_name

SPIN_PAUSE = 0.15
"""Seconds for which idle BLAS and ONNX Runtime threads may go on spinning."""


class Skipped(Exception):
    """A point cannot be measured, through no fault of the caller. The message says why."""


@dataclass
class Trial:
    """One series at one place, ready to be timed."""

    task: Task
    work: float = 1.0
    details: dict[str, Setting] = field(default_factory=dict)


class Experiment(ABC):
    """What to time at each place of a grid. It is pickled when an executor runs it."""

    design: Design
    grid: Sequence[Mapping[str, Any]]
    backends: Sequence[str] = ()

    def prepare(self, at: Mapping[str, Any]) -> Any:
        """Make what all series share at one place, outside the clock."""
        return at

    @abstractmethod
    def trial(self, series: str, prepared: Any) -> Trial:
        """Get one series ready. An exception becomes a note, and the others go on."""

    def notes(self) -> list[str]:
        """What is known to be missing before anything is measured."""
        return []

    def machine(self) -> Machine:
        return describe_machine(self.backends)

    def pause(self, budget: float) -> float:
        """Two thread pools would compete while one of them still spins."""
        return min(SPIN_PAUSE, budget) if ONNXRUNTIME in self.backends else 0.0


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
    advanced: Callable[[float], None] = lambda share: None,
) -> Outcome:
    """Time every series at `at`, in turns. `advanced` hears of progress, and may interrupt."""
    open_backends(experiment.backends)
    settings = {name: as_setting(value) for name, value in at.items()}
    outcome, start = Outcome(), time.time()
    entries: dict[Sampler, tuple[str, Trial]] = {}

    def noting(series: str = "") -> Any:
        subject = " at ".join(filter(None, [series, format_place(settings)]))
        return _noting_failure(outcome, subject or "the only point")

    try:
        with noting():
            prepared = experiment.prepare(at)
            for series in experiment.design.series:
                with noting(series):
                    trial = experiment.trial(series, prepared)
                    entries[Sampler(trial.task, budget)] = series, trial
        for turn in turns(list(entries), experiment.pause(budget)):
            if turn.sampler in entries:
                with noting(entries[turn.sampler][0]) as attempt:
                    turn.take()
                if attempt.failed:
                    del entries[turn.sampler]
                advanced(turn.share)
    except KeyboardInterrupt:
        outcome.interrupted = True
    outcome.period, machine = (start, time.time()), experiment.machine()
    outcome.points = [
        Point(series, settings, sampler.measurement, trial.work, machine, trial.details)
        for sampler, (series, trial) in entries.items()
        if sampler.samples
    ]
    return outcome


def backend_names(backends: str | Sequence[str]) -> tuple[str, ...]:
    """The names, checked for spelling only: the device may be on another machine."""
    if not isinstance(backends, str | Sequence) or not backends:
        raise InputError(f"Give a list of backends, such as ['numpy'], not {backends!r}.")
    names = tuple(dict.fromkeys([backends] if isinstance(backends, str) else backends))
    for name in names:
        if not isinstance(name, str) or name.partition(":")[0] not in NAMES:
            raise unknown_name("backend", name, NAMES)
    return names


def open_backends(names: Sequence[str]) -> None:
    """A backend that is missing is an error, never a note."""
    for name in names:
        if name == ONNXRUNTIME:
            onnxruntime.module()
        else:
            get_backend(name)


@dataclass
class _Attempt:
    failed: bool = False


@contextmanager
def _noting_failure(outcome: Outcome, subject: str) -> Iterator[_Attempt]:
    attempt = _Attempt()
    try:
        yield attempt
    except Exception as error:
        attempt.failed = True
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
