"""Find the random nodes, and their counterparts that can be given the same draws."""

from collections import defaultdict

from workbench.debug.comparison.alignment import Alignment, GraphMatch
from workbench.ir import Graph, Node, Program, Value
from workbench.ir.order import topological_order
from workbench.passes.editing import constant_of, is_op

_ALWAYS_RANDOM = (
    "Bernoulli", "Multinomial",
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
)  # fmt: skip


def is_random(node: Node) -> bool:
    if not is_op(node, "Dropout"):
        return is_op(node, *_ALWAYS_RANDOM)
    if len(node.inputs) < 3 or node.inputs[2] is None:
        return False
    training = constant_of(node.inputs[2])
    return training is None or bool(training.numpy().any())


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

    def find() -> set[Value]:
        reached: set[Value] = set()
        for node in topological_order(program.graph):
            if not reached.isdisjoint(node.operands) or _draws(program, node):
                reached.update(node.results)
        return reached

    return program.cache.get("depends on chance", find)


def _draws(program: Program, node: Node) -> bool:
    function = program.function_for(node)
    bodies = (function.graph,) if function else node.subgraphs
    return is_random(node) or any(_draws(program, n) for body in bodies for n in body.nodes)


def _unpaired(graph: Graph, paired: set[Node]) -> dict[str, list[Node]]:
    nodes = defaultdict(list)
    for node in topological_order(graph):
        if is_random(node) and node not in paired:
            nodes[node.op_type].append(node)
    return nodes
