"""The vocabulary of cost rules. Each rule stands beside its kernel.

A dimension is an int or a formula, so a rule may add, multiply and floor-divide dimensions, but
not compare them. A rule's docstring is its formula in the operator table.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Size: TypeAlias = Any
"""An int, or a SymPy expression in the model's dimension names."""


class Cost(NamedTuple):
    """Multiply-accumulates, and all other operations. FLOPs are `2 * macs + other`."""

    macs: Size = 0
    other: Size = 0


class UnknownCost(Exception):
    """Raised by a rule that cannot tell; the message says why."""


@dataclass(frozen=True)
class NodeShapes:
    """What a rule may know of a node. Skipped, unknown and non-tensor operands have shape None.

    `attributes` includes the schema's defaults. `constants` has the inputs whose (small) data is
    known, by position.
    """

    inputs: Sequence[tuple[Size, ...] | None]
    outputs: Sequence[tuple[Size, ...] | None]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[int, Any] = field(default_factory=dict)
    skipped: frozenset[int] = frozenset()

    def has_input(self, index: int) -> bool:
        return index < len(self.inputs) and index not in self.skipped

    def has_output(self, index: int) -> bool:
        return index < len(self.outputs) and self.outputs[index] is not None

    def input(self, index: int = 0) -> tuple[Size, ...]:
        return _known(self.inputs, index, "input")

    def output(self, index: int = 0) -> tuple[Size, ...]:
        return _known(self.outputs, index, "output")

    def input_size(self, index: int = 0) -> Size:
        return math.prod(self.input(index))

    def output_size(self, index: int = 0) -> Size:
        return math.prod(self.output(index))


CostRule: TypeAlias = Callable[[NodeShapes], Cost | Size]
"""A bare number stands for `Cost(other=number)`."""


def _known(shapes: Sequence[tuple[Size, ...] | None], index: int, role: str) -> tuple[Size, ...]:
    shape = shapes[index] if index < len(shapes) else None
    if shape is None or any(dim is None for dim in shape):
        raise UnknownCost(f"the shape of its {role} {index} is unknown")
    return shape


def free(node: NodeShapes) -> Cost:
    """0"""
    return Cost()


def per_element(operations: int) -> CostRule:
    """So many operations for each element of the first output."""

    def rule(node: NodeShapes) -> Cost:
        return Cost(other=operations * node.output_size())

    rule.__doc__ = f"{operations} per output element"
    return rule


def per_input_element(operations: int) -> CostRule:
    """So many operations for each element of the first input."""

    def rule(node: NodeShapes) -> Cost:
        return Cost(other=operations * node.input_size())

    rule.__doc__ = f"{operations} per input element"
    return rule
