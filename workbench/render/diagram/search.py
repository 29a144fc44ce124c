"""Find the nodes, layers and values of a program by name."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from workbench.analysis import Layer, layers
from workbench.errors import InputError, UnknownNameError, unknown_name
from workbench.ir import Node, Program, Value

Item: TypeAlias = Node | Layer | Value


class Hit(NamedTuple):
    item: Item
    name: str
    kind: str  # an operator's type, 'layer', 'input', 'output', 'weight' or 'tensor'


def resolve(program: Program, name: object) -> Item:
    """The node with this label, or else the layer, or else the value. Objects are accepted too."""
    if isinstance(name, Node):
        if name not in program.labels():
            raise InputError(f"{name} is not a node of this model.")
        return name
    if isinstance(name, Layer):
        return layers(program).find(name.path)
    if isinstance(name, Value) and name.graph is not None:
        return name.producer if name.producer and not name.is_output else name
    if not isinstance(name, str):
        raise InputError(f"Expected a node, or the name of a node, layer or value, not {name!r}.")
    known = program.cache.get("names", lambda: {hit.name: hit.item for hit in _all(program)[::-1]})
    if name in known:
        return known[name]
    try:
        return layers(program).find(name)
    except UnknownNameError:
        raise unknown_name("node, layer or value", name, reversed(known)) from None


def search(program: Program, query: str, limit: int = 40) -> tuple[list[Hit], int]:
    """The best hits whose name or operator holds every word of `query`, and the count of all."""
    whole, words = query.strip().casefold(), query.casefold().split()
    ranked = []
    for index, hit in enumerate(_all(program) if words else ()):
        name = hit.name.casefold()
        operator = hit.kind.casefold() if isinstance(hit.item, Node) else ""
        if all(word in name or word in operator for word in words):
            closeness = (name != whole, operator != whole, not name.endswith(whole))
            ranked.append((*closeness, not isinstance(hit.item, Layer), index, hit))
    return [entry[-1] for entry in heapq.nsmallest(limit, ranked)], len(ranked)


def name_of(program: Program, item: Item) -> str:
    """The name that `resolve` turns back into `item`."""
    if isinstance(item, Node):
        return program.labels()[item]
    return item.path if isinstance(item, Layer) else item.name


def _all(program: Program) -> list[Hit]:
    return program.cache.get("hits", lambda: list(_hits(program)))


def _hits(program: Program) -> Iterator[Hit]:
    yield from (Hit(node, label, node.op_type) for node, label in program.labels().items())
    yield from (Hit(layer, layer.path, "layer") for layer in layers(program))
    for graph in (graph for top in program.top_graphs() for graph in top.walk()):
        yield from (Hit(value, value.name, _role(value)) for value in graph.values())


def _role(value: Value) -> str:
    if value.tensor is not None:
        return "weight"
    return "input" if value.is_input else "output" if value.is_output else "tensor"
