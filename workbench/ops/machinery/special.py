"""Special functions that NumPy lacks."""

import functools
import math
from typing import Any

import numpy as np

_STEPS_PER_UNIT = 64
_SATURATION = 6  # Beyond it, erf rounds to 1 in float64.


@functools.cache
def _taylor_table() -> np.ndarray[Any, Any]:
    """Row n holds the n-th Taylor coefficient of erf at each grid point."""
    points = np.arange(_SATURATION * _STEPS_PER_UNIT + 1) / _STEPS_PER_UNIT
    rows = [np.array([math.erf(point) for point in points])]
    # The derivatives of erf are Hermite polynomials times a Gaussian.
    previous, derivative = np.zeros_like(points), 2 / math.sqrt(math.pi) * np.exp(-(points**2))
    for order in range(1, 8):
        rows.append(derivative / math.factorial(order))
        previous, derivative = derivative, -2 * points * derivative - 2 * (order - 1) * previous
    return np.stack(rows)


def erf(xp: Any, x: Any) -> Any:
    """A Taylor series about the nearest point of a grid, accurate to the precision of `x`."""
    table = xp.asarray(_taylor_table()[: 8 if x.dtype == np.float64 else 5].astype(x.dtype))
    magnitude = xp.minimum(xp.abs(x), _SATURATION)
    nearest = xp.rint(xp.fmin(magnitude, _SATURATION) * _STEPS_PER_UNIT)  # fmin drops a NaN.
    offset = magnitude - nearest / _STEPS_PER_UNIT
    index = nearest.astype(np.int64)
    total = table[-1][index]
    for coefficients in table[-2::-1]:
        total = total * offset + coefficients[index]
    return xp.copysign(total, x)
