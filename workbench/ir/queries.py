"""Small questions about nodes, values and graphs, which every layer asks."""

import numpy as np

from workbench.ir.attributes import AttributeRef
from workbench.ir.graph import Graph
from workbench.ir.node import Node
from workbench.ir.tensor import ArrayTensor, Tensor
from workbench.ir.value import Value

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


def stored_tensor(value: Value | None) -> Tensor | None:
    """Like `constant_of`, but also the default of an input, which a run may override."""
    return value.tensor or constant_of(value) if value else None


def required_inputs(graph: Graph) -> list[Value]:
    """The inputs that have no initializer to fall back on."""
    return [value for value in graph.inputs if value.tensor is None]


def graph_of(item: Node | Value) -> Graph:
    assert item.graph is not None, f"{item} has been removed"
    return item.graph
