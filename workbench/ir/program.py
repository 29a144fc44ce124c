"""Everything in a model file: the main graph with its opsets, functions and metadata."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from workbench.ir.cache import Cache
from workbench.ir.graph import Graph
from workbench.ir.labels import unique_labels
from workbench.ir.node import Node
from workbench.ir.pickling import Linked
from workbench.ir.value import Value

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
class Program(Linked):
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
    origin: str | None = None  # the path or hub address of its file, for finding those beside it
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def version(self) -> Hashable:
        """It differs after any edit."""
        return *((graph, graph.version) for graph in self.top_graphs()), *self.opsets.items()

    @property
    def cache(self) -> Cache:
        """A place for results derived from the program, emptied by any edit of its graphs."""
        return self._cache.at(self.version)

    def top_graphs(self) -> list[Graph]:
        """The main graph, then each function's body."""
        return [self.graph, *(function.graph for function in self.functions.values())]

    def graphs(self) -> list[Graph]:
        """The top graphs, each followed by its subgraphs."""
        return [graph for top in self.top_graphs() for graph in top.walk()]

    def all_nodes(self) -> list[Node]:
        """Every node: in the main graph, in subgraphs and in functions."""
        return [node for graph in self.top_graphs() for node in graph.all_nodes()]

    def function_for(self, node: Node) -> Function | None:
        """The model-local function that `node` calls."""
        return self.functions.get((node.domain, node.op_type, node.overload))

    def opsets_of(self, graph: Graph) -> Mapping[str, int]:
        """The opsets in force in a graph: a function has imports of its own."""
        graph = graph._root()
        if graph is not self.graph:
            for function in self.functions.values():
                if function.graph is graph:
                    return {**self.opsets, **function.opsets}
        return self.opsets

    def labels(self) -> Mapping[Node, str]:
        """A stable unique label for every node: its name, unless that is empty or repeated."""
        return self.cache.get("labels", lambda: unique_labels(self.all_nodes()))

    def nodes_by_label(self) -> Mapping[str, Node]:
        return self.cache.get("nodes", lambda: {v: k for k, v in self.labels().items()})

    def values_by_name(self) -> Mapping[str, list[Value]]:
        """Branches and functions may each have a value of one name. The main graph's is first."""

        def index() -> dict[str, list[Value]]:
            named: dict[str, list[Value]] = {}
            for value in (value for graph in self.graphs() for value in graph.values()):
                named.setdefault(value.name, []).append(value)
            return named

        return self.cache.get("values", index)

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
