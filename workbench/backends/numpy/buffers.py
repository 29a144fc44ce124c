"""Memory for large results, used again once nothing refers to it.

The system hands out fresh pages one fault at a time, which can cost more than the kernel that
fills them. Memory that was just in use is often still in the cache, too.
"""

import math
from sys import getrefcount

import numpy as np

from workbench.backends.numpy.layout import Shape
from workbench.ir import DType
from workbench.ops.machinery import HostArray, Namespace

CACHE_LINE = 64
_FEW_ELEMENTS = 1 << 13  # The system's allocator recycles small blocks by itself.
_MANY_ELEMENTS = 1 << 21  # Few of these fit the slack, so they may borrow a larger vector.
_MOST_OF_A_SIZE = 16


def aligned(count: int, dtype: DType) -> HostArray:
    """A new vector that starts on a cache line. It is the `base` of all views of it."""
    size = count * dtype.itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return np.frombuffer(memory[start : start + size].data, dtype)


def _references_when_idle() -> int:
    """What `getrefcount` gives for an item that only its shelf holds, in a loop over the shelf."""
    for item in (object(),):
        count = getrefcount(item)
    return count


_IDLE = _references_when_idle()


class Recycler:
    """Lends views of vectors that it keeps on shelves. A vector without views is idle.

    The shelves hold at most `limit` bytes. Before asking for more memory it drops all but `slack`
    idle bytes, so that they hardly raise the peak. It needs no lock: a thread that looks at a
    vector holds a reference, which makes it look busy to the others.
    """

    def __init__(self, limit: int, slack: int) -> None:
        self._limit, self._slack = limit, slack
        self._shelves: dict[tuple[int, DType], tuple[HostArray, ...]] = {}

    def empty(self, shape: Shape, dtype: DType) -> HostArray:
        """Like `np.empty`, for a numeric type."""
        count = math.prod(shape)
        if count < _FEW_ELEMENTS:
            return np.empty(shape, dtype)
        for vector in self._shelves.get((count, dtype), ()):
            if getrefcount(vector) == _IDLE:
                return vector.reshape(shape)
        if count >= _MANY_ELEMENTS and (larger := self._idle_and_larger(count, dtype)) is not None:
            return larger[:count].reshape(shape)
        Namespace().require_memory(shape, dtype)
        return self._allocate(count, dtype).reshape(shape)

    def _idle_and_larger(self, count: int, dtype: DType) -> HostArray | None:
        for (length, kind), shelf in self._shelves.copy().items():
            if kind == dtype and count < length <= 1.5 * count:
                for vector in shelf:
                    if getrefcount(vector) == _IDLE:
                        return vector
        return None

    def _allocate(self, count: int, dtype: DType) -> HostArray:
        room = self._limit - count * dtype.itemsize
        shelves = self._shelves = self._trimmed(room if room >= 0 else self._limit)
        vector = aligned(count, dtype)
        if room >= 0:
            shelf = shelves.pop((count, dtype), ())
            shelves[count, dtype] = (*shelf[1 - _MOST_OF_A_SIZE :], vector)
        return vector

    def _trimmed(self, room: int) -> dict[tuple[int, DType], tuple[HostArray, ...]]:
        """The newest vectors that fit. One that is dropped while in use is freed as usual."""
        slack, kept = self._slack, []
        for key, shelf in reversed(self._shelves.copy().items()):
            vectors = []
            for vector in shelf:
                idle_bytes = vector.nbytes if getrefcount(vector) == _IDLE else 0
                if vector.nbytes <= room and idle_bytes <= slack:
                    room, slack = room - vector.nbytes, slack - idle_bytes
                    vectors.append(vector)
            if vectors:
                kept.append((key, tuple(vectors)))
        return dict(reversed(kept))


empty = Recycler(limit=160 << 20, slack=32 << 20).empty
