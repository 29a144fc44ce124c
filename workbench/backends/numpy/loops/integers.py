"""Products of bytes, on processors that multiply and add four pairs of them in each lane.

Four bytes along the depth make a word, and words go through the packing and the tiles as floats
do. One operand must be signed and the other not, so the right one is shifted by 128 if need be.
The zero points come off at the end, with sums that wrap around as the result does:
(a - p) @ (b - q) = a @ b - p * sum(b) - q * (sum(a) - p * depth).
"""

from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.layout import INT32, Layout
from workbench.backends.numpy.loops import words
from workbench.backends.numpy.loops.chains import NO_CHAIN, finish_tile
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.launch import ZERO, Call, loop
from workbench.backends.numpy.loops.matmul import Matrices, on_suitable, pack_columns
from workbench.backends.numpy.loops.primitives import Indices, Pointer, call_c
from workbench.backends.numpy.loops.processor import LANES, MULTIPLIES_BYTES
from workbench.backends.numpy.loops.simd import (
    ALL,
    first_lanes,
    load,
    load_one,
    repeat,
    store,
)
from workbench.backends.numpy.loops.tiles import (
    BLOCK_COLUMNS,
    BLOCK_DEPTH,
    BLOCK_FLOATS,
    PANEL,
    Strided,
    block_multiplier,
    in_bytes,
    locate_part,
    packed_at,
    task_grid,
)

_WORD = 4  # bytes
_ONES, _SIGNS = 0x01010101, 0x80808080


class ByteProduct(NamedTuple):
    y: Pointer
    a: Pointer
    b: Pointer
    a_zero: Pointer
    b_zero: Pointer
    no_row_bias: Pointer
    a_starts: Indices
    b_starts: Indices
    chain: Indices
    rows: int
    depth: int
    columns: int
    a_row_step: int
    b_row_step: int
    b_column_step: int
    row_parts: int
    column_parts: int
    b_zero_varies: int
    b_shift: int
    multiply_block: int


def suits(b: Layout) -> bool:
    """Whether the depth, and the step between transposed columns, are whole words."""
    is_in_words = b.strides[-1] == 1 or b.strides[-1] % _WORD == 0
    return MULTIPLIES_BYTES and b.shape[-2] % _WORD == 0 and is_in_words


def plan(a: Layout, b: Layout, a_zero: Layout | None, b_zero: Layout | None) -> Call:
    """`a_zero` is one number. `b_zero` is dense, with one number or one for each column."""
    if b_zero and not a_zero:
        zero = np.zeros((), a.dtype)
        call = plan(a, b, Layout.of(zero), b_zero)
        return lambda a, b, _, b_zero: call(a, b, zero, b_zero)

    def launch(a: Layout, b: Layout, y: Layout, matrices: Matrices) -> Call:
        row_parts, column_parts, tasks = task_grid(
            matrices.a_starts.size, matrices.rows, matrices.columns
        )
        job = ByteProduct(
            y=y,
            a=a,
            b=b,
            a_zero=a_zero or np.zeros((), a.dtype),
            b_zero=b_zero or np.zeros((), b.dtype),
            no_row_bias=ZERO,
            chain=NO_CHAIN,
            **matrices._asdict(),
            row_parts=row_parts,
            column_parts=column_parts,
            b_zero_varies=b_zero is not None and b_zero.size > 1,
            b_shift=0 if a.dtype != b.dtype else 128 if b.dtype == np.int8 else -128,
            multiply_block=block_multiplier(INT32, a.dtype),
        )
        return _multiply_bytes.plan(job, tasks)

    return on_suitable(launch, a, b, INT32)


_USES = [f"y: int32, a a_zero: {left}, b b_zero: B" for left in ("uint8", "int8")]


@loop(ByteProduct, *_USES, when=MULTIPLIES_BYTES)
def _multiply_bytes(jobs: Pointer, task: int, packed: Pointer) -> None:
    job = jobs[0]
    matrix, top, rows, left, columns = locate_part(
        task, job.rows, job.columns, job.row_parts, job.column_parts
    )
    y = Strided(job.y + ((matrix * job.rows + top) * job.columns + left), job.columns)
    a = Strided(job.a + (job.a_starts[matrix] + top * job.a_row_step), job.a_row_step)
    b = job.b + (job.b_starts[matrix] + left * job.b_column_step)
    by_rows = job.b_column_step == 1 or job.columns == 1
    column_sums = packed + BLOCK_FLOATS
    for column in range(0, BLOCK_COLUMNS, LANES):
        store(column_sums + column, repeat(0), ALL)
    for k in range(0, job.depth, _WORD * BLOCK_DEPTH):
        depth = min(BLOCK_DEPTH, (job.depth - k) // _WORD)
        block = b + k * job.b_row_step
        if by_rows:
            _pack_rows(packed, Strided(block, job.b_row_step), depth, columns)
        else:
            source = Strided(words.pointer(block), job.b_column_step // _WORD)
            pack_columns(packed, source, depth, columns)
        _shift_and_sum(job, packed, column_sums, depth, columns)
        is_last = k + _WORD * depth == job.depth
        following = (
            b + columns * job.b_column_step if is_last else block + _WORD * depth * job.b_row_step
        )
        call_c(
            job.multiply_block,
            y,
            Strided(a.start + k, a.row_step),
            packed,
            (rows, depth, columns),
            Strided(job.no_row_bias, 0),
            k,
            in_bytes(following, job.b_row_step if by_rows else job.b_column_step),
            _WORD * BLOCK_DEPTH if by_rows else columns,
        )
    _remove_zero_points(job, y, a, column_sums, left, (rows, columns))
    finish_tile(jobs, (matrix * job.rows + top, rows), (left, columns), packed)


@inline
def _pack_rows(packed: Pointer, b: Strided, depth: int, columns: int) -> None:
    for k in range(depth):
        source = b.start + _WORD * k * b.row_step
        for left in range(0, columns, PANEL):
            for lane in range(0, PANEL, LANES):
                lanes = first_lanes(max(0, columns - left - lane))
                quads = words.interleave(source + (left + lane), b.row_step, lanes)
                store(packed + (left * BLOCK_DEPTH + k * PANEL + lane), quads, ALL)


@inline
def _shift_and_sum(
    job: ByteProduct, packed: Pointer, sums: Pointer, depth: int, columns: int
) -> None:
    """A whole panel at a time, so that no sum waits for the one before."""
    signs, ones = words.repeat(_SIGNS if job.b_shift else 0), words.repeat(_ONES)
    for left in range(0, columns, PANEL):
        at, totals = packed + packed_at(left), sums + left
        first, second, third = (
            load(totals, ALL),
            load(totals + LANES, ALL),
            load(totals + 2 * LANES, ALL),
        )
        for _ in range(depth):
            if job.b_shift:
                for lane in range(0, PANEL, LANES):
                    store(at + lane, words.flip(load(at + lane, ALL), signs), ALL)
            first = words.dot(job.a, first, ones, load(at, ALL))
            second = words.dot(job.a, second, ones, load(at + LANES, ALL))
            third = words.dot(job.a, third, ones, load(at + 2 * LANES, ALL))
            at = at + PANEL
        store(totals, first, ALL)
        store(totals + LANES, second, ALL)
        store(totals + 2 * LANES, third, ALL)


@inline
def _remove_zero_points(
    job: ByteProduct,
    y: Strided,
    a: Strided,
    column_sums: Pointer,
    left: int,
    shape: tuple[int, int],
) -> None:
    (rows, columns), b_zeros = shape, column_sums + BLOCK_COLUMNS
    a_zero, shifted_lanes = words.whole(load_one(job.a_zero)), 0
    for column in range(0, columns, LANES):
        zeros = load_one(job.b_zero)
        if job.b_zero_varies:
            zeros = load(job.b_zero + (left + column), first_lanes(columns - column))
        shifted_lanes |= zeros + job.b_shift != 0
        store(b_zeros + column, words.whole(zeros + job.b_shift), ALL)
        term = words.less_product(repeat(0), a_zero, load(column_sums + column, ALL))
        store(column_sums + column, term, ALL)
    for row in range(rows):
        line, row_sum = words.pointer(y.start + row * y.row_step), repeat(0)
        if shifted_lanes:
            source, count = words.pointer(a.start + row * a.row_step), job.depth // _WORD
            for k in range(0, count, LANES):
                quads = load(source + k, first_lanes(count - k))
                row_sum = words.dot(job.a, row_sum, quads, words.repeat(_ONES))
            row_sum = words.less_product(words.lane_sum(row_sum), a_zero, words.repeat(job.depth))
        for column in range(0, columns, LANES):
            lanes = first_lanes(columns - column)
            total = words.add(load(line + column, lanes), load(column_sums + column, ALL))
            if shifted_lanes:
                total = words.less_product(total, row_sum, load(b_zeros + column, ALL))
            store(line + column, total, lanes)
