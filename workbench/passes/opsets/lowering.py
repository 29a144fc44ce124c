"""Steps down. Most versions only add to an operator, and `drop_additions` takes that back."""

from typing import Any

import ml_dtypes
import numpy as np

from workbench.ir import constant_of, is_used
from workbench.ir.dtypes import as_dtype, is_float
from workbench.ir.schemas import attribute_defaults, find_schema
from workbench.passes.opsets.edit import DOWN, Edit, rule
from workbench.passes.opsets.norms import define_group_norm, define_mean_variance_norm
from workbench.passes.opsets.raising import SOFTMAXES, drop_mask
from workbench.structure import is_inference_dropout

REVIEWED_OPSET = 29
"""Up to here, each version that did more to an operator than add to it has a rule."""

REDEFINED = {("HammingWindow", 29)}
"""The older versions compute something else, so these are replaced by their definitions."""

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
_NEW_MODES = {
    ("Pad", 19): ("mode", ["wrap"]),
    ("ScatterElements", 18): ("reduction", ["max", "min"]),
    ("ScatterND", 18): ("reduction", ["max", "min"]),
}
_INT64_MAX = 2**63 - 1


def drop_additions(edit: Edit) -> None:
    """Remove what this version added to the operator, or refuse if the node makes use of it.

    Types that were added are left to the check of the converted model.
    """
    node, opset = edit.node, edit.opset
    older: Any = find_schema("", node.op_type, opset - 1)
    defaults = attribute_defaults("", node.op_type, opset)
    for name in [name for name in node.attributes if name not in older.attributes]:
        setting = node.attributes.pop(name)
        if setting != defaults.get(name) and not (name == "dilations" and set(setting) <= {1}):
            edit.refuse(f"its attribute {name!r} came with opset {opset}")
    name, modes = _NEW_MODES.get((node.op_type, opset), ("", []))
    if node.attributes.get(name) in modes:
        edit.refuse(f"the {name} {node.attributes[name]!r} came with opset {opset}")
    if any(node.inputs[older.max_input :]) or any(map(is_used, node.outputs[older.max_output :])):
        edit.refuse(f"it uses an input or output that came with opset {opset}")
    if len(node.inputs) > older.max_input:
        node.inputs = node.inputs[: older.max_input]
    if len(node.outputs) > older.max_output == 1:
        edit.replace(edit.add(node.op_type, *node.inputs, **node.attributes))
    elif opset == 11:
        _count_axes_from_the_start(edit)


def _count_axes_from_the_start(edit: Edit) -> None:
    """Negative axes came with opset 11. Those of Unsqueeze count in its result."""
    node = edit.node
    for name, axes in list(node.attributes.items()):
        if name in ("axis", "axes") and np.min(axes, initial=0) < 0:
            added = np.size(axes) if node.op_type == "Unsqueeze" else 0
            node.attributes[name] = np.mod(axes, edit.rank() + added).tolist()


@rule(DOWN, 8, "Max", "Mean", "Min", "Sum")
def _require_one_shape(edit: Edit) -> None:
    shapes = {edit.fact(slot).shape for slot in range(len(edit.node.inputs))}
    if len(shapes) > 1:
        edit.refuse("inputs of different shapes came with opset 8")


@rule(DOWN, 10, "Slice")
def _bounds_to_attributes(edit: Edit) -> None:
    if set(edit.numbers(4, "steps")) - {1}:
        edit.refuse("steps came with opset 10")
    for slot, name in enumerate(("starts", "ends", "axes"), start=1):
        if edit.input(slot):
            edit.node.attributes[name] = edit.numbers(slot, name)
    edit.node.inputs = edit.node.inputs[:1]


@rule(DOWN, 10, "TopK")
def _k_to_attribute(edit: Edit) -> None:
    edit.node.attributes["k"] = edit.numbers(1, "K")[0]
    edit.node.inputs = edit.node.inputs[:1]


@rule(DOWN, 11, "Slice")
def _slice_from_the_start(edit: Edit) -> None:
    axes = edit.data(3)
    if axes is not None and (axes < 0).any():
        edit.node.set_input(3, edit.constant(axes % edit.rank(), axes.dtype))


@rule(DOWN, 11, "Gather")
def _index_from_the_start(edit: Edit) -> None:
    """Negative indices came with opset 11. Runtimes take those that are not known here anyway."""
    indices, size = edit.data(1), edit.size(edit.settings["axis"])
    if indices is not None and size is not None and (indices < 0).any():
        edit.node.set_input(1, edit.constant(np.where(indices < 0, indices + size, indices)))
    drop_additions(edit)


@rule(DOWN, 11, "ScatterElements")
def _use_older_name(edit: Edit) -> None:
    edit.node.op_type = "Scatter"


@rule(DOWN, 11, "Clip")
def _clip_by_attributes(edit: Edit) -> None:
    for slot, name in enumerate(("min", "max"), start=1):
        for bound in edit.numbers(slot, name):
            edit.node.attributes[name] = float(bound)
    if (low := edit.node.attributes.get("min")) is not None:  # Where they cross, `max` wins.
        edit.node.attributes["min"] = min(low, edit.node.attributes.get("max", low))
    edit.node.inputs = edit.node.inputs[:1]


@rule(DOWN, 11, "Pad")
def _pad_by_attributes(edit: Edit) -> None:
    edit.node.attributes["pads"] = edit.numbers(1, "pads")
    for fill in edit.numbers(2, "constant_value"):
        edit.node.attributes["value"] = float(fill)
    edit.node.inputs = edit.node.inputs[:1]


@rule(DOWN, 11, "Gemm")
def _add_zero_bias(edit: Edit) -> None:
    if edit.input(2) is None:
        edit.node.inputs = [*edit.node.inputs[:2], edit.constant([0], edit.dtype())]


@rule(DOWN, 11, "Constant")
@rule(DOWN, 12, "Constant")
def _use_tensor_value(edit: Edit) -> None:
    if "value" not in edit.node.attributes:
        tensor = constant_of(edit.node.outputs[0])
        edit.node.attributes.clear()
        edit.node.attributes["value"] = tensor


@rule(DOWN, 9, "Constant")
def _store_as_initializer(edit: Edit) -> None:
    """Before opset 9 a Constant held only floats."""
    tensor = edit.settings["value"]
    if not is_float(tensor.dtype):
        edit.replace(edit.add("Identity", edit.constant(tensor.numpy())))


@rule(DOWN, 12, "Dropout")
def _drop_dropout_inputs(edit: Edit) -> None:
    if not is_inference_dropout(edit.node, 12):
        edit.refuse("it may be in training mode")
    edit.node.inputs = edit.node.inputs[:1]
    edit.node.attributes.pop("seed", None)
    drop_mask(edit)


@rule(DOWN, 13, *SOFTMAXES)
def _move_axis_last(edit: Edit) -> None:
    node, axis = edit.node, edit.settings["axis"]
    if axis == -1 and edit.fact().shape is None:
        node.attributes["axis"] = -1
        return
    order = list(range(edit.rank()))
    node.attributes["axis"] = order[-1]
    if order[axis] != order[-1]:
        order[axis], order[-1] = order[-1], order[axis]
        node.set_input(0, edit.add("Transpose", edit.input(0), perm=order))
        edit.then("Transpose", perm=order)


@rule(DOWN, 13, "ReduceSum", "Split", "Squeeze", "Unsqueeze")
@rule(DOWN, 18, *(f"Reduce{name}" for name in _REDUCTIONS))
def _input_to_attribute(edit: Edit) -> None:
    """The axes of a reduction or a squeeze, and the sizes of a Split, began as attributes."""
    node = edit.node
    name = "split" if node.op_type == "Split" else "axes"
    numbers = edit.numbers(1, name)
    empty_means_none = node.attributes.pop("noop_with_empty_axes", 0) or (
        node.op_type == "Squeeze" and edit.input(1)
    )
    if empty_means_none and not numbers:
        edit.refuse("its list of axes is empty")
    node.inputs = node.inputs[:1]
    if numbers:
        node.attributes[name] = numbers


@rule(DOWN, 13, "DequantizeLinear", "QuantizeLinear")
def _drop_quantization_axis(edit: Edit) -> None:
    if edit.fact(1).shape not in ((), (1,)):
        edit.refuse("a scale for each channel came with opset 13")
    edit.node.attributes.pop("axis", None)


@rule(DOWN, 14, "Reshape")
def _drop_allowzero(edit: Edit) -> None:
    """PyTorch sets it on every Reshape, though it matters only for an empty tensor."""
    shape = edit.data(1)
    if edit.node.attributes.pop("allowzero", 0) and shape is not None and not shape.all():
        edit.refuse("it reshapes to a size of zero, which needs allowzero")


@rule(DOWN, 15, "Shape")
def _slice_shape(edit: Edit) -> None:
    attributes = edit.node.attributes
    start, end = attributes.pop("start", 0), attributes.pop("end", _INT64_MAX)
    if (start, end) != (0, _INT64_MAX):
        edit.then("Slice", *(edit.constant([bound], np.int64) for bound in (start, end)))


@rule(DOWN, 18, "Split")
def _spell_out_split(edit: Edit) -> None:
    """Before opset 18 the parts had to be equal, or be listed."""
    count, size = edit.node.attributes.pop("num_outputs", None), edit.size(edit.settings["axis"])
    if count and size is not None and size % count:
        ends = np.minimum(np.arange(count + 1, dtype=np.int64) * -(-size // count), size)
        edit.node.inputs = [edit.input(0), edit.constant(np.diff(ends))]


@rule(DOWN, 18, "Pad")
def _pad_every_axis(edit: Edit) -> None:
    if axes := edit.numbers(3, "axes"):
        places = np.full((2, edit.rank()), 2 * len(axes), np.int64)  # that of an added zero
        places[:, axes] = np.arange(2 * len(axes)).reshape(2, -1)
        pads = edit.add("Concat", edit.input(1), edit.constant([0], np.int64), axis=0)
        pads = edit.add("Gather", pads, edit.constant(places.ravel()))
        edit.node.set_input(1, pads)
    edit.node.inputs = edit.node.inputs[:3]


@rule(DOWN, 20, "DFT")
def _axis_to_attribute(edit: Edit) -> None:
    (edit.node.attributes["axis"],) = edit.numbers(2, "axis") or [-2]
    edit.node.inputs = edit.node.inputs[:2]


@rule(DOWN, 24, "Cast", "CastLike")
def _saturate_infinities(edit: Edit) -> None:
    """They used to become NaN in the float8 types that have no negative zero."""
    drop_additions(edit)
    source, to = edit.fact().dtype, edit.settings.get("to")
    target = edit.fact(1).dtype if to is None else as_dtype(to)
    is_wide = source is not None and is_float(source) and source.itemsize > 1
    if (
        is_wide
        and target is not None
        and target.name.endswith("fnuz")
        and edit.settings["saturate"]
    ):
        largest = float(ml_dtypes.finfo(target).max)
        bounds = (edit.constant(bound, source) for bound in (-largest, largest))
        edit.node.set_input(0, edit.add("Clip", edit.input(0), *bounds))


@rule(DOWN, 28, "Mod")
def _spell_out_floored_remainder(edit: Edit) -> None:
    """For floats, the remainder always had the sign of the dividend."""
    dtype, divisor = edit.fact().dtype, edit.input(1)
    if edit.settings["fmod"] or dtype is None or not is_float(dtype):
        return
    rest = edit.add("Mod", edit.input(0), divisor, fmod=1)
    signs = edit.add("Mul", edit.add("Sign", rest), edit.add("Sign", divisor))
    is_opposite = edit.add("Less", signs, edit.constant(0, dtype))
    edit.replace(edit.add("Where", is_opposite, edit.add("Add", rest, divisor), rest))


@rule(DOWN, 29, "Gemm")
def _require_matrix(edit: Edit) -> None:
    if (shape := edit.fact().shape) is not None and len(shape) != 2:
        edit.refuse("before opset 29 it took only matrices")


@rule(DOWN, 29, "MeanVarianceNormalization")
def _drop_epsilon(edit: Edit) -> None:
    if "epsilon" in edit.node.attributes or not edit.settings["axes"]:
        define_mean_variance_norm(edit)


rule(DOWN, 21, "GroupNormalization")(define_group_norm)  # ONNX has withdrawn the older version.
