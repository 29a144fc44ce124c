"""Operators that make a tensor out of attributes and a few numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from workbench.errors import KernelError
from workbench.ir.dtypes import STRING, DType, dtype_from_code, is_integer, is_narrow_float
from workbench.ops.machinery import Family, Trait, free, operators_of, per_element
from workbench.ops.machinery.namespace import Array, Floats, HostArray, Ints, Namespace
from workbench.ops.routines import as_scalar, positions, require_one_dtype, require_rank

op = operators_of(Family.OTHER)


@op("Constant", cost=free)
def constant(
    xp: Namespace,
    *,
    value: HostArray | None,
    sparse_value: HostArray | None,
    value_float: float | None,
    value_floats: Floats | None,
    value_int: int | None,
    value_ints: Ints | None,
    value_string: str | None,
    value_strings: Sequence[str] | None,
) -> Array:
    forms = (
        (value, None),
        (sparse_value, None),
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
        (value_string, STRING),
        (value_strings, STRING),
    )
    given = [np.asarray(data, dtype) for data, dtype in forms if data is not None]
    if len(given) != 1:
        raise KernelError(f"needs exactly one value attribute, but has {len(given)}")
    return xp.asarray(given[0])


def require_creatable(xp: Namespace, shape: Ints, dtype: DType) -> None:
    """Refuse to make a tensor with a negative size, or one that cannot fit in memory."""
    if any(size < 0 for size in shape):
        raise KernelError(f"got the shape {list(shape)}, which has a negative size")
    xp.require_memory(shape, dtype)


@op("ConstantOfShape", Trait.GROWS, cost=free)
def constant_of_shape(xp: Namespace, *, input: Ints, value: HostArray | None) -> Array:
    fill = np.float32(0) if value is None else as_scalar(value, "value")[()]
    require_creatable(xp, input, fill.dtype)
    return xp.full(tuple(input), fill, fill.dtype)


@op("Range", Trait.GROWS, cost=per_element(2))
def arange(
    xp: Namespace, *, start: HostArray, limit: HostArray, delta: HostArray, stash_type: int = 1
) -> Array:
    require_one_dtype(start, limit, delta)
    dtype = start.dtype
    first = as_scalar(start, "start").item()
    end = as_scalar(limit, "limit").item()
    step = as_scalar(delta, "delta").item()
    if step == 0 or not math.isfinite((end - first) / step):
        raise KernelError(f"cannot count from {first} to {end} in steps of {step}")
    if is_integer(dtype):
        count, working = max(-((first - end) // step), 0), np.dtype(np.int64)
    else:
        count = max(math.ceil((end - first) / step), 0)
        working = dtype_from_code(stash_type) if is_narrow_float(dtype) else dtype
    xp.require_memory((count,), working)
    steps = xp.cast(xp.arange(count, dtype=np.int64), working)
    return xp.cast(steps * working.type(step) + working.type(first), dtype)


@op("EyeLike", Trait.READS_ONLY_SHAPES, Trait.GROWS, cost=free)
def eye_like(xp: Namespace, x: Array, *, dtype: int | None, k: int) -> Array:
    require_rank(x, 2, "an input")
    diagonal = positions(xp, x.shape[1], 1, 2) == positions(xp, x.shape[0], 0, 2) + k
    return xp.cast(diagonal, dtype_from_code(dtype) if dtype else x.dtype)
