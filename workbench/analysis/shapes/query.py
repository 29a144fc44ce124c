"""One node with what is known of its inputs: the question that a shape rule answers."""

import functools
from collections.abc import Mapping
from typing import Any

from onnx.defs import OpSchema

from workbench.analysis.shapes.facts import Fact, Sizes
from workbench.ir import Node
from workbench.ir.schemas import attribute_defaults, find_schema, opset_of


class Undetermined(Exception):
    """Raised by a rule that lacks something it needs."""

    def __str__(self) -> str:
        return "an input that it needs is missing or unknown"


class Query:
    """Nodes that differ only in their names make equal queries, and share one answer.

    `settings` are the node's attributes, with references resolved. A skipped input is None.
    `folds` says whether the data of the outputs is wanted too.
    """

    def __init__(
        self,
        node: Node,
        opsets: Mapping[str, int],
        settings: Mapping[str, Any],
        inputs: tuple[Fact | None, ...],
        folds: bool = False,
    ) -> None:
        self.node, self.opsets, self.settings = node, opsets, settings
        self.inputs, self.folds = inputs, folds
        self.opset = opset_of(node, opsets)
        skipped = tuple([value is None for value in node.outputs])
        self._key = node.op_type, node.domain, self.opset, inputs, skipped, folds, *settings.items()
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self._key == other._key

    @property
    def schema(self) -> OpSchema | None:
        return find_schema(self.node.domain, self.node.op_type, self.opset)

    @functools.cached_property
    def attributes(self) -> Mapping[str, Any]:
        """With the schema's defaults."""
        defaults = attribute_defaults(self.node.domain, self.node.op_type, self.opset)
        return {**defaults, **self.settings}

    @property
    def operands(self) -> list[Fact]:
        return [fact for fact in self.inputs if fact is not None]

    def input(self, slot: int) -> Fact | None:
        return self.inputs[slot] if slot < len(self.inputs) else None

    def fact(self, slot: int = 0) -> Fact:
        if (fact := self.input(slot)) is None:
            raise Undetermined
        return fact

    def shape(self, slot: int = 0) -> Sizes:
        """The shape of an input whose rank is known."""
        if (shape := self.fact(slot).shape) is None:
            raise Undetermined
        return shape

    def elements(self, slot: int, attribute: str = "") -> list[Any] | None:
        """A list of settings, given as an input or an attribute, or None when it is not given.

        Each element is a number, a formula or None.
        """
        if attribute in self.attributes:
            given = self.attributes[attribute]
            return list(given) if isinstance(given, tuple) else [given]
        if (fact := self.input(slot)) is None:
            return None
        if fact.data is not None:
            return list(fact.data.ravel().tolist())
        if not fact.is_small:
            raise Undetermined
        return [None] * int(fact.size)

    def required(self, slot: int, attribute: str = "") -> list[Any]:
        if (elements := self.elements(slot, attribute)) is None:
            raise Undetermined
        return elements

    def integers(self, slot: int, attribute: str = "") -> list[int] | None:
        """Like `elements`, for settings such as axes, which only help as plain numbers."""
        elements = self.elements(slot, attribute)
        if not all(isinstance(item, int) for item in elements or ()):
            raise Undetermined
        return elements
