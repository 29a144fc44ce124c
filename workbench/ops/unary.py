"""Mathematical and logical functions of one tensor, element by element."""

from __future__ import annotations

import numpy as np

from workbench.ir.dtypes import is_integer
from workbench.ops.machinery import Array, Family, Namespace, in_float32, operators_of, per_element

op = operators_of(Family.UNARY)


@op("Abs", cost=per_element(1))
@in_float32
def absolute(xp: Namespace, x: Array) -> Array:
    return xp.abs(x)


@op("Neg", cost=per_element(1))
@in_float32
def negative(xp: Namespace, x: Array) -> Array:
    return xp.negative(x)


@op("Reciprocal", cost=per_element(1))
@in_float32
def reciprocal(xp: Namespace, x: Array) -> Array:
    return xp.reciprocal(x)


@op("Floor", cost=per_element(1))
@in_float32
def floor(xp: Namespace, x: Array) -> Array:
    return xp.floor(x)


@op("Ceil", cost=per_element(1))
@in_float32
def ceil(xp: Namespace, x: Array) -> Array:
    return xp.ceil(x)


@op("Round", cost=per_element(1))
@in_float32
def round_half_to_even(xp: Namespace, x: Array) -> Array:
    return xp.rint(x)


@op("Sqrt", cost=per_element(1))
@in_float32
def sqrt(xp: Namespace, x: Array) -> Array:
    return xp.sqrt(x)


@op("Exp", cost=per_element(1))
@in_float32
def exp(xp: Namespace, x: Array) -> Array:
    return xp.exp(x)


@op("Expm1", cost=per_element(1))
@in_float32
def expm1(xp: Namespace, x: Array) -> Array:
    return xp.expm1(x)


@op("Log", cost=per_element(1))
@in_float32
def log(xp: Namespace, x: Array) -> Array:
    return xp.log(x)


@op("Log1p", cost=per_element(1))
@in_float32
def log1p(xp: Namespace, x: Array) -> Array:
    return xp.log1p(x)


@op("Sin", cost=per_element(1))
@in_float32
def sin(xp: Namespace, x: Array) -> Array:
    return xp.sin(x)


@op("Cos", cost=per_element(1))
@in_float32
def cos(xp: Namespace, x: Array) -> Array:
    return xp.cos(x)


@op("Tan", cost=per_element(1))
@in_float32
def tan(xp: Namespace, x: Array) -> Array:
    return xp.tan(x)


@op("Asin", cost=per_element(1))
@in_float32
def asin(xp: Namespace, x: Array) -> Array:
    return xp.arcsin(x)


@op("Acos", cost=per_element(1))
@in_float32
def acos(xp: Namespace, x: Array) -> Array:
    return xp.arccos(x)


@op("Atan", cost=per_element(1))
@in_float32
def atan(xp: Namespace, x: Array) -> Array:
    return xp.arctan(x)


@op("Sinh", cost=per_element(1))
@in_float32
def sinh(xp: Namespace, x: Array) -> Array:
    return xp.sinh(x)


@op("Cosh", cost=per_element(1))
@in_float32
def cosh(xp: Namespace, x: Array) -> Array:
    return xp.cosh(x)


@op("Tanh", cost=per_element(1))
@in_float32
def tanh(xp: Namespace, x: Array) -> Array:
    return xp.tanh(x)


@op("Asinh", cost=per_element(1))
@in_float32
def asinh(xp: Namespace, x: Array) -> Array:
    return xp.arcsinh(x)


@op("Acosh", cost=per_element(1))
@in_float32
def acosh(xp: Namespace, x: Array) -> Array:
    return xp.arccosh(x)


@op("Atanh", cost=per_element(1))
@in_float32
def atanh(xp: Namespace, x: Array) -> Array:
    return xp.arctanh(x)


@op("Erf", cost=per_element(1))
@in_float32
def erf(xp: Namespace, x: Array) -> Array:
    if is_integer(x.dtype):
        return xp.cast(xp.erf(xp.cast(x, np.float64)), x.dtype)
    return xp.erf(x)


@op("Sign", cost=per_element(1))
@in_float32
def sign(xp: Namespace, x: Array) -> Array:
    return xp.sign(x)


@op("IsNaN", cost=per_element(1))
@in_float32
def is_nan(xp: Namespace, x: Array) -> Array:
    return xp.isnan(x)


@op("IsInf", cost=per_element(1))
@in_float32
def is_inf(xp: Namespace, x: Array, *, detect_negative: int, detect_positive: int) -> Array:
    if detect_negative and detect_positive:
        return xp.isinf(x)
    if detect_negative or detect_positive:
        return x == (np.inf if detect_positive else -np.inf)
    return xp.zeros(x.shape, np.bool_)


@op("Not", cost=per_element(1))
def logical_not(xp: Namespace, x: Array) -> Array:
    return xp.logical_not(x)


@op("BitwiseNot", cost=per_element(1))
def bitwise_not(xp: Namespace, x: Array) -> Array:
    return xp.invert(x)
