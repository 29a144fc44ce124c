"""Steps up that ONNX's converter lacks, or gets wrong in some of its releases."""

import numpy as np
from onnx import TensorProto

from workbench.ir import Value, is_used
from workbench.ir.dtypes import dtype_code
from workbench.passes.opsets.edit import DOWN, UP, Edit, rule
from workbench.passes.opsets.norms import define_group_norm

SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
_BINARY = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")


@rule(UP, 2, "Pad")
def _rename_paddings(edit: Edit) -> None:
    edit.node.attributes["pads"] = edit.node.attributes.pop("paddings")


@rule(UP, 2, "Split")
def _split_by_attribute(edit: Edit) -> None:
    if sizes := edit.numbers(1, "split"):
        edit.node.attributes["split"] = [int(size) for size in sizes]
    edit.node.inputs = edit.node.inputs[:1]


@rule(UP, 6, "Cast")
def _number_the_type(edit: Edit) -> None:
    if isinstance(name := edit.settings["to"], str):
        edit.node.attributes["to"] = TensorProto.DataType.Value(name.upper())


@rule(UP, 6, "Selu")
def _keep_old_defaults(edit: Edit) -> None:
    edit.node.attributes.update(alpha=edit.settings["alpha"], gamma=edit.settings["gamma"])


@rule(UP, 6, "Tile")
def _repeat_every_axis(edit: Edit) -> None:
    repeats = [1] * edit.rank()
    repeats[int(edit.numbers(2, "axis")[0])] = int(edit.numbers(1, "tiles")[0])
    edit.node.inputs = [edit.input(0), edit.constant(repeats, np.int64)]


@rule(UP, 7, *_BINARY, "Gemm", "PRelu")
def _align_from_the_end(edit: Edit) -> None:
    """The second operand matched the first from `axis` on. A slope matched the channels."""
    node = edit.node
    axis, broadcasts = node.attributes.pop("axis", None), node.attributes.pop("broadcast", 0)
    if node.op_type == "PRelu":
        axis = 1
    elif axis is None or not broadcasts:
        return
    rank, own = edit.rank(), edit.rank(1)
    if 0 < own < rank and (trailing := rank - axis % rank - own) > 0:
        node.set_input(
            1, edit.add("Unsqueeze", edit.input(1), axes=list(range(own, own + trailing)))
        )


@rule(UP, 9, "Scan")
@rule(DOWN, 9, "Scan")
def _refuse_scan(edit: Edit) -> None:
    edit.refuse("Scan lost its batch axis at opset 9")


@rule(UP, 10, "Dropout")
@rule(DOWN, 10, "Dropout")
def drop_mask(edit: Edit) -> None:
    """Dropout's mask became boolean at opset 10. Its content was not defined until 12."""
    node = edit.node
    if any(map(is_used, node.outputs[1:])):
        edit.refuse("its mask is used, and differs between these opsets")
    if len(node.outputs) > 1:
        edit.replace(edit.add("Dropout", *node.inputs, **node.attributes))


@rule(UP, 11, "Clip")
def _bounds_to_inputs(edit: Edit) -> None:
    node = edit.node
    bounds = [node.attributes.pop(name, None) for name in ("min", "max")]
    if bounds[1] is None:
        bounds.pop()
    node.inputs = [edit.input(0), *(None if b is None else _like_data(edit, b) for b in bounds)]


@rule(UP, 11, "Pad")
def _pads_to_inputs(edit: Edit) -> None:
    node = edit.node
    pads, fill = node.attributes.pop("pads"), node.attributes.pop("value", None)
    fills = [] if fill is None else [_like_data(edit, fill)]
    node.inputs = [edit.input(0), edit.constant(pads, np.int64), *fills]


def _like_data(edit: Edit, number: float) -> Value:
    """Where inference fails, as behind another domain's operator, data is nearly always float32."""
    with np.errstate(over="ignore"):
        return edit.constant(number, edit.fact().dtype or np.float32)


@rule(UP, 11, "OneHot")
@rule(DOWN, 11, "OneHot")
def _replace_negative_indices(edit: Edit) -> None:
    """From opset 11 they count from the end. Before, they were out of range and chose nothing."""
    if edit.settings["axis"] < -1:
        edit.node.attributes["axis"] = edit.settings["axis"] % (edit.rank() + 1)
    indices, known, dtype = edit.input(0), edit.data(0), edit.fact().dtype
    if dtype is None or dtype.kind == "u" or (known is not None and (known >= 0).all()):
        return
    depth = edit.add("Reshape", edit.input(1), edit.constant([], np.int64))
    other = edit.add("Cast", depth, to=dtype_code(dtype))
    if edit.opset == 11:
        other = edit.add("Add", indices, other)
    is_negative = edit.add("Less", indices, edit.constant(0, dtype))
    edit.node.set_input(0, edit.add("Where", is_negative, other, indices))


@rule(UP, 13, *SOFTMAXES)
def _flatten_around(edit: Edit) -> None:
    """Until opset 13, the softmax was taken over all the axes from `axis` on."""
    node, axis, source = edit.node, edit.settings["axis"], edit.input(0)
    if axis == -1 or axis + 1 == len(edit.fact().shape or ()):
        node.attributes["axis"] = axis
        return
    node.attributes["axis"] = -1
    node.set_input(0, edit.add("Flatten", source, axis=axis))
    edit.then("Reshape", edit.add("Shape", source))


@rule(UP, 21, "GroupNormalization")
def _scale_each_channel(edit: Edit) -> None:
    """Until opset 21, there was one scale and bias for each group."""
    channels, scale, bias = edit.size(1), edit.data(1), edit.data(2)
    if channels is None or scale is None or bias is None or not scale.size:
        define_group_norm(edit)
        return
    for slot, data in enumerate((scale, bias), start=1):
        edit.node.set_input(slot, edit.constant(np.repeat(data, channels // scale.size)))


@rule(UP, 29, "HammingWindow")
def _keep_exact_coefficients(edit: Edit) -> None:
    edit.node.attributes.update(alpha=25 / 46, beta=21 / 46)
