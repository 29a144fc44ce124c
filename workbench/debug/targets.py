"""Places to stop at: nodes, operator types, layers and paths."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from workbench.analysis import Layer, layers, shape_arithmetic
from workbench.debug.subject import Subject
from workbench.errors import InputError, UnknownNameError, unknown_name
from workbench.ir import Node, Program, Value
from workbench.ir.order import topological_order
from workbench.runtime import Execution, Frame, Plan, Step

Place: TypeAlias = str | Node | Value | Layer

_ITERATION = re.compile(r"\[\d+\](?=/)")


@dataclass(frozen=True)
class Target:
    """The steps at which a place is reached."""

    name: str
    nodes: frozenset[Node]
    scope: str | None = None  # only in these frames: 'loop[3]/', or 'loop/' for any iteration
    layer: Layer | None = None
    is_operator: bool = False

    def matches(self, step: Step, scope: str) -> bool:
        return step.node in self.nodes and (
            self.scope in (None, scope) or self.scope == _ITERATION.sub("", scope)
        )

    def may_come(self, execution: Execution) -> bool:
        """False when no path through the rest of the run leads here."""
        steps = [step for frame in execution.frames for step in frame.plan.steps[frame.position :]]
        seen: set[Plan] = set()
        while steps:
            step = steps.pop()
            if step.node in self.nodes:
                return True
            for plan in set(step.control.plans if step.control else ()) - seen:
                seen.add(plan)
                steps += plan.steps
        return False


def find_target(subject: Subject, place: Place, skipped: Collection[Node]) -> Target:
    """A layer is reached at its first node that is not `skipped`."""
    program = subject.program
    if isinstance(place, Node):
        return _node_target(program, subject.own(place))
    if isinstance(place, Layer):
        return _layer_target(layers(program).find(place.path), skipped)
    if isinstance(place, Value):
        return _producer_target(place.name, [subject.own(place)])
    if not isinstance(place, str) or not place:
        raise InputError(
            f"Name a node, a layer or an operator type, not {place!r}. goto() takes a position."
        )
    lookups: list[Callable[[], Target]] = [
        lambda: _operator_target(program, place),
        lambda: _node_target(program, program.node(place)),
        lambda: _layer_target(_find_layer(program, place, exact=True), skipped),
        lambda: _producer_target(place, subject.values_named(place)),
        lambda: _path_target(program, place),
        lambda: _layer_target(_find_layer(program, place, exact=False), skipped),
    ]
    for lookup in lookups:
        try:
            return lookup()
        except UnknownNameError:
            continue
    known = [*program.labels().values(), *(layer.path for layer in layers(program))]
    known += sorted({node.op_type for node in program.all_nodes()})
    raise unknown_name("node, layer or operator type", place, dict.fromkeys(known))


def _node_target(program: Program, node: Node) -> Target:
    return Target(program.labels()[node], frozenset([node]))


def _operator_target(program: Program, op_type: str) -> Target:
    nodes = frozenset(node for node in program.all_nodes() if node.op_type == op_type)
    if not nodes:
        raise UnknownNameError(op_type)
    return Target(op_type, nodes, is_operator=True)


def _producer_target(name: str, values: list[Value]) -> Target:
    producers = frozenset(value.producer for value in values if value.producer)
    if not producers:
        raise InputError(f"No node computes {name!r}: it is an input or a weight.")
    return Target(name, producers)


def _find_layer(program: Program, path: str, *, exact: bool) -> Layer:
    tree = layers(program)
    if exact and not any(layer.path == path for layer in tree):
        raise UnknownNameError(path)
    return tree.find(path)


def _layer_target(layer: Layer, skipped: Collection[Node]) -> Target:
    members = set(layer.all_nodes())
    inside = [node for node in topological_order(layer.graph) if node in members]
    first = [node for node in inside if node not in skipped][:1] or inside[:1]
    return Target(layer.path, frozenset(first), layer=layer)


def _path_target(program: Program, path: str) -> Target:
    """'loop[3]/add' is a node in one iteration, and 'loop[3]' the start of that iteration."""
    nodes = {label: node for node, label in program.labels().items()}
    numbered = re.fullmatch(r"(.*)\[\d+\]", path)
    tail = numbered[1] if numbered else path
    cuts = [0, *(slash.end() for slash in re.finditer("/", tail))]
    for cut in cuts:
        node = nodes.get(tail[cut:])
        if node is not None and numbered and node.subgraphs:
            return Target(path, frozenset(topological_order(node.subgraphs[0])[:1]), path + "/")
        if node is not None and not numbered and node.graph is not program.graph:
            return Target(path, frozenset([node]), path[:cut])
    raise UnknownNameError(path)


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
    for index, step in _remaining(frame):
        if step.node in members:
            end = index + 1
        elif step.node not in minor:
            break
    return end


def _remaining(frame: Frame) -> Iterator[tuple[int, Step]]:
    steps = frame.plan.steps
    return ((index, steps[index]) for index in range(frame.position, len(steps)))
