"""Let a real run tell what inference cannot. It goes no further than the last open question."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.analysis.shapes.demand import wanted_values
from workbench.analysis.shapes.facts import Certainty, Fact, from_data
from workbench.analysis.shapes.query import Query
from workbench.analysis.shapes.trace import Entry, Frame, Visit
from workbench.errors import SizeConflictError, WorkbenchError
from workbench.ir import Node, Program, Value, is_op, predecessors
from workbench.runtime import Execution, Plan, Step, build_plan
from workbench.runtime.planner import has_kernel, runs_on_onnxruntime

MAX_LOOP_STEPS = 100_000
MAX_LOOP_SECONDS = 30
"""What the run may spend inside Loops, in all. One that never ends looks like any other."""


def is_open(visit: Visit) -> bool:
    """Whether a run could say more about the node's outputs, or about what its bodies do."""
    if visit.gap is not None:
        return True
    for value, fact in zip(visit.node.outputs, visit.outputs, strict=True):
        if value and (not fact.is_complete or (fact.gap and fact.gap.kind is Certainty.ASSUMED)):
            return True
    return any(
        inner.gap is not None or not all(frame.facts[v].is_complete for v in inner.node.results)
        for entry in visit.entries or ()
        if entry.count != 0
        for frame in entry.frame.nested()
        for inner in frame.visits
    )


class Settler:
    """Replaces the open visits of the main graph, in order, with those of a run at seed 0."""

    def __init__(self, program: Program, feeds: Mapping[Value, Any], draft: Frame) -> None:
        self.failure: str | None = None
        self._program = program
        self._wanted = wanted_values(program)
        self._open = _runnable(program, draft) & {v.node for v in draft.visits if is_open(v)}
        self._seen: dict[Node, Visit] = {}
        self._entries: list[list[Entry]] = []  # for each control node that is under way
        self._frames: list[Frame] = []
        self._execution: Execution | None = None
        self._loop_steps, self._loop_seconds = 0, 0.0
        names = [
            v.name for visit in draft.visits if visit.node in self._open for v in visit.node.results
        ]
        try:
            plan = build_plan(program, names)
            self._execution = Execution(plan, {v: feeds[v] for v in plan.inputs if v in feeds})
        except WorkbenchError as error:
            self.failure = str(error)

    def settle(self, visit: Visit) -> Visit:
        execution = self._execution
        if execution is None or visit.node not in self._open or not is_open(visit):
            return visit
        try:
            while visit.node not in self._seen and not (execution.done or self.failure):
                self._limited_step(execution)
        except SizeConflictError:
            raise
        except WorkbenchError as error:
            self.failure = str(error)
        seen = self._seen.get(visit.node)
        return visit if seen is None else seen._replace(definition=visit.definition)

    def _limited_step(self, execution: Execution) -> None:
        around = (frame.step for frame in execution.frames[:-1])
        loop = next((step for step in around if is_op(step.node, "Loop")), None)
        began = time.perf_counter()
        self._step(execution)
        if loop is None:
            return
        self._loop_steps += 1
        self._loop_seconds += time.perf_counter() - began
        if self._loop_steps >= MAX_LOOP_STEPS or self._loop_seconds >= MAX_LOOP_SECONDS:
            self.failure = (
                f"Loop {loop.label!r} had not ended at the limit of {MAX_LOOP_STEPS:,} steps or "
                f"{MAX_LOOP_SECONDS} s in loops. model.debug(inputs) can step through it."
            )

    def _step(self, execution: Execution) -> None:
        depth, entered = execution.depth, []

        def observe(step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
            if outputs is None:
                entered.append(step.node)
            elif depth or step.node in self._open:
                self._record(depth, execution.frames[depth].plan, step, inputs, outputs)
            else:
                self._leave(depth)

        execution.advance(1, observe)
        if entered:
            self._enter(depth, execution)

    def _enter(self, depth: int, execution: Execution) -> None:
        entries = self._leave(depth)
        running = execution.frames[-1]
        graph = running.plan.graph
        facts = {value: self._fact(value, data) for value, data in running.values.items() if value}
        for value in graph.initializers:
            assert value.tensor is not None
            facts.setdefault(value, Fact(value.tensor.dtype, value.tensor.shape))
        self._entries.append(entries)
        self._frames.append(Frame(graph, facts))

    def _leave(self, depth: int) -> list[Entry]:
        """Close the frame that the node at `depth` entered last, and give all its entries."""
        if len(self._frames) <= depth:
            return []
        entries, frame = self._entries.pop(), self._frames.pop()
        if entries and _alike(entries[-1].frame, frame):
            entries[-1] = Entry(entries[-1].frame, entries[-1].count + 1)
        else:
            entries.append(Entry(frame, 1))
        return entries

    def _record(
        self, depth: int, plan: Plan, step: Step, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        node, entries = step.node, self._leave(depth)
        opsets = self._program.opsets_of(plan.graph)
        operands = tuple(
            self._fact(v, x) if v else None for v, x in zip(node.inputs, inputs, strict=True)
        )
        query = Query(node, opsets, plan.attributes(node), operands)
        results = [self._fact(v, data) for v, data in zip(node.outputs, outputs, strict=True)]
        visit = Visit(node, query, results, entries if step.control else None)
        if depth:
            self._frames[-1].visits.append(visit)
            self._frames[-1].facts.update(
                (value, fact) for value, fact in zip(node.outputs, results, strict=True) if value
            )
        else:
            self._seen[node] = visit

    def _fact(self, value: Value | None, data: Any) -> Fact:
        return from_data(data, keep=value in self._wanted)


def _alike(a: Frame, b: Frame) -> bool:
    """Whether two iterations have the same shapes, so that a long loop needs one frame."""
    return not any(visit.entries for visit in b.visits) and all(
        fact.bare == b.facts[value].bare for value, fact in a.facts.items()
    )


def _runnable(program: Program, draft: Frame) -> set[Node]:
    """The nodes that have a kernel, as have all before them."""
    runnable: set[Node] = set()
    for visit in draft.visits:
        node = visit.node
        if (has_kernel(program, node) or runs_on_onnxruntime(program, node)) and all(
            earlier in runnable for earlier in predecessors(node)
        ):
            runnable.add(node)
    return runnable
