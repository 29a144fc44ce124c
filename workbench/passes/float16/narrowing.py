"""Numbers that float16 cannot hold."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.backends import get_backend
from workbench.ir.dtypes import DType
from workbench.tensors import pieces

FULL: DType = np.dtype(np.float32)
HALF: DType = np.dtype(np.float16)

_SMALLEST = 2.0**-24
SMALLEST_NORMAL = 2.0**-14
"""Below it, float16 has ever fewer digits."""
LARGEST = 65504.0
ROOMY = LARGEST / 4
"""What a value may reach on the feeds at hand, since other inputs give other values."""
LARGEST_MASK = 20000.0
"""Three masks and a score still add up to a finite number."""


class Extent(NamedTuple):
    """How far the finite elements go below zero and above it."""

    below: float = 0.0
    above: float = 0.0

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Extent":
        low, high = float(array.min(initial=0)), float(array.max(initial=0))
        if math.isfinite(low) and math.isfinite(high):
            return cls(-low, high)
        return cls.of(array[np.isfinite(array)])

    def merged(self, other: "Extent") -> "Extent":
        return Extent(max(self.below, other.below), max(self.above, other.above))


def exceeds(array: NDArray[Any], limit: float) -> bool:
    """Whether a finite element is larger."""
    return max(Extent.of(array)) > limit


def vanishes(array: NDArray[Any]) -> bool:
    """Whether it is one number that is not zero, but would be."""
    return array.size == 1 and 0 < abs(array.item()) < _SMALLEST


def rounded(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """As a Cast gives it."""
    backend = get_backend("numpy")
    with backend.running():
        return np.asarray(backend.xp.cast(array, dtype))


def narrowed(array: NDArray[Any], limit: float) -> NDArray[Any]:
    """Finite numbers stay finite and others stay nonzero: a mask or an epsilon needs that."""
    if exceeds(array, limit):
        array = np.where(np.isinf(array), array, np.clip(array, -limit, limit))
    half = rounded(array, HALF)
    for source, bits in zip(pieces(array), pieces(half.view(np.uint16)), strict=True):
        if (is_zero := bits << 1 == 0).any():
            bits[is_zero & (source != 0)] |= 1  # the smallest number of its sign
    return half
