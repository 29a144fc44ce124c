"""Nodes as results remember them, and the same nodes in a related model."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from workbench.ir import Node, Program
from workbench.ir.labels import output_keys
from workbench.structure import layers
from workbench.support import Cells, shorten

NO_LAYER = "(no node)"

_LAYER_WIDTH = 44
_ADAPTERS = ("Cast", "Identity")  # Passes hand their outputs' names to and from real work.


class NodeInfo(NamedTuple):
    """Later edits do not reach it. Work that belongs to no node has no `key`, and `NO_LAYER`."""

    key: str | None
    label: str
    op: str
    layer: str

    @property
    def untold_layer(self) -> str:
        """The layer, or '' where the label tells it, as '/fc/Gemm' does and 'node_add_5' not."""
        return "" if all(part in self.label for part in self.layer.split("/")) else self.layer


def with_layers(cells: Cells, nodes: Sequence[NodeInfo]) -> Cells:
    """A table of these nodes, with their layers as its second column if their names hide any."""
    if not any(node.untold_layer for node in nodes):
        return cells
    paths = [node.layer for node in nodes]
    column = ["Layer", *(shorten(path, _LAYER_WIDTH, paths) for path in paths)]
    lines = zip([cells.header, *cells.rows], column, strict=True)
    header, *rows = ([name, layer, *rest] for (name, *rest), layer in lines)
    return Cells(header, rows, range(cells.numeric.start + 1, cells.numeric.stop + 1))


def snapshot(program: Program) -> Mapping[Node, NodeInfo]:
    def take() -> dict[Node, NodeInfo]:
        keys, tree = output_keys(program.graph), layers(program)
        for function in program.functions.values():
            keys |= output_keys(function.graph, f"{'.'.join(filter(None, function.key))}/")
        return {
            node: NodeInfo(keys[node], label, node.op_type, tree.layer_of(node).path)
            for node, label in program.labels().items()
        }

    return program.cache.get("snapshot", take)


def join_nodes(nodes: Iterable[NodeInfo], others: Iterable[NodeInfo]) -> dict[NodeInfo, NodeInfo]:
    """Each node's counterpart, if it has one. Ordinal labels such as 'Neg#1' never decide.

    A name of its own counts where a pass has renamed the node's output or given it to another.
    """
    identities: list[Callable[[NodeInfo], Hashable]] = [
        lambda node: node.key and (node.key, node.op),
        lambda node: not re.search(r"#\d+$", node.label) and (node.label, node.op),
        lambda node: node.op not in _ADAPTERS and node.key,
    ]
    waiting, spare, pairs = list(nodes), dict.fromkeys(others), {}
    for identity in identities:
        candidates = {identity(other): other for other in reversed(spare)}
        for node in waiting:
            if node not in pairs and (mark := identity(node)) and mark in candidates:
                pairs[node] = candidates.pop(mark)
                del spare[pairs[node]]
    return pairs
