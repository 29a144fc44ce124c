"""The live chart of a benchmark or a sweep."""

import threading
from typing import Any

import traitlets

from workbench.bench import Timings
from workbench.bench.grid import format_place
from workbench.bench.suites.published import LABEL, published_points
from workbench.render.bench import timings as drawing
from workbench.render.bench.curves import Curves, Dot, checked_metric, curves_of
from workbench.render.charts import figure_to_svg
from workbench.support import counted, format_figure, format_seconds, printable
from workbench.widgets.base import Widget, request, script, stylesheet


class TimingsChart(Widget):
    """Time, throughput or speed-up, with values on hover. `Timings.show` makes one.

        chart = timings.show()
        chart.metric = "throughput"
        chart.hidden = ["numpy"]

    `hidden` holds the labels of the curves that are switched off, and `published` adds Cumo's
    figures to the array suites.
    """

    _esm = script("tooltip.js", "timings.js")
    _css = stylesheet("tooltip.css", "timings.css")

    metric = traitlets.Unicode("time")
    hidden = traitlets.List(traitlets.Unicode())
    published = traitlets.Bool(False)

    _view = traitlets.Dict().tag(sync=True)

    def __init__(self, timings: Timings, metric: str, x: str | None, published: bool) -> None:
        curves_of(timings, metric, x, published)  # A wrong argument is an error of this call.
        self._timings, self._x = timings, x
        self._lock = threading.Lock()  # Background work redraws from its own thread.
        super().__init__(metric=metric, published=published)
        self.observe(lambda _: self._redraw(), ["metric", "hidden", "published"])
        timings.watch(self._redraw)
        self._redraw()

    @traitlets.validate("metric")
    def _check_metric(self, proposal: Any) -> str:
        return checked_metric(proposal.value)

    @request
    def _choose(self, metric: str) -> None:
        self.metric = metric

    @request
    def _toggle(self, curve: int) -> None:
        self.hidden = sorted({*self.hidden} ^ {self._curves.curves[curve].label})

    @request
    def _toggle_published(self) -> None:
        self.published = not self.published

    @request
    def _stop(self) -> None:
        self._timings.stop(wait=False)  # Waiting for a long call would hold up the kernel.

    def _fallback(self) -> dict[str, str]:
        with self._showing_errors():
            figure = drawing.draw(self._timings, self._curves, self.hidden)
            return {"image/svg+xml": figure_to_svg(figure)}
        return {}

    def _redraw(self) -> None:
        with self._lock, self._showing_errors():
            timings = self._timings
            curves = self._curves = curves_of(timings, self.metric, self._x, self.published)
            figure = drawing.draw(timings, curves, self.hidden, legend=False)
            self._view = {
                "svg": figure_to_svg(figure, themed=True),
                "metric": self.metric,
                "curves": self._legend(curves),
                "tips": {
                    f"dot-{number}-{index}": self._tip(dot)
                    for number, curve in enumerate(curves.curves)
                    for index, dot in enumerate(curve.dots)
                },
                "published": self.published if published_points(timings.design.name) else None,
                "progress": f"{counted(len(timings.points), 'point')} so far"
                if timings.running
                else "",
                "remarks": drawing.remarks_html(timings),
            }

    def _legend(self, curves: Curves) -> list[dict[str, Any]]:
        return [
            {
                "label": printable(curve.label, 60),
                "colour": curve.colour,
                "symbol": drawing.symbol(curve),
                "shown": curve.label not in self.hidden,
            }
            for curve in curves.curves
        ]

    def _tip(self, dot: Dot) -> list[str]:
        point, design = dot.point, self._timings.design
        low, median, high = map(format_seconds, point.measurement.quartiles)
        count = len(point.measurement.samples)
        gain = f"{format_figure(dot.value)}× the speed of {design.baseline}"
        lines = [
            point.series,
            format_place(point.at),
            f"{median}, {format_figure(point.throughput)} {design.unit}/s",
            self.metric == "speedup" and point.series != design.baseline and gain,
            count > 1 and f"quartiles {low} to {high}, from {count} samples",
            point.series != LABEL and point.measurement.doubt,
        ]
        return [printable(line, 100) for line in lines if line]
