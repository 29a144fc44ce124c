"""Functions of vectors, lane by lane. A NaN goes through each, unless it says otherwise."""

import math
from collections.abc import Callable

import numpy as np

from workbench.backends.numpy.loops import maps
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.primitives import Vector
from workbench.backends.numpy.loops.simd import (
    multiply_add,
    polynomial,
    power_of_two,
    select,
    square_root,
    with_sign,
)


def _fit(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> tuple[float, ...]:
    """The polynomial through a function's Chebyshev points, which is nearly the best one."""
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    return tuple(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


_LN2 = math.log(2)
_LN2_HEAD = round(_LN2 * 512) / 512  # It has few bits, so that its multiples are exact.
_EXP = (1.0, *_fit(lambda x: math.expm1(x) / x, -_LN2 / 2, _LN2 / 2, 5))
_EXP_IS_ZERO = -104.0

_ERF_IS_ONE = 4.0
_ERF_BELOW_ONE = _fit(lambda xx: math.erf(xx**0.5) / xx**0.5, 0, 1, 6)
_LOG_ERFC_ABOVE_ONE = _fit(lambda x: math.log(math.erfc(1 + x)), 0, _ERF_IS_ONE - 1, 8)

_TANH_BELOW_HALF = _fit(lambda xx: math.tanh(xx**0.5) / xx**0.5, 0, 0.25, 4)

_ROUNDER = 1.5 * 2**23  # Near this, float32 has only whole numbers.


@inline
def at_least(x: Vector, low: Vector) -> Vector:
    """A NaN passes in `x`, and is ignored in `low`."""
    return select(x < low, low, x)


@inline
def at_most(x: Vector, high: Vector) -> Vector:
    return select(high < x, high, x)


@inline
def exp_of_negative(x: Vector) -> Vector:
    """For x <= 0."""
    vanishes = x < _EXP_IS_ZERO  # Masked scores do, and an underflow takes a hundred cycles.
    x = select(vanishes, 0, x)
    twos = multiply_add(x, 1 / _LN2, _ROUNDER) - _ROUNDER
    rest = multiply_add(twos, _LN2_HEAD - _LN2, multiply_add(twos, -_LN2_HEAD, x))
    # Scaling in two steps reaches the denormal numbers.
    return select(vanishes, 0, polynomial(rest, _EXP) * power_of_two(twos + 64) * 2.0**-64)


# The formulas of operators. Each takes three operands, and ignores those that it has no use for.


@maps.declare("a: T", "y: T", "a: int32")
def identity(x: Vector, _: Vector, __: Vector) -> Vector:
    return x


@maps.declare("y a b: T")
def add(a: Vector, b: Vector, _: Vector) -> Vector:
    return a + b


@maps.declare("y a b: T", "a: B", "a b: B")
def subtract(a: Vector, b: Vector, _: Vector) -> Vector:
    return a - b


@maps.declare("y a b: T")
def multiply(a: Vector, b: Vector, _: Vector) -> Vector:
    return a * b


@maps.declare("y a b: T", "y: T")
def divide(a: Vector, b: Vector, _: Vector) -> Vector:
    return a / b


@maps.declare("y a: T", "y b c: T")
def scale_and_shift(x: Vector, scale: Vector, shift: Vector) -> Vector:
    return multiply_add(x, scale, shift)


@maps.declare("a: B")
def dequantize(x: Vector, scale: Vector, zero_point: Vector) -> Vector:
    return (x - zero_point) * scale


@maps.declare("y a: T")
def negative(x: Vector, _: Vector, __: Vector) -> Vector:
    return x * -1


@maps.declare("y a: T")
def reciprocal(x: Vector, _: Vector, __: Vector) -> Vector:
    return 1 / x


@maps.declare("y a: T")
def sqrt(x: Vector, _: Vector, __: Vector) -> Vector:
    return square_root(x)


@maps.declare("y: bool, a: T")
def is_nan(x: Vector, _: Vector, __: Vector) -> Vector:
    return select(x != x, 1, 0)


@maps.declare("y a: T")
def square(x: Vector, _: Vector, __: Vector) -> Vector:
    return x * x


@maps.declare("y a: T")
def cube(x: Vector, _: Vector, __: Vector) -> Vector:
    return x * x * x


@maps.declare("a: bool, y b c: T")
def where(condition: Vector, x: Vector, y: Vector) -> Vector:
    return select(condition != 0, x, y)


@maps.declare("y a: T")
def clip(x: Vector, low: Vector, high: Vector) -> Vector:
    """The bounds are not NaN."""
    return at_most(at_least(x, low), high)


@maps.declare("y a: T", "y a b: T")
def leaky_relu(x: Vector, slope: Vector, _: Vector) -> Vector:
    return select(x < 0, x * slope, x)


@maps.declare("y a: T")
def hard_sigmoid(x: Vector, slope: Vector, offset: Vector) -> Vector:
    return clip(x * slope + offset, 0, 1)


@maps.declare("y a: T")
def hard_swish(x: Vector, _: Vector, __: Vector) -> Vector:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


@maps.declare("y a: T")
def sigmoid(x: Vector, _: Vector, __: Vector) -> Vector:
    decay = exp_of_negative(with_sign(x, -1))
    return select(x < 0, decay, 1) / (1 + decay)


@maps.declare("y a: T")
def tanh(x: Vector, _: Vector, __: Vector) -> Vector:
    size = with_sign(x, 1)
    decay = exp_of_negative(-2 * size)
    near = size * polynomial(size * size, _TANH_BELOW_HALF)  # There, 1 - decay loses digits.
    return with_sign(select(size < 0.5, near, (1 - decay) / (1 + decay)), x)


@maps.declare("y a: T")
def swish(x: Vector, slope: Vector, _: Vector) -> Vector:
    return x * sigmoid(x * slope, x, x)


@maps.declare("y a: T")
def erf(x: Vector, _: Vector, __: Vector) -> Vector:
    size = at_most(with_sign(x, 1), _ERF_IS_ONE)
    near = size * polynomial(size * size, _ERF_BELOW_ONE)
    far = 1 - exp_of_negative(polynomial(size - 1, _LOG_ERFC_ABOVE_ONE))
    return with_sign(select(size < 1, near, far), x)


@maps.declare("y a: T")
def gelu(x: Vector, _: Vector, __: Vector) -> Vector:
    return 0.5 * x * (1 + erf(x * 0.5**0.5, x, x))


@maps.declare("y a: T")
def gelu_by_tanh(x: Vector, _: Vector, __: Vector) -> Vector:
    """(1 + tanh(u)) / 2 is sigmoid(2u)."""
    return x * sigmoid((8 / math.pi) ** 0.5 * x * (1 + 0.044715 * x * x), x, x)


@inline
def _quantize(x: Vector, scale: Vector, zero_point: Vector, low: int, high: int) -> Vector:
    """A byte has no NaN, so it becomes 0, as it does in NumPy."""
    whole = clip(x / scale, -1024, 1024) + _ROUNDER - _ROUNDER
    return select(whole != whole, 0, clip(whole + zero_point, low, high))


@maps.declare("y: uint8")
def quantize_to_uint8(x: Vector, scale: Vector, zero_point: Vector) -> Vector:
    return _quantize(x, scale, zero_point, 0, 255)


@maps.declare("y: int8")
def quantize_to_int8(x: Vector, scale: Vector, zero_point: Vector) -> Vector:
    return _quantize(x, scale, zero_point, -128, 127)
