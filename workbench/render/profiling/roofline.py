"""The roofline: each kernel's speed against the limits of its machine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from workbench.profiling import Profile
from workbench.profiling.bounds import bound_of
from workbench.render.charts import INK, MUTED, PAPER, add_warnings, chart, format_axis, plain
from workbench.render.profiling.charts import BOUND_COLOURS, bound_legend, set_title
from workbench.support import counted, format_bytes, format_figure
from workbench.timing import Ceilings

_LISTED = 3


class _Dot(NamedTuple):
    name: str
    op: str
    x: float
    y: float
    share: float
    bound: str


def roofline(profile: Profile) -> Figure:
    """Kernels without arithmetic have no place on it, so they get a panel of their own.

    Views, kernels whose work is unknown, and those that ran under other ceilings are left out.
    """
    timed = sorted((k for k in profile.data.kernels if k.seconds), key=lambda k: -k.seconds)
    whole = sum(kernel.seconds for kernel in timed)
    seconds = profile.overlay().values
    computing, moving = [], []
    for kernel in timed:
        if kernel.bytes and kernel.flops is not None and not kernel.is_offloaded:
            name = max(kernel.members, key=seconds.__getitem__, default=kernel.name)
            rest = kernel.seconds / whole, bound_of(kernel, profile.ceilings).kind
            if kernel.flops:
                speed = kernel.flops / kernel.seconds / 1e9
                computing.append(_Dot(name, kernel.op, kernel.flops / kernel.bytes, speed, *rest))
            else:
                moving.append(
                    _Dot(name, kernel.op, kernel.bytes, kernel.bytes / kernel.seconds / 1e9, *rest)
                )
    layout: dict[str, Any] = {"ncols": 2, "width_ratios": [3, 1]} if moving else {}
    with chart(8.5 if moving else 7.5, 4.6, **layout) as (figure, _):
        _draw_roof(figure.axes[0], computing, profile.ceilings)
        if moving:
            _draw_movement(figure.axes[1], moving, profile.ceilings)
        set_title(figure, profile)
        remark = "Area shows time. Dots above the slope ran from cache."
        if left_out := len(timed) - len(computing) - len(moving):
            share = max(0.0, 1 - sum(dot.share for dot in (*computing, *moving)))
            remark += f" Left out: {counted(left_out, 'kernel')} ({share:.0%})."
        if offloaded := sum(kernel.is_offloaded for kernel in timed):
            remark += f" {offloaded:,} ran on another provider."
        figure.axes[0].set_title(remark, fontsize=8, fontweight="normal", color=MUTED)
        bound_legend(figure, (dot.bound for dot in (*computing, *moving)))
        add_warnings(figure, profile.notes)
    return figure


def _draw_roof(axes: Any, dots: Sequence[_Dot], ceilings: Ceilings) -> None:
    peak, bandwidth = ceilings.flops_per_second / 1e9, ceilings.bytes_per_second / 1e9
    others = {dtype: rate / 1e9 for dtype, rate in ceilings.by_type.items()}
    highest = max([peak, *others.values()])
    xs = [ceilings.ridge / 10, highest / bandwidth * 10, *(dot.x for dot in dots)]
    left, right = min(xs) / 2, max(xs) * 2
    axes.plot([left, ceilings.ridge, right], [left * bandwidth, peak, peak], color=INK, lw=1.2)
    for dtype, top in others.items():
        corners = [left, top / bandwidth, right], [left * bandwidth, top, top]
        axes.plot(*corners, color=INK, lw=1, linestyle="--")
        caption = f"{plain(dtype)} product: {format_figure(top)} GFLOP/s"
        _caption(axes, caption, (top / bandwidth, top), "center")
    _scatter(axes, dots)
    summit = max([highest, *(dot.y for dot in dots)]) * 4
    # The lowest quarter of the height stays free of dots, for the list of the slowest.
    floor = min([left * bandwidth / 4, *(dot.y * (dot.y / summit) ** 0.4 for dot in dots)])
    axes.set(xlim=(left, right), ylim=(floor, summit))
    axes.set(xlabel="arithmetic intensity (FLOPs per byte)", ylabel="GFLOP/s")
    _caption(axes, f"float32 product: {format_figure(peak)} GFLOP/s", (right, peak), "right")
    middle = (left * ceilings.ridge) ** 0.5
    _caption(axes, f"copy: {format_figure(bandwidth)} GB/s", (middle, middle * bandwidth), "right")
    _name_slowest(axes, dots)
    for axis in (axes.xaxis, axes.yaxis):
        format_axis(axis, format_figure)


def _name_slowest(axes: Any, dots: Sequence[_Dot]) -> None:
    """Operators are named beside their dots. Nodes are listed in the corner where few dots are."""
    named: list[_Dot] = []
    for dot in dots:
        if dot.share > 0.01 and not any(_are_close(dot, other) for other in named):
            named.append(dot)
            offset = 0, -math.sqrt(_area(dot, dots[0].share)) / 2 - 3
            style = {"ha": "center", "va": "top", "fontsize": 8, "zorder": 4}
            axes.annotate(
                plain(dot.op, 24), (dot.x, dot.y), offset, textcoords="offset points", **style
            )
    lines = [f"{plain(dot.name, 56)} ({dot.share:.0%})" for dot in dots[:_LISTED]]
    style = {"ha": "right", "va": "bottom", "fontsize": 8, "color": MUTED, "linespacing": 1.4}
    if lines:
        axes.text(0.99, 0.02, "\n".join(["Slowest:", *lines]), transform=axes.transAxes, **style)


def _are_close(one: _Dot, other: _Dot) -> bool:
    """Whether a label for one would repeat or cover that of the other."""
    across, up = abs(math.log10(one.x / other.x)), abs(math.log10(one.y / other.y))
    return one.op == other.op or (across < 0.6 and up < 0.3)


def _area(dot: _Dot, largest_share: float) -> float:
    return 8 + 220 * dot.share / max(largest_share, 0.05)


def _draw_movement(axes: Any, dots: Sequence[_Dot], ceilings: Ceilings) -> None:
    axes.axhline(ceilings.bytes_per_second / 1e9, color=INK, linewidth=1.2)
    _scatter(axes, dots)
    axes.margins(0.12)
    axes.set(xlabel="bytes moved", ylabel="GB/s")
    axes.set_title("Without arithmetic", fontsize=8, fontweight="normal", color=MUTED)
    format_axis(axes.yaxis, format_figure)
    format_axis(axes.xaxis, lambda size: format_bytes(size).replace(".00", ""))
    low, high = axes.get_xlim()
    ticks = [size for power in range(5) if low <= (size := 1024**power) <= high]
    axes.set_xticks(ticks or [dots[0].x])


def _scatter(axes: Any, dots: Sequence[_Dot]) -> None:
    axes.set(xscale="log", yscale="log")
    largest = max((dot.share for dot in dots), default=1.0)
    axes.scatter(
        [dot.x for dot in dots],
        [dot.y for dot in dots],
        [_area(dot, largest) for dot in dots],
        [BOUND_COLOURS[dot.bound] for dot in dots],
        alpha=0.7,
        edgecolors=PAPER,
        linewidths=0.4,
        zorder=3,
    )


def _caption(axes: Any, text: str, place: tuple[float, float], align: str) -> None:
    axes.annotate(text, place, (-3, 9), textcoords="offset points", ha=align, fontsize=8)
