"""Which nodes stay in float32, and why."""

from collections.abc import Collection

import numpy as np

from workbench.ir import Node, is_op
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.narrowing import LARGEST, exceeds
from workbench.structure import is_random

ASKED = "as asked"

# Their schemas allow float16, but it would move a boundary or a quantization step.
_QUANTIZING = ("BitCast", "DequantizeLinear", "QLinearMatMul", "QuantizeLinear")
_SEPARATE_POSITIONS = ("OneHot", "Resize", "Upsample")  # These have a type of their own for them.


def full_precision_nodes(flow: Flow, asked: Collection[Node]) -> dict[Node, str]:
    """The end of the sentence "Kept in float32, ..." for each node that float16 would harm."""
    reasons = {node: ASKED if node in asked else _reason(node, flow) for node in flow.nodes}
    return {node: reason for node, reason in reasons.items() if reason}


def _reason(node: Node, flow: Flow) -> str | None:
    if is_op(node, *_QUANTIZING) or _rescales_integers(node):
        return "for they quantize"
    if _works_on_positions(node, flow):
        return "for they work on sizes, positions or whole numbers"
    if _scales_widely(node, flow):
        return "for they read numbers beyond float16's range"
    if is_random(node) or _scatters_with_reduction(node):
        return "for ONNX Runtime has no float16 form of them"
    return None


def _works_on_positions(node: Node, flow: Flow) -> bool:
    if flow.gives_whole_numbers(node) or any(
        value in flow.positions or value in flow.counted for value in node.results
    ):
        return True
    if not flow.whole.isdisjoint(flow.operands(node)) and not flow.is_product(node):
        return True
    reads_positions = not flow.positions.isdisjoint(flow.positions_read_by(node))
    return reads_positions and not is_op(node, *_SEPARATE_POSITIONS)


def _scales_widely(node: Node, flow: Flow) -> bool:
    """A clamped factor would be a wrong one, and a narrowing cast has no clamp."""
    operands = flow.operands(node)
    if is_op(node, "Cast", "CastLike"):
        return any(flow.dtype(value) == np.float64 for value in operands)
    constants = filter(flow.is_constant, operands if is_op(node, "Div", "Mul") else ())
    return any(exceeds(flow.content(value), LARGEST) for value in constants)


def _rescales_integers(node: Node) -> bool:
    """The scale of a quantized product is that of both its factors, and underflows float16."""
    sources = (value.producer for value in node.operands)
    return is_op(node, "Mul") and any(is_op(source, "DynamicQuantizeLinear") for source in sources)


def _scatters_with_reduction(node: Node) -> bool:
    reduction = node.attributes.get("reduction", "none")
    return is_op(node, "ScatterElements", "ScatterND") and reduction != "none"
