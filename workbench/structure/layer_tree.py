"""The tree of layers, which the analyzer, explorer, debugger and profiler share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.errors import InputError, ambiguous_name, unknown_name
from workbench.ir import Function, Graph, Node, Program
from workbench.ir.pickling import Linked
from workbench.structure.roles import shape_arithmetic
from workbench.structure.scopes import Scope, common_scope, find_scopes


@dataclass(eq=False, repr=False)
class Layer(Linked):
    """A module of the original network, a body of a control node, or a function.

    Its own `nodes` all belong to `graph`, and are in running order. The outermost layer of a body
    has the control node as its `owner`; that of a function has the call, if there is only one.
    """

    name: str
    path: str
    parent: Layer | None
    graph: Graph
    owner: Node | None = None
    children: list[Layer] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    @property
    def depth(self) -> int:
        """The number of layers around this one."""
        return 0 if self.parent is None else self.parent.depth + 1

    def walk(self) -> Iterator[Layer]:
        """This layer and all below it, each before its children."""
        pending = [self]
        while pending:
            layer = pending.pop()
            yield layer
            pending += reversed(layer.children)

    def all_nodes(self) -> list[Node]:
        """The nodes of this layer and all below it, those of bodies included."""
        return [node for layer in self.walk() for node in layer.nodes]

    def __repr__(self) -> str:
        return f"<Layer {self.path!r}>"


class LayerTree:
    """Every node of a program, each in exactly one layer. The root's path is '/'."""

    def __init__(self, program: Program) -> None:
        self.root = Layer("", "/", None, program.graph)
        self.by_path = {"/": self.root}
        self._layer_of: dict[Node, Layer] = {}
        self._bodies: dict[Graph, Layer] = {program.graph: self.root}
        self._owned: dict[Node | None, list[Layer]] = {}
        self._minor = shape_arithmetic(program)
        calls = Counter(map(program.function_for, program.all_nodes()))
        self._fill(program, self.root, calls)
        for function in program.functions.values():
            if function.graph not in self._bodies:
                self._fill(program, self._add_body(self.root, function.name, function.graph), calls)

    def layer_of(self, node: Node) -> Layer:
        """The innermost layer that holds the node."""
        if node not in self._layer_of:
            raise InputError(f"{node} is not a node of this model.")
        return self._layer_of[node]

    def body_of(self, graph: Graph) -> Layer:
        """The outermost layer of a subgraph or of a function's graph."""
        return self._bodies[graph]

    def bodies_run_by(self, node: Node) -> list[Layer]:
        """The layers whose `owner` is the node."""
        return self._owned.get(node, [])

    def find(self, path: str) -> Layer:
        """The layer at '/encoder/layer.3'. Dots for slashes, or a unique ending, also do."""
        if not isinstance(path, str):
            raise InputError(f"A layer is named by a path such as '/encoder', not by {path!r}.")
        if len(found := self.ending_in(path)) > 1:
            raise ambiguous_name(path, (layer.path for layer in found))
        if not found:
            raise unknown_name("layer", path, self.by_path)
        return found[0]

    def ending_in(self, path: str) -> list[Layer]:
        """The layer with this whole path, or else those whose paths end in it."""
        if layer := self.by_path.get("/" + path.strip("/")):
            return [layer]
        dotted = "." + path.strip("/").replace("/", ".")
        found = [layer for layer in self if layer.path.replace("/", ".").endswith(dotted)]
        return [layer for layer in found if len(layer.path) == len(dotted)] or found

    def __iter__(self) -> Iterator[Layer]:
        return self.root.walk()

    def __len__(self) -> int:
        return len(self.by_path)

    def _fill(self, program: Program, top: Layer, calls: Counter[Function | None]) -> None:
        pending: list[tuple[Layer, Scope]] = [(top, ())]
        while pending:
            body, outer = pending.pop()
            made: dict[Scope, Layer] = {(): body}
            for node, scope in find_scopes(body.graph, self._minor).items():
                layer = self._descend(made, scope[len(common_scope(scope, outer)) :])
                layer.nodes.append(node)
                self._layer_of[node] = layer
                for name, graph in _bodies_of(program, node, calls):
                    if graph not in self._bodies:
                        pending.append((self._add_body(layer, name, graph, node), scope or outer))
        self._order_children(top)

    def _descend(self, made: dict[Scope, Layer], scope: Scope) -> Layer:
        if scope not in made:
            parent = self._descend(made, scope[:-1])
            made[scope] = self._add(parent, scope[-1], parent.graph)
        return made[scope]

    def _add_body(self, parent: Layer, name: str, graph: Graph, owner: Node | None = None) -> Layer:
        layer = self._bodies[graph] = self._add(parent, name, graph)
        layer.owner = owner
        self._owned.setdefault(owner, []).append(layer)
        return layer

    def _add(self, parent: Layer, name: str, graph: Graph) -> Layer:
        stem = f"{parent.path.rstrip('/')}/{name.replace('/', '.')}"
        path = stem if stem not in self.by_path else f"{stem}#{len(parent.children)}"
        layer = self.by_path[path] = Layer(path.rpartition("/")[2], path, parent, graph)
        parent.children.append(layer)
        return layer

    def _order_children(self, top: Layer) -> None:
        """Put layers in the order of their real work: tools often hoist constants to the front."""
        position = {node: index for index, node in enumerate(self._layer_of)}
        last = len(position)
        first: dict[Layer, int] = {}
        for layer in reversed(list(top.walk())):
            layer.children.sort(key=first.__getitem__)
            starts = [position[node] for node in layer.nodes if node not in self._minor]
            starts += [first[child] for child in layer.children]
            first[layer] = position[layer.owner] if layer.owner else min(starts, default=last)


def layers(program: Program) -> LayerTree:
    """The module tree, from node metadata, else '/' names, else weight names or structure."""
    return program.cache.get("layers", lambda: LayerTree(program))


def _bodies_of(
    program: Program, node: Node, calls: Counter[Function | None]
) -> list[tuple[str, Graph]]:
    """The graphs that only this node runs, each with a name for its layer."""
    function = program.function_for(node)
    if not node.subgraphs and function is None:
        return []
    stem = program.labels()[node].rpartition("/")[2] or node.op_type
    if function is not None:
        return [(stem, function.graph)] if calls[function] == 1 else []
    if len(node.subgraphs) == 1:
        return [(stem, node.subgraphs[0])]
    roles = {item: name for name, item in node.attributes.items() if isinstance(item, Graph)}
    return [(f"{stem}.{roles.get(sub, index)}", sub) for index, sub in enumerate(node.subgraphs)]
