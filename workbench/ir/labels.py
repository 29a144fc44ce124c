"""What nodes are called where their own names do not tell them apart."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from workbench.ir.node import Node

if TYPE_CHECKING:
    from workbench.ir.graph import Graph


def unique_labels(nodes: list[Node]) -> dict[Node, str]:
    """For people: each node's name, unless that is empty or repeated. An edit may renumber them."""
    taken = {node.name for node in nodes}
    used = {""}
    counts: Counter[str] = Counter()
    labels = {}
    for node in nodes:
        label, stem = node.name, node.name or node.op_type
        if label in used:
            while label in taken:
                counts[stem] += 1
                label = f"{stem}#{counts[stem]}"
            taken.add(label)
        used.add(label)
        labels[node] = label
    return labels


def node_key(node: Node) -> str:
    """The name of its first output, which survives simplification, quantization and editing."""
    return next((value.name for value in node.outputs if value), "")


def output_keys(top: Graph, prefix: str = "") -> dict[Node, str]:
    """What results are joined by. Bodies reuse names, so their keys start with their owner's."""
    keys = {}
    for node in top.nodes:
        key = keys[node] = prefix + node_key(node)
        for name, body in node.attributes.items() if node.subgraphs else ():
            if body in node.subgraphs:
                keys |= output_keys(body, f"{key}/{name}/")
    return keys
