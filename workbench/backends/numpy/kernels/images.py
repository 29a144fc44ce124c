"""Convolutions and pooling."""

import math
from typing import Any

import numpy as np

from workbench.backends.numpy.buffers import empty
from workbench.backends.numpy.kernels.table import (
    BYTES,
    are_floats,
    number,
    on_dense_float32,
    plans,
)
from workbench.backends.numpy.layout import FLOAT32, INT32, Layout, dense
from workbench.backends.numpy.loops import formulas, integers, maps
from workbench.backends.numpy.loops.convolution import (
    plan_convolution,
    plan_depthwise,
    plan_pooling,
)
from workbench.backends.numpy.loops.launch import ZERO, Call
from workbench.backends.numpy.loops.processor import MULTIPLIES_FAST
from workbench.backends.numpy.loops.taps import can_locate
from workbench.ops import convolution, pooling, quantized_layers
from workbench.ops.convolution import check_filters
from workbench.ops.machinery import Array, Ints, Namespace
from workbench.ops.quantization import spread
from workbench.ops.routines import Windows, require_shape, sliding_windows, transposed_windows
from workbench.ops.routines.windows import pad_image, window_view

_MOST_UNROLLED = 9  # taps


def _suits_loops(windows: Windows) -> bool:
    return 0 not in windows.counts and 0 not in windows.image and can_locate(windows)


@plans(convolution.conv)
def conv(
    xp: Namespace,
    x: Layout,
    w: Layout,
    b: Layout | None = None,
    *,
    group: int,
    kernel_shape: Ints | None,
    **geometry: Any,
) -> Call | None:
    check_filters(x, w, group, kernel_shape)
    windows = sliding_windows(x.shape[2:], w.shape[2:], **geometry)
    if not are_floats(x, w, b) or not _suits_loops(windows):
        return None
    require_shape(b, w.shape[:1], "a bias")
    if group == x.shape[1] == w.shape[0]:
        call = plan_depthwise(x.shape, w.shape, b is not None, windows)
    elif MULTIPLIES_FAST:
        call = plan_convolution(x.shape, w.shape, b is not None, windows, group)
    else:
        return None
    return on_dense_float32(xp, call, x, w, b)


@plans(quantized_layers.conv_integer)
def conv_integer(
    xp: Namespace,
    x: Layout,
    w: Layout,
    *zero_points: Layout | None,
    group: int,
    kernel_shape: Ints | None,
    **geometry: Any,
) -> Call | None:
    check_filters(x, w, group, kernel_shape)
    windows = sliding_windows(x.shape[2:], w.shape[2:], **geometry)
    if not (MULTIPLIES_FAST and {x.dtype, w.dtype} <= BYTES and _suits_loops(windows)):
        return None
    if group == x.shape[1] == w.shape[0] and windows.taps * 255**2 < 2**24:
        call = plan_depthwise(x.shape, w.shape, False, windows)
    else:
        call = plan_convolution(x.shape, w.shape, False, windows, group, INT32)

    by_bytes = _unrolled_product(xp, x, w, windows) if group == 1 else None

    def centred(x: Array, zero_point: Array, axis: int) -> Array:
        origin = ZERO if zero_point is None else spread(xp, number(zero_point), x, axis, 0)
        return maps.apply(formulas.subtract, FLOAT32, dense(x), origin)

    def run(x: Array, w: Array, x_zero: Array = None, w_zero: Array = None) -> Array:
        if by_bytes:
            zeros = _only_number(x_zero, x, axis=1), _only_number(w_zero, w, axis=0)
            if zeros[0] is not None and zeros[1] is not None:
                return by_bytes(x, w, *zeros)
        return xp.cast(call(centred(x, x_zero, 1), centred(w, w_zero, 0)), INT32)

    return run


def _unrolled_product(xp: Namespace, x: Layout, w: Layout, windows: Windows) -> Call | None:
    """With the processor's dot products of bytes. Unrolled, bytes take little room."""
    filters = Layout.dense((w.shape[0], w.size // w.shape[0]), w.dtype)
    columns = Layout.dense((x.shape[0], filters.shape[1], math.prod(windows.counts)), x.dtype)
    if windows.taps > _MOST_UNROLLED or not integers.suits(columns):
        return None
    product = integers.plan(filters, columns, Layout.dense((), w.dtype), Layout.dense((), x.dtype))

    def run(x: Array, w: Array, x_zero: Array, w_zero: Array) -> Array:
        unrolled = dense(window_view(xp, pad_image(xp, x, windows, x_zero), windows))
        y = product(dense(w), unrolled, w_zero, x_zero)
        return y.reshape(*y.shape[:2], *windows.counts)

    return run


def _only_number(zero_point: Array, x: Array, axis: int) -> Array:
    """None if the channels of `x` have different zero points."""
    if zero_point is None:
        return np.zeros((), x.dtype)
    fits = zero_point.dtype == x.dtype and zero_point.shape in ((), (1,), (x.shape[axis],))
    return np.array(zero_point.flat[0]) if fits and zero_point.min() == zero_point.max() else None


@plans(convolution.conv_transpose)
def conv_transpose(
    xp: Namespace,
    x: Layout,
    w: Layout,
    b: Layout | None = None,
    *,
    group: int,
    kernel_shape: Ints | None,
    **geometry: Any,
) -> Call | None:
    """Output pixels with the same phase, their position modulo the stride, use the same taps.

    So it is an ordinary convolution with a filter for each phase, whose results are interleaved.
    """
    check_filters(x, w, group, kernel_shape, transposed=True)
    windows = transposed_windows(x.shape[2:], w.shape[2:], **geometry)
    phased = _phased_windows(windows)
    if phased is None or not (MULTIPLIES_FAST and are_floats(x, w, b) and _suits_loops(phased)):
        return None
    features, strides, phases = w.shape[1] * group, windows.strides, math.prod(windows.strides)
    require_shape(b, (features,), "a bias")
    filter_shape = (features * phases, w.shape[0] // group, *phased.kernel)
    convolve = plan_convolution(x.shape, filter_shape, b is not None, phased, group)

    def run(x: Array, w: Array, b: Array = None) -> Array:
        filters = xp.derived(w, (strides, group), lambda: _phase_filters(w, strides, group))
        y = convolve(dense(xp.widen(x)), filters, None if b is None else xp.widen(b).repeat(phases))
        y = _interleaved(y.reshape(-1, features, *strides, *phased.counts), windows)
        return xp.cast(y, x.dtype)

    return run


def _phased_windows(windows: Windows) -> Windows | None:
    """The windows of every phase on the input, or None if phases differ in their number of taps."""
    axes = []
    for size, count, kernel, stride, dilation, begin, _ in zip(*windows, strict=True):
        if kernel % stride or dilation != 1 or size == 0:
            return None
        taps, first, last = kernel // stride, begin // stride, (begin + size - 1) // stride
        axes.append((count, last - first + 1, taps, 1, 1, taps - 1 - first, 0))
    return Windows(*zip(*axes, strict=True))


def _phase_filters(w: Array, strides: Ints, group: int) -> Array:
    """The weights of Conv, of shape (features × phases, channels in a group, *taps)."""
    rank, channels = len(strides), w.shape[0] // group
    pairs = zip(w.shape[2:], strides, strict=True)
    split = [n for kernel, stride in pairs for n in (kernel // stride, stride)]
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    filters = np.flip(w.reshape(group, channels, w.shape[1], *split), tuple(tap_axes))
    filters = filters.transpose(0, 2, *phase_axes, 1, *tap_axes).astype(FLOAT32, order="C")
    return filters.reshape(-1, channels, *split[::2])


def _interleaved(phases: Array, windows: Windows) -> Array:
    """The image, from an array of shape (batch, features, *strides, *counts)."""
    y = empty((*phases.shape[:2], *windows.image), FLOAT32)
    for phase in np.ndindex(windows.strides):
        targets: list[Any] = []
        sources: list[Any] = []
        for own, stride, begin, size in zip(
            phase, windows.strides, windows.begins, windows.image, strict=True
        ):
            first, skipped = (own - begin) % stride, int(own < begin % stride)
            targets.append(slice(first, None, stride))
            sources.append(slice(skipped, skipped + len(range(first, size, stride))))
        y[(..., *targets)] = phases[(..., *phase, *sources)]
    return y


@plans(pooling.max_pool)
def max_pool(
    xp: Namespace,
    x: Layout,
    *,
    kernel_shape: Ints,
    output_count: int,
    storage_order: int = 0,
    **geometry: Any,
) -> Call | None:
    windows = sliding_windows(x.shape[2:], kernel_shape, **geometry)
    if output_count > 1 or not are_floats(x) or not _suits_pooling(windows):
        return None
    return on_dense_float32(xp, plan_pooling(x.shape, windows, largest=True), x)


@plans(pooling.average_pool)
def average_pool(
    xp: Namespace, x: Layout, *, kernel_shape: Ints, count_include_pad: int = 0, **geometry: Any
) -> Call | None:
    windows = sliding_windows(x.shape[2:], kernel_shape, **geometry)
    if not are_floats(x) or not _suits_pooling(windows):
        return None
    sums = plan_pooling(x.shape, windows, largest=False)

    def run(x: Array) -> Array:
        sizes = number(pooling.window_sizes(windows, bool(count_include_pad)))
        return maps.apply(formulas.divide, x.dtype, sums(dense(xp.widen(x))), sizes)

    return run


def _suits_pooling(windows: Windows) -> bool:
    """A few large windows are better reduced along their taps, as the portable kernels do."""
    return _suits_loops(windows) and windows.taps <= 4 * math.prod(windows.counts)
