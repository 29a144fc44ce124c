"""Profile ONNX Runtime with all its optimizations, in terms of the user's own nodes."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx

from workbench.backends import ONNXRUNTIME, onnxruntime
from workbench.errors import BackendError, ExecutionError
from workbench.ir import Node, Program
from workbench.ops import traits_of
from workbench.ops.machinery import Trait
from workbench.profiling.ort.mapping import Group, kernels_of, map_kernels
from workbench.profiling.ort.tags import TaggedProgram
from workbench.profiling.recording import INTERRUPTED, MOST_RUNS, Event, Recording, Unit
from workbench.runtime.inputs import Inputs, check_feeds
from workbench.timing import ROUNDS, Sampler, Task, clock

_MOST_EVENTS = 40_000  # Each is nearly a kilobyte of JSON.
_WARM_UP_RUNS = 2  # The second run is the first to use the memory plan that the first made.
_FEWEST_RUNS = 3
_HELPERS = ("Cast", "Gather", "Transpose")

_Trace = list[dict[str, Any]]


def record_onnxruntime(
    program: Program, inputs: Inputs, budget: float, advanced: Callable[[float], object]
) -> Recording:
    """Profiled runs, then plain runs of the same session, whose time is the total."""
    checked = check_feeds(program.graph, inputs)
    tagged = TaggedProgram(program)
    feeds = tagged.feeds(checked)
    most_runs = min(MOST_RUNS, _MOST_EVENTS // (len(tagged.program.graph.nodes) + 1))
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        try:
            session = onnxruntime.Session(tagged.program, None, options=_options(Path(folder)))
            task = Task(lambda: session.run(feeds))
            try:
                is_whole = _repeat(task, most_runs, budget / 2, lambda share: advanced(share / 2))
            finally:
                trace_path = session.native.end_profiling()
        except (BackendError, ExecutionError) as error:
            raise type(error)(tagged.untagged(str(error))) from None
        trace = json.loads(Path(trace_path).read_text(encoding="utf-8", errors="replace"))
        optimized = onnx.load(Path(folder, "optimized.onnx"), load_external_data=False).graph
    plain = Sampler(task, budget / 2 if is_whole else 0.0)
    try:
        for block in range(1, ROUNDS + 1 if is_whole else 2):
            plain.advance(block / ROUNDS)
            advanced(0.5 + block / ROUNDS / 2)
    except KeyboardInterrupt:
        if not plain.samples:
            raise
        is_whole = False
    reader = _TraceReader(tagged, optimized)
    runs = list(reader.runs(trace))
    if not runs:
        raise BackendError(
            "One run makes more events than ONNX Runtime's profiler can hold. "
            "Profile it with fewer iterations of its loops."
        )
    folded = set(program.all_nodes()) - reader.computed
    notes = [] if is_whole else [INTERRUPTED]
    return Recording(runs[_WARM_UP_RUNS:] or runs[-1:], plain.measurement, folded, notes)


def _options(folder: Path) -> Any:
    options = onnxruntime.session_options()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimized.data"
    )
    return options


def _repeat(task: Task, most: int, budget: float, advanced: Callable[[float], object]) -> bool:
    """Make the runs that ONNX Runtime times itself. False when they were interrupted."""
    for _ in range(_WARM_UP_RUNS):
        task.call()
    start, count = clock(), 0
    try:
        while count < _FEWEST_RUNS or (count < most and clock() - start < budget):
            task.call()
            count += 1
            advanced(min(1.0, (clock() - start) / budget) if budget else 0.0)
    except KeyboardInterrupt:
        return False
    return True


class _TraceReader:
    def __init__(self, tagged: TaggedProgram, optimized: onnx.GraphProto) -> None:
        self._tagged = tagged
        self._order = {node: index for index, node in enumerate(tagged.program.graph.all_nodes())}
        self._units: dict[str, Unit] = {}
        self._unnamed: dict[str, list[Unit]] = defaultdict(list)
        self._containers: set[Unit] = set()
        self.computed: set[Node] = set()
        units: dict[tuple[str, ...], Unit] = {}
        for group in map_kernels(tagged, optimized):
            units.update(dict.fromkeys(map(_identity, group.kernels), self._unit(group)))
        for kernel in reversed(list(kernels_of(optimized))):
            unit = units[_identity(kernel)]
            if kernel.name:
                self._units[kernel.name] = unit
            else:
                self._unnamed[kernel.op_type].append(unit)
            if any(attribute.HasField("g") for attribute in kernel.attribute):
                self._containers.add(unit)

    def runs(self, trace: _Trace) -> Iterator[list[Event]]:
        """ONNX Runtime writes an event when it ends, so a run follows its kernels."""
        records: _Trace = []
        for record in trace:
            if record["name"] == "model_run":
                yield self._events(records, record["ts"])
                records = []
            elif record.get("cat") == "Node" and record["name"].endswith("_kernel_time"):
                records.append(record)

    def _events(self, records: _Trace, origin: int) -> list[Event]:
        events: list[Event] = []
        outermost: list[Event] = []
        for record in records:
            unit = self._unit_of(record)
            start, seconds = (record["ts"] - origin) / 1e6, record["dur"] / 1e6
            inside = 0.0
            while unit in self._containers and outermost and outermost[-1].start >= start:
                inside += outermost.pop().seconds
            events.append(Event(unit, start, seconds, max(0.0, seconds - inside)))
            outermost.append(events[-1])
        return sorted(events, key=lambda event: (event.start, -event.seconds))

    def _unit_of(self, record: dict[str, Any]) -> Unit:
        name, op = record["name"].removesuffix("_kernel_time"), record["args"]["op_name"]
        if name not in self._units:
            # An unnamed kernel goes by a number that is not saved, but they run in saved order.
            unnamed = self._unnamed[op]
            self._units[name] = unnamed.pop() if unnamed else Unit(name, op, (), ONNXRUNTIME)
        return self._units[name]

    def _unit(self, group: Group) -> Unit:
        copies = sorted(group.members, key=self._order.__getitem__)
        members = list(dict.fromkeys(map(self._tagged.original, copies)))
        self.computed.update(members)
        main = _main_kernel(group.kernels)
        name = self._tagged.untagged(main.name or (copies[0].name if copies else main.op_type))
        return Unit(name, main.op_type, members, ONNXRUNTIME, _is_view(main))


def _main_kernel(kernels: Sequence[onnx.NodeProto]) -> onnx.NodeProto:
    return next((k for k in kernels if not (k.op_type in _HELPERS or _is_view(k))), kernels[0])


def _is_view(kernel: Any) -> bool:
    return Trait.VIEW in traits_of(kernel)


def _identity(kernel: onnx.NodeProto) -> tuple[str, ...]:
    return kernel.name, *kernel.output
