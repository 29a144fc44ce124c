"""Activations: how many bytes there are in all, and how many are alive as each node runs.

The count follows the executor. Inputs live throughout, since the caller holds them. Every other
value has a buffer of its own from its producer to its last reader, and outputs live to the end.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench import hooks
from workbench.analysis import sizes
from workbench.analysis.cost.arena import Buffer, BufferPlan, plan_buffers
from workbench.analysis.shapes.inference import Inference
from workbench.analysis.shapes.trace import Frame, Visit
from workbench.errors import InputError
from workbench.ir import Node, Value
from workbench.ir.liveness import last_uses
from workbench.ops.machinery import Size
from workbench.support import format_bytes


class _Lifetime(NamedTuple):
    """A value's bytes. Without a value, they are what the bodies of node `first` need besides."""

    value: Value | None
    nbytes: Size
    first: int
    last: int


class _Usage(NamedTuple):
    lifetimes: list[_Lifetime]
    live: list[Size]
    peak: Size
    total: Size
    is_bound: list[bool]


class Memory:
    """The activations of one run. Values of unknown size are left out.

    `live_bytes` has a figure for each node of `order`, taken when its outputs exist and its inputs
    are not yet freed. With formulas, `peak_node` is None unless it is the same at every size.
    `is_bound` says of each figure whether it leaves something out, and so is only a lower bound.
    """

    def __init__(self, inference: Inference, labels: Mapping[Node, str]) -> None:
        usages: dict[Frame, _Usage] = {}
        functions = {frame for frame in inference.frames[:-1] if frame.graph.parent is None}
        for frame in inference.frames:
            usages[frame] = _usage(frame, usages, holds_inputs=frame not in functions)
        usage = usages[inference.main]
        self.order = tuple(visit.node for visit in inference.main.visits)
        self.labels = labels
        self.activation_bytes = sizes.public(usage.total)
        self.peak_bytes = sizes.public(usage.peak)
        self.live_bytes = [sizes.public(nbytes) for nbytes in usage.live]
        self.is_bound = usage.is_bound
        self.peak_step = usage.live.index(usage.peak) if usage.peak in usage.live else None
        self.peak_node = None if self.peak_step is None else self.order[self.peak_step]
        self.is_numeric = isinstance(usage.total, int)
        self._lifetimes = usage.lifetimes
        self._facts = inference.main.facts

    def alive_at(self, step: int) -> dict[str, Size]:
        """The bytes of each value that is alive as `order[step]` runs, the largest first."""
        alive = [life for life in self._lifetimes if life.first <= step <= life.last]
        if self.is_numeric:
            alive.sort(key=lambda life: -life.nbytes)
        return {self._name(life): sizes.public(life.nbytes) for life in alive}

    @property
    def alive_at_peak(self) -> dict[str, Size]:
        return {} if self.peak_step is None else self.alive_at(self.peak_step)

    @functools.cached_property
    def plan(self) -> BufferPlan:
        """An offset in one arena for every activation, reusing the space of those that are dead."""
        self._require_numbers("A buffer plan")
        return plan_buffers(
            [
                Buffer(self._name(life), life.nbytes, life.first, life.last, self._alignment(life))
                for life in self._lifetimes
            ]
        )

    def plot(self) -> hooks.Figure:
        """Live bytes against the nodes in running order, with the peak marked."""
        self._require_numbers("A memory timeline")
        figure: hooks.Figure = hooks.render("analysis.memory").timeline(self)
        return figure

    def _require_numbers(self, purpose: str) -> None:
        if not self.is_numeric:
            names = sorted(symbol.name for symbol in self.activation_bytes.free_symbols)
            raise InputError(
                f"{purpose} needs numbers for {', '.join(names)}. "
                "Give analyze() dims=, shapes= or real inputs."
            )

    def _name(self, life: _Lifetime) -> str:
        return life.value.name if life.value else f"(inside {self.labels[self.order[life.first]]})"

    def _alignment(self, life: _Lifetime) -> int:
        dtype = self._facts[life.value].dtype if life.value else None
        return 8 if dtype is None else dtype.itemsize

    def __repr__(self) -> str:
        peak = "at least " * any(self.is_bound) + sizes.format_size(self.peak_bytes, format_bytes)
        return f"<Memory: a peak of {peak}" + (f" at {self.peak_node}>" if self.peak_node else ">")


def _usage(frame: Frame, inner: Mapping[Frame, _Usage], holds_inputs: bool) -> _Usage:
    """A function reads its caller's buffers. The inputs of a loop's body are buffers of its own."""
    order = [visit.node for visit in frame.visits]
    end = max(len(order) - 1, 0)
    dying = last_uses(order, frame.graph.outputs)
    deaths = {value: step for step, values in enumerate(dying) for value in values}
    inputs = [value for value in frame.graph.inputs if holds_inputs and value.tensor is None]
    lifetimes = [_Lifetime(v, frame.facts[v].nbytes, 0, end) for v in inputs if v in frame.facts]
    totals = [life.nbytes for life in lifetimes]
    for step, visit in enumerate(frame.visits):
        if visit.node.op_type == "Constant":
            continue
        for value in visit.node.results:
            totals.append(frame.facts[value].nbytes)
            lifetimes.append(_Lifetime(value, totals[-1], step, max(step, deaths.get(value, end))))
        if bodies := [inner[entry.frame] for entry in visit.entries or () if entry.count != 0]:
            totals.append(_one_of(visit, [body.total for body in bodies]))
            peak = _one_of(visit, [body.peak for body in bodies])
            lifetimes.append(_Lifetime(None, _beyond_outputs(visit, peak), step, step))
            if visit.gap is not None or any(any(body.is_bound) for body in bodies):
                lifetimes.append(_Lifetime(None, None, step, step))
    unknown = [life._replace(nbytes=1) for life in lifetimes if life.nbytes is None]
    is_bound = [bool(count) for count in _running_total(unknown, len(order))]
    lifetimes = [life for life in lifetimes if life.nbytes is not None and life.nbytes != 0]
    live = _running_total(lifetimes, len(order))
    total = sizes.known_total(totals)
    return _Usage(lifetimes, live, sizes.largest(live) if live else total, total, is_bound)


def _one_of(visit: Visit, amounts: Sequence[Size]) -> Size:
    """The most that any iteration needs. Of two possible branches, the lesser is certain."""
    if visit.node.op_type == "If":
        return functools.reduce(sizes.smaller, amounts)
    return sizes.largest(amounts)


def _beyond_outputs(visit: Visit, body_peak: Size) -> Size:
    """What a body needs over the node's outputs. Those that it makes itself are in its peak."""
    query = visit.query
    returned = {
        "Loop": len(query.inputs) - 2,
        "Scan": len(query.inputs) - query.attributes.get("num_scan_inputs", 0) - (query.opset < 9),
        "SequenceMap": 0,
    }.get(visit.node.op_type, len(visit.outputs))
    made = sizes.known_total(fact.nbytes for fact in visit.outputs[: max(returned, 0)])
    return sizes.largest([sizes.difference(body_peak, made), 0])


def _running_total(lifetimes: Sequence[_Lifetime], steps: int) -> list[Size]:
    changes: list[Size] = [0] * (steps + 2)
    for life in lifetimes:
        changes[life.first] += life.nbytes
        changes[life.last + 1] -= life.nbytes
    live, current = [], 0
    for change in changes[:steps]:
        current = sizes.normal(current + change)
        live.append(current)
    return live
