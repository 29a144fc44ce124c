"""Activation functions. Each passes a NaN on, and none overflows on the way to a finite result."""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import is_integer
from workbench.ops.machinery import Array, Family, Namespace, in_float32, operators_of, per_element
from workbench.ops.routines import as_scalar, broadcasting, finite_range, require_one_dtype
from workbench.ops.routines.operands import require_broadcast, require_choice

op = operators_of(Family.UNARY)

_FLOAT32, _ZERO = np.dtype(np.float32), np.float32(0)


@op("Relu", cost=per_element(1))
def relu(xp: Namespace, x: Array) -> Array:
    if x.dtype is _FLOAT32:  # On a small array, converting a Python 0 costs more than the work.
        return xp.maximum(x, _ZERO)
    return xp.cast(xp.maximum(xp.widen(x), 0), x.dtype)


@op("LeakyRelu", cost=per_element(2))
@in_float32
def leaky_relu(xp: Namespace, x: Array, *, alpha: float) -> Array:
    if 0 < alpha <= 1:
        return xp.maximum(x, x * alpha)  # Several times faster than `where`.
    return xp.where(x < 0, x * alpha, x)


@op("PRelu", cost=per_element(2), family=Family.BINARY)
@broadcasting
def prelu(xp: Namespace, x: Array, slope: Array) -> Array:
    require_broadcast(slope, x.shape, "the slope")
    return xp.where(x < 0, x * slope, x)


@op("ThresholdedRelu", cost=per_element(1))
@in_float32
def thresholded_relu(xp: Namespace, x: Array, *, alpha: float) -> Array:
    return xp.where(x > alpha, x, x.dtype.type(0))  # As the spec says, a NaN becomes 0.


@op("Shrink", cost=per_element(3))
@in_float32
def shrink(xp: Namespace, x: Array, *, bias: float, lambd: float) -> Array:
    real = xp.cast(x, np.float64) if is_integer(x.dtype) else x
    above = xp.where(real > lambd, real - bias, real.dtype.type(0))
    return xp.cast(xp.where(real < -lambd, real + bias, above), x.dtype)


@op("Clip", cost=per_element(2))
@in_float32
def clip_by_attributes(xp: Namespace, x: Array, *, min: float, max: float) -> Array:
    return xp.clip(x, min, max)


@op("Clip", cost=per_element(2), since=11)
def clip(xp: Namespace, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    require_one_dtype(x, *[bound for bound in (low, high) if bound is not None])
    lowest, highest = finite_range(x.dtype)
    low = lowest if low is None else as_scalar(xp.widen(low), "minimum")
    high = highest if high is None else as_scalar(xp.widen(high), "maximum")
    return xp.cast(xp.clip(xp.widen(x), low, high), x.dtype)


@op("Elu", cost=per_element(4))
@in_float32
def elu(xp: Namespace, x: Array, *, alpha: float) -> Array:
    return xp.maximum(x, 0) + alpha * xp.expm1(xp.minimum(x, 0))


@op("Selu", cost=per_element(5))
@in_float32
def selu(xp: Namespace, x: Array, *, alpha: float, gamma: float) -> Array:
    return gamma * elu(xp, x, alpha=alpha)


@op("Celu", cost=per_element(5))
@in_float32
def celu(xp: Namespace, x: Array, *, alpha: float) -> Array:
    return xp.maximum(x, 0) + alpha * xp.expm1(xp.minimum(x, 0) / alpha)


@op("Sigmoid", cost=per_element(4))
@in_float32
def sigmoid(xp: Namespace, x: Array) -> Array:
    return xp.exp(xp.minimum(x, 0)) / (1 + xp.exp(-xp.abs(x)))


@op("HardSigmoid", cost=per_element(4))
@in_float32
def hard_sigmoid(xp: Namespace, x: Array, *, alpha: float, beta: float) -> Array:
    return xp.clip(x * alpha + beta, 0, 1)


@op("Swish", cost=per_element(6))
@in_float32
def swish(xp: Namespace, x: Array, *, alpha: float) -> Array:
    return x * sigmoid(xp, x if alpha == 1 else x * alpha)


@op("HardSwish", cost=per_element(5))
@in_float32
def hard_swish(xp: Namespace, x: Array) -> Array:
    return x * hard_sigmoid(xp, x, alpha=1 / 6, beta=0.5)


@op("Softplus", cost=per_element(3))
@in_float32
def softplus(xp: Namespace, x: Array) -> Array:
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))


@op("Softsign", cost=per_element(3))
@in_float32
def softsign(xp: Namespace, x: Array) -> Array:
    return x / (1 + xp.abs(x))


@op("Mish", cost=per_element(5))
@in_float32
def mish(xp: Namespace, x: Array) -> Array:
    return x * xp.tanh(softplus(xp, x))


@op("Gelu", cost=per_element(5))
@in_float32
def gelu(xp: Namespace, x: Array, *, approximate: str) -> Array:
    require_choice("approximate", approximate, ("none", "tanh"))
    if approximate == "tanh":
        curve = xp.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))
    else:
        curve = xp.erf(x * math.sqrt(0.5))
    return 0.5 * x * (1 + curve)


@op("GeGLU", cost=per_element(6), family=Family.BINARY)
@in_float32
def geglu(xp: Namespace, gate: Array, linear: Array, *, approximate: str) -> Array:
    _require_alike(gate, linear)
    return gelu(xp, gate, approximate=approximate) * linear


@op("SwiGLU", cost=per_element(7), family=Family.BINARY)
@in_float32
def swiglu(xp: Namespace, gate: Array, linear: Array, *, alpha: float) -> Array:
    _require_alike(gate, linear)
    return swish(xp, gate, alpha=alpha) * linear


def _require_alike(gate: Array, linear: Array) -> None:
    require_one_dtype(gate, linear)
    if gate.shape != linear.shape:
        raise KernelError(
            f"needs inputs of one shape, but got {describe(gate)} and {describe(linear)}"
        )
