"""Profile a model: record its runs, then set each kernel's time beside its work."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.ir import Program
from workbench.profiling.data import Kernel, ProfileData, ProfiledNode, Span
from workbench.profiling.kernel_work import Work
from workbench.profiling.ort.profiler import record_onnxruntime
from workbench.profiling.recording import Event, Recording, Unit
from workbench.profiling.result import Profile
from workbench.profiling.step_profiler import record_steps
from workbench.results import snapshot
from workbench.runtime import Engine, Runner, get_engine
from workbench.runtime.inputs import Inputs, by_name, shapes_of
from workbench.support.progress import progress_bar
from workbench.timing import Ceilings, checked_budget, describe_machine, measure_ceilings

_LONGEST_TIMELINE = 100_000


def profile(
    program: Program,
    inputs: Inputs,
    *,
    backend: Runner = "numpy",
    budget: float = 2.0,
    seed: int = 0,
) -> Profile:
    """See `Model.profile`."""
    budget, feeds = checked_budget(budget), by_name(program.graph, inputs)
    engine = get_engine(backend)
    ceilings = measure_ceilings(engine)  # First, so that Ctrl-C later on leaves a whole profile.
    with progress_bar("profile") as advance_to:
        if engine.can_step:
            recording = record_steps(program, feeds, engine.open(), budget, seed, advance_to)
        else:
            recording = record_onnxruntime(program, feeds, budget, advance_to)
    return Profile(_digest(program, feeds, engine, recording, ceilings), program.copy())


def _digest(
    program: Program,
    feeds: Mapping[str, Any],
    engine: Engine,
    recording: Recording,
    ceilings: Ceilings,
) -> ProfileData:
    runs = sorted(recording.runs, key=lambda run: sum(event.own_seconds for event in run))
    typical = runs[len(runs) // 2]
    calls = Counter(event.unit for event in typical)
    work = Work(program, feeds, calls)
    numbers = {unit: index for index, unit in enumerate(calls)}
    notes = [*recording.notes, *work.notes]
    if len(typical) > _LONGEST_TIMELINE:
        notes.append(f"The timeline has the first {_LONGEST_TIMELINE:,} of {len(typical):,} calls.")
    return ProfileData(
        model=program.name,
        backend=engine.name,
        optimized=engine.optimizes,
        input_shapes=shapes_of(feeds),
        total=recording.total,
        runs=len(runs),
        machine=describe_machine([engine]),
        ceilings=ceilings,
        nodes=tuple(
            ProfiledNode(label, op, layer, work.flops(node), node in recording.folded, key or "")
            for node, (key, label, op, layer) in snapshot(program).items()
        ),
        kernels=_kernels(program, numbers, runs, typical, work),
        timeline=tuple(
            Span(numbers[event.unit], event.start, event.seconds)
            for event in typical[:_LONGEST_TIMELINE]
        ),
        notes=tuple(notes),
    )


def _kernels(
    program: Program,
    numbers: Mapping[Unit, int],
    runs: Sequence[Sequence[Event]],
    typical: Sequence[Event],
    work: Work,
) -> tuple[Kernel, ...]:
    seconds = np.zeros((len(runs), len(numbers)))
    for row, run in zip(seconds, runs, strict=True):
        for event in run:
            if event.unit in numbers:  # A random branch may differ from that of the typical run.
                row[numbers[event.unit]] += event.own_seconds
    quartiles = _quartiles(seconds).T.tolist()
    calls = Counter(event.unit for event in typical)
    transferred: Counter[Unit] = Counter()
    for event in typical:
        transferred[event.unit] += event.transferred_bytes
    labels = program.labels()
    return tuple(
        Kernel(
            name=name,
            op=unit.op,
            members=tuple(labels[node] for node in unit.members),
            runs_on=unit.runs_on,
            calls=calls[unit],
            seconds=median,
            q1_seconds=low,
            q3_seconds=high,
            flops=work.unit_flops(unit),
            bytes=work.unit_bytes(unit),
            transferred_bytes=transferred[unit],
        )
        for unit, name, (low, median, high) in zip(
            numbers, _unique_names(numbers, labels.values()), quartiles, strict=True
        )
    )


def _quartiles(seconds: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Of each column, given a row for each run, and scaled so that the medians make a median run.

    Stalls hit other kernels in each run, so every median misses them while every run has some.
    """
    quartiles: np.ndarray[Any, Any] = np.percentile(seconds, [25, 50, 75], axis=0)
    if undisturbed := quartiles[1].sum():
        quartiles *= np.median(seconds.sum(axis=1)) / undisturbed
    return quartiles


def _unique_names(units: Iterable[Unit], labels: Iterable[str]) -> list[str]:
    """An unmapped kernel's row is '(name)', which must not be a node's label either."""
    taken = {label[1:-1] for label in labels if label.startswith("(") and label.endswith(")")}
    names, counts = [], Counter[str]()
    for unit in units:
        name = unit.name
        while name in taken:
            counts[unit.name] += 1
            name = f"{unit.name}#{counts[unit.name]}"
        taken.add(name)
        names.append(name)
    return names
