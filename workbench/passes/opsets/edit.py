"""What a rule can ask about one node, and do to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from workbench.analysis.shapes.facts import NOTHING, Fact
from workbench.ir import Node, Value, constant_of, graph_of
from workbench.ir.copying import copy_node
from workbench.ir.dtypes import DType
from workbench.ir.editing import take_out
from workbench.ir.schemas import attributes_with_defaults


class ConversionError(Exception):
    """A node has no form in the next opset."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node, self.reason = node, reason


class Edit:
    """A node on its way out of `opset`. New nodes are named after it, and lie in its layer."""

    def __init__(self, node: Node, opset: int, facts: Mapping[Value, Fact]) -> None:
        self.node, self.opset, self._facts = node, opset, facts
        self._graph, self._stem = graph_of(node), node.name or node.op_type
        self.settings = attributes_with_defaults(node, {"": opset})
        """The attributes before the edit, with their defaults."""

    def refuse(self, reason: str) -> NoReturn:
        raise ConversionError(self.node, reason)

    def input(self, slot: int) -> Value | None:
        return self.node.inputs[slot] if slot < len(self.node.inputs) else None

    def fact(self, slot: int = 0) -> Fact:
        value = self.input(slot)
        if (tensor := constant_of(value)) is not None:
            return Fact(tensor.dtype, tensor.shape)
        return NOTHING if value is None else self._facts.get(value, NOTHING)

    def dtype(self, slot: int = 0) -> DType:
        dtype = self.fact(slot).dtype
        return self.refuse("the type of its input is unknown") if dtype is None else dtype

    def rank(self, slot: int = 0) -> int:
        shape = self.fact(slot).shape
        return self.refuse("the rank of its input is unknown") if shape is None else len(shape)

    def size(self, axis: int) -> int | None:
        """Of the first input."""
        size = shape[axis] if (shape := self.fact().shape) else None
        return size if isinstance(size, int) else None

    def data(self, slot: int) -> NDArray[Any] | None:
        """The content of an input that is the same in every run, be it stored or computed."""
        value = self.input(slot)
        if (tensor := constant_of(value)) is not None:
            return tensor.numpy()
        fact = self.fact(slot)
        return fact.data if fact.is_concrete and fact.gap is None else None

    def numbers(self, slot: int, name: str) -> list[Any]:
        """An input that is to become an attribute. One that is left out is empty."""
        if self.input(slot) is None:
            return []
        if (data := self.data(slot)) is None:
            self.refuse(f"its input {name!r} is not a constant. Try pin() and simplify() first")
        return list(data.ravel().tolist())

    def constant(self, data: Any, dtype: Any = None) -> Value:
        name = self._graph.fresh_name(f"{self._stem}_operand")
        return self._graph.add_initializer(name, np.asarray(data, dtype))

    def add(self, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
        """The result of a new node."""
        return self._add(op_type, inputs, 1, attributes).results[0]

    def then(self, op_type: str, *more_inputs: Value, **attributes: Any) -> None:
        """Pass the node's result through a new node, which takes over the result's name."""
        result = self.node.results[0]
        self._graph.detach_output(result)
        self.node.results[0].type = None
        self._add(op_type, [self.node.results[0], *more_inputs], [result], attributes)

    def replace(self, *results: Value | None) -> None:
        """Remove the node. What made `results` makes its outputs now, the first under its name."""
        for old, new in zip(take_out(self.node), results, strict=False):
            if old is not None and new is not None and (maker := new.producer) is not None:
                name = self.node.name if new is results[0] else maker.name
                copy_node(maker, self._graph, {}, name=name, outputs=[old])
                self._graph.replace_all_uses(new, old)
                self._graph.remove_node(maker)

    def _add(
        self, op_type: str, inputs: Sequence[Value | None], outputs: Any, attributes: dict[str, Any]
    ) -> Node:
        name = self._graph.fresh_name(f"{self._stem}_{op_type}")
        added = self._graph.add_node(
            op_type, inputs, name=name, outputs=outputs, attributes=attributes
        )
        added.metadata = dict(self.node.metadata)
        return added


Rule = Callable[[Edit], None]
Rules = dict[tuple[str, int], Rule]
"""By operator, and the version at which that changed. A rule makes a node mean the same on the
other side."""

UP: Rules = {}
DOWN: Rules = {}


def rule(rules: Rules, version: int, *op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        rules.update({(op_type, version): function for op_type in op_types})
        return function

    return register
