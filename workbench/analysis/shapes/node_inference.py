"""The facts of one node's outputs: from a rule here, or else from ONNX's own inference."""

import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple

import onnx

from workbench.analysis import sizes
from workbench.analysis.shapes import image_rules  # noqa: F401  # It registers its rules.
from workbench.analysis.shapes.demand import first_setting
from workbench.analysis.shapes.fact_rules import FACT_RULES
from workbench.analysis.shapes.facts import NOTHING, Certainty, Fact, from_type, static_size
from workbench.analysis.shapes.foreign import QueryTypes
from workbench.analysis.shapes.query import Query, Undetermined
from workbench.analysis.shapes.rules import RULES, ShapeRule
from workbench.analysis.shapes.small_values import fold
from workbench.errors import WorkbenchError
from workbench.io.tensors import leave_out
from workbench.io.value_types import type_from_proto, type_to_proto
from workbench.io.writer import ONNX_ERRORS, node_to_proto
from workbench.ir import Dim
from workbench.ir.dtypes import STRING, DType, as_dtype
from workbench.ir.schemas import find_schema
from workbench.ops import own_schema_of, traits_of
from workbench.ops.machinery import Size, Trait
from workbench.structure import is_proportional

MALFORMED = (
    Undetermined, WorkbenchError, ArithmeticError, AttributeError, LookupError, TypeError,
    *ONNX_ERRORS,
)  # fmt: skip
"""What a node with missing or senseless inputs and attributes makes a rule, or ONNX, raise."""


class Answer(NamedTuple):
    """A fact for each output. If the node itself is why one is incomplete, `reason` says so."""

    outputs: Sequence[Fact]
    kind: Certainty = Certainty.EXACT
    reason: str = ""


def infer_node(query: Query) -> Answer:
    count = len(query.node.outputs)
    try:
        outputs = [*_infer(query), *[NOTHING] * count][:count]
        if query.folds or is_proportional(query.node):
            with contextlib.suppress(*MALFORMED):  # A shape holds even if the data is bad.
                outputs = list(fold(query, outputs))
    except MALFORMED as error:
        dtypes = [Fact(_schema_dtype(query, slot)) for slot in range(count)]
        return Answer(dtypes, Certainty.UNKNOWN, describe_failure(error))
    if all(f.is_complete for f, value in zip(outputs, query.node.outputs, strict=True) if value):
        return Answer(outputs)
    if not has_inference(query):
        return Answer(outputs, Certainty.UNKNOWN, "has no rule for the shapes of its outputs")
    if _depends_on_data(query):
        return Answer(outputs, Certainty.DATA_DEPENDENT, "gives a shape that depends on the data")
    if any(fact.has_formulas for fact in query.operands):
        return Answer(outputs, Certainty.UNKNOWN, "has no formula for its shape (try dims=)")
    return Answer(outputs, Certainty.UNKNOWN, "gives a shape that ONNX's inference leaves open")


def has_inference(query: Query) -> bool:
    schema = query.schema
    return _rule_for(query) is not None or (
        schema is not None and schema.has_type_and_shape_inference_function
    )


def describe_failure(error: Exception) -> str:
    """The end of a sentence about the node."""
    if isinstance(error, WorkbenchError):
        return str(error).rstrip(".")
    detail = str(error).partition("\n")[0].rpartition("Error] ")[2].rstrip(". ")
    return f"has inputs or attributes that do not fit ({detail})"


def _depends_on_data(query: Query) -> bool:
    """Whether it does so by nature, or reads its sizes, axes or scales from the data."""
    settings = query.inputs[first_setting(query.node) :]
    return Trait.SIZED_BY_DATA in traits_of(query.node) or any(
        fact is not None and not fact.has_all_data for fact in settings
    )


def _rule_for(query: Query) -> ShapeRule | None:
    if schema := own_schema_of(query.node):
        return lambda query: [
            [sizes.normal(size) for size in shape] for shape in schema.shapes(QueryTypes(query))
        ]
    return RULES.get((query.node.domain, query.node.op_type))


def _infer(query: Query) -> Sequence[Fact]:
    node = query.node
    if not node.domain and node.op_type in FACT_RULES:
        with contextlib.suppress(Undetermined):
            return [FACT_RULES[node.op_type](query)]
    rule = _rule_for(query)
    if rule is None:
        return _ask_onnx(query)
    try:
        shapes = rule(query)
    except Undetermined:
        shapes = [None] * len(node.outputs)
    return [
        Fact(_output_dtype(query, slot), None if shape is None else tuple(shape))
        for slot, shape in enumerate(shapes[: len(node.outputs)])
    ]


def _output_dtype(query: Query, slot: int) -> DType | None:
    op_type, attributes = query.node.op_type, query.attributes
    if op_type == "Cast":
        target = attributes["to"]
        return as_dtype(
            onnx.TensorProto.DataType.Value(target.upper()) if isinstance(target, str) else target
        )
    if op_type == "ConstantOfShape":
        return as_dtype(getattr(attributes.get("value"), "dtype", "float32"))
    return _schema_dtype(query, slot)


def _schema_dtype(query: Query, slot: int) -> DType | None:
    """The dtype of an output that the schema fixes, or ties to that of an input."""
    if schema := own_schema_of(query.node):
        with contextlib.suppress(*MALFORMED):
            dtypes = schema.dtypes(QueryTypes(query))
            return dtypes[min(slot, len(dtypes) - 1)]
    inputs, outputs = _type_variables(query.node.domain, query.node.op_type, query.opset)
    variable = outputs[min(slot, len(outputs) - 1)] if outputs else ""
    if variable.startswith("tensor("):
        return as_dtype(onnx.TensorProto.DataType.Value(variable[7:-1].upper()))
    for index, fact in enumerate(query.inputs if inputs else ()):
        if fact and fact.dtype is not None and inputs[min(index, len(inputs) - 1)] == variable:
            return fact.dtype
    return None


@functools.lru_cache(maxsize=4096)
def _type_variables(domain: str, op_type: str, opset: int) -> tuple[list[str], list[str]]:
    """The type of each formal input and output. A variable with one choice is that choice."""
    schema = find_schema(domain, op_type, opset)
    if schema is None:
        return [], []
    inputs, outputs = (
        [next(iter(formal.types)) if len(formal.types) == 1 else formal.type_str for formal in side]
        for side in (schema.inputs, schema.outputs)
    )
    return inputs, outputs


def _ask_onnx(query: Query) -> Sequence[Fact]:
    """Formulas travel through ONNX as the names of dimensions."""
    node, schema = query.node, query.schema
    if schema is None or not has_inference(query) or not all(f.is_typed for f in query.operands):
        return [Fact(_schema_dtype(query, slot)) for slot in range(len(node.outputs))]
    names: dict[Size, str] = {}
    proto = node_to_proto(node, query.settings, weight=leave_out, opsets=query.opsets)
    proto.input[:] = [f"in{slot}" if fact else "" for slot, fact in enumerate(query.inputs)]
    proto.output[:] = [f"out{slot}" if value else "" for slot, value in enumerate(node.outputs)]
    given = {name: fact for name, fact in zip(proto.input, query.inputs, strict=True) if fact}
    types = {
        name: type_to_proto(fact.to_type(lambda size: names.setdefault(size, f"#{len(names)}")))
        for name, fact in given.items()
    }
    data = {
        name: onnx.numpy_helper.from_array(fact.data)
        for name, fact in given.items()
        if fact.data is not None and fact.is_concrete and fact.dtype is not STRING
    }
    imports = [onnx.helper.make_opsetid(node.domain, max(query.opset, schema.since_version))]
    found = onnx.shape_inference.infer_node_outputs(
        schema, proto, types, data, opset_imports=imports
    )
    formulas = {name: size for size, name in names.items()}

    # Some of ONNX's functions compute with 0 for a size that has no number.
    given_sizes = {size for fact in query.operands for size in fact.shape or ()}
    doubts_zero = 0 not in given_sizes and not all(isinstance(size, int) for size in given_sizes)

    def size_of(dim: Dim) -> Size:
        if dim == 0 and doubts_zero:
            return None
        return formulas.get(dim) if isinstance(dim, str) else static_size(dim)

    return [
        from_type(type_from_proto(found[name]) if name in found else None, size_of)
        for name in proto.output
    ]
