"""Conversions between element types."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import (
    STRING,
    DType,
    dtype_from_code,
    dtype_name,
    is_float,
    is_integer,
    is_narrow_float,
    stored_bits,
)
from workbench.ops.machinery import Array, HostArray, Namespace, free, per_element
from workbench.ops.machinery.registry import Family, operators_of
from workbench.ops.routines import finite_range, require_choice

op = operators_of(Family.UNARY)

_POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)
_WITHOUT_NEGATIVE_ZERO = (np.dtype(ml_dtypes.float8_e4m3fnuz), np.dtype(ml_dtypes.float8_e5m2fnuz))


@op("Cast", cost=per_element(1))
def cast(
    xp: Namespace, x: Array, *, to: int, saturate: int = 1, round_mode: str = "up", opset: int
) -> Array:
    return _converted(xp, x, dtype_from_code(to), saturate, round_mode, opset)


@op("CastLike", cost=per_element(1))
def cast_like(
    xp: Namespace, x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up", opset: int
) -> Array:
    return _converted(xp, x, like.dtype, saturate, round_mode, opset)


@op("BitCast", cost=free, family=Family.MOVEMENT)
def bit_cast(xp: Namespace, x: Array, *, to: int) -> Array:
    dtype = dtype_from_code(to)
    if STRING in (x.dtype, dtype) or stored_bits(x.dtype) != stored_bits(dtype):
        raise KernelError(f"cannot read the bits of {describe(x)} as {dtype_name(dtype)}")
    if stored_bits(dtype) < 8:  # The rest of the byte is not part of the number.
        x = xp.asarray(x.view(np.uint8) & np.uint8(2 ** stored_bits(dtype) - 1))
    return x.view(dtype)


def _converted(
    xp: Namespace, x: Array, dtype: DType, saturate: int, round_mode: str, opset: int
) -> Array:
    if x.dtype == dtype:
        return x
    if dtype == STRING:
        return _as_text(xp.to_host(xp.widen(x)))
    if x.dtype == STRING:
        x = xp.asarray(_parsed(x, dtype))
    elif _is_narrow_integer(x.dtype):
        x = xp.cast(x, np.int8)
    x = xp.widen(x)

    if _is_narrow_integer(dtype):
        # Unlike wider integers, these round to the nearest even number.
        return xp.cast(xp.rint(x) if is_float(x.dtype) else x, dtype)
    if dtype == _POWERS_OF_TWO:
        return _as_power_of_two(xp, x, saturate, round_mode)
    if not is_narrow_float(dtype) or dtype == np.float16:
        return xp.cast(x, dtype)
    x = _as_float32_for_rounding(xp, x)
    if saturate and stored_bits(dtype) == 8:
        clipped = xp.clip(x, *finite_range(dtype))
        infinity_is_nan = opset < 24 and dtype in _WITHOUT_NEGATIVE_ZERO
        x = xp.where(xp.isinf(x), x, clipped) if infinity_is_nan else clipped
    return xp.cast(x, dtype)


def _is_narrow_integer(dtype: DType) -> bool:
    return is_integer(dtype) and stored_bits(dtype) < 8


def _as_float32_for_rounding(xp: Namespace, x: Array) -> Array:
    """Rounded to odd, so that rounding again to fewer bits gives what rounding once would."""
    if x.dtype.itemsize < 4 or x.dtype == np.float32:
        return xp.cast(x, np.float32)
    exact = xp.cast(x, np.float64)
    near = xp.cast(exact, np.float32)
    toward_zero = near.view(np.uint32) - (xp.abs(near) > xp.abs(exact))
    return xp.asarray(toward_zero | (near != exact)).view(np.float32)


def _as_power_of_two(xp: Namespace, x: Array, saturate: int, round_mode: str) -> Array:
    """float8e8m0 holds a biased exponent and nothing else; 255 is NaN."""
    require_choice("round_mode", round_mode, ("up", "down", "nearest"))
    magnitude = xp.abs(xp.cast(x, np.float64))
    in_range = xp.clip(magnitude, 2.0**-127, 2.0**127)
    fraction, exponent = xp.frexp(in_range)  # The fraction is in [0.5, 1).
    if round_mode != "down":
        exponent = exponent + (fraction > 0.5 if round_mode == "up" else fraction >= 0.75)
    invalid = xp.isnan(magnitude) if saturate else magnitude != in_range
    return xp.cast(xp.where(invalid, 255, exponent + 126), np.uint8).view(_POWERS_OF_TWO)


def _as_text(x: HostArray) -> HostArray:
    spell = _spell_float if is_float(x.dtype) else lambda number: str(int(number))
    return np.array([spell(number) for number in x.flat], STRING).reshape(x.shape)


def _spell_float(number: Any) -> str:
    """The shortest plain decimal that reads back as the same number."""
    text = np.format_float_positional(number, trim="-")
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(text, text)


def _parsed(x: HostArray, dtype: DType) -> HostArray:
    """The numbers in a string tensor, in a type wide enough for a cast to `dtype`."""
    parse, wide = (_parse_integer, np.int64) if is_integer(dtype) else (float, np.float64)
    numbers = []
    for text in x.flat:
        try:
            numbers.append(parse(text))
        except (ValueError, OverflowError):
            raise KernelError(f"cannot read {text!r} as {dtype_name(dtype)}") from None
    return np.array(numbers, wide).reshape(x.shape)


def _parse_integer(text: str) -> int:
    """Wrapped into int64, which keeps every bit of a uint64 too."""
    try:
        number = int(text)
    except ValueError:
        number = int(float(text))
    return (number + 2**63) % 2**64 - 2**63
