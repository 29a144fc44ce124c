"""Arithmetic and activations, each in one pass on all threads."""

import math
from typing import Any

import numpy as np

from workbench.backends.numpy.kernels.table import are_floats, by_value, number, plans
from workbench.backends.numpy.layout import FLOAT32, INT32, Layout
from workbench.backends.numpy.loops import formulas, maps
from workbench.backends.numpy.loops.launch import ZERO, Call
from workbench.backends.numpy.loops.processor import FLOATS
from workbench.ir import DType
from workbench.ir.dtypes import dtype_from_code
from workbench.ops import activations, binary, casting, unary
from workbench.ops.machinery import Array, Kernel, Namespace
from workbench.ops.routines import finite_range

_GELUS = {"none": formulas.gelu, "tanh": formulas.gelu_by_tanh}
_POWERS: dict[float, maps.Formula] = {2: formulas.square, 3: formulas.cube}


def _by_formula(formula: maps.Formula, *attributes: str) -> Kernel:
    """The node's inputs, and then the named attributes, are the operands of `formula`."""

    def planner(xp: Namespace, x: Layout, *others: Layout, **settings: float) -> Call | None:
        if not are_floats(x, *others):
            return None
        numbers = [number(settings[name]) for name in attributes]
        return maps.plan(formula, x.dtype, x, *others, *numbers)

    return planner


plans(binary.add)(_by_formula(formulas.add))
plans(binary.subtract)(_by_formula(formulas.subtract))
plans(binary.multiply)(_by_formula(formulas.multiply))
plans(binary.divide)(_by_formula(formulas.divide))
plans(unary.negative)(_by_formula(formulas.negative))
plans(unary.reciprocal)(_by_formula(formulas.reciprocal))
plans(unary.sqrt)(_by_formula(formulas.sqrt))
plans(unary.tanh)(_by_formula(formulas.tanh))
plans(unary.erf)(_by_formula(formulas.erf))
plans(activations.sigmoid)(_by_formula(formulas.sigmoid))
plans(activations.swish)(_by_formula(formulas.swish, "alpha"))
plans(activations.leaky_relu)(_by_formula(formulas.leaky_relu, "alpha"))
plans(activations.hard_swish)(_by_formula(formulas.hard_swish))
plans(activations.hard_sigmoid)(_by_formula(formulas.hard_sigmoid, "alpha", "beta"))


@plans(activations.relu)
def relu(xp: Namespace, x: Layout) -> Call | None:
    return maps.plan(formulas.clip, x.dtype, x, ZERO, number(math.inf)) if are_floats(x) else None


@plans(activations.prelu)
def prelu(xp: Namespace, x: Layout, slope: Layout) -> Call | None:
    sizes = zip(reversed(slope.shape), reversed(x.shape), strict=False)
    if slope.ndim > x.ndim or any(size not in (1, wanted) for size, wanted in sizes):
        return None
    return maps.plan(formulas.leaky_relu, x.dtype, x, slope) if are_floats(x, slope) else None


@plans(activations.clip)
def clip(xp: Namespace, x: Layout, *bounds: Layout | None) -> Call | None:
    if not are_floats(x, *bounds) or any(bound and bound.size != 1 for bound in bounds):
        return None
    lowest, highest = finite_range(x.dtype)

    def planner(low: float | None = None, high: float | None = None) -> Call | None:
        limits = number(lowest if low is None else low), number(highest if high is None else high)
        return maps.plan(formulas.clip, x.dtype, x, *limits) if limits[0] <= limits[1] else None

    return by_value(planner, *bounds)


@plans(activations.gelu)
def gelu(xp: Namespace, x: Layout, *, approximate: str) -> Call | None:
    if approximate not in _GELUS or not are_floats(x):
        return None
    return maps.plan(_GELUS[approximate], x.dtype, x)


@plans(binary.power)
def power(xp: Namespace, x: Layout, exponent: Layout) -> Call | None:
    if not are_floats(x) or exponent.size != 1 or exponent.ndim > x.ndim:
        return None

    def planner(count: float) -> Call | None:
        return maps.plan(_POWERS[count], x.dtype, x) if count in _POWERS else None

    return by_value(planner, exponent)


@plans(binary.where)
def where(xp: Namespace, condition: Layout, x: Layout, y: Layout) -> Call | None:
    if condition.dtype != np.bool_ or not are_floats(x, y):
        return None
    return maps.plan(formulas.where, x.dtype, condition, x, y)


@plans(unary.is_nan)
def is_nan(xp: Namespace, x: Layout) -> Call | None:
    return maps.plan(formulas.is_nan, np.dtype(np.bool_), x) if are_floats(x) else None


@plans(casting.cast)
def cast(xp: Namespace, x: Layout, *, to: int, **unused: Any) -> Call | None:
    dtype = dtype_from_code(to)
    return maps.plan(formulas.identity, dtype, x) if _converts(x.dtype, dtype) else None


def convert(x: Array, dtype: DType) -> Array:
    """`x.astype(dtype)` where NumPy is slow at it, and otherwise None."""
    return maps.apply(formulas.identity, dtype, x) if _converts(x.dtype, dtype) else None


def _converts(source: DType, target: DType) -> bool:
    widens = target == FLOAT32 and (source in FLOATS or source == INT32)
    return bool(widens or (source == FLOAT32 and target in FLOATS))
