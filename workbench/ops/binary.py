"""Arithmetic, comparisons and logic on tensors that broadcast against each other."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.ir.dtypes import is_integer
from workbench.ops.machinery import Family, NodeShapes, Size, operators_of, per_element
from workbench.ops.machinery.namespace import Array, Namespace, in_float32
from workbench.ops.routines import broadcast_shape, broadcasting, require_one_dtype
from workbench.ops.routines.operands import require_choice

op = operators_of(Family.BINARY)


@op("Add", cost=per_element(1))
@broadcasting
def add(xp: Namespace, a: Array, b: Array) -> Array:
    return a + b


@op("Sub", cost=per_element(1))
@broadcasting
def subtract(xp: Namespace, a: Array, b: Array) -> Array:
    return a - b


@op("Mul", cost=per_element(1))
@broadcasting
def multiply(xp: Namespace, a: Array, b: Array) -> Array:
    return a * b


@op("Div", cost=per_element(1))
@broadcasting
def divide(xp: Namespace, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    if a.size:
        xp.check_divisor(b)
    return truncating_divide(a, b)


def truncating_divide(a: Array, b: Array) -> Array:
    """Integer division that rounds toward zero, where `//` rounds down."""
    floor = a // b
    return floor + ((floor < 0) & (floor * b != a))


@op("Mod", cost=per_element(1))
@broadcasting
def modulo(xp: Namespace, a: Array, b: Array, *, fmod: int) -> Array:
    if is_integer(a.dtype):
        if a.size:
            xp.check_divisor(b)
        # CuPy's integer `fmod` goes through float64.
        return a - truncating_divide(a, b) * b if fmod else a % b
    rest = xp.fmod(a, b)
    if fmod:
        return rest
    # CuPy's `remainder` of floats is inexact, and wrong for an infinite divisor.
    return xp.copysign(xp.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest), b)


@op("Pow", cost=per_element(1))
def power(xp: Namespace, x: Array, exponent: Array) -> Array:
    shape = broadcast_shape(x, exponent)
    xp.require_memory(shape, x.dtype)
    count = xp.known_scalar(exponent)
    base, exponent = xp.widen(x), xp.widen(exponent)
    if count in (2, 3, 4):
        y = _repeated_product(base, int(count)).reshape(shape)
    elif is_integer(base.dtype) and is_integer(exponent.dtype):
        y = _integer_power(xp, base, exponent)
    elif base.dtype == exponent.dtype:
        y = xp.power(base, exponent)
    else:
        y = xp.power(xp.cast(base, np.float64), xp.cast(exponent, np.float64))
    return xp.cast(y, x.dtype)


def _repeated_product(x: Array, count: int) -> Array:
    """A CPU multiplies dozens of times faster than it raises to a power."""
    product = x * x
    for _ in range(count - 2):
        product *= x
    return product


def _integer_power(xp: Namespace, x: Array, exponent: Array) -> Array:
    """Exact. A negative exponent gives a fraction, which truncates to 0 unless x is 1 or -1."""
    x, exponent = xp.cast(x, np.int64), xp.cast(exponent, np.int64)
    negative = exponent < 0
    y = xp.power(x, xp.where(negative, exponent & 1, exponent))
    return xp.where(negative & (xp.abs(x) != 1), np.int64(0), y)


@op("Equal", cost=per_element(1))
@broadcasting
def equal(xp: Namespace, a: Array, b: Array) -> Array:
    return a == b


@op("Less", cost=per_element(1))
@broadcasting
def less(xp: Namespace, a: Array, b: Array) -> Array:
    return a < b


@op("LessOrEqual", cost=per_element(1))
@broadcasting
def less_or_equal(xp: Namespace, a: Array, b: Array) -> Array:
    return a <= b


@op("Greater", cost=per_element(1))
@broadcasting
def greater(xp: Namespace, a: Array, b: Array) -> Array:
    return a > b


@op("GreaterOrEqual", cost=per_element(1))
@broadcasting
def greater_or_equal(xp: Namespace, a: Array, b: Array) -> Array:
    return a >= b


@op("And", cost=per_element(1))
@broadcasting
def logical_and(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.logical_and(a, b)


@op("Or", cost=per_element(1))
@broadcasting
def logical_or(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.logical_or(a, b)


@op("Xor", cost=per_element(1))
@broadcasting
def logical_xor(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.logical_xor(a, b)


@op("BitwiseAnd", cost=per_element(1))
@broadcasting
def bitwise_and(xp: Namespace, a: Array, b: Array) -> Array:
    return a & b


@op("BitwiseOr", cost=per_element(1))
@broadcasting
def bitwise_or(xp: Namespace, a: Array, b: Array) -> Array:
    return a | b


@op("BitwiseXor", cost=per_element(1))
@broadcasting
def bitwise_xor(xp: Namespace, a: Array, b: Array) -> Array:
    return a ^ b


@op("BitShift", cost=per_element(1))
@broadcasting
def bit_shift(xp: Namespace, x: Array, amount: Array, *, direction: str) -> Array:
    require_choice("direction", direction, ("LEFT", "RIGHT"))
    # C leaves a shift by the width or more undefined, so those are spelled out.
    last_bit = x.dtype.type(x.dtype.itemsize * 8 - 1)
    in_range = (amount >= 0) & (amount <= last_bit)
    amount = xp.where(in_range, amount, last_bit)
    leftward = direction == "LEFT"
    if not leftward and x.dtype.kind == "i":
        return x >> amount
    return xp.where(in_range, x << amount if leftward else x >> amount, x.dtype.type(0))


@op("Where", cost=per_element(1))
def where(xp: Namespace, condition: Array, x: Array, y: Array) -> Array:
    require_one_dtype(x, y)
    xp.require_memory(broadcast_shape(condition, x, y), x.dtype)
    return xp.where(condition, x, y)


def _fold_cost(node: NodeShapes) -> Size:
    """(inputs - 1) per output element"""
    return (len(node.inputs) - 1) * node.output_size()


def _mean_cost(node: NodeShapes) -> Size:
    """1 per input, per output element"""
    return len(node.inputs) * node.output_size()


def _fold(xp: Namespace, function: Any, operands: Sequence[Array]) -> Array:
    require_one_dtype(*operands)
    xp.require_memory(broadcast_shape(*operands), operands[0].dtype)
    return functools.reduce(function, operands)


@op("Sum", cost=_fold_cost)
@in_float32
def sum_of(xp: Namespace, *operands: Array) -> Array:
    return _fold(xp, xp.add, operands)


@op("Mean", cost=_mean_cost)
@in_float32
def mean_of(xp: Namespace, *operands: Array) -> Array:
    return _fold(xp, xp.add, operands) / len(operands)


@op("Max", cost=_fold_cost)
@in_float32
def maximum_of(xp: Namespace, *operands: Array) -> Array:
    return _fold(xp, xp.maximum, operands)


@op("Min", cost=_fold_cost)
@in_float32
def minimum_of(xp: Namespace, *operands: Array) -> Array:
    return _fold(xp, xp.minimum, operands)
