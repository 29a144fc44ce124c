"""The weights of a model, each counted once, without reading any."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.ir import Graph, Node, Program, Tensor, Value, is_float, ordering, stored_tensor
from workbench.ir.tensor import SMALL


class Weights(NamedTuple):
    """Elements, and the bytes that they take in a file."""

    parameters: int = 0
    nbytes: int = 0

    def plus(self, tensor: Tensor) -> "Weights":
        return Weights(self.parameters + tensor.size, self.nbytes + tensor.nbytes)


def count_weights(program: Program) -> tuple[Weights, dict[Node, Weights]]:
    """The total, and each node's share. A weight belongs to the first node that reads it."""
    graphs = program.graphs()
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
    for value in graph.values():
        tensor = stored_tensor(value)
        if tensor and (value.tensor or tensor.size > (1 if is_float(tensor.dtype) else SMALL)):
            yield value, tensor
