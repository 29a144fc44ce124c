"""Bar charts of one profile, and of two side by side."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from workbench.errors import InputError
from workbench.profiling import Profile, ProfileComparison
from workbench.profiling.bounds import COMPUTE, MEMORY, OVERHEAD
from workbench.render.charts import MUTED, add_warnings, chart, format_axis, plain
from workbench.render.palette import BLUE, GREY, ORANGE, PINK, SERIES
from workbench.results import Record
from workbench.support import format_seconds, shorten

BOUND_COLOURS = {COMPUTE: BLUE, MEMORY: ORANGE, OVERHEAD: PINK, "": GREY}

_NAME_LENGTH = 56
_NOUNS = {"node": "nodes", "op": "operators", "layer": "layers", "kernel": "kernels"}


def bars(profile: Profile, by: str, top: int, depth: int | None) -> Figure:
    records = sorted(profile.records(by, depth=depth), key=lambda record: -record["seconds"])
    timed = [record for record in records if record["seconds"]]
    shown, rest = timed[: _checked_top(top)], timed[top:]
    with chart(8.5, 1.35 + 0.24 * max(len(shown), 2), grid="x") as (figure, axes):
        colours = [BOUND_COLOURS[record.get("bound", COMPUTE)] for record in shown]
        drawn = axes.barh(range(len(shown)), [r["seconds"] for r in shown], 0.7, color=colours)
        values = [f"{format_seconds(r['seconds'])} ({r['share']:.1%})" for r in shown]
        axes.bar_label(drawn, values, padding=4, fontsize=8, color=MUTED)
        _finish(axes, _labels(shown, by))
        if rest:
            share = sum(record["share"] for record in rest)
            axes.set_xlabel(f"time in one run; {len(rest):,} more {_NOUNS[by]} take {share:.0%}")
        set_title(figure, profile)
        bound_legend(figure, (record["bound"] for record in shown if "bound" in record))
        add_warnings(figure, profile.notes)
    return figure


def paired_bars(pair: ProfileComparison, by: str, top: int, depth: int | None) -> Figure:
    def times(record: Record) -> list[float]:
        return [record["first_seconds"] or 0.0, record["second_seconds"] or 0.0]

    records = sorted(pair.records(by, depth=depth), key=lambda record: -max(times(record)))
    shown = [record for record in records[: _checked_top(top)] if any(times(record))]
    with chart(8.5, 1.35 + 0.36 * max(len(shown), 2), grid="x") as (figure, axes):
        for side, shift in enumerate((-0.2, 0.2)):
            seconds = [times(record)[side] for record in shown]
            rows = [row + shift for row in range(len(shown))]
            drawn = axes.barh(rows, seconds, 0.38, color=SERIES[side])
            axes.bar_label(drawn, map(format_seconds, seconds), padding=4, fontsize=8, color=MUTED)
        _finish(axes, _labels(shown, by))
        _set_title(figure, pair.summary)
        handles = [Patch(color=colour) for colour in SERIES[:2]]
        figure.legend(handles, [*map(plain, pair.names)], loc="outside lower center", ncols=2)
        add_warnings(figure, pair.notes)
    return figure


def set_title(figure: Figure, profile: Profile) -> None:
    total = format_seconds(profile.total_seconds)
    _set_title(figure, f"{profile.data.model} on {profile.backend}: {total} a run")


def bound_legend(figure: Figure, kinds: Iterable[str]) -> None:
    present = set(kinds)
    if used := [kind for kind in BOUND_COLOURS if kind in present]:
        handles = [Patch(color=BOUND_COLOURS[kind]) for kind in used]
        labels = [f"bound by {kind}" if kind else "work unknown" for kind in used]
        figure.legend(handles, labels, loc="outside lower center", ncols=4, handlelength=1)


def _set_title(figure: Figure, text: str) -> None:
    figure.suptitle(plain(text, 96), x=0.01, ha="left", fontsize=10, fontweight="bold")


def _labels(records: Sequence[Record], by: str) -> list[str]:
    names, labels = [record[by] for record in records], []
    for name, record in zip(names, records, strict=True):
        op = record.get("op", "")
        suffix = "" if op.lower() in name.lower() else f" ({shorten(op, 24)})"
        labels.append(
            plain(shorten(name, _NAME_LENGTH - len(suffix), names) + suffix, _NAME_LENGTH)
        )
    return labels


def _finish(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.set_xlim(0, axes.get_xlim()[1] * 1.3)  # room for the figures
    axes.locator_params(axis="x", nbins=6)
    axes.set_xlabel("time in one run")
    format_axis(axes.xaxis, format_seconds)


def _checked_top(top: int) -> int:
    if not hasattr(top, "__index__") or top < 1:
        raise InputError(f"top is the number of bars, from 1 up, not {top!r}.")
    return top
