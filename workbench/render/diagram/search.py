"""The search field: nodes, layers and values whose names hold some words."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from workbench.ir import Node, Program, Value
from workbench.structure import Item, Layer, layers


class Hit(NamedTuple):
    item: Item
    name: str
    kind: str  # an operator's type, 'layer', 'input', 'output', 'weight' or 'tensor'
    maker: str = ""  # the label, the operator and the layer of the node that makes a tensor
    layer: str = ""  # that of a node whose name does not tell it


def search(program: Program, query: str, limit: int = 40) -> tuple[list[Hit], int]:
    """The best hits whose name, operator or layer holds all words of `query`, and their count.

    A tensor is left out where its node is found too, since both lead to the same box.
    """
    whole, words = query.strip().casefold(), query.casefold().split()

    def holds_all(text: str) -> bool:
        return all(word in text.casefold() for word in words)

    ranked = []
    for index, hit in enumerate(all_hits(program) if words else ()):
        name = hit.name.casefold()
        operator = hit.kind.casefold() if isinstance(hit.item, Node) else ""
        if holds_all(f"{name} {operator} {hit.layer}") and (
            name == whole or not holds_all(hit.maker)
        ):
            closeness = (name != whole, operator != whole, not name.endswith(whole))
            ranked.append((*closeness, not isinstance(hit.item, Layer), index, hit))
    return [entry[-1] for entry in heapq.nsmallest(limit, ranked)], len(ranked)


def all_hits(program: Program) -> list[Hit]:
    return program.cache.get("hits", lambda: list(_hits(program)))


def _hits(program: Program) -> Iterator[Hit]:
    tree, nodes = layers(program), {}
    for node, label in program.labels().items():
        path = tree.layer_of(node).path
        nodes[node] = Hit(node, label, node.op_type, layer="" if "/" in label else path.rstrip("/"))
    yield from nodes.values()
    yield from (Hit(layer, layer.path, "layer") for layer in tree)
    for graph in program.graphs():
        for value in graph.values():
            hit = nodes.get(value.producer) if value.producer and not value.is_output else None
            maker = f"{hit.name} {hit.kind} {hit.layer}" if hit else ""
            yield Hit(value, value.name, _role(value), maker)


def _role(value: Value) -> str:
    if value.tensor is not None:
        return "weight"
    return "input" if value.is_input else "output" if value.is_output else "tensor"
