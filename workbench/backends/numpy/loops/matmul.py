"""Matrix products. The right operand may have any strides, and is converted as it is packed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.layout import FLOAT32, Layout, Shape, dense
from workbench.backends.numpy.loops.chains import NO_CHAIN, finish_tile
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.launch import ZERO, Call, ceil_divide, loop
from workbench.backends.numpy.loops.primitives import Indices, Pointer, Vector, address_of, call_c
from workbench.backends.numpy.loops.processor import LANES, MULTIPLIES_FAST
from workbench.backends.numpy.loops.simd import (
    ALL,
    first_lanes,
    lane_sum,
    load,
    load_one,
    multiply_add,
    prefetch,
    repeat,
    store,
    store_transposed,
)
from workbench.backends.numpy.loops.team import TEAM
from workbench.backends.numpy.loops.tiles import (
    BLOCK_DEPTH,
    PANEL,
    Strided,
    block_multiplier,
    even_part,
    in_bytes,
    locate_part,
    packed_at,
    task_grid,
)
from workbench.backends.numpy.thresholds import FEW_ROWS
from workbench.ir import DType
from workbench.ops.machinery import HostArray


class Matrices(NamedTuple):
    """Where the operands' matrices lie, in elements."""

    a_starts: HostArray
    b_starts: HostArray
    rows: int
    depth: int
    columns: int
    a_row_step: int
    b_row_step: int
    b_column_step: int


class Product(NamedTuple):
    y: Pointer
    a: Pointer
    b: Pointer
    by_column: Pointer  # a number for each column of `b`, which `role` explains
    no_row_bias: Pointer
    a_starts: Indices  # where each matrix of the batch begins
    b_starts: Indices
    chain: Indices
    role: int
    by_column_varies: int
    rows: int
    depth: int
    columns: int
    a_row_step: int
    b_row_step: int
    b_column_step: int
    row_parts: int
    column_parts: int
    multiply_block: int


_OF_FLOATS = "b: T", "b by_column: T"
_OF_BYTES = "y: int32, b: B", "y: int32, b by_column: B"

_UNUSED, _BIAS, _ZERO_POINT = range(3)

_THIN_COLUMNS, _STREAMS = 1024, 8
AHEAD = 4096  # bytes. The processor's own prefetching stops at the end of each page.


def plan(a: Layout, b: Layout, by_column: Layout | None = None, dtype: DType = FLOAT32) -> Call:
    """For float32 `a`, and operands of rank 2 or more that are not empty.

    In float32 it is `a @ b + by_column`. In int32 it is `a @ (b - by_column)`, exact for bytes.
    `by_column` is dense, with one number or one for each column.
    """

    def launch(a: Layout, b: Layout, y: Layout, matrices: Matrices) -> Call:
        is_thin = matrices.rows < FEW_ROWS and dtype == FLOAT32
        row_parts, column_parts, tasks = (_thin_task_grid if is_thin else task_grid)(
            matrices.a_starts.size, matrices.rows, matrices.columns
        )
        job = Product(
            y=y,
            a=a,
            b=b,
            by_column=by_column or ZERO,
            no_row_bias=ZERO,
            chain=NO_CHAIN,
            **matrices._asdict(),
            role=_UNUSED if by_column is None else _BIAS if dtype == FLOAT32 else _ZERO_POINT,
            by_column_varies=by_column is not None and by_column.size > 1,
            row_parts=row_parts,
            column_parts=column_parts,
            multiply_block=block_multiplier(dtype),
        )
        return (_multiply_thin if is_thin else _multiply).plan(job, tasks)

    return on_suitable(launch, a, b, dtype)


def on_suitable(
    launch: Callable[[Layout, Layout, Layout, Matrices], Call], a: Layout, b: Layout, dtype: DType
) -> Call:
    """Plan for the operands and the result, after copying an operand that loops cannot read."""
    (*a_batch, rows, depth), (*b_batch, _, columns) = a.shape, b.shape
    batch = np.broadcast_shapes(tuple(a_batch), tuple(b_batch))
    y = Layout.dense((*batch, rows, columns), dtype)
    a_steps, b_steps = a.steps(y.ndim), b.steps(y.ndim)
    is_stack = bool(a_batch) and not b_batch  # The matrices of `a` are then the rows of one.
    if a_steps is None or (depth > 1 and a_steps[-1] != 1) or (is_stack and not a.is_dense):
        on_dense_a = on_suitable(launch, Layout.dense(a.shape, a.dtype), b, dtype)
        return lambda a, *others: on_dense_a(dense(a), *others)
    if b_steps is None or (columns > 1 and 1 not in b_steps[-2:]):
        on_dense_b = on_suitable(launch, a, Layout.dense(b.shape, b.dtype), dtype)
        return lambda a, b, *others: on_dense_b(a, dense(b), *others)
    if is_stack:
        rows, batch, a_steps = rows * math.prod(batch), (), [depth, 1]
    starts = _matrix_starts(batch, a_steps), _matrix_starts(batch, b_steps)
    return launch(a, b, y, Matrices(*starts, rows, depth, columns, a_steps[-2], *b_steps[-2:]))


def _thin_task_grid(matrices: int, rows: int, columns: int) -> tuple[int, int, int]:
    """Wide tasks read long stretches of memory, as long as their sums stay in the L1 cache."""
    parts = ceil_divide(columns, _THIN_COLUMNS * TEAM.size) * TEAM.size
    parts = min(parts, ceil_divide(columns, LANES))
    return 1, parts, matrices * parts


def _matrix_starts(batch: Shape, steps: list[int]) -> HostArray:
    starts = np.zeros(batch, np.int64)
    for positions, step in zip(np.indices(batch, sparse=True), steps, strict=False):
        starts += positions * step
    return starts


@loop(Product, *_OF_FLOATS, *_OF_BYTES, when=MULTIPLIES_FAST)
def _multiply(jobs: Pointer, task: int, packed: Pointer) -> None:
    job = jobs[0]
    matrix, top, rows, left, columns = locate_part(
        task, job.rows, job.columns, job.row_parts, job.column_parts
    )
    y = Strided(job.y + ((matrix * job.rows + top) * job.columns + left), job.columns)
    a = job.a + (job.a_starts[matrix] + top * job.a_row_step)
    b = job.b + (job.b_starts[matrix] + left * job.b_column_step)
    by_rows = job.b_column_step == 1 or job.columns == 1
    if job.role == _BIAS:
        _fill_with_bias(y, job, left, rows, columns)
    for k in range(0, job.depth, BLOCK_DEPTH):
        depth = min(BLOCK_DEPTH, job.depth - k)
        block = b + k * job.b_row_step
        if by_rows:
            _pack_rows(packed, Strided(block, job.b_row_step), depth, columns)
        else:
            pack_columns(packed, Strided(block, job.b_column_step), depth, columns)
        if job.role == _ZERO_POINT:
            _subtract_zero_points(packed, job, left, depth, columns)
        is_last = k + depth == job.depth
        following = b + columns * job.b_column_step if is_last else block + depth * job.b_row_step
        call_c(
            job.multiply_block,
            y,
            Strided(a + k, job.a_row_step),
            packed,
            (rows, depth, columns),
            Strided(job.no_row_bias, 0),
            k // BLOCK_DEPTH + (job.role == _BIAS),
            in_bytes(following, job.b_row_step if by_rows else job.b_column_step),
            BLOCK_DEPTH if by_rows else columns,
        )
    finish_tile(jobs, (matrix * job.rows + top, rows), (left, columns), packed)


@loop(Product, *_OF_FLOATS, when=MULTIPLIES_FAST)
def _multiply_thin(jobs: Pointer, task: int, scratch: Pointer) -> None:
    """For a few rows, whose time is that of reading `b` once."""
    job = jobs[0]
    matrix, across = divmod(task, job.column_parts)
    left, columns = even_part(across, job.column_parts, job.columns, LANES)
    # Sums in the result itself would share cache lines with the next thread's.
    y = Strided(scratch, ceil_divide(columns, LANES) * LANES)
    a = Strided(job.a + job.a_starts[matrix], job.a_row_step)
    b = job.b + (job.b_starts[matrix] + left * job.b_column_step)
    _fill_with_bias(y, job, left, job.rows, columns)  # It is zero when there is none.
    shape = job.rows, job.depth, columns
    if job.b_column_step == 1 or (job.columns == 1 and job.b_row_step != 1):
        _add_scaled_rows(y, a, Strided(b, job.b_row_step), shape)
    else:
        _add_dot_products(y, a, Strided(b, job.b_column_step), shape)
    for row in range(job.rows):
        result = job.y + ((matrix * job.rows + row) * job.columns + left)
        for i in range(0, columns, LANES):
            store(result + i, load(y.start + (row * y.row_step + i), ALL), first_lanes(columns - i))
    finish_tile(jobs, (matrix * job.rows, job.rows), (left, columns), scratch)


@inline
def _add_scaled_rows(y: Strided, a: Strided, b: Strided, shape: tuple[int, int, int]) -> None:
    """Several rows of `b` at once keep more reads in flight."""
    rows, depth, columns = shape
    for start in range(0, depth, _STREAMS):
        count, terms = min(_STREAMS, depth - start), b.start + start * b.row_step
        whole = columns - columns % LANES if count == _STREAMS else 0
        for row in range(rows):
            sums, factors = y.start + row * y.row_step, a.start + (row * a.row_step + start)
            # Constants let the compiler drop the inner loop and its masks in the usual case.
            for i in range(0, whole, LANES):
                _add_terms(sums + i, factors, Strided(terms + i, b.row_step), _STREAMS, ALL)
            for i in range(whole, columns, LANES):
                lanes = first_lanes(columns - i)
                _add_terms(sums + i, factors, Strided(terms + i, b.row_step), count, lanes)


@inline
def _add_terms(sums: Pointer, factors: Pointer, terms: Strided, count: int, lanes: int) -> None:
    part = repeat(0)
    for k in range(count):
        source = terms.start + k * terms.row_step
        prefetch(address_of(source + _STREAMS * terms.row_step))
        part = multiply_add(load_one(factors + k), load(source, lanes), part)
    store(sums, load(sums, lanes) + part, lanes)


@inline
def _add_dot_products(y: Strided, a: Strided, b: Strided, shape: tuple[int, int, int]) -> None:
    """The rows of `b` are the operand's columns."""
    rows, depth, columns = shape
    for column in range(columns):
        terms = b.start + column * b.row_step
        for row in range(rows):
            factors, total = a.start + row * a.row_step, repeat(0)
            for k in range(0, depth, LANES):
                lanes = first_lanes(depth - k)
                prefetch(address_of(terms + k) + AHEAD)
                total = multiply_add(load(factors + k, lanes), load(terms + k, lanes), total)
            result = y.start + (row * y.row_step + column)
            store(result, load_one(result) + lane_sum(total), 1)


@inline
def _pack_rows(packed: Pointer, b: Strided, depth: int, columns: int) -> None:
    for k in range(depth):
        source, target = b.start + k * b.row_step, packed + k * PANEL
        for left in range(0, columns, PANEL):
            for lane in range(0, PANEL, LANES):
                lanes = first_lanes(max(0, columns - left - lane))
                store(
                    target + (left * BLOCK_DEPTH + lane), load(source + (left + lane), lanes), ALL
                )


@inline
def pack_columns(packed: Pointer, b: Strided, depth: int, columns: int) -> None:
    """The rows of `b` are the operand's columns."""
    for left in range(0, columns, LANES):
        source, target = b.start + left * b.row_step, packed + packed_at(left)
        count = min(LANES, columns - left)
        squares = depth - depth % LANES if count == LANES else 0
        for k in range(0, squares, LANES):
            store_transposed(target + k * PANEL, PANEL, source + k, b.row_step)
        for k in range(squares, depth):
            # Lanes beyond the last column repeat it: stale denormals there would slow the tile.
            for lane in range(count):
                number = load_one(source + (lane * b.row_step + k))
                store(target + k * PANEL, number, ALL & (ALL << lane))


@inline
def _by_column(job: Product, column: int) -> Vector:
    if job.by_column_varies:
        return load(job.by_column + column, first_lanes(job.columns - column))
    return load_one(job.by_column)


@inline
def _fill_with_bias(y: Strided, job: Product, left: int, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(0, columns, LANES):
            bias = _by_column(job, left + column)
            store(y.start + (row * y.row_step + column), bias, first_lanes(columns - column))


@inline
def _subtract_zero_points(
    packed: Pointer, job: Product, left: int, depth: int, columns: int
) -> None:
    for column in range(0, columns, LANES):
        zero_points, start = _by_column(job, left + column), packed + packed_at(column)
        if zero_points != 0:
            for k in range(depth):
                store(start + k * PANEL, load(start + k * PANEL, ALL) - zero_points, ALL)
