"""The types of values. All are immutable."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

from workbench.errors import InputError
from workbench.ir.dtypes import DType, dtype_name
from workbench.ir.sequences import Listed

Dim: TypeAlias = int | str | None
"""A size that is static, symbolic or unknown."""

Shape: TypeAlias = tuple[Dim, ...]


@dataclass(frozen=True, slots=True)
class TensorType:
    """A tensor. `shape` is None when even the rank is unknown."""

    dtype: DType | None
    shape: Shape | None = None
    sparse: bool = False

    def __str__(self) -> str:
        return dtype_name(self.dtype) + format_shape(self.shape)


@dataclass(frozen=True, slots=True)
class SequenceType:
    """A list of values, which is a Python list at run time."""

    element: ValueType | None

    def __str__(self) -> str:
        return f"sequence<{self.element or '?'}>"


@dataclass(frozen=True, slots=True)
class OptionalType:
    """A value that may be absent. At run time it is the value itself, or None."""

    element: ValueType | None

    def __str__(self) -> str:
        return f"optional<{self.element or '?'}>"


@dataclass(frozen=True, slots=True)
class MapType:
    """A dictionary, as the classifiers of `ai.onnx.ml` give."""

    key: DType | None
    value: ValueType | None

    def __str__(self) -> str:
        return f"map<{dtype_name(self.key)}, {self.value or '?'}>"


@dataclass(frozen=True, slots=True)
class OpaqueType:
    """A type that only its own domain understands."""

    domain: str
    name: str

    def __str__(self) -> str:
        return f"opaque<{self.domain}.{self.name}>"


ValueType: TypeAlias = TensorType | SequenceType | OptionalType | MapType | OpaqueType


def as_shape(sizes: Any) -> Shape:
    """A shape that a user wrote."""
    is_listed = isinstance(sizes, Iterable) and not isinstance(sizes, str)
    dims = [int(dim) if isinstance(dim, Integral) else dim for dim in sizes] if is_listed else []
    if not is_listed or not all(isinstance(dim, int | str | None) for dim in dims):
        raise InputError(
            f"{sizes!r} is not a shape. Give a tuple of whole numbers, names and None."
        )
    return tuple(dims)


def format_shape(shape: Iterable[object] | None) -> str:
    if shape is None:
        return "[...]"
    return "[" + ",".join("?" if dim is None else str(dim) for dim in shape) + "]"


def type_of(data: Any) -> ValueType:
    """The type of a run-time value: an array, a list, a dict or None."""
    if data is None:
        return OptionalType(None)
    if isinstance(data, Listed):
        element = type_of(data[0]) if data else None
        return SequenceType(
            TensorType(element.dtype) if isinstance(element, TensorType) else element
        )
    if isinstance(data, dict):
        return MapType(None, None)
    return TensorType(data.dtype, tuple(data.shape))


def describe(data: Any) -> str:
    """A run-time value's type in a message, such as 'float32[1,128]'."""
    return "nothing" if data is None else str(type_of(data))


def static_shape(type: ValueType | None) -> tuple[int, ...] | None:
    """The shape of a tensor type, if every size in it is a number."""
    if not isinstance(type, TensorType) or type.shape is None:
        return None
    sizes = tuple(dim for dim in type.shape if isinstance(dim, int))
    return sizes if len(sizes) == len(type.shape) else None


def static_bytes(type: ValueType | None) -> int | None:
    """The bytes of such a tensor in memory."""
    shape, dtype = static_shape(type), getattr(type, "dtype", None)
    return None if shape is None or dtype is None else math.prod(shape) * dtype.itemsize
