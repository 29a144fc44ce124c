"""Rewrite a copy of a program by an assignment of types.

Each value keeps its name in its new type, so that the two models can be compared. Casts go
wherever a node wants a value in the other type than it has.
"""

import dataclasses
from typing import Any

import numpy as np
from onnx import TensorProto

from workbench.ir import Graph, Node, Program, Tensor, TensorType, Value
from workbench.ir.queries import graph_of, is_op
from workbench.passes.float16.assignment import Assignment
from workbench.passes.float16.choice import ASKED
from workbench.passes.float16.narrowing import FULL, HALF
from workbench.passes.rewrite import Log, drop_unused


def convert(assignment: Assignment, log: Log) -> Program:
    return _Conversion(assignment, log).apply()


class _Conversion:
    """It asks every question of the original nodes and values, and edits their twins."""

    def __init__(self, assignment: Assignment, log: Log) -> None:
        self._assignment, self._log = assignment, log
        self._flow, self._halves = assignment.flow, assignment.halves
        self._twins: dict[Any, Any] = {}
        self._program = self._flow.program.copy(self._twins)
        self._halved: set[Value] = set()
        self._casts: dict[tuple[Graph, Value], Value] = {}

    def apply(self) -> Program:
        main, nodes = self._flow.program.graph, self._flow.nodes
        graphs = list(main.walk())
        for value in self._assignment.halved:
            self._halve(value)
        for value in main.inputs:
            if value in self._halved and value.tensor is not None:
                self._twins[value].tensor = self._narrowed(value)
        for node in nodes:
            if node in self._assignment.reasons:
                self._log.add(f"Kept in float32, {self._assignment.reasons[node]}", node)
            elif node in self._assignment.forms:
                self._retarget(node)
                self._log.add("Converted nodes to float16", node)
        self._convert_constants(graphs, nodes)
        for graph in graphs:
            self._convert_outputs(graph, half=graph is main and not self._assignment.keep_io)
        for node in nodes:
            if self._twins[node].graph is not None and self._twins[node].inputs:
                self._connect(node)
        for node, scaling in self._assignment.scalings.items():
            self._scale_back(node, scaling.result)
        return self._program

    def _retarget(self, node: Node) -> None:
        if 0 not in self._assignment.forms[node].outputs:
            return
        if is_op(node, "Cast"):
            self._twins[node].attributes["to"] = int(TensorProto.FLOAT16)
        elif is_op(node, "ConstantOfShape"):
            self._twins[node].attributes["value"] = self._narrowed(node.results[0])

    def _halve(self, value: Value) -> None:
        self._halved.add(value)
        if isinstance(value.type, TensorType):
            self._twins[value].type = dataclasses.replace(value.type, dtype=HALF)

    def _convert_constants(self, graphs: list[Graph], nodes: list[Node]) -> None:
        """Convert the constants that only float16 nodes read. The others get a second copy."""
        wanted: dict[Value | None, set[bool]] = {}
        for node in nodes:
            for slot, value in enumerate(node.inputs):
                if not self._assignment.power(node, slot):
                    wanted.setdefault(value, set()).add(self._assignment.reads_half(node, slot))
        outputs = {value for graph in graphs for value in graph.outputs}
        asked = {node for node, reason in self._assignment.kept.items() if reason == ASKED}
        for value in [value for graph in graphs for value in graph.values()]:
            is_free = value not in outputs and value.producer not in asked
            if wanted.get(value) == {True} and is_free and self._flow.is_constant(value):
                self._convert_constant(value)

    def _convert_constant(self, value: Value) -> None:
        self._halve(value)
        tensor, twin = self._narrowed(value), self._twins[value]
        if (node := twin.producer) is None:
            twin.tensor = tensor
        else:
            sources = node.operands
            node.op_type, node.inputs = "Constant", []
            node.attributes.clear()
            node.attributes["value"] = tensor
            drop_unused(sources)
        self._log.add("Converted constants to float16", value)

    def _convert_outputs(self, graph: Graph, half: bool) -> None:
        """An output keeps its name and gets the type asked for. What it was is renamed."""
        replaced: dict[Value, Value] = {}
        for value in dict.fromkeys(graph.outputs):
            if not self._flow.is_full(value) or (value in self._halved) == half:
                continue
            twin, declared = self._twins[value], value.type or self._flow.types[value]
            assert isinstance(declared, TensorType)
            result = replaced[value] = self._cast(graph, value, half)
            result.type = dataclasses.replace(declared, dtype=HALF if half else FULL)
            if graph.parent is None:
                result.name = value.name
                twin.name = self._twins[graph].fresh_name(f"{value.name}_uncast")
                result.extras, twin.extras = twin.extras, None
        self._twins[graph].set_outputs(replaced.get(v, self._twins[v]) for v in graph.outputs)

    def _connect(self, node: Node) -> None:
        for slot, value in enumerate(node.inputs):
            half = self._assignment.reads_half(node, slot)
            if value is not None and (power := self._assignment.power(node, slot)):
                self._twins[node].set_input(slot, self._scaled(graph_of(node), value, power))
                drop_unused([self._twins[value]])
            elif value is not None and (value in self._halved) != half:
                self._twins[node].set_input(slot, self._cast(graph_of(node), value, half))

    def _scaled(self, graph: Graph, value: Value, power: int) -> Value:
        target: Graph = self._twins[graph]
        name = target.fresh_name(f"{value.name}_scaled")
        if self._flow.is_constant(value):
            return target.add_initializer(name, self._halves.tensor(value, power))
        wide = self._cast(graph, value, False) if value in self._halved else self._twins[value]
        product = _add(target, "Mul", [wide, _constant(target, name, 2.0**power)], name)
        return _add(target, "Cast", [product], target.fresh_name(f"{name}_{HALF}"), to=HALF)

    def _scale_back(self, node: Node, power: int) -> None:
        """The product's result keeps its name, its type and its size."""
        target, result = self._twins[graph_of(node)], self._twins[node.results[0]]
        target.detach_output(result)
        (half,) = self._twins[node].results
        half.name, half.type = target.fresh_name(f"{result.name}_scaled"), None
        wide = _add(target, "Cast", [half], target.fresh_name(f"{half.name}_{FULL}"), to=FULL)
        factor = _constant(target, half.name, 2.0**-power)
        name = target.fresh_name(f"{result.name}_unscaled_mul")
        target.add_node("Mul", [wide, factor], name=name, outputs=[result])
        self._log.add("Scaled products by a power of two, to fit float16's range", node)

    def _cast(self, graph: Graph, value: Value, half: bool) -> Value:
        if (graph, value) not in self._casts:
            target, twin, dtype = self._twins[graph], self._twins[value], HALF if half else FULL
            name = target.fresh_name(f"{twin.name}_{dtype}")
            if half and not twin.is_output and self._flow.is_constant(value):
                cast = target.add_initializer(name, self._narrowed(value))
            else:
                is_excessive = half and self._assignment.is_excessive(value)
                source = self._clamped(target, value) if is_excessive else twin
                cast = _add(target, "Cast", [source], name, to=dtype)
                self._log.add("Added casts of values", value)
            self._casts[graph, value] = cast
        return self._casts[graph, value]

    def _clamped(self, target: Graph, value: Value) -> Value:
        limit, name = self._halves.limit(value), target.fresh_name(f"{value.name}_clamped")
        self._log.add(f"Clamped values to ±{limit:,.0f} on their way into float16", value)
        if self._program.opsets[""] < 11:
            return _add(target, "Clip", [self._twins[value]], name, min=-limit, max=limit)
        bounds = (_constant(target, name, bound) for bound in (-limit, limit))
        return _add(target, "Clip", [self._twins[value], *bounds], name)

    def _narrowed(self, value: Value) -> Tensor:
        if self._halves.is_too_large(value):
            self._log.add(f"Clamped constants to ±{self._halves.limit(value):,.0f}", value)
        return self._halves.tensor(value)


def _constant(graph: Graph, reader: str, number: float) -> Value:
    name = graph.fresh_name(f"{reader}_setting")
    return _add(graph, "Constant", [], name, value=np.array(number, FULL))


def _add(graph: Graph, op_type: str, inputs: list[Value], name: str, **attributes: Any) -> Value:
    """`casts.is_inserted` knows the node by this name."""
    node_name = graph.fresh_name(f"{name}_{op_type.lower()}")
    return graph.add_node(op_type, inputs, name=node_name, outputs=[name], **attributes).results[0]
