"""A node: one use of an operator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from workbench.errors import GraphError
from workbench.ir.attributes import Attributes
from workbench.ir.pickling import Linked
from workbench.ir.value import CAPTURED, Value

if TYPE_CHECKING:
    from workbench.ir.graph import Graph


class Node(Linked):
    """An operator with its inputs, outputs and attributes. `Graph.add_node` makes one.

    A skipped optional input or output is None. Names may be empty or repeated, as in real files.
    """

    __slots__ = (
        "_attributes", "_domain", "_graph", "_inputs", "_name", "_op_type", "_outputs",
        "_subgraphs", "doc", "extras", "metadata", "overload",
    )  # fmt: skip

    def __init__(self, graph: Graph, op_type: str, name: str, domain: str) -> None:
        self._graph: Graph | None = graph
        self._op_type = op_type
        self._name = name
        self._domain = "" if domain == "ai.onnx" else domain
        self._inputs: tuple[Value | None, ...] = ()
        self._outputs: tuple[Value | None, ...] = ()
        self._attributes: dict[str, Any] = {}
        self._subgraphs: tuple[Graph, ...] = ()
        self.overload = ""
        self.doc = ""
        self.metadata: dict[str, str] = {}
        self.extras: Any = None

    @property
    def graph(self) -> Graph | None:
        """The graph that holds the node, or None once it has been removed."""
        return self._graph

    @property
    def name(self) -> str:
        """A label for people, which may be empty or repeated."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._owner()._edited()
        self._name = name

    @property
    def op_type(self) -> str:
        """The operator, such as "MatMul". Assign to it to swap the operator."""
        return self._op_type

    @op_type.setter
    def op_type(self, op_type: str) -> None:
        self._owner()._edited()
        self._op_type = op_type

    @property
    def domain(self) -> str:
        """The operator's domain; ONNX's own is ''."""
        return self._domain

    @domain.setter
    def domain(self, domain: str) -> None:
        self._owner()._edited()
        self._domain = "" if domain == "ai.onnx" else domain

    @property
    def inputs(self) -> tuple[Value | None, ...]:
        """Assign a new sequence to rewire them all, or use `set_input` for one."""
        return self._inputs

    @inputs.setter
    def inputs(self, inputs: Iterable[Value | None]) -> None:
        graph = self._owner()
        new_inputs = graph._checked(inputs)
        graph._unlink_inputs(self)
        self._inputs = new_inputs
        graph._link_inputs(self)
        graph._edited()

    def set_input(self, slot: int, value: Value | None) -> None:
        """Rewire one input."""
        graph = self._owner()
        if not 0 <= slot < len(self._inputs):
            raise GraphError(f"{self} has {len(self._inputs)} inputs, so it has no input {slot}.")
        graph._checked([value])
        if (old := self._inputs[slot]) is not None:
            graph._unlink(old, self, slot)
        if value is not None:
            graph._link(value, self, slot)
        self._inputs = (*self._inputs[:slot], value, *self._inputs[slot + 1 :])
        graph._edited()

    @property
    def outputs(self) -> tuple[Value | None, ...]:
        """The values that the node defines, with None for each that is skipped."""
        return self._outputs

    @property
    def results(self) -> list[Value]:
        """The outputs that are not skipped."""
        return [value for value in self._outputs if value is not None]

    @property
    def attributes(self) -> Attributes:
        """A dictionary that may be edited."""
        return Attributes(self)

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        """The graphs among its attributes, such as the branches of an If."""
        return self._subgraphs

    @property
    def captures(self) -> list[Value]:
        """The outer values that the node's subgraphs read, at any depth."""
        return list(dict.fromkeys(value for sub in self._subgraphs for value in sub._captures))

    @property
    def operands(self) -> list[Value]:
        """Everything the node reads: its inputs that are not skipped, then its captures."""
        present = [value for value in self._inputs if value is not None]
        return present + self.captures if self._subgraphs else present

    def _owner(self) -> Graph:
        if self._graph is None:
            raise GraphError(f"{self} has been removed from its graph.")
        return self._graph

    def _set_attributes(self, attributes: dict[str, Any]) -> None:
        graph = self._owner()
        subgraphs = graph._adoptable(attributes, self)
        self._release_subgraphs()
        self._attributes, self._subgraphs = attributes, subgraphs
        for subgraph in subgraphs:
            subgraph._parent = self
            graph._root()._names.update(subgraph._names)
        for value in self.captures:
            graph._link(value, self, CAPTURED)
        graph._edited()

    def _release_subgraphs(self) -> None:
        graph = self._owner()
        for value in self.captures:
            graph._unlink(value, self, CAPTURED)
        for subgraph in self._subgraphs:
            subgraph._parent = None
        self._subgraphs = ()

    def _capture_count(self, value: Value) -> int:
        return sum(value in subgraph._captures for subgraph in self._subgraphs)

    def __str__(self) -> str:
        """The node in a message: "MatMul 'dense'", or by its output when it has no name."""
        if self._name:
            return f"{self._op_type} {self._name!r}"
        results = self.results
        return f"{self._op_type} -> {results[0].name!r}" if results else self._op_type

    def __repr__(self) -> str:
        return f"<Node {self}>"


def flatten(attributes: Mapping[str, Any]) -> list[Any]:
    """Every attribute value, with tuples unpacked."""
    return [
        item
        for attribute in attributes.values()
        for item in (attribute if isinstance(attribute, tuple) else (attribute,))
    ]
