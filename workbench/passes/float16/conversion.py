"""Convert a model from float32 to float16.

Each value keeps its name in its new type, so that the two models can be compared. Casts go
wherever a node wants a value in the other type than it has.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from workbench.errors import UnknownNameError
from workbench.ir import DEFAULT_OPSET, Graph, Node, Program, TensorType, Value
from workbench.ir.dtypes import DType
from workbench.ir.queries import graph_of, is_op
from workbench.ir.schemas import find_schema
from workbench.passes.float16.choice import ASKED, full_precision_nodes
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.forms import half_form
from workbench.passes.float16.narrowing import LARGEST, LARGEST_MASK, exceeds, narrowed
from workbench.passes.opsets.conversion import change_opset
from workbench.passes.rewrite import (
    Log,
    Rewrite,
    drop_unused,
    freeze_old_weights,
    inline_calls,
    working_copy,
)
from workbench.structure import Name, Reading, names_in, one_or_many

FULL: DType = np.dtype(np.float32)
HALF: DType = np.dtype(np.float16)

_OLDEST_CAST = 6  # Before that opset it named its type in words, which runtimes do not read.


def to_float16(
    program: Program, *, keep: Name | Iterable[Name] = (), keep_io: bool = True
) -> Rewrite:
    """Compute in float16, but for the nodes, layers and operator types in `keep`."""
    log = Log()
    twins: dict[Any, Any] = {}
    converted = working_copy(program, log, twins)
    kept = {twins[node] for node in _named_nodes(program, keep)}
    freeze_old_weights(converted, log)
    sources = inline_calls(converted, log)
    kept.update(node for node, origins in sources.items() if not kept.isdisjoint(origins))
    kept.update(inner for node in list(kept) for sub in node.subgraphs for inner in sub.all_nodes())
    if converted.opsets.setdefault("", DEFAULT_OPSET) < _OLDEST_CAST:
        results = [value for node in kept for value in node.results]
        change_opset(converted, _OLDEST_CAST, log)
        kept = {value.producer for value in results}
    flow = Flow(converted)
    _Conversion(converted, flow, full_precision_nodes(flow, kept), keep_io, log).apply()
    return log.finish(converted)


def _named_nodes(program: Program, keep: Name | Iterable[Name]) -> Iterator[Node]:
    for name in one_or_many(keep):
        yield from (node for node in program.labels() if node.name == name)  # It may be repeated.
        try:
            yield from names_in(program).nodes(
                name, Reading.OPERATOR, Reading.LABEL, Reading.ENDING
            )
        except UnknownNameError:
            if find_schema("", name, 1) is None:  # An operator that the model lacks is no mistake.
                raise


class _Conversion:
    """Gives float16 to the nodes that are not `kept` and have such a form, and adds the casts.

    What enters and leaves a subgraph stays float32, so a loop accumulates in full precision.
    """

    def __init__(
        self, program: Program, flow: Flow, kept: Mapping[Any, str], keep_io: bool, log: Log
    ) -> None:
        self._program, self._kept, self._keep_io, self._log = program, kept, keep_io, log
        self._flow, self._types, self._masks = flow, flow.types, flow.masks
        self._excessive: set[Value] = set()
        self._halved: set[Value] = set()
        self._wants_half: dict[Node, set[int]] = {}
        self._casts: dict[tuple[Graph, Value], Value] = {}

    def apply(self) -> None:
        graphs, nodes = list(self._program.graph.walk()), self._flow.nodes
        if not self._keep_io:
            self._convert_inputs()
        for node in nodes:
            self._plan(node)
        self._find_excessive()
        self._convert_constants(graphs, nodes)
        for graph in graphs:
            self._convert_outputs(graph)
        for node in nodes:
            if node.graph is not None:
                self._connect(node)

    def _plan(self, node: Node) -> None:
        if all(map(self._flow.is_constant, node.results)):
            return  # It is converted for those who read it.
        if not any(map(self._flow.is_full, (*node.inputs, *node.outputs))):
            return
        if not any(map(self._flow.is_full, node.outputs)) and self._halved.isdisjoint(node.inputs):
            return  # Rounding would save nothing, and could change an index or a comparison.
        if node in self._kept:
            self._log.add(f"Kept in float32, {self._kept[node]}", node)
        elif (form := half_form(node, self._flow)) is None:
            self._log.add("Kept in float32, for want of a float16 form", node)
        else:
            self._wants_half[node] = form.inputs
            for slot, value in enumerate(node.outputs):
                if value is not None and slot in form.outputs:
                    self._halve(value)
            if 0 in form.outputs:
                self._retarget(node)
            self._log.add("Converted nodes to float16", node)

    def _retarget(self, node: Node) -> None:
        if is_op(node, "Cast"):
            node.attributes["to"] = int(TensorProto.FLOAT16)
        elif is_op(node, "ConstantOfShape"):
            fill = node.attributes.get("value")
            array = np.zeros(1, FULL) if fill is None else fill.numpy()
            node.attributes["value"] = self._narrowed(array, node.results[0])

    def _halve(self, value: Value) -> None:
        self._halved.add(value)
        if isinstance(value.type, TensorType):
            value.type = dataclasses.replace(value.type, dtype=HALF)

    def _convert_inputs(self) -> None:
        for value in filter(self._flow.is_full, self._program.graph.inputs):
            self._halve(value)
            if value.tensor is not None:
                value.tensor = self._narrowed(value.tensor.numpy(), value)

    def _convert_constants(self, graphs: list[Graph], nodes: list[Node]) -> None:
        """Convert the constants that only float16 nodes read. The others get a second copy."""
        wanted: dict[Value | None, set[bool]] = {}
        for node in nodes:
            for slot, value in enumerate(node.inputs):
                wanted.setdefault(value, set()).add(slot in self._wants_half.get(node, ()))
        outputs = {value for graph in graphs for value in graph.outputs}
        for value in [value for graph in graphs for value in graph.values()]:
            is_free = value not in outputs and self._kept.get(value.producer) != ASKED
            if wanted.get(value) == {True} and is_free and self._flow.is_constant(value):
                self._convert_constant(value)

    def _convert_constant(self, value: Value) -> None:
        self._halve(value)
        array = self._narrowed(self._flow.content(value), value)
        if (node := value.producer) is None:
            value.tensor = array
        else:
            sources = node.operands
            node.op_type, node.inputs = "Constant", []
            node.attributes.clear()
            node.attributes["value"] = array
            drop_unused(sources)
        self._log.add("Converted constants to float16", value)

    def _convert_outputs(self, graph: Graph) -> None:
        """An output keeps its name and gets the type asked for. What it was is renamed."""
        half = graph is self._program.graph and not self._keep_io
        replaced: dict[Value, Value] = {}
        for value in dict.fromkeys(graph.outputs):
            if not self._flow.is_full(value) or (value in self._halved) == half:
                continue
            name, declared = value.name, value.type or self._types[value]
            assert isinstance(declared, TensorType)
            result = replaced[value] = self._cast(graph, value, half)
            result.type = dataclasses.replace(declared, dtype=HALF if half else FULL)
            if graph is self._program.graph:
                result.name, value.name = name, graph.fresh_name(f"{name}_uncast")
                result.extras, value.extras = value.extras, None
        graph.set_outputs(replaced.get(value, value) for value in graph.outputs)

    def _connect(self, node: Node) -> None:
        for slot, value in enumerate(node.inputs):
            half = slot in self._wants_half.get(node, ())
            if value is not None and (value in self._halved) != half:
                node.set_input(slot, self._cast(graph_of(node), value, half))

    def _cast(self, graph: Graph, value: Value, half: bool) -> Value:
        if (graph, value) not in self._casts:
            name = graph.fresh_name(f"{value.name}_{HALF if half else FULL}")
            if half and not value.is_output and self._flow.is_constant(value):
                cast = graph.add_initializer(name, self._narrowed(self._flow.content(value), value))
            else:
                source = (
                    self._clamped(graph, value) if half and self._is_excessive(value) else value
                )
                cast = _add(graph, "Cast", [source], name, to=HALF if half else FULL)
                self._log.add("Added casts of values", value)
            self._casts[graph, value] = cast
        return self._casts[graph, value]

    def _find_excessive(self) -> None:
        """The values in which a constant that float16 cannot hold is passed on in float32."""
        flow = self._flow
        for node in flow.nodes:
            if is_op(node, "ConstantOfShape") and (fill := node.attributes.get("value")):
                wide = (v for v in node.results if self._flow.is_full(v) and v not in self._halved)
                self._excessive.update(v for v in wide if exceeds(fill.numpy(), self._limit(v)))
            entering = [value for graph in node.subgraphs for value in graph.inputs]
            for value in (*entering, *node.results):
                if value not in self._halved and any(
                    map(self._is_excessive, flow.passed_on(value))
                ):
                    self._excessive.add(value)

    def _is_excessive(self, value: Value) -> bool:
        if not self._flow.is_float(value) or value in self._halved:
            return False
        if self._flow.is_constant(value):
            return exceeds(self._flow.content(value), self._limit(value))
        if value.tensor is not None:  # the default of an input
            return exceeds(value.tensor.numpy(), self._limit(value))
        return value in self._excessive

    def _clamped(self, graph: Graph, value: Value) -> Value:
        limit, name = self._limit(value), graph.fresh_name(f"{value.name}_clamped")
        self._log.add(f"Clamped values to ±{limit:,.0f} on their way into float16", value)
        if self._program.opsets[""] < 11:
            return _add(graph, "Clip", [value], name, min=-limit, max=limit)
        bounds = (
            _add(graph, "Constant", [], graph.fresh_name(f"{name}_bound"), value=np.array(b, FULL))
            for b in (-limit, limit)
        )
        return _add(graph, "Clip", [value, *bounds], name)

    def _limit(self, value: Value) -> float:
        return LARGEST_MASK if value in self._masks else LARGEST

    def _narrowed(self, array: NDArray[Any], value: Value) -> NDArray[Any]:
        if exceeds(array, limit := self._limit(value)):
            self._log.add(f"Clamped constants to ±{limit:,.0f}", value)
        return narrowed(array, limit)


def _add(graph: Graph, op_type: str, inputs: list[Value], name: str, **attributes: Any) -> Value:
    node_name = graph.fresh_name(f"{name}_{op_type.lower()}")
    return graph.add_node(op_type, inputs, name=node_name, outputs=[name], **attributes).results[0]
