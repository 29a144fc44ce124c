"""The chart of a comparison: error along the graph."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from workbench.comparison.ranking import Ranking
from workbench.comparison.rows import CAUSE, ValueRow
from workbench.render.charts import (
    MUTED,
    RULE,
    add_warnings,
    chart,
    error_notation,
    format_axis,
    plain,
)
from workbench.render.palette import GREEN, GREY, RED

_MOST_POINTS = 800
_DECADES = 7  # Smaller errors sit on the lower edge, so that the large ones have room.
_STYLES: dict[str, dict[str, Any]] = {
    "within": {"label": "Local, tolerated", "color": GREY, "markersize": 2.5},
    "cause": {"label": "Local, too large", "color": RED, "markersize": 4.5},
    "broken": {"label": "NaN, Inf, shape", "color": RED, "marker": "x"},
}


def error_chart(
    ranking: Ranking, width: float = 8.0, height: float = 2.8, *, warnings: Sequence[str] = ()
) -> Figure:
    """Each group of `points` is drawn as markers whose `gid` is 'wb-' and the group's name."""
    rows = ranking.in_order
    place = {row.pair: index for index, row in enumerate(rows)}
    low, high = _error_range(rows)

    def clamped(error: float) -> float:
        return min(max(error, low), high)

    with chart(width, height, grid="y") as (figure, axes):
        # A log scale has no place for zero, so the line passes over the values that are exact.
        if inexact := [row for row in _thinned(rows, "total_error") if row.total_error > 0]:
            line = [place[r.pair] for r in inexact], [clamped(r.total_error) for r in inexact]
            axes.plot(*line, label="Total", linewidth=1, marker="." if len(inexact) < 40 else "")
        for group, members in points(ranking).items():
            where = [place[row.pair] for row in members], [clamped(r.local_error) for r in members]
            style = {"marker": "o", "linestyle": "none", **_STYLES[group]}
            axes.plot(*where, gid=f"wb-{group}", **style)
        if felt := [row for row in _thinned(rows, "effect") if (row.effect or 0) > 0]:
            effects = [place[r.pair] for r in felt], [clamped(r.effect or 0) for r in felt]
            axes.plot(*effects, "D", label="Effect", color=GREEN, markersize=2.5, zorder=1.5)
        if ranking.first is not None:
            style = {"color": MUTED, "linestyle": (0, (3, 2)), "linewidth": 0.9, "zorder": 1}
            axes.axvline(place[ranking.first.pair], label="First divergence", **style)
        margin = max(0.5, len(rows) / 100)
        axes.set(yscale="log", ylim=(low / 1.5, high * 1.5), xlim=(-margin, len(rows) - 1 + margin))
        format = error_notation(high)
        _label_errors(axes, format)
        if any(math.inf in (row.local_error, row.total_error) for row in rows):
            ticks = [tick for tick in axes.get_yticks() if low / 1.5 <= tick < high / 3]
            axes.set_yticks([*ticks, high], [*map(format, ticks), "∞"])
        _label_layers(axes, rows, room=int(width * 13))
        add_warnings(figure, warnings)
    return figure


def points(ranking: Ranking) -> dict[str, list[ValueRow]]:
    """The rows that have a marker, by its style, in the order in which they are drawn."""
    groups: dict[str, list[ValueRow]] = {group: [] for group in _STYLES}
    for row in _thinned(ranking.in_order, "local_error"):
        if row.local_error == math.inf:
            groups["broken"].append(row)
        elif row.local_error > 0:
            groups["cause" if row.status == CAUSE else "within"].append(row)
    return {group: rows for group, rows in groups.items() if rows}


def _thinned(rows: Sequence[ValueRow], error: str) -> list[ValueRow]:
    """Of a long graph, the worst row of each stretch."""
    stride = max(1, math.ceil(len(rows) / _MOST_POINTS))
    stretches = (rows[start : start + stride] for start in range(0, len(rows), stride))
    return [
        max(stretch, key=lambda row: max(-1, getattr(row, error) or 0)) for stretch in stretches
    ]


def _error_range(rows: Sequence[ValueRow]) -> tuple[float, float]:
    errors = [
        error for row in rows for error in (row.local_error, row.total_error, row.effect or 0)
    ]
    finite = [min(max(error, 1e-30), 1e30) for error in errors if 0 < error < math.inf] or [1e-7]
    high = max(finite) * (10 if math.inf in errors else 1)
    return min(max(min(finite) / 3, high / 10**_DECADES), high / 10), high


def _label_errors(axes: Any, format: Callable[[float], str]) -> None:
    if not axes.lines:
        axes.yaxis.set_visible(False)
        axes.text(0.5, 0.5, "No error anywhere", ha="center", color=MUTED, transform=axes.transAxes)
        return
    axes.set_ylabel("Error")
    format_axis(axes.yaxis, format)
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0.1,
        handlelength=1.3, handletextpad=0.4, columnspacing=1.1, fontsize=8,
    )  # fmt: skip


def _label_layers(axes: Any, rows: Sequence[ValueRow], room: int) -> None:
    """Name the stretches of the layers at the depth that tells most. `room` is in letters."""
    named = max((_layer_stretches(rows, depth, room) for depth in range(1, 5)), key=len)
    if len(named) < 2 and len(rows) <= room // 9:
        named = [(row.place.op, index, index + 1) for index, row in enumerate(rows)]
    if len(named) < 2:
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set_xlabel("Aligned values, in running order")
        return
    labels = [plain(name, max(6, room * (end - start) // len(rows))) for name, start, end in named]
    axes.set_xticks([(start + end - 1) / 2 for _, start, end in named], labels)
    axes.tick_params(axis="x", length=0)
    for edge in {edge for _, *edges in named for edge in edges} - {0, len(rows)}:
        axes.axvline(edge - 0.5, color=RULE, linewidth=0.6, zorder=0)


def _layer_stretches(rows: Sequence[ValueRow], depth: int, room: int) -> list[tuple[str, int, int]]:
    """The name, start and end of each run of one layer that is wide enough for a label."""
    found, start = [], 0
    for path, members in itertools.groupby(
        rows, lambda row: row.place.layer.split("/")[: depth + 1]
    ):
        end = start + len(list(members))
        if path[-1] and (end - start) * room >= 7 * len(rows):
            found.append((path[-1], start, end))
        start = end
    return found
