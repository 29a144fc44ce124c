"""Apply a formula to up to three arrays that broadcast against each other, in one pass."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from workbench.backends.numpy.layout import Layout, Shape, dense
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.launch import (
    TASK_ELEMENTS,
    ZERO,
    Call,
    Loop,
    Operand,
    ceil_divide,
)
from workbench.backends.numpy.loops.primitives import Indices, Pointer, Vector
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import first_lanes, load, load_one, store
from workbench.ir import DType
from workbench.ops.machinery import HostArray

Formula: TypeAlias = Callable[[Vector, Vector, Vector], Vector]

_OPERANDS = 3
_FIELDS = 1 + _OPERANDS


class Map(NamedTuple):
    """The job of every loop that can be a stage of a chain."""

    y: Pointer
    a: Pointer
    b: Pointer
    c: Pointer
    axes: Indices  # from the innermost out: the length, then the step of each operand
    rank: int
    size: int
    row_step: int  # of `y`
    number: float = 0


def declare(*uses: str) -> Callable[[Formula], Formula]:
    """Make a function a formula. `Loop.declare` explains `uses`, which name the fields of `Map`."""

    def register(formula: Formula) -> Formula:
        _loop_for(inline(formula)).declare(Map, *uses, subject=formula)
        return formula

    return register


def plan(formula: Formula, dtype: DType, *operands: Operand) -> Call | None:
    """A call that gives the result in `dtype`, or None if the operands do not broadcast.

    Like NumPy's, the result for a transposed array is stored transposed.
    """
    layouts = [x if isinstance(x, Layout) else Layout.of(x) for x in operands]
    try:
        shape = np.broadcast_shapes(*[layout.shape for layout in layouts])
    except ValueError:
        return None
    absent: list[Operand] = [ZERO] * (_OPERANDS - len(operands))
    walk = _walk(shape, [*layouts, *[Layout.of(ZERO)] * len(absent)])
    if walk is None:
        copies = [Layout.dense(x.shape, x.dtype) if isinstance(x, Layout) else x for x in operands]
        on_copies = plan(formula, dtype, *copies)
        count = sum(isinstance(x, Layout) for x in operands)
        return on_copies and (lambda *arrays: on_copies(*map(dense, arrays[:count])))
    order, axes = walk
    y = Layout.dense([shape[axis] for axis in order], dtype)
    a, b, c = list(operands) + absent
    job = Map(y, a, b, c, np.array(axes, np.int64), len(axes), y.size, axes[0][0])
    call = _loop_for(formula).plan(job, ceil_divide(y.size, TASK_ELEMENTS))
    if order == sorted(order):
        return call
    permutation = np.argsort(order).tolist()
    return lambda *arrays: call(*arrays).transpose(permutation)


def apply(formula: Formula, dtype: DType, *operands: HostArray) -> HostArray:
    """Plan and call at once, for operands that are known to broadcast."""
    call = _remembered_plan(formula, dtype, *[Layout.of(x) for x in operands])
    assert call is not None
    y: HostArray = call(*operands)
    return y


_remembered_plan = functools.lru_cache(maxsize=1024)(plan)


def _walk(shape: Shape, layouts: Sequence[Layout]) -> tuple[list[int], list[list[int]]] | None:
    """The order of the result's axes in memory, and the `axes` of the job.

    None if some operand would not be contiguous along the innermost axis.
    """
    steps = [own for layout in layouts if (own := layout.steps(len(shape))) is not None]
    if len(steps) < len(layouts):
        return None
    whole = [own for own, layout in zip(steps, layouts, strict=True) if layout.shape == shape]
    order = _memory_order(whole[0]) if whole else list(range(len(shape)))
    axes = merged_axes([[shape[axis], *[own[axis] for own in steps]] for axis in reversed(order)])
    axes += [[1] + [0] * _OPERANDS] * (2 - len(axes))
    return (order, axes) if 0 in shape or set(axes[0][1:]) <= {0, 1} else None


def _memory_order(steps: Sequence[int]) -> list[int]:
    """The axes from the outermost in. Those along which nothing moves keep their places."""
    moving = iter(sorted(np.flatnonzero(steps).tolist(), key=lambda axis: -abs(steps[axis])))
    return [next(moving) if step else axis for axis, step in enumerate(steps)]


def merged_axes(axes: Sequence[list[int]]) -> list[list[int]]:
    """Join each axis to the one inside it where every operand allows."""
    merged: list[list[int]] = []
    for length, *steps in (axis for axis in axes if axis[0] != 1):
        if merged and steps == [step * merged[-1][0] for step in merged[-1][1:]]:
            merged[-1][0] *= length
        else:
            merged.append([length, *steps])
    return merged


@inline
def _row_starts(job: Map, row: int) -> tuple[Pointer, Pointer, Pointer]:
    a, b, c = job.a, job.b, job.c
    for index in range(1, job.rank):
        axis = job.axes + index * _FIELDS
        row, position = divmod(row, axis[0])
        a, b, c = a + position * axis[1], b + position * axis[2], c + position * axis[3]
    return a, b, c


@functools.cache
def _loop_for(formula: Formula) -> Loop:
    def map_elements(jobs: Pointer, task: int, scratch: Pointer) -> None:
        job = jobs[0]
        inner, outer = job.axes, job.axes + _FIELDS
        width, a_varies, b_varies, c_varies = inner[0], inner[1], inner[2], inner[3]
        start, stop = task * TASK_ELEMENTS, min(job.size, (task + 1) * TASK_ELEMENTS)
        row, rows_left = start // width, 0
        a, b, c = job.a, job.b, job.c
        while row * width < stop:
            if rows_left == 0:  # Divisions are slow, so most rows are found by stepping.
                a, b, c = _row_starts(job, row)
                rows_left = outer[0] - row % outer[0]
            y, end = job.y + row * job.row_step, min(width, stop - row * width)
            a_first, b_first, c_first = load_one(a), load_one(b), load_one(c)
            for i in range(max(0, start - row * width), end, LANES):
                lanes = first_lanes(end - i)
                result = formula(
                    load(a + i, lanes) if a_varies else a_first,
                    load(b + i, lanes) if b_varies else b_first,
                    load(c + i, lanes) if c_varies else c_first,
                )
                store(y + i, result, lanes)
            a, b, c = a + outer[1], b + outer[2], c + outer[3]
            row, rows_left = row + 1, rows_left - 1

    return Loop(map_elements, formula.__name__)
