"""Find, read and replace the values of a timeline by name."""

import re
from typing import Any, NamedTuple

import numpy as np

from workbench.debug.subject import private_copy
from workbench.debug.timeline import Assignment, Timeline
from workbench.errors import InputError, UnknownNameError
from workbench.ir import Graph, Node, SequenceType, Value
from workbench.ir.types import type_of
from workbench.runtime.inputs import check_feeds
from workbench.structure import names_in


class NotComputedError(UnknownNameError):
    """The run has not reached the node that computes a value."""


class Instance(NamedTuple):
    """One definition of a value. A loop makes many."""

    value: Value
    birth: int | None  # the step that defined it; None for an input or a weight


def find_instance(timeline: Timeline, key: str | Value) -> Instance:
    """The latest value of that name, looking in the frames under way first, innermost first."""
    candidates, scope = _candidates(timeline, key)
    depths = {frame.plan.graph: depth for depth, frame in enumerate(timeline.execution.frames)}
    found = []
    for value in candidates:
        birth = timeline.journal.birth(value, timeline.position, scope)
        if birth is None and scope == timeline.scope and not value.producer:
            birth = timeline.journal.birth(value, timeline.position)  # Its body has just begun.
        is_given = scope is None and (value.tensor is not None or value in timeline.subject.feeds)
        if birth is not None or is_given:
            found.append(Instance(value, birth))
    if not found:
        name = key if isinstance(key, str) else key.name
        producer = candidates[0].producer
        label = producer and (scope or "") + timeline.subject.program.labels()[producer]
        advice = f" To get there: dbg.run_to({label!r}); dbg.step()" if label else ""
        raise NotComputedError(
            f"{name!r} has not been computed by step {timeline.position}.{advice}"
        )
    return max(found, key=lambda item: (depths.get(item.value.graph, -1), item.birth or 0))  # type: ignore[arg-type]


def read_instance(timeline: Timeline, instance: Instance) -> Any:
    """The run's own data, which must not reach the user."""
    value, birth = instance
    if birth is not None:
        return timeline.read(value, birth)
    for frame in timeline.execution.frames:
        if frame.plan.graph is value.graph:
            return frame.values[value]
    return value.tensor and value.tensor.numpy()


def make_assignment(timeline: Timeline, key: str | Value, data: Any) -> Assignment:
    """Check that new data fits a value and can still have an effect, and copy it."""
    instance = value, birth = find_instance(timeline, key)
    if birth != timeline.journal.birth(value, timeline.position) or not _is_needed(timeline, value):
        position = 0 if birth is None else birth + 1
        raise InputError(
            f"No later step reads {value.name!r}, so assigning to it now would change nothing. "
            f"Go back first: dbg.goto({position})"
        )
    checked = _like(timeline, value, read_instance(timeline, instance), data)
    return Assignment(timeline.position, value, private_copy(timeline.subject.backend, checked))


def _candidates(timeline: Timeline, key: str | Value) -> tuple[list[Value], str | None]:
    """The values that a key may mean, and the scope that it gives, as 'loop[3]/total' does."""
    program = timeline.subject.program
    if isinstance(key, Node | Value):
        return [names_in(program).value(timeline.subject.own(key))], None
    if not isinstance(key, str):
        raise InputError(f"A value is read by its name, not by {key!r}. goto() takes a position.")
    index = program.values_by_name()
    for slash in () if key in index else re.finditer("/", key):
        if inner := [v for v in index.get(key[slash.end() :], ()) if v.graph is not program.graph]:
            return inner, key[: slash.end()]
    return index.get(key) or [names_in(program).value(key)], None


def _is_needed(timeline: Timeline, value: Value) -> bool:
    frames = timeline.execution.frames
    frame = next((frame for frame in frames if frame.plan.graph is value.graph), None)
    if frame is None:
        return False
    steps = frame.plan.steps[frame.position :]
    if frame is not frames[-1] and steps[0].control and not steps[0].control.repeats:
        # A call that is under way has read its inputs already.
        return value in (*frame.plan.outputs, *steps[0].node.captures) or any(
            value in step.node.operands for step in steps[1:]
        )
    return value in frame.plan.outputs or any(value in step.node.operands for step in steps)


def _like(timeline: Timeline, value: Value, old: Any, new: Any) -> Any:
    """`new` with the dtype and shape of `old`, by the rules for inputs. A number fills a tensor."""
    type = type_of(old)
    if hasattr(old, "shape") and np.isscalar(new):
        new = np.full(old.shape, new)
    elif not hasattr(old, "shape") and not (isinstance(type, SequenceType) and old):
        type = value.type or type
    graph = Graph()
    slot = graph.add_input(value.name, type)
    return check_feeds(graph, {value.name: new}, timeline.subject.backend)[slot]
