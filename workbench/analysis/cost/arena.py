"""A plan that puts every activation in one buffer, sharing space between lifetimes."""

from collections.abc import Sequence
from typing import NamedTuple

_CROWD = 512  # With more neighbours than this, the search for a hole would take quadratic time.


class Buffer(NamedTuple):
    """Bytes that are needed from step `first` to step `last`, both included."""

    name: str
    nbytes: int
    first: int
    last: int
    alignment: int = 1
    offset: int = 0


class BufferPlan(NamedTuple):
    """Buffers that are alive at the same step never overlap within the `arena_bytes`."""

    arena_bytes: int
    buffers: tuple[Buffer, ...]

    def __repr__(self) -> str:
        return f"<BufferPlan: {len(self.buffers):,} buffers in {self.arena_bytes:,} bytes>"


def plan_buffers(buffers: Sequence[Buffer]) -> BufferPlan:
    """Place the largest first, each in the lowest hole that is free throughout its life.

    Time is cut into periods of one mean lifetime, so that a buffer meets only its neighbours.
    """
    period = 1 + sum(b.last - b.first for b in buffers) // max(len(buffers), 1)
    periods = range(max((b.last for b in buffers), default=0) // period + 1)
    residents: list[list[Buffer]] = [[] for _ in periods]
    heights = [0] * len(periods)
    placed = list(buffers)
    for index in sorted(range(len(buffers)), key=lambda index: -buffers[index].nbytes):
        buffer = buffers[index]
        during = periods[buffer.first // period : buffer.last // period + 1]
        if any(len(residents[time]) > _CROWD for time in during):
            offset = _aligned(max(heights[time] for time in during), buffer)
        else:
            offset = _lowest_hole(buffer, [other for time in during for other in residents[time]])
        placed[index] = buffer._replace(offset=offset)
        for time in during:
            residents[time].append(placed[index])
            heights[time] = max(heights[time], offset + buffer.nbytes)
    return BufferPlan(max(heights), tuple(placed))


def _lowest_hole(buffer: Buffer, neighbours: Sequence[Buffer]) -> int:
    taken = {
        (other.offset, other.offset + other.nbytes)
        for other in neighbours
        if other.first <= buffer.last and buffer.first <= other.last
    }
    offset = 0
    for start, end in sorted(taken):
        if offset + buffer.nbytes <= start:
            break
        offset = max(offset, _aligned(end, buffer))
    return offset


def _aligned(offset: int, buffer: Buffer) -> int:
    return -(-offset // buffer.alignment) * buffer.alignment
