"""A program as a tree of parts: its layers, bodies, nodes, inputs and outputs."""

import re
from collections import ChainMap, Counter, deque
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from workbench.ir import Function, Graph, Node, Program, Value, ordering, required_inputs
from workbench.ir.validation import find_faults
from workbench.render.diagram import grouping
from workbench.render.diagram.constants import is_inlined
from workbench.render.diagram.parts import Kind, Link, Part
from workbench.results import Amount, Overlay
from workbench.structure import Layer, layers, nodes_of, shape_arithmetic

# Functions that each call the next one twice would otherwise unfold without end.
_MOST_REPEATED_NODES = 30_000
_DEEPEST_CALL = 24

Scope = tuple[str, ...]
Sources = ChainMap[Value, Part]


def outline(program: Program, with_shape_arithmetic: bool, most: int | None = None) -> "Outline":
    """`most` limits the boxes between the inputs and the outputs while all groups are closed."""
    key = ("outline", with_shape_arithmetic, most)
    return program.cache.get(key, lambda: Outline(program, with_shape_arithmetic, most))


class Outline:
    """Everything that a picture of the program can show. It is built in linear time."""

    def __init__(self, program: Program, with_shape_arithmetic: bool, most: int | None) -> None:
        self.program, self._version = program, program.version
        self.faults = [fault for graph in program.top_graphs() for fault in find_faults(graph)]
        self.faulty = {node for fault in self.faults for node in fault.nodes}
        self.leaves: list[Part] = []
        self.parts: dict[Node | Layer | Value, Part] = {}
        """Where each node, layer, input and output is drawn; for a function, in its first call."""
        self._labels, self._layers = program.labels(), layers(program)
        self._minor = frozenset() if with_shape_arithmetic else _dispensable(program)
        self._calls: Counter[Function] = Counter()
        self._repeated_nodes = 0
        self.root = Part(Kind.LAYER, program.name, ("root",), layer=self._layers.root)
        self._fill(self.root, program.graph, ChainMap(), ())
        grouping.regroup(self.root, self.leaves)
        if most is not None:
            grouping.coarsen(self.root, self.leaves, most)
        self.totals: WeakKeyDictionary[Overlay, dict[Part, Amount]] = WeakKeyDictionary()
        """The figure of each part, for whatever has been painted on it."""
        self.copies = Counter(self.root.nodes) if program.functions else Counter[Node]()
        """How many calls show each node of a function."""

    @property
    def is_stale(self) -> bool:
        return self._version != self.program.version

    def find(self, id: str) -> Part | None:
        return next((part for part in self.root.walk() if part.id == id), None)

    def calls(self, part: Part) -> tuple[Node, ...]:
        """The calls of functions around a part, from the outermost inwards."""
        around = [group.node for group in part.ancestors() if group.node]
        return tuple(node for node in reversed(around) if self.program.function_for(node))

    def hides(self, item: Node | Layer | None) -> bool:
        """Whether `item` would be drawn if shape arithmetic were."""
        nodes = nodes_of(item) if item else []
        return any(node in self._minor and not is_inlined(node) for node in nodes)

    def part_for(self, item: Node | Layer | Value) -> Part:
        """Where `item` is drawn. For what is hidden, the nearest place that it leads to."""
        if isinstance(item, Layer):
            while item not in self.parts and item.parent is not None:
                item = item.parent
            return self.parts.get(item, self.root)
        if isinstance(item, Value) and item not in self.parts:
            item = item.producer or item
        pending: deque[Node | Value] = deque([item])
        seen = {item}
        while pending:
            current = pending.popleft()
            if current in self.parts:
                return self.parts[current]
            following = current.results if isinstance(current, Node) else current.consumers
            pending += [after for after in following if after not in seen]
            seen.update(following)
        return self.root

    def _fill(
        self, group: Part, graph: Graph, outer: Sources, scope: Scope
    ) -> tuple[list[Part], list[Part]]:
        """Add a graph to `group`, and return the parts of its inputs and of its outputs."""
        sources, scope = outer.new_child(), (*scope, self._layers.body_of(graph).path)
        declared = required_inputs(graph)
        inputs = [
            self._port(Kind.INPUT, value, index, scope) for index, value in enumerate(declared)
        ]
        sources.update(zip(declared, inputs, strict=True))
        drawn: dict[Node, Part] = {}
        readers: list[tuple[Value | None, Part]] = []
        for node in _drawing_order(graph):
            if node in self.faulty or not (node in self._minor or is_inlined(node)):
                drawn[node] = self._node(node, sources, scope, readers)
                self.parts.setdefault(node, drawn[node])
        outputs = [self._port(Kind.OUTPUT, v, i, scope) for i, v in enumerate(graph.outputs)]
        # Linked last, because in a cycle a value is read before it is made.
        for value, reader in [*readers, *((port.value, port) for port in outputs)]:
            if value is not None and (source := sources.get(value)) is not None:
                source.links.append(Link(value, reader))
        top = self._layers.body_of(graph)
        content = self._content(top, group, drawn, scope)
        self.parts.setdefault(top, group)
        while len(content) == 1 and content[0].kind is Kind.LAYER:
            content = self._dissolve(content[0], group)
        ports = [*grouping.bundle_ports(inputs), *grouping.bundle_ports(outputs)]
        group.adopt([*content, *ports])
        return inputs, outputs

    def _content(
        self, layer: Layer, group: Part, drawn: dict[Node, Part], scope: Scope
    ) -> list[Part]:
        content = [drawn[node] for node in layer.nodes if node in drawn]
        group.hidden += [node for node in layer.nodes if node not in drawn]
        for child in layer.children:
            if child.graph is not layer.graph:
                continue
            part = Part(Kind.LAYER, child.name, (scope, "layer", child.path), layer=child)
            inside = self._content(child, part, drawn, scope)
            if len(inside) > 1:
                content.append(part.adopt(inside))
            elif inside:  # A frame around one box says nothing that a name cannot.
                only = inside[0]
                only.name = f"{child.name}/{only.name}" if only.kind is Kind.LAYER else child.name
                only.hidden += part.hidden
                content.append(part := only)
            else:
                group.hidden += part.hidden
                continue
            self.parts.setdefault(child, part)
        return content

    def _dissolve(self, wrapper: Part, group: Part) -> list[Part]:
        """Drop a layer that holds a whole graph."""
        group.hidden += wrapper.hidden
        layer = wrapper.layer
        while layer is not None and self.parts.get(layer) is wrapper:
            self.parts[layer] = group
            layer = layer.parent
        return wrapper.children

    def _node(
        self, node: Node, sources: Sources, scope: Scope, readers: list[tuple[Value | None, Part]]
    ) -> Part:
        """A node's box. One that runs graphs comes after them, and gathers their outputs."""
        label, bodies = self._labels[node], list(self._bodies(node, scope))
        box = Part(Kind.NODE, _short_name(node), (scope, "node", label), node=node)
        inputs = node.inputs
        whole = Part(Kind.BODY, box.name, (scope, "body", label), node=node) if bodies else box
        branches = []
        for name, graph in bodies:
            group = whole
            if len(bodies) > 1:
                layer = self._layers.body_of(graph)
                group = Part(Kind.LAYER, name, (scope, "layer", layer.path), layer=layer)
                branches.append(group)
            ports, results = self._fill(group, graph, sources, (*scope, label))
            if len(ports) >= len(node.inputs):
                readers += zip(node.inputs, ports, strict=False)
                inputs = ()
            for port in results:
                port.links += [Link(port.value, box)] if port.value else []
        readers += [(value, box) for value in inputs]
        sources.update(dict.fromkeys(node.results, self._placed(box)))
        if bodies:
            whole.adopt([*whole.children, *(b for b in branches if b.children), box])
        return whole

    def _bodies(self, node: Node, scope: Scope) -> Iterator[tuple[str, Graph]]:
        if node.subgraphs:
            roles = {v: name for name, v in node.attributes.items() if isinstance(v, Graph)}
            yield from ((roles.get(graph, graph.name), graph) for graph in node.subgraphs)
        elif (function := self.program.function_for(node)) and len(scope) < 2 * _DEEPEST_CALL:
            if self._calls[function]:
                self._repeated_nodes += len(function.graph.nodes)
                if self._repeated_nodes > _MOST_REPEATED_NODES:
                    return
            self._calls[function] += 1
            yield function.name, function.graph

    def _port(self, kind: Kind, value: Value, index: int, scope: Scope) -> Part:
        port = Part(kind, value.name, (scope, str(kind), index), value=value)
        self.parts.setdefault(value, port)
        return self._placed(port)

    def _placed(self, leaf: Part) -> Part:
        leaf.position = len(self.leaves)
        self.leaves.append(leaf)
        return leaf


def _drawing_order(graph: Graph) -> list[Node]:
    """The running order, but what only prepares a weight waits until that is read.

    Quantizers put all such nodes first, where they would be folded far from their readers.
    """
    places = {node: place for place, node in enumerate(ordering(graph).nodes)}
    preparing: dict[Node | None, None] = {}
    for node in places:
        are_fixed = (v.tensor is not None or v.producer in preparing for v in node.operands)
        if all(are_fixed) and not node.subgraphs:
            preparing[node] = None
    for node in filter(None, reversed(preparing)):
        readers = (places.get(reader, 0) for value in node.results for reader in value.consumers)
        places[node] = max(min(readers, default=0), places[node])
    return sorted(places, key=places.__getitem__)


def _dispensable(program: Program) -> frozenset[Node]:
    """The shape arithmetic, but for what a graph's outputs consist of."""
    minor = shape_arithmetic(program)
    graphs = program.graphs()
    pending = [value for graph in graphs for value in graph.outputs]
    needed: set[Node] = set()
    while pending:
        node = pending.pop().producer
        if node is not None and node in minor and node not in needed:
            needed.add(node)
            pending += node.operands
    return minor - needed


def _short_name(node: Node) -> str:
    """The node's own name, unless an exporter made it up from its layer and its operator."""
    if not node.name:
        return ""
    made_up = rf".*/[A-Z][^/]*|node_.*|(?i:{re.escape(node.op_type)})(_+\d+)?"
    return "" if re.fullmatch(made_up, node.name[-300:]) else node.name
