"""Profile ONNX Runtime as it is set up, in terms of the user's own nodes."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from workbench.backends import onnxruntime
from workbench.backends.onnxruntime_settings import Settings
from workbench.errors import BackendError, ExecutionError
from workbench.ir import Program, is_op
from workbench.profiling.ort.tags import TaggedProgram
from workbench.profiling.ort.trace import Trace, events_of
from workbench.profiling.ort.units import Units
from workbench.profiling.recording import INTERRUPTED, MOST_RUNS, Recording
from workbench.runtime.inputs import Inputs, check_feeds
from workbench.timing import ROUNDS, Sampler, Task, clock

_MOST_EVENTS = 40_000  # ONNX Runtime holds about two kilobytes for each.
_WARM_UP_RUNS = 2  # The second run is the first to use the memory plan that the first made.
_FEWEST_RUNS = 3
_ONE_RUN = "One run makes {:,} calls, so the rows are from a single run, without a warm-up."
_COMPILED = (
    "A provider compiled parts of the graph, each into one kernel, so the times of their nodes are "
    "only shares by FLOPs. On the CPU, a node without a time may be part of a neighbour's kernel."
)


def record_onnxruntime(
    program: Program,
    inputs: Inputs,
    settings: Settings,
    budget: float,
    advanced: Callable[[float], object],
) -> Recording:
    """Profiled runs, then plain runs of the same session, whose time is the total."""
    checked = check_feeds(program.graph, inputs)
    tagged = TaggedProgram(program)
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        profiler = _Profiler(tagged.program, tagged.feeds(checked), settings, Path(folder))
        try:
            trace = profiler.trace(budget / 2, lambda share: advanced(share / 2))
        except (BackendError, ExecutionError) as error:
            raise type(error)(tagged.untagged(str(error))) from None
        optimized = onnx.load(profiler.graph_path, load_external_data=False).graph
    notes = profiler.notes
    is_whole = INTERRUPTED not in notes
    plain = Sampler(Task(profiler.run), budget / 2 if is_whole else 0.0)
    try:
        for block in range(1, ROUNDS + 1 if is_whole else 2):
            plain.advance(block / ROUNDS)
            advanced(0.5 + block / ROUNDS / 2)
    except KeyboardInterrupt:
        if not plain.samples:
            raise
        notes += [INTERRUPTED] * is_whole
    units = Units(tagged, optimized, trace.facts, profiler.session.partitions())
    runs = [events_of(*run, units) for run in trace.runs[_WARM_UP_RUNS:] or trace.runs[-1:]]
    return Recording(runs, plain.measurement, set(program.all_nodes()) - units.computed, notes)


class _Profiler:
    """ONNX Runtime profiles a session from its start, and only once."""

    session: onnxruntime.Session

    def __init__(
        self, program: Program, feeds: dict[str, Any], settings: Settings, folder: Path
    ) -> None:
        self._program, self._feeds, self._settings, self._folder = program, feeds, settings, folder
        self.graph_path = folder / "optimized.onnx"
        self.notes: list[str] = []

    def run(self) -> None:
        self.session.run(self._feeds)

    def trace(self, budget: float, advanced: Callable[[float], object]) -> Trace:
        nodes = self._program.graph.all_nodes()
        calls = len(nodes) + 1
        if any(is_op(node, "Loop", "Scan") for node in nodes):  # Only a run tells how long they go.
            first = self._traced(self.run)
            calls = len(first.runs[0][1])
            if calls * (_WARM_UP_RUNS + _FEWEST_RUNS) > 2 * _MOST_EVENTS:
                self.notes.append(_ONE_RUN.format(sum(bool(c.name) for c in first.runs[0][1])))
                return first
            del self.session
        most = min(MOST_RUNS, _MOST_EVENTS // calls)
        return self._traced(lambda: self._repeat(most, budget, advanced))

    def _traced(self, work: Callable[[], None]) -> Trace:
        self.session = self._load()
        try:
            self.session.refuse_fallback()
            work()
        finally:
            path = self.session.native.end_profiling()
        with Path(path).open(encoding="utf-8", errors="replace") as lines:
            trace = Trace(lines)
        if not trace.runs:
            raise BackendError(
                "One run makes more events than ONNX Runtime's profiler can hold. "
                "Profile it with fewer iterations of its loops."
            )
        return trace

    def _load(self) -> onnxruntime.Session:
        settings = self._settings
        if _COMPILED not in self.notes:
            try:
                return self._session(settings, profiles=True, saves_graph=True)
            except BackendError as error:
                if "compiled nodes" not in str(error):
                    raise
            self.notes.append(_COMPILED)
            # Providers take their parts after the basic optimizations, which are the same for all.
            level = "none" if settings.optimization == "none" else "basic"
            before = dataclasses.replace(settings, providers=None, optimization=level)
            self._session(before, profiles=False, saves_graph=True)
        return self._session(settings, profiles=True, saves_graph=False)

    def _session(
        self, settings: Settings, *, profiles: bool, saves_graph: bool
    ) -> onnxruntime.Session:
        options = onnxruntime.session_options(settings)
        options.enable_profiling = profiles
        options.profile_file_prefix = str(self._folder / "profile")
        if saves_graph:
            options.optimized_model_filepath = str(self.graph_path)
            options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", "optimized.data"
            )
        return onnxruntime.Session(self._program, None, settings, options)

    def _repeat(self, most: int, budget: float, advanced: Callable[[float], object]) -> None:
        for _ in range(_WARM_UP_RUNS):
            self.run()
        start, count = clock(), 0
        try:
            while count < _FEWEST_RUNS or (count < most and clock() - start < budget):
                self.run()
                count += 1
                advanced(min(1.0, (clock() - start) / budget) if budget else 0.0)
        except KeyboardInterrupt:
            self.notes.append(INTERRUPTED)
