"""Profile the workbench's own executor, by watching the steps of ordinary runs."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench import runtime
from workbench.backends import Backend
from workbench.ir import Program, arrays_in, buffer_of
from workbench.ir.dtypes import dtype_name
from workbench.profiling.recording import INTERRUPTED, MOST_RUNS, Event, Recording, Unit
from workbench.runtime import Execution, Step
from workbench.runtime.handover import hand_over
from workbench.runtime.inputs import Inputs
from workbench.runtime.plan import Shortcut
from workbench.timing import Sampler, Task, turns

_MOST_EVENTS = 200_000
_START, _UPLOAD, _DOWNLOAD = "start", "upload inputs", "download outputs"

_Mark: TypeAlias = tuple[Step | str, Any, int, bool]
"""What has just ended, the mark in time, the bytes transferred so far, and whether it is done."""


def record_steps(
    program: Program,
    inputs: Inputs,
    backend: Backend,
    budget: float,
    seed: int,
    advanced: Callable[[float], object],
) -> Recording:
    """Watched runs take turns with plain ones, whose time is the total."""
    start = functools.partial(runtime.start, program, inputs, backend=backend, seed=seed, fold=True)
    watcher = _Watcher(start, backend)
    watcher.survey()
    run = functools.partial(runtime.run, program, inputs, backend=backend, seed=seed)
    plain = Sampler(Task(run, backend=backend), budget / 2)
    watched = Sampler(Task(watcher.run, backend=backend), budget / 2)
    notes = []
    try:
        for turn in turns([plain, watched]):
            turn.take()
            advanced(turn.share)
    except KeyboardInterrupt:
        if not (plain.samples and watched.samples):
            raise
        notes.append(INTERRUPTED)
    with backend.running():
        backend.synchronize()
        runs = watcher.events(last=len(watched.samples) * watched.calls_per_sample)
    plan = runtime.build_plan(program, backend=backend, fold=True)
    return Recording(
        runs, plain.measurement, {node for inner in plan.walk() for node in inner.folded}, notes
    )


class _Watcher:
    """A step's time runs from the end of the one before, so the times leave no gap."""

    def __init__(self, start: Callable[[], Execution], backend: Backend) -> None:
        self._start, self._backend = start, backend
        self._runs: deque[list[_Mark]] = deque()
        self._units: dict[Hashable, Unit] = {
            name: Unit(name, "Transfer", (), backend.name) for name in (_UPLOAD, _DOWNLOAD)
        }

    def survey(self) -> None:
        """A run that is not timed, to see where each step runs and whether it moves data."""
        self._start().advance(observe=self._survey_step, as_run=True)

    def run(self) -> None:
        backend, now = self._backend, self._backend.mark
        marks: list[_Mark] = []

        def mark(step: Step | str, inputs: object = None, outputs: object = ()) -> None:
            marks.append((step, now(), backend.transferred_bytes, outputs is not None))

        mark(_START)
        execution = self._start()
        mark(_UPLOAD)
        execution.advance(observe=mark, as_run=True)
        if backend.is_device:
            hand_over(execution)
            mark(_DOWNLOAD)
        self._runs.append(marks if backend.is_device else marks[1:])
        if len(self._runs) > min(MOST_RUNS, max(3, _MOST_EVENTS // len(marks))):
            self._runs.popleft()

    def events(self, last: int) -> list[list[Event]]:
        """Of the `last` runs, as earlier ones were the warm-up."""
        return [list(self._events(marks)) for marks in list(self._runs)[-last:]]

    def _events(self, marks: Sequence[_Mark]) -> Iterator[Event]:
        start = 0.0
        for (_, began, moved_before, _), (step, ended, moved, done) in itertools.pairwise(marks):
            seconds = self._backend.seconds_between(began, ended)
            unit = self._units[step] if isinstance(step, str) else self._unit(step)
            yield Event(unit, start, seconds, seconds, moved - moved_before, done)
            start += seconds

    def _unit(self, step: Step) -> Unit:
        """The calls of a function may have a plan each, but they share its nodes."""
        nodes = tuple(s.node for s in step.members) if isinstance(step, Shortcut) else (step.node,)
        if nodes not in self._units:
            op = "+".join(dict.fromkeys(node.op_type for node in nodes))
            self._units[nodes] = Unit(step.label, op, nodes, step.runs_on)
        return self._units[nodes]

    def _survey_step(
        self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None
    ) -> None:
        unit, results = self._unit(step), [data for data in outputs or () if data is not None]
        if step.call is None or not results:
            return
        unit.dtype = next((dtype_name(a.dtype) for a in arrays_in(list(inputs[:1]))), "")
        owners = {id(buffer_of(data)) for data in inputs}
        unit.is_view = all(id(buffer_of(data)) in owners for data in results)
        if step.runs_on == self._backend.name and isinstance(results[0], np.ndarray):
            unit.runs_on = self._backend.host.name
