"""A node's attributes, as plain immutable Python values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.ir.dtypes import dtype_code
from workbench.ir.tensor import ArrayTensor

if TYPE_CHECKING:
    from workbench.ir.node import Node


@dataclass(frozen=True, slots=True)
class AttributeRef:
    """Inside a function: whatever the call gives for the function's attribute `name`."""

    name: str


def normalize(attribute: Any) -> Any:
    """Lists become tuples, arrays tensors, and dtypes their ONNX numbers."""
    if isinstance(attribute, list | tuple | range):
        return tuple(normalize(item) for item in attribute)
    if isinstance(attribute, np.ndarray):
        return ArrayTensor(attribute)
    if isinstance(attribute, np.generic):
        attribute = attribute.item()
    if isinstance(attribute, np.dtype | type):
        return dtype_code(np.dtype(attribute))
    return int(attribute) if isinstance(attribute, bool) else attribute


def resolve_attributes(node: Node, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The node's attributes in a function's call. A reference to an absent one is left out."""
    resolved = {}
    for name, item in node._attributes.items():
        setting = arguments.get(item.name) if isinstance(item, AttributeRef) else item
        if setting is not None:
            resolved[name] = setting
    return resolved


class Attributes(MutableMapping[str, Any]):
    """The attributes that a node sets; its schema's defaults are not among them.

    Each is an int, float, str (bytes when not UTF-8), `Tensor`, `Graph` or type, a tuple of one
    of these, or an `AttributeRef`.
    """

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    def __getitem__(self, name: str) -> Any:
        return self._node._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._node._attributes)

    def __len__(self) -> int:
        return len(self._node._attributes)

    def __setitem__(self, name: str, attribute: Any) -> None:
        self._node._set_attributes({**self._node._attributes, name: normalize(attribute)})

    def __delitem__(self, name: str) -> None:
        remaining = dict(self._node._attributes)
        del remaining[name]
        self._node._set_attributes(remaining)

    def __repr__(self) -> str:
        return repr(self._node._attributes)
