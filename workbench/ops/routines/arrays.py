"""Subscripts, scalars and broadcasting, for kernels that take tensors of any shape and type."""

from __future__ import annotations

import functools
from typing import Any, cast

import ml_dtypes
import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import DType, is_float, is_narrow_float
from workbench.ops.machinery import Array, Ints, K, Namespace, in_float32, normalize_axis

MANY_ELEMENTS = 1 << 24  # A result with fewer is not worth checking against the free memory.


def on_host(x: Array) -> bool:
    """Whether the data of `x` can be read without waiting for a device."""
    return isinstance(x, np.ndarray | np.generic)


def normalize_axes(axes: Ints, rank: int) -> list[int]:
    """Distinct axes, counted from the front."""
    normalized = [normalize_axis(axis, rank) for axis in axes]
    if len(set(normalized)) < len(normalized):
        raise KernelError(f"has the axes {list(axes)}, which name one axis twice")
    return normalized


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """A subscript that applies `index` to one axis, counted from the front."""
    return (*[slice(None)] * axis, index)


def positions(xp: Namespace, size: int, axis: int, rank: int) -> Array:
    """0, 1, ..., size - 1 along one axis, ready to broadcast along the others."""
    return xp.arange(size, dtype=np.int64).reshape([size if i == axis else 1 for i in range(rank)])


def as_scalar(x: Array, role: str) -> Array:
    """The only element of `x` as a 0-d array. Exporters often write a scalar with shape [1]."""
    if x.size != 1:
        raise KernelError(f"needs a single value as its {role}, but got {describe(x)}")
    return x.reshape(())


def zeros(xp: Namespace, shape: Ints, dtype: DType) -> Array:
    """Zeros, False or empty strings."""
    return xp.full(shape, "", dtype) if dtype.kind == "O" else xp.zeros(shape, dtype)


@functools.cache
def finite_range(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value of a numeric type, as Python numbers."""
    info_of: Any = ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo
    number = float if is_float(dtype) else int
    return number(info_of(dtype).min), number(info_of(dtype).max)


def require_one_dtype(first: Array, *others: Array) -> None:
    """NumPy would promote mixed types. Object arrays pass, for they carry symbolic sizes."""
    for other in others:
        if other.dtype != first.dtype and "O" not in (first.dtype.kind, other.dtype.kind):
            raise KernelError(
                f"needs inputs of one element type, but got {describe(first)} and {describe(other)}"
            )


_broadcast_shapes = functools.lru_cache(maxsize=1024)(np.broadcast_shapes)  # It is slow.


def broadcast_shape(*operands: Array) -> tuple[int, ...]:
    try:
        return _broadcast_shapes(*[x.shape for x in operands])
    except ValueError:
        raise KernelError(f"cannot broadcast {' with '.join(map(describe, operands))}") from None


def broadcasting(kernel: K) -> K:
    """For a kernel of two inputs of one type that broadcast against each other.

    Narrow floats are computed in float32. A mismatch, or a result too large, is a `KernelError`.
    """
    widened = in_float32(kernel)

    @functools.wraps(kernel)
    def checked(xp: Namespace, a: Array, b: Array, **settings: Any) -> Array:
        dtype = a.dtype
        if dtype is not b.dtype:
            require_one_dtype(a, b)
        if a.size * b.size > MANY_ELEMENTS and a.shape != b.shape:
            xp.require_memory(broadcast_shape(a, b), dtype)
        try:
            if dtype.itemsize < 4 and is_narrow_float(dtype):
                return widened(xp, a, b, **settings)
            return kernel(xp, a, b, **settings) if settings else kernel(xp, a, b)
        except ValueError:
            broadcast_shape(a, b)  # Looking only after a failure keeps small nodes quick.
            raise

    return cast(K, checked)
