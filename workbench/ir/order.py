"""The order in which nodes run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from workbench.errors import GraphError
from workbench.ir.node import Node
from workbench.ir.value import Value

if TYPE_CHECKING:
    from workbench.ir.graph import Graph


class Ordering(NamedTuple):
    """Every node, producers first wherever no cycle prevents it, and the cycles that do."""

    nodes: tuple[Node, ...]
    cycles: tuple[tuple[Node, ...], ...]


def predecessors(node: Node) -> Iterator[Node]:
    """The nodes of the same graph whose results `node` reads."""
    for value in node.operands:
        if value.producer is not None and value.graph is node.graph:
            yield value.producer


def topological_order(graph: Graph) -> tuple[Node, ...]:
    """Producers before consumers. An order that is already so is kept. A cycle is an error."""
    nodes, cycles = ordering(graph)
    if cycles:
        raise GraphError(describe_cycle(cycles[0]))
    return nodes


def ordering(graph: Graph) -> Ordering:
    """The order of a graph that may have cycles. Linear time, computed once between edits."""
    return graph.cache.get("order", lambda: _search(graph))


def describe_cycle(cycle: tuple[Node, ...]) -> str:
    shown = [str(node) for node in cycle[:20]] + ["..."] * (len(cycle) > 20)
    return f"The graph has a cycle: {', then '.join(shown)}, which feeds {cycle[0]}."


def ancestors(values: Iterable[Value]) -> set[Node]:
    """The nodes of the values' own graph that they depend on."""
    pending = [value.producer for value in values if value.producer is not None]
    found = set(pending)
    while pending:
        for node in predecessors(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found


def _search(graph: Graph) -> Ordering:
    """Depth-first search on a stack of its own, so that depth is no limit."""
    finished: dict[Node, None] = {}
    cycles: list[tuple[Node, ...]] = []
    on_cycle: set[Node] = set()
    for start in graph.nodes:
        if start in finished:
            continue
        path, waiting, depths = [start], [predecessors(start)], {start: 0}
        while path:
            for node in waiting[-1]:
                if node in finished:
                    continue
                if node not in depths:
                    depths[node] = len(path)
                    path.append(node)
                    waiting.append(predecessors(node))
                    break
                if node not in on_cycle:
                    cycles.append((node, *path[: depths[node] : -1]))
                    on_cycle.update(cycles[-1])
            else:
                waiting.pop()
                finished[path.pop()] = None
    return Ordering(tuple(finished), tuple(cycles))


def descendants(graph: Graph, values: Iterable[Value]) -> set[Value]:
    """The values themselves, and those of the graph that depend on them."""
    reached = set(values)
    for node in ordering(graph).nodes:
        if not reached.isdisjoint(node.operands):
            reached.update(node.results)
    return reached


def scopes_of(graph: Graph) -> list[Graph]:
    """The graphs around this one, outermost first, and then itself."""
    outer = graph.parent and graph.parent.graph
    return [*scopes_of(outer), graph] if outer else [graph]
