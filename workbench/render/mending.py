"""A mended model as a chart and as static HTML."""

import math
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from workbench.comparison import Mending
from workbench.render import html
from workbench.render.charts import (
    MUTED,
    add_warnings,
    chart,
    error_notation,
    figure_to_svg,
    format_axis,
)
from workbench.render.palette import BLUE, GREEN, GREY, RED
from workbench.support import format_bytes

_DECADES = 4  # Smaller errors sit on the lower edge, so that the large ones have room.


def mending_html(mending: Mending[Any]) -> html.Html:
    cells, rest = mending._node_cells()
    parts = [heading(mending), models_table(mending)]
    if cells.rows:
        parts += [html.picture(figure_to_svg(_chart(mending, 7.0, 2.6), themed=True))]
        parts += [html.ranked_table(cells, ()), html.note(rest)]
    return html.card(mending.title, *parts)


def heading(mending: Mending[Any]) -> html.Html:
    """The verdict, the speed, and the notes."""
    speed = html.tag("div", mending.speed)
    return html.verdict(mending.verdict, speed, is_good=mending.reached, warnings=mending.notes)


def models_table(mending: Mending[Any]) -> html.Html:
    return html.join([html.table(*mending._model_cells()), html.note(mending._basis())])


def size_chart(mending: Mending[Any]) -> Figure:
    figure = _chart(mending, 7.0, 3.6)
    shortfall = [] if mending.reached else [mending.verdict]
    add_warnings(figure, [*shortfall, *mending._notes_on_errors])
    return figure


def _chart(mending: Mending[Any], width: float, height: float) -> Figure:
    """A metric may be negative or count in steps, so only a relative error gets a log scale."""
    errors = [each.error for each in mending.attempts if each.error is not None]
    is_log = not mending._has_metric
    finite = [e for e in (*errors, mending.goal) if math.isfinite(e) and (e > 0 or not is_log)]
    low, high = min(finite, default=1e-3), max(finite, default=1.0)
    if is_log:
        low = max(low, min(high / 10**_DECADES, mending.goal or math.inf))
    edges = {}  # where errors are drawn that the scale has no place for
    if math.inf in errors:
        edges[high := high * 5 if is_log else high + (high - low or 1) / 4] = "∞"
    if is_log and (below := [error for error in (*errors, mending.goal) if error < low]):
        edges[low := low / 5] = "less" if any(below) else "0"

    with chart(width, height) as (figure, axes):

        def mark(label: str, figures: Any, **style: Any) -> None:
            heights = [min(max(each.error, low), high) for each in figures]
            sizes = [each.weight_bytes for each in figures]
            axes.plot(sizes, heights, label=label, linestyle="none", **{"marker": "o", **style})

        if tried := mending.attempts[1:]:
            mark("Tried", tried, color=GREY, markersize=3.5, alpha=0.7)
        mark("Other", [mending.figures["other"]], color=RED, marker="s", markersize=6)
        mark("Mended", [mending.figures["mended"]], color=BLUE, marker="*", markersize=12)
        line: dict[str, Any] = {"linewidth": 1, "zorder": 1}
        axes.axhline(max(mending.goal, low), label="Asked for", color=GREEN, linestyle="--", **line)
        size = mending.figures["reference"].weight_bytes
        axes.axvline(size, label="Reference", color=MUTED, linestyle=":", **line)
        if is_log:
            axes.set(yscale="log", ylim=(low / 1.4, high * 1.4))
        axes.set(xlabel="Size of the weights", ylabel="Error" if is_log else "Metric")
        axes.set_xlim(left=0)
        _tick_bytes(axes)
        format = error_notation(high) if is_log else mending._format
        format_axis(axes.yaxis, format)
        if edges:
            _tick_edges(axes, edges, format, (low, high))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0.1, fontsize=8)
    return figure


def _tick_bytes(axes: Any) -> None:
    """At round numbers of the unit that they are written in."""
    most = max(axes.get_xlim()[1], 8)
    unit = 1024 ** int(math.log(most / 4, 1024))
    ticks = axes.xaxis.get_major_locator().tick_values(0, most / unit) * unit
    shown = [tick for tick in ticks if 0 <= tick <= most]
    axes.set_xticks(shown, [format_bytes(tick).replace(".00", "") for tick in shown])


def _tick_edges(
    axes: Any, edges: dict[float, str], format: Callable[[float], str], limits: tuple[float, float]
) -> None:
    scale = axes.yaxis.get_transform().transform
    low, high = scale(list(limits))
    ticks = {
        tick: format(tick)
        for tick in axes.get_yticks()
        if limits[0] <= tick <= limits[1]
        if all(abs(scale([tick])[0] - scale([edge])[0]) > (high - low) / 10 for edge in edges)
    }
    axes.set_yticks([*ticks, *edges], [*ticks.values(), *edges.values()])
