"""Small edits that several passes share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from workbench.ir import ArrayTensor, AttributeRef, Graph, Node, Tensor, Value

_CONSTANT_DTYPES = {"int": np.int64, "float": np.float32, "string": object}


def is_op(node: Node | None, *op_types: str) -> bool:
    """Whether a node is one of these operators of ONNX's own domain."""
    return node is not None and not node.domain and node.op_type in op_types


def has_references(node: Node) -> bool:
    """True in a function, for a node whose attributes depend on the call."""
    return any(isinstance(item, AttributeRef) for item in node.attributes.values())


def is_used(value: Value | None) -> bool:
    return value is not None and (len(value.uses) > 0 or value.is_output)


def constant_of(value: Value | None) -> Tensor | None:
    """The data of an initializer that no run can override, or of a Constant node."""
    if value is None or value.producer is None:
        return value.tensor if value is not None and value.is_constant else None
    if not is_op(value.producer, "Constant") or has_references(value.producer):
        return None
    for name, data in value.producer.attributes.items():
        if isinstance(data, Tensor):
            return data
        if dtype := _CONSTANT_DTYPES.get(name.removeprefix("value_").removesuffix("s")):
            return ArrayTensor(np.array(data, dtype))
    return None


def take_out(node: Node) -> tuple[Value | None, ...]:
    """Remove a node but keep its outputs, with their uses. The caller must define them again."""
    graph, outputs = graph_of(node), node.outputs
    for value in node.results:
        graph.detach_output(value)
    graph.remove_node(node)
    return outputs


def bypass(node: Node, source: Value) -> bool:
    """Remove a node whose first output equals `source`, unless a graph's output needs the node.

    An output keeps its name: `source` takes it over, if it is free to.
    """
    graph, result = graph_of(node), node.results[0]
    if result.is_output and (
        source.producer is None or source.graph is not graph or source.is_output
    ):
        return False
    if result.is_output:
        source.name, source.extras = result.name, result.extras
        source.type = result.type or source.type
    graph.replace_all_uses(result, source)
    graph.remove_node(node)
    return True


def copy_node(
    node: Node,
    graph: Graph,
    twins: dict[Any, Any],
    *,
    name: str,
    outputs: Iterable[Value | None],
) -> Node:
    """Add a copy of a node to a graph. It reads the `twins` of the values that have one."""

    def copied(attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(map(copied, attribute))
        return attribute.copy(twins) if isinstance(attribute, Graph) else attribute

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


def graph_of(item: Node | Value) -> Graph:
    assert item.graph is not None, f"{item} has been removed"
    return item.graph
