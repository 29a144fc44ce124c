"""The graph IR: values, nodes and graphs, and the program that holds them."""

from workbench.ir.attributes import AttributeRef
from workbench.ir.graph import Graph
from workbench.ir.node import Node
from workbench.ir.program import DEFAULT_OPSET, Function, Program
from workbench.ir.tensor import ArrayTensor, Tensor
from workbench.ir.types import (
    Dim,
    MapType,
    OpaqueType,
    OptionalType,
    SequenceType,
    Shape,
    TensorType,
    ValueType,
)
from workbench.ir.value import CAPTURED, Use, Value

__all__ = [
    "CAPTURED",
    "DEFAULT_OPSET",
    "ArrayTensor",
    "AttributeRef",
    "Dim",
    "Function",
    "Graph",
    "MapType",
    "Node",
    "OpaqueType",
    "OptionalType",
    "Program",
    "SequenceType",
    "Shape",
    "Tensor",
    "TensorType",
    "Use",
    "Value",
    "ValueType",
]
