"""Places to stop at: nodes, operator types, layers and paths."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from workbench.debug.subject import Subject
from workbench.errors import InputError
from workbench.ir import Node, Program, Value, topological_order
from workbench.runtime import Execution, Frame, Step
from workbench.structure import Item, Layer, Name, Reading, layers, names_in, nodes_of
from workbench.structure.roles import shape_arithmetic

_ITERATION = re.compile(r"\[\d+\](?=/)")


@dataclass(frozen=True)
class Target:
    """The steps at which a place is reached."""

    name: str
    nodes: frozenset[Node]
    scope: str | None = None  # only in these frames: 'loop[3]/', or 'loop/' for any iteration
    layer: Layer | None = None
    is_kind: bool = False  # It stands for any of several places, so it is never gone back to.

    def matches(self, step: Step, scope: str) -> bool:
        return step.node in self.nodes and (
            self.scope in (None, scope) or self.scope == _ITERATION.sub("", scope)
        )

    def may_come(self, execution: Execution) -> bool:
        """False when no path through the rest of the run leads here."""
        return any(
            step.node in self.nodes
            for frame in execution.frames
            for plan in frame.plan.walk(frame.position)
            for step in plan.steps[frame.position if plan is frame.plan else 0 :]
        )


def find_target(subject: Subject, place: Name, skipped: Collection[Node]) -> Target:
    """A layer is reached at its first node that is not `skipped`."""
    program, names = subject.program, names_in(subject.program)
    if not isinstance(place, Name) or not place:
        raise InputError(
            f"Name a node, a layer or an operator type, not {place!r}. goto() takes a position."
        )
    if isinstance(place, str) and (target := _path_target(program, place)):
        return target
    own = subject.own(place) if isinstance(place, Node | Value) else place
    reading, items = names.lookup(own, Reading.OPERATOR)
    nodes = frozenset(node for item in items for node in _entries(item, skipped))
    if reading is Reading.OPERATOR or len(items) > 1:
        return Target(str(place), nodes, is_kind=reading is not Reading.VALUE)
    return Target(
        names.name_of(items[0]), nodes, layer=items[0] if isinstance(items[0], Layer) else None
    )


def _entries(item: Item, skipped: Collection[Node]) -> list[Node]:
    if not isinstance(item, Layer):
        return nodes_of(item)
    members = set(item.all_nodes())
    inside = [node for node in topological_order(item.graph) if node in members]
    return [node for node in inside if node not in skipped][:1] or inside[:1]


def _path_target(program: Program, path: str) -> Target | None:
    """'loop[3]/add' is a node in one iteration, and 'loop[3]' the start of that iteration."""
    nodes = program.nodes_by_label()
    if path in nodes or path in program.values_by_name() or path in layers(program).by_path:
        return None
    numbered = re.fullmatch(r"(.*)\[\d+\]", path)
    tail = numbered[1] if numbered else path
    for cut in [0, *(slash.end() for slash in re.finditer("/", tail))]:
        node = nodes.get(tail[cut:])
        if node is not None and numbered and node.subgraphs:
            return Target(path, frozenset(topological_order(node.subgraphs[0])[:1]), path + "/")
        if (
            node is not None
            and not numbered
            and node.graph is not program.graph
            and not re.search(r"[*?]", path[:cut])
        ):
            return Target(path, frozenset([node]), path[:cut])
    return None


def layers_around(program: Program, node: Node) -> list[Layer]:
    """The layers of the node's own graph that hold it but not the whole graph, outermost first."""
    tree = layers(program)
    assert node.graph is not None
    top = tree.body_of(node.graph)
    while not top.nodes and len(top.children) == 1:
        top = top.children[0]
    around = []
    layer: Layer | None = tree.layer_of(node)
    while layer is not None and layer is not top:
        around.append(layer)
        layer = layer.parent
    return around[::-1]


def end_of_layer(program: Program, layer: Layer, frame: Frame) -> int:
    """The index in the frame's plan just after the layer that it is in.

    Exporters put constants anywhere, so only real work of another layer ends this one.
    """
    members, minor = set(layer.all_nodes()), shape_arithmetic(program)
    end = frame.position + 1
    for index, step in enumerate(frame.plan.steps[frame.position :], frame.position):
        if step.node in members:
            end = index + 1
        elif step.node not in minor:
            break
    return end
