"""RNN, GRU and LSTM with their usual activations: one product for all inputs, then one loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.backends.numpy.kernels.table import are_floats, plans
from workbench.backends.numpy.layout import FLOAT32, Layout, dense
from workbench.backends.numpy.loops import recurrence
from workbench.backends.numpy.loops.launch import Call
from workbench.ops import recurrent
from workbench.ops.machinery import Array, Ints, Namespace

# A sequence has one thread here. A step with more weights than this for each of up to four
# sequences is better shared between threads, as the portable kernel's product is.
_MOST_WEIGHTS = 1 << 19


@plans(recurrent.rnn)
def rnn(
    xp: Namespace, *inputs: Layout | None, activations: Sequence[str] | None, **settings: Any
) -> Call | None:
    # The schema's default names two functions, even for one direction.
    names = (activations or [])[: 1 + (settings["direction"] == "bidirectional")]
    is_relu = "Relu" in names
    cell, usual = (recurrence.RELU, "relu") if is_relu else (recurrence.TANH, "tanh")
    return _plan(xp, cell, [usual], *inputs, activations=names, **settings)


@plans(recurrent.gru)
def gru(
    xp: Namespace, *inputs: Layout | None, linear_before_reset: int = 0, **settings: Any
) -> Call | None:
    cell = recurrence.GRU_LINEAR_BEFORE_RESET if linear_before_reset else recurrence.GRU
    return _plan(xp, cell, ["sigmoid", "tanh"], *inputs, **settings)


@plans(recurrent.lstm)
def lstm(xp: Namespace, *inputs: Layout | None, input_forget: int, **settings: Any) -> Call | None:
    if input_forget:
        return None
    return _plan(xp, recurrence.LSTM, ["sigmoid", "tanh", "tanh"], *inputs, **settings)


def _plan(
    xp: Namespace,
    cell: int,
    usual_activations: list[str],
    x: Any,
    w: Any,
    r: Any,
    b: Layout | None = None,
    first_h: Layout | None = None,
    first_c: Layout | None = None,
    peepholes: Layout | None = None,
    *,
    sequence_lens: Ints | None,
    activations: Sequence[str] | None,
    clip: float | None,
    direction: str,
    hidden_size: int | None,
    layout: int = 0,
    **unused: Any,
) -> Call | None:
    backwards = recurrent.BACKWARDS.get(direction)
    if not backwards or peepholes or clip is not None or layout not in (0, 1) or r.ndim != 3:
        return None
    if activations and [name.lower() for name in activations] != usual_activations * len(backwards):
        return None
    steps, batch, features = x.shape[layout], x.shape[1 - layout], x.shape[2]
    directions, hidden = len(backwards), hidden_size or r.shape[2]
    rows = recurrence.GATES[cell] * hidden
    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    shapes = (directions, rows, features), (directions, rows, hidden), (directions, 2 * rows)
    others = w, r, b, first_h, first_c
    operands = zip(others, (*shapes, state, state), strict=True)
    if any(given and given.shape != shape for given, shape in operands):
        return None
    if not are_floats(x, *others) or not x.size:
        return None
    if rows * hidden > _MOST_WEIGHTS * min(batch * directions, 4):
        return None
    lengths = [steps] * batch if sequence_lens is None else sequence_lens
    if len(lengths) != batch or not all(0 <= length <= steps for length in lengths):
        return None
    call = recurrence.plan(cell, steps, hidden, lengths, backwards)
    zeros = np.zeros(directions * max(2 * rows, batch * hidden), FLOAT32)
    is_ready = x.dtype == FLOAT32 and not layout and all(a.is_dense for a in (x, *others) if a)
    xp.require_memory((steps, batch, directions, rows), FLOAT32)

    def operand(given: Array, is_swapped: int = False) -> Array:
        if given is None:
            return zeros
        return given if is_ready else dense(xp.widen(given.swapaxes(0, 1) if is_swapped else given))

    def run(x: Array, w: Array, r: Array, *optional: Array) -> Array:
        b, h, c = (*optional, None)[:3]
        sequences, weights = operand(x, layout).reshape(-1, features), operand(w)
        inputs = dense(xp.matmul(sequences, weights.reshape(-1, features).T))
        panels = xp.derived(r, "panels", lambda: recurrence.pack(r))
        y = call(inputs, panels, operand(b), operand(h, layout), operand(c, layout))
        y = y if is_ready else xp.cast(y, x.dtype)
        # A state that is kept for the next run must not keep every step's output.
        last = y[steps : None if cell == recurrence.LSTM else -1].copy()
        if layout:
            return y[:steps].transpose(2, 0, 1, 3), *last.swapaxes(1, 2)
        return y[:steps], *last

    return run
