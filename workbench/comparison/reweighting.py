"""Find the nodes that are the same on both sides but for the numbers in a weight.

One changed element of a large weight can move a result by less than rounding may. Here rounding is
no excuse, since the same kernel gets the same inputs, so any difference in the result counts.
"""

from collections.abc import Collection, Mapping

import numpy as np

from workbench.comparison.alignment import Alignment
from workbench.comparison.changes import operator_changes
from workbench.comparison.tolerance import precision_of
from workbench.ir import Node, Tensor, Value, stored_tensor
from workbench.tensors import magnitude, measure

_SHARE = 0.25  # A weight is rounded once at most, so it gets this share of a result's tolerance.


def find_reweighted(alignment: Alignment, dropped: Collection[int]) -> set[Node]:
    twins = {pair.value: pair.twin for pair in alignment.pairs if pair.index not in dropped}
    twins |= {value: twin for twin, value in alignment.inputs.items()}
    return {
        node
        for match in alignment.matches.values()
        for node, twin in match.nodes.items()
        if node is not twin and (weights := _weights_read(node, twin, twins))
        if any(_is_disturbed(*both) for both in weights)
        if not any(operator_changes(alignment, node, twin))
    }


def _weights_read(
    node: Node, twin: Node, twins: Mapping[Value, Value]
) -> list[tuple[Tensor, Tensor]]:
    """The weights of the two nodes, or none if they read anything else that is not the same."""
    if len(node.inputs) != len(twin.inputs):
        return []
    weights = []
    for value, read in zip(node.inputs, twin.inputs, strict=True):
        own, theirs = stored_tensor(value), stored_tensor(read)
        if own and theirs and own.type == theirs.type:
            weights.append((own, theirs))
        elif (value or read) and not (value and read and twins.get(value) is read):
            return []
    return weights


def _is_disturbed(own: Tensor, theirs: Tensor) -> bool:
    if own is theirs or np.array_equal(expected := own.numpy(), theirs.numpy()):
        return False
    rtol = _SHARE * precision_of(expected)
    return measure(expected, theirs.numpy(), rtol, rtol * magnitude(expected)).excess > 1
