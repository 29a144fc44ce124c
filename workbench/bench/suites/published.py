"""Cumo's published timings, to set beside the array suites. They are never in a table."""

from workbench.bench.grid import Point
from workbench.bench.suites.arrays import ARRAY_SUITES, SIZES
from workbench.timing import Measurement

LABEL = "Cumo on a V100 (published, not measured)"

# The benchmark of github.com/sonots/cumo: float32 on a Tesla V100-SXM2, synchronizing after every
# call. For each suite, the number of calls, and the seconds of all of them at each of SIZES.
# 100 is that benchmark's default; it does not record the number that was used.
_CUMO = {
    "elementwise": (100, (0.005769, 0.006609, 0.010313, 0.050986, 0.449699)),
    "reduction": (100, (0.009484, 0.022071, 0.152070, 1.754977, 17.470990)),
    "dot": (3, (0.000351, 0.000838, 0.002702, 0.024650, 0.245101)),
}


def published_points(suite: str) -> list[Point]:
    """The time of one call at each size, or nothing for a suite that Cumo does not have."""
    if suite not in _CUMO:
        return []
    calls, totals = _CUMO[suite]
    work = ARRAY_SUITES[suite].work
    return [
        Point(LABEL, {"size": size}, Measurement((total / calls,), calls), work(size), {})
        for size, total in zip(SIZES, totals, strict=True)
    ]
