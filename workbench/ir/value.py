"""A value: one edge of the graph, with its producer and its uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import GraphError
from workbench.ir.dtypes import DType
from workbench.ir.pickling import Linked
from workbench.ir.tensor import Tensor, as_tensor
from workbench.ir.types import Shape, TensorType, ValueType
from workbench.ir.views import SetView

if TYPE_CHECKING:
    from workbench.ir.graph import Graph
    from workbench.ir.node import Node

CAPTURED = -1
"""The slot of a use by a node whose subgraph reads the value."""


class Use(NamedTuple):
    """Input number `slot` of `node`, or `CAPTURED`."""

    node: Node
    slot: int


class Value(Linked):
    """A graph input, an initializer or a node's output. Graphs make them.

    A value is known by identity; its name is only a label. `type` is what the file or the user
    declared, which may be nothing: `Model.analyze` works out the real shapes.
    """

    __slots__ = (
        "_graph", "_name", "_output_count", "_producer", "_tensor", "_type", "_uses", "extras",
    )  # fmt: skip

    def __init__(self, graph: Graph, name: str, type: ValueType | None = None) -> None:
        self._graph: Graph | None = graph
        self._name = name
        self._type = type
        self._tensor: Tensor | None = None
        self._producer: Node | None = None
        self._uses: dict[Use, None] = {}
        self._output_count = 0
        self.extras: Any = None

    @property
    def graph(self) -> Graph | None:
        """The graph that defines the value, or None once it has been removed."""
        return self._graph

    @property
    def name(self) -> str:
        """What files, `outputs=` and the debugger call the value."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        if self._graph is not None:
            self._graph._reserve(name)
        self._edited()

    @property
    def type(self) -> ValueType | None:
        """The declared type, or None."""
        return self._type

    @type.setter
    def type(self, type: ValueType | None) -> None:
        self._type = type
        self._edited()

    @property
    def dtype(self) -> DType | None:
        """The declared element type of a tensor, or None."""
        return self._type.dtype if isinstance(self._type, TensorType) else None

    @property
    def shape(self) -> Shape | None:
        """The declared sizes of a tensor: numbers, names and None."""
        return self._type.shape if isinstance(self._type, TensorType) else None

    @property
    def tensor(self) -> Tensor | None:
        """An initializer's data. Assign an array to change the weight in this graph alone."""
        return self._tensor

    @tensor.setter
    def tensor(self, data: Any) -> None:
        if self._graph is None or self._producer is not None:
            raise GraphError(f"{self._name!r} is a node's output, so it cannot hold a weight.")
        self._tensor = as_tensor(data)
        if self._type is None or not self.is_input:
            self._type = self._tensor.type
        self._graph._initializers[self] = None
        self._edited()

    @property
    def producer(self) -> Node | None:
        """The node that defines the value. None for an input or an initializer."""
        return self._producer

    @property
    def uses(self) -> SetView[Use]:
        """Every (node, slot) of the value's own graph that reads it, oldest first."""
        return SetView(self._uses)

    @property
    def consumers(self) -> list[Node]:
        """The nodes among `uses`, each once."""
        return list(dict.fromkeys(node for node, _ in self._uses))

    @property
    def is_input(self) -> bool:
        """Whether it is an input of its graph."""
        return self._graph is not None and self in self._graph._inputs

    @property
    def is_output(self) -> bool:
        """Whether it is an output of its graph."""
        return self._output_count > 0

    @property
    def is_constant(self) -> bool:
        """True for an initializer that a run cannot override."""
        return self._tensor is not None and not self.is_input

    @property
    def is_defined(self) -> bool:
        """False for a dangling name, which nothing produces."""
        return self._producer is not None or self._tensor is not None or self.is_input

    def _edited(self) -> None:
        if self._graph is not None:
            self._graph._edited()

    def __repr__(self) -> str:
        return f"<Value {self._name!r}" + (f": {self._type}>" if self._type else ">")
