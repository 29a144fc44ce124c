"""Profile a model: record its runs, then set each kernel's time beside its work."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends import onnxruntime
from workbench.backends.onnxruntime_settings import CPU
from workbench.ir import Program
from workbench.ops.machinery import Family
from workbench.profiling.bounds import best_rates
from workbench.profiling.data import Kernel, ProfileData, ProfiledNode, Span
from workbench.profiling.float_form import FloatForms
from workbench.profiling.kernel_work import Work
from workbench.profiling.ort.profiler import record_onnxruntime
from workbench.profiling.recording import INTERRUPTED, Event, Recording, Unit
from workbench.profiling.result import Profile
from workbench.profiling.step_profiler import record_steps
from workbench.results import snapshot
from workbench.runtime import Engine, Runner, get_engine
from workbench.runtime.inputs import Inputs, by_name, shapes_of
from workbench.structure import families
from workbench.support.progress import progress_bar
from workbench.timing import Ceilings, checked_budget, describe_machine, known_ceilings
from workbench.timing.ceilings import types_with_ceilings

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
    engine.open()
    ceilings = known_ceilings(engine, {})  # First, so that Ctrl-C later on leaves a whole profile.
    with progress_bar("profile") as advance_to:
        if engine.settings is None:
            recording = record_steps(program, feeds, engine.open(), budget, seed, advance_to)
        else:
            recording = record_onnxruntime(program, feeds, engine.settings, budget, advance_to)
    data = _digest(program, feeds, engine, recording, ceilings)
    if INTERRUPTED not in data.notes:
        with contextlib.suppress(KeyboardInterrupt):
            reached = best_rates(data.kernels, _product_types(program, engine, data.kernels))
            data = dataclasses.replace(data, ceilings=known_ceilings(engine, reached))
    return Profile(data, program.copy())


def _product_types(program: Program, engine: Engine, kernels: Iterable[Kernel]) -> set[str]:
    """The types in which the model multiplies matrices, where they have a ceiling."""
    labels = program.labels()
    products = {labels[n] for n, kind in families(program).items() if kind is Family.CONTRACTION}
    used = {kernel.dtype for kernel in kernels if not products.isdisjoint(kernel.members)}
    return used.intersection(types_with_ceilings(engine))


def _digest(
    program: Program,
    feeds: Mapping[str, Any],
    engine: Engine,
    recording: Recording,
    ceilings: Ceilings,
) -> ProfileData:
    runs = sorted(recording.runs, key=lambda run: sum(event.own_seconds for event in run))
    typical = runs[len(runs) // 2]
    calls = Counter(event.unit for event in typical if event.ends_call)
    work = Work(program, feeds, calls)
    folded = recording.folded | work.skipped
    providers = onnxruntime.providers_of(engine.settings) if engine.settings else [CPU]
    numbers = {unit: index for index, unit in enumerate(dict.fromkeys(e.unit for e in typical))}
    notes = [*recording.notes, *work.notes]
    if len(typical) > _LONGEST_TIMELINE:
        notes.append(f"The timeline has the first {_LONGEST_TIMELINE:,} of {len(typical):,} calls.")
    return ProfileData(
        model=program.name,
        backend=engine.name,
        optimized=engine.optimizes,
        preferred_provider=next(iter(providers)),
        input_shapes=shapes_of(feeds),
        total=recording.total,
        runs=len(runs),
        machine=describe_machine([engine]),
        ceilings=ceilings,
        nodes=tuple(
            ProfiledNode(label, op, layer, work.flops(node), node in folded, key or "")
            for node, (key, label, op, layer) in snapshot(program).items()
        ),
        kernels=_kernels(program, numbers, runs, typical, work, engine),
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
    engine: Engine,
) -> tuple[Kernel, ...]:
    seconds = np.zeros((len(runs), len(numbers)))
    for row, run in zip(seconds, runs, strict=True):
        for event in run:
            if event.unit in numbers:  # A random branch may differ from that of the typical run.
                row[numbers[event.unit]] += event.own_seconds
    quartiles = _quartiles(seconds).T.tolist()
    calls = Counter(event.unit for event in typical if event.ends_call)
    floats = FloatForms(engine, work.types if engine.optimizes else {})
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
            dtype=unit.dtype,
            provider=unit.provider,
            float_seconds=(each := floats.seconds(unit)) and each * calls[unit],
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
