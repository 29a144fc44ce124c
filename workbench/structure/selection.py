"""The one grammar behind every argument that names a part of a model."""

from __future__ import annotations

import enum
import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

from workbench.errors import InputError, UnknownNameError, ambiguous_name, unknown_name
from workbench.ir import Graph, Node, Program, Value, graph_of, ordering
from workbench.structure.layer_tree import Layer, LayerTree, layers

Item: TypeAlias = Node | Layer | Value
Name: TypeAlias = str | Item
T = TypeVar("T", bound=Item)

_ANY = "node, layer or operator type"


class Reading(enum.Enum):
    """What a name can be, in the order of trying. An argument may put its own kind first."""

    LABEL = enum.auto()
    LAYER = enum.auto()
    VALUE = enum.auto()
    ENDING = enum.auto()  # of a layer's path, with slashes or dots
    OPERATOR = enum.auto()
    PATTERN = enum.auto()


class Match(NamedTuple):
    reading: Reading
    items: Sequence[Any]


def names_in(program: Program) -> Names:
    return program.cache.get("names", lambda: Names(program))


class Names:
    """The parts of a program by name. Each index is made at its first use, and then kept."""

    labels = cached_property[Mapping[Node, str]](lambda own: own._program.labels())
    layers = cached_property[LayerTree](lambda own: layers(own._program))
    _nodes = cached_property[Mapping[str, Node]](lambda own: own._program.nodes_by_label())
    _values = cached_property[Mapping[str, list[Value]]](lambda own: own._program.values_by_name())

    def __init__(self, program: Program) -> None:
        self._program = program

    def frozen(self) -> Names:
        """With every index made, for a result that must outlive edits."""
        _ = self.labels, self.layers, self._nodes, self._values
        return self

    def lookup(self, name: object, *first: Reading, kind: str = _ANY) -> Match:
        """What the name stands for. `kind` is what an error calls it."""
        if isinstance(name, Node):
            if name not in self.labels:
                raise InputError(f"{name} is not a node of this model.")
            return Match(Reading.LABEL, [name])
        if isinstance(name, Layer):
            return Match(Reading.LAYER, [self.layers.find(name.path)])
        if isinstance(name, Value):
            is_own = name in self._values.get(name.name, ())
            return Match(Reading.VALUE, [name]) if is_own else self.lookup(name.name, Reading.VALUE)
        if not isinstance(name, str):
            raise InputError(
                f"Expected a node, or the name of a node, layer or value, not {name!r}."
            )
        for reading in (*first, *Reading) if name else ():
            if items := self._read(name, reading):
                return Match(reading, items)
        known: dict[str, Iterable[str]] = {
            "node": self._nodes,
            "layer": self.layers.by_path,
            "value": self._values,
        }
        offered = [each for noun, index in known.items() if noun in kind for each in index]
        if "operator" in kind:
            offered += [*(node.op_type for node in self.labels), *self._values]
        raise unknown_name(kind, name, dict.fromkeys(offered))

    def nodes(self, name: object, *first: Reading) -> list[Node]:
        """In running order. A value stands for its producer, or else for its readers."""
        items = self.lookup(name, *first or [Reading.OPERATOR]).items
        found = {node for item in items for node in nodes_of(item)}
        return [node for node in self.in_running_order if node in found]

    def values(self, name: object, kind: str = "value") -> list[Value]:
        """A node stands for its outputs, and a layer for those that leave it."""
        reading, items = self.lookup(name, Reading.VALUE, kind=kind)
        if reading is Reading.VALUE:
            return [items[0]]
        if reading is Reading.PATTERN and (named := fnmatch.filter(self._values, str(name))):
            return [self._values[each][0] for each in named]
        return [value for item in items for value in _results_of(item)]

    def one(self, name: object, *first: Reading, kind: str = _ANY) -> Item:
        reading, items = self.lookup(name, *first, kind=kind)
        item: Item = self._only(name, items[:1] if reading is Reading.VALUE else items)
        return item

    def node(self, name: object) -> Node:
        return self._only(name, nodes_of(self.one(name, kind="node")))

    def value(self, name: object, kind: str = "value") -> Value:
        return self._only(name, self.values(name, kind))

    def name_of(self, item: Item) -> str:
        """The name that leads back to `item`."""
        if isinstance(item, Node):
            return self.labels[item]
        return item.path if isinstance(item, Layer) else item.name

    @cached_property
    def in_running_order(self) -> list[Node]:
        main = ordering(self._program.graph).nodes
        return list(dict.fromkeys([*self.with_bodies(main), *self.labels]))

    def with_bodies(self, nodes: Sequence[Node]) -> list[Node]:
        """Each node, followed by those of the graphs that it runs."""
        found: dict[Node, None] = {}
        pending = list(reversed(nodes))
        while pending:
            if (node := pending.pop()) not in found:
                found[node], function = None, self._program.function_for(node)
                for body in reversed([function.graph] if function else node.subgraphs):
                    pending += reversed(ordering(body).nodes)
        return list(found)

    def _only(self, name: object, items: Sequence[T]) -> T:
        if not items:
            raise UnknownNameError(f"{name!r} is in the model, but stands for nothing here.")
        if len(items) > 1:
            raise ambiguous_name(name, map(self.name_of, items))
        return items[0]

    def _read(self, name: str, reading: Reading) -> Sequence[Item]:
        match reading:
            case Reading.LABEL:
                return [self._nodes[name]] if name in self._nodes else []
            case Reading.LAYER:
                return [self.layers.by_path[name]] if name in self.layers.by_path else []
            case Reading.VALUE:
                return self._values.get(name, [])
            case Reading.ENDING:
                return self.layers.ending_in(name)
            case Reading.OPERATOR:
                return [node for node in self.labels if node.op_type == name]
        return self._matching(name) if re.search(r"[*?[]", name) else []

    def _matching(self, pattern: str) -> list[Item]:
        """The outermost of what fits. Failing that, endings, weights and '/layer/Operator'."""
        fits, tree = re.compile(fnmatch.translate(pattern)).match, self.layers
        found: list[Item] = []
        covered: set[Node] = set()
        for layer in list(tree)[1:]:
            spellings = layer.path, layer.path[1:], layer.path[1:].replace("/", ".")
            if any(map(fits, spellings)) and covered.isdisjoint(nodes := layer.all_nodes()):
                found.append(layer)
                covered.update(nodes)
        for node, label in self.labels.items():
            own = label, node.op_type, *(value.name for value in node.results)
            found += [node] if node not in covered and any(map(fits, own)) else []
        return found or [
            *(each for each in list(tree)[1:] if any(map(fits, _endings(each)))),
            *(n for n in self.labels if fits(f"{tree.layer_of(n).path.rstrip('/')}/{n.op_type}")),
            *(value for name in filter(fits, self._values) for value in self._values[name]),
        ]


def _endings(layer: Layer) -> list[str]:
    parts = layer.path.split("/")
    return [mark.join(parts[start:]) for start in range(2, len(parts)) for mark in "/."]


def nodes_of(item: Item) -> list[Node]:
    if isinstance(item, Value):
        return [item.producer] if item.producer else item.consumers
    return item.all_nodes() if isinstance(item, Layer) else [item]


def _results_of(item: Item) -> list[Value]:
    if not isinstance(item, Layer):
        return item.results if isinstance(item, Node) else [item]
    inside = dict.fromkeys(node for node in item.all_nodes() if node.graph is item.graph)
    made = (value for node in inside for value in node.results)
    return [value for value in made if value.is_output or not inside.keys() >= {*value.consumers}]


def node_in(graph: Graph, name: str) -> Node:
    """See `Graph.node`. Labels are numbered across the whole model."""
    if graph.parent is None or any(node.name == name for node in graph.all_nodes()):
        return _graph_names(graph).node(name)
    if (node := node_in(graph_of(graph.parent), name)) not in graph.all_nodes():
        raise UnknownNameError(f"{node} lies outside the graph {graph.name!r}.")
    return node


def value_in(graph: Graph, name: str) -> Value:
    return _graph_names(graph).value(name)


def _graph_names(graph: Graph) -> Names:
    return graph.cache.get("names", lambda: Names(Program(graph)))


def one_or_many(names: Any) -> list[Any]:
    """For an argument that takes a name or a list of them."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
