"""Sort the points of a benchmark into the curves of its chart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workbench.bench import Timings
from workbench.bench.grid import Point, Setting, format_place
from workbench.bench.grid_tables import dimensions, with_speedups
from workbench.bench.suites.published import LABEL, published_points
from workbench.errors import InputError, unknown_name
from workbench.render.palette import GREY, SERIES

METRICS = ("time", "throughput", "speedup")
_MOST_PLACES = 3


class Dot(NamedTuple):
    """A point's figure in the chosen metric, with those of its quartiles."""

    point: Point
    x: Setting
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """One series, at one setting of the dimensions that are not along the axis."""

    label: str
    colour: str
    variant: int  # tells apart the curves of one colour
    is_published: bool
    dots: Sequence[Dot]


@dataclass(frozen=True)
class Curves:
    """What a chart shows. `x` is None when the grid has no dimension."""

    metric: str
    x: str | None
    is_numeric: bool
    curves: Sequence[Curve]
    notes: Sequence[str]  # what was measured but cannot be drawn


def curves_of(timings: Timings, metric: str, x: str | None, published: bool) -> Curves:
    metric = checked_metric(metric)
    points, design = timings.points, timings.design
    values = {name: {point.at.get(name) for point in points} for name in dimensions(points)}
    if x is None:  # The most finely sampled of the numeric ones, and of those the last.
        x = max(reversed(values), key=lambda n: _axis_merit(values[n]), default=None)
    elif points and x not in values:
        raise unknown_name("dimension", x, values)
    others = [name for name in values if name != x and len(values[name]) > 1]
    extra = published_points(design.name) if published else []
    if published and not extra:
        raise InputError("There are published figures only for elementwise, reduction and dot.")
    groups: dict[tuple[str, str], list[Dot]] = defaultdict(list)
    unmatched: dict[str, list[Point]] = defaultdict(list)
    for point, gain in with_speedups([*points, *extra], design.baseline):
        dots = groups[point.series, format_place({name: point.at.get(name) for name in others})]
        if metric != "speedup" or gain is not None:
            dots.append(_dot(point, point.at.get(x or ""), metric, gain or 0.0))
        else:
            unmatched[point.series].append(point)
    variants = list(dict.fromkeys(place for _, place in groups))
    curves = [_curve(*key, dots, design.series, variants) for key, dots in groups.items()]
    notes = [_no_speedup(*each, design.baseline) for each in unmatched.items()]
    return Curves(metric, x, x in values and _are_numbers(values[x]), curves, notes)


def _no_speedup(series: str, points: Sequence[Point], baseline: str) -> str:
    places = "; ".join(format_place(point.at) for point in points[:_MOST_PLACES])
    more = f" and {len(points) - _MOST_PLACES:,} more" * (len(points) > _MOST_PLACES)
    where = f" at {places}{more}" if places else ""
    return f"{series} has no speed-up{where}: {baseline} was not measured there. See its time."


def checked_metric(metric: str) -> str:
    name = str(metric).replace("-", "")
    if name not in METRICS:
        raise unknown_name("metric", metric, METRICS)
    return name


def _axis_merit(values: set[Setting]) -> tuple[bool, bool, int]:
    return len(values) > 1, _are_numbers(values), len(values)


def _are_numbers(values: set[Setting]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _dot(point: Point, x: Setting, metric: str, gain: float) -> Dot:
    fast, median, slow = point.measurement.quartiles
    if metric == "time":
        return Dot(point, x, median, fast, slow)
    amount = point.work if metric == "throughput" else gain * median
    return Dot(point, x, amount / median, amount / slow, amount / fast)


def _curve(
    series: str, place: str, dots: list[Dot], all_series: Sequence[str], places: list[str]
) -> Curve:
    if series == LABEL:
        return Curve(series, GREY, 0, True, dots)
    label = ", ".join(filter(None, [series if len(all_series) > 1 or not place else "", place]))
    if len(all_series) > 1:
        number, variant = all_series.index(series), places.index(place)
    else:
        number, variant = places.index(place), 0
    variant += number // len(SERIES)
    return Curve(label, SERIES[number % len(SERIES)], variant, False, dots)
