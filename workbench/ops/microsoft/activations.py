"""The forms of Gelu, and the activations that are fused into a product."""

from __future__ import annotations

from collections.abc import Callable

from workbench.ops import activations
from workbench.ops.machinery import Family, per_element
from workbench.ops.machinery.namespace import Array, Floats, Namespace, in_float32
from workbench.ops.machinery.schema import OwnSchema
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.routines import choose, require_shape

op = microsoft_operators_of(Family.UNARY)

_ELEMENTWISE = OwnSchema(float16=True)


@op("Gelu", cost=per_element(5), schema=_ELEMENTWISE)
def gelu(xp: Namespace, x: Array) -> Array:
    return activations.gelu(xp, x, approximate="none")


@op("BiasGelu", cost=per_element(6), schema=_ELEMENTWISE)
@in_float32
def bias_gelu(xp: Namespace, x: Array, bias: Array) -> Array:
    return activations.gelu(xp, biased(x, bias), approximate="none")


@op("FastGelu", cost=per_element(9), schema=_ELEMENTWISE)
@in_float32
def fast_gelu(xp: Namespace, x: Array, bias: Array | None = None) -> Array:
    return activations.gelu(xp, biased(x, bias), approximate="tanh")


@op("QuickGelu", cost=per_element(5), schema=_ELEMENTWISE)
def quick_gelu(xp: Namespace, x: Array, *, alpha: float = 1.702) -> Array:
    return activations.swish(xp, x, alpha=alpha)


def biased(x: Array, bias: Array | None) -> Array:
    """`x` plus a bias along its last axis."""
    require_shape(bias, x.shape[-1:], "a bias")
    return x if bias is None else x + bias


def activated(xp: Namespace, x: Array, activation: str, parameters: Floats) -> Array:
    """`x` after the operator of that name, whose attributes are `parameters` in order."""
    first, second = (*parameters, 0.0, 0.0)[:2]
    meanings: dict[str, Callable[[], Array]] = {
        "": lambda: x,
        "Clip": lambda: xp.clip(x, first, second),
        "HardSigmoid": lambda: activations.hard_sigmoid(xp, x, alpha=first, beta=second),
        "LeakyRelu": lambda: activations.leaky_relu(xp, x, alpha=first),
        "Relu": lambda: activations.relu(xp, x),
        "Sigmoid": lambda: activations.sigmoid(xp, x),
        "Tanh": lambda: xp.tanh(x),
    }
    return choose("activation", activation, meanings)()
