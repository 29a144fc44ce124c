"""When a difference counts.

An element is within tolerance when `|actual - expected| <= atol + rtol * |expected|`. A tolerance
that the caller gave means just that. The defaults allow for what rounding does:

- An element near zero carries the rounding error of its large neighbours, so `atol` is `rtol`
  times the root mean square of the tensor.
- Error grows with depth, and unevenly, so what a value only inherits counts by its norm, not by its
  worst element.
- In 16 bits single elements are far off while the whole tensor is not, so its norm is tested too.
- Where a sum cancels, a whole tensor is rounding error, so errors below a floor never count.
"""

import functools
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes

from workbench.errors import InputError
from workbench.ir import DType, Listed, is_float
from workbench.tensors import Difference, magnitude

_GROWTH, _MOST_INHERITED = 10, 0.02  # The allowance is this many times rtol, up to that error.
_NARROW_SPREAD = 0.25  # times rtol
_FLOOR = 0.1  # times the default rtol, for operands of magnitude 1

_RTOL = {
    "float64": 1e-9, "complex128": 1e-9, "float32": 1e-4, "complex64": 1e-4,
    "float16": 2e-2, "bfloat16": 6e-2,
}  # fmt: skip


class Limits(NamedTuple):
    """The tolerance of one value."""

    rtol: float
    atol: float
    spread: float = math.inf  # the error that counts even if every element is within tolerance
    inherited: float = 0  # the error that is allowed where the node itself is within tolerance
    floor: float = 0  # the absolute error below which nothing counts
    noise: float = math.inf  # the absolute error that the dtype explains in any channel

    def is_broken_by(self, local: Difference, operands: Iterable[Any]) -> bool:
        """Whether a node's own error counts. With small operands the floor sinks to match."""
        if local.is_broken or self._admits(local):
            return local.is_broken
        if local.max_absolute > self.floor:
            return True
        sizes = (magnitude(data) for data in operands if precision_of(data))
        return local.max_absolute > self.floor * min(filter(None, sizes), default=1)

    def is_exceeded_by(self, total: Difference, *, has_cause: bool) -> bool:
        """Whether a value diverges. `has_cause` says that its node's own error counts."""
        if total.is_broken or self._admits(total):
            return total.is_broken
        return has_cause or (total.error > self.inherited and total.max_absolute > self.floor)

    def may_hide(self, difference: Difference) -> bool:
        """Whether a channel could be ruined, by an error that is more than the dtype's rounding."""
        exceeds = difference.excess > 1 or difference.max_absolute > self.noise
        return exceeds and difference.max_absolute > self.floor and not difference.is_broken

    def _admits(self, difference: Difference) -> bool:
        return difference.excess <= 1 and difference.error <= self.spread


@dataclass(frozen=True)
class Tolerance:
    """The caller's tolerances. One that is None follows the dtype."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, given in (("rtol", self.rtol), ("atol", self.atol)):
            if given is None:
                continue
            if not isinstance(given, numbers.Real) or not 0 <= given < math.inf:
                raise InputError(f"{name} must be a finite number from 0 up, not {given!r}.")
            object.__setattr__(self, name, float(given))

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def limits(self, expected: Any, precision: float) -> Limits:
        """`precision` is the default rtol of the value, which is 0 for integers."""
        rtol = precision if self.rtol is None else self.rtol
        if self.atol is not None:
            return Limits(rtol, self.atol)
        size = magnitude(expected) if precision else 0
        atol = rtol * size
        floor = _FLOOR * min(rtol, precision)
        if not self.is_default:
            return Limits(rtol, atol, floor=floor, noise=precision * size)
        spread = _NARROW_SPREAD * rtol if rtol > _RTOL["float32"] else math.inf
        return Limits(rtol, atol, spread, min(_GROWTH * rtol, _MOST_INHERITED), floor)


def precision_of(data: Any) -> float:
    """The default rtol for the dtype of a run-time value."""
    if isinstance(data, dict):
        return _RTOL["float32"]  # ONNX's maps hold float32, which arrives as Python's float.
    if isinstance(data, Listed):
        return precision_of(data[0]) if data else 0.0  # Its items have one type.
    return 0.0 if data is None else _default_rtol(data.dtype)


def lasting_precision(data: Any) -> float:
    """What a value's dtype costs those computed from it. Eight bits or fewer count as an error."""
    return precision_of(data) if not hasattr(data, "dtype") or data.dtype.itemsize > 1 else 0.0


@functools.cache
def _default_rtol(dtype: DType) -> float:
    if dtype.name in _RTOL or not is_float(dtype):
        return _RTOL.get(dtype.name, 0.0)
    return float(ml_dtypes.finfo(dtype).eps) / 2
