"""The result of a benchmark or a sweep."""

from __future__ import annotations

import dataclasses
import statistics
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from workbench import hooks
from workbench.bench import files
from workbench.bench.machine import Machine, hardware_line
from workbench.bench.points import Design, Point, as_setting, format_setting
from workbench.bench.text import aligned, counted, format_figure, one_line
from workbench.bench.timer import Measurement
from workbench.units import format_seconds

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from workbench.widgets.timings import TimingsChart


class Timings:
    """Times at each point of a grid, from `wb.benchmark`, `wb.sweep` or `wb.load_results`.

        timings = wb.benchmark("dot", sizes=[10**4, 10**6])
        timings.table()                # a row per point
        timings.plot("throughput")     # a Figure
        timings.show()                 # the live chart
        timings.save("dot.json")

    `notes` says what was skipped and what is too noisy to conclude from. `points` has every
    sample, and `machines` the hardware, thread counts and versions.
    """

    def __init__(
        self, design: Design, points: Iterable[Point] = (), notes: Iterable[str] = ()
    ) -> None:
        self.design = design
        self.points = tuple(points)
        self._notes = tuple(notes)

    # What background work overrides

    @property
    def running(self) -> bool:
        """Whether work that was started with `background=True` is still going on."""
        return False

    def wait(self, timeout: float | None = None) -> Timings:
        """Wait until background work is done, or for `timeout` seconds."""
        return self

    def stop(self) -> Timings:
        """End background work, and keep what it has measured."""
        return self

    def watch(self, changed: Callable[[], None]) -> None:
        """Call `changed` whenever background work adds points, and when it ends."""

    # Reading

    @property
    def notes(self) -> list[str]:
        """What was skipped or interrupted, and whether the noise was too high."""
        doubtful = sum(bool(point.measurement.doubt) for point in self.points)
        noise = (
            f"{doubtful} of {counted(len(self.points), 'point')} "
            f"{'is' if doubtful == 1 else 'are'} too noisy to conclude from. "
            "Stop other work on the machine, or give a larger budget."
        )
        return [*self._notes, *[noise] * bool(doubtful)]

    @property
    def machines(self) -> list[Machine]:
        """The record of each machine on which a point was measured."""
        distinct: list[Machine] = []
        for point in self.points:
            if point.machine not in distinct:
                distinct.append(point.machine)
        return distinct

    @property
    def summary(self) -> list[str]:
        """How each series compares with the baseline, in words."""
        points = self.points
        pairs = list(zip(points, speedups(points, self.design.baseline), strict=True))
        sentences = []
        for series in self.design.series:
            ratios = [1 / gain for point, gain in pairs if gain and point.series == series]
            if ratios and series != self.design.baseline:
                mean = format_figure(statistics.geometric_mean(ratios))
                extent = f"{format_figure(min(ratios))} to {format_figure(max(ratios))}"
                detail = f" (geometric mean of {len(ratios)} points, from {extent})"
                sentences.append(
                    f"{series} takes {mean} times the time of {self.design.baseline}"
                    f"{detail * (len(ratios) > 1)}."
                )
        return sentences

    def table(self) -> pd.DataFrame:
        """A row per measured point, in the order asked for. `seconds` is one call's median."""
        columns, records = self._records()
        frame: pd.DataFrame = hooks.require("pandas", "A table").DataFrame(records, columns=columns)
        return frame

    def plot(
        self, metric: str = "time", *, x: str | None = None, published: bool = False
    ) -> Figure:
        """Curves of "time", "throughput" or "speedup", with a band between the quartiles.

        `x` names the dimension along the axis. `published` adds Cumo's figures for a V100 to the
        array suites.
        """
        figure: Figure = hooks.render("timings").plot(self, metric, x=x, published=published)
        return figure

    def show(
        self, metric: str = "time", *, x: str | None = None, published: bool = False
    ) -> TimingsChart:
        """The chart of `plot` as a live widget, which fills in while background work goes on."""
        chart: TimingsChart = hooks.widgets("timings").TimingsChart(self, metric, x, published)
        return chart

    # Storing

    def save(self, path: files.PathLike) -> None:
        """Write JSON, which `wb.load_results` opens, or CSV when the name ends in .csv."""
        files.save_result(path, self.to_dict, self.to_csv)

    def to_csv(self) -> str:
        """The table as CSV."""
        return files.to_csv(*self._records())

    def to_dict(self) -> files.Record:
        """Everything, as the JSON data that `save` writes."""
        points, machines = self.points, self.machines
        return {
            **files.header(files.TIMINGS),
            **dataclasses.asdict(self.design),
            "series": list(self.design.series),
            "notes": list(self._notes),
            "machines": machines,
            "points": [
                {
                    "series": point.series,
                    "at": dict(point.at),
                    "seconds": point.seconds,
                    "work": point.work,
                    "machine": machines.index(point.machine),
                    "details": dict(point.details),
                    **point.measurement.to_dict(),
                }
                for point in points
            ],
        }

    @staticmethod
    def from_dict(data: files.Record) -> Timings:
        """The reverse of `to_dict`."""
        texts = {key: str(data[key]) for key in ("name", "title", "compares", "baseline", "unit")}
        design = Design(series=tuple(map(str, data["series"])), **texts)
        machines = [dict(machine) for machine in data["machines"]]
        points = [
            Point(
                design.series[design.series.index(item["series"])],
                {name: as_setting(value) for name, value in item["at"].items()},
                Measurement.from_dict(item),
                float(item["work"]),
                machines[item["machine"]],
                {name: as_setting(value) for name, value in item["details"].items()},
            )
            for item in data["points"]
        ]
        return Timings(design, points, map(str, data["notes"]))

    def _records(self) -> tuple[list[str], list[files.Record]]:
        points, design = self.points, self.design
        rate = f"{design.unit.lower()}_per_second"
        figures = ["seconds", "q1_seconds", "q3_seconds", "repeats", rate, "speedup"]
        details = list(dict.fromkeys(name for point in points for name in point.details))
        results = [*figures, *details, "machine", "note"]
        taken = {design.compares, *results}
        dims = {name: f"dim_{name}" if name in taken else name for name in dimensions(points)}
        records = []
        for point, gain in zip(points, speedups(points, design.baseline), strict=True):
            low, median, high = point.measurement.quartiles
            numbers = median, low, high, len(point.measurement.samples), point.throughput, gain
            records.append(
                {
                    design.compares: point.series,
                    **{dims[name]: value for name, value in point.at.items()},
                    **dict(zip(figures, numbers, strict=True)),
                    **point.details,
                    "machine": point.machine.get("host"),
                    "note": point.measurement.doubt,
                }
            )
        return [design.compares, *dims.values(), *results], records

    # Showing

    def cells(self) -> tuple[list[str], list[list[str]], range]:
        """The header, the rows and the numeric columns of the table that people read."""
        points, design = self.points, self.design
        dims, is_compared = dimensions(points), len(design.series) > 1
        header = [design.compares, *dims, "time", "spread", f"{design.unit}/s"]
        rows = [
            [
                point.series,
                *(format_setting(point.at.get(name, "")) for name in dims),
                format_seconds(point.seconds),
                f"±{point.measurement.spread / 2:.0%}",
                format_figure(point.throughput),
                *[f"{format_figure(gain)}×" if gain else ""] * is_compared,
                point.measurement.doubt,
            ]
            for point, gain in zip(points, speedups(points, design.baseline), strict=True)
        ]
        header += ["speed-up"] * is_compared
        return [*header, ""], rows, range(1, len(header))

    def __str__(self) -> str:
        hardware = dict.fromkeys(map(hardware_line, self.machines))
        lines = [one_line(line, 400) for line in (self.design.title, *hardware)]
        table = aligned(*self.cells()) if self.points else "Nothing has been measured."
        remarks = [*self.summary, *(f"Note: {note}" for note in self.notes)]
        parts = ["\n".join(lines), table, "\n".join(one_line(line, 600) for line in remarks)]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("timings").timings_html(self))


class LiveTimings(Timings):
    """Timings that are still being filled in, perhaps by another thread."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.stopping = threading.Event()
        self._finished = threading.Event()
        self._failure: BaseException | None = None
        self._watchers: list[Callable[[], None]] = []

    @property
    def running(self) -> bool:
        return not self._finished.is_set()

    def wait(self, timeout: float | None = None) -> Timings:
        try:
            self._finished.wait(timeout)
        except KeyboardInterrupt:
            self.stop()
        if self._failure is not None:
            raise self._failure
        return self

    def stop(self) -> Timings:
        self.stopping.set()
        self._finished.wait()
        return self

    def watch(self, changed: Callable[[], None]) -> None:
        self._watchers.append(changed)

    def update(self, points: Sequence[Point], notes: Sequence[str]) -> None:
        self.points, self._notes = tuple(points), tuple(notes)
        for changed in self._watchers:
            changed()

    def finish(self, failure: BaseException | None = None) -> None:
        self._failure = failure
        self._finished.set()
        self.update(self.points, [*self._notes, *[f"Failed: {failure}"] * bool(failure)])

    def snapshot(self) -> Timings:
        return Timings(self.design, self.points, self._notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Timings, (self.design, self.points, self._notes)


def dimensions(points: Iterable[Point]) -> list[str]:
    return list(dict.fromkeys(name for point in points for name in point.at))


def speedups(points: Sequence[Point], baseline: str) -> list[float | None]:
    """For each point, the baseline's time at the same place divided by its own."""
    seconds = {point.place: point.seconds for point in points if point.series == baseline}
    return [
        seconds[point.place] / point.seconds if point.place in seconds else None for point in points
    ]


def overlay(results: dict[str, Timings]) -> Timings:
    """Results by the name of their source, as one. Each series is marked with its source."""
    first = next(iter(results.values())).design
    points, notes, series, baselines = [], [], [], []
    for source, timings in results.items():
        names = {name: f"{name} ({source})" for name in timings.design.series}
        series += names.values()
        baselines.append(names.get(timings.design.baseline, ""))
        notes += [f"{source}: {note}" for note in timings._notes]
        points += [dataclasses.replace(p, series=names[p.series]) for p in timings.points]
    titles = dict.fromkeys(timings.design.title for timings in results.values())
    design = dataclasses.replace(
        first, title="; ".join(titles), series=tuple(series), baseline=baselines[0]
    )
    return Timings(design, points, notes)
