"""Random operators. All draw on the host, so that every backend gets the same numbers."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.random import Generator, RandomState

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import DType, dtype_from_code
from workbench.ops.generators import require_creatable
from workbench.ops.machinery import Array, Family, HostArray, Ints, Namespace, Trait, operators_of
from workbench.ops.machinery.cost import NodeShapes, Size, UnknownCost, per_element

op = operators_of(Family.OTHER)

Source: TypeAlias = Generator | RandomState

_DRAWN: DType = np.dtype(np.float64)


def _source(rng: Generator, seed: float | None) -> Source:
    """A node's own seed wins over the run's."""
    if seed is None:
        return rng
    if float(seed).is_integer():
        return RandomState(int(seed) % 2**32)
    return RandomState(np.array([seed], np.float64).view(np.uint32))


def _dtype_or_like(code: int | None, x: Array) -> DType:
    return dtype_from_code(code) if code else np.dtype(x.dtype)


def _normal(
    xp: Namespace, source: Source, shape: Ints, dtype: DType, mean: float, scale: float
) -> Array:
    require_creatable(xp, shape, _DRAWN)
    draws = source.standard_normal(tuple(shape)) * scale + mean
    return xp.asarray(np.asarray(draws, dtype))


def _uniform(
    xp: Namespace, source: Source, shape: Ints, dtype: DType, low: float, high: float
) -> Array:
    require_creatable(xp, shape, _DRAWN)
    draws: HostArray = np.asarray(source.random(tuple(shape)) * (high - low) + low, dtype)
    if low < high:  # Rounding to a narrower type must not reach the end of [low, high).
        draws = np.minimum(draws, np.nextafter(dtype.type(high), dtype.type(low)))
    return xp.asarray(draws)


@op("RandomNormal", Trait.RANDOM, cost=per_element(2))
def random_normal(
    xp: Namespace,
    *,
    shape: Ints,
    dtype: int,
    mean: float,
    scale: float,
    seed: float | None,
    rng: Generator,
) -> Array:
    return _normal(xp, _source(rng, seed), shape, dtype_from_code(dtype), mean, scale)


@op("RandomNormalLike", Trait.RANDOM, Trait.READS_ONLY_SHAPES, cost=per_element(2))
def random_normal_like(
    xp: Namespace,
    x: Array,
    *,
    dtype: int | None,
    mean: float,
    scale: float,
    seed: float | None,
    rng: Generator,
) -> Array:
    return _normal(xp, _source(rng, seed), x.shape, _dtype_or_like(dtype, x), mean, scale)


@op("RandomUniform", Trait.RANDOM, cost=per_element(2))
def random_uniform(
    xp: Namespace,
    *,
    shape: Ints,
    dtype: int,
    low: float,
    high: float,
    seed: float | None,
    rng: Generator,
) -> Array:
    return _uniform(xp, _source(rng, seed), shape, dtype_from_code(dtype), low, high)


@op("RandomUniformLike", Trait.RANDOM, Trait.READS_ONLY_SHAPES, cost=per_element(2))
def random_uniform_like(
    xp: Namespace,
    x: Array,
    *,
    dtype: int | None,
    low: float,
    high: float,
    seed: float | None,
    rng: Generator,
) -> Array:
    return _uniform(xp, _source(rng, seed), x.shape, _dtype_or_like(dtype, x), low, high)


@op("Bernoulli", Trait.RANDOM, cost=per_element(1))
def bernoulli(
    xp: Namespace, probability: Array, *, dtype: int | None, seed: float | None, rng: Generator
) -> Array:
    draws = xp.asarray(_source(rng, seed).random(probability.shape))
    return xp.cast(draws < xp.widen(probability), _dtype_or_like(dtype, probability))


def _multinomial_cost(node: NodeShapes) -> Size:
    """4 per input element, and 1 per sample"""
    return 4 * node.input_size() + node.output_size()


@op("Multinomial", Trait.RANDOM, cost=_multinomial_cost, host_only=True)
def multinomial(
    xp: Namespace,
    logits: Array,
    *,
    dtype: int,
    sample_size: int,
    seed: float | None,
    rng: Generator,
) -> Array:
    if logits.ndim != 2 or not logits.shape[1]:
        raise KernelError(f"needs an input of shape [batch,classes], but got {describe(logits)}")
    shape = len(logits), sample_size
    require_creatable(xp, shape, _DRAWN)
    logits = logits.astype(np.float64)
    peak = logits.max(axis=1, keepdims=True)
    if not np.isfinite(peak).all():
        raise KernelError("cannot draw from a row that has NaN or +inf, or nothing but -inf")
    bounds = np.cumsum(np.exp(logits - peak), axis=1)
    draws = _source(rng, seed).random(shape) * bounds[:, -1:]
    classes = np.empty(shape, dtype_from_code(dtype))
    for row, row_bounds in enumerate(bounds):
        classes[row] = np.searchsorted(row_bounds[:-1], draws[row], side="right")
    return classes


def _dropout_cost(node: NodeShapes) -> Size:
    """3 per output element in training mode, else 0"""
    if not node.has_input(2):
        return 0
    if 2 not in node.constants:
        raise UnknownCost("its training mode is not known")
    return 3 * node.output_size() if np.any(node.constants[2]) else 0


@op("Dropout", Trait.RANDOM, cost=_dropout_cost, family=Family.UNARY)
def dropout(
    xp: Namespace,
    x: Array,
    *,
    ratio: float = 0.5,
    training_mode: bool = False,
    seed: int | None = None,
    rng: Generator,
    opset: int,
    output_count: int,
) -> Array | tuple[Array, Array]:
    if not training_mode or ratio == 0:
        mask_type = np.bool_ if opset >= 10 else x.dtype
        return x if output_count == 1 else (x, xp.ones(x.shape, mask_type))
    if not 0 <= ratio < 1:
        raise KernelError(f"has the ratio {ratio}, which is outside [0, 1)")
    mask = xp.asarray(_source(rng, seed).random(x.shape) >= ratio)
    return xp.cast(xp.widen(x) * mask * (1 / (1 - ratio)), x.dtype), mask
