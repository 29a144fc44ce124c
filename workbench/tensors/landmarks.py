"""The places in a tensor that deserve a look: NaNs, infinities, extremes and attention masks."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from workbench.backends import Backend
from workbench.ops.machinery import Array, Namespace
from workbench.tensors.statistics import (
    Histogram,
    Statistics,
    as_real,
    histogram,
    pieces,
    summarize,
)

Index: TypeAlias = tuple[int, ...]
Test: TypeAlias = Callable[[Namespace, Array], Array]

_LOWEST_FLOATS = [float(np.finfo(dtype).min) for dtype in (np.float16, np.float32, np.float64)]
_LEAST_MASK = -9e3
_MASK_GAP = 30  # A mask is at least this many times as large as anything else.


class Mask(NamedTuple):
    """`size` elements lie at about `level`. The other two describe the tensor without them."""

    level: float
    size: int
    statistics: Statistics
    histogram: Histogram

    def covers(self, xp: Namespace, array: Array) -> Array:
        return _is_masked(xp, array, self.level)


def find_mask(array: Array, backend: Backend, statistics: Statistics) -> Mask | None:
    """The huge negative numbers by which attention hides padding and the future.

    They must be a number that exporters use, far from all else, so that an overflow is no mask.
    """
    level = statistics.min
    if not isinstance(level, float) or level > _LEAST_MASK:
        return None
    if not (_is_customary(level) or _is_customary(level / 2)):  # Two masks may have been added.
        return None
    xp = backend.namespace_of(array)
    real = as_real(xp, array)
    unmasked = xp.where(_is_masked(xp, real, level), -math.inf, real)
    rest = summarize(unmasked, backend)
    if max(abs(rest.min or 0), abs(rest.max or 0)) > -level / _MASK_GAP:
        return None
    bars = histogram(unmasked, backend, statistics=rest)
    return Mask(level, rest.infs - statistics.infs, replace(rest, infs=statistics.infs), bars)


def find_next(array: Array, backend: Backend, test: Test, after: Index | None) -> Index | None:
    """The first element past `after` that passes the test, or else the first of all."""
    xp, offset = backend.namespace_of(array), 0
    start = 0 if after is None else int(np.ravel_multi_index(after, array.shape)) + 1
    for piece in pieces(array):
        if (skipped := max(start - offset, 0)) < piece.size:
            hits = test(xp, as_real(xp, piece)).ravel()[skipped:]
            if xp.to_host(hits.any()):
                flat = offset + skipped + xp.to_host(hits.argmax()).item()
                return tuple(map(int, np.unravel_index(flat, array.shape)))
        offset += piece.size
    return None if after is None else find_next(array, backend, test, None)


def _is_customary(level: float) -> bool:
    customary = [*_LOWEST_FLOATS, -(10.0 ** round(math.log10(-level)))]
    return any(math.isclose(level, each, rel_tol=0.03) for each in customary)


def _is_masked(xp: Namespace, array: Array, level: float) -> Array:
    return (array <= level / 3) & xp.isfinite(array)
