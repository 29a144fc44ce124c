"""The weights of a model, each counted once, without reading any."""

import contextlib
import functools
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from workbench.analysis.shapes.node_inference import MALFORMED
from workbench.ir import Graph, Node, Program, Tensor, Value, is_float, ordering, stored_tensor
from workbench.ir.tensor import SMALL
from workbench.ops import Trait, own_schema_of, traits_of


class Weights(NamedTuple):
    """The numbers that weights stand for, and the bytes that they take in a file."""

    parameters: int = 0
    nbytes: int = 0

    def plus(self, other: "Weights") -> "Weights":
        return Weights(self.parameters + other.parameters, self.nbytes + other.nbytes)


def count_weights(
    program: Program, running: Container[Graph]
) -> tuple[Weights, dict[Node, Weights]]:
    """The total, and each node's share. A weight belongs to the first node that reads it.

    The graphs that are `running` come first, since both branches of an If may read one weight.
    """
    graphs = sorted(program.graphs(), key=lambda graph: graph not in running)
    tensors = {value: tensor for graph in graphs for value, tensor in _weights_of(graph)}
    packed = dict(_packed_parameters(program, tensors))
    unclaimed = {t: Weights(packed.get(t, t.size), t.nbytes) for t in tensors.values()}
    total = functools.reduce(Weights.plus, unclaimed.values(), Weights())
    shares: dict[Node, Weights] = {}
    for graph in graphs:
        for node in ordering(graph).nodes:
            for value in node.inputs:
                if value in tensors and tensors[value] in unclaimed:
                    shares[node] = shares.get(node, Weights()).plus(unclaimed.pop(tensors[value]))
    return total, shares


def _packed_parameters(
    program: Program, tensors: Mapping[Value, Tensor]
) -> Iterator[tuple[Tensor, int]]:
    """What each weight stands for where an operator unpacks it."""
    for node in program.all_nodes():
        if (schema := own_schema_of(node)) is None or schema.parameters is None:
            continue
        for slot, value in enumerate(node.inputs):
            if value is not None and (tensor := tensors.get(_viewed(value))) is not None:
                with contextlib.suppress(*MALFORMED):
                    yield (
                        tensor,
                        schema.parameters(node.attributes, slot, tensor.dtype, tensor.size),
                    )


def _viewed(value: Value) -> Value:
    """A tied embedding is a Reshape of the last layer's weight."""
    node = value.producer
    return node.operands[0] if node and node.operands and Trait.VIEW in traits_of(node) else value


def _weights_of(graph: Graph) -> Iterator[tuple[Value, Tensor]]:
    """Some exporters store weights in Constant nodes, among the scalars and axes of all others."""
    for value in graph.values():
        tensor = stored_tensor(value)
        if tensor and (value.tensor or tensor.size > (1 if is_float(tensor.dtype) else SMALL)):
            yield value, tensor
