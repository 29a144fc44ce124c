"""The weights of a model, each counted once, without reading any."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.analysis.roles import SMALL
from workbench.ir import Graph, Node, Program, Tensor, Value
from workbench.ir.dtypes import is_float
from workbench.ir.order import ordering


class Weights(NamedTuple):
    """Elements, and the bytes that they take in a file."""

    parameters: int = 0
    nbytes: int = 0

    def plus(self, tensor: Tensor) -> "Weights":
        return Weights(self.parameters + tensor.size, self.nbytes + tensor.nbytes)


def count_weights(program: Program) -> tuple[Weights, dict[Node, Weights]]:
    """The total, and each node's share. A weight belongs to the first node that reads it."""
    graphs = [graph for top in program.top_graphs() for graph in top.walk()]
    tensors = {value: tensor for graph in graphs for value, tensor in _weights_of(graph)}
    total = Weights()
    unclaimed = set(tensors.values())
    for tensor in unclaimed:
        total = total.plus(tensor)
    shares: dict[Node, Weights] = {}
    for graph in graphs:
        for node in ordering(graph).nodes:
            for value in node.inputs:
                if value in tensors and tensors[value] in unclaimed:
                    unclaimed.remove(tensors[value])
                    shares[node] = shares.get(node, Weights()).plus(tensors[value])
    return total, shares


def _weights_of(graph: Graph) -> Iterator[tuple[Value, Tensor]]:
    """Some exporters store weights in Constant nodes, among the scalars and axes of all others."""
    yield from ((value, value.tensor) for value in graph.initializers if value.tensor is not None)
    for node in graph.nodes:
        if node.op_type == "Constant" and not node.domain:
            tensor = node.attributes.get("value") or node.attributes.get("sparse_value")
            if isinstance(tensor, Tensor) and tensor.size > (
                1 if is_float(tensor.dtype) else SMALL
            ):
                yield from ((value, tensor) for value in node.results)
