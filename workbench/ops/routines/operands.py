"""Checks and small conversions that the layers of neural networks share."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypeVar

from workbench.errors import KernelError, listing
from workbench.ir import describe
from workbench.ops.machinery import Array, HostArray, Ints, Namespace

T = TypeVar("T")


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


def choose(name: str, value: str, meanings: Mapping[str, T]) -> T:
    """What the value of a string attribute stands for."""
    require_choice(name, value, meanings)
    return meanings[value]


def require_indices(indices: HostArray, count: int, role: str) -> None:
    """For indices that cannot count from the back."""
    if (wrong := indices[(indices < 0) | (indices >= count)]).size:
        raise KernelError(f"got the {role} index {wrong[0]}, which is out of range for {count}")


def along_axis(vector: Array, axis: int, rank: int) -> Array:
    """`vector`, shaped to broadcast along one axis of a tensor. `axis` counts from the front."""
    return vector.reshape((vector.size,) + (1,) * (rank - axis - 1))


def add_channel_bias(xp: Namespace, y: Array, bias: Array | None) -> Array:
    """Add `bias` along axis 1, in place: `y` must be the kernel's own array."""
    if bias is not None:
        require_shape(bias, y.shape[1:2], "a bias")
        y += along_axis(xp.cast(bias, y.dtype), 1, y.ndim)
    return y
