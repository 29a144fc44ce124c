"""What the tensor inspector shows for a step, a node, a layer or a value of a debugger."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workbench.debug import Debugger
from workbench.debug.checkpoints import as_lists
from workbench.debug.timeline import Operation, Timeline
from workbench.debug.values import find_instance, read_instance
from workbench.errors import UnknownNameError
from workbench.ir import Graph, Node, Tensor, Value
from workbench.ir.printing import format_attribute
from workbench.render import html
from workbench.render.debug.card import Tensors, carried_tensors, final_tensors, tensors_of
from workbench.structure import shape_arithmetic

_MOST_PORTS = 4  # Each may cost a replay.


class Sight(NamedTuple):
    heading: html.Html
    tensors: Tensors
    operation: Operation | None = None


def of_next_step(debugger: Debugger) -> Sight:
    """It is tried, so that its outputs can be seen."""
    timeline = debugger.timeline
    if debugger.done:
        return Sight(html.tag("div", html.tag("b", "The run has ended")), final_tensors(timeline))
    operation = timeline.operation(timeline.position)
    status = "Breakpoint" if debugger.at_breakpoint else "Next"
    if operation.failure:
        status = "Failed" if timeline.failure else "Will fail"
    own, carried = tensors_of(operation), carried_tensors(timeline)
    is_between_iterations = carried and timeline.execution.frames[-1].finished
    tensors = carried + own if is_between_iterations else own + carried
    return Sight(_step_heading(operation, status), tensors, operation)


def of_node(debugger: Debugger, node: Node) -> Sight:
    """The last time that it ran, unless it is the next."""
    timeline, step = debugger.timeline, debugger.timeline.next_step
    if step is not None and step.node is node:
        return of_next_step(debugger)
    birth = _birth(timeline, node)
    if birth is None:
        label = timeline.subject.program.labels()[node]
        return Sight(_waiting(debugger, node.op_type, label, [node]), [])
    operation = timeline.operation(birth)
    tensors = tensors_of(operation)
    for index, value in enumerate(node.results[: len(tensors)]):
        if assignment := timeline.assignment_to(value, birth):
            tensors[index] = "assigned", value.name, assignment.data
    return Sight(_step_heading(operation, f"Ran at step {birth:,}"), tensors, operation)


def of_group(debugger: Debugger, title: str, nodes: Sequence[Node]) -> Sight:
    """What leaves a layer and what enters it, as far as those have been computed."""
    timeline, inside = debugger.timeline, set(nodes)
    minor = shape_arithmetic(timeline.subject.program)
    working = [node for node in nodes if node not in minor] or list(nodes)
    graphs = {node.graph for node in working}
    outermost = [n for n in working if not (n.graph and _lies_in(n.graph, graphs))]
    read = (value for node in outermost for value in node.operands if not value.is_constant)
    entering = [v for v in dict.fromkeys(read) if v.producer not in inside]
    entering = [value for value in entering if value.producer not in minor]
    leaving = [
        value
        for node in outermost
        for value in node.results
        if value.is_output or not inside.issuperset(value.consumers)
    ]
    outputs = _read(timeline, "output", leaving[::-1][:_MOST_PORTS])
    tensors = outputs + _read(timeline, "input", entering[:_MOST_PORTS])
    heading = _title("Has run", "Layer", title)
    if len(outputs) < len(leaving[:_MOST_PORTS]):
        heading = _waiting(debugger, "Layer", title, working)
    if max(len(entering), len(leaving)) > _MOST_PORTS:
        rest = f"It has {len(entering):,} inputs and {len(leaving):,} outputs. Some are shown."
        heading = html.join([heading, html.note(rest)])
    return Sight(heading, tensors)


def of_value(debugger: Debugger, name: str) -> Sight:
    """An input, an output or a weight."""
    timeline = debugger.timeline
    values = timeline.subject.program.values_by_name().get(name, [])
    if not values:
        return Sight(html.note(f"{name} is not in the model that this debugger runs."), [])
    value = values[0]
    role = "weight" if value.is_constant else "output" if value.producer else "input"
    if tensors := _read(timeline, role, [value]):
        return Sight(_title("", role.title(), name), tensors)
    return Sight(_waiting(debugger, role.title(), name, list(filter(None, [value.producer]))), [])


def _lies_in(graph: Graph, graphs: set[Graph | None]) -> bool:
    return graph.parent is not None and graph.parent.graph in graphs


def _birth(timeline: Timeline, node: Node) -> int | None:
    return timeline.journal.birth(node.results[0], timeline.position) if node.results else None


def _read(timeline: Timeline, role: str, values: Iterable[Value]) -> Tensors:
    """Those that have been computed."""
    tensors = []
    for value in values:
        try:
            instance = find_instance(timeline, value)
        except UnknownNameError:
            continue
        shown = "assigned" if timeline.assignment_to(*instance) else role
        (data,) = as_lists([read_instance(timeline, instance)])
        tensors.append((shown, value.name, data))
    return tensors


def _waiting(debugger: Debugger, kind: str, name: str, nodes: Sequence[Node]) -> html.Html:
    if not debugger.may_run(nodes):
        return _title("Does not run with these inputs", kind, name)
    has_begun = any(_birth(debugger.timeline, node) is not None for node in nodes)
    button = html.tag("button", "Run through it", class_="wb-button", data_ask="run_through")
    return html.join([_title("Under way" if has_begun else "Not run yet", kind, name), button])


def _title(status: str, kind: str, name: str) -> html.Html:
    chip = html.tag("span", status, class_="wb-status", data_status=status) if status else None
    return html.tag("div", chip, html.tag("b", kind), " ", html.code(name, 70))


def _step_heading(operation: Operation, status: str) -> html.Html:
    node = operation.step.node
    settings = [
        f"{name}={format_attribute(item)}"
        for name in node.attributes
        if not isinstance(item := operation.attributes.get(name), Graph | Tensor | None)
    ]
    return html.join(
        [
            _title(status, node.op_type, operation.path),
            html.note(html.escape(", ".join(settings), 160)) if settings else "",
            html.note(operation.failure, warning=True) if operation.failure else "",
        ]
    )
