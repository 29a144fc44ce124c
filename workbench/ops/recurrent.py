"""RNN, GRU and LSTM. They share one loop over time, and differ in their cell."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from workbench.errors import KernelError
from workbench.ops import activations as functions
from workbench.ops.machinery import Cost, CostRule, Family, Kernel, NodeShapes, operators_of
from workbench.ops.machinery.namespace import Array, Floats, Ints, Namespace, in_float32
from workbench.ops.routines import choose, require_choice, require_rank, require_shape
from workbench.ops.routines.products import matrix_product

op = operators_of(Family.CONTRACTION)

Activation: TypeAlias = Callable[[Array], Array]
States: TypeAlias = tuple[Array, ...]
Cell: TypeAlias = Callable[[int, Array, States], States]
"""From the direction's index, one step's input to the gates and the states, to the next states."""

BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}

# Each function, with the defaults of those among alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Kernel, dict[str, float]]] = {
    "relu": (functions.relu, {}),
    "tanh": (lambda xp, x: xp.tanh(x), {}),
    "sigmoid": (functions.sigmoid, {}),
    "affine": (lambda xp, x, alpha, beta: alpha * x + beta, {"alpha": 1, "beta": 0}),
    "leakyrelu": (functions.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (functions.thresholded_relu, {"alpha": 1}),
    "scaledtanh": (lambda xp, x, alpha, beta: alpha * xp.tanh(beta * x), {"alpha": 1, "beta": 1}),
    "hardsigmoid": (functions.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "elu": (functions.elu, {"alpha": 1}),
    "softsign": (functions.softsign, {}),
    "softplus": (functions.softplus, {}),
}


class Layer(NamedTuple):
    """The checked operands of one node, with time as the first axis of `x`."""

    x: Array
    w: Array
    r: Array
    input_bias: Array
    hidden_bias: Array
    backwards: tuple[bool, ...]  # for each direction
    layout: int

    @property
    def hidden(self) -> int:
        return int(self.r.shape[2])


def recurrent_cost(gates: int, others: int) -> CostRule:
    def rule(node: NodeShapes) -> Cost:
        first, second, features = node.input()
        directions, _, hidden = node.input(2)
        units = first * second * directions * hidden
        return Cost(units * gates * (features + hidden), units * others)

    rule.__doc__ = (
        f"{gates} × (input size + hidden size) MACs and {others} other operations "
        "for each hidden unit, step, sequence and direction"
    )
    return rule


@op("RNN", cost=recurrent_cost(gates=1, others=3))
@in_float32
def rnn(
    xp: Namespace,
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    initial_h: Array | None = None,
    *,
    sequence_lens: Ints | None,
    activation_alpha: Floats | None,
    activation_beta: Floats | None,
    activations: Sequence[str] | None,
    clip: float | None,
    direction: str,
    hidden_size: int | None,
    layout: int = 0,
) -> States:
    layer = _layer(xp, x, w, r, b, 1, direction, hidden_size, layout)
    # The schema's default names two functions, even for one direction.
    names = (activations or ["Tanh"] * 2)[: len(layer.backwards)]
    chosen = _activations(xp, layer, names, 1, activation_alpha, activation_beta)

    def cell(d: int, gates: Array, states: States) -> States:
        (f,) = chosen[d]
        return (f(_clipped(xp, gates + xp.matmul(states[0], r[d].T), clip)),)

    bias = layer.input_bias + layer.hidden_bias
    return _unroll(xp, layer, cell, bias, [initial_h], sequence_lens)


@op("GRU", cost=recurrent_cost(gates=3, others=20))
@in_float32
def gru(
    xp: Namespace,
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    initial_h: Array | None = None,
    *,
    sequence_lens: Ints | None,
    activation_alpha: Floats | None,
    activation_beta: Floats | None,
    activations: Sequence[str] | None,
    clip: float | None,
    direction: str,
    hidden_size: int | None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> States:
    layer = _layer(xp, x, w, r, b, 3, direction, hidden_size, layout)
    names = activations or ["Sigmoid", "Tanh"] * len(layer.backwards)
    chosen = _activations(xp, layer, names, 2, activation_alpha, activation_beta)
    n, both, last = layer.hidden, slice(2 * layer.hidden), slice(2 * layer.hidden, None)

    def recurrence(d: int, h: Array, rows: slice) -> Array:
        return xp.matmul(h, r[d, rows].T) + layer.hidden_bias[d, rows]

    def cell(d: int, gates: Array, states: States) -> States:
        (f, g), (h,) = chosen[d], states
        opened = f(_clipped(xp, gates[:, both] + recurrence(d, h, both), clip))
        update, reset = opened[:, :n], opened[:, n:]
        if linear_before_reset:
            remembered = reset * recurrence(d, h, last)
        else:
            remembered = recurrence(d, reset * h, last)
        candidate = g(_clipped(xp, gates[:, last] + remembered, clip))
        return ((1 - update) * candidate + update * h,)

    return _unroll(xp, layer, cell, layer.input_bias, [initial_h], sequence_lens)


@op("LSTM", cost=recurrent_cost(gates=4, others=26))
@in_float32
def lstm(
    xp: Namespace,
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    p: Array | None = None,
    *,
    sequence_lens: Ints | None,
    activation_alpha: Floats | None,
    activation_beta: Floats | None,
    activations: Sequence[str] | None,
    clip: float | None,
    direction: str,
    hidden_size: int | None,
    input_forget: int,
    layout: int = 0,
) -> States:
    layer = _layer(xp, x, w, r, b, 4, direction, hidden_size, layout)
    names = activations or ["Sigmoid", "Tanh", "Tanh"] * len(layer.backwards)
    chosen = _activations(xp, layer, names, 3, activation_alpha, activation_beta)
    n = layer.hidden
    require_shape(p, (len(layer.backwards), 3 * n), "peepholes P")
    entry, output, forget, candidate = (slice(k * n, (k + 1) * n) for k in range(4))

    def cell(d: int, gates: Array, states: States) -> States:
        (f, g, squash), (h, c) = chosen[d], states
        gates = gates + xp.matmul(h, r[d].T)
        # Without peepholes, one pass opens all three gates.
        opened: Array = f(_clipped(xp, gates[:, : 3 * n], clip)) if p is None else None

        def gate(part: slice, seen: Array) -> Array:
            if p is None:
                return opened[:, part]
            return f(_clipped(xp, gates[:, part] + p[d, part] * seen, clip))

        admitted = gate(entry, c)
        retained = 1 - admitted if input_forget else gate(forget, c)
        c = retained * c + admitted * g(_clipped(xp, gates[:, candidate], clip))
        return gate(output, c) * squash(c), c

    bias = layer.input_bias + layer.hidden_bias
    return _unroll(xp, layer, cell, bias, [initial_h, initial_c], sequence_lens)


def _layer(
    xp: Namespace,
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    gates: int,
    direction: str,
    hidden_size: int | None,
    layout: int,
) -> Layer:
    backwards = choose("direction", direction, BACKWARDS)
    require_choice("layout", layout, (0, 1))
    require_rank(x, 3, "an input")
    require_rank(r, 3, "weights R")
    hidden = hidden_size or r.shape[2]
    directions, rows = len(backwards), gates * hidden
    require_shape(w, (directions, rows, x.shape[2]), "weights W")
    require_shape(r, (directions, rows, hidden), "weights R")
    require_shape(b, (directions, 2 * rows), "a bias B")
    b = xp.zeros((directions, 2 * rows), dtype=x.dtype) if b is None else b
    x = x.swapaxes(0, 1) if layout else x
    return Layer(x, w, r, b[:, :rows], b[:, rows:], backwards, layout)


def _activations(
    xp: Namespace,
    layer: Layer,
    names: Sequence[str],
    each: int,
    alphas: Floats | None,
    betas: Floats | None,
) -> list[list[Activation]]:
    """The functions of each direction. One that takes an alpha or a beta gets the next unused."""
    if len(names) != (count := each * len(layer.backwards)):
        raise KernelError(f"needs {count} activations, but has {list(names)}")
    unused = {"alpha": iter(alphas or ()), "beta": iter(betas or ())}
    bound: list[Activation] = []
    for name in names:
        function, defaults = choose("activation", name.lower(), _ACTIVATIONS)
        settings = {key: next(unused[key], default) for key, default in defaults.items()}
        bound.append(functools.partial(function, xp, **settings))
    return [bound[start : start + each] for start in range(0, count, each)]


def _clipped(xp: Namespace, x: Array, limit: float | None) -> Array:
    return x if limit is None else xp.clip(x, -limit, limit)


def _unroll(
    xp: Namespace,
    layer: Layer,
    cell: Cell,
    bias: Array,
    initial: Sequence[Array | None],
    sequence_lens: Ints | None,
) -> States:
    """Every step's hidden state, then each final state. Past a sequence's end, all is zero."""
    steps, batch, _ = layer.x.shape
    lengths = [steps] * batch if sequence_lens is None else list(sequence_lens)
    if len(lengths) != batch or not all(0 <= length <= steps for length in lengths):
        raise KernelError(f"needs {batch} sequence lengths from 0 to {steps}, but got {lengths}")
    remaining = xp.asarray(lengths, dtype="int64").reshape(batch, 1)
    shortest, zero = min(lengths, default=0), layer.x.dtype.type(0)
    starts = [_initial_state(xp, layer, state) for state in initial]
    shape = (steps, len(layer.backwards), batch, layer.hidden)
    xp.require_memory(shape, layer.x.dtype)
    y, finals = xp.zeros(shape, dtype=layer.x.dtype), []
    for d, backward in enumerate(layer.backwards):
        gates = matrix_product(xp, layer.x, layer.w[d].T) + bias[d]
        states = tuple(start[d] for start in starts)
        for t in range(max(lengths, default=0))[:: -1 if backward else 1]:
            following = cell(d, gates[t], states)
            if t < shortest:
                y[t, d], states = following[0], following
                continue
            running = t < remaining
            y[t, d] = xp.where(running, following[0], zero)
            states = tuple(xp.where(running, *pair) for pair in zip(following, states, strict=True))
        finals.append([xp.where(remaining > 0, state, zero) for state in states])
    last = [xp.stack(by_direction, axis=layer.layout) for by_direction in zip(*finals, strict=True)]
    return y.transpose(2, 0, 1, 3) if layer.layout else y, *last


def _initial_state(xp: Namespace, layer: Layer, state: Array | None) -> Array:
    """With the shape (directions, batch, hidden)."""
    directions, batch = len(layer.backwards), layer.x.shape[1]
    if state is None:
        return xp.zeros((directions, batch, layer.hidden), dtype=layer.x.dtype)
    leading = (batch, directions) if layer.layout else (directions, batch)
    require_shape(state, (*leading, layer.hidden), "an initial state")
    return state.swapaxes(0, 1) if layer.layout else state
