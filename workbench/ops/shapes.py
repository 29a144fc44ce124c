"""Operators that read or change a tensor's shape and leave its elements in their order."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.machinery import Array, HostArray, Ints, Namespace, free, normalize_axis
from workbench.ops.machinery.registry import Family, Trait, operators_of
from workbench.ops.routines import normalize_axes

op = operators_of(Family.MOVEMENT)


@op("Identity", Trait.VIEW, cost=free, moves=[0])
def identity(xp: Namespace, x: Any) -> Any:
    return x


@op("Shape", Trait.READS_ONLY_SHAPES, Trait.GIVES_SIZES, cost=free)
def shape_of(xp: Namespace, x: Array, *, start: int = 0, end: int | None = None) -> HostArray:
    return np.array(x.shape[start:end], np.int64)


@op("Size", Trait.READS_ONLY_SHAPES, Trait.GIVES_SIZES, cost=free)
def size_of(xp: Namespace, x: Array) -> HostArray:
    return np.array(x.size, np.int64)


@op("Reshape", Trait.VIEW, cost=free, moves=[0])
def reshape(xp: Namespace, x: Array, *, shape: Ints, allowzero: int = 0) -> Array:
    target = shape
    if not allowzero and 0 in shape:
        if 0 in shape[x.ndim :]:
            raise _cannot_reshape(x, shape, "a 0 copies a size that the input does not have")
        target = [size or x.shape[axis] for axis, size in enumerate(shape)]
    if target and min(target) < -1:  # NumPy would read it as -1.
        raise _cannot_reshape(x, shape, "no size may be below -1")
    try:
        return x.reshape(target)
    except ValueError:
        if target.count(-1) > 1 or (-1 in target and 0 in target):
            raise _cannot_reshape(x, shape, "the size of the -1 is ambiguous") from None
        raise _cannot_reshape(x, shape, f"its {x.size:,} elements do not fit") from None


def _cannot_reshape(x: Array, shape: Ints, reason: str) -> KernelError:
    return KernelError(f"cannot reshape {describe(x)} to {list(shape)}: {reason}")


@op("Flatten", Trait.VIEW, cost=free, moves=[0])
def flatten(xp: Namespace, x: Array, *, axis: int) -> Array:
    if axis != x.ndim:
        axis = normalize_axis(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op("Squeeze", Trait.VIEW, cost=free, moves=[0])
def squeeze(xp: Namespace, x: Array, *, axes: Ints | None) -> Array:
    if axes is None:
        return x.reshape([size for size in x.shape if size != 1])
    dropped = {normalize_axis(axis, x.ndim) for axis in axes}
    for axis in dropped:
        if x.shape[axis] != 1:
            raise KernelError(f"cannot remove axis {axis} of {describe(x)}, whose size is not 1")
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@op("Unsqueeze", Trait.VIEW, cost=free, moves=[0])
def unsqueeze(xp: Namespace, x: Array, *, axes: Ints) -> Array:
    return x.reshape(_with_new_axes(x.shape, tuple(axes)))


@functools.lru_cache(maxsize=1024)
def _with_new_axes(shape: Ints, axes: Ints) -> Ints:
    sizes = list(shape)
    for axis in sorted(normalize_axes(axes, len(shape) + len(axes))):
        sizes.insert(axis, 1)
    return tuple(sizes)
