"""Convolution and pooling of dense float32 images that are not empty, in 1 to 3 dimensions."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from workbench.backends.numpy.layout import FLOAT32, Layout, Shape
from workbench.backends.numpy.loops.chains import NO_CHAIN, finish_tile
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.formulas import at_least
from workbench.backends.numpy.loops.launch import (
    TASK_ELEMENTS,
    ZERO,
    Call,
    Loop,
    Operand,
    ceil_divide,
    loop,
)
from workbench.backends.numpy.loops.primitives import Indices, Pointer, Vector, call_c
from workbench.backends.numpy.loops.processor import LANES, MULTIPLIES_FAST
from workbench.backends.numpy.loops.simd import (
    ALL,
    first_lanes,
    load,
    load_one,
    multiply_add,
    select,
    store,
)
from workbench.backends.numpy.loops.taps import (
    Block,
    geometry_of,
    locate_block,
    plain_tap,
    read_tap,
)
from workbench.backends.numpy.loops.tiles import (
    BLOCK_COLUMNS,
    BLOCK_DEPTH,
    PANEL,
    Strided,
    block_multiplier,
    in_bytes,
    locate_part,
    locate_task,
    task_grid,
)
from workbench.ir import DType
from workbench.ops.routines import Windows

Combine: TypeAlias = Callable[[Vector, Vector, int, Pointer], Vector]


class Convolution(NamedTuple):
    y: Pointer
    x: Pointer
    w: Pointer
    bias: Pointer
    geometry: Indices
    chain: Indices
    groups: int
    channels: int  # in a group
    features: int  # in a group
    taps: int
    pixels: int
    columns: int  # the windows of an image
    row_parts: int
    column_parts: int
    multiply_block: int


class Channelwise(NamedTuple):
    y: Pointer
    x: Pointer
    w: Pointer
    initial: Pointer  # for each channel
    geometry: Indices
    chain: Indices
    planes: int
    channels: int
    taps: int
    pixels: int
    columns: int  # the windows of an image
    task_planes: int


def plan_convolution(
    x: Shape, w: Shape, has_bias: bool, windows: Windows, groups: int, dtype: DType = FLOAT32
) -> Call:
    """A product of the weights with the windows. With int32 as `dtype`, sums of bytes are exact."""
    features, count = w[0] // groups, math.prod(windows.counts)
    row_parts, column_parts, tasks = task_grid(x[0] * groups, features, count)
    job = Convolution(
        y=Layout.dense((x[0], w[0], *windows.counts), dtype),
        x=Layout.dense(x),
        w=Layout.dense(w),
        bias=Layout.dense(w[:1]) if has_bias else np.zeros(w[0], FLOAT32),
        geometry=geometry_of(windows),
        chain=NO_CHAIN,
        groups=groups,
        channels=w[1],
        features=features,
        taps=windows.taps,
        pixels=math.prod(windows.image),
        columns=count,
        row_parts=row_parts,
        column_parts=column_parts,
        multiply_block=block_multiplier(dtype),
    )
    return _convolve.plan(job, tasks)


@loop(Convolution, "y: float32", "y: int32", when=MULTIPLIES_FAST)
def _convolve(jobs: Pointer, task: int, packed: Pointer) -> None:
    job = jobs[0]
    image, top, rows, left, columns = locate_part(
        task, job.features, job.columns, job.row_parts, job.column_parts
    )
    block = locate_block(packed, job.geometry, job.taps, left, columns)
    feature, whole_depth = image % job.groups * job.features + top, job.channels * job.taps
    y = Strided(job.y + ((image * job.features + top) * job.columns + left), job.columns)
    x = job.x + image * job.channels * job.pixels
    channel, tap = x, 0
    for k in range(0, whole_depth, BLOCK_DEPTH):
        depth = min(BLOCK_DEPTH, whole_depth - k)
        for row in range(depth):
            _pack_tap(packed + row * PANEL, block, channel, tap, columns)
            tap += 1
            if tap == job.taps:
                channel, tap = channel + job.pixels, 0
        following = channel if k + depth < whole_depth else x + columns
        call_c(
            job.multiply_block,
            y,
            Strided(job.w + (feature * whole_depth + k), whole_depth),
            packed,
            (rows, depth, columns),
            Strided(job.bias + feature, 1),
            k // BLOCK_DEPTH,
            in_bytes(following + block.origins[0], job.pixels),
            min(job.channels, ceil_divide(BLOCK_DEPTH, job.taps)),
        )
    finish_tile(jobs, (image * job.features + top, rows), (left, columns), packed)


@inline
def _pack_tap(target: Pointer, block: Block, channel: Pointer, tap: int, columns: int) -> None:
    source, is_plain = plain_tap(block, channel, tap)
    if is_plain:
        for panel in range(0, columns, PANEL):
            for lane in range(0, PANEL, LANES):
                store(
                    target + (panel * BLOCK_DEPTH + lane), load(source + (panel + lane), ALL), ALL
                )
        return
    vector = 0
    for panel in range(0, columns, PANEL):
        for lane in range(0, min(PANEL, columns - panel), LANES):
            pixels, _ = read_tap(block, channel, tap, vector)
            store(target + (panel * BLOCK_DEPTH + lane), pixels, ALL)
            vector += 1


def plan_depthwise(x: Shape, w: Shape, has_bias: bool, windows: Windows) -> Call:
    """One filter for each channel."""
    bias = Layout.dense(w[:1]) if has_bias else np.zeros(w[0], FLOAT32)
    return _plan_channelwise(_DEPTHWISE, x, Layout.dense(w), bias, windows)


def plan_pooling(x: Shape, windows: Windows, *, largest: bool) -> Call:
    """The maximum or the sum of each window."""
    initial = np.full(x[1], -math.inf if largest else 0, FLOAT32)
    return _plan_channelwise(_MAXIMA if largest else _SUMS, x, ZERO, initial, windows)


@inline
def _add_weighted(total: Vector, pixels: Vector, lanes: int, weight: Pointer) -> Vector:
    return multiply_add(pixels, load_one(weight), total)


@inline
def _add(total: Vector, pixels: Vector, lanes: int, weight: Pointer) -> Vector:
    return total + pixels


@inline
def _keep_larger(peak: Vector, pixels: Vector, lanes: int, weight: Pointer) -> Vector:
    return select(pixels != pixels, pixels, at_least(peak, select(lanes, pixels, peak)))


def _plan_channelwise(
    channelwise: Loop, x: Shape, w: Operand, initial: Operand, windows: Windows
) -> Call:
    planes, count = x[0] * x[1], math.prod(windows.counts)
    task_planes = TASK_ELEMENTS // 2 // min(count, BLOCK_COLUMNS)
    job = Channelwise(
        y=Layout.dense((*x[:2], *windows.counts)),
        x=Layout.dense(x),
        w=w,
        initial=initial,
        geometry=geometry_of(windows),
        chain=NO_CHAIN,
        planes=planes,
        channels=x[1],
        taps=windows.taps,
        pixels=math.prod(windows.image),
        columns=count,
        task_planes=task_planes,
    )
    tasks = ceil_divide(planes, task_planes) * ceil_divide(count, BLOCK_COLUMNS)
    return channelwise.plan(job, tasks)


def _loop_for(combine: Combine) -> Loop:
    def combine_taps(jobs: Pointer, task: int, scratch: Pointer) -> None:
        job = jobs[0]
        _, top, left = locate_task(task, job.planes, job.columns, job.task_planes, BLOCK_COLUMNS)
        columns = min(BLOCK_COLUMNS, job.columns - left)
        block = locate_block(scratch, job.geometry, job.taps, left, columns)
        planes = min(job.task_planes, job.planes - top)
        for plane in range(top, top + planes):
            x, y = job.x + plane * job.pixels, job.y + (plane * job.columns + left)
            channel = plane % job.channels
            for vector in range(ceil_divide(columns, LANES)):
                total = load_one(job.initial + channel)
                for tap in range(job.taps):
                    pixels, lanes = read_tap(block, x, tap, vector)
                    total = combine(total, pixels, lanes, job.w + (channel * job.taps + tap))
                store(y + vector * LANES, total, first_lanes(columns - vector * LANES))
        finish_tile(jobs, (top, planes), (left, columns), scratch)

    return Loop(combine_taps, combine.__name__).declare(Channelwise)


_DEPTHWISE, _SUMS, _MAXIMA = map(_loop_for, [_add_weighted, _add, _keep_larger])
