"""Copy a graph, sharing its weights."""

from collections.abc import Iterable
from typing import Any

from workbench.ir.graph import Graph
from workbench.ir.node import Node
from workbench.ir.value import Value


def copy_graph(source: Graph, twins: dict[Any, Any]) -> Graph:
    """Copy `source`, recording each graph, node and value in `twins`.

    A captured value is read from its entry in `twins`, or else stays the original.
    """
    target = twins[source] = Graph(source.name)
    target.doc, target.metadata, target.extras = source.doc, dict(source.metadata), source.extras

    def twin(value: Value) -> Value:
        if value.graph is source and value not in twins:
            copy = twins[value] = target.add_value(value.name, value.type)
            copy.extras = value.extras
        return twins.get(value, value)  # type: ignore[no-any-return]

    for value in source.inputs:
        target.add_input(twin(value))
    for value in source.initializers:
        twin(value).tensor = value.tensor
        twin(value).type = value.type
    for node in source.nodes:
        for value in node.operands:
            twin(value)
        copy_node(
            node, target, twins, name=node.name, outputs=[v and twin(v) for v in node.outputs]
        )
    target.set_outputs(twin(value) for value in source.outputs)
    return target


def copy_node(
    node: Node, graph: Graph, twins: dict[Any, Any], *, name: str, outputs: Iterable[Value | None]
) -> Node:
    """Add a copy of a node to a graph. It reads the `twins` of the values that have one."""

    def copied(attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(map(copied, attribute))
        return copy_graph(attribute, twins) if isinstance(attribute, Graph) else attribute

    copy = twins[node] = graph.add_node(
        node.op_type,
        [twins.get(value, value) for value in node.inputs],
        name=name,
        domain=node.domain,
        outputs=list(outputs),
        attributes={key: copied(item) for key, item in node.attributes.items()},
    )
    copy.overload = node.overload
    inherit(copy, node)
    return copy


def inherit(node: Node, ancestor: Node) -> None:
    """Pass on what describes a node, such as the metadata that places it in a layer."""
    node.doc, node.metadata, node.extras = ancestor.doc, dict(ancestor.metadata), ancestor.extras
