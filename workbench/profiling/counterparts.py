"""Which nodes of two profiles do the same work.

A quantizer turns a MatMul into several nodes, of which the last gives the MatMul's value. So where
one value comes from different operators, all that leads to it in only one model is one piece.
"""

from collections.abc import Collection, Mapping
from typing import Protocol

from workbench.ir import Program, predecessors
from workbench.profiling.data import ProfileData
from workbench.results import NodeInfo, NodeTable, join_nodes
from workbench.structure.quantization import CONVERSIONS, float_label, float_name

Places = dict[NodeInfo, NodeInfo]
"""The node under which each of a profile's nodes is counted, where that is another."""


class Profiled(Protocol):
    data: ProfileData

    @property
    def node_table(self) -> NodeTable: ...

    @property
    def program(self) -> Program: ...


def common_places(first: Profiled, second: Profiled) -> tuple[Places, Places]:
    """For each profile. A piece goes by the first's node in it that has the most FLOPs."""
    pairs = _pairs(first, second)
    flops = {node.name: node.flops or 0.0 for node in first.data.nodes}
    ours, theirs = Places(), {twin: node for node, twin in pairs.items()}
    changed = {node: twin for node, twin in pairs.items() if node.op != twin.op}
    if changed:
        own_pieces = _pieces(first, changed, pairs)
        twin_pieces = _pieces(second, changed.values(), theirs)
        for node, twin in changed.items():
            lead = max(own_pieces[node], key=lambda member: flops[member.label])
            ours.update(dict.fromkeys(own_pieces[node], lead))
            theirs.update(dict.fromkeys(twin_pieces[twin], lead))
    return ours, theirs


def _pairs(first: Profiled, second: Profiled) -> Places:
    """By the float model's names. A conversion that takes over such a name has not made it."""
    ours, theirs = (_by_float_name(profile) for profile in (first, second))
    pairs = Places()
    for are_conversions in (False, True):
        own, other = (
            [node for node in nodes if (node.op in CONVERSIONS) == are_conversions]
            for nodes in (ours, theirs)
        )
        pairs |= {ours[node]: theirs[twin] for twin, node in join_nodes(other, own).items()}
    # A quantizer may move a value's name along with a dropped Relu, but keeps that of the node.
    spare = {float_label(n.label): n for n in set(theirs.values()).difference(pairs.values())}
    for node in ours.values():
        twin = spare.get(float_label(node.label))
        if node not in pairs and twin and twin.label != node.label:
            pairs[node] = spare.pop(float_label(node.label))
    return pairs


def _by_float_name(profile: Profiled) -> Places:
    nodes = [row.node for row in profile.node_table.rows]
    return {node._replace(key=node.key and float_name(node.key, node.op)): node for node in nodes}


def _pieces(
    profile: Profiled, ends: Collection[NodeInfo], paired: Collection[NodeInfo]
) -> Mapping[NodeInfo, list[NodeInfo]]:
    """Each end, with the nodes before it that have no counterpart."""
    nodes = profile.program.nodes_by_label()
    spare = {nodes.get(n.name): n.info for n in profile.data.nodes if n.info not in paired}
    pieces = {end: [end] for end in ends}
    for end, piece in pieces.items():
        pending = [nodes[end.label]] if end.label in nodes else []
        while pending:
            for node in predecessors(pending.pop()):
                if node in spare:
                    piece.append(spare.pop(node))
                    pending.append(node)
    return pieces
