"""A debugger and a finding as static HTML."""

import itertools
from typing import Any, TypeAlias

from workbench.debug import Debugger, Finding
from workbench.debug.checkpoints import as_lists
from workbench.debug.nan.finding import NoFinding
from workbench.debug.timeline import Operation, Timeline
from workbench.debug.values import find_instance, read_instance
from workbench.errors import listing
from workbench.ir.queries import is_op
from workbench.render import html
from workbench.render.tensors import tensor_table
from workbench.runtime import Frame
from workbench.support import format_bytes

Tensors: TypeAlias = list[tuple[str, str, Any]]
"""Each with its role, its name and its data."""

_MOST_TENSORS = 12  # of each role


def debugger_html(debugger: Debugger, hint: str = " show() opens the live view.") -> html.Html:
    """It shows what the next step reads, and runs nothing ahead."""
    timeline = debugger.timeline
    with timeline.lock:
        execution, step = timeline.execution, timeline.next_step
        if step is None:
            place, tensors = html.escape("The run has ended."), final_tensors(timeline)
        else:
            values = execution.frames[execution.depth].values
            place = html.join(
                [
                    "Failed: " if timeline.failure else "Next: ",
                    html.tag("b", step.node.op_type),
                    " ",
                    html.code(debugger.path),
                ]
            )
            tensors = _named("input", step.inputs, [values[value] for value in step.inputs])
            tensors += carried_tensors(timeline)
        total = "" if debugger.length is None else f" of {debugger.length:,}"
        assigned = [name for _, name in debugger.assignments]
        return html.card(
            f"Debugger at step {debugger.position:,}{total}",
            html.tag("div", place),
            html.note(timeline.failure, warning=True) if timeline.failure else None,
            tensor_table(tensors, timeline.subject.backend),
            html.note(f"Assigned: {listing(assigned)}.", warning=True) if assigned else None,
            html.note(memory_text(timeline), ".", hint),
        )


def finding_html(finding: Finding) -> html.Html:
    timeline, table = finding.debug(memory=0).timeline, None
    if finding.node is not None:
        tensors = tensors_of(timeline.operation(finding.position))
        table = tensor_table(tensors, timeline.subject.backend)
    feed = "" if finding.feed is None else f" of feed {finding.feed:,}"
    return html.card(
        f"The trouble starts at step {finding.position:,}{feed}",
        html.note(finding.cause, warning=True),
        html.tag("div", finding.effect),
        table,
        html.note("show() opens the debugger at this step, and debug() returns it."),
    )


def no_finding_html(nothing: NoFinding) -> html.Html:
    hint = "wb.compare finds a loss of precision, which is no fault here."
    return html.card("Nothing found", html.tag("div", repr(nothing)), html.note(hint))


def tensors_of(operation: Operation) -> Tensors:
    """The role, name and data of a step's outputs, then of its inputs."""
    step = operation.step
    outputs = _named("output", step.outputs, operation.outputs or ())
    return outputs + _named("input", step.inputs, operation.inputs)


def final_tensors(timeline: Timeline) -> Tensors:
    execution = timeline.execution
    return _named("output", execution.frames[0].plan.outputs, execution.outputs())


def carried_tensors(timeline: Timeline) -> Tensors:
    """What the innermost Loop or Scan under way hands from one iteration to the next."""
    if (found := _innermost_loop(timeline)) is None:
        return []
    outer, frame = found
    node, plan = outer.step.node, frame.plan
    scanned = outer.plan.attributes(node).get("num_scan_inputs", len(plan.inputs))
    is_loop = is_op(node, "Loop")
    values = plan.inputs[2:] if is_loop else plan.inputs[: len(plan.inputs) - scanned]
    if frame.finished:
        return _named("carried", values, [frame.values[v] for v in plan.outputs[is_loop:]])
    instances = (find_instance(timeline, value) for value in values)
    return _named("carried", values, (read_instance(timeline, each) for each in instances))


def place_text(debugger: Debugger) -> str:
    """The iteration and the layer that the run is in."""
    places = [f"in {debugger.layer}"] if debugger.layer else []
    if found := _innermost_loop(debugger.timeline):
        outer, frame = found
        after = "after " * frame.finished
        places.insert(0, f"{after}iteration {frame.iteration:,} of {outer.step.label}")
    return ", ".join(places)


def _innermost_loop(timeline: Timeline) -> tuple[Frame, Frame] | None:
    """The frame that holds it, and that of its iteration."""
    for outer, inner in reversed(list(itertools.pairwise(timeline.execution.frames))):
        if outer.step.control is not None and outer.step.control.repeats:
            return outer, inner
    return None


def memory_text(timeline: Timeline) -> str:
    live, history = timeline.journal.live_bytes[timeline.position], timeline.checkpoints.nbytes
    return f"{format_bytes(live)} live, {format_bytes(history)} of history"


def _named(role: str, values: Any, data: Any) -> Tensors:
    named = [
        ("weight" if value.is_constant else role, value.name, item)
        for value, item in zip(values, as_lists(data), strict=False)
        if value is not None
    ]
    return named[:_MOST_TENSORS]
