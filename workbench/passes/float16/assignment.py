"""The type that each node and value gets, worked out before anything is rewritten."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.ir import Node, Tensor, Value, is_op
from workbench.ir.tensor import ArrayTensor
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.forms import Form, half_form
from workbench.passes.float16.narrowing import FULL, LARGEST, LARGEST_MASK, exceeds, narrowed
from workbench.passes.float16.scaling import Scaling, scaled


class Measured(NamedTuple):
    """What only runs can tell. `masks` are large only for the mask in them."""

    masks: Collection[Value] = ()
    scalings: Mapping[Node, Scaling] = {}


class Halves:
    """The float16 forms of a program's nodes and constants. Each is made once for all trials."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._forms: dict[Node, Form | None] = {}
        self._tensors: dict[tuple[Value, int], Tensor] = {}
        self._too_large: dict[Value, bool] = {}

    def form(self, node: Node) -> Form | None:
        if node not in self._forms:
            self._forms[node] = half_form(node, self.flow)
        return self._forms[node]

    def limit(self, value: Value) -> float:
        return LARGEST_MASK if value in self.flow.masks else LARGEST

    def is_stored(self, value: Value) -> bool:
        """Whether it is a constant, has a default, or is filled with a constant."""
        return (
            self.flow.is_constant(value)
            or value.tensor is not None
            or is_op(value.producer, "ConstantOfShape")
        )

    def tensor(self, value: Value, power: int = 0) -> Tensor:
        """What is stored for a value, times a power of two, in float16."""
        if (value, power) not in self._tensors:
            array = narrowed(scaled(self._stored(value), power), self.limit(value))
            self._tensors[value, power] = ArrayTensor(array)
        return self._tensors[value, power]

    def is_too_large(self, value: Value) -> bool:
        """Whether `tensor` clamps it."""
        if value not in self._too_large:
            self._too_large[value] = exceeds(self._stored(value), self.limit(value))
        return self._too_large[value]

    def _stored(self, value: Value) -> NDArray[Any]:
        if self.flow.is_constant(value):
            return self.flow.content(value)
        stored = value.producer.attributes.get("value") if value.producer else value.tensor
        return np.zeros(1, FULL) if stored is None else stored.numpy()


class Assignment:
    """Gives float16 to the nodes that are not `kept` and have such a form.

    `forms` has those nodes, and `reasons` the others that work on float32. What enters and leaves a
    subgraph stays float32, and so does the result of a product that is scaled.
    """

    def __init__(
        self, halves: Halves, kept: Mapping[Node, str], keep_io: bool, measured: Measured
    ) -> None:
        self.halves, self.flow, self.keep_io, self.kept = halves, halves.flow, keep_io, kept
        self.scalings: dict[Node, Scaling] = {}
        self.forms: dict[Node, Form] = {}
        self.reasons: dict[Node, str] = {}
        inputs = () if keep_io else self.flow.program.graph.inputs
        self.halved = set(filter(self.flow.is_full, inputs))  # but for constants
        self._measured, self._excessive = measured, set(measured.masks)
        for node in self.flow.nodes:
            self._assign(node)
        for node in self.flow.nodes:
            entering = [value for graph in node.subgraphs for value in graph.inputs]
            for value in (*entering, *node.results):
                if self._stays_wide(value) and any(
                    map(self.is_excessive, self.flow.passed_on(value))
                ):
                    self._excessive.add(value)

    def keeping(self, more: Mapping[Node, str]) -> "Assignment":
        return Assignment(self.halves, {**more, **self.kept}, self.keep_io, self._measured)

    def reads_half(self, node: Node, slot: int) -> bool:
        return node in self.forms and slot in self.forms[node].inputs

    def power(self, node: Node, slot: int) -> int:
        """The power of two by which an input is scaled."""
        return self.scalings[node].of_input(slot) if node in self.scalings else 0

    def is_excessive(self, value: Value) -> bool:
        """Whether it passes on a constant that float16 cannot hold, and so needs a clamp."""
        if not self._stays_wide(value):
            return False
        if self.halves.is_stored(value) and self.halves.is_too_large(value):
            return True
        return value in self._excessive and not self.flow.is_constant(value)

    def _stays_wide(self, value: Value) -> bool:
        return value not in self.halved and self.flow.is_float(value)

    def _assign(self, node: Node) -> None:
        flow = self.flow
        if not any(map(flow.is_full, (*node.inputs, *node.outputs))):
            return
        if all(map(flow.is_constant, node.results)):
            return  # It is converted for those who read it.
        if not any(map(flow.is_full, node.outputs)) and self.halved.isdisjoint(node.inputs):
            return  # Rounding would save nothing, and could change an index or a comparison.
        if node in self.kept:
            self.reasons[node] = self.kept[node]
        elif (form := self.halves.form(node)) is None:
            self.reasons[node] = "for want of a float16 form"
        elif node in self._measured.scalings:
            self.forms[node], self.scalings[node] = form, self._measured.scalings[node]
        else:
            self.forms[node] = form
            self.halved.update(filter(None, (node.outputs[slot] for slot in form.outputs)))
