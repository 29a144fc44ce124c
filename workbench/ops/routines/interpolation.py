"""Reading an image between its pixels. Coordinates count pixels, with 0 at the first's centre."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from workbench.ir import DType, is_float
from workbench.ops.machinery import Array, Namespace
from workbench.ops.routines.arrays import finite_range, zeros

RADII = {"linear": 1, "cubic": 2}
"""How many pixels each filter reaches on either side."""

FAR = 2.0**30
"""Coordinates are held within this, so that they convert to indices."""


def filter_weights(xp: Namespace, distance: Array, mode: str, cubic_a: float = -0.75) -> Array:
    """The weight of a pixel at a distance: a triangle, or Keys's cubic convolution kernel."""
    d = xp.minimum(xp.abs(distance), RADII[mode])
    if mode == "linear":
        return 1 - d
    near = (d - 1) * (((cubic_a + 2) * d - 1) * d - 1)
    far = cubic_a * (d - 1) * (d - 2) * (d - 2)
    return xp.where(d < 1, near, far)


def as_real(xp: Namespace, x: Array) -> Array:
    """`x` in a type that can hold a weighted sum of its elements."""
    if is_float(x.dtype) or x.dtype.kind == "c":
        return xp.widen(x)
    return xp.cast(x, np.float32 if x.itemsize == 1 else np.float64)


def from_real(xp: Namespace, y: Array, dtype: DType) -> Array:
    """The way back from `as_real`. Integers stop at their limits, which a cubic can overshoot."""
    if dtype.kind in "iu":
        low, high = finite_range(dtype)
        y = xp.clip(y, float(low), math.nextafter(high + 1, 0) // 1)
    return xp.cast(y, dtype)


def sample(
    xp: Namespace,
    images: Array,
    coordinates: Sequence[Array],
    mode: str = "linear",
    padding: str = "zeros",
    align_corners: bool = False,
) -> Array:
    """The values of `images` (batch, channels, *sizes) at points, as (batch, channels, *points).

    `coordinates` has an array of shape (batch, *points) for each spatial axis. `mode` is "nearest"
    or a filter; `padding` is "zeros", "border" or "reflection", as GridSample defines them.
    """
    batch, channels, *sizes = images.shape
    points = coordinates[0].shape[1:]
    xp.require_memory((batch, channels, *points), images.dtype)
    if images.size == 0:
        return zeros(xp, (batch, channels, *points), images.dtype)
    # Channels go last, so that one index fetches them all. A frame of zeros is the outside.
    framed = zeros(xp, (batch, *(size + 2 for size in sizes), channels), images.dtype)
    framed[(slice(None), *[slice(1, -1)] * len(sizes))] = xp.moveaxis(images, 1, -1)
    pixels = framed.reshape(-1, channels)
    firsts = xp.arange(batch, dtype=np.int64) * math.prod(framed.shape[1:-1])

    def offsets(axis: int, index: Array) -> Array:
        inside = _inside(xp, index, sizes[axis], padding, align_corners)
        offset = (inside + 1) * math.prod(framed.shape[axis + 2 : -1])
        return offset if axis else offset + firsts.reshape(batch, *[1] * len(points))

    def fetch(parts: Iterable[Array]) -> Array:
        return xp.take(pixels, functools.reduce(operator.add, parts), axis=0)

    coordinates = [xp.clip(along, -FAR, FAR) for along in coordinates]
    if mode == "nearest":
        y = fetch(offsets(axis, _as_indices(xp, xp.rint(c))) for axis, c in enumerate(coordinates))
        if is_float(y.dtype):
            lost = xp.isnan(functools.reduce(operator.add, coordinates))
            y = xp.where(lost[..., None], y.dtype.type(math.nan), y)
        return xp.moveaxis(y, -1, 1)
    taps = [
        [(offsets(axis, index), weight) for index, weight in _taps(xp, along, mode)]
        for axis, along in enumerate(coordinates)
    ]
    y = xp.zeros((batch, *points, channels), dtype=images.dtype)
    for corner in itertools.product(*taps):
        parts, weights = zip(*corner, strict=True)
        terms = fetch(parts)
        terms *= functools.reduce(operator.mul, weights)[..., None]
        y += terms
    return xp.moveaxis(y, -1, 1)


def _taps(xp: Namespace, coordinates: Array, mode: str) -> list[tuple[Array, Array]]:
    """The index and the weight of each pixel that a filter reads along one axis."""
    below = xp.floor(coordinates)
    index, fraction = _as_indices(xp, below), coordinates - below
    steps = range(1 - RADII[mode], 1 + RADII[mode])
    return [(index + step, filter_weights(xp, fraction - step, mode)) for step in steps]


def _as_indices(xp: Namespace, whole: Array) -> Array:
    """A NaN becomes an index like any other."""
    return xp.cast(xp.fmax(whole, -FAR), np.int64)


def _inside(xp: Namespace, index: Array, size: int, padding: str, align_corners: bool) -> Array:
    """The pixel that stands in for `index`. Those at -1 and `size` are the frame of zeros."""
    if padding == "zeros":
        return xp.clip(index, -1, size)
    if padding == "border" or size == 1:
        return xp.clip(index, 0, size - 1)
    # The mirror goes through the centre of the last pixel, or along its outer edge.
    period, mirrored = (2 * size - 2, 2 * size - 2) if align_corners else (2 * size, 2 * size - 1)
    index = index % period
    return xp.where(index < size, index, mirrored - index)
