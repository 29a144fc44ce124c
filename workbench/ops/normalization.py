"""Normalizations. Statistics are taken in float32 at least, whatever `stash_type` says."""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import dtype_from_code
from workbench.ops.machinery import Cost, Family, NodeShapes, operators_of, per_element
from workbench.ops.machinery.namespace import Array, Ints, Namespace, in_float32, normalize_axis
from workbench.ops.routines.operands import (
    along_axis,
    require_broadcast,
    require_choice,
    require_rank,
    require_shape,
)

op = operators_of(Family.REDUCTION)


def batch_normalization_cost(node: NodeShapes) -> Cost:
    """2 per output element; 7 in training"""
    training = node.attributes.get("training_mode", len(node.outputs) > 1)
    return Cost(other=(7 if training else 2) * node.output_size())


@op("BatchNormalization", cost=batch_normalization_cost, family=Family.OTHER)
def batch_normalization(
    xp: Namespace,
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    var: Array,
    *,
    epsilon: float,
    momentum: float,
    spatial: int = 1,
    training_mode: int | None,
    output_count: int,
) -> Array | tuple[Array, ...]:
    require_rank(x, 1, "an input", or_more=True)
    features = (x.shape[1:2] if spatial else x.shape[1:]) or (1,)
    for role, operand in (("a scale", scale), ("a bias", bias), ("a mean", mean), ("a var", var)):
        require_shape(operand, features, role)
    wide = xp.widen(x)
    shape = features + (1,) * (x.ndim - 1 - len(features))
    gain, offset, stored_mean, stored_var = (
        xp.cast(operand, wide.dtype).reshape(shape) for operand in (scale, bias, mean, var)
    )

    def normalized(centre: Array, variance: Array) -> Array:
        y = wide - centre
        y *= gain / xp.sqrt(variance + epsilon)
        y += offset
        return xp.cast(y, x.dtype)

    # Before opset 14, asking for the statistics is what turns training on.
    if not (output_count > 1 if training_mode is None else training_mode):
        if output_count > 1:
            raise KernelError("has outputs for running statistics, which need training_mode=1")
        return normalized(stored_mean, stored_var)
    axes = (0, *range(1 + len(features), x.ndim))
    batch_mean = _mean(xp, wide, axes).reshape(shape)
    batch_var = _mean(xp, xp.square(wide - batch_mean), axes).reshape(shape)
    statistics = (
        stored_mean * momentum + batch_mean * (1 - momentum),
        stored_var * momentum + batch_var * (1 - momentum),
        batch_mean,
        batch_var,
    )
    outputs = (xp.cast(item.reshape(features), mean.dtype) for item in statistics)
    return normalized(batch_mean, batch_var), *outputs


@op("LayerNormalization", cost=per_element(7))
def layer_normalization(
    xp: Namespace,
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    output_count: int,
) -> Array | tuple[Array, Array, Array]:
    require_broadcast(scale, x.shape, "the scale")
    require_broadcast(bias, x.shape, "the bias")
    axes = tuple(range(normalize_axis(axis, x.ndim), x.ndim))
    y, mean, inverse_deviation = standardize(xp, stashed(xp, x, stash_type), axes, epsilon)
    y *= xp.widen(scale)
    if bias is not None:
        y += xp.widen(bias)
    y = xp.cast(y, x.dtype)
    if output_count == 1:
        return y
    stash = dtype_from_code(stash_type)
    return y, xp.cast(mean, stash), xp.cast(inverse_deviation, stash)


@op("RMSNormalization", cost=per_element(4))
def rms_normalization(
    xp: Namespace, x: Array, scale: Array, *, axis: int, epsilon: float, stash_type: int
) -> Array:
    require_broadcast(scale, x.shape, "the scale")
    axes = tuple(range(normalize_axis(axis, x.ndim), x.ndim))
    wide = stashed(xp, x, stash_type)
    y = wide / root_mean_square(xp, wide, axes, epsilon)
    return xp.cast(y * xp.widen(scale), scale.dtype)


@op("InstanceNormalization", cost=per_element(7))
@in_float32
def instance_normalization(
    xp: Namespace, x: Array, scale: Array, bias: Array, *, epsilon: float
) -> Array:
    require_rank(x, 2, "an input", or_more=True)
    y, _, _ = standardize(xp, x, tuple(range(2, x.ndim)), epsilon)
    return _scale_channels(xp, y, scale, bias)


@op("GroupNormalization", since=21, cost=per_element(7))
def group_normalization(
    xp: Namespace,
    x: Array,
    scale: Array,
    bias: Array,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: int,
) -> Array:
    y, _, _ = standardize(xp, _grouped(stashed(xp, x, stash_type), num_groups), (2,), epsilon)
    return xp.cast(_scale_channels(xp, y.reshape(x.shape), scale, bias), x.dtype)


@op("GroupNormalization", cost=per_element(7))
def group_normalization_scaled_by_group(
    xp: Namespace, x: Array, scale: Array, bias: Array, *, epsilon: float, num_groups: int
) -> Array:
    groups = _grouped(x, num_groups)
    return instance_normalization(xp, groups, scale, bias, epsilon=epsilon).reshape(x.shape)


@op("LpNormalization", cost=per_element(3))
@in_float32
def lp_normalization(xp: Namespace, x: Array, *, axis: int, p: int) -> Array:
    require_choice("p", p, (1, 2))
    axis = normalize_axis(axis, x.ndim)
    norm = xp.sum(xp.abs(x) ** p, axis=axis, keepdims=True) ** (1 / p)
    return x / xp.where(norm == 0, xp.ones_like(norm), norm)


@op("MeanVarianceNormalization", cost=per_element(5))
@in_float32
def mean_variance_normalization(
    xp: Namespace, x: Array, *, axes: Ints, epsilon: float = 1e-9
) -> Array:
    over = tuple({normalize_axis(axis, x.ndim) for axis in axes or range(x.ndim)})
    centred = x - _mean(xp, x, over)
    return centred / (xp.sqrt(_mean(xp, xp.square(centred), over)) + epsilon)


def lrn_cost(node: NodeShapes) -> Cost:
    """size + 4 per output element"""
    return Cost(other=(node.attributes["size"] + 4) * node.output_size())


@op("LRN", cost=lrn_cost)
@in_float32
def lrn(xp: Namespace, x: Array, *, alpha: float, beta: float, bias: float, size: int) -> Array:
    require_rank(x, 2, "an input", or_more=True)
    if size < 1:
        raise KernelError(f"has size={size}, but must sum over at least one channel")
    channels, before = x.shape[1], (size - 1) // 2
    padded = (x.shape[0], channels + size - 1, *x.shape[2:])
    xp.require_memory(padded, x.dtype)
    squares = xp.zeros(padded, dtype=x.dtype)
    squares[:, before : before + channels] = xp.square(x)
    sums = sum(squares[:, start : start + channels] for start in range(size))
    return x / (bias + alpha / size * sums) ** beta


def _mean(xp: Namespace, x: Array, axes: tuple[int, ...]) -> Array:
    """Unlike `xp.mean`, it does not warn about an empty input."""
    return xp.sum(x, axis=axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes)


def root_mean_square(xp: Namespace, x: Array, axes: tuple[int, ...], epsilon: float) -> Array:
    return xp.sqrt(_mean(xp, xp.square(x), axes) + epsilon)


def standardize(
    xp: Namespace, x: Array, axes: tuple[int, ...], epsilon: float
) -> tuple[Array, Array, Array]:
    """A new array of zero mean and unit variance; the mean; 1 / the standard deviation."""
    mean = _mean(xp, x, axes)
    y = x - mean
    inverse_deviation = 1 / xp.sqrt(_mean(xp, xp.square(y), axes) + epsilon)
    y *= inverse_deviation
    return y, mean, inverse_deviation


def stashed(xp: Namespace, x: Array, stash_type: int) -> Array:
    return xp.cast(x, np.float64) if dtype_from_code(stash_type) == np.float64 else xp.widen(x)


def _grouped(x: Array, groups: int) -> Array:
    """`x` with the shape (batch, groups, all that is in a group)."""
    require_rank(x, 2, "an input", or_more=True)
    if groups < 1 or x.shape[1] % groups:
        raise KernelError(f"cannot split the channels of {describe(x)} into {groups} groups")
    return x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)


def _scale_channels(xp: Namespace, y: Array, scale: Array, bias: Array) -> Array:
    """Scale and shift each channel, in place."""
    require_shape(scale, y.shape[1:2], "a scale")
    require_shape(bias, y.shape[1:2], "a bias")
    y *= along_axis(xp.widen(scale), 1, y.ndim)
    y += along_axis(xp.widen(bias), 1, y.ndim)
    return y
