"""The graph IR: values, nodes and graphs, and the program that holds them."""

from workbench.ir.arrays import arrays_in, buffer_of, map_arrays
from workbench.ir.attributes import AttributeRef
from workbench.ir.dtypes import DType, is_float
from workbench.ir.graph import Graph
from workbench.ir.node import Node
from workbench.ir.order import ancestors, descendants, ordering, predecessors, scopes_of
from workbench.ir.order import topological_order
from workbench.ir.program import DEFAULT_OPSET, Function, Program
from workbench.ir.queries import constant_of, graph_of, has_references, is_op, is_used
from workbench.ir.queries import required_inputs, stored_tensor
from workbench.ir.sequences import Listed
from workbench.ir.tensor import ArrayTensor, Tensor
from workbench.ir.types import Dim, MapType, OpaqueType, OptionalType, SequenceType, Shape
from workbench.ir.types import TensorType, ValueType, describe
from workbench.ir.value import CAPTURED, Use, Value
