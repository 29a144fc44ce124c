"""Read the taps of sliding windows straight from an image, a vector of windows at a time.

No padded or unrolled copy of the image is made. For a block of windows, a task works out once
which lanes of each tap lie on the image, and uses that for every channel.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.launch import ceil_divide
from workbench.backends.numpy.loops.primitives import Pointer, Vector
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import (
    ALL,
    as_int32,
    first_lanes,
    gather,
    lanes_within,
    load,
    load_alternate,
    repeat,
    select,
)
from workbench.backends.numpy.loops.team import SCRATCH_BYTES
from workbench.backends.numpy.loops.tiles import BLOCK_COLUMNS, BLOCK_FLOATS, PANEL
from workbench.ops.machinery import HostArray
from workbench.ops.routines import Windows

_RANK = 3  # Images of fewer axes get leading axes of size 1.
_VECTORS = BLOCK_COLUMNS // LANES
_MOST_RUNS = 4
_MOST_TAPS = (SCRATCH_BYTES // 4 - BLOCK_FLOATS - 8 * BLOCK_COLUMNS) // (_VECTORS + 2)

# The rows of a geometry table. After them comes a row for each tap: its place in a window.
_IMAGE, _COUNTS, _STRIDES, _TAPS = range(0, 4 * _RANK, _RANK)


class Block(NamedTuple):
    """Where a block of consecutive windows lies. Offsets count from the start of a channel.

    A run is a part of a vector whose windows are `step` pixels apart, as those of one row are.
    """

    origins: Pointer  # for each window
    run_counts: Pointer  # for each vector; 0 if it must be gathered lane by lane, which is slow
    runs: Pointer  # for each vector and run: its lanes, and the origin that lane 0 would have
    shifts: Pointer  # for each tap, from the origin
    lanes: Pointer  # for each tap and vector: those that are not padding
    is_plain: Pointer  # for each tap: whether it is whole panels of consecutive, real pixels
    step: int


def can_locate(windows: Windows) -> bool:
    fits_int32 = math.prod(windows.padded) < 1 << 30
    return windows.rank <= _RANK and windows.taps <= _MOST_TAPS and fits_int32


def geometry_of(windows: Windows) -> HostArray:
    taps = np.indices(windows.kernel).reshape(windows.rank, -1).T
    table = np.zeros((3 + len(taps), _RANK), np.int64)
    table[:3] = 1
    table[:3, -windows.rank :] = windows.image, windows.counts, windows.strides
    table[3:, -windows.rank :] = taps * windows.dilations - windows.begins
    return table


@inline
def locate_block(scratch: Pointer, geometry: Pointer, taps: int, first: int, count: int) -> Block:
    """The `count` windows from number `first` on. It leaves a packed block's memory free."""
    zs = as_int32(scratch + BLOCK_FLOATS)
    ys, xs, origins = zs + BLOCK_COLUMNS, zs + 2 * BLOCK_COLUMNS, zs + 3 * BLOCK_COLUMNS
    run_counts, runs = origins + BLOCK_COLUMNS, origins + (BLOCK_COLUMNS + _VECTORS)
    shifts = runs + 2 * _MOST_RUNS * _VECTORS
    image, counts, strides = geometry + _IMAGE, geometry + _COUNTS, geometry + _STRIDES
    depth, height, width, step = image[0], image[1], image[2], strides[2]
    block = Block(origins, run_counts, runs, shifts, shifts + 2 * taps, shifts + taps, step)
    for tap in range(taps):
        block.is_plain[tap] = step == 1 and count % PANEL == 0

    line, column = divmod(first, counts[2])
    done = 0
    while done < count:
        z, y = line // counts[1] * strides[0], line % counts[1] * strides[1]
        length = min(count - done, counts[2] - column)
        for i in range(done, done + length):
            x = (column + i - done) * step
            zs[i], ys[i], xs[i], origins[i] = z, y, x, (z * height + y) * width + x
        line, column, done = line + 1, 0, done + length

    for vector in range(ceil_divide(count, LANES)):
        at = vector * LANES
        present = first_lanes(count - at)
        run_counts[vector] = _find_runs(block, vector, min(LANES, count - at))
        continues = run_counts[vector] == 1 and origins[at] == origins[0] + at
        for tap in range(taps):
            place = geometry + (_TAPS + tap * _RANK)
            block.shifts[tap] = (place[0] * height + place[1]) * width + place[2]
            lanes = block.lanes[tap * _VECTORS + vector] = (
                present
                & lanes_within(zs + at, place[0], depth)
                & lanes_within(ys + at, place[1], height)
                & lanes_within(xs + at, place[2], width)
            )
            block.is_plain[tap] &= continues and lanes == ALL
    return block


@inline
def _find_runs(block: Block, vector: int, count: int) -> int:
    origins, runs = block.origins + vector * LANES, block.runs + vector * 2 * _MOST_RUNS
    if block.step > 2:
        return 0
    found = 0
    for lane in range(count):
        origin = origins[lane] - lane * block.step
        if found == 0 or origin != runs[2 * found - 1]:
            if found == _MOST_RUNS:
                return 0
            runs[2 * found], runs[2 * found + 1] = 0, origin
            found += 1
        runs[2 * found - 2] |= 1 << lane
    return found


@inline
def plain_tap(block: Block, channel: Pointer, tap: int) -> tuple[Pointer, bool]:
    """The tap's first pixel, and whether the rest follow it."""
    return channel + (block.origins[0] + block.shifts[tap]), block.is_plain[tap] != 0


@inline
def read_tap(block: Block, channel: Pointer, tap: int, vector: int) -> tuple[Vector, int]:
    """One tap of a vector of windows, with zero for padding, and the lanes that are not padding."""
    lanes, start = block.lanes[tap * _VECTORS + vector], channel + block.shifts[tap]
    count, runs = block.run_counts[vector], block.runs + vector * 2 * _MOST_RUNS
    if count == 1 and block.step == 1:
        return load(start + runs[1], lanes), lanes
    if count == 0:
        return gather(start, block.origins + vector * LANES, lanes), lanes
    pixels = repeat(0)
    for run in range(count):
        part, first = lanes & runs[2 * run], start + runs[2 * run + 1]
        loaded = load(first, part) if block.step == 1 else load_alternate(first, part)
        pixels = select(part, loaded, pixels)
    return pixels, lanes
