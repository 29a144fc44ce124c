"""Everything in a model file: the main graph with its opsets, functions and metadata."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from workbench.errors import unknown_name
from workbench.ir.cache import Cache
from workbench.ir.graph import Graph
from workbench.ir.node import Node

DEFAULT_OPSET = 21
"""The opset of a graph built by hand. It is fixed, so that such a graph keeps its meaning."""

FunctionKey: TypeAlias = tuple[str, str, str]


@dataclass(eq=False)
class Function:
    """A model-local operator. `attributes` maps each name to its default, or to None."""

    name: str
    domain: str
    graph: Graph
    opsets: dict[str, int]
    attributes: dict[str, Any] = field(default_factory=dict)
    overload: str = ""
    extras: Any = None

    @property
    def key(self) -> FunctionKey:
        return self.domain, self.name, self.overload


@dataclass(eq=False)
class Program:
    """What `Model` wraps, and what every layer below it works on.

    `opsets` maps a domain ('' is ONNX's own) to its version. `extras`, here and on graphs, nodes
    and values, belongs to `workbench.io`: it carries the fields that the IR does not model, is
    never edited, and is shared by copies.
    """

    graph: Graph
    opsets: dict[str, int] = field(default_factory=lambda: {"": DEFAULT_OPSET})
    functions: dict[FunctionKey, Function] = field(default_factory=dict)
    name: str = "model"
    ir_version: int | None = None
    producer: str = ""
    doc: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    extras: Any = None
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def cache(self) -> Cache:
        """A place for results derived from the program, emptied by any edit of its graphs."""
        versions = [(graph, graph.version) for graph in self.top_graphs()]
        return self._cache.at((*versions, *self.opsets.items()))

    def top_graphs(self) -> list[Graph]:
        """The main graph, then each function's body."""
        return [self.graph, *(function.graph for function in self.functions.values())]

    def all_nodes(self) -> list[Node]:
        """Every node: in the main graph, in subgraphs and in functions."""
        return [node for graph in self.top_graphs() for node in graph.all_nodes()]

    def function_for(self, node: Node) -> Function | None:
        """The model-local function that `node` calls."""
        return self.functions.get((node.domain, node.op_type, node.overload))

    def opsets_of(self, graph: Graph) -> Mapping[str, int]:
        """The opsets in force in a graph: a function has imports of its own."""
        while graph.parent is not None and graph.parent.graph is not None:
            graph = graph.parent.graph
        if graph is not self.graph:
            for function in self.functions.values():
                if function.graph is graph:
                    return {**self.opsets, **function.opsets}
        return self.opsets

    def labels(self) -> Mapping[Node, str]:
        """A stable unique label for every node: its name, unless that is empty or repeated."""
        return self.cache.get("labels", lambda: _unique_labels(self.all_nodes()))

    def node(self, label: str) -> Node:
        """The node with this label."""
        nodes = self.cache.get("nodes", lambda: {v: k for k, v in self.labels().items()})
        if label not in nodes:
            raise unknown_name("node", label, nodes)
        return nodes[label]

    def copy(self, twins: dict[Any, Any] | None = None) -> Program:
        """An independent program that shares the weights. `twins` receives {original: copy}."""
        functions = {
            key: dataclasses.replace(
                function,
                graph=function.graph.copy(twins),
                opsets=dict(function.opsets),
                attributes=dict(function.attributes),
            )
            for key, function in self.functions.items()
        }
        return dataclasses.replace(
            self,
            graph=self.graph.copy(twins),
            opsets=dict(self.opsets),
            functions=functions,
            metadata=dict(self.metadata),
        )


def _unique_labels(nodes: list[Node]) -> dict[Node, str]:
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
