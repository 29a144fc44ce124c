"""Remove what makes no difference: dead nodes, identities, and work that is done twice."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from workbench.ir import Function, Graph, Node, Program, Tensor, TensorType, Value
from workbench.ir.dtypes import dtype_code
from workbench.ir.editing import bypass
from workbench.ir.order import topological_order
from workbench.ir.queries import graph_of, has_references, is_used
from workbench.ir.schemas import opset_of, schema_of
from workbench.ir.types import static_shape
from workbench.ops import registry, traits_of
from workbench.ops.machinery import Trait
from workbench.passes.rewrite import Log
from workbench.passes.shapes import Types
from workbench.structure import is_inference_dropout

_COMPARED_ELEMENTS = 1024  # Larger weights are not read just to look for twins.


def is_pure(node: Node, opsets: Mapping[str, int]) -> bool:
    """Whether a node is known to give the same outputs whenever it gets the same inputs."""
    if node.subgraphs or Trait.RANDOM in traits_of(node) or schema_of(node, opsets) is None:
        return False
    operator = registry().find(node.domain, node.op_type, opset_of(node, opsets))
    return operator is None or not operator.custom


def remove_dead(graph: Graph, log: Log) -> None:
    """Remove the nodes and weights that no output needs. The inputs stay."""
    for node in reversed(topological_order(graph)):
        if any(map(is_used, node.outputs)):
            for subgraph in node.subgraphs:
                remove_dead(subgraph, log)
        else:
            graph.remove_node(node)
            log.add("Removed dead nodes", node)
    for value in graph.initializers:
        if not is_used(value) and not value.is_input:
            graph.remove_initializer(value)
            log.add("Removed unused constants", value)


def remove_unused_functions(program: Program, log: Log) -> None:
    used: set[Function] = set()
    pending = [program.graph]
    while pending:
        called = set(filter(None, map(program.function_for, pending.pop().all_nodes())))
        pending += [function.graph for function in called - used]
        used |= called
    for key, function in list(program.functions.items()):
        if function not in used:
            del program.functions[key]
            log.add("Removed unused functions", function.name)


def remove_identity(node: Node, opsets: Mapping[str, int], types: Types) -> bool:
    """Remove a node if it only passes its first input on."""
    source = node.inputs[0] if node.inputs else None
    if source is None or not node.outputs or node.outputs[0] is None or node.domain:
        return False
    if has_references(node) or any(map(is_used, node.outputs[1:])):
        return False
    if node.op_type == "Dropout":
        return is_inference_dropout(node, opset_of(node, opsets)) and bypass(node, source)
    return _changes_nothing(node, source, types) and is_pure(node, opsets) and bypass(node, source)


def _changes_nothing(node: Node, source: Value, types: Types) -> bool:
    type = types.get(source)
    match node.op_type:
        case "Identity":
            return True
        case "Concat" | "Sum" | "Max" | "Min" | "Mean":
            return len(node.inputs) == 1
        case "Cast" if isinstance(type, TensorType) and type.dtype is not None:
            # A saturating cast to float8 turns infinities into numbers, even from float8.
            is_float8 = "float8" in type.dtype.name
            return node.attributes.get("to") == dtype_code(type.dtype) and not is_float8
        case "Transpose":
            order = node.attributes.get("perm")
            return bool(order) and order == tuple(range(len(order or ())))
        case "Reshape" | "Expand" | "Flatten" | "Squeeze" | "Tile":
            shape = static_shape(type)
            return shape is not None and shape == static_shape(types.get(node.results[0]))
    return False


class Repeats:
    """Merges the equal constants of one graph, and the nodes that do the same to equal inputs."""

    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = opsets
        self._nodes: dict[Hashable, Node] = {}
        self._constants: dict[Hashable, Value] = {}

    def merge_constant(self, value: Value) -> bool:
        if value.tensor is None or value.is_input or value.is_output:
            return False
        first = self._constants.setdefault(_fingerprint(value.tensor), value)
        if first is not value:
            graph = graph_of(value)
            graph.replace_all_uses(value, first)
            graph.remove_initializer(value)
        return first is not value

    def merge_node(self, node: Node) -> bool:
        if not is_pure(node, self._opsets):
            return False
        work = _work_of(node)
        first = self._nodes.get(work)
        # Another rule may have removed or changed the earlier node since it was seen.
        if first is None or first.graph is None or _work_of(first) != work:
            self._nodes[work] = node
            return False
        if len(node.results) == 1:
            return bypass(node, first.results[0])
        if any(value.is_output for value in node.results):
            return False
        graph = graph_of(node)
        for old, new in zip(node.results, first.results, strict=True):
            graph.replace_all_uses(old, new)
        graph.remove_node(node)
        return True


def _work_of(node: Node) -> Hashable:
    settings = frozenset((name, _fingerprint(item)) for name, item in node.attributes.items())
    present = tuple(value is not None for value in node.outputs)
    return node.domain, node.op_type, node.overload, node.inputs, settings, present


def _fingerprint(item: Any) -> Hashable:
    if isinstance(item, tuple):
        return tuple(map(_fingerprint, item))
    if not isinstance(item, Tensor):
        return repr(item)  # Unlike ==, it tells 0.0 from -0.0.
    if item.size > _COMPARED_ELEMENTS:
        return item
    array = item.numpy()
    content = tuple(np.ravel(array)) if array.dtype.kind == "O" else array.tobytes()
    return item.dtype, item.shape, content
