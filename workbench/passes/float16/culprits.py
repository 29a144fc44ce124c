"""From the nodes' effects on the outputs to those that are worth keeping in float32."""

from collections.abc import Iterable, Iterator, Mapping

from workbench.ir import Node
from workbench.passes.float16.assignment import Assignment
from workbench.passes.float16.effects import Effects
from workbench.passes.float16.flow import Flow

_ROUNDING = "for their rounding would cost the outputs too much accuracy"
_BESIDE = "for they read or feed nodes whose rounding matters"

_LINEAR = 0.05  # Beyond this error, shares only say where to look first.


def culprits(
    assignment: Assignment, effects: Effects, goal: float, macs: Mapping[Node, int], is_first: bool
) -> dict[Node, str]:
    """Nodes that are now in float16, with reasons. Products are taken last, and sparingly."""
    if effects.error <= goal:
        return {}
    flow, shares = assignment.flow, effects.shares
    needed = 1 - (goal / effects.error) ** 2
    cheap = sorted((n for n in shares if not flow.is_product(n)), key=lambda n: -shares[n])
    offered = sum(shares[node] for node in cheap)
    chosen = list(_enough(cheap, shares, min(0.95 * offered, (1 + needed) / 2)))
    if offered < (0.1 if is_first else 0.5) * needed:
        products = [node for node in shares if flow.is_product(node)]
        products.sort(key=lambda node: -shares[node] / (macs[node] or 1))
        rest = needed - offered
        chosen += _enough(products, shares, rest if effects.error < _LINEAR else rest / 2)
    beside = {node: _BESIDE for culprit in chosen for node in _neighbours(culprit, flow)}
    found = beside | dict.fromkeys(chosen, _ROUNDING)
    return {node: reason for node, reason in found.items() if node in assignment.forms}


def _enough(nodes: Iterable[Node], shares: Mapping[Node, float], wanted: float) -> Iterator[Node]:
    for node in nodes:
        if wanted <= 0:
            return
        wanted -= shares[node]
        yield node


def _neighbours(culprit: Node, flow: Flow) -> Iterator[Node]:
    """A value escapes rounding only if it is made and read in float32, and moved so between."""

    def readers(node: Node) -> Iterable[Node]:
        return (r for v in node.results for r in v.consumers if v in flow.operands(r))

    def makers(node: Node) -> Iterable[Node]:
        return (value.producer for value in flow.operands(node) if value.producer)

    for step in (readers, makers):
        seen, pending = {culprit}, [culprit]
        while pending:
            for node in step(pending.pop()):
                if node not in seen and not flow.is_product(node):
                    seen.add(node)
                    pending += [node] * flow.only_moves(node)
                    yield node
