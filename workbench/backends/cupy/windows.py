"""The kernels of windows.cu: convolution as one cuBLAS product, and pooling."""

import functools
import math
from typing import Any

import numpy as np

from workbench.backends.cupy.launch import fits, fusable
from workbench.backends.cupy.namespace import CupyNamespace
from workbench.ops import convolution, pooling
from workbench.ops.machinery import Array, Ints, Kernel
from workbench.ops.routines import Windows, require_shape, sliding_windows

_UNROLLED_ELEMENTS = 1 << 28  # A larger batch is convolved in parts.
_RANK = 3
_LONGEST_POOL = 1024  # One thread adds up a window; CUB is better for a longer one.
_STRUCT = np.dtype([(field, np.int32, (_RANK,)) for field in Windows._fields])


@functools.lru_cache(maxsize=1024)
def _as_struct(windows: Windows) -> Any:
    """An array of one element, which CuPy passes by value."""
    struct = np.zeros(1, _STRUCT)
    for field, sizes in zip(Windows._fields, windows, strict=True):
        filler = 0 if field in ("begins", "ends") else 1
        struct[field] = (filler,) * (_RANK - windows.rank) + sizes
    return struct


_cached_windows = functools.lru_cache(maxsize=1024)(sliding_windows)


def conv(
    xp: CupyNamespace,
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    group: int,
    kernel_shape: Ints | None,
    **geometry: Any,
) -> Array | None:
    convolution.check_filters(x, w, group, kernel_shape)
    require_shape(b, w.shape[:1], "a bias")
    windows = _cached_windows(x.shape[2:], w.shape[2:], **geometry)
    shape = (x.shape[0], w.shape[0], *windows.counts)
    unrolled = x.shape[1] * windows.taps * math.prod(windows.counts)
    if windows.rank > _RANK or not (fusable(x, w, b) and fits(math.prod(shape))):
        return None
    images, filters = xp.ascontiguousarray(x), xp.ascontiguousarray(w)
    bias = None if b is None else xp.ascontiguousarray(b)
    y = xp.ndarray(shape, x.dtype)
    if group > 1 and w.shape[1] == 1:
        sizes = shape[0] * shape[1], shape[1], shape[1] // group
        arguments = images, filters, bias, y, *sizes, _as_struct(windows)
        xp.launch("windows.depthwise", x.dtype, y.size, *arguments)
    elif unrolled > _UNROLLED_ELEMENTS:
        return None  # The portable kernel cuts one image into bands.
    elif (step := _UNROLLED_ELEMENTS // unrolled) >= shape[0]:
        _convolve(xp, images, filters, bias, y, windows, group)
    else:
        for part in (slice(start, start + step) for start in range(0, shape[0], step)):
            _convolve(xp, images[part], filters, bias, y[part], windows, group)
    return y


def _convolve(
    xp: CupyNamespace, x: Array, w: Array, b: Array | None, y: Array, windows: Windows, group: int
) -> None:
    """The batch goes into one product: alone, a 7×7 image would leave most of the GPU idle."""
    (batch, channels), features, count = x.shape[:2], w.shape[0], math.prod(windows.counts)
    columns = xp.ndarray((channels * windows.taps, batch * count), x.dtype)
    if windows.taps == 1 and windows.counts == windows.image == windows.padded:
        _swap_planes(xp, x, columns, batch, channels, None)
    else:
        arguments = x, columns, batch, channels, _as_struct(windows)
        xp.launch("windows.im2col", x.dtype, batch * channels * count, *arguments)
    filters = w.reshape(group, features // group, -1)
    columns = columns.reshape(group, -1, batch * count)
    if x.dtype != np.float32:
        sums = xp.cublas.product(filters, columns, np.dtype(np.float32))  # Rounded after the bias.
    else:
        sums = filters[0].dot(columns[0]) if group == 1 else xp.matmul(filters, columns)
    _swap_planes(xp, sums, y, features, batch, b)


def _swap_planes(
    xp: CupyNamespace, x: Array, y: Array, outer: int, inner: int, bias: Array | None
) -> None:
    length = x.size // (outer * inner)
    width = 4 if length % 4 == 0 and x.data.ptr % 16 == 0 and y.data.ptr % 16 == 0 else 1
    name = f"windows.swap_{'images' if x.dtype == y.dtype else 'sums'}_{width}"
    xp.launch(name, y.dtype, x.size // width, x, y, outer, inner, length // width, bias)


def _pool(
    xp: CupyNamespace, name: str, x: Array, kernel_shape: Ints, *arguments: Any, **geometry: Any
) -> Array | None:
    windows = _cached_windows(x.shape[2:], kernel_shape, **geometry)
    shape = (*x.shape[:2], *windows.counts)
    if windows.rank > _RANK or windows.taps > _LONGEST_POOL:
        return None
    if not (fusable(x) and fits(math.prod(shape))):
        return None
    y, planes, struct = xp.ndarray(shape, x.dtype), shape[0] * shape[1], _as_struct(windows)
    xp.launch(name, x.dtype, y.size, xp.ascontiguousarray(x), y, planes, struct, *arguments)
    return y


def max_pool(
    xp: CupyNamespace, x: Array, *, output_count: int, storage_order: int = 0, **geometry: Any
) -> Array | None:
    return _pool(xp, "windows.max_pool", x, **geometry) if output_count == 1 else None


def average_pool(
    xp: CupyNamespace, x: Array, *, kernel_shape: Ints, count_include_pad: int = 0, **geometry: Any
) -> Array | None:
    if count_include_pad and max(geometry["dilations"] or (1,)) > 1:
        return None  # `pooling.window_sizes` counts these differently.
    with_padding = np.bool_(count_include_pad)
    return _pool(xp, "windows.average_pool", x, kernel_shape, with_padding, **geometry)


FUSED: dict[Kernel, Kernel] = {
    convolution.conv: conv,
    pooling.max_pool: max_pool,
    pooling.average_pool: average_pool,
}
