"""The graph: the only object that is edited in place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from workbench import hooks
from workbench.errors import GraphError, listing
from workbench.ir import printing, validation
from workbench.ir.attributes import normalize
from workbench.ir.cache import Cache
from workbench.ir.dtypes import as_dtype
from workbench.ir.node import Node, flatten
from workbench.ir.pickling import Linked
from workbench.ir.tensor import as_tensor
from workbench.ir.types import Dim, TensorType, ValueType, as_shape
from workbench.ir.value import CAPTURED, Use, Value
from workbench.ir.views import SetView


class Graph(Linked):
    """A mutable graph in which each value has one definition.

        graph = wb.Graph()
        x = graph.add_input("x", "float32", ("batch", 4))
        relu = graph.add_node("Relu", [x])
        graph.add_output(relu.outputs[0])
        wb.Model(graph).run({"x": [[-1, 0, 1, 2]]})

    Producers and uses are always true, and an edit that is refused changes nothing. Nodes may be
    added in any order: inserting one is adding it and rewiring its consumers.
    """

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self.doc = ""
        self.metadata: dict[str, str] = {}
        self.extras: Any = None
        self._nodes: dict[Node, None] = {}
        self._inputs: dict[Value, None] = {}
        self._initializers: dict[Value, None] = {}
        self._outputs: list[Value] = []
        self._captures: dict[Value, int] = {}  # outer values, with the number of uses in here
        self._parent: Node | None = None
        self._names: set[str] = set()
        self._name_counts: dict[str, int] = {}
        self._version = 0
        self._cache = Cache()

    # Reading

    @property
    def nodes(self) -> SetView[Node]:
        """The nodes in the order they were added. The graph may be edited while iterating."""
        return SetView(self._nodes)

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The inputs, with the initializers that a run may override."""
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The results, in order."""
        return tuple(self._outputs)

    @property
    def initializers(self) -> tuple[Value, ...]:
        """The values that hold a weight."""
        return tuple(self._initializers)

    @property
    def captures(self) -> tuple[Value, ...]:
        """The values of enclosing graphs that this one reads."""
        return tuple(self._captures)

    @property
    def parent(self) -> Node | None:
        """The node that holds this graph as an attribute."""
        return self._parent

    @property
    def version(self) -> int:
        """A number that grows with every edit of this graph or its subgraphs."""
        return self._version

    @property
    def cache(self) -> Cache:
        """A place for results derived from the graph, emptied by any edit."""
        return self._cache.at(self._version)

    def values(self) -> list[Value]:
        """The values defined here: inputs, initializers, then node outputs."""
        sources = {**self._inputs, **self._initializers}
        return [*sources, *(value for node in self._nodes for value in node.results)]

    def walk(self) -> Iterator[Graph]:
        """This graph, then its subgraphs at every depth."""
        pending = [self]
        while pending:
            graph = pending.pop()
            yield graph
            pending += [sub for node in reversed(graph._nodes) for sub in node._subgraphs[::-1]]

    def all_nodes(self) -> list[Node]:
        """The nodes of this graph, then those of its subgraphs."""
        return [node for graph in self.walk() for node in graph._nodes]

    def value(self, name: str) -> Value:
        """The value of that name, or the one that it stands for in `Model.select`.

        Subgraphs are searched last. An exact name takes O(n) after an edit, then O(1).
        """
        value: Value = hooks.selection().value_in(self, name)
        return value

    def node(self, name: str) -> Node:
        """The first node of that name, or the one that it stands for in `Model.select`."""
        node: Node = hooks.selection().node_in(self, name)
        return node

    # Adding

    def fresh_name(self, hint: str) -> str:
        """`hint`, numbered if a value or node of the whole model has ever been called so."""
        root, name = self._root(), hint
        while name in root._names:
            root._name_counts[hint] = root._name_counts.get(hint, 0) + 1
            name = f"{hint}_{root._name_counts[hint]}"
        root._names.add(name)
        return name

    def add_value(self, name: str, type: ValueType | None = None) -> Value:
        """Make a value that nothing defines yet. Pass it to `add_node` among `outputs` later."""
        self._reserve(_as_name(name))
        return Value(self, name, type)

    def add_input(
        self, name: str | Value, dtype: Any = None, shape: Iterable[Dim] | None = None
    ) -> Value:
        """Add an input. Each dimension is a number, a name or None.

        `dtype` may be a whole type, such as a `SequenceType`. In place of a name, give an
        initializer to let runs override it, or a value that nothing defines.
        """
        if dtype is None or isinstance(dtype, ValueType):
            type = dtype
        else:
            type = TensorType(as_dtype(dtype), None if shape is None else as_shape(shape))
        if isinstance(name, str):
            self._refuse_name_in_use(name)
        value = name if isinstance(name, Value) else self.add_value(name)
        if value._graph is not self or value._producer is not None:
            raise GraphError(f"{value.name!r} is defined elsewhere, so it cannot be an input.")
        value._type = type or value._type
        self._inputs[value] = None
        self._edited()
        return value

    def add_initializer(self, name: str, data: Any) -> Value:
        """Add a weight, copied from an array or shared with a `Tensor`."""
        tensor = as_tensor(data)
        self._refuse_name_in_use(_as_name(name))
        value = self.add_value(name)
        value.tensor = tensor
        return value

    def add_node(
        self,
        op_type: str,
        inputs: Iterable[Value | None] = (),
        *,
        name: str | None = None,
        domain: str = "",
        outputs: int | Sequence[str | Value | None] = 1,
        attributes: Mapping[str, Any] | None = None,
        **more_attributes: Any,
    ) -> Node:
        """Add a node, as in `graph.add_node("Softmax", [x], axis=-1)`.

        None skips an optional input or output. `outputs` is their number, or a list of names and
        values from `add_value`. `attributes` takes those whose names are taken here, like "name".
        """
        checked_inputs, op_type = self._checked(inputs), _as_name(op_type)
        given = {**(attributes or {}), **more_attributes}
        settings = {key: normalize(item) for key, item in given.items() if item is not None}
        outputs = self._checked_outputs(outputs)
        node = Node(self, op_type, self.fresh_name(op_type) if name is None else name, domain)
        if settings:
            node._set_attributes(settings)
        self._reserve(node.name)
        if isinstance(outputs, int):
            outputs = [self.fresh_name(f"{node.name or op_type}_out") for _ in range(outputs)]
        node._inputs = checked_inputs
        node._outputs = tuple(
            (self.add_value(output) if output else None) if isinstance(output, str) else output
            for output in outputs
        )
        for value in node.results:
            value._producer = node
        self._link_inputs(node)
        self._nodes[node] = None
        self._edited()
        return node

    def add_output(self, value: Value | None) -> None:
        """Make a value one of the graph's results."""
        self.set_outputs([*self._outputs, value])

    # Changing

    def set_outputs(self, values: Iterable[Value | None]) -> None:
        """Replace the list of the graph's results."""
        checked = self._checked(values)
        outputs = [value for value in checked if value is not None]
        if len(outputs) < len(checked):
            raise GraphError("A graph's output must be a Value, not None.")
        for values_changed, change in ((outputs, 1), (self._outputs, -1)):
            for value in values_changed:
                if value._graph is self:
                    value._output_count += change
                else:
                    self._count_capture(value, change)
        self._outputs = outputs
        self._edited()

    def replace_all_uses(
        self, old: Value, new: Value, *, keep: Iterable[Node] = (), outputs: bool = True
    ) -> None:
        """Make every reader of `old` read `new`, in subgraphs too.

        The producer of `new` and the nodes in `keep` are left alone, so that inserting a node
        after `old` takes one call. Graph outputs follow, and so get the name of `new`, unless
        `outputs` is False.
        """
        self._checked([_as_value(old), _as_value(new)])
        untouched = {new._producer, *keep}
        if old._graph is self:
            readers = old.consumers
        else:
            readers = [node for node in self._nodes if old in node.operands]
        for node in readers:
            if node in untouched:
                continue
            if old in node._inputs:
                node.inputs = [new if value is old else value for value in node._inputs]
            for subgraph in node._subgraphs:
                if old in subgraph._captures:
                    subgraph.replace_all_uses(old, new, keep=filter(None, untouched))
        if outputs and old in self._outputs:
            self.set_outputs(new if value is old else value for value in self._outputs)

    def detach_output(self, value: Value) -> None:
        """Take a value away from its producer, which gets a fresh unused output in its place.

        The value keeps its name and its uses. Define it again with `add_node(outputs=[value])`,
        `add_input(value)` or `value.tensor = ...`.
        """
        node = _as_value(value)._producer
        if node is None or value._graph is not self:
            raise GraphError(f"{value.name!r} is not the output of a node of this graph.")
        stand_in = Value(self, self.fresh_name(value.name), value._type)
        stand_in._producer, value._producer = node, None
        node._outputs = tuple(stand_in if output is value else output for output in node._outputs)
        self._edited()

    # Removing

    def remove_node(self, node: Node) -> None:
        """Remove a node whose outputs are unused, in O(its inputs and outputs)."""
        if type(node) is not Node or node._graph is not self:
            raise GraphError(f"{node!r} is not in this graph. graph.node(name) finds one that is.")
        for value in node._outputs:
            if value is not None and (value._uses or value._output_count):
                _refuse_if_used(value, f"remove {node}", ignoring=node)
        self._unlink_inputs(node)
        if node._subgraphs:
            node._release_subgraphs()
        for value in node._outputs:
            if value is not None:
                value._graph = value._producer = None
        node._graph, node._inputs = None, ()
        del self._nodes[node]
        self._edited()

    def remove_input(self, value: Value) -> None:
        """Remove an unused input. One that is also an initializer stays as a constant."""
        if _as_value(value) not in self._inputs:
            raise GraphError(f"{value.name!r} is not an input of this graph.")
        if value._tensor is None:
            _refuse_if_used(value, "remove the input")
            value._graph = None
        else:
            value._type = value._tensor.type
        del self._inputs[value]
        self._edited()

    def remove_initializer(self, value: Value) -> None:
        """Remove an unused initializer. One that is also an input stays as a required input."""
        if _as_value(value) not in self._initializers:
            raise GraphError(f"{value.name!r} is not an initializer of this graph.")
        if value not in self._inputs:
            _refuse_if_used(value, "remove the initializer")
            value._graph = None
        value._tensor = None
        del self._initializers[value]
        self._edited()

    # The whole graph

    def copy(self, twins: dict[Any, Any] | None = None) -> Graph:
        """An independent graph that shares the weights. `twins` receives {original: copy}."""
        from workbench.ir.copying import copy_graph

        return copy_graph(self, {} if twins is None else twins)

    def validate(self) -> None:
        """Raise `GraphError` for cycles, and for values that are undefined or defined twice."""
        if faults := validation.find_faults(self):
            raise GraphError(validation.summarize(faults))

    def __str__(self) -> str:
        return printing.format_graph(self)

    def __repr__(self) -> str:
        return printing.format_graph(self, node_limit=40)

    # Bookkeeping, shared with Node and Value

    def _edited(self) -> None:
        self._version += 1
        if self._parent is not None:
            self._parent._owner()._edited()

    def _root(self) -> Graph:
        return self if self._parent is None else self._parent._owner()._root()

    def _reserve(self, name: str) -> None:
        self._names.add(name)
        if self._parent is not None:
            self._root()._names.add(name)

    def _refuse_name_in_use(self, name: str) -> None:
        if name in self._names and any(value.name == name for value in self.values()):
            raise GraphError(f"The graph already has a value named {name!r}. Try fresh_name().")

    def _checked_outputs(self, given: object) -> int | list[str | Value | None]:
        if isinstance(given, Integral) and int(given) >= 0:
            return int(given)
        if isinstance(given, str):
            raise GraphError(f"Give the names of outputs as a list: outputs=[{given!r}].")
        outputs = list(given) if isinstance(given, Iterable) else None
        if outputs is None or not all(isinstance(each, str | Value | None) for each in outputs):
            raise GraphError(
                f"outputs= takes their number, or a list of names and values, not {given!r:.80}."
            )
        for output in outputs:
            if isinstance(output, Value) and (
                output._graph is not self or output.is_defined or outputs.count(output) > 1
            ):
                raise GraphError(f"{output.name!r} is already defined, so no node can produce it.")
        return outputs

    def _checked(self, values: Iterable[Value | None]) -> tuple[Value | None, ...]:
        if not isinstance(values, Iterable):
            raise GraphError(f"Expected a list of values, but got {values!r}.")
        checked = tuple(values)
        for value in checked:
            if value is not None and _as_value(value)._graph is None:
                raise GraphError(f"{value.name!r} has been removed from its graph.")
        return checked

    def _adoptable(self, attributes: Mapping[str, Any], node: Node) -> tuple[Graph, ...]:
        graphs = tuple(item for item in flatten(attributes) if isinstance(item, Graph))
        for graph in graphs:
            if (
                graph._parent not in (None, node)
                or graphs.count(graph) > 1
                or graph is self._root()
            ):
                raise GraphError(f"The graph {graph.name!r} is already in use. Pass a copy().")
        return graphs

    def _link(self, value: Value, node: Node, slot: int) -> None:
        if value._graph is self:
            value._uses[Use(node, slot)] = None
        else:
            self._count_capture(value, 1)

    def _unlink(self, value: Value, node: Node, slot: int) -> None:
        if value._graph is self:
            del value._uses[node, slot]  # type: ignore[arg-type]  # A tuple equals its Use.
        else:
            self._count_capture(value, -1)

    def _link_inputs(self, node: Node) -> None:
        for slot, value in enumerate(node._inputs):
            if value is not None:
                self._link(value, node, slot)

    def _unlink_inputs(self, node: Node) -> None:
        for slot, value in enumerate(node._inputs):
            if value is not None:
                self._unlink(value, node, slot)

    def _count_capture(self, value: Value, change: int) -> None:
        """The first capture among a node's subgraphs is that node's use, and the last ends it."""
        parent = self._parent
        before = parent is not None and parent._capture_count(value) > 0
        self._captures[value] = self._captures.get(value, 0) + change
        if not self._captures[value]:
            del self._captures[value]
        if parent is not None and before != (parent._capture_count(value) > 0):
            outer = parent._owner()
            (outer._unlink if before else outer._link)(value, parent, CAPTURED)


def _as_name(name: object) -> str:
    if not isinstance(name, str):
        raise GraphError(f"A name is a string, not {name!r:.80}.")
    return name


def _as_value(value: object) -> Value:
    if not isinstance(value, Value):
        raise GraphError(
            f"Expected a Value, but got {value!r}. "
            "Use node.outputs[0], graph.value(name) or graph.add_initializer(name, array)."
        )
    return value


def _refuse_if_used(value: Value, action: str, ignoring: Node | None = None) -> None:
    if value._output_count:
        raise GraphError(f"Cannot {action}: {value.name!r} is an output of the graph.")
    if users := [node.name or node.op_type for node in value.consumers if node is not ignoring]:
        raise GraphError(
            f"Cannot {action}: {value.name!r} is still used by {listing(users, 3)}. "
            "Remove those first, or call replace_all_uses."
        )
