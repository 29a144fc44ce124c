"""`simplify`: apply the local rules to every graph until none is left to apply."""

from collections.abc import Mapping

from workbench.ir import Graph, Node, Program, constant_of, is_op, topological_order
from workbench.passes.rewrite import Log, Rewrite, freeze_old_weights, rename_shadows, working_copy
from workbench.passes.shapes import Types, proven_types
from workbench.passes.simplify import cleanup
from workbench.passes.simplify.constants import ConstantFolder
from workbench.passes.simplify.fusion import fuse_batch_norm
from workbench.passes.simplify.growth import Budget
from workbench.structure.inlining import inline

_MAX_ROUNDS = 12  # Shapes that folding reveals serve the next round. Real models need two or three.


def simplify(program: Program) -> Rewrite:
    """Remove dead nodes, identities and repeats, and fold constants, branches and batch norms."""
    log, budget = Log(), Budget()
    simpler = working_copy(program, log)
    freeze_old_weights(simpler, log)
    for _ in range(_MAX_ROUNDS):
        for graph in simpler.top_graphs():
            cleanup.remove_dead(graph, log)
        changes_before = log.count
        types = proven_types(simpler, trust_names=False)
        for graph in simpler.top_graphs():
            _Round(simpler.opsets_of(graph), types, budget, log).visit(graph)
            rename_shadows(graph, log)
        if log.count == changes_before:
            break
    cleanup.remove_unused_functions(simpler, log)
    return log.finish(simpler)


class _Round:
    """One sweep in running order, so that each node sees its inputs already simplified."""

    def __init__(self, opsets: Mapping[str, int], types: Types, budget: Budget, log: Log) -> None:
        self._opsets, self._types, self._budget, self._log = opsets, types, budget, log
        self._folder = ConstantFolder(budget)

    def visit(self, graph: Graph) -> None:
        repeats = cleanup.Repeats(self._opsets)
        for value in graph.initializers:
            if repeats.merge_constant(value):
                self._log.add("Merged equal constants", value)
        for node in topological_order(graph):
            if change := self._apply(node, repeats):
                self._log.add(change, node)
                continue
            for subgraph in node.subgraphs:
                self.visit(subgraph)

    def _apply(self, node: Node, repeats: cleanup.Repeats) -> str | None:
        if cleanup.remove_identity(node, self._opsets, self._types):
            return "Removed nodes that change nothing"
        if (constants := self._folder.fold(node, self._opsets, self._types)) is not None:
            for value in constants:
                repeats.merge_constant(value)
            return "Folded nodes into constants"
        if _take_branch(node):
            return "Replaced If nodes by the branch that they always take"
        if fuse_batch_norm(node, self._opsets, self._budget):
            return "Folded batch normalizations into convolutions"
        if repeats.merge_node(node):
            return "Merged repeated nodes"
        return None


def _take_branch(node: Node) -> bool:
    condition = constant_of(node.inputs[0]) if is_op(node, "If") and node.inputs else None
    if condition is None or condition.size != 1:
        return False
    branch = node.attributes.get("then_branch" if condition.numpy().item() else "else_branch")
    if not isinstance(branch, Graph) or len(branch.outputs) != len(node.outputs):
        return False
    inline(node, branch, {})
    return True
