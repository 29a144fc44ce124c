"""The result of a benchmark or a sweep."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterable
from typing import Any

from workbench import hooks
from workbench.bench import grid_tables
from workbench.bench.grid import Design, Point, as_setting
from workbench.results import Format, Record, Saved, files
from workbench.support import counted, report
from workbench.timing import QUIETER, Machine, Measurement, checked_machine, hardware_line


class _Background:
    """The state of the thread that fills timings in. Most have none, and so have ended."""

    def __init__(self) -> None:
        self.is_running = self.is_stopping = False
        self.failure: BaseException | None = None
        self.watchers: list[Callable[[], None]] = []
        self.ended = threading.Event()  # Set last, when the watchers have heard of the end.
        self.ended.set()


class Timings(Saved):
    """Times at each point of a grid, from `wb.benchmark`, `wb.sweep` or `wb.load_results`.

        timings = wb.benchmark("dot", sizes=[10**4, 10**6])
        timings.table()                # a row per point
        timings.plot("throughput")     # a Figure
        timings.show()                 # the live chart
        timings.save("dot.json")

    `notes` says what was skipped and what is too noisy to conclude from. `points` has every
    sample, and `machines` the hardware, thread counts and versions.
    """

    FORMAT = Format("workbench.timings", 1)

    def __init__(
        self, design: Design, points: Iterable[Point] = (), remarks: Iterable[str] = ()
    ) -> None:
        self.design = design
        self.points = tuple(points)
        self.remarks = tuple(remarks)  # the notes that do not follow from the points
        self.work = _Background()

    # With `background=True`, it can be read, drawn and saved at any moment.

    @property
    def running(self) -> bool:
        """Whether work that was started with `background=True` is still going on."""
        return self.work.is_running

    def wait(self, timeout: float | None = None) -> Timings:
        """Wait until background work is done, or for `timeout` seconds."""
        try:
            self.work.ended.wait(timeout)
        except KeyboardInterrupt:
            self.stop()
        if self.work.failure is not None:
            raise self.work.failure
        return self

    def stop(self, *, wait: bool = True) -> Timings:
        """End background work after its current block of calls, and keep what it has measured."""
        self.work.is_stopping = True
        self.work.ended.wait(None if wait else 0)
        return self

    def watch(self, changed: Callable[[], None]) -> None:
        """Call `changed` whenever background work adds points, and when it ends."""
        self.work.watchers.append(changed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Timings, (self.design, self.points, self.remarks)

    # Reading

    @property
    def notes(self) -> list[str]:
        """What was skipped or interrupted, and whether the noise was too high."""
        doubtful = sum(bool(point.measurement.doubt) for point in self.points)
        if not doubtful:
            return list(self.remarks)
        share = f"{doubtful} of {counted(len(self.points), 'point')}"
        return [*self.remarks, f"The noise is too high to conclude from {share}. {QUIETER}"]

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
        return grid_tables.comparisons(self.design, self.points)

    def table(self) -> hooks.DataFrame:
        """A row per measured point, in the order asked for. `seconds` is one call's median."""
        columns, records = grid_tables.records(self.design, self.points)
        return hooks.frame(records, columns)

    def plot(
        self, metric: str = "time", *, x: str | None = None, published: bool = False
    ) -> hooks.Figure:
        """Curves of "time", "throughput" or "speedup", with a band between the quartiles.

        `x` names the dimension along the axis. `published` adds Cumo's figures for a V100 to the
        array suites.
        """
        figure: hooks.Figure = hooks.render("bench.timings").plot(
            self, metric, x=x, published=published
        )
        return figure

    def show(
        self, metric: str = "time", *, x: str | None = None, published: bool = False
    ) -> hooks.TimingsChart:
        """The chart of `plot` as a live widget, which fills in while background work goes on."""
        chart: hooks.TimingsChart = hooks.widgets("timings").TimingsChart(
            self, metric, x, published
        )
        return chart

    # Storing

    def to_csv(self) -> str:
        """The table as CSV."""
        return files.to_csv(*grid_tables.records(self.design, self.points))

    def to_dict(self) -> Record:
        """Everything, as the JSON data that `save` writes."""
        points, machines = self.points, self.machines
        return {
            **self.FORMAT._asdict(),
            **dataclasses.asdict(self.design),
            "series": list(self.design.series),
            "dim_units": dict(self.design.dim_units),
            "notes": list(self.remarks),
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
    def from_dict(data: Record) -> Timings:
        """The reverse of `to_dict`."""
        texts = {key: str(data[key]) for key in ("name", "title", "compares", "baseline", "unit")}
        units = dict(data.get("dim_units", ()))
        dim_units = tuple((name, str(unit)) for name, unit in units.items())
        design = Design(series=tuple(map(str, data["series"])), dim_units=dim_units, **texts)
        machines = [checked_machine(machine) for machine in data["machines"]]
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

    # Showing

    def __str__(self) -> str:
        heading = [self.design.title, *dict.fromkeys(map(hardware_line, self.machines))]
        cells = grid_tables.cells(self.design, self.points)
        return report(
            heading, cells if cells.rows else "Nothing has been measured.", self.summary, self.notes
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("bench.timings").timings_html(self))
