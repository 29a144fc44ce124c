"""Find the random nodes, and their counterparts that can be given the same draws."""

from collections import defaultdict

from workbench.comparison.alignment import Alignment, GraphMatch
from workbench.ir import Graph, Node, Program, Value, descendants, topological_order
from workbench.structure import is_random, names_in


def random_twins(match: GraphMatch) -> dict[Node, Node]:
    """By their aligned results, and then in order, where both have as many of an operator."""
    twins = {
        node: twin
        for node, twin in match.nodes.items()
        if node.op_type == twin.op_type and is_random(node) and is_random(twin)
    }
    spare = _unpaired(match.twin, set(twins.values()))
    for op_type, nodes in _unpaired(match.graph, set(twins)).items():
        if len(nodes) == len(spare[op_type]):
            twins.update(zip(nodes, spare[op_type], strict=True))
    return twins


def unshared_draws(alignment: Alignment) -> list[Node]:
    """The random nodes, of either model, whose draws the other model does not repeat."""
    shared = {
        side
        for match in alignment.matches.values()
        for node, twin in random_twins(match).items()
        if node.attributes.get("seed") == twin.attributes.get("seed")
        for side in (node, twin)
    }
    nodes = [*alignment.program.all_nodes(), *alignment.other.all_nodes()]
    return [node for node in nodes if is_random(node) and node not in shared]


def depends_on_chance(program: Program) -> set[Value]:
    """The values of the main graph that a random node may reach."""
    graph, with_bodies = program.graph, names_in(program).with_bodies
    drawn = (v for n in graph.nodes if any(map(is_random, with_bodies([n]))) for v in n.results)
    return program.cache.get("depends on chance", lambda: descendants(graph, drawn))


def _unpaired(graph: Graph, paired: set[Node]) -> dict[str, list[Node]]:
    nodes = defaultdict(list)
    for node in topological_order(graph):
        if is_random(node) and node not in paired:
            nodes[node.op_type].append(node)
    return nodes
