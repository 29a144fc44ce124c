"""The one timer that every measurement uses."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from workbench.backends import Backend
from workbench.errors import InputError
from workbench.support import collector_paused

ROUNDS = 5
"""Each task's budget is spent in so many blocks, which take turns with those of its rivals."""

NOISY_SPREAD = 0.25
"""Quartiles further apart than this share of the median are too noisy to conclude from."""

SPIN_PAUSE = 0.15
"""Seconds for which idle BLAS and ONNX Runtime threads may go on spinning."""

QUIETER = "Stop other work on the machine, or give a larger budget."

_FEWEST_SAMPLES = 3
_MOST_SAMPLES = 400
_SHORTEST_SAMPLE = 50e-6  # Reading the clock takes about a thousandth of this.
_RESOLUTION = time.get_clock_info("perf_counter").resolution

clock = time.perf_counter


@dataclass(frozen=True)
class Measurement:
    """The seconds of one call. Each sample is the mean of `calls_per_sample` calls in a row."""

    samples: tuple[float, ...]
    calls_per_sample: int = 1

    @cached_property
    def quartiles(self) -> tuple[float, float, float]:
        low, median, high = np.percentile(self.samples, [25, 50, 75]).tolist()
        return low, median, high

    @property
    def median(self) -> float:
        return self.quartiles[1]

    @property
    def spread(self) -> float:
        """The distance between the quartiles, as a share of the median."""
        low, median, high = self.quartiles
        return (high - low) / median if median else 0.0

    @property
    def doubt(self) -> str:
        """Why nothing should be concluded from it, or '' when it is sound."""
        if len(self.samples) < _FEWEST_SAMPLES:
            return "too few samples"
        return f"noisy: quartiles {self.spread:.0%} apart" if self.spread > NOISY_SPREAD else ""

    def to_dict(self) -> dict[str, Any]:
        return {"calls_per_sample": self.calls_per_sample, "samples": list(self.samples)}

    @staticmethod
    def from_dict(data: dict[str, Any]) -> Measurement:
        samples = tuple(map(float, data["samples"]))
        if not samples or not all(0 < seconds < math.inf for seconds in samples):
            raise ValueError("its samples are not times")
        return Measurement(samples, int(data["calls_per_sample"]))


@dataclass(frozen=True)
class Task:
    """Something to time. Freeing the result of `call` is part of its time.

    `setup` makes a fresh argument for every call, outside the clock. The calls run on `backend`,
    and the clock waits for its device after each.
    """

    call: Callable[..., Any]
    setup: Callable[[], Any] | None = None
    backend: Backend | None = None
    fewest_samples: int = _FEWEST_SAMPLES


class Sampler:
    """Takes the samples of one task. They stay here, so an interrupt loses none."""

    def __init__(self, task: Task, budget: float) -> None:
        self.task, self.budget = task, checked_budget(budget)
        self.samples: list[float] = []
        self.calls_per_sample = 1
        self._spent = 0.0
        self._is_warm = False

    @property
    def measurement(self) -> Measurement:
        return Measurement(tuple(self.samples), self.calls_per_sample)

    def is_due(self, share: float) -> bool:
        """Whether it has yet to do this share of its work."""
        if len(self.samples) < math.ceil(share * self.task.fewest_samples):
            return True
        return self._spent < share * self.budget and len(self.samples) < share * _MOST_SAMPLES

    def advance(self, share: float, *, rewarm: bool = False) -> None:
        """Take samples until this share of the work is done."""
        with self.task.backend.running() if self.task.backend else nullcontext():
            if not self._is_warm:
                self._warm_up()
            elif rewarm and self.measurement.median < self.budget / ROUNDS:
                self._time(1)  # A rival has had the caches, and our threads are asleep.
            while self.is_due(share):
                start = clock()
                self.samples.append(self._time(self.calls_per_sample) / self.calls_per_sample)
                self._spent += clock() - start

    def _warm_up(self) -> None:
        """The first call plans, compiles and uploads. Later ones find how many make a sample."""
        self._time(1)
        self._is_warm = True
        if self.task.setup is not None:
            return
        target = max(_SHORTEST_SAMPLE, self.budget / _MOST_SAMPLES)
        if (seconds := self._time(1)) > max(target, self.budget / ROUNDS):
            self.samples.append(seconds)  # too dear to throw away
            self._spent = seconds
            return
        # Ask twice, so that one stall does not pass for a slow call.
        while min(seconds, self._time(self.calls_per_sample)) < target:
            self.calls_per_sample *= 2
            seconds = self._time(self.calls_per_sample)

    def _time(self, calls: int) -> float:
        call, backend = self.task.call, self.task.backend
        arguments = () if self.task.setup is None else (self.task.setup(),)
        wait = backend.synchronize if backend is not None and backend.is_device else None
        if wait:
            wait()
        repeats = range(calls)
        with collector_paused():  # A collection would charge one call for all garbage.
            start = clock()
            for _ in repeats:
                call(*arguments)
                if wait:
                    wait()
            return max(clock() - start, _RESOLUTION)


def turns(samplers: Sequence[Sampler], pause: float = 0.0) -> Iterator[Turn]:
    """The blocks in which rivals take turns, so that a drift in speed touches them all alike.

    `pause` seconds pass between rivals, for the last one's idle threads to stop spinning.
    """
    previous = None
    for round in range(ROUNDS):
        share = (round + 1) / ROUNDS
        for sampler in samplers[:: -1 if round % 2 else 1]:
            if sampler.is_due(share):
                follows_rival = previous not in (None, sampler)
                yield Turn(sampler, share, follows_rival, pause if follows_rival else 0.0)
                previous = sampler


@dataclass(frozen=True)
class Turn:
    """One block of one sampler."""

    sampler: Sampler
    share: float
    follows_rival: bool
    pause: float

    def take(self) -> None:
        if self.pause:
            time.sleep(self.pause)
        self.sampler.advance(self.share, rewarm=self.follows_rival)


def measure(*tasks: Task, budget: float = 0.5, pause: float = 0.0) -> list[Measurement]:
    """Time each task for about `budget` seconds, in interleaved blocks.

    ours, bare = measure(Task(our_matmul, backend=gpu), Task(bare_matmul, backend=gpu))
    ours.median / bare.median
    """
    samplers = [Sampler(task, budget) for task in tasks]
    for turn in turns(samplers, pause):
        turn.take()
    return [sampler.measurement for sampler in samplers]


def checked_budget(budget: float) -> float:
    if isinstance(budget, bool) or not isinstance(budget, Real) or not 0 <= budget < math.inf:
        raise InputError(f"The budget must be a number of seconds from 0 up, not {budget!r}.")
    return float(budget)
