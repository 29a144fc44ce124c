"""Numbers that float16 cannot hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 2.0**-24
LARGEST = 65504.0
LARGEST_MASK = 20000.0
"""Three masks and a score still add up to a finite number."""


def exceeds(array: NDArray[Any], limit: float) -> bool:
    """Whether a finite element is larger."""
    size = np.abs(array)
    return bool(((size > limit) & np.isfinite(size)).any())


def vanishes(array: NDArray[Any]) -> bool:
    """Whether it is one number that is not zero, but would be."""
    return array.size == 1 and 0 < abs(array.item()) < _SMALLEST


def narrowed(array: NDArray[Any], limit: float) -> NDArray[Any]:
    """Finite numbers stay finite and others stay nonzero: a mask or an epsilon needs that."""
    size = np.clip(np.abs(array), _SMALLEST, limit)
    is_exact = np.isinf(array) | (array == 0)
    return np.where(is_exact, array, np.copysign(size, array)).astype(np.float16)
