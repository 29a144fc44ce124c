"""The points of a benchmark as rows for programs, as cells for people, and in words."""

import statistics
from collections.abc import Iterable, Sequence

from workbench.bench.grid import Design, Point, format_setting
from workbench.results import Record
from workbench.support import Cells, format_figure, format_seconds


def dimensions(points: Iterable[Point]) -> list[str]:
    return list(dict.fromkeys(name for point in points for name in point.at))


def with_speedups(points: Sequence[Point], baseline: str) -> list[tuple[Point, float | None]]:
    """Each point, and the baseline's time at the same place divided by its own."""
    seconds = {point.place: point.seconds for point in points if point.series == baseline}
    return [
        (point, seconds[point.place] / point.seconds if point.place in seconds else None)
        for point in points
    ]


def records(design: Design, points: Sequence[Point]) -> tuple[list[str], list[Record]]:
    """The columns and the rows. A dimension with the name of another column gets a prefix."""
    rate = f"{design.unit.lower()}_per_second"
    figures = ["seconds", "q1_seconds", "q3_seconds", "repeats", rate, "speedup"]
    details = dict.fromkeys(name for point in points for name in point.details)
    results = [*figures, *details, "machine", "note"]
    taken = {design.compares, *results}
    dims = {name: f"dim_{name}" if name in taken else name for name in dimensions(points)}
    rows = []
    for point, gain in with_speedups(points, design.baseline):
        low, median, high = point.measurement.quartiles
        numbers = median, low, high, len(point.measurement.samples), point.throughput, gain
        rows.append(
            {
                design.compares: point.series,
                **{dims[name]: value for name, value in point.at.items()},
                **dict(zip(figures, numbers, strict=True)),
                **point.details,
                "machine": point.machine.get("host"),
                "note": point.measurement.doubt,
            }
        )
    return [design.compares, *dims.values(), *results], rows


def cells(design: Design, points: Sequence[Point]) -> Cells:
    """The last column has any doubt about the point."""
    dims, is_compared = dimensions(points), len(design.series) > 1
    header = [design.compares, *dims, "time", "spread", f"{design.unit}/s"]
    if is_compared:
        header.append("speed-up")
    rows = []
    for point, gain in with_speedups(points, design.baseline):
        row = [point.series, *(format_setting(point.at.get(name, "")) for name in dims)]
        row += [format_seconds(point.seconds), f"±{point.measurement.spread / 2:.0%}"]
        row.append(format_figure(point.throughput))
        if is_compared:
            row.append(f"{format_figure(gain)}×" if gain else "")
        rows.append([*row, point.measurement.doubt])
    return Cells([*header, ""], rows, range(1, len(header)))


def comparisons(design: Design, points: Sequence[Point]) -> list[str]:
    """A sentence for each series but the baseline."""
    pairs, sentences = with_speedups(points, design.baseline), []
    for series in design.series:
        ratios = [1 / gain for point, gain in pairs if gain and point.series == series]
        if series == design.baseline or not ratios:
            continue
        mean = format_figure(statistics.geometric_mean(ratios))
        sentence = f"{series} takes {mean} times the time of {design.baseline}"
        if len(ratios) > 1:
            extent = f"from {format_figure(min(ratios))} to {format_figure(max(ratios))}"
            sentence += f" (geometric mean of {len(ratios)} points, {extent})"
        sentences.append(f"{sentence}.")
    return sentences
