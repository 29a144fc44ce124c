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
    maker: str = ""  # the label and the operator of the node that makes a tensor


def search(program: Program, query: str, limit: int = 40) -> tuple[list[Hit], int]:
    """The best hits whose name or operator holds every word of `query`, and the count of all.

    A tensor is left out where its node is found too, since both lead to the same box.
    """
    whole, words = query.strip().casefold(), query.casefold().split()

    def holds_all(text: str) -> bool:
        return all(word in text.casefold() for word in words)

    ranked = []
    for index, hit in enumerate(all_hits(program) if words else ()):
        name = hit.name.casefold()
        operator = hit.kind.casefold() if isinstance(hit.item, Node) else ""
        if holds_all(f"{name} {operator}") and (name == whole or not holds_all(hit.maker)):
            closeness = (name != whole, operator != whole, not name.endswith(whole))
            ranked.append((*closeness, not isinstance(hit.item, Layer), index, hit))
    return [entry[-1] for entry in heapq.nsmallest(limit, ranked)], len(ranked)


def all_hits(program: Program) -> list[Hit]:
    return program.cache.get("hits", lambda: list(_hits(program)))


def _hits(program: Program) -> Iterator[Hit]:
    labels = program.labels()
    yield from (Hit(node, label, node.op_type) for node, label in labels.items())
    yield from (Hit(layer, layer.path, "layer") for layer in layers(program))
    for graph in program.graphs():
        for value in graph.values():
            node = None if value.is_output else value.producer
            maker = f"{labels[node]} {node.op_type}" if node in labels and node else ""
            yield Hit(value, value.name, _role(value), maker)


def _role(value: Value) -> str:
    if value.tensor is not None:
        return "weight"
    return "input" if value.is_input else "output" if value.is_output else "tensor"
