"""A few rows times weights of four bits, which are read as they are stored."""

from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.layout import Layout
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.launch import Call, ceil_divide, loop
from workbench.backends.numpy.loops.matmul import AHEAD
from workbench.backends.numpy.loops.primitives import Pointer, Vector, address_of
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import (
    ALL,
    first_lanes,
    lane_sum,
    load,
    load_alternate,
    load_one,
    multiply_add,
    prefetch,
    repeat,
    store,
)
from workbench.backends.numpy.loops.team import SCRATCH_BYTES
from workbench.backends.numpy.loops.words import load_nibbles

_TASK_BYTES = 1 << 15
_MIDDLE = np.array(0x88, np.uint8)


class NibbleProduct(NamedTuple):
    y: Pointer
    a: Pointer
    b: Pointer
    scales: Pointer
    zero_points: Pointer
    rows: int
    depth: int
    columns: int
    blocks: int
    block_bytes: int
    has_zero_points: int
    task_columns: int


def plan(a: Layout, b: Layout, scales: Layout, zero_points: Layout | None) -> Call | None:
    """For dense operands. `b` is (columns, blocks, bytes), and its zero points are packed too."""
    (*batch, depth), (columns, blocks, block_bytes) = a.shape, b.shape
    if 8 * blocks * (block_bytes + LANES) > SCRATCH_BYTES:
        return None
    task_columns = ceil_divide(_TASK_BYTES, blocks * block_bytes)
    y, rows = Layout.dense((*batch, columns)), a.size // depth
    sizes = rows, depth, columns, blocks, block_bytes, zero_points is not None, task_columns
    job = NibbleProduct(y, a, b, scales, zero_points or _MIDDLE, *sizes)
    return _multiply_nibbles.plan(job, ceil_divide(columns, task_columns))


@loop(NibbleProduct, "b zero_points: uint8")
def _multiply_nibbles(jobs: Pointer, task: int, factors: Pointer) -> None:
    job = jobs[0]
    left = task * job.task_columns
    for row in range(job.rows):
        _sort_factors(factors, job.a + row * job.depth, job)
        for column in range(left, min(job.columns, left + job.task_columns)):
            # Constants let the compiler drop the inner loop and its masks in the usual case.
            if job.block_bytes == 16 and not job.has_zero_points:
                total = _column_sum(job, factors, column, 16, False)
            else:
                total = _column_sum(job, factors, column, job.block_bytes, job.has_zero_points != 0)
            store(job.y + (row * job.columns + column), total, 1)


@inline
def _sort_factors(factors: Pointer, a: Pointer, job: NibbleProduct) -> None:
    """For each vector of bytes, the factors of their low bits and then those of their high bits."""
    for block in range(job.blocks):
        for byte in range(0, job.block_bytes, LANES):
            for half in range(2):
                k = 2 * (block * job.block_bytes + byte) + half
                count = min(job.block_bytes - byte, max(0, job.depth - k + 1) // 2)
                store(factors, load_alternate(a + k, first_lanes(count)), ALL)
                factors = factors + LANES


@inline
def _column_sum(
    job: NibbleProduct, factors: Pointer, column: int, block_bytes: int, has_zero_points: bool
) -> Vector:
    b, scales = job.b + column * job.blocks * block_bytes, job.scales + column * job.blocks
    zero_points = job.zero_points + column * ceil_divide(job.blocks, 2)
    prefetch(address_of(scales) + AHEAD // 4)
    total, zero = repeat(0), repeat(8)
    for block in range(job.blocks):
        if has_zero_points:
            zero = repeat((zero_points[block // 2] >> (block % 2 * 4)) & 15)
        prefetch(address_of(b) + AHEAD)
        part = repeat(-0.0)  # Adding this is no work.
        for byte in range(0, block_bytes, LANES):
            lanes = first_lanes(block_bytes - byte)
            low, high = load_nibbles(b + byte, 0, lanes), load_nibbles(b + byte, 4, lanes)
            part = multiply_add(low - zero, load(factors, ALL), part)
            part = multiply_add(high - zero, load(factors + LANES, ALL), part)
            factors = factors + 2 * LANES
        total = multiply_add(part, load_one(scales + block), total)
        b = b + block_bytes
    return lane_sum(total)
