"""Statistics of an array of any dtype, computed where it lives and one piece at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.backends import Backend, get_backend
from workbench.ir import TensorType, is_float
from workbench.ops.machinery import Array, Namespace
from workbench.ops.routines import on_host
from workbench.support import format_element

PIECE = 1 << 18
"""The most elements that are worked on at once, which bounds every temporary."""

_DEVICE_PIECE = 1 << 25  # Each piece costs a device a wait, and it has no cache to stay within.


@dataclass(frozen=True)
class Statistics:
    """`min`, `max`, `mean` and `std` are those of the finite elements, or None without any.

    Complex numbers count by their magnitude, booleans as 0 and 1, and strings not at all.
    """

    type: TensorType
    size: int
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    nans: int = 0
    infs: int = 0
    zeros: int = 0

    def figures(self, digits: int = 4) -> dict[str, str]:
        """By their short names, as text. What it has none of is left out."""
        moments = {"min": self.min, "max": self.max, "mean": self.mean, "std": self.std}
        written = {name: format_element(x, digits) for name, x in moments.items() if x is not None}
        return written | {
            name: f"{n:,}" for name, n in (("NaN", self.nans), ("Inf", self.infs)) if n
        }

    def phrases(self, digits: int = 4) -> list[str]:
        """Such as 'mean 0.5' and '3 NaN'."""
        return [f"{k} {v}" if k.islower() else f"{v} {k}" for k, v in self.figures(digits).items()]


class Histogram(NamedTuple):
    """Counts of the finite elements in bins of equal width. It has no bins if there are none."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


def summarize(array: Array, backend: str | Backend = "numpy") -> Statistics:
    """The statistics of an array, which may be on the device of `backend`."""
    device = get_backend(backend)
    with device.running():
        return _summarize(device.namespace_of(array), array)


def _summarize(xp: Namespace, array: Array) -> Statistics:
    type = TensorType(array.dtype, tuple(array.shape))
    if not is_numeric(array) or not array.size:
        return Statistics(type, array.size)
    lows, highs, count, nans, zeros = [], [], 0, 0, 0
    for piece in pieces(array):
        piece = as_real(xp, piece)
        finite = _finite(xp, piece)
        if finite.size < piece.size:
            nans += xp.to_host(xp.count_nonzero(xp.isnan(piece))).item()
        if finite.size:
            count += finite.size
            zeros += finite.size - xp.to_host(xp.count_nonzero(finite)).item()
            lows.append(xp.to_host(finite.min()).item())
            highs.append(xp.to_host(finite.max()).item())
    infs = array.size - count - nans
    if not count:
        return Statistics(type, array.size, nans=nans, infs=infs)
    low, high = min(lows), max(highs)
    mean, std = (low, 0.0) if low == high else _moments(xp, array, max(abs(low), abs(high)))
    return Statistics(type, array.size, low, high, float(mean), std, nans, infs, zeros)


def histogram(
    array: Array,
    backend: str | Backend = "numpy",
    *,
    bins: int = 40,
    statistics: Statistics | None = None,
) -> Histogram:
    """At most `bins` bins; few integers get one each. Pass `statistics` if they are at hand."""
    statistics = statistics or summarize(array, backend)
    low, high = statistics.min, statistics.max
    if low is None or high is None:
        return Histogram((), ())
    if low == high:
        return Histogram((low, high), (array.size - statistics.nans - statistics.infs,))
    if isinstance(low, int) and high - low < bins and abs(low) < 2**51:
        low, high, bins = low - 0.5, high + 0.5, int(high - low) + 1
    device, unit = get_backend(backend), _unit(max(abs(low), abs(high)))
    start, width = low / unit, (high / unit - low / unit) / bins
    xp, counts = device.namespace_of(array), np.zeros(bins, np.int64)
    with device.running():
        for values in _scaled(xp, array, unit):
            slots = xp.cast((values - start) / (width or 1.0), np.int64)
            counts += xp.to_host(xp.bincount(xp.clip(slots, 0, bins - 1), minlength=bins))
    edges = [low, *((start + width * i) * unit for i in range(1, bins)), high]
    return Histogram(tuple(edges), tuple(counts.tolist()))


def pieces(array: Array, limit: int | None = None) -> Iterator[Array]:
    """Views that cover the array in order, each with one axis or more and `limit` elements or less.

    Arrays of one shape are cut in the same places. Flattening instead would copy a strided array.
    """
    limit = limit or (PIECE if on_host(array) else _DEVICE_PIECE)
    if array.size <= limit:
        yield array if array.ndim else array.reshape(1)
        return
    axis = next(i for i in range(array.ndim) if math.prod(array.shape[i + 1 :]) <= limit)
    rows = limit // math.prod(array.shape[axis + 1 :])
    for outer in np.ndindex(*array.shape[:axis]):
        for start in range(0, array.shape[axis], rows):
            yield array[(*outer, slice(start, start + rows))]


def is_numeric(data: object) -> bool:
    """False for strings, and for sequences, maps and absent values."""
    return hasattr(data, "dtype") and data.dtype.kind not in "OSUT"


def as_real(xp: Namespace, array: Array) -> Array:
    """The array in a dtype that every function takes: a plain integer, float32 or float64."""
    if array.dtype.kind == "c":
        return xp.abs(array)
    if is_float(array.dtype):
        return array if array.dtype.itemsize >= 4 else xp.cast(array, np.float32)
    return array if array.dtype.kind in "iu" else xp.cast(array, np.int32)


def _finite(xp: Namespace, piece: Array) -> Array:
    if piece.dtype.kind != "f":
        return piece
    mask = xp.isfinite(piece)
    return piece if xp.to_host(mask.all()) else piece[mask]


def _unit(magnitude: float) -> float:
    """A power of two to divide by, which is exact, so that no square or difference overflows."""
    return math.ldexp(1.0, max(math.frexp(magnitude)[1] - 1, -1022))


def _scaled(xp: Namespace, array: Array, unit: float) -> Iterator[Array]:
    for piece in pieces(array):
        if (finite := _finite(xp, as_real(xp, piece))).size:
            yield (xp.cast(finite, np.float64) / unit).ravel()


def _moments(xp: Namespace, array: Array, magnitude: float) -> tuple[float, float]:
    """The mean and the deviation. Pieces are merged by Chan's update, which does not cancel."""
    unit = _unit(magnitude)
    count, mean, squares = 0, 0.0, 0.0
    for values in _scaled(xp, array, unit):
        own_mean = xp.to_host(values.mean()).item()
        centred = values - own_mean
        shift, share = own_mean - mean, values.size / (count + values.size)
        squares += xp.to_host((centred * centred).sum()).item() + shift * shift * count * share
        mean += shift * share
        count += values.size
    return mean * unit, math.sqrt(squares / count) * unit
