"""Checks and small conversions that the layers of neural networks share."""

from __future__ import annotations

from collections.abc import Collection

from workbench.errors import KernelError, listing
from workbench.ir.types import TensorType
from workbench.ops.namespace import Array, Ints, Namespace


def describe(x: Array) -> str:
    """'float32[2,3]', for a message."""
    return str(TensorType(x.dtype, tuple(x.shape)))


def require_rank(x: Array, rank: int, role: str, *, or_more: bool = False) -> None:
    if x.ndim < rank or (x.ndim > rank and not or_more):
        wanted = f"at least {rank}" if or_more else rank
        raise KernelError(f"needs {role} of rank {wanted}, but got {describe(x)}")


def require_shape(x: Array | None, shape: Ints, role: str) -> None:
    """An operand that was left out passes."""
    if x is not None and tuple(x.shape) != tuple(shape):
        raise KernelError(f"needs {role} of shape {list(shape)}, but got {describe(x)}")


def require_broadcast(x: Array | None, shape: Ints, role: str) -> None:
    """`x` must stretch to `shape` without making it larger. An operand that was left out passes."""
    if x is None:
        return
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise KernelError(f"cannot broadcast {role}, {describe(x)}, to the shape {list(shape)}")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise KernelError(f"has {name}={value!r}, but takes only {listing(choices, 20)}")


def along_axis(vector: Array, axis: int, rank: int) -> Array:
    """`vector`, shaped to broadcast along one axis of a tensor. `axis` counts from the front."""
    return vector.reshape((vector.size,) + (1,) * (rank - axis - 1))


def add_channel_bias(xp: Namespace, y: Array, bias: Array | None) -> Array:
    """Add `bias` along axis 1, in place: `y` must be the kernel's own array."""
    if bias is not None:
        require_shape(bias, y.shape[1:2], "a bias")
        y += along_axis(xp.cast(bias, y.dtype), 1, y.ndim)
    return y
