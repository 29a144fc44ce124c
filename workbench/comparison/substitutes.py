"""Make one side's data fit where the other side's stood."""

from typing import Any

import ml_dtypes
import numpy as np

from workbench.comparison.forms import is_real
from workbench.ir import is_float
from workbench.tensors import distance, is_numeric
from workbench.tensors.difference import MASK_LEVEL

ABSENT: Any = object()
"""In place of a value that a run did not reach. None is a value: an empty optional."""


def converted(expected: Any, own: Any) -> Any:
    """The reference's data in the form of the other side's own, or ABSENT if it has none."""
    if isinstance(expected, list) and isinstance(own, list) and len(expected) == len(own):
        items = [converted(*both) for both in zip(expected, own, strict=True)]
        return ABSENT if any(item is ABSENT for item in items) else items
    if not (isinstance(expected, np.ndarray) and isinstance(own, np.ndarray)):
        return expected if type(expected) is type(own) and not isinstance(own, list) else ABSENT
    if expected.shape != own.shape:
        return ABSENT
    if expected.dtype == own.dtype:
        return expected
    if not (is_numeric(expected) and is_numeric(own)):
        return ABSENT
    with np.errstate(all="ignore"):
        if is_float(expected.dtype) and is_float(own.dtype):
            return _rounded(expected, own.dtype)
        # A float's name on an integer is quantized data, unless the two hold the same numbers.
        return own if np.array_equal(expected, own) else ABSENT


def _rounded(array: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Any:
    """Finite numbers stay finite, as a converter keeps them, or a mask would turn into NaNs."""
    wide = array.astype(np.float64 if array.dtype == np.float64 else np.float32)
    limit = float(ml_dtypes.finfo(dtype).max)
    return np.where(np.isinf(wide), wide, np.clip(wide, -limit, limit)).astype(dtype)


def remoteness(expected: Any, actual: Any) -> float:
    """To tell the worst of several forms by."""
    return distance(expected, actual) if is_real(actual) and np.isfinite(actual).all() else np.inf


def rebased(local: Any, base: Any, expected: Any) -> Any:
    """The reference's value, with the error that `local` has against the baseline's."""
    if not all(isinstance(data, np.ndarray) for data in (local, base, expected)):
        return local
    if not local.shape == base.shape == expected.shape:
        return expected if np.array_equal(local, base) else local
    if not (is_real(local) and is_real(expected)):
        return np.where(local == base, expected, local) if local.dtype == base.dtype else local
    with np.errstate(all="ignore"):
        same = (local == base) | (np.isnan(local) & np.isnan(base))
        return np.where(
            same, expected, np.where(base == expected, local, expected + (local - base))
        )


def with_masks(data: Any, expected: Any) -> Any:
    """A quantized attention mask is as good as the reference's, though it is another number."""
    if not (is_real(data) and is_real(expected) and data.shape == expected.shape):
        return data
    if data.dtype != np.float32 or not data.min(initial=0) <= MASK_LEVEL:
        return data
    return np.where((data <= MASK_LEVEL) & (expected <= MASK_LEVEL), expected, data)
