"""Sums of rows so long that their time is that of reading them from memory."""

from typing import NamedTuple

from workbench.backends.numpy.layout import Layout
from workbench.backends.numpy.loops.launch import Call, ceil_divide, loop
from workbench.backends.numpy.loops.primitives import Pointer
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import first_lanes, lane_sum, load, repeat, store

# One core keeps more reads in flight when it follows several stretches of memory at once.
_STREAMS, _STRETCH = 8, 1 << 13
PIECE = _STREAMS * _STRETCH
_RUN = 32 * LANES  # Short runs lose no small terms.


class Pieces(NamedTuple):
    y: Pointer
    x: Pointer
    width: int


def plan_piece_sums(x: Layout, width: int) -> Call:
    """For each row of dense `x`, the float32 sums of its pieces. Each piece is a task."""
    y = Layout.dense((x.size // width, ceil_divide(width, PIECE)))
    return _sum_piece.plan(Pieces(y, x, width), y.size)


@loop(Pieces, "x: T")
def _sum_piece(jobs: Pointer, task: int, scratch: Pointer) -> None:
    y, x, width = jobs[0]
    row, piece = divmod(task, ceil_divide(width, PIECE))
    x, count = x + (row * width + piece * PIECE), min(PIECE, width - piece * PIECE)
    total = repeat(0)
    for run in range(0, _STRETCH, _RUN):
        part = repeat(0)
        for start in range(run, run + _RUN, LANES):
            across = repeat(0)
            for i in range(start, count, _STRETCH):
                across = across + load(x + i, first_lanes(count - i))
            part = part + across
        total = total + part
    store(y + task, lane_sum(total), 1)
