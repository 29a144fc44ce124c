"""The steps of RNN, GRU and LSTM. A task takes some sequences through time, in one direction.

Every step multiplies by the same weights, so they are packed once, into panels of four vectors.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from workbench.backends.numpy.buffers import aligned
from workbench.backends.numpy.layout import FLOAT32, Layout
from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.formulas import at_least, sigmoid, tanh
from workbench.backends.numpy.loops.launch import Call, ceil_divide, loop
from workbench.backends.numpy.loops.primitives import Indices, Pointer, Vector
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.simd import (
    ALL,
    first_lanes,
    load,
    load_one,
    multiply_add,
    repeat,
    store,
)
from workbench.backends.numpy.loops.team import SCRATCH_BYTES, TEAM
from workbench.ops.machinery import HostArray

TANH, RELU, GRU, GRU_LINEAR_BEFORE_RESET, LSTM = range(5)
GATES = (1, 1, 3, 3, 4)

_PANEL = 4 * LANES
_ROWS_AT_ONCE = 3  # Their twelve sums leave room in sixteen registers.
_VECTORS = 7  # that a sequence has in scratch: the sums of four gates, h, c, and h after a reset
_H, _C, _RESET_H = 4, 5, 6

Four: TypeAlias = tuple[Vector, Vector, Vector, Vector]


class Recurrence(NamedTuple):
    y: Pointer  # (steps + 2, directions, batch, hidden): every h, then the last h and the last c
    inputs: Pointer  # (steps, batch, directions, gates, hidden): x times W
    panels: Pointer  # R, from `pack`
    bias: Pointer  # (directions, 2, gates, hidden)
    first_h: Pointer  # (directions, batch, hidden)
    first_c: Pointer
    lengths: Indices
    backwards: Indices  # for each direction
    cell: int
    gates: int
    steps: int
    directions: int
    batch: int
    hidden: int
    width: int  # `hidden`, rounded up to whole panels
    task_rows: int


def pack(r: HostArray) -> HostArray:
    """R in float32, as (directions, gates, panels, hidden, `_PANEL`). Zeros fill the last panel."""
    directions, rows, hidden = r.shape
    padded = np.zeros((directions, rows // hidden, _width(hidden), hidden), FLOAT32)
    padded[:, :, :hidden] = r.reshape(directions, -1, hidden, hidden)
    panels = aligned(padded.size, FLOAT32)
    panels.reshape(-1, hidden, _PANEL)[...] = padded.reshape(-1, _PANEL, hidden).swapaxes(1, 2)
    return panels


def plan(
    cell: int, steps: int, hidden: int, lengths: Sequence[int], backwards: Sequence[bool]
) -> Call:
    """For dense float32 operands that are not empty, and lengths from 0 to `steps`."""
    directions, batch, width = len(backwards), len(lengths), _width(hidden)
    room = SCRATCH_BYTES // (_VECTORS * width * FLOAT32.itemsize)
    parts = max(ceil_divide(batch, room), ceil_divide(TEAM.size, directions))
    task_rows = ceil_divide(batch, parts)
    y, floats = Layout.dense((steps + 2, directions, batch, hidden)), Layout.dense(())
    tables = np.array(lengths, np.int64), np.array(backwards, np.int64)
    sizes = GATES[cell], steps, directions, batch, hidden, width, task_rows
    job = Recurrence(y, floats, floats, floats, floats, floats, *tables, cell, *sizes)
    return _recur.plan(job, directions * ceil_divide(batch, task_rows))


def _width(hidden: int) -> int:
    return ceil_divide(hidden, _PANEL) * _PANEL


@loop(Recurrence)
def _recur(jobs: Pointer, task: int, scratch: Pointer) -> None:
    job = jobs[0]
    part, direction = divmod(task, job.directions)
    top, span = part * job.task_rows, _VECTORS * job.width
    rows, first = min(job.task_rows, job.batch - top), (direction * job.batch + top) * job.hidden
    y, y_step = job.y + first, job.directions * job.batch * job.hidden
    bias = job.bias + direction * 2 * job.gates * job.hidden
    for row in range(rows):
        own, at = scratch + row * span, first + row * job.hidden
        _copy(own + _H * job.width, job.first_h + at, job.hidden, True)
        _copy(own + _C * job.width, job.first_c + at, job.hidden, True)
    for turn in range(job.steps):
        t = job.steps - 1 - turn if job.backwards[direction] else turn
        # One kind of GRU needs its reset gate before it can multiply for its last gate.
        for phase in range(2 if job.cell == GRU else 1):
            _multiply(job, direction, phase, turn % 2, scratch, rows)
            for row in range(rows):
                if t < job.lengths[top + row]:
                    sequence = (t * job.batch + top + row) * job.directions + direction
                    inputs = job.inputs + sequence * job.gates * job.hidden
                    _advance(job, phase, Step(inputs, bias, scratch + row * span))
        for row in range(rows):
            h, is_running = scratch + (row * span + _H * job.width), t < job.lengths[top + row]
            _copy(y + (t * y_step + row * job.hidden), h, job.hidden, is_running)
    for row in range(rows):
        for state in range(2):
            target = y + ((job.steps + state) * y_step + row * job.hidden)
            source = scratch + (row * span + (_H + state) * job.width)
            _copy(target, source, job.hidden, job.lengths[top + row] > 0)


class Step(NamedTuple):
    """Of one sequence."""

    inputs: Pointer
    bias: Pointer
    vectors: Pointer


@inline
def _advance(job: Recurrence, phase: int, step: Step) -> None:
    for i in range(0, job.hidden, LANES):
        h, c = step.vectors + (_H * job.width + i), step.vectors + (_C * job.width + i)
        if job.cell == LSTM:
            entry, output = _opening(job, step, 0, i), _opening(job, step, 1, i)
            candidate = tanh(_total(job, step, 3, i), 0, 0)
            memory = _opening(job, step, 2, i) * load(c, ALL) + entry * candidate
            store(c, memory, ALL)
            store(h, output * tanh(memory, 0, 0), ALL)
        elif job.cell == GRU and phase == 0:
            reset_h = step.vectors + (_RESET_H * job.width + i)
            store(reset_h, _opening(job, step, 1, i) * load(h, ALL), ALL)
        elif job.cell >= GRU:
            given, remembered = _terms(job, step, 2, i)
            if job.cell == GRU_LINEAR_BEFORE_RESET:
                remembered = _opening(job, step, 1, i) * remembered
            update = _opening(job, step, 0, i)
            store(h, (1 - update) * tanh(given + remembered, 0, 0) + update * load(h, ALL), ALL)
        else:
            total = _total(job, step, 0, i)
            store(h, tanh(total, 0, 0) if job.cell == TANH else at_least(total, 0), ALL)


@inline
def _terms(job: Recurrence, step: Step, gate: int, i: int) -> tuple[Vector, Vector]:
    """What a gate gets from the input and from the hidden state, each with its bias."""
    at, lanes = gate * job.hidden + i, first_lanes(job.hidden - i)
    given = load(step.inputs + at, lanes) + load(step.bias + at, lanes)
    sums = load(step.vectors + (gate * job.width + i), lanes)
    return given, sums + load(step.bias + (job.gates * job.hidden + at), lanes)


@inline
def _total(job: Recurrence, step: Step, gate: int, i: int) -> Vector:
    given, remembered = _terms(job, step, gate, i)
    return given + remembered


@inline
def _opening(job: Recurrence, step: Step, gate: int, i: int) -> Vector:
    return sigmoid(_total(job, step, gate, i), 0, 0)


@inline
def _copy(target: Pointer, source: Pointer, count: int, is_wanted: bool) -> None:
    """What is not wanted becomes zeros."""
    for i in range(0, count, LANES):
        lanes = first_lanes(count - i)
        store(target + i, load(source + i, lanes if is_wanted else 0), lanes)


@inline
def _multiply(
    job: Recurrence, direction: int, phase: int, is_reversed: int, vectors: Pointer, rows: int
) -> None:
    """The sums of the phase's gates. The order alternates, to begin with what is in the cache."""
    start, stop, source = 0, job.gates * job.width, _H
    if job.cell == GRU:
        start, stop, source = (2 * job.width, stop, _RESET_H) if phase else (0, 2 * job.width, _H)
    span, together = _VECTORS * job.width, rows - rows % _ROWS_AT_ONCE
    for turn in range(0, stop - start, _PANEL):
        column = stop - _PANEL - turn if is_reversed else start + turn
        panel = job.panels + (direction * job.gates * job.width + column) * job.hidden
        h, sums = vectors + source * job.width, vectors + column
        for at in range(0, together * span, _ROWS_AT_ONCE * span):
            _multiply_three(sums + at, h + at, span, panel, job.hidden)
        for at in range(together * span, rows * span, span):
            _multiply_one(sums + at, h + at, panel, job.hidden)


@inline
def _multiply_one(sums: Pointer, h: Pointer, panel: Pointer, depth: int) -> None:
    total = repeat(0), repeat(0), repeat(0), repeat(0)
    for k in range(depth):
        total = _add_products(total, load_one(h + k), panel + k * _PANEL)
    _store_four(sums, total)


@inline
def _multiply_three(sums: Pointer, h: Pointer, span: int, panel: Pointer, depth: int) -> None:
    """Each row gets the bits that it would get alone."""
    first = second = third = repeat(0), repeat(0), repeat(0), repeat(0)
    for k in range(depth):
        first = _add_products(first, load_one(h + k), panel + k * _PANEL)
        second = _add_products(second, load_one(h + (span + k)), panel + k * _PANEL)
        third = _add_products(third, load_one(h + (2 * span + k)), panel + k * _PANEL)
    _store_four(sums, first)
    _store_four(sums + span, second)
    _store_four(sums + 2 * span, third)


@inline
def _add_products(total: Four, factor: Vector, weights: Pointer) -> Four:
    return (
        multiply_add(factor, load(weights, ALL), total[0]),
        multiply_add(factor, load(weights + LANES, ALL), total[1]),
        multiply_add(factor, load(weights + 2 * LANES, ALL), total[2]),
        multiply_add(factor, load(weights + 3 * LANES, ALL), total[3]),
    )


@inline
def _store_four(target: Pointer, vectors: Four) -> None:
    for index, vector in enumerate(vectors):
        store(target + index * LANES, vector, ALL)
