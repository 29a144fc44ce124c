"""Counts and paths of the main graph, which need no shapes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from workbench.ir import Graph, Node, ordering, predecessors, required_inputs
from workbench.ops.machinery import Family


@dataclass(eq=False, repr=False)
class Topology:
    """A control node or a call counts as one node; those inside are in `nested_node_count`."""

    node_count: int
    nested_node_count: int
    tensor_count: int
    input_count: int
    output_count: int
    op_counts: dict[str, int]
    family_counts: dict[str, int]
    depth: int
    longest_path: tuple[Node, ...]
    avg_fanout: float
    avg_consumers: float
    max_consumers: int


def measure_topology(graph: Graph, families: Mapping[Node, Family]) -> Topology:
    nodes, values, path = graph.nodes, graph.values(), longest_path(graph)
    consumers = [len(value.consumers) for value in values]
    return Topology(
        node_count=len(nodes),
        nested_node_count=len(families) - len(nodes),
        tensor_count=len(values),
        input_count=len(required_inputs(graph)),
        output_count=len(graph.outputs),
        op_counts=dict(Counter(node.op_type for node in nodes).most_common()),
        family_counts=dict(Counter(families[node].value for node in nodes).most_common()),
        depth=len(path),
        longest_path=path,
        avg_fanout=sum(len(node.results) for node in nodes) / max(len(nodes), 1),
        avg_consumers=sum(consumers) / max(len(consumers), 1),
        max_consumers=max(consumers, default=0),
    )


def longest_path(graph: Graph) -> tuple[Node, ...]:
    """The longest chain of nodes that feed one another. An edge that closes a cycle is ignored."""
    lengths: dict[Node | None, int] = {None: 0}
    previous: dict[Node, Node | None] = {}
    for node in ordering(graph).nodes:
        best = None
        for earlier in predecessors(node):
            if lengths.get(earlier, 0) > lengths[best]:
                best = earlier
        previous[node], lengths[node] = best, lengths[best] + 1
    path = []
    last = max(lengths, key=lengths.__getitem__)
    while last is not None:
        path.append(last)
        last = previous[last]
    return tuple(reversed(path))
