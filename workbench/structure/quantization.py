"""What quantizers leave in a graph."""

from typing import NamedTuple

import numpy as np

from workbench.ir import Graph, Node, Value, is_float, is_op, ordering, stored_tensor
from workbench.ops import moved_inputs

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
CONVERSIONS = QUANTIZE, DEQUANTIZE, "DynamicQuantizeLinear"

_SELECTING = "MaxPool", "GlobalMaxPool", "GatherND", "DepthToSpace", "SpaceToDepth"
_UNSCALED = "Pad", "Resize", "Relu", "Clip"  # On integers, these too keep their input's scale.


class Encoding(NamedTuple):
    """How a quantized value stands for real numbers: `(value - zero_point) * scale`.

    `scale` and `zero_point` are weights or the results of Constant nodes.
    """

    scale: Value
    zero_point: Value | None
    axis: int = 1
    block_size: int = 0

    def arrays(self) -> list[np.ndarray]:
        """The scale, and the zero point if there is one."""
        return [tensor.numpy() for tensor in map(stored_tensor, self[:2]) if tensor is not None]

    def has_levels_of(self, other: "Encoding") -> bool:
        """Whether both have one scale for the whole tensor, and give the same numbers."""
        own, theirs = ([(x.dtype, x.tobytes()) for x in each.arrays()] for each in (self, other))
        return self.arrays()[0].size == 1 and own == theirs


def is_quantizer(node: Node | None) -> bool:
    """ONNX's, or the one of the same name in another domain."""
    return node is not None and node.op_type == QUANTIZE


def is_dequantizer(node: Node | None) -> bool:
    return node is not None and node.op_type == DEQUANTIZE


def is_integer_twin(node: Node) -> bool:
    """Whether it is what a quantizer puts in the place of a node that computes."""
    is_dynamic = is_op(node, "MatMulInteger", "ConvInteger")
    has_blocks = node.op_type in ("MatMulNBits", "GatherBlockQuantized")
    return is_dynamic or has_blocks or node.op_type.startswith(("QLinear", "QGemm"))


def selected_inputs(node: Node) -> list[Value]:
    """The inputs that its results are copied from, element by element. Most nodes have none."""
    slots = [0] if is_op(node, *_SELECTING) else moved_inputs(node)
    return [value for slot, value in enumerate(node.inputs) if value and slot in slots]


def encodings(graph: Graph) -> dict[Value, Encoding]:
    """Those of the graph's quantized values whose scales are stored, not computed in a run."""
    return graph.cache.get("encodings", lambda: _find_encodings(graph))


def _find_encodings(graph: Graph) -> dict[Value, Encoding]:
    """What a value's readers take it for counts first, and then what its producer meant."""
    order, found = ordering(graph).nodes, {}
    for node in reversed(order):
        for slot, value in enumerate(node.inputs if _reads_integers(node) else ()):
            if value and (encoding := encoding_at(node, slot + 1)):
                found[value] = encoding
        for value in unscaled_inputs(node):
            if (encoding := found.get(node.results[0])) and encoding.arrays()[0].size == 1:
                found.setdefault(value, encoding)
    for node in order:
        inherited = (found[value] for value in unscaled_inputs(node) if value in found)
        per_tensor = (each for each in inherited if each.arrays()[0].size == 1)
        if encoding := _encoding_of_result(node) or next(per_tensor, None):
            for value in node.results[: 1 if is_op(node, "MaxPool") else None]:
                found.setdefault(value, encoding)
    return found


def encoding_at(node: Node, slot: int) -> Encoding | None:
    """The one whose scale is in that slot. Its zero point follows it."""
    scale, zero_point, *_ = *node.inputs[slot : slot + 2], None, None
    tensor = stored_tensor(scale)
    if not (scale and tensor and is_float(tensor.dtype)):
        return None
    if zero_point and not stored_tensor(zero_point):
        return None
    if node.op_type not in CONVERSIONS:
        return Encoding(scale, zero_point) if tensor.size == 1 else None
    axis, block_size = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)
    is_known = slot == 1 and isinstance(axis, int) and isinstance(block_size, int)
    return Encoding(scale, zero_point, axis, block_size) if is_known else None


def _reads_integers(node: Node) -> bool:
    """Each quantized input of these operators is followed by its scale and its zero point."""
    return is_dequantizer(node) or node.op_type.startswith(("QLinear", "QGemm"))


def _encoding_of_result(node: Node) -> Encoding | None:
    if is_quantizer(node):
        return encoding_at(node, 1)
    if node.op_type == "QGemm":
        return encoding_at(node, 7)
    if not node.op_type.startswith("QLinear"):
        return None
    slots = [0] if node.op_type == "QLinearConcat" else reversed(range(len(node.inputs)))
    return next(filter(None, (encoding_at(node, slot) for slot in slots)), None)


def unscaled_inputs(node: Node) -> list[Value]:
    """Those whose scale and zero point its results keep, if it computes on quantized values."""
    if not node.results:
        return []
    return node.operands[:1] if is_op(node, *_UNSCALED) else selected_inputs(node)


def float_name(name: str, op_type: str) -> str:
    """The name in the float model of what a node of this type gives under `name`.

    In QOperator form, the integer twin of the node that gave `t` gives `t_quantized`, and that of
    a Split `tquantized`. A conversion gives that name too, but only repeats a `t` that is still
    there.
    """
    if op_type in CONVERSIONS:
        return name
    name = name.removesuffix("_quantized")
    return name.removesuffix("quantized") if op_type == "Split" else name


def float_label(label: str) -> str:
    """The name in the float model of the node that an integer twin has replaced."""
    return label.removesuffix("_quant")
