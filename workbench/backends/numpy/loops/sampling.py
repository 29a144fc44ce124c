"""GridSample. A block of points finds its pixels and weights once, and every channel uses them."""

import math
from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.layout import Layout
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.formulas import clip
from workbench.backends.numpy.loops.launch import TASK_ELEMENTS, Call, ceil_divide, loop
from workbench.backends.numpy.loops.primitives import (
    VECTOR,
    Code,
    Emitter,
    Indices,
    Pointer,
    Vector,
    primitive,
)
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import (
    ALL,
    as_int32,
    first_lanes,
    gather,
    lanes_within,
    load,
    multiply_add,
    repeat,
    select,
    store,
    with_sign,
)
from workbench.backends.numpy.loops.team import TEAM
from workbench.ops.routines.interpolation import FAR

PADDINGS = ("zeros", "border", "reflection")
_ZEROS, _BORDER, _REFLECTION = range(3)

MOST_PIXELS = 1 << 24
"""In one channel. Offsets are reckoned in float32, which counts exactly up to here."""

MOST_AXES = 3

_OUTSIDE = -2.0 * MOST_PIXELS  # An offset stays negative, whatever the other axes add to it.
_CORNER = 2 * LANES  # In scratch, a corner is a vector of offsets and then one of weights.
_BLOCK_CORNERS = 1 << 14  # of single points. They take 128 KiB.
_CUBIC_A = -0.75


class Sampling(NamedTuple):
    y: Pointer
    x: Pointer
    grid: Pointer
    sizes: Indices  # from the innermost axis out, as the grid lists them
    point_offsets: Pointer  # where each lane's point lies in the grid
    rank: int
    images: int
    channels: int
    pixels: int
    points: int
    taps: int  # along one axis
    corners: int
    padding: int
    align_corners: int
    block_points: int
    task_blocks: int


def plan(x: Layout, grid: Layout, taps: int, padding: str, align_corners: bool) -> Call:
    """For dense float32 that is not empty. `taps` is 1 for nearest, 2 for linear, 4 for cubic."""
    images, channels, *sizes = x.shape
    points, corners = math.prod(grid.shape[1:-1]), taps ** len(sizes)
    share = ceil_divide(points, ceil_divide(TEAM.size, images) * LANES) * LANES
    block_points = min(share, _BLOCK_CORNERS // corners)
    task_blocks = ceil_divide(TASK_ELEMENTS, block_points * corners * channels)
    job = Sampling(
        y=Layout.dense((images, channels, *grid.shape[1:-1])),
        x=Layout.dense(x.shape),
        grid=Layout.dense(grid.shape),
        sizes=np.array(sizes[::-1], np.int64),
        point_offsets=np.arange(LANES, dtype=np.int32) * len(sizes),
        rank=len(sizes),
        images=images,
        channels=channels,
        pixels=math.prod(sizes),
        points=points,
        taps=taps,
        corners=corners,
        padding=PADDINGS.index(padding),
        align_corners=align_corners,
        block_points=block_points,
        task_blocks=task_blocks,
    )
    return _sample.plan(job, ceil_divide(images * ceil_divide(points, block_points), task_blocks))


@primitive(VECTOR)
def floor(emit: Emitter, x: Code) -> Code:
    return emit.float_intrinsic("floor", x)


@primitive(VECTOR)
def _round_to_even(emit: Emitter, x: Code) -> Code:
    return emit.float_intrinsic("rint", x)


@primitive(VECTOR)
def _remainder(emit: Emitter, x: Code, period: Code) -> Code:
    """Exact for whole numbers, but that of a far one may be off by some periods."""
    period = emit.vector(period)
    turns = floor(emit, emit.fdiv(x, period))
    return emit.float_intrinsic("fma", turns, emit.fneg(period), x)


@loop(Sampling, "point_offsets: int32")
def _sample(jobs: Pointer, task: int, scratch: Pointer) -> None:
    job = jobs[0]
    blocks, first = ceil_divide(job.points, job.block_points), task * job.task_blocks
    for block in range(first, min(job.images * blocks, first + job.task_blocks)):
        image, start = block // blocks, block % blocks * job.block_points
        count = min(job.block_points, job.points - start)
        for i in range(0, count, LANES):
            grid = job.grid + (image * job.points + start + i) * job.rank
            _find_corners(job, grid, first_lanes(count - i), scratch + 2 * i * job.corners)
        for channel in range(image * job.channels, (image + 1) * job.channels):
            x, y = job.x + channel * job.pixels, job.y + (channel * job.points + start)
            for i in range(0, count, LANES):
                store(y + i, _blend(job, x, scratch + 2 * i * job.corners), first_lanes(count - i))


@inline
def pixels_at(channel: Pointer, offsets: Pointer, size: int) -> Vector:
    """An offset outside the channel gives zero, so no coordinate can cause a stray read."""
    return gather(channel, offsets, lanes_within(offsets, 0, size))


@inline
def _blend(job: Sampling, x: Pointer, corners: Pointer) -> Vector:
    total = repeat(-0.0)
    for at in range(0, job.corners * _CORNER, _CORNER):
        pixels = pixels_at(x, as_int32(corners + at), job.pixels)
        total = multiply_add(pixels, load(corners + (at + LANES), ALL), total)
    return total


@inline
def _find_corners(job: Sampling, grid: Pointer, lanes: int, corners: Pointer) -> None:
    """For a vector of points. Each axis multiplies the corners so far by its taps."""
    store(as_int32(corners), repeat(0), ALL)
    store(corners + LANES, repeat(1), ALL)
    known, step = _CORNER, 1
    for axis in range(job.rank):
        size, along = job.sizes[axis], gather(grid + axis, job.point_offsets, lanes) + 1
        place = along * 0.5 * (size - 1) if job.align_corners else (along * size - 1) * 0.5
        place = clip(place, -FAR, FAR)
        whole = _round_to_even(place) if job.taps == 1 else floor(place)
        for tap in range(job.taps - 1, -1, -1):  # Tap 0 overwrites what the others read.
            shift = tap - (job.taps - 1) // 2
            index = _inside(job, whole, shift, size)
            offset = select((-1 < index) & (index < size), index * step, _OUTSIDE)  # noqa: SIM300
            weight = _weight(with_sign(place - whole - shift, 1), job.taps)
            for at in range(0, known, _CORNER):
                source, target = corners + at, corners + (tap * known + at)
                store(as_int32(target), load(as_int32(source), ALL) + offset, ALL)
                store(target + LANES, load(source + LANES, ALL) * weight, ALL)
        known, step = known * job.taps, step * size


@inline
def _weight(distance: Vector, taps: int) -> Vector:
    """A NaN passes, and so reaches the result."""
    if taps == 1:
        return distance * 0 + 1
    if taps == 2:
        return 1 - distance
    near = (distance - 1) * (((_CUBIC_A + 2) * distance - 1) * distance - 1)
    return select(distance < 1, near, _CUBIC_A * (distance - 1) * (distance - 2) * (distance - 2))


@inline
def _inside(job: Sampling, whole: Vector, shift: int, size: int) -> Vector:
    """The pixel that stands in for `whole + shift`."""
    if job.padding == _ZEROS:
        return whole + shift
    if job.padding == _BORDER or size == 1:
        return clip(whole + shift, 0, size - 1)
    # The mirror goes through the centre of the last pixel, or along its outer edge.
    period = 2 * size - 2 if job.align_corners else 2 * size
    index = _remainder(_remainder(whole, period) + shift, period)  # A far sum would be rounded.
    return select(index < size, index, (period if job.align_corners else period - 1) - index)
