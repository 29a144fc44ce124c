"""Run the loops of several nodes in turn on one block of elements, while it is in the cache.

A stage is the very machine code that its node runs alone, so a chain changes no bit and compiles
nothing new. It is a table of words, and the values between its stages are blocks of scratch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from workbench.backends.numpy.layout import Layout, Shape
from workbench.backends.numpy.loops.compiler import Routine, inline
from workbench.backends.numpy.loops.launch import TASK_ELEMENTS, Launch, ceil_divide, loop
from workbench.backends.numpy.loops.maps import merged_axes
from workbench.backends.numpy.loops.primitives import (
    Indices,
    Pointer,
    PointerType,
    address_of,
    call_c,
    words_at,
)
from workbench.backends.numpy.loops.team import SCRATCH_BYTES, extra_operands
from workbench.backends.numpy.loops.tiles import BLOCK_COLUMNS, locate_task
from workbench.ops.machinery import HostArray

NO_CHAIN = np.zeros(1, np.int64)

_BLOCK = 2048  # elements. A few blocks fit the L1 cache.
_AXES = 4  # the most that rows may be spread over

# A table is this header, a record for each place that holds a value, and one for each stage.
_RUN, _BLOCK_ROWS, _BLOCK_COLUMNS, _PLACES, _STAGES, _LENGTHS = range(6)
_HEADER = _LENGTHS + _AXES

# A place. Its steps are in bytes.
_SOURCE, _ORIGIN, _COLUMN_STEP, _ROW_STEPS = range(4)
_PLACE = _ROW_STEPS + _AXES
_RESULT, _SCRATCH, _NUMBER = -1, -2, -3  # Other sources count the call's arrays.

# A stage is a `Map` and its two axes, with places for pointers and flags for lengths.
_JOB_AXES, _JOB_SIZE, _INNER, _OUTER, _FUNCTION, _STAGE = 4, 6, 9, 13, 17, 18
_WORKSPACE = 2048  # bytes of scratch, for a stage and the addresses of the places


class Stage(NamedTuple):
    """A planned `Map`. `reads` numbers its operands: the chain's inputs, then earlier results."""

    launch: Launch
    reads: Sequence[int]
    takes_rows: bool


class Chained(NamedTuple):
    y: Pointer
    chain: Indices
    rows: int
    columns: int
    task_rows: int
    task_columns: int


def plan(inputs: Sequence[Layout], stages: Sequence[Stage]) -> Launch | None:
    """The result of the last stage, or None if the stages cannot share blocks."""
    widths = {stage.launch.job.axes[0, 0].item() for stage in stages if stage.takes_rows}
    grid = _grid(inputs, stages, min(widths, default=None)) if len(widths) < 2 else None
    if grid is None:
        return None
    columns = grid.width if widths else min(grid.width, _BLOCK)
    if (table := _table(inputs, stages, grid, columns, range(len(inputs)))) is None:
        return None
    rows, task_columns = math.prod(grid.lengths), min(grid.width, TASK_ELEMENTS)
    task_rows = ceil_divide(TASK_ELEMENTS, task_columns)
    job = Chained(
        Layout.dense(stages[-1].launch.shape), table, rows, grid.width, task_rows, task_columns
    )
    tasks = ceil_divide(rows, task_rows) * ceil_divide(grid.width, task_columns)
    return _chain.plan(job, tasks, len(inputs), stages[-1].launch.dtype)


def plan_after(head: Launch, inputs: Sequence[Layout], stages: Sequence[Stage]) -> Launch | None:
    """A product whose tasks each finish their own tile. Its result is the last of `inputs`."""
    product, last = inputs[-1], stages[-1].launch
    if last.shape != product.shape or last.dtype.itemsize != product.dtype.itemsize:
        return None
    if (grid := _grid(inputs, stages, head.job.columns)) is None:
        return None
    sources = [*range(len(inputs) - 1), _RESULT]
    table = _table(inputs, stages, grid, min(grid.width, BLOCK_COLUMNS), sources)
    if table is None:
        return None
    return head.loop.plan(head.job._replace(chain=table), head.tasks, len(inputs) - 1, last.dtype)


class _Grid(NamedTuple):
    """The elements as rows."""

    width: int
    lengths: Shape  # of the axes that the rows are spread over, from the innermost out
    steps: list[Shape]  # of each input and of the result: along a row, then along those axes


def _grid(inputs: Sequence[Layout], stages: Sequence[Stage], width: int | None) -> _Grid | None:
    """Without a `width`, rows are as long as they can be."""
    layouts = [*inputs, stages[-1].launch.job.y]
    try:
        shape = np.broadcast_shapes(*[x.shape for x in layouts])
    except ValueError:
        return None
    steps = [own for x in layouts if (own := x.steps(len(shape))) is not None]
    if 0 in shape or len(steps) < len(layouts):
        return None
    axes = [[shape[axis], *[own[axis] for own in steps]] for axis in reversed(range(len(shape)))]
    if width is None:
        inner, outer = (merged := merged_axes(axes))[:1], merged[1:]
    else:
        cut = next((n for n in range(len(axes)) if math.prod(shape[-1 - n :]) >= width), 0) + 1
        inner, outer = merged_axes(axes[:cut]), merged_axes(axes[cut:])
    if len(inner) != 1 or width not in (None, inner[0][0]) or len(outer) > _AXES:
        return None
    if not set(inner[0][1:]) <= {0, 1}:
        return None
    outer += [[1] + [0] * len(layouts)] * (_AXES - len(outer))
    lengths, *steps_of_each = zip(*inner, *outer, strict=True)
    return _Grid(lengths[0], lengths[1:], steps_of_each)


class _Held(NamedTuple):
    """Where a value is for a block, and its steps there in elements."""

    place: int
    column_step: int
    row_step: int


def _table(
    inputs: Sequence[Layout],
    stages: Sequence[Stage],
    grid: _Grid,
    columns: int,
    sources: Sequence[int],
) -> HostArray | None:
    places: list[list[int]] = []

    def in_array(source: int, layout: Layout, steps: Shape) -> _Held:
        places.append([source, 0, *[step * layout.dtype.itemsize for step in steps]])
        return _Held(len(places) - 1, *steps[:2])

    def fixed(source: int, origin: int) -> int:
        places.append([source, origin] + [0] * (1 + _AXES))
        return len(places) - 1

    values = list(map(in_array, sources, inputs, grid.steps))
    block_bytes = 4 * ceil_divide(max(_BLOCK, columns), 64) * 64
    free = list(range(_WORKSPACE, SCRATCH_BYTES - block_bytes, block_bytes))[::-1]
    last_reader = {value: stage for stage in stages for value in stage.reads}
    records: list[int] = []
    for stage in stages:
        job, given = stage.launch.job, iter(stage.reads)
        operands = [
            values[next(given)]
            if isinstance(operand, Layout)
            else _Held(fixed(_NUMBER, operand.view(np.uint32).item()), 0, 0)
            for operand in (job.a, job.b, job.c)
        ]
        by_row = any(x.row_step for x in operands)
        by_column = any(x.column_step for x in operands)
        is_dense = operands[0][1:] == (1, grid.width) or grid.lengths[0] == operands[0][1] == 1
        if (stage.takes_rows and not is_dense) or columns > TASK_ELEMENTS or not free:
            return None
        if stage is stages[-1]:
            y = in_array(_RESULT, job.y, grid.steps[-1])
            by_row, by_column = True, stage.takes_rows or y.column_step != 0
        else:
            is_wide = by_column and job.y.size == job.size
            y = _Held(fixed(_SCRATCH, free.pop()), is_wide, by_row * (columns if is_wide else 1))
        values.append(y)
        for value in dict.fromkeys(stage.reads):
            if value >= len(inputs) and last_reader[value] is stage:
                free.append(places[values[value].place][_ORIGIN])
        at, column_steps, row_steps = zip(*operands, strict=True)
        records += [y.place, *at, 0, 2, 0, y.row_step, np.float64(job.number).view(np.int64).item()]
        records += [by_column, *column_steps, by_row, *row_steps, stage.launch.address]
    header = [_RUN_TILE.address, max(1, _BLOCK // columns), columns, len(places), len(stages)]
    words = [word for place in places for word in place]
    return np.array([*header, *grid.lengths, *words, *records], np.int64)


@inline
def finish_tile(
    jobs: Pointer, rows: tuple[int, int], columns: tuple[int, int], scratch: Pointer
) -> None:
    """Run the job's chain, if it has one. `rows` and `columns` are each a start and a count."""
    job = jobs[0]
    if job.chain[_RUN]:
        arrays = extra_operands(jobs)
        call_c(job.chain[_RUN], job.chain, arrays, address_of(job.y), rows, columns, scratch)


@loop(Chained)
def _chain(jobs: Pointer, task: int, scratch: Pointer) -> None:
    job = jobs[0]
    _, top, left = locate_task(task, job.rows, job.columns, job.task_rows, job.task_columns)
    rows, columns = min(job.task_rows, job.rows - top), min(job.task_columns, job.columns - left)
    finish_tile(jobs, (top, rows), (left, columns), scratch)


def _run_tile(
    chain: Pointer,
    arrays: Pointer,
    result: int,
    rows: tuple[int, int],
    columns: tuple[int, int],
    scratch: Pointer,
) -> None:
    job = words_at(address_of(scratch))
    addresses, lengths = job + _STAGE, chain + _LENGTHS
    row, bottom, right = rows[0], rows[0] + rows[1], columns[0] + columns[1]
    while row < bottom:
        rest, first = divmod(row, lengths[0])
        rest, second = divmod(rest, lengths[1])
        fourth, third = divmod(rest, lengths[2])
        height = min(chain[_BLOCK_ROWS], bottom - row, lengths[0] - first)
        for column in range(columns[0], right, chain[_BLOCK_COLUMNS]):
            record = chain + _HEADER
            for index in range(chain[_PLACES]):
                steps = record + _ROW_STEPS
                offset = first * steps[0] + second * steps[1] + third * steps[2] + fourth * steps[3]
                start = _start_of(record, arrays, result, scratch)
                addresses[index] = start + offset + column * record[_COLUMN_STEP]
                record = record + _PLACE
            width = min(chain[_BLOCK_COLUMNS], right - column)
            for index in range(chain[_STAGES]):
                _run_stage(record + index * _STAGE, job, addresses, height, width)
        row += height


@inline
def _start_of(place: Pointer, arrays: Pointer, result: int, scratch: Pointer) -> int:
    source, start = place[_SOURCE], result
    if source >= 0:
        start = arrays[source]
    elif source == _SCRATCH:
        start = address_of(scratch) + place[_ORIGIN]
    elif source == _NUMBER:
        start = address_of(place + _ORIGIN)
    return start


@inline
def _run_stage(stage: Pointer, job: Pointer, addresses: Pointer, height: int, width: int) -> None:
    for index in range(_FUNCTION):
        job[index] = addresses[stage[index]] if index < _JOB_AXES else stage[index]
    job[_INNER], job[_OUTER] = width if stage[_INNER] else 1, height if stage[_OUTER] else 1
    job[_JOB_AXES], job[_JOB_SIZE] = address_of(job + _INNER), job[_INNER] * job[_OUTER]
    call_c(stage[_FUNCTION], job, 0, 0)


_WORDS, _SPAN = PointerType("int64"), types.UniTuple(types.int64, 2)
_RUN_TILE = Routine(
    _run_tile, types.void(_WORDS, _WORDS, types.int64, _SPAN, _SPAN, PointerType("float32"))
).declare()
