"""Copy a graph, sharing its weights."""

from typing import Any

from workbench.ir.graph import Graph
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

    def copied(attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(copied(item) for item in attribute)
        return copy_graph(attribute, twins) if isinstance(attribute, Graph) else attribute

    for value in source.inputs:
        target.add_input(twin(value))
    for value in source.initializers:
        twin(value).tensor = value.tensor
        twin(value).type = value.type
    for node in source.nodes:
        for value in node.captures:
            twin(value)
        copy = twins[node] = target.add_node(
            node.op_type,
            [value and twin(value) for value in node.inputs],
            name=node.name,
            domain=node.domain,
            outputs=[value and twin(value) for value in node.outputs],
            attributes={name: copied(item) for name, item in node.attributes.items()},
        )
        copy.overload, copy.doc, copy.extras = node.overload, node.doc, node.extras
        copy.metadata = dict(node.metadata)
    target.set_outputs(twin(value) for value in source.outputs)
    return target
