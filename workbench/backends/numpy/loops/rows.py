"""Loops over the rows of dense arrays. A row is read several times while it is in the cache."""

import math

import numpy as np

from workbench.backends.numpy.layout import Layout, Shape
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.formulas import at_least, exp_of_negative
from workbench.backends.numpy.loops.launch import TASK_ELEMENTS, ZERO, Call, Loop, ceil_divide, loop
from workbench.backends.numpy.loops.maps import Map
from workbench.backends.numpy.loops.primitives import Pointer, Vector
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import (
    first_lanes,
    lane_maximum,
    lane_sum,
    load,
    multiply_add,
    repeat,
    select,
    square_root,
    store,
)

_RUN = 64 * LANES  # Long rows are summed in runs, so that small terms are not lost.


def plan_softmax(shape: Shape, width: int) -> Call:
    """Over each `width` consecutive elements of float32."""
    x = Layout.dense(shape)
    return _plan(_softmax, x, x, width)


def plan_sums(x: Layout, shape: Shape, divisor: int) -> Call:
    """The sum of each row over `divisor`, in an array of `shape`."""
    y = Layout.dense(shape, x.dtype)
    return _plan(_sum, y, x, x.size // y.size, divisor)


def plan_extremes(x: Layout) -> Call:
    """Pairs, for pieces of `x`: how far it reaches below zero and above, or NaN if it has one."""
    return _plan(_extremes, Layout.dense((ceil_divide(x.size, TASK_ELEMENTS), 2)), x, TASK_ELEMENTS)


def plan_normalization(
    x: Layout, scale: Layout | None, bias: Layout | None, width: int, epsilon: float, centre: bool
) -> Call:
    """Give each row a mean square of 1. `scale` and `bias` are rows."""
    y = Layout.dense(x.shape, x.dtype)
    return _plan(_standardize if centre else _normalize, y, x, width, epsilon, scale, bias)


def _plan(
    loop: Loop,
    y: Layout,
    x: Layout,
    width: int,
    number: float = 0,
    scale: Layout | None = None,
    bias: Layout | None = None,
) -> Call:
    row = np.array([[width, 1, scale is not None, bias is not None]], np.int64)
    job = Map(y, x, scale or ZERO, bias or ZERO, row, 1, x.size, width, number)
    return loop.plan(job, ceil_divide(x.size, _task_span(width)))


@inline
def _task_span(width: int) -> int:
    return ceil_divide(TASK_ELEMENTS, width) * width


@inline
def _row_starts(task: int, size: int, width: int) -> range:
    span = _task_span(width)
    return range(task * span, min(size, (task + 1) * span), width)


@inline
def _add_run(total: Vector, excess: Vector, part: Vector) -> tuple[Vector, Vector]:
    """Kahan's sum: `excess` is what rounding has added to `total`. It is 0 for an infinite one."""
    part = part - excess
    grown = total + part
    excess = grown - total - part
    return grown, select(excess * 0 != 0, 0, excess)


@inline
def _moment(x: Pointer, width: int, origin: Vector, squared: bool) -> Vector:
    """The sum of the distances from `origin`, or of their squares."""
    total = excess = repeat(0)
    for start in range(0, width, _RUN):
        part = repeat(0)
        for i in range(start, min(width, start + _RUN), LANES):
            lanes = first_lanes(width - i)
            distance = select(lanes, load(x + i, lanes) - origin, 0)
            part = multiply_add(distance, distance, part) if squared else part + distance
        total, excess = _add_run(total, excess, part)
    return lane_sum(total)


@loop(Map, "y a: T")
def _sum(jobs: Pointer, task: int, scratch: Pointer) -> None:
    y, x, _, _, axes, _, size, _, divisor = jobs[0]
    width = axes[0]
    y = y + task * (_task_span(width) // width)
    for row, start in enumerate(_row_starts(task, size, width)):
        store(y + row, _moment(x + start, width, repeat(0), False) / divisor, 1)


@loop(Map)
def _extremes(jobs: Pointer, task: int, scratch: Pointer) -> None:
    y, x, _, _, _, _, size, width, _ = jobs[0]
    lowest_negated, highest, nan_lanes = repeat(0), repeat(0), 0
    for i in range(task * width, min(size, (task + 1) * width), LANES):
        vector = load(x + i, first_lanes(size - i))
        lowest_negated, highest = at_least(lowest_negated, 0 - vector), at_least(highest, vector)
        nan_lanes |= vector != vector
    store(y + 2 * task, repeat(math.nan) if nan_lanes else lane_maximum(lowest_negated), 1)
    store(y + (2 * task + 1), repeat(math.nan) if nan_lanes else lane_maximum(highest), 1)


@loop(Map)
def _softmax(jobs: Pointer, task: int, scratch: Pointer) -> None:
    job = jobs[0]
    width = job.axes[0]
    for start in _row_starts(task, job.size, width):
        softmax_row(job.y + start, job.a + start, width)


@inline
def softmax_row(y: Pointer, x: Pointer, width: int) -> None:
    peak = repeat(-math.inf)  # It overlooks a NaN, which then spreads through the sum.
    for i in range(0, width, LANES):
        lanes = first_lanes(width - i)
        peak = at_least(peak, select(lanes, load(x + i, lanes), -math.inf))
    peak = lane_maximum(peak)
    total = excess = repeat(0)
    for run in range(0, width, _RUN):
        part = repeat(0)
        for i in range(run, min(width, run + _RUN), LANES):
            lanes = first_lanes(width - i)
            power = exp_of_negative(select(lanes, load(x + i, lanes) - peak, -math.inf))
            store(y + i, power, lanes)
            part = part + power
        total, excess = _add_run(total, excess, part)
    share = 1 / lane_sum(total)
    for i in range(0, width, LANES):
        lanes = first_lanes(width - i)
        store(y + i, load(y + i, lanes) * share, lanes)


@loop(Map, "y a b: T", "y a b c: T")
def _standardize(jobs: Pointer, task: int, scratch: Pointer) -> None:
    _normalize_rows(jobs[0], task, True)


@loop(Map, "y a b: T")
def _normalize(jobs: Pointer, task: int, scratch: Pointer) -> None:
    _normalize_rows(jobs[0], task, False)


@inline
def _normalize_rows(job: Map, task: int, is_centred: bool) -> None:
    width, is_scaled, has_bias = job.axes[0], job.axes[2], job.axes[3]
    for start in _row_starts(task, job.size, width):
        x, y = job.a + start, job.y + start
        mean = _moment(x, width, repeat(0), False) / width if is_centred else repeat(0)
        gain = 1 / square_root(_moment(x, width, mean, True) / width + job.number)
        for i in range(0, width, LANES):
            lanes = first_lanes(width - i)
            vector = (load(x + i, lanes) - mean) * gain
            if is_scaled:
                vector = vector * load(job.b + i, lanes)
            if has_bias:
                vector = vector + load(job.c + i, lanes)
            store(y + i, vector, lanes)
