"""Which nodes stay in float32, and why."""

from collections.abc import Collection

import numpy as np

from workbench.ir import Node, Value, is_op
from workbench.ops import moved_inputs
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.narrowing import LARGEST, exceeds, vanishes
from workbench.passes.float16.protection import protected_nodes
from workbench.structure import is_random

ASKED = "as asked"
PROTECTED = "for the model protects them with its own Cast to float32"
_BEYOND = "for they read numbers beyond float16's range"

# Their schemas allow float16, but it would move a boundary or a quantization step.
_QUANTIZING = ("BitCast", "DequantizeLinear", "QLinearMatMul", "QuantizeLinear")
_SEPARATE_POSITIONS = ("OneHot", "Resize", "Upsample")  # These have a type of their own for them.


def full_precision_nodes(flow: Flow, asked: Collection[Node]) -> dict[Node, str]:
    """The end of the sentence "Kept in float32, ..." for each node that float16 would harm."""
    reasons = {}
    above_zero: set[Value] = set()  # These are kept from zero by an epsilon that a cast would lose.
    for node in flow.nodes:
        reads_epsilon = not above_zero.isdisjoint(flow.operands(node))
        reason = ASKED if node in asked else _reason(node, flow) or (reads_epsilon and _BEYOND)
        if reason:
            reasons[node] = reason
            if _adds_epsilon(node, flow) or (reads_epsilon and _stays_small(node)):
                above_zero.update(node.results)
    for node in protected_nodes(flow):
        reasons.setdefault(node, PROTECTED)
    return reasons


def _reason(node: Node, flow: Flow) -> str | None:
    if is_op(node, *_QUANTIZING) or _rescales_integers(node):
        return "for they quantize"
    if _works_on_positions(node, flow):
        return "for they work on sizes, positions or whole numbers"
    if _scales_widely(node, flow):
        return _BEYOND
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


def _adds_epsilon(node: Node, flow: Flow) -> bool:
    operands = flow.operands(node) if is_op(node, "Add", "Clip", "Max") else ()
    return any(flow.is_constant(value) and vanishes(flow.content(value)) for value in operands)


def _stays_small(node: Node) -> bool:
    return is_op(node, "Cast", "Sqrt") or 0 in moved_inputs(node)


def _rescales_integers(node: Node) -> bool:
    """The scale of a quantized product is that of both its factors, and underflows float16."""
    sources = (value.producer for value in node.operands)
    return is_op(node, "Mul") and any(is_op(source, "DynamicQuantizeLinear") for source in sources)


def _scatters_with_reduction(node: Node) -> bool:
    reduction = node.attributes.get("reduction", "none")
    return is_op(node, "ScatterElements", "ScatterND") and reduction != "none"
