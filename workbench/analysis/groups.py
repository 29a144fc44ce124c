"""Costs summed by operator, family or layer, for tables and summaries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from workbench.analysis.costs import NodeCost, add_costs
from workbench.analysis.layer_tree import Layer
from workbench.ir import Node

if TYPE_CHECKING:
    from workbench.analysis.report import Report


class Group(NamedTuple):
    name: str
    nodes: int
    cost: NodeCost


def by_op(report: Report) -> list[Group]:
    return _grouped(report, lambda node: node.op_type)


def by_family(report: Report) -> list[Group]:
    return _grouped(report, lambda node: report.families[node].value)


def by_layer(report: Report) -> dict[Layer, Group]:
    """Each layer before its children."""
    counts: dict[Layer, int] = {}
    layers = list(report.layers)
    for layer in reversed(layers):
        counts[layer] = len(layer.nodes) + sum(counts[child] for child in layer.children)
    return {layer: Group(layer.path, counts[layer], report.total(layer)) for layer in layers}


def _grouped(report: Report, key: Callable[[Node], str]) -> list[Group]:
    """The most work first."""
    members: dict[str, list[NodeCost]] = defaultdict(list)
    for node, cost in report.costs.items():
        members[key(node)].append(cost)
    groups = [Group(name, len(costs), add_costs(costs)) for name, costs in members.items()]
    return sorted(groups, key=_weight, reverse=True)


def _weight(group: Group) -> tuple[int, bool, int]:
    """Formulas are ranked at a typical size, which orders the rows and is never shown."""
    flops = group.cost.flops
    if hasattr(flops, "free_symbols"):
        flops = flops.subs(dict.fromkeys(flops.free_symbols, 128))
    return int(flops or 0), flops is None, group.nodes
