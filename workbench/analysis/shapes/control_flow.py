"""If, Loop, Scan and SequenceMap: which bodies run, how often, and what comes out."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from workbench.analysis import sizes
from workbench.analysis.shapes.fact_rules import sequence_of
from workbench.analysis.shapes.facts import (
    NOTHING,
    Certainty,
    Fact,
    Gap,
    element_of,
    from_data,
    join,
    join_all,
)
from workbench.analysis.shapes.query import Query
from workbench.analysis.shapes.trace import Entry, Frame, Visit
from workbench.errors import KernelError
from workbench.ir import Graph, SequenceType
from workbench.ops.machinery import Size, normalize_axis

SKIPPED = Fact(items=())
"""An input of a function that the call leaves out."""

_ANY_ITERATION = Fact(np.dtype(np.int64), ())
_TRUE = from_data(np.array(True))


class BodyTracer(Protocol):
    budget: int

    def enter(
        self, graph: Graph, inputs: Sequence[Fact], outer: Frame, arguments: Any
    ) -> Frame: ...


@dataclass(frozen=True)
class Site:
    """A control node in the frame that holds it."""

    query: Query
    tracer: BodyTracer
    frame: Frame
    arguments: Mapping[str, Any]

    def enter(self, attribute: str, inputs: Sequence[Fact] = ()) -> Frame:
        graph = self.query.settings.get(attribute)
        if not isinstance(graph, Graph):
            raise KernelError(f"lacks the graph attribute {attribute!r}")
        return self.tracer.enter(graph, inputs, self.frame, self.arguments)

    def gap(self, reason: str, *deciding: Fact | None) -> Gap:
        """Why the node's course is open: for an earlier cause, for want of numbers, or by data."""
        facts = [fact for fact in deciding if fact is not None]
        if inherited := next((fact.gap for fact in facts if fact.gap), None):
            return inherited
        if any(fact.has_formulas for fact in facts):
            return Gap(self.query.node, Certainty.UNKNOWN, f"{reason} the sizes (try dims=)")
        return Gap(self.query.node, Certainty.DATA_DEPENDENT, f"{reason} the data")


def results_of(frame: Frame) -> list[Fact]:
    return [frame.facts.get(value, NOTHING) for value in frame.graph.outputs]


def finish(
    query: Query, results: Sequence[Fact], entries: Sequence[Entry], gap: Gap | None = None
) -> Visit:
    """The visit of a node with bodies. `gap` is why the entries' counts are unknown."""
    if len(results) < len(query.node.outputs):
        raise KernelError(f"has {len(query.node.outputs)} outputs, but gets {len(results)}")
    outputs = _with_cause(results[: len(query.node.outputs)], gap or _varying(query))
    return Visit(query.node, query, outputs, entries, gap)


def _varying(query: Query) -> Gap:
    return Gap(query.node, Certainty.DATA_DEPENDENT, "has shapes that vary as it runs")


def _with_cause(facts: Sequence[Fact], cause: Gap) -> list[Fact]:
    return [fact if fact.is_complete or fact.gap else fact.with_gap(cause) for fact in facts]


def _scalar(fact: Fact | None) -> Any:
    return None if fact is None or fact.data is None or fact.size != 1 else fact.data.item()


def _if(site: Site) -> Visit:
    branches = [site.enter("then_branch"), site.enter("else_branch")]
    condition = _scalar(site.query.fact())
    if isinstance(condition, int):
        taken = branches[0 if condition else 1]
        entries = [Entry(branch, int(branch is taken)) for branch in branches]
        return finish(site.query, results_of(taken), entries)
    gap = site.gap("takes a branch that depends on", site.query.fact())
    results = list(map(join, *map(results_of, branches)))
    return finish(site.query, results, [Entry(branch, None) for branch in branches], gap)


def _steady(site: Site, enter: Callable[[list[Fact]], Frame], state: list[Fact]) -> Frame:
    """The frame of any iteration. `state` is widened in place until the body keeps within it."""
    while True:
        frame = enter(state)
        results = results_of(frame)[: len(state)]
        widened = [join(old, new) for old, new in zip(state, results, strict=True)]
        widened = _with_cause(widened, _varying(site.query))
        if widened == state:
            return frame
        state[:] = widened


def _stacked(row: Fact, count: Size, axis: int = 0) -> Fact:
    if row.shape is None:
        return row.bare
    shape = list(row.shape)
    shape.insert(normalize_axis(axis, len(shape) + 1), count)
    return Fact(row.dtype, tuple(shape), gap=row.gap)


def _loop(site: Site) -> Visit:
    query = site.query
    limit, condition = query.input(0), query.input(1)
    initial = [condition or _TRUE, *(fact or NOTHING for fact in query.inputs[2:])]
    state = list(initial)
    frame = _steady(site, lambda facts: site.enter("body", [_ANY_ITERATION, *facts]), state)
    counted_only = condition is None and limit is not None
    count = sizes.larger(_scalar(limit), 0) if counted_only or _scalar(state[0]) else None
    if not counted_only and _scalar(initial[0]) is False:
        count = 0
    is_vague = not all(fact.is_complete for fact in frame.facts.values())
    if count is None or (is_vague and count != 0):
        unrolled = _unrolled(site, initial, counted_only)
        if unrolled is not None:
            return unrolled
    rows = results_of(frame)[len(state) :]
    results = [*(initial if count == 0 else state)[1:], *(_stacked(row, count) for row in rows)]
    if count is not None:
        return finish(query, results, [Entry(frame, count)])
    gap = site.gap("has a trip count that depends on", limit, condition, state[0])
    starts = _scalar(initial[0]) is True and (limit is None or sizes.at_least(_scalar(limit), 1))
    return finish(query, results, [Entry(frame, None, int(starts))], gap)


def _unrolled(site: Site, state: list[Fact], counted_only: bool) -> Visit | None:
    """Follow each iteration, for shapes that grow and conditions on counters, if it can be."""
    limit = site.query.input(0)
    trips = _scalar(limit)
    if limit is not None and not isinstance(trips, int):
        return None
    frames: list[Frame] = []
    for iteration in itertools.count() if trips is None else range(trips):
        proceeds = True if counted_only else _scalar(state[0])
        if proceeds is False:
            break
        if proceeds is not True or site.tracer.budget <= 0:
            return None
        site.tracer.budget -= 1
        frames.append(site.enter("body", [from_data(np.array(iteration, np.int64)), *state]))
        before, state = state, results_of(frames[-1])[: len(state)]
        if trips is None and state == before and not frames[-1].graph.inputs[0].uses:
            return None  # It never ends.
    if not frames:
        return None
    columns = zip(*(results_of(frame)[len(state) :] for frame in frames), strict=True)
    stacks = [_stacked(join_all(column), len(frames)) for column in columns]
    return finish(site.query, [*state[1:], *stacks], [Entry(frame, 1) for frame in frames])


def _without_axis(fact: Fact, axis: int) -> tuple[Fact, Size]:
    if fact.shape is None:
        return fact.bare, None
    shape = list(fact.shape)
    size = shape.pop(normalize_axis(axis, len(shape)))
    return Fact(fact.dtype, tuple(shape), gap=fact.gap if None in shape else None), size


def _scan(site: Site) -> Visit:
    query, attributes = site.query, site.query.attributes
    is_batched = query.opset < 9
    operands = [fact or NOTHING for fact in query.inputs[is_batched:]]
    batch = _without_axis(operands[0], 0)[1] if is_batched else 1
    if is_batched:
        operands = [_without_axis(fact, 0)[0] for fact in operands]
    carried = len(operands) - attributes["num_scan_inputs"]
    axes = attributes.get("scan_input_axes") or [0] * (len(operands) - carried)
    slices, lengths = zip(*map(_without_axis, operands[carried:], axes), strict=True)
    length = next((size for size in lengths if size is not None), None)
    state = operands[:carried]
    frame = _steady(site, lambda facts: site.enter("body", [*facts, *slices]), state)
    rows = results_of(frame)[carried:]
    output_axes = attributes.get("scan_output_axes") or [0] * len(rows)
    stacks = [_stacked(row, length, axis) for row, axis in zip(rows, output_axes, strict=True)]
    results, count = [*state, *stacks], sizes.product([batch, length])
    if is_batched:
        results = [_stacked(fact, batch) for fact in results]
        if query.input(0) is not None:
            count = sizes.total(query.required(0)) if query.fact().is_small else None
    gap = site.gap("has a length that depends on", *query.inputs) if count is None else None
    return finish(query, results, [Entry(frame, count)], gap)


def _sequence_map(site: Site) -> Visit:
    operands = site.query.operands
    sequences = [fact for fact in operands if isinstance(fact.container, SequenceType)]
    if not sequences or not all(fact.items for fact in sequences):
        frame = site.enter("body", [element_of(f) if f in sequences else f for f in operands])
        results = [Fact(container=SequenceType(fact.type)) for fact in results_of(frame)]
        gap = site.gap("has a length that depends on", *operands)
        return finish(site.query, results, [Entry(frame, None)], gap)
    columns = [fact.items or itertools.repeat(fact) for fact in operands]
    frames = [site.enter("body", row) for row in zip(*columns, strict=False)]
    results = [sequence_of(items, items[0]) for items in zip(*map(results_of, frames), strict=True)]
    return finish(site.query, results, [Entry(frame, 1) for frame in frames])


CONTROLS: dict[str, Callable[[Site], Visit]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
