"""Softmax, normalizations and sums over the last axes."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from workbench.backends.numpy.kernels.pieces import plan_long_sums
from workbench.backends.numpy.kernels.table import are_floats, on_dense, on_dense_float32, plans
from workbench.backends.numpy.layout import FLOAT32, Layout, Shape, dense
from workbench.backends.numpy.loops import formulas, maps, rows
from workbench.backends.numpy.loops.launch import Call
from workbench.ops import normalization, pooling, reductions, softmax
from workbench.ops.machinery import Array, Ints, Namespace, normalize_axis
from workbench.ops.microsoft import normalization as contrib
from workbench.ops.routines import along_axis


def _width_from(x: Layout, axis: int) -> int:
    return math.prod(x.shape[normalize_axis(axis, x.ndim) :])


def _have_shape(shape: Shape, *operands: Layout | None) -> bool:
    return all(x is None or x.shape == shape for x in operands)


@plans(softmax.softmax)
def softmax_along(xp: Namespace, x: Layout, *, axis: int) -> Call | None:
    is_last = _width_from(x, axis) == x.shape[axis]
    return softmax_from(xp, x, axis=axis) if is_last else None


@plans(softmax.flattened_softmax)
def softmax_from(xp: Namespace, x: Layout, *, axis: int) -> Call | None:
    if not are_floats(x) or axis == x.ndim:
        return None
    return on_dense_float32(xp, rows.plan_softmax(x.shape, _width_from(x, axis)), x)


@plans(normalization.layer_normalization)
def layer_normalization(
    xp: Namespace,
    x: Layout,
    scale: Layout,
    bias: Layout | None = None,
    *,
    output_count: int,
    **settings: Any,
) -> Call | None:
    return _normalize_rows(x, scale, bias, True, **settings) if output_count == 1 else None


@plans(normalization.rms_normalization)
def rms_normalization(xp: Namespace, x: Layout, scale: Layout, **settings: Any) -> Call | None:
    return _normalize_rows(x, scale, None, False, **settings)


@plans(contrib.simplified_layer_normalization)
def simplified_layer_normalization(
    xp: Namespace, x: Layout, scale: Layout, *, output_slots: Ints, **settings: Any
) -> Call | None:
    return None if 1 in output_slots else _normalize_rows(x, scale, None, False, **settings)


@plans(contrib.skip_simplified_layer_normalization)
def skip_simplified_layer_normalization(
    xp: Namespace, x: Layout, skip: Layout, gamma: Layout, bias: Layout | None, **settings: Any
) -> Call | None:
    call = _normalize_sum(False, x, skip, gamma, None, bias, **settings)
    return call and (lambda x, skip, gamma, bias: call(x, skip, gamma, None, bias))


@plans(contrib.skip_layer_normalization)
def skip_layer_normalization(xp: Namespace, *inputs: Any, **settings: Any) -> Call | None:
    return _normalize_sum(True, *inputs, **settings)


def _normalize_sum(
    centre: bool,
    x: Layout,
    skip: Layout,
    gamma: Layout,
    beta: Layout | None,
    bias: Layout | None,
    *,
    epsilon: float = 1e-12,
    output_slots: Ints,
) -> Call | None:
    """Outputs 1 and 2 are statistics. In float16, the sum would be rounded too early."""
    if {1, 2} & set(output_slots) or x.dtype != FLOAT32 or not are_floats(x, skip, bias):
        return None
    if x.ndim < 2 or skip.shape != x.shape or not _have_shape(x.shape[-1:], bias):
        return None
    total = Layout.dense(x.shape)
    add = maps.plan(formulas.add, FLOAT32, total, total)
    add_bias = maps.plan(formulas.add, FLOAT32, total, Layout.dense(x.shape[-1:]))
    normalize = _normalize_rows(total, gamma, beta, centre, epsilon=epsilon)
    if add is None or add_bias is None or normalize is None:
        return None

    def run(x: Array, skip: Array, gamma: Array, beta: Array, bias: Array) -> tuple[Array, ...]:
        total = add(dense(x), dense(skip))
        total = total if bias is None else add_bias(total, dense(bias))
        return normalize(total, gamma, beta), None, None, total

    return run


def _normalize_rows(
    x: Layout,
    scale: Layout,
    bias: Layout | None,
    centre: bool,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> Call | None:
    if not are_floats(x, scale, bias) or stash_type != TensorProto.FLOAT:
        return None
    if not _have_shape(x.shape[axis:], scale, bias):
        return None
    call = rows.plan_normalization(x, scale, bias, _width_from(x, axis), epsilon, centre)
    return on_dense(call, x, scale, bias)


@plans(normalization.instance_normalization)
def instance_normalization(
    xp: Namespace, x: Layout, scale: Layout, bias: Layout, *, epsilon: float
) -> Call | None:
    return _normalize_groups(xp, x, scale, bias, epsilon, x.shape[1]) if x.ndim > 2 else None


@plans(normalization.group_normalization)
def group_normalization(
    xp: Namespace,
    x: Layout,
    scale: Layout,
    bias: Layout,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: int,
) -> Call | None:
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups or stash_type != TensorProto.FLOAT:
        return None
    return _normalize_groups(xp, x, scale, bias, epsilon, num_groups)


def _normalize_groups(
    xp: Namespace, x: Layout, scale: Layout, bias: Layout, epsilon: float, groups: int
) -> Call | None:
    if not are_floats(x, scale, bias) or not _have_shape(x.shape[1:2], scale, bias):
        return None
    width = _width_from(x, 1) // groups
    standardize = rows.plan_normalization(Layout.dense(x.shape), None, None, width, epsilon, True)

    def run(x: Array, *by_channel: Array) -> Array:
        y, affine = standardize(dense(xp.widen(x))), [along_axis(v, 1, x.ndim) for v in by_channel]
        return maps.apply(formulas.scale_and_shift, x.dtype, y, *affine)

    return run


@plans(normalization.batch_normalization)
def batch_normalization(
    xp: Namespace,
    x: Layout,
    *statistics: Layout,
    epsilon: float,
    training_mode: int | None,
    output_count: int,
    spatial: int = 1,
    **unused: Any,
) -> Call | None:
    if training_mode or output_count > 1 or not spatial or x.ndim < 2:
        return None
    if not are_floats(x) or not _have_shape(x.shape[1:2], *statistics):
        return None

    def run(x: Array, *by_channel: Array) -> Array:
        scale, bias, mean, var = (along_axis(xp.cast(v, FLOAT32), 1, x.ndim) for v in by_channel)
        gain = scale / np.sqrt(var + epsilon)
        # Folding the mean into the bias saves a pass, but loses digits where it dwarfs the spread.
        if not (abs(mean * gain) < 64).all():
            return None
        return maps.apply(formulas.scale_and_shift, x.dtype, x, gain, bias - mean * gain)

    return run


@plans(reductions.reduce_sum)
def reduce_sum(
    xp: Namespace, x: Layout, *, axes: Ints | None, keepdims: int, noop_with_empty_axes: int = 0
) -> Call | None:
    axes = axes if axes or noop_with_empty_axes else range(x.ndim)
    return _sum_last_axes(x, axes, keepdims, average=False)


@plans(reductions.reduce_mean)
def reduce_mean(
    xp: Namespace, x: Layout, *, axes: Ints | None, keepdims: int, noop_with_empty_axes: int = 0
) -> Call | None:
    axes = axes if axes or noop_with_empty_axes else range(x.ndim)
    return _sum_last_axes(x, axes, keepdims, average=True)


@plans(pooling.global_average_pool)
def global_average_pool(xp: Namespace, x: Layout) -> Call | None:
    return _sum_last_axes(x, range(2, x.ndim), 1, average=True)


def _sum_last_axes(x: Layout, axes: Ints | None, keepdims: int, *, average: bool) -> Call | None:
    if not axes or not are_floats(x) or not x.is_dense:
        return None
    kept = x.ndim - len(axes)
    if sorted(normalize_axis(axis, x.ndim) for axis in axes) != list(range(kept, x.ndim)):
        return None
    shape = x.shape[:kept] + ((1,) * len(axes) if keepdims else ())
    width = _width_from(x, kept)
    divisor = width if average else 1
    return plan_long_sums(x, shape, width, divisor) or rows.plan_sums(x, shape, divisor)
