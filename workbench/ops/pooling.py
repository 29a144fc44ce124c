"""Pooling over windows and over whole images."""

from __future__ import annotations

import functools
import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe, is_float
from workbench.ops.machinery import Family, operators_of
from workbench.ops.machinery.cost import Cost, CostRule, NodeShapes, free, per_input_element
from workbench.ops.machinery.namespace import Array, HostArray, Ints, Namespace, in_float32
from workbench.ops.routines import require_rank, require_shape
from workbench.ops.routines.windows import (
    Windows,
    pad_image,
    sliding_windows,
    transposed_windows,
    window_view,
)

op = operators_of(Family.REDUCTION)

_LONG_WINDOW = 32  # From this many taps on an axis, one reduction beats a pass for each tap.


def per_tap(operations: int) -> CostRule:
    def rule(node: NodeShapes) -> Cost:
        taps = math.prod(node.attributes["kernel_shape"])
        return Cost(other=operations * taps * node.output_size())

    rule.__doc__ = f"{operations} × kernel per output element"
    return rule


@op("MaxPool", cost=per_tap(1))
@in_float32
def max_pool(
    xp: Namespace,
    x: Array,
    *,
    auto_pad: str,
    ceil_mode: int = 0,
    dilations: Ints | None,
    kernel_shape: Ints,
    pads: Ints | None,
    storage_order: int = 0,
    strides: Ints | None,
    output_count: int,
) -> Array | tuple[Array, Array]:
    windows = pool_windows(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    padded = pad_image(xp, x, windows, -math.inf if is_float(x.dtype) else np.iinfo(x.dtype).min)
    y = _reduce_windows(xp, padded, windows, "max")
    if output_count == 1:
        return y
    return y, _positions_of_maxima(xp, padded, y, windows, storage_order)


@op("AveragePool", cost=per_tap(1))
@in_float32
def average_pool(
    xp: Namespace,
    x: Array,
    *,
    auto_pad: str,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None,
    kernel_shape: Ints,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    windows = pool_windows(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    sums = window_sums(xp, x, windows)
    if windows.padded == windows.image:
        return sums / windows.taps
    return sums / xp.asarray(window_sizes(windows, bool(count_include_pad)).astype(x.dtype))


@op("LpPool", cost=per_tap(3))
@in_float32
def lp_pool(
    xp: Namespace,
    x: Array,
    *,
    auto_pad: str,
    ceil_mode: int = 0,
    dilations: Ints | None,
    kernel_shape: Ints,
    p: float,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    windows = pool_windows(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    powers = pad_image(xp, _absolute_power(xp, x, p), windows)
    return _reduce_windows(xp, powers, windows, "sum") ** (1 / p)


@op("GlobalAveragePool", cost=per_input_element(1))
@in_float32
def global_average_pool(xp: Namespace, x: Array) -> Array:
    return xp.sum(x, axis=_spatial_axes(x), keepdims=True) / math.prod(x.shape[2:])


@op("GlobalMaxPool", cost=per_input_element(1))
@in_float32
def global_max_pool(xp: Namespace, x: Array) -> Array:
    axes = _spatial_axes(x)
    if x.size == 0:
        return xp.full(x.shape[:2] + (1,) * len(axes), -math.inf, dtype=x.dtype)
    return xp.max(x, axis=axes, keepdims=True)


@op("GlobalLpPool", cost=per_input_element(3))
@in_float32
def global_lp_pool(xp: Namespace, x: Array, *, p: float) -> Array:
    return xp.sum(_absolute_power(xp, x, p), axis=_spatial_axes(x), keepdims=True) ** (1 / p)


@op("MaxUnpool", cost=free, family=Family.MOVEMENT)
def max_unpool(
    xp: Namespace,
    x: Array,
    indices: Array,
    *,
    output_shape: Ints | None,
    kernel_shape: Ints,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    require_shape(indices, x.shape, "indices")
    windows = transposed_windows(x.shape[2:], kernel_shape, pads=pads, strides=strides)
    shape = (*x.shape[:2], *windows.image) if output_shape is None else tuple(output_shape)
    if len(shape) != x.ndim or min(shape) < 0:
        raise KernelError(f"cannot unpool {describe(x)} to the shape {list(shape)}")
    xp.require_memory(shape, x.dtype)
    y = xp.zeros(math.prod(shape), dtype=x.dtype)
    xp.scatter(y, xp.checked_indices(indices.ravel(), y.size, 0), x.ravel())
    return y.reshape(shape)


def pool_windows(
    x: Array,
    kernel_shape: Ints,
    auto_pad: str,
    pads: Ints | None,
    strides: Ints | None,
    dilations: Ints | None,
    ceil_mode: int,
) -> Windows:
    return sliding_windows(
        x.shape[2:],
        kernel_shape,
        auto_pad=auto_pad,
        pads=pads,
        strides=strides,
        dilations=dilations,
        ceil_mode=ceil_mode,
    )


def window_sizes(windows: Windows, with_padding: bool) -> HostArray:
    """How many taps each window averages.

    The spec does not say whether what `ceil_mode` adds beyond the padding counts as padding. For
    PyTorch and ONNX Runtime it does not. For ONNX's own case of a dilated window, which PyTorch
    cannot export, it does. Each is followed where it has a say.
    """
    if with_padding and max(windows.dilations) > 1:
        return np.full(windows.counts, windows.taps)
    per_axis = []
    for size, count, kernel, stride, dilation, begin, end in zip(*windows, strict=True):
        pixels = np.add.outer(np.arange(count) * stride, np.arange(kernel) * dilation) - begin
        low, high = (-begin, size + end) if with_padding else (0, size)
        per_axis.append(np.sum((pixels >= low) & (pixels < high), axis=1))
    # A dilated window can miss the image altogether. Its average is 0.
    sizes: HostArray = np.maximum(functools.reduce(np.multiply.outer, per_axis), 1)
    return sizes


def window_sums(xp: Namespace, x: Array, windows: Windows) -> Array:
    return _reduce_windows(xp, pad_image(xp, x, windows), windows, "sum")


def _reduce_windows(xp: Namespace, padded: Array, windows: Windows, reduction: str) -> Array:
    """The "max" or "sum" of each window. Taking the axes in turn needs k + k passes, not k × k."""
    if 0 in windows.counts:
        return xp.zeros((*padded.shape[:2], *windows.counts), dtype=padded.dtype)
    if max(windows.kernel) >= _LONG_WINDOW:
        tap_axes = tuple(range(2, 2 + windows.rank))
        return getattr(xp, reduction)(window_view(xp, padded, windows), axis=tap_axes)
    combine = xp.maximum if reduction == "max" else xp.add
    for axis, size in enumerate(windows.kernel):
        before = (slice(None),) * (2 + axis)
        taps = [padded[(*before, windows.tap_slice(axis, tap))] for tap in range(size)]
        padded = functools.reduce(combine, taps)
    return padded


def _positions_of_maxima(
    xp: Namespace, padded: Array, maxima: Array, windows: Windows, column_major: int
) -> Array:
    """The flat index in the input of the first pixel that holds each window's maximum."""
    pixels = math.prod(windows.image)
    numbers = xp.arange(pixels, dtype=np.int64)
    numbers = numbers.reshape(windows.image[::-1]).T if column_major else numbers
    numbers = pad_image(xp, numbers.reshape(windows.image), windows, -1)
    positions = xp.full(maxima.shape, -1, dtype=np.int64)
    for taps in windows.tap_slices():
        values = padded[(..., *taps)]
        found = (positions < 0) & ((values == maxima) | (values != values))
        positions = xp.where(found, numbers[taps], positions)
    images = xp.arange(math.prod(maxima.shape[:2]), dtype=np.int64)
    return positions + pixels * images.reshape(maxima.shape[:2] + (1,) * windows.rank)


def _spatial_axes(x: Array) -> tuple[int, ...]:
    require_rank(x, 2, "an input", or_more=True)
    return tuple(range(2, x.ndim))


def _absolute_power(xp: Namespace, x: Array, p: float) -> Array:
    if p <= 0:
        raise KernelError(f"has p={p}, but a norm needs a positive p")
    return xp.abs(x) ** p
