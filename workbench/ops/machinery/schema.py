"""What stands in for the schema of an operator that the onnx package does not define.

The kernel's signature declares the inputs and attributes, with their defaults. The rest is here.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from workbench.ir.dtypes import DType
from workbench.ops.machinery.cost import Size

Shape: TypeAlias = tuple[Size, ...]

ParameterRule: TypeAlias = Callable[[Mapping[str, Any], int, DType | None, Size], Size]
"""From the attributes and an input's slot, dtype and size: the parameters that it stands for."""


class NodeTypes(Protocol):
    """What the rules for shapes and dtypes may ask of a node. A size that is unknown is None."""

    @property
    def attributes(self) -> Mapping[str, Any]:
        """Only those that the node sets."""

    @property
    def input_count(self) -> int: ...

    def has_input(self, slot: int) -> bool: ...

    def shape(self, slot: int = 0) -> Shape:
        """An input's. If its rank is unknown, the rule ends here."""

    def dtype(self, slot: int = 0, default: str | None = None) -> DType | None:
        """An input's, or `default` if it is skipped."""

    def scalar(self, slot: int) -> Size:
        """The value of the last of the `host_inputs`."""

    def larger(self, a: Size, b: Size) -> Size: ...

    def like(self, op_type: str, *shapes: Shape, **attributes: Any) -> Shape:
        """The shape that one of ONNX's own operators gives for inputs of these shapes."""


def same_shape(node: NodeTypes) -> list[Shape]:
    return [node.shape()]


def dtype_of(slot: int, default: str | None = None) -> Callable[[NodeTypes], list[DType | None]]:
    return lambda node: [node.dtype(slot, default)]


@dataclass(frozen=True, eq=False)
class OwnSchema:
    """`shapes` and `dtypes` give those of the outputs. The last dtype holds for any after it."""

    shapes: Callable[[NodeTypes], Sequence[Shape]] = same_shape
    dtypes: Callable[[NodeTypes], Sequence[DType | None]] = field(default=dtype_of(0))
    outputs: int = 1  # how many the kernel computes
    host_inputs: Mapping[int, str] = field(default_factory=dict)  # keyword-only parameters, by slot
    only: Mapping[str, Any] = field(default_factory=dict)  # attributes handled at this value alone
    float16: bool = False  # It takes float16 in place of every float32 input.
    float32_outputs: Collection[int] = ()  # those that stay so even then
    parameters: ParameterRule | None = None  # for an operator whose weights are packed
