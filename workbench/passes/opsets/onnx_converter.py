"""ONNX's version converter, applied node by node.

Given a whole model, it drops functions and metadata and copies every weight. So it is shown only
the nodes that need it, cut loose from each other, and what it makes of each takes that one's place.
"""

from collections.abc import Sequence
from typing import Any

import onnx

from workbench.io import from_proto, to_proto
from workbench.io.writer import ONNX_ERRORS
from workbench.ir import Graph, Node, Program, Value, ancestors, constant_of, graph_of
from workbench.ir.copying import copy_node, inherit
from workbench.ir.editing import take_out
from workbench.passes.opsets.edit import ConversionError
from workbench.passes.shapes import Types

_SHOWN_ELEMENTS = 1024  # The converter reads small constants, such as axes, to make attributes.
_ERRORS = (*ONNX_ERRORS, onnx.version_converter.ConvertError)


class OnnxConverter:
    """Converts nodes from the opset `current` to `target`, in place."""

    def __init__(self, types: Types, current: int, target: int) -> None:
        self._types, self._current, self._target = types, current, target
        self._originals: dict[str, Value] = {}

    def convert(self, nodes: Sequence[Node]) -> list[Node]:
        """Returns the nodes that had to be replaced."""
        if not nodes:
            return []
        try:
            graph = self._run(nodes)
        except _ERRORS as error:
            if len(nodes) == 1:
                reason = str(error).rpartition("failed: ")[2].strip().rstrip(".")
                raise ConversionError(nodes[0], reason) from None
            middle = len(nodes) // 2  # Halving finds the node to name.
            return self.convert(nodes[:middle]) + self.convert(nodes[middle:])
        outputs = iter(graph.outputs)
        position = {node: index for index, node in enumerate(graph.nodes)}
        replaced = []
        for node in nodes:
            results = [next(outputs) for _ in node.results]
            if self._splice(node, sorted(ancestors(results), key=position.__getitem__), results):
                replaced.append(node)
        return replaced

    def _run(self, nodes: Sequence[Node]) -> Graph:
        graph = Graph()
        results = []
        for node in nodes:
            twins = {value: self._stand_in(value, graph) for value in dict.fromkeys(node.operands)}
            outputs = [value and self._alias(value, graph) for value in node.outputs]
            results += copy_node(node, graph, twins, name="", outputs=outputs).results
        graph.set_outputs(results)
        proto = to_proto(Program(graph, {"": self._current}))
        return from_proto(onnx.version_converter.convert_version(proto, self._target)).graph

    def _stand_in(self, value: Value, graph: Graph) -> Value:
        stand_in, tensor = self._alias(value, graph), constant_of(value)
        if tensor is not None and tensor.size <= _SHOWN_ELEMENTS:
            stand_in.tensor = tensor
        else:
            graph.add_input(stand_in, tensor and tensor.type)
        return stand_in

    def _alias(self, value: Value, graph: Graph) -> Value:
        name = f"original{len(self._originals)}"
        self._originals[name] = value
        return graph.add_value(name, self._types.get(value))

    def _splice(self, node: Node, made: list[Node], results: list[Value]) -> bool:
        read = [value for new in made for value in new.operands if value.producer is None]
        twins: dict[Any, Any] = {
            value: self._originals[value.name] for value in read if value.name in self._originals
        }
        if len(made) == 1 and _is_same(made[0], node, twins):
            return False
        graph, stem = graph_of(node), node.name or node.op_type
        twins.update(zip(results, filter(None, take_out(node)), strict=True))
        for value in (value for new in made for value in (*new.operands, *new.results)):
            if value not in twins:
                twins[value] = graph.add_value(graph.fresh_name(f"{stem}_operand"))
                if value.tensor is not None:
                    twins[value].tensor = value.tensor
        main = next((new for new in made if new.op_type == node.op_type), made[-1])
        for new in made:
            name = node.name if new is main else graph.fresh_name(f"{stem}_{new.op_type}")
            copy = copy_node(new, graph, twins, name=name, outputs=map(twins.get, new.outputs))
            copy.metadata = dict(node.metadata)
        inherit(twins[main], node)
        return True


def _is_same(new: Node, node: Node, twins: dict[Any, Any]) -> bool:
    inputs = tuple(twins.get(value, value) for value in new.inputs)
    is_same_call = new.op_type == node.op_type and inputs == node.inputs
    return is_same_call and dict(new.attributes) == dict(node.attributes)
