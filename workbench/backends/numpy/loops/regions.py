"""RoiAlign. A task pools some channels of one region, with a bin in each lane."""

import math
from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.layout import FLOAT32, Layout
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.formulas import at_most, clip
from workbench.backends.numpy.loops.launch import Call, ceil_divide, loop
from workbench.backends.numpy.loops.primitives import Indices, Pointer, Vector
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.sampling import floor, pixels_at
from workbench.backends.numpy.loops.simd import (
    ALL,
    as_int32,
    first_lanes,
    load,
    repeat,
    select,
    store,
)

_TASK_CHANNELS = 32


class Pooling(NamedTuple):
    y: Pointer
    x: Pointer
    regions: Pointer
    images: Indices
    places: Pointer  # the row of each bin, and then the column of each
    channels: int
    height: int
    width: int
    rows: int
    columns: int
    ratio: int
    takes_largest: int
    is_half_pixel: int
    scale: float


class Side(NamedTuple):
    """Of a region, along one axis."""

    start: float
    bin_size: float
    samples: int


def plan(
    x: Layout,
    count: int,
    bins: tuple[int, int],
    ratio: int,
    takes_largest: bool,
    is_half_pixel: bool,
    scale: float,
) -> Call:
    """For dense float32. The caller checks that regions are finite, and that their images exist."""
    y, places = Layout.dense((count, x.shape[1], *bins)), np.indices(bins, FLOAT32)
    regions, images = Layout.dense((count, 4)), Layout.dense((count,), np.dtype(np.int64))
    _, channels, height, width = x.shape
    numbers = channels, height, width, *bins, ratio, takes_largest, is_half_pixel, scale
    job = Pooling(y, Layout.dense(x.shape), regions, images, places, *numbers)
    return _pool.plan(job, count * ceil_divide(channels, _TASK_CHANNELS))


@loop(Pooling)
def _pool(jobs: Pointer, task: int, scratch: Pointer) -> None:
    job = jobs[0]
    region, part = divmod(task, ceil_divide(job.channels, _TASK_CHANNELS))
    first, bins, pixels = part * _TASK_CHANNELS, job.rows * job.columns, job.height * job.width
    channels, corners = min(_TASK_CHANNELS, job.channels - first), job.regions + 4 * region
    x = job.x + (job.images[region] * job.channels + first) * pixels
    y = job.y + (region * job.channels + first) * bins
    down, across = _side(job, corners + 1, job.rows), _side(job, corners, job.columns)
    samples, offsets, sums = down.samples * across.samples, as_int32(scratch), scratch + 4 * LANES
    neutral = repeat(-math.inf if job.takes_largest and samples else 0)
    divisor = 1 if job.takes_largest else max(samples, 1)
    for i in range(0, bins, LANES):
        lanes = first_lanes(bins - i)
        row, column = load(job.places + i, lanes), load(job.places + (bins + i), lanes)
        for channel in range(channels):
            store(sums + channel * LANES, neutral, ALL)
        for sample in range(samples):
            rows, row_weights = _taps(down, row, sample // across.samples, job.height)
            columns, column_weights = _taps(across, column, sample % across.samples, job.width)
            for k in range(4):
                store(offsets + k * LANES, rows[k // 2] * job.width + columns[k % 2], ALL)
            for channel in range(channels):
                total = load(sums + channel * LANES, ALL)
                for k in range(4):
                    term = pixels_at(x + channel * pixels, offsets + k * LANES, pixels)
                    term = term * (row_weights[k // 2] * column_weights[k % 2])
                    is_larger = (total < term) | (term != term)
                    total = select(is_larger, term, total) if job.takes_largest else total + term
                store(sums + channel * LANES, total, ALL)
        for channel in range(channels):
            store(y + (channel * bins + i), load(sums + channel * LANES, ALL) / divisor, lanes)


@inline
def _side(job: Pooling, corners: Pointer, bins: int) -> Side:
    """In float32, as the number of samples may turn on the last bit."""
    start = corners[0] * np.float32(job.scale)
    extent = corners[2] * np.float32(job.scale) - start
    if job.is_half_pixel:
        start = start - np.float32(0.5)
    else:
        extent = max(extent, np.float32(1))
    bin_size = extent / np.float32(bins)
    return Side(start, bin_size, job.ratio if job.ratio > 0 else max(0, math.ceil(bin_size)))


@inline
def _taps(
    side: Side, bins: Vector, sample: int, size: int
) -> tuple[tuple[Vector, Vector], tuple[Vector, Vector]]:
    """The two pixels around one sample of each bin, and their weights."""
    within = repeat(sample + 0.5) * side.bin_size / side.samples
    points = side.start + bins * side.bin_size + within
    is_off_image = (points < -1) | (size < points)
    points = clip(points, 0, size - 1)
    below = floor(points)
    weights = select(is_off_image, 0, 1 - (points - below)), select(is_off_image, 0, points - below)
    return (below, at_most(below + 1, size - 1)), weights
