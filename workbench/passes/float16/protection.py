"""What a model's author meant to run in float32, whatever the rest runs in.

`x.float()` before a norm or a softmax is exported as a Cast that changes nothing. So is the
`.to(dtype)` after it, which leaves only the nodes around a Cast to tell the two apart.
"""

from collections.abc import Iterator

import numpy as np

from workbench.ir import Node, Value, is_op
from workbench.ops.machinery import Family
from workbench.passes.float16.flow import Flow, across_edge
from workbench.structure import families


def protected_nodes(flow: Flow) -> Iterator[Node]:
    """Each Cast of data to float32 and what follows, up to the Cast back or the next product."""
    protected: set[Value] = set()
    fresh: set[Value] = set()  # They were cast, and at most moved or scaled since.
    widened: set[Value] = set()  # They come out of a network in float16: products do not end them.
    for node in flow.nodes:
        operands = flow.operands(node)
        operands += [source for value in operands for source in across_edge(value)]
        follows = not protected.isdisjoint(operands)
        if not any(map(flow.is_full, node.results)):
            continue
        if _casts_data(node, flow) and (not follows or _leads_to_hazard(node, flow)):
            fresh.update(node.results)
            if operands[0] in flow.learned and not flow.is_full(operands[0]):
                widened.update(node.results)
        elif not follows or node.subgraphs or is_op(node, "Cast", "CastLike"):
            continue
        elif not widened.isdisjoint(operands):
            widened.update(node.results)
        elif flow.is_product(node):
            if not fresh.issuperset(flow.operands(node)):
                continue
        elif _moves_or_scales(node, flow) and fresh.issuperset(flow.data.intersection(operands)):
            fresh.update(node.results)
        protected.update(node.results)
        yield node


def _casts_data(node: Node, flow: Flow) -> bool:
    source = node.inputs[0] if is_op(node, "Cast") else None
    return source in flow.data and flow.is_float(source) and flow.dtype(source) != np.float64


def _moves_or_scales(node: Node, flow: Flow) -> bool:
    return flow.only_moves(node) or is_op(node, "Div", "Mul")


def _leads_to_hazard(cast: Node, flow: Flow) -> bool:
    """A Cast back is followed by a scale, a sum or a product, and not by one of these."""
    return any(
        families(flow.program)[reader] is Family.REDUCTION
        or is_op(reader, "Exp", "LogSoftmax", "Pow", "Softmax")
        or reader.op_type.endswith("Normalization")
        or reader.inputs.count(value) > 1
        for value in cast.results
        for reader in value.consumers
    )
