"""Small edits, built on those of `Graph`."""

from workbench.ir.node import Node
from workbench.ir.queries import graph_of
from workbench.ir.value import Value


def take_out(node: Node) -> tuple[Value | None, ...]:
    """Remove a node but keep its outputs, with their uses. The caller must define them again."""
    graph, outputs = graph_of(node), node.outputs
    for value in node.results:
        graph.detach_output(value)
    graph.remove_node(node)
    return outputs


def bypass(node: Node, source: Value) -> bool:
    """Remove a node whose first output equals `source`, unless a graph's output needs the node.

    An output keeps its name: `source` takes it over, if it is free to.
    """
    graph, result = graph_of(node), node.results[0]
    if result.is_output and (
        source.producer is None or source.graph is not graph or source.is_output
    ):
        return False
    if result.is_output:
        source.name, source.extras = result.name, result.extras
        source.type = result.type or source.type
    graph.replace_all_uses(result, source)
    graph.remove_node(node)
    return True
