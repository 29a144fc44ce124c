"""Convert a model from float32 to float16.

Each value keeps its name in its new type, so that the two models can be compared. Casts go
wherever a node wants a value in the other type than it has.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from onnx.defs import OpSchema

from workbench.analysis import infer_types
from workbench.errors import UnknownNameError
from workbench.ir import Graph, Node, Program, TensorType, Value, topological_order
from workbench.ir.dtypes import DType
from workbench.ir.queries import constant_of, graph_of, is_op
from workbench.ir.schemas import find_schema, schema_of
from workbench.passes.rewrite import Log, Rewrite, freeze_old_weights, inline_calls, working_copy
from workbench.passes.shapes import Types
from workbench.structure import Name, Reading, names_in, one_or_many, shape_arithmetic

FULL: DType = np.dtype(np.float32)
HALF: DType = np.dtype(np.float16)

# The attribute that sets the type of an operator's result, where no input does.
_RESULT_TYPES = {
    "Cast": "to", "Bernoulli": "dtype", "EyeLike": "dtype", "RandomNormal": "dtype",
    "RandomNormalLike": "dtype", "RandomUniform": "dtype", "RandomUniformLike": "dtype",
}  # fmt: skip
# Their schemas allow float16, but it would move a boundary, a count or a quantization step.
_NEED_FULL = frozenset({
    "BitCast", "DequantizeLinear", "QLinearMatMul", "QuantizeLinear", "Range",
})  # fmt: skip
_FULL_INPUTS = frozenset({("Resize", "roi"), ("OneHot", "indices"), ("OneHot", "depth")})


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
    _Conversion(converted, kept, keep_io, log).apply()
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
    """Decides the type of each input and output of each node, then casts between them.

    What enters and leaves a subgraph stays float32, so a loop accumulates in full precision.
    """

    def __init__(self, program: Program, kept: set[Node], keep_io: bool, log: Log) -> None:
        self._program, self._kept, self._keep_io, self._log = program, kept, keep_io, log
        self._types: Types = dict(infer_types(program))
        self._on_sizes = shape_arithmetic(program)
        self._halved: set[Value] = set()
        self._wants_half: dict[Node, set[int]] = {}
        self._casts: dict[tuple[Graph, Value], Value] = {}

    def apply(self) -> None:
        graphs = list(self._program.graph.walk())
        nodes = [node for graph in graphs for node in topological_order(graph)]
        if not self._keep_io:
            self._convert_inputs()
        for node in nodes:
            self._plan(node)
        self._convert_constants(graphs, nodes)
        for graph in graphs:
            self._convert_outputs(graph)
        for node in nodes:
            if node.graph is not None:
                self._connect(node)

    def _is_full(self, value: Value | None) -> bool:
        """Whether a value was float32 in the original."""
        type = self._types.get(value) if value is not None else None
        return isinstance(type, TensorType) and type.dtype is not None and type.dtype == FULL

    def _plan(self, node: Node) -> None:
        if is_op(node, "Constant") or not any(map(self._is_full, (*node.inputs, *node.outputs))):
            return
        if not any(map(self._is_full, node.outputs)) and self._halved.isdisjoint(node.inputs):
            return  # Rounding would save nothing, and could change an index or a comparison.
        schema = schema_of(node, self._program.opsets)
        if node in self._kept:
            self._log.add("Kept in float32, as asked", node)
        elif node in self._on_sizes or _rescales_integers(node):
            self._log.add("Kept in float32, for they work on large whole numbers", node)
        elif schema is None or not self._can_halve(node, schema):
            self._log.add("Kept in float32, for want of a float16 form", node)
        else:
            self._halve_node(node, schema)
            self._log.add("Converted nodes to float16", node)

    def _halve_node(self, node: Node, schema: OpSchema) -> None:
        inputs = _formals(schema.inputs, node.inputs)
        groups = _half_groups(schema) - {
            formal.type_str for formal in inputs if (node.op_type, formal.name) in _FULL_INPUTS
        }
        self._wants_half[node] = {
            slot
            for slot, formal in enumerate(inputs)
            if formal.type_str in groups and self._is_full(node.inputs[slot])
        }
        for value, formal in zip(node.outputs, _formals(schema.outputs, node.outputs), strict=True):
            if value is not None and formal.type_str in groups and self._is_full(value):
                self._halve(value)
        if node.outputs[0] in self._halved:
            self._retarget(node)

    def _can_halve(self, node: Node, schema: OpSchema) -> bool:
        if node.domain or node.subgraphs or node.op_type in _NEED_FULL or not _half_groups(schema):
            return False
        types = [self._types.get(value) for value in (*node.operands, *node.results)]
        if not all(isinstance(type, TensorType) and type.dtype is not None for type in types):
            return False
        # A result can change its type only if an input or an attribute that we know sets it.
        has_control = node.op_type in _RESULT_TYPES or node.op_type == "ConstantOfShape"
        follows = {formal.type_str for formal in _formals(schema.inputs, node.inputs)}
        first = schema.outputs[0].type_str
        if self._is_full(node.outputs[0]):
            return first in _half_groups(schema) and (has_control or first in follows)
        return True

    def _retarget(self, node: Node) -> None:
        if node.op_type in _RESULT_TYPES:
            node.attributes[_RESULT_TYPES[node.op_type]] = int(TensorProto.FLOAT16)
        elif node.op_type == "ConstantOfShape":
            fill = node.attributes.get("value")
            array = np.zeros(1, FULL) if fill is None else fill.numpy()
            node.attributes["value"] = self._narrowed(array, node.results[0])

    def _halve(self, value: Value) -> None:
        self._halved.add(value)
        if isinstance(value.type, TensorType):
            value.type = dataclasses.replace(value.type, dtype=HALF)

    def _convert_inputs(self) -> None:
        for value in filter(self._is_full, self._program.graph.inputs):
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
            if wanted.get(value) == {True} and value not in outputs:
                self._convert_constant(value)

    def _convert_constant(self, value: Value) -> None:
        tensor = constant_of(value)
        if tensor is None or value.producer in self._kept:
            return
        self._halve(value)
        array = self._narrowed(tensor.numpy(), value)
        if value.producer is None:
            value.tensor = array
        else:
            value.producer.attributes.clear()
            value.producer.attributes["value"] = array
        self._log.add("Converted constants to float16", value)

    def _convert_outputs(self, graph: Graph) -> None:
        """An output keeps its name and gets the type asked for. What it was is renamed."""
        half = graph is self._program.graph and not self._keep_io
        replaced: dict[Value, Value] = {}
        for value in dict.fromkeys(graph.outputs):
            if not self._is_full(value) or (value in self._halved) == half:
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
            if half and not value.is_output and (tensor := constant_of(value)) is not None:
                cast = graph.add_initializer(name, self._narrowed(tensor.numpy(), value))
            else:
                cast = graph.add_value(name)
                node_name = graph.fresh_name(f"{name}_cast")
                to = HALF if half else FULL
                graph.add_node("Cast", [value], name=node_name, outputs=[cast], to=to)
                self._log.add("Added casts of values", value)
            self._casts[graph, value] = cast
        return self._casts[graph, value]

    def _narrowed(self, array: NDArray[Any], value: Value) -> NDArray[Any]:
        """Finite numbers stay finite and others stay nonzero: a mask or an epsilon needs that."""
        limits = np.finfo(HALF)
        size = np.abs(array)
        if (np.isfinite(array) & (size > limits.max)).any():
            self._log.add("Clamped constants that exceed float16's 65,504", value)
        clamped = np.copysign(np.clip(size, limits.smallest_subnormal, limits.max), array)
        return np.where(np.isinf(array) | (array == 0), array, clamped).astype(HALF)


def _rescales_integers(node: Node) -> bool:
    """The sums of a quantized product overflow float16, and their scales underflow it."""
    sources = [value.producer for value in node.operands if value.producer is not None]
    if is_op(node, "Cast"):
        return any(is_op(source, "MatMulInteger", "ConvInteger") for source in sources)
    return is_op(node, "Mul") and any(
        is_op(source, "DynamicQuantizeLinear")
        or (is_op(source, "Cast") and _rescales_integers(source))
        for source in sources
    )


def _formals(formals: Sequence[Any], values: Sequence[Value | None]) -> list[Any]:
    """The schema's parameter for each input or output. The last one may be variadic."""
    return [formals[min(slot, len(formals) - 1)] for slot in range(len(values))]


def _half_groups(schema: OpSchema) -> set[str]:
    """The type variables of a schema, such as 'T', that may be float16."""
    constraints = schema.type_constraints
    return {c.type_param_str for c in constraints if "tensor(float16)" in c.allowed_type_strs}
