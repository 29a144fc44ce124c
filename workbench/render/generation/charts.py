"""The time and the cache of each step, and what limits the prompt and a step."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, MultipleLocator

from workbench.generation import Generation
from workbench.generation.phases import Phase, phases
from workbench.render.charts import INK, MUTED, PAPER, RULE, add_warnings, chart, format_axis, plain
from workbench.render.palette import GREEN, GREY
from workbench.render.profiling.charts import BOUND_COLOURS
from workbench.support import format_bytes, format_figure, format_seconds
from workbench.timing import Ceilings, measure_ceilings


def generation_chart(generation: Generation) -> Figure:
    steps, work = generation.transcript.steps, phases(generation.transcript)
    ceilings = measure_ceilings(generation.transcript.session.engine.plain())
    numbers, figures = range(len(steps)), generation.headline()
    with chart(8.5, 3.5, ncols=3, width_ratios=[4, 3, 6]) as (figure, (times, cache, roof)):
        colours = [GREY if number else GREEN for number in numbers]
        times.bar(numbers, [step.seconds for step in steps], 0.8, color=colours)
        format_axis(times.yaxis, format_seconds)
        cache.plot(numbers, [step.cache_bytes for step in steps], marker=".", color=GREY)
        top = 1.1 * max([10, *(step.cache_bytes for step in steps)])
        cache.set_ylim(0, top)
        cache.yaxis.set_major_locator(MultipleLocator(2 ** math.ceil(math.log2(top / 5))))
        format_axis(cache.yaxis, format_bytes)
        size = figures.pop("of cache", None)
        _caption(times, "\n".join(f"{time} {name}" for name, time in figures.items()))
        _caption(cache, f"{size} of cache" if size else "No cache")
        for axes in (times, cache):
            axes.set_xlabel("step")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        _draw_roof(roof, [phase for phase in work if phase.flops and phase.bytes], ceilings)
        figure.suptitle(plain(generation.title, 100), x=0.005, ha="left", size=10, weight="bold")
        add_warnings(figure, generation.notes)
    return figure


def _draw_roof(axes: Any, work: Sequence[Phase], ceilings: Ceilings) -> None:
    peak, ridge = ceilings.flops_per_second / 1e9, ceilings.ridge
    dots = [(phase.flops / phase.bytes, phase.flops / phase.seconds / 1e9) for phase in work]
    across = [ridge / 10, ridge * 5, *(x for x, _ in dots)]
    left, right = min(across) / 2, max(across) * 2
    axes.plot([left, ridge, right], [peak * left / ridge, peak, peak], color=INK, lw=1.2)
    for phase, dot, marker in zip(work, dots, "os", strict=False):
        limit = phase.limit(ceilings)
        label = (
            f"{phase.name}: {f'bound by {limit}' if limit else 'only part of its work is known'}"
        )
        colour = BOUND_COLOURS[limit]
        axes.scatter(*dot, 60, colour, marker=marker, edgecolors=PAPER, zorder=3, label=label)
    up = [peak * left / ridge, peak, *(y for _, y in dots)]
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(min(up) / 20, max(up) * 2))
    axes.set(xlabel="arithmetic intensity (FLOPs per byte)", ylabel="GFLOP/s")
    for axis in (axes.xaxis, axes.yaxis):
        format_axis(axis, format_figure)
    _caption(axes, "The line is this machine's limit" + " (noisy)" * ceilings.noisy)
    if work:
        style = {"facecolor": PAPER, "edgecolor": RULE, "fontsize": 8, "handletextpad": 0.1}
        axes.legend(loc="lower right", frameon=True, **style)


def _caption(axes: Any, text: str) -> None:
    axes.set_title(text, fontsize=8.5, fontweight="normal", color=MUTED)
