"""Charts and static HTML for benchmarks and sweeps."""

import itertools
import math
from collections.abc import Callable, Container
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from workbench.bench import Timings, grid_tables
from workbench.bench.grid import Design, format_setting
from workbench.render import html
from workbench.render.bench.curves import Curve, Curves, curves_of
from workbench.render.charts import MUTED, PAPER, add_warnings, chart, format_axis, plain
from workbench.support import format_figure, format_seconds
from workbench.support.text import superscript
from workbench.timing import hardware_line

_MARKERS, _SYMBOLS = "osD^vP", "●■◆▲▼✚"
_DASHES = ("-", "--", "-.", ":")
_MOST_ROWS = 60


def plot(
    timings: Timings, metric: str = "time", *, x: str | None = None, published: bool = False
) -> Figure:
    return draw(timings, curves_of(timings, metric, x, published))


def draw(
    timings: Timings, curves: Curves, hidden: Container[str] = (), *, legend: bool = True
) -> Figure:
    """The dot `d` of curve `c` has the ID 'dot-c-d'.

    Without `legend`, the caller shows the legend and the notes of the timings.
    """
    notes = [*curves.notes, *(timings.notes if legend else ())]
    shown = {n: curve for n, curve in enumerate(curves.curves) if curve.label not in hidden}
    places = list(dict.fromkeys(dot.x for curve in curves.curves for dot in curve.dots))
    rows_height = 1.5 + len(places) * (0.16 + 0.1 * len(shown))
    height = 4.2 if curves.is_numeric else min(max(rows_height, 2.4), 14)
    with chart(7.5, height, grid="both" if curves.is_numeric else "x") as (figure, axes):
        axes.set_title(plain(timings.design.title, 80), pad=17)
        hardware = dict.fromkeys(map(hardware_line, timings.machines))
        subtitle = plain(" | ".join(hardware), 120)
        axes.annotate(
            subtitle, (0, 1), (0, 5), "axes fraction", "offset points", color=MUTED, fontsize=8
        )
        if not any(curve.dots for curve in shown.values()):
            axes.text(0.5, 0.5, "Nothing to show yet", color=MUTED, ha="center")
            axes.set_axis_off()
            add_warnings(figure, notes)
            return figure
        if curves.is_numeric:
            _draw_curves(axes, shown, timings.design.axis_label(curves.x or ""), places)
        else:
            _draw_rows(axes, shown, places)
        _label_metric(axes, "y" if curves.is_numeric else "x", curves.metric, timings.design)
        if legend:
            _add_legend(figure, list(shown.values()), line=curves.is_numeric)
        add_warnings(figure, notes)
    return figure


def timings_html(timings: Timings) -> str:
    header, rows, numeric = grid_tables.cells(timings.design, timings.points)
    shown = [[*figures, html.note(doubt)] for *figures, doubt in rows[:_MOST_ROWS]]
    rest = len(rows) - len(shown)
    return html.card(
        timings.design.title,
        *map(html.note, dict.fromkeys(map(hardware_line, timings.machines))),
        html.table(header, shown, numeric) if rows else html.note("Nothing has been measured."),
        rest > 0 and html.note(f"And {rest:,} more rows, which table() has."),
        timings.running and html.note("Still running. show() fills in as it goes."),
        remarks_html(timings),
    )


def remarks_html(timings: Timings) -> html.Html:
    sentences = (html.tag("div", sentence) for sentence in timings.summary)
    return html.join([*sentences, *(html.note(note, warning=True) for note in timings.notes)])


def symbol(curve: Curve) -> str:
    """The curve's marker as a character."""
    return "○" if curve.is_published else _SYMBOLS[curve.variant % len(_SYMBOLS)]


def _style(curve: Curve, *, line: bool = True) -> dict[str, Any]:
    style = {
        "color": curve.colour,
        "marker": _MARKERS[curve.variant % len(_MARKERS)],
        "linestyle": _DASHES[curve.variant % len(_DASHES)],
    }
    if curve.is_published:
        style |= {"linestyle": ":", "markerfacecolor": PAPER}
    return style if line else {**style, "linestyle": "none"}


def _add_legend(figure: Figure, curves: list[Curve], *, line: bool) -> None:
    handles = [Line2D([], [], **_style(curve, line=line)) for curve in curves]
    labels = [plain(curve.label, 60) for curve in curves]
    widths = [len(label) + 9 for label in labels]  # in characters, of which a line has about 105
    rows = 1 if sum(widths) < 105 else math.ceil(len(labels) / max(1, 105 // max(widths)))
    columns = math.ceil(len(labels) / rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, handlelength=3)


def _draw_curves(axes: Any, curves: dict[int, Curve], name: str, places: list[Any]) -> None:
    places = sorted(places)
    for number, curve in curves.items():
        dots = sorted(curve.dots, key=lambda dot: float(dot.x or 0))
        xs = [dot.x for dot in dots]
        axes.plot(xs, [dot.value for dot in dots], **{**_style(curve), "marker": ""})
        lows, highs = [dot.low for dot in dots], [dot.high for dot in dots]
        axes.fill_between(xs, lows, highs, color=curve.colour, alpha=0.18, linewidth=0)
        if len(dots) == 1:
            axes.vlines(xs, lows, highs, color=curve.colour, alpha=0.4, linewidth=3)
        for index, dot in enumerate(curve.dots):
            axes.plot(dot.x, dot.value, **_style(curve, line=False), gid=f"dot-{number}-{index}")
    axes.set_xlabel(plain(name, 80))
    axes.set_xscale("log" if places[0] > 0 else "linear")
    format_axis(axes.xaxis, _format_size)
    if places[0] > 0 and _have_room(places):
        axes.set_xticks(places)


def _draw_rows(axes: Any, curves: dict[int, Curve], places: list[Any]) -> None:
    """Names have no order for a curve to follow, so each gets a row."""
    rows = {place: row for row, place in enumerate(places)}
    for rank, (number, curve) in enumerate(curves.items()):
        shift = 0.6 * ((rank + 0.5) / len(curves) - 0.5)
        for index, dot in enumerate(curve.dots):
            y = rows[dot.x] + shift
            axes.hlines(y, dot.low, dot.high, color=curve.colour, alpha=0.4, linewidth=3)
            axes.plot(dot.value, y, **_style(curve, line=False), gid=f"dot-{number}-{index}")
    for row in range(0, len(places), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=MUTED, alpha=0.07, linewidth=0)
    labels = ["" if place is None else plain(format_setting(place), 32) for place in places]
    axes.set_yticks(range(len(places)), labels)
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _label_metric(axes: Any, side: str, metric: str, design: Design) -> None:
    labels: dict[str, tuple[str, Callable[[float], str]]] = {
        "time": ("time of one call", format_seconds),
        "throughput": (f"throughput ({plain(design.unit)}/s)", _format_size),
        "speedup": (f"speed-up over {plain(design.baseline)}", lambda n: f"{format_figure(n)}×"),
    }
    label, format = labels[metric]
    axes.set(**{f"{side}scale": "log", f"{side}label": label})
    if metric == "speedup":
        (axes.axhline if side == "y" else axes.axvline)(1, color=MUTED, linewidth=0.8, zorder=1)
    low, high = getattr(axes, f"get_{side}lim")()
    if (stretch := math.sqrt(5 * low / high)) > 1:  # A narrow range would make noise look large.
        axes.set(**{f"{side}lim": (low / stretch, high * stretch)})
    if metric == "throughput" and high < 300 * low:  # Ticks then lie between the powers of ten.
        format = format_figure
    format_axis(getattr(axes, f"{side}axis"), format)


def _format_size(number: float) -> str:
    """Large powers of ten are easier to tell apart by their exponents than by their zeros."""
    if number >= 10_000 and (exponent := round(math.log10(number))) and number == 10**exponent:
        return "10" + superscript(str(exponent))
    return format_figure(number)


def _have_room(places: list[Any]) -> bool:
    """Whether a tick at each place would keep clear of the next."""
    logs = [math.log(place) for place in places]
    gaps = [after - before for before, after in itertools.pairwise(logs)]
    return all(gap >= (logs[-1] - logs[0]) / 12 for gap in gaps)
