"""Which inputs and outputs of a node can be float16, by its operator's schema."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnx.defs import OpSchema

from workbench.ir import Node, Value, is_op
from workbench.ir.schemas import schema_of
from workbench.ops.machinery.binding import unhandled
from workbench.ops.machinery.registry import operator_of
from workbench.passes.float16.flow import Flow

# These have a type of their own, which stays float32.
_POSITIONS = frozenset({("Resize", "roi"), ("OneHot", "indices"), ("OneHot", "depth")})


class Form(NamedTuple):
    """The slots that change from float32 to float16."""

    inputs: set[int]
    outputs: set[int]


def half_form(node: Node, flow: Flow) -> Form | None:
    if node.subgraphs or any(flow.dtype(v) is None for v in (*node.operands, *node.results)):
        return None
    schema = schema_of(node, flow.opsets)
    if schema is None or node.domain:
        return _own_form(node, flow)
    return _onnx_form(node, schema, flow)


def _own_form(node: Node, flow: Flow) -> Form | None:
    """ONNX Runtime's operators have no schema in ONNX, but their kernels here declare one."""
    operator = operator_of(node)
    if operator is None or operator.schema is None or not operator.schema.float16:
        return None
    if unhandled(operator, node, node.attributes):
        return None  # It may have further inputs, such as the float32 scales of a quantized cache.
    outputs = _full_slots(node.outputs, flow) - {*operator.schema.float32_outputs}
    return Form(_full_slots(node.inputs, flow), outputs)


def _onnx_form(node: Node, schema: OpSchema, flow: Flow) -> Form | None:
    inputs, outputs = _formals(schema.inputs, node.inputs), _formals(schema.outputs, node.outputs)
    variables = {
        constraint.type_param_str
        for constraint in schema.type_constraints
        if "tensor(float16)" in constraint.allowed_type_strs
    }
    possible = set(variables)
    # A result can change its type only if an input or an attribute that we know sets it.
    if not is_op(node, "Cast", "ConstantOfShape"):
        variables &= {formal.type_str for formal in inputs}
    variables -= {formal.type_str for formal in inputs if (node.op_type, formal.name) in _POSITIONS}

    def slots(values: Sequence[Value | None], formals: list[Any]) -> set[int]:
        return {slot for slot in _full_slots(values, flow) if formals[slot].type_str in variables}

    form = Form(slots(node.inputs, inputs), slots(node.outputs, outputs))
    is_stuck = flow.is_full(node.outputs[0]) and 0 not in form.outputs
    # Any other result that may be float16 could follow the inputs unasked.
    loose = possible - variables
    is_stuck |= any(outputs[slot].type_str in loose for slot in _full_slots(node.outputs, flow))
    return None if is_stuck or not variables else form


def _full_slots(values: Sequence[Value | None], flow: Flow) -> set[int]:
    return {slot for slot, value in enumerate(values) if flow.is_full(value)}


def _formals(formals: Sequence[Any], values: Sequence[Value | None]) -> list[Any]:
    """The schema's parameter for each input or output. The last one may be variadic."""
    return [formals[min(slot, len(formals) - 1)] for slot in range(len(values))]
