"""Nodes of opsets below 7, converted one by one while the plan is built.

ONNX's version converter would replace the graph, and with it the nodes that the user sees. It
also lacks most conversions from the earliest opsets.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import onnx

from workbench.errors import KernelError
from workbench.ir import Node, describe
from workbench.ops.machinery import Array, Kernel, Namespace, Operator
from workbench.ops.machinery.binding import Binding, bind_node

OLDEST_OPSET = 7

_WITHOUT_EFFECT = frozenset({"broadcast", "consumed_inputs", "is_test", "output_sequence"})
_RENAMED = {("Pad", "paddings"): "pads"}
_ALIGNED_BY_AXIS = frozenset(
    {"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}
)


def bind_any_opset(
    operator: Operator, node: Node, attributes: Mapping[str, Any], opset: int
) -> Binding:
    if opset < OLDEST_OPSET and not node.domain:
        operator, attributes, opset = _upgrade(operator, node, attributes, opset)
    return bind_node(operator, node, attributes, opset)


def _upgrade(
    operator: Operator, node: Node, attributes: Mapping[str, Any], opset: int
) -> tuple[Operator, dict[str, Any], int]:
    """The operator, attributes and opset that give an old node's meaning."""
    name, kernel = node.op_type, operator.kernel
    settings = {
        _RENAMED.get((name, key), key): item
        for key, item in attributes.items()
        if key not in _WITHOUT_EFFECT
    }
    if name in _ALIGNED_BY_AXIS:
        axis = settings.pop("axis", None)
        if axis is not None and attributes.get("broadcast"):
            kernel = _aligned_at(kernel, axis)
    elif name == "PRelu":
        kernel = _aligned_at(kernel, 1)  # One slope for each channel.
    elif name == "Concat":
        settings.setdefault("axis", 1)
    elif name == "Cast" and isinstance(settings.get("to"), str):
        settings["to"] = onnx.TensorProto.DataType.Value(settings["to"].upper())
    elif name == "Upsample":
        height, width = settings.pop("height_scale", 1.0), settings.pop("width_scale", 1.0)
        settings["scales"] = (1.0, 1.0, height, width)
        settings["mode"] = settings.get("mode", "nearest").replace("bilinear", "linear")
    elif name == "Selu" and opset < 6:
        settings = {"alpha": 1.6732, "gamma": 1.0507, **settings}
    elif name == "Tile" and opset < 6:
        kernel = _tile_one_axis
    elif name == "Split" and len(node.inputs) > 1:
        return operator, settings, 13  # The sizes were an input at first, as they are again.
    return dataclasses.replace(operator, kernel=kernel), settings, OLDEST_OPSET


def _aligned_at(kernel: Kernel, axis: int) -> Kernel:
    """The second operand's dimensions match those of the first from `axis` on."""

    def aligned(xp: Namespace, a: Array, b: Array) -> Array:
        if b.size == 1 or b.ndim == a.ndim:
            return kernel(xp, a, b.reshape(()) if b.size == 1 else b)
        trailing = a.ndim - axis % a.ndim - b.ndim
        if trailing < 0:
            raise KernelError(f"cannot align {describe(b)} with {describe(a)} at axis {axis}")
        return kernel(xp, a, b.reshape(b.shape + (1,) * trailing))

    return aligned


def _tile_one_axis(xp: Namespace, x: Array, tiles: Array, axis: Array) -> Array:
    repeats = [1] * x.ndim
    repeats[int(axis.item())] = int(tiles.item())
    return xp.tile(x, repeats)
