"""The norms, in older operators.

ONNX's own definitions take the variance as E[x²] − E[x]², which cancels when the mean is large
beside the spread, and can come out negative. These subtract the mean first.
"""

import numpy as np

from workbench.ir import Value
from workbench.ir.dtypes import DType, as_dtype, dtype_code
from workbench.passes.opsets.edit import Edit, Rule

_OPSET_OF_AXES_INPUT = 18


def _define_layer_norm(edit: Edit) -> None:
    """RMSNormalization is the same without the mean."""
    x, axis, shape = edit.node.operands[0], edit.settings["axis"], edit.fact().shape
    wants_statistics = any(edit.node.outputs[1:])
    is_flattened = axis >= 0 and shape is None and not wants_statistics
    if is_flattened:
        rows, axes = edit.add("Reshape", x, edit.constant([0] * axis + [-1], np.int64)), [-1]
    else:
        rows, axes = x, list(range(axis, 0 if axis < 0 else edit.rank()))
    y, mean, deviation = _standardized(edit, rows, axes)
    y = _cast_like(edit, y, 1)
    if is_flattened:
        y = edit.add("Reshape", y, edit.add("Shape", x))
    y = edit.add("Mul", y, edit.input(1))
    if edit.input(2):
        y = edit.add("Add", y, edit.input(2))
    statistics: list[Value | None] = [None, None]
    for slot, wanted in enumerate(edit.node.outputs[1:]):
        if wanted is not None:
            found = edit.add("Reciprocal", deviation) if slot else mean
            statistics[slot] = edit.add("Cast", found, to=edit.settings["stash_type"])
    edit.replace(y, *statistics)


def define_group_norm(edit: Edit) -> None:
    """The scale and bias have a number for each channel, or before opset 21 for each group."""
    x, groups = edit.node.operands[0], edit.settings["num_groups"]
    rows = edit.add("Reshape", x, edit.constant([0, groups, -1], np.int64))
    y = _cast_like(edit, _standardized(edit, rows, [2])[0], 1)
    shape = edit.add("Shape", x)
    if edit.opset >= 21:
        y = edit.add("Reshape", edit.add("Reshape", y, shape), edit.constant([0, 0, -1], np.int64))
    column = edit.constant([-1, 1], np.int64)
    scale, bias = (edit.add("Reshape", edit.input(slot), column) for slot in (1, 2))
    edit.replace(edit.add("Reshape", edit.add("Add", edit.add("Mul", y, scale), bias), shape))


def define_mean_variance_norm(edit: Edit) -> None:
    """Its epsilon is added after the root."""
    axes = list(edit.settings["axes"] or range(edit.rank()))
    centred, _, variance = _moments(edit, edit.node.operands[0], axes)
    epsilon = edit.constant(edit.settings.get("epsilon", 1e-9), _working_type(edit))
    y = edit.add("Div", centred, edit.add("Add", edit.add("Sqrt", variance), epsilon))
    edit.replace(_cast_like(edit, y, 0))


def _standardized(edit: Edit, x: Value, axes: list[int]) -> tuple[Value, Value | None, Value]:
    """The result, the mean and the deviation, in the working type."""
    centred, mean, variance = _moments(edit, x, axes)
    epsilon = edit.constant(edit.settings["epsilon"], _working_type(edit))
    deviation = edit.add("Sqrt", edit.add("Add", variance, epsilon))
    return edit.add("Div", centred, deviation), mean, deviation


def _moments(edit: Edit, x: Value, axes: list[int]) -> tuple[Value, Value | None, Value]:
    """`x` less its mean, that mean, and the variance, in the working type."""
    dtype, mean = _working_type(edit), None
    if edit.fact().dtype is None or edit.dtype() != dtype:
        x = edit.add("Cast", x, to=dtype_code(dtype))
    if edit.node.op_type != "RMSNormalization":
        mean = _mean(edit, x, axes)
        x = edit.add("Sub", x, mean)
    return x, mean, _mean(edit, edit.add("Mul", x, x), axes)


def _working_type(edit: Edit) -> DType:
    """At least float32, in which runtimes take the statistics of narrower types."""
    dtypes = (edit.fact().dtype, as_dtype(edit.settings.get("stash_type", 1)))
    is_double = any(dtype is not None and dtype == np.float64 for dtype in dtypes)
    return np.dtype(np.float64 if is_double else np.float32)


def _cast_like(edit: Edit, y: Value, slot: int) -> Value:
    """From the working type to that of an input."""
    dtype = edit.fact(slot).dtype
    if dtype is None:
        return edit.add("CastLike", y, edit.input(slot))
    return y if dtype == _working_type(edit) else edit.add("Cast", y, to=dtype_code(dtype))


def _mean(edit: Edit, x: Value, axes: list[int]) -> Value:
    if edit.opset < _OPSET_OF_AXES_INPUT:
        return edit.add("ReduceMean", x, axes=axes)
    return edit.add("ReduceMean", x, edit.constant(axes, np.int64))


DEFINITIONS: dict[str, Rule] = {
    "GroupNormalization": define_group_norm,
    "LayerNormalization": _define_layer_norm,
    "MeanVarianceNormalization": define_mean_variance_norm,
    "RMSNormalization": _define_layer_norm,
}
