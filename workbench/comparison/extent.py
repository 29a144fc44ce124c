"""How many nodes a piece has, and whether that is too many to blame the one at its end."""

from collections.abc import Collection, Sequence

from workbench.comparison.alignment import Alignment, Pair
from workbench.ir import Node, Program, Value, is_op
from workbench.structure import shape_arithmetic
from workbench.structure.quantization import CONVERSIONS

_FEWEST = 3  # Two nodes are often one step, as a Conv with its Relu.
_PLENTY = 8  # A piece of this many that is also half of the model is too large in any case.
_SPARSE, _LARGE = 0.25, 0.1  # shares of the nodes: those that align, and those in the piece


def vague_piece(alignment: Alignment, compared: Sequence[Pair], pair: Pair) -> int:
    """The number of the reference's nodes in the pair's piece if they are too many, and else 0.

    What the other model has fused into a node or two is one place, however many it replaces. So
    is what lies between the values of a PyTorch module, against which a model aligns with itself.
    """
    program = alignment.program
    if program is alignment.other and not all(each.is_output for each in compared):
        return 0
    own = _piece(program, pair.value, {each.value for each in compared})
    forms = {form.value for each in compared for form in each.forms}
    size = min(own, _piece(alignment.other, pair.forms[0].value, forms))
    if size < _FEWEST:
        return 0
    whole = sum(_works(program, node) for node in program.all_nodes())
    inner = {each.value.producer for each in compared if not each.is_output}
    aligned = sum(node is not None and _works(program, node) for node in inner)
    is_sparse = aligned < _SPARSE * whole and own >= _LARGE * whole
    return own if is_sparse or (size >= _PLENTY and 2 * own > whole) else 0


def _piece(program: Program, end: Value, aligned: Collection[Value]) -> int:
    nodes = [end.producer] if end.producer else []
    seen = set(nodes)
    for node in nodes:
        for value in node.operands:
            if value not in aligned and value.producer and value.producer not in seen:
                seen.add(value.producer)
                nodes.append(value.producer)
    return sum(_works(program, node) for node in nodes)


def _works(program: Program, node: Node) -> bool:
    converts = node.op_type in CONVERSIONS or is_op(node, "Cast", "Identity")
    return not converts and node not in shape_arithmetic(program)
