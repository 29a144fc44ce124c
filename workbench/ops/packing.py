"""Small codes packed into words, least significant bit first."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from workbench.errors import KernelError
from workbench.ir.dtypes import DType, dtype_from_code
from workbench.ops.machinery import Family, operators_of, per_element, per_input_element
from workbench.ops.machinery.namespace import Array, HostArray, Ints, Namespace, normalize_axis
from workbench.ops.routines import choose, require_choice, require_shape
from workbench.ops.routines.gguf_blocks import FORMATS

op = operators_of(Family.MOVEMENT)


class Grouping(NamedTuple):
    """`size` codes are the digits, in base `radix`, of one number."""

    radix: int
    size: int

    @property
    def bits(self) -> int:
        return int(self.radix**self.size - 1).bit_length()

    @property
    def dtype(self) -> DType:
        """One that holds the radix and every number."""
        return np.min_scalar_type(self.radix**self.size)

    def groups(self, codes: int) -> int:
        return -(-codes // self.size)

    def words(self, codes: int, word: DType) -> int:
        return -(-self.groups(codes) * self.bits // (8 * word.itemsize))


@op("Pack", cost=per_input_element(2))
def pack(
    xp: Namespace,
    x: Array,
    *,
    axis: int,
    bits: int | None,
    group_size: int | None,
    output_type: int,
    radix: int | None,
) -> Array:
    grouping, word = _grouping(bits, radix, group_size), dtype_from_code(output_type)
    require_choice("output_type", word.name, ("uint8", "uint32"))
    axis = normalize_axis(axis, x.ndim)
    codes = xp.moveaxis(x, axis, -1)
    numbers = _join(xp, codes, grouping.radix, grouping.size, grouping.dtype)
    stream = _digits(xp, numbers, 2, grouping.bits)
    words = _join(xp, stream, 2, 8 * word.itemsize, word)
    return xp.moveaxis(words, -1, axis)


@op("Unpack", cost=per_element(2))
def unpack(
    xp: Namespace,
    x: Array,
    *,
    count: int,
    axis: int,
    bits: int | None,
    group_size: int | None,
    radix: int | None,
) -> Array:
    grouping, axis = _grouping(bits, radix, group_size), normalize_axis(axis, x.ndim)
    if count < 0 or x.shape[axis] != grouping.words(count, x.dtype):
        raise KernelError(f"cannot unpack {count} codes from {x.shape[axis]} words of {x.dtype}")
    stream = _digits(xp, xp.moveaxis(x, axis, -1), 2, 8 * x.itemsize)
    used = stream[..., : grouping.groups(count) * grouping.bits]
    numbers = _join(xp, used, 2, grouping.bits, grouping.dtype)
    codes = _digits(xp, numbers, grouping.radix, grouping.size)
    return xp.moveaxis(codes[..., :count], -1, axis)


@op("DequantizePacked", cost=per_element(2), family=Family.UNARY, host_only=True)
def dequantize_packed(
    xp: Namespace, x: HostArray, *, format: str, output_dtype: int, shape: Ints
) -> HostArray:
    layout = choose("format", format, FORMATS)
    if not shape or min(shape) < 0 or shape[-1] % layout.elements:
        raise KernelError(
            f"has shape={list(shape)}, but {format} needs rows of whole blocks of {layout.elements}"
        )
    blocks = math.prod(shape) // layout.elements
    require_shape(
        x, (blocks * layout.nbytes,), f"{blocks} blocks of {layout.nbytes} bytes, so data"
    )
    dtype = dtype_from_code(output_dtype)
    if not blocks:
        return np.empty(shape, dtype)
    xp.require_memory(shape, np.dtype(np.float32))
    return layout.decode(x.reshape(blocks, layout.nbytes)).reshape(shape).astype(dtype, copy=False)


def _grouping(bits: int | None, radix: int | None, size: int | None) -> Grouping:
    if bits is not None and radix is None and size is None and 1 <= bits <= 8:
        return Grouping(2**bits, 1)
    if (
        bits is None
        and radix
        and size
        and 2 <= radix <= 256
        and 0 < size < 63
        and radix**size < 2**63
    ):
        return Grouping(radix, size)
    raise KernelError(
        "needs either bits from 1 to 8, or a radix from 2 to 256 and a group_size "
        "with radix ** group_size below 2 ** 63"
    )


def _digits(xp: Namespace, numbers: Array, radix: int, count: int) -> Array:
    """Each number of the last axis as `count` digits, the least significant first."""
    xp.require_memory((*numbers.shape, count), np.dtype(np.uint8))
    digits = [xp.cast(numbers // radix**place % radix, np.uint8) for place in range(count)]
    return xp.stack(digits, axis=-1).reshape(*numbers.shape[:-1], numbers.shape[-1] * count)


def _join(xp: Namespace, digits: Array, radix: int, count: int, dtype: DType) -> Array:
    """The inverse of `_digits`. The last number may lack its high digits."""
    numbers = xp.zeros((*digits.shape[:-1], -(-digits.shape[-1] // count)), dtype=dtype)
    for place in range(count):
        column = digits[..., place::count]
        numbers[..., : column.shape[-1]] += xp.cast(column, dtype) * radix**place
    return numbers
