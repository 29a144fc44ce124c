"""Faults in a graph's structure. They are listed, not raised, so that they can be drawn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.ir.node import Node
from workbench.ir.order import describe_cycle, ordering, scopes_of
from workbench.ir.value import Value

if TYPE_CHECKING:
    from workbench.ir.graph import Graph


class Fault(NamedTuple):
    """What is wrong, in a sentence, and the nodes to mark."""

    message: str
    nodes: tuple[Node, ...] = ()


def find_faults(graph: Graph) -> list[Fault]:
    """Cycles, and values that are undefined, out of scope or defined twice, in subgraphs too."""
    faults: list[Fault] = []
    for inner in graph.walk():
        faults += [Fault(describe_cycle(cycle), cycle) for cycle in ordering(inner).cycles]
        faults += _undefined_values(inner)
        faults += _repeated_definitions(inner)
    return faults


def summarize(faults: Sequence[Fault], limit: int = 10) -> str:
    more = [f"There are {len(faults) - limit} more faults."] if len(faults) > limit else []
    return "\n".join([fault.message for fault in faults[:limit]] + more)


def _undefined_values(graph: Graph) -> Iterator[Fault]:
    scopes = scopes_of(graph)

    def problem(value: Value | None) -> str | None:
        if value is not None and not value.is_defined:
            return f"{value.name!r}, which nothing produces"
        if value is not None and value.graph not in scopes:
            return f"{value.name!r}, which belongs to another graph"
        return None

    for node in graph.nodes:
        for found in filter(None, map(problem, node.inputs)):
            yield Fault(f"{node} reads {found}.", (node,))
    for found in filter(None, map(problem, graph.outputs)):
        yield Fault(f"The graph {graph.name!r} has the output {found}.")


def _repeated_definitions(graph: Graph) -> Iterator[Fault]:
    first: dict[str, Value] = {}
    for value in graph.values():
        earlier = first.setdefault(value.name, value)
        if earlier is not value:
            nodes = tuple(filter(None, (earlier.producer, value.producer)))
            culprits = f" (by {' and '.join(map(str, nodes))})" if nodes else ""
            yield Fault(f"The value {value.name!r} is defined twice{culprits}.", nodes)
