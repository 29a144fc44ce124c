"""Find the channels that are ruined in a tensor whose error as a whole is small.

Scores from 0 to 1 that share a scale with boxes from 0 to 640 all round to 0, and the tensor's
norm does not notice.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.comparison.forms import is_real
from workbench.ops.machinery import HostArray
from workbench.support import format_error, format_figure
from workbench.tensors.difference import MASK_LEVEL

RUINED, _HEALTHY = 0.25, 0.1  # errors: of a channel, and of the tensor around it
_GAP = 5  # how many times better every other channel must be
_FEWEST_ELEMENTS = 8  # in a channel. A single number near zero always has a large relative error.
_MOST_CHANNELS = 4096


class Ruin(NamedTuple):
    """Some places along one axis, with the ranges of the reference's values."""

    axis: int
    places: tuple[int, ...]
    error: float
    span: tuple[float, float]
    rest: tuple[float, float]
    is_operand: bool  # They are whole inputs of a Concat.

    def where(self) -> str:
        first, last, count = self.places[0], self.places[-1], len(self.places)
        if count == 1:
            return f"channel {first} of axis {self.axis}"
        if last - first + 1 == count:
            return f"channels {first} to {last} of axis {self.axis}"
        return f"{count:,} channels of axis {self.axis}, the first being {first}"

    def __str__(self) -> str:
        own, rest = (" to ".join(map(format_figure, span)) for span in (self.span, self.rest))
        return (
            f"{self.where()}: off by {format_error(self.error)}, with values from {own} "
            f"where the rest has {rest}"
        )


class Cut(NamedTuple):
    """One way to divide a tensor: along an axis, at these offsets, or else into single channels."""

    axis: int
    size: int
    starts: tuple[int, ...] = ()


class Channels(NamedTuple):
    """Figures for each part of a cut. They add up over feeds."""

    squares: HostArray  # of the reference
    error_squares: HostArray
    low: HostArray
    high: HostArray
    elements: int  # in one channel

    def merged(self, other: Channels) -> Channels:
        return Channels(
            self.squares + other.squares,
            self.error_squares + other.error_squares,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.elements + other.elements,
        )


Cuts = Mapping[Cut, Channels]


def merge_cuts(own: Cuts, other: Cuts) -> Cuts:
    """An axis whose size changes from feed to feed is no axis of channels."""
    return {cut: channels.merged(other[cut]) for cut, channels in own.items() if cut in other}


def measure_channels(
    expected: Any, actual: Any, axes: Iterable[int], joined: tuple[int, Sequence[int]] | None = None
) -> Cuts:
    """`joined` is the axis of a Concat, with the sizes of its inputs along it."""
    if not (is_real(expected) and is_real(actual) and expected.shape == actual.shape):
        return {}
    if not (expected.size and expected.ndim and float(expected.min()) > MASK_LEVEL):
        return {}
    dtype = np.float64 if expected.dtype == np.float64 else np.float32
    expected, shape = np.ascontiguousarray(expected, dtype), expected.shape
    errors = np.subtract(actual.astype(dtype, copy=False), expected, order="C")
    cuts = [Cut(axis, shape[axis]) for axis in sorted({axis % len(shape) for axis in axes})]
    cuts = [cut for cut in cuts if 1 < cut.size <= _MOST_CHANNELS]
    if joined and sum(sizes := [size for size in joined[1] if size]) == shape[joined[0]]:
        starts = tuple(np.cumsum([0, *sizes[:-1]]).tolist())
        cuts.insert(0, Cut(joined[0] % len(shape), sum(sizes), starts))
    with np.errstate(all="ignore"):
        return {cut: _measure_cut(expected, errors, cut) for cut in cuts}


def _measure_cut(expected: HostArray, errors: HostArray, cut: Cut) -> Channels:
    shape = math.prod(expected.shape[: cut.axis]), cut.size, -1
    values, errors = expected.reshape(shape), errors.reshape(shape)
    figures = [np.einsum("abc,abc->b", x, x).astype(np.float64) for x in (values, errors)]
    figures += [values.min((0, 2)), values.max((0, 2))]
    if cut.starts:
        folds = np.add, np.add, np.minimum, np.maximum
        figures = [fold.reduceat(x, cut.starts) for fold, x in zip(folds, figures, strict=True)]
    squares, error_squares, low, high = figures
    return Channels(squares, error_squares, low, high, expected.size // cut.size)


def find_ruin(cuts: Cuts) -> Ruin | None:
    return next(filter(None, (_ruin_in(cut, channels) for cut, channels in cuts.items())), None)


def _ruin_in(cut: Cut, channels: Channels) -> Ruin | None:
    squares, error_squares, low, high, elements = channels
    with np.errstate(all="ignore"):
        errors = np.where(squares > 0, np.sqrt(error_squares / squares), 0)
    ruined = errors >= RUINED
    if not (ruined.any() and error_squares.sum() <= _HEALTHY**2 * squares.sum()):
        return None
    stands_out = errors[~ruined].max() * _GAP <= errors[ruined].min()
    if not (cut.starts or (stands_out and elements >= _FEWEST_ELEMENTS)):
        return None
    widths = np.diff([*cut.starts, cut.size]) if cut.starts else 1
    return Ruin(
        cut.axis,
        tuple(np.flatnonzero(np.repeat(ruined, widths)).tolist()),
        math.sqrt(error_squares[ruined].sum() / squares[ruined].sum()),
        (float(low[ruined].min()), float(high[ruined].max())),
        (float(low[~ruined].min()), float(high[~ruined].max())),
        bool(cut.starts),
    )
