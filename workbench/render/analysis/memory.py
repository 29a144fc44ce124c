"""The memory timeline: the bytes of activations that are alive as each node runs."""

import math
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from workbench.analysis.cost.memory import Memory
from workbench.render.charts import INK, MUTED, PAPER, chart, format_axis, plain
from workbench.render.palette import BLUE, GREY, RED
from workbench.support import format_bytes

_MAX_STEPS = 1000


def timeline(memory: Memory, height: float = 3.2) -> Figure:
    """The sizes must be numbers."""
    edges, levels = _envelope(memory.live_bytes)
    with chart(7.5, height, grid="y") as (figure, axes):
        axes.stairs(levels, edges, fill=True, color=BLUE, alpha=0.25, linewidth=0)
        axes.stairs(levels, edges, baseline=None, color=BLUE, linewidth=0.9, gid="live")
        _hatch_unknown(axes, memory)
        top = max(memory.peak_bytes, 4) * 1.2
        axes.set(xlim=(0, edges[-1]), ylim=(0, top))
        axes.set(xlabel="Nodes in running order", ylabel="Live activations")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.yaxis.set_major_locator(ticker.MultipleLocator(2 ** math.ceil(math.log2(top / 5))))
        format_axis(axes.yaxis, format_bytes)
        _mark_peak(axes, memory)
    return figure


def _envelope(live_bytes: list[int]) -> tuple[list[int], list[float]]:
    """A long run is drawn in bins, each at its highest, so that no spike is lost."""
    if not live_bytes:
        return [0, 1], [0]
    starts = range(0, len(live_bytes), math.ceil(len(live_bytes) / _MAX_STEPS))
    levels = np.maximum.reduceat(np.array(live_bytes, dtype=float), starts)
    return [*starts, len(live_bytes)], levels.tolist()


def _hatch_unknown(axes: Any, memory: Memory) -> None:
    """Where a size is unknown, the truth lies anywhere above the line."""
    if not any(memory.is_bound):
        return
    edges, heights = _envelope([*map(int, memory.is_bound)])
    look = {"facecolor": "none", "edgecolor": GREY, "hatch": "///", "linewidth": 0, "alpha": 0.45}
    place = {"transform": axes.get_xaxis_transform(), "zorder": 0.8}
    axes.stairs(heights, edges, fill=True, gid="unknown", **look, **place)
    remark = "Hatched: some sizes are unknown, so the true figure is higher and may peak here."
    axes.set_title(remark, fontsize=8, fontweight="normal", color=MUTED)


def _mark_peak(axes: Any, memory: Memory) -> None:
    if memory.peak_step is None or memory.peak_node is None:
        return
    point = memory.peak_step + 0.5, memory.peak_bytes
    axes.plot(*point, "o", color=RED, clip_on=False, gid="peak")
    size, name = format_bytes(memory.peak_bytes), plain(memory.labels[memory.peak_node], 44)
    # With sizes unknown, the place of the peak is unknown too.
    is_bound = any(memory.is_bound)
    axes.annotate(
        f"Peak: ≥ {size}, the most that is known" if is_bound else f"Peak: {size} at {name}",
        point,
        xytext=(0, 7),
        textcoords="offset points",
        horizontalalignment=("left", "center", "right")[3 * memory.peak_step // len(memory.order)],
        color=INK,
        bbox={"facecolor": PAPER, "linewidth": 0, "pad": 1},
        in_layout=False,
    )
