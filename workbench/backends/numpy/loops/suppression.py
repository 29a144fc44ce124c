"""Non-maximum suppression. Candidates leave a heap, so those that are never reached go unsorted."""

from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.layout import FLOAT32, Layout
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.formulas import at_least, at_most
from workbench.backends.numpy.loops.launch import Call, loop
from workbench.backends.numpy.loops.primitives import Indices, Pointer, Vector
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import as_int32, first_lanes, load, load_one, store
from workbench.ops.machinery import HostArray

_INT64 = np.dtype(np.int64)
_BOX_BITS = 32
_INFINITY_BITS = 0x7F800000


class Suppression(NamedTuple):
    y: Indices  # rows of an image, a class and a box. The first row says how many follow.
    boxes: Pointer
    scores: Pointer
    heap: Indices
    kept: Pointer  # the `Box`es of one class: a row of `limit` numbers for each field
    images: int
    classes: int
    per_image: int
    limit: int
    has_centres: int
    takes_all: int
    least_score: float
    most_overlap: float


class Box(NamedTuple):
    top: Vector
    left: Vector
    bottom: Vector
    right: Vector
    area: Vector


def plan(
    scores: Layout, limit: int, has_centres: bool, least_score: float | None, most_overlap: float
) -> Call:
    """For dense float32 boxes and fewer than 2³¹ scores. `limit` is from 1 to the boxes' number."""
    images, classes, count = scores.shape
    y = Layout.dense((1 + images * classes * limit, 3), _INT64)
    boxes = Layout.dense((images, count, 4))
    heap, kept = Layout.dense((count,), _INT64), Layout.dense((len(Box._fields), limit))
    options = has_centres, least_score is None, least_score or 0.0, most_overlap
    job = Suppression(y, boxes, scores, heap, kept, images, classes, count, limit, *options)
    call = _select.plan(job, 1)

    def run(boxes: HostArray, scores: HostArray) -> HostArray:
        y = call(boxes, scores, np.empty(heap.shape, _INT64), np.empty(kept.shape, FLOAT32))
        indices: HostArray = y[1 : 1 + y.item(0)].copy()
        return indices

    return run


@loop(Suppression)
def _select(jobs: Pointer, task: int, scratch: Pointer) -> None:
    job, total = jobs[0], 0
    for group in range(job.images * job.classes):
        image, category = divmod(group, job.classes)
        boxes = job.boxes + image * job.per_image * 4
        waiting, kept = _fill_heap(job, job.scores + group * job.per_image), 0
        while waiting and kept < job.limit:
            index = job.heap[0] & ((1 << _BOX_BITS) - 1)
            waiting -= 1
            _sink(job.heap, waiting, 0, job.heap[waiting])
            box = _read_box(boxes + 4 * index, job.has_centres)
            if not _is_suppressed(job, box, kept):
                for field, number in enumerate(box):
                    store(job.kept + (field * job.limit + kept), number, 1)
                kept, total = kept + 1, total + 1
                row = job.y + 3 * total
                row[0], row[1], row[2] = image, category, index
    job.y[0] = total


@inline
def _fill_heap(job: Suppression, scores: Pointer) -> int:
    """Returns how many boxes pass. The best one has the lowest key."""
    size = 0
    for start in range(0, job.per_image, LANES):
        lanes = first_lanes(job.per_image - start)
        if not job.takes_all:
            lanes &= job.least_score < load(scores + start, lanes)
        index = start
        while lanes:
            if lanes & 1:
                job.heap[size] = (_rank(as_int32(scores)[index]) << _BOX_BITS) + index
                size += 1
            lanes, index = lanes >> 1, index + 1
    for parent in range(size // 2 - 1, -1, -1):
        _sink(job.heap, size, parent, job.heap[parent])
    return size


@inline
def _rank(bits: int) -> int:
    """From the bits of a float32, a number that falls as it rises. NaN gets the highest."""
    magnitude = bits & 0x7FFFFFFF
    if magnitude > _INFINITY_BITS:
        return _INFINITY_BITS + 1
    return magnitude if bits < 0 else -magnitude


@inline
def _sink(heap: Pointer, size: int, place: int, key: int) -> None:
    """Put `key` in `place`, or as far below it as it belongs."""
    while 2 * place + 1 < size:
        left = 2 * place + 1
        child = left + int(heap[min(left + 1, size - 1)] < heap[left])
        if key < heap[child]:
            break
        heap[place], place = heap[child], child
    heap[place] = key


@inline
def _read_box(numbers: Pointer, has_centres: int) -> Box:
    """With the same box in every lane. A NaN in any coordinate reaches the area."""
    a, b = load_one(numbers), load_one(numbers + 1)
    c, d = load_one(numbers + 2), load_one(numbers + 3)
    if has_centres:
        top, left, bottom, right = a - c / 2, b - d / 2, a + c / 2, b + d / 2
    else:
        top, left, bottom, right = at_most(a, c), at_most(b, d), at_least(c, a), at_least(d, b)
    return Box(top, left, bottom, right, (bottom - top) * (right - left))


@inline
def _is_suppressed(job: Suppression, box: Box, kept: int) -> bool:
    for start in range(0, kept, LANES):
        lanes, fields, step = first_lanes(kept - start), job.kept + start, job.limit
        top = at_least(box.top, load(fields, lanes))
        left = at_least(box.left, load(fields + step, lanes))
        bottom = at_most(box.bottom, load(fields + 2 * step, lanes))
        right = at_most(box.right, load(fields + 3 * step, lanes))
        common = at_least(bottom - top, 0) * at_least(right - left, 0)
        union = load(fields + 4 * step, lanes) + box.area - common
        if lanes & (job.most_overlap < common / union):
            return True
    return False
