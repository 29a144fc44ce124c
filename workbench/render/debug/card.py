"""A debugger and a finding as static HTML."""

from typing import Any

from workbench.debug import Debugger, Finding
from workbench.debug.timeline import Operation, Timeline
from workbench.errors import listing
from workbench.render import html
from workbench.render.tensors import tensor_table
from workbench.support import format_bytes

_MOST_TENSORS = 12  # of each role


def debugger_html(debugger: Debugger) -> html.Html:
    """It shows what the next step reads, and runs nothing ahead."""
    timeline = debugger.timeline
    with timeline.lock:
        execution, step = timeline.execution, timeline.next_step
        if step is None:
            place, tensors = html.escape("The run has ended."), final_tensors(timeline)
        else:
            values = execution.frames[execution.depth].values
            place = html.join(
                ["Next: ", html.tag("b", step.node.op_type), " ", html.code(debugger.path)]
            )
            tensors = _named("input", step.inputs, [values[value] for value in step.inputs])
        total = "" if debugger.length is None else f" of {debugger.length:,}"
        assigned = [name for _, name in debugger.assignments]
        return html.card(
            f"Debugger at step {debugger.position:,}{total}",
            html.tag("div", place),
            tensor_table(tensors, timeline.subject.backend),
            html.note(f"Assigned: {listing(assigned)}.", warning=True) if assigned else None,
            html.note(memory_text(timeline), ". show() opens the live view."),
        )


def finding_html(finding: Finding) -> html.Html:
    timeline, table = finding.debug(memory=0).timeline, None
    if finding.node is not None:
        tensors = tensors_of(timeline.operation(finding.position))
        table = tensor_table(tensors, timeline.subject.backend)
    return html.card(
        f"The trouble starts at step {finding.position:,}",
        html.note(finding.cause, warning=True),
        html.tag("div", finding.effect),
        table,
        html.note("show() opens the debugger at this step, and debug() returns it."),
    )


def tensors_of(operation: Operation) -> list[tuple[str, str, Any]]:
    """The role, name and data of a step's outputs, then of its inputs."""
    step = operation.step
    outputs = _named("output", step.outputs, operation.outputs or ())
    return outputs + _named("input", step.inputs, operation.inputs)


def final_tensors(timeline: Timeline) -> list[tuple[str, str, Any]]:
    execution = timeline.execution
    return _named("output", execution.frames[0].plan.outputs, execution.outputs())


def memory_text(timeline: Timeline) -> str:
    live, history = timeline.journal.live_bytes[timeline.position], timeline.checkpoints.nbytes
    return f"{format_bytes(live)} live, {format_bytes(history)} of history"


def _named(role: str, values: Any, data: Any) -> list[tuple[str, str, Any]]:
    named = [
        ("weight" if value.is_constant else role, value.name, item)
        for value, item in zip(values, data, strict=False)
        if value is not None
    ]
    return named[:_MOST_TENSORS]
