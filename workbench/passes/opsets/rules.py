"""Conversions that ONNX's converter lacks, or gets wrong in some of its releases.

A rule is listed under the operator and the version at which that changed. It edits a node so that
it means the same on the other side.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.ir import Node, TensorType, Value, constant_of, graph_of, is_used
from workbench.ir.copying import copy_node
from workbench.ir.schemas import find_schema
from workbench.passes.opsets.onnx_converter import ConversionError
from workbench.passes.shapes import Types
from workbench.structure import is_inference_dropout

Rule = Callable[[Node, Types], None]

_ONLY_EVER_GAINED_TYPES = ("Constant", "Identity", "If", "Loop", "Scan")
# In these opsets, no operator changed its meaning without changing its signature.
_PLAIN_VERSIONS = range(12, 17)
_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
_RESIZE_OPTIONS_OF_18 = {"antialias": 0, "axes": None, "keep_aspect_ratio_policy": "stretch"}
_INT64_MAX = 2**63 - 1


def find_rule(op_type: str, current: int, target: int) -> Rule | None:
    """The rule for a step between two neighbouring opsets."""
    version = max(current, target)
    if rule := (_UP if target > current else _DOWN).get((op_type, version)):
        return rule
    is_plain = version in _PLAIN_VERSIONS
    if op_type in _ONLY_EVER_GAINED_TYPES or (
        is_plain and _signature(op_type, current) == _signature(op_type, target)
    ):
        return _unchanged
    return None


@functools.cache
def _signature(op_type: str, opset: int) -> object:
    schema: Any = find_schema("", op_type, opset)
    operands = [(formal.name, formal.option) for formal in (*schema.inputs, *schema.outputs)]
    return operands, {name: item.default_value for name, item in schema.attributes.items()}


def _flatten_around(node: Node, types: Types) -> None:
    """Until opset 13, the softmax was taken over all the axes from `axis` on."""
    axis, source = node.attributes.get("axis", 1), node.operands[0]
    if axis == -1 or axis + 1 == _rank(source, types):
        node.attributes["axis"] = axis
        return
    node.attributes["axis"] = -1
    node.set_input(0, _before(node, "Flatten", [source], axis=axis))
    _after(node, "Reshape", _before(node, "Shape", [source]))


def _move_axis_last(node: Node, types: Types) -> None:
    axis, source = node.attributes.get("axis", -1), node.operands[0]
    rank = _rank(source, types)
    if rank is None and axis != -1:
        raise ConversionError(node, "the rank of its input is unknown")
    node.attributes["axis"] = -1 if rank is None else rank - 1
    if rank is not None and axis % rank != rank - 1:
        order = list(range(rank))
        order[axis], order[-1] = order[-1], order[axis]
        node.set_input(0, _before(node, "Transpose", [source], perm=order))
        _after(node, "Transpose", perm=order)


def _keep_asymmetric(node: Node, types: Types) -> None:
    """Opset 11 made half-pixel coordinates the default."""
    node.inputs = [node.inputs[0], _constant(node, np.zeros(0, np.float32)), node.inputs[1]]
    node.attributes.update(coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _fill_resize_inputs(node: Node, types: Types) -> None:
    """Before opset 13, an unused roi or scales was an empty tensor."""
    inputs = [*node.inputs, None, None][: max(3, len(node.inputs))]
    inputs[1:3] = [value or _constant(node, np.zeros(0, np.float32)) for value in inputs[1:3]]
    node.inputs = inputs


def _scale_each_channel(node: Node, types: Types) -> None:
    """Until opset 21, GroupNormalization had one scale and bias for each group."""
    channels = _size(node.operands[0], 1, types)
    tensors = [constant_of(value) for value in node.inputs[1:]]
    for slot, tensor in enumerate(tensors, start=1):
        if channels is None or tensor is None or not tensor.size:
            raise ConversionError(node, "its channel count, scale and bias must be constants")
        node.set_input(slot, _constant(node, np.repeat(tensor.numpy(), channels // tensor.size)))


def _drop_resize_options(node: Node, types: Types) -> None:
    for name, default in _RESIZE_OPTIONS_OF_18.items():
        if node.attributes.pop(name, default) != default:
            raise ConversionError(node, f"its attribute {name!r} came with opset 18")


def _input_to_attribute(node: Node, types: Types) -> None:
    """The axes of a reduction or a squeeze, and the sizes of a Split, began as attributes."""
    name = "split" if node.op_type == "Split" else "axes"
    tensors = [constant_of(value) for value in node.operands[1:]]
    if None in tensors:
        raise ConversionError(node, f"its input {name!r} is not a constant. Try simplify() first")
    numbers = [number for tensor in filter(None, tensors) for number in tensor.numpy().flat]
    if node.attributes.pop("noop_with_empty_axes", 0) and not numbers:
        raise ConversionError(node, "it reduces over no axes")
    node.inputs = node.inputs[:1]
    if numbers:
        node.attributes[name] = numbers


def _slice_shape(node: Node, types: Types) -> None:
    start, end = node.attributes.pop("start", 0), node.attributes.pop("end", _INT64_MAX)
    if (start, end) != (0, _INT64_MAX):
        bounds = (_constant(node, np.array([bound], np.int64)) for bound in (start, end))
        _after(node, "Slice", *bounds)


def _spell_out_split(node: Node, types: Types) -> None:
    """Before opset 18 the parts had to be equal, or be listed."""
    count = node.attributes.pop("num_outputs", None)
    size = _size(node.operands[0], node.attributes.get("axis", 0), types)
    if count and size is not None and size % count:
        ends = np.minimum(np.arange(count + 1, dtype=np.int64) * -(-size // count), size)
        node.inputs = [node.inputs[0], _constant(node, np.diff(ends))]


def _drop_allowzero(node: Node, types: Types) -> None:
    """PyTorch sets it on every Reshape, though it matters only for an empty tensor."""
    shape = constant_of(node.inputs[1])
    if node.attributes.pop("allowzero", 0) and shape is not None and not shape.numpy().all():
        raise ConversionError(node, "it reshapes to a size of zero, which needs allowzero")


def _drop_training_mode(node: Node, types: Types) -> None:
    if node.attributes.pop("training_mode", 0):
        raise ConversionError(node, "it is in training mode")


def _drop_dropout_inputs(node: Node, types: Types) -> None:
    if not is_inference_dropout(node, 12):
        raise ConversionError(node, "it may be in training mode")
    node.inputs = node.inputs[:1]
    node.attributes.pop("seed", None)
    _drop_mask(node, types)


def _drop_mask(node: Node, types: Types) -> None:
    """Dropout's mask became boolean at opset 10. Its content was not defined until 12."""
    if any(map(is_used, node.outputs[1:])):
        raise ConversionError(node, "its mask is used, and differs between these opsets")
    if len(node.outputs) > 1:
        graph, result = graph_of(node), node.results[0]
        graph.detach_output(result)
        copy_node(node, graph, {}, name=node.name, outputs=[result])
        graph.remove_node(node)


def _drop_quantization_axis(node: Node, types: Types) -> None:
    scale = constant_of(node.operands[1])
    if (_rank(node.operands[1], types) if scale is None else len(scale.shape)) != 0:
        raise ConversionError(node, "a scale for each channel came with opset 13")
    node.attributes.pop("axis", None)


def _use_tensor_value(node: Node, types: Types) -> None:
    if "value" not in node.attributes:
        tensor = constant_of(node.outputs[0])
        node.attributes.clear()
        node.attributes["value"] = tensor


def _unchanged(node: Node, types: Types) -> None:
    """The version only added types, and the converted model is checked for those."""


def _refuse_scan(node: Node, types: Types) -> None:
    raise ConversionError(node, "Scan lost its batch axis at opset 9")


_UP: dict[tuple[str, int], Rule] = {
    **{(name, 13): _flatten_around for name in _SOFTMAXES},
    ("Dropout", 10): _drop_mask,
    ("GroupNormalization", 21): _scale_each_channel,
    ("Resize", 11): _keep_asymmetric,
    ("Scan", 9): _refuse_scan,
}
_DOWN: dict[tuple[str, int], Rule] = {
    **{(name, 13): _move_axis_last for name in _SOFTMAXES},
    **{(name, 13): _input_to_attribute for name in ("ReduceSum", "Split", "Squeeze", "Unsqueeze")},
    **{(f"Reduce{name}", 18): _input_to_attribute for name in _REDUCTIONS},
    ("BatchNormalization", 14): _drop_training_mode,
    ("Constant", 11): _use_tensor_value,
    ("Constant", 12): _use_tensor_value,
    ("DequantizeLinear", 13): _drop_quantization_axis,
    ("Dropout", 10): _drop_mask,
    ("Dropout", 12): _drop_dropout_inputs,
    ("QuantizeLinear", 13): _drop_quantization_axis,
    ("Reshape", 14): _drop_allowzero,
    ("Resize", 13): _fill_resize_inputs,
    ("Resize", 18): _drop_resize_options,
    ("Scan", 9): _refuse_scan,
    ("Shape", 15): _slice_shape,
    ("Split", 18): _spell_out_split,
}


def _rank(value: Value, types: Types) -> int | None:
    type = types.get(value)
    return len(type.shape) if isinstance(type, TensorType) and type.shape is not None else None


def _size(value: Value, axis: int, types: Types) -> int | None:
    type = types.get(value)
    size = type.shape[axis] if isinstance(type, TensorType) and type.shape else None
    return size if isinstance(size, int) else None


def _constant(node: Node, data: Any) -> Value:
    graph = graph_of(node)
    return graph.add_initializer(graph.fresh_name(f"{node.name or node.op_type}_operand"), data)


def _before(node: Node, op_type: str, inputs: list[Value], **attributes: Any) -> Value:
    """The result of a new node, in the same layer as `node`."""
    return _add(node, op_type, inputs, 1, attributes).results[0]


def _after(node: Node, op_type: str, *more_inputs: Value, **attributes: Any) -> None:
    """Pass the result of `node` through a new node, which takes over its name."""
    result = node.results[0]
    graph_of(node).detach_output(result)
    node.results[0].type = None
    _add(node, op_type, [node.results[0], *more_inputs], [result], attributes)


def _add(
    node: Node, op_type: str, inputs: list[Value], outputs: Any, attributes: dict[str, Any]
) -> Node:
    graph = graph_of(node)
    name = graph.fresh_name(f"{node.name or node.op_type}_{op_type}")
    added = graph.add_node(op_type, inputs, name=name, outputs=outputs, attributes=attributes)
    added.metadata = dict(node.metadata)
    return added
