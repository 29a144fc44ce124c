"""How far one value is from another, in figures that add up over pieces, iterations and feeds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from workbench.ir import Listed, arrays_in, describe
from workbench.ops.machinery import HostArray
from workbench.tensors.statistics import is_numeric, pieces

_PIECE = 1 << 14  # The float64 temporaries of a piece stay in the cache.

# Attention masks are huge negative numbers, which would drown every norm that they entered.
# In float16 they leave room for a score: `to_float16` makes them -20,000.
MASK_LEVEL, _HALF_MASK_LEVEL = -1e9, -1.5e4


class Difference(NamedTuple):
    """The figures cover the elements that are finite on both sides and are not masks."""

    expected_norm: float = 0.0
    actual_norm: float = 0.0
    norm: float = 0.0  # of the difference
    max_absolute: float = 0.0
    max_relative: float = 0.0  # over the elements that are not expected to be zero
    excess: float = 0.0  # the largest error, as a multiple of its element's tolerance
    nans: int = 0  # elements that are NaN on one side only
    infs: int = 0  # other elements that are infinite on one side only, or with opposite signs
    shared_nans: int = 0
    mismatch: str = ""  # why the two cannot be compared element by element

    def merged(self, other: Difference) -> Difference:
        return Difference(
            math.hypot(self.expected_norm, other.expected_norm),
            math.hypot(self.actual_norm, other.actual_norm),
            math.hypot(self.norm, other.norm),
            max(self.max_absolute, other.max_absolute),
            max(self.max_relative, other.max_relative),
            max(self.excess, other.excess),
            self.nans + other.nans,
            self.infs + other.infs,
            self.shared_nans + other.shared_nans,
            self.mismatch or other.mismatch,
        )

    @property
    def is_broken(self) -> bool:
        """Whether they differ in a way that no tolerance covers."""
        return bool(self.nans or self.infs or self.mismatch)

    @property
    def error(self) -> float:
        """The norm of the difference over that of the expected value. Against zeros it is 1."""
        if self.is_broken:
            return math.inf
        return self.norm and self.norm / (self.expected_norm or self.norm)

    @property
    def snr_db(self) -> float:
        if self.is_broken or (self.norm and not self.expected_norm):
            return -math.inf
        return -20 * math.log10(self.error) if self.error else math.inf

    @property
    def cosine(self) -> float:
        """By the law of cosines, which keeps its digits where the two are nearly equal."""
        if self.mismatch or not (self.expected_norm and self.actual_norm):
            return math.nan if self.error else 1.0
        gap = abs(self.expected_norm - self.actual_norm)
        sides = ((self.norm - gap) / self.expected_norm) * ((self.norm + gap) / self.actual_norm)
        return max(-1.0, min(1.0, 1 - sides / 2))


def measure(expected: Any, actual: Any, rtol: float = 0.0, atol: float = 0.0) -> Difference:
    """The difference of two run-time values on the host: tensors, sequences, maps or None."""
    total = Difference()
    with np.errstate(all="ignore"):
        for leaves in _leaves(expected, actual):
            if isinstance(leaves, str):
                return Difference(mismatch=leaves)
            for left, right in zip(*(pieces(leaf, _PIECE) for leaf in leaves), strict=True):
                total = total.merged(_measure_piece(left, right, rtol, atol))
    return total


def distance(left: Any, right: Any) -> float:
    """`measure(left, right).norm`, at less cost."""
    if isinstance(left, np.ndarray) and _form(left) == _form(right) and _is_float32(left, right):
        with np.errstate(all="ignore"):
            both = zip(pieces(left, _PIECE), pieces(right, _PIECE), strict=True)
            norm = math.hypot(*(_norm(_flat(a - b)) for a, b in both))
        if math.isfinite(norm):
            return norm
    return measure(left, right).norm


def subtract(actual: Any, expected: Any) -> HostArray | None:
    """`actual - expected` for a picture, with 0 for shared masks, infinities and NaNs.

    None unless both are real tensors of one shape.
    """
    if _form(expected) != _form(actual) or _form(actual) != (
        getattr(actual, "shape", ()),
        True,
        False,
    ):
        return None
    left, right = _flat(expected), _flat(actual)
    with np.errstate(all="ignore"):
        masks = _shared_masks(left, right, (_mask_level(expected), _mask_level(actual)))
        same = masks | (left == right) | (np.isnan(left) & np.isnan(right))
        dtype = np.float32 if max(expected.itemsize, actual.itemsize) <= 4 else np.float64
        return np.where(same, 0, right - left).astype(dtype).reshape(actual.shape)


def magnitude(data: Any) -> float:
    """The root mean square of a value's finite elements, masks aside."""
    norm, count = 0.0, 0
    with np.errstate(all="ignore"):
        for array in arrays_in(_listed(data)):
            for piece in pieces(array, _PIECE) if is_numeric(array) else ():
                values, level = _flat(piece), _mask_level(piece)
                if not (own := _norm(values)) < -level:
                    values = values[np.isfinite(values) & (values > level)]
                    own = _norm(values)
                norm, count = math.hypot(norm, own), count + values.size
    return norm / math.sqrt(count or 1)


def _listed(data: Any) -> Any:
    """A run-time value with each map's values as one array, in the order of their keys."""
    if isinstance(data, dict):
        return np.array([data[key] for key in sorted(data)])
    return list(map(_listed, data)) if isinstance(data, Listed) else data


def _leaves(expected: Any, actual: Any) -> Iterator[tuple[HostArray, HostArray] | str]:
    """Numeric arrays of equal shape, or else what stands in the way."""
    if isinstance(expected, Listed) and isinstance(actual, Listed):
        if len(expected) != len(actual):
            yield f"{len(expected)} elements against {len(actual)}"
        for left, right in zip(expected, actual, strict=False):
            yield from _leaves(left, right)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        if expected.keys() != actual.keys():
            yield "the maps have different keys"
        yield from _leaves(_listed(expected), _listed(actual))
    elif expected is None and actual is None:
        return
    elif _form(expected) is None or _form(expected) != _form(actual):
        yield f"{describe(expected)} against {describe(actual)}"
    elif not is_numeric(expected):
        if unequal := np.count_nonzero(expected != actual):
            yield f"{unequal:,} of {expected.size:,} strings differ"
    elif expected.size:
        yield expected, actual


def _form(data: Any) -> tuple[Any, ...] | None:
    if not isinstance(data, np.ndarray):
        return None
    return data.shape, is_numeric(data), data.dtype.kind == "c"


def _measure_piece(left: HostArray, right: HostArray, rtol: float, atol: float) -> Difference:
    expected = _flat(left)
    is_same = left.dtype == right.dtype and (left == right).all()  # as most local results are
    if is_same and (norm := _norm(expected)) < -_mask_level(left):
        return Difference(norm, norm)
    actual = _flat(right)
    errors = np.abs(actual - expected)
    if left.dtype.kind in "iu" and right.dtype.kind in "iu":
        errors = np.maximum(errors, (left != right).ravel())  # float64 rounds beyond 2**53.
    norms, special = (_norm(expected), _norm(actual)), (0, 0, 0)
    levels = _mask_level(left), _mask_level(right)
    if not (norms[0] < -levels[0] and norms[1] < -levels[1]):
        ordinary, special = _sort_out(expected, actual, levels)
        expected, actual, errors = expected[ordinary], actual[ordinary], errors[ordinary]
        norms = _norm(expected), _norm(actual)
    if not (largest := float(errors.max(initial=0))):
        return Difference(*norms, 0.0, 0.0, 0.0, 0.0, *special)
    sizes = np.abs(expected)
    if (relative := _largest(errors / sizes)) == math.inf:
        relative = _largest(errors[sizes > 0] / sizes[sizes > 0])
    excess = _largest(errors / (sizes * rtol + atol))
    return Difference(*norms, _norm(errors), largest, relative, excess, *special)


def _sort_out(
    expected: HostArray, actual: HostArray, levels: tuple[float, float]
) -> tuple[HostArray, tuple[int, int, int]]:
    """Where both are ordinary numbers, and the counts of `Difference` for the other elements."""
    equal, masks = expected == actual, _shared_masks(expected, actual, levels)
    finite = np.isfinite(expected) & np.isfinite(actual)
    left_nan, right_nan = np.isnan(expected), np.isnan(actual)
    infs = ~(finite | left_nan | right_nan | equal | masks)
    nans, shared = left_nan ^ right_nan, left_nan & right_nan
    return finite & ~masks, (int(nans.sum()), int(infs.sum()), int(shared.sum()))


def _shared_masks(expected: HostArray, actual: HostArray, levels: tuple[float, float]) -> HostArray:
    """Where both hold a mask. It must be the same number, unless one side is float16."""
    low: HostArray = (expected <= levels[0]) & (actual <= levels[1])
    return low & (expected == actual) if levels[0] == levels[1] else low


def _is_float32(*arrays: HostArray) -> bool:
    return all(array.dtype == np.float32 for array in arrays)


def _mask_level(array: HostArray) -> float:
    return _HALF_MASK_LEVEL if array.dtype == np.float16 else MASK_LEVEL


def _flat(piece: HostArray) -> HostArray:
    if piece.dtype.kind == "c":
        piece = np.stack([piece.real, piece.imag])
    return piece.astype(np.float64, order="C").ravel()


def _largest(ratios: HostArray) -> float:
    return float(np.fmax.reduce(ratios, initial=0))  # It passes over the NaN of 0 / 0.


def _norm(values: HostArray) -> float:
    norm = math.sqrt(values @ values)
    if 1e-150 < norm < math.inf or not 0 < (peak := np.abs(values).max(initial=0)) < math.inf:
        return norm
    scaled = values / peak  # The squares overflowed or underflowed.
    return float(peak) * math.sqrt(scaled @ scaled)
