"""The style that every chart shares. Figures are made without pyplot, so they hold no global state.

with chart() as (figure, axes):
    axes.barh(0, 1.5, color=BLUE, gid="bar-0")
    axes.set_yticks([0], [plain(node.name)])
    format_axis(axes.xaxis, format_seconds)
"""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import matplotlib
from matplotlib import rcsetup, ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from workbench.render.palette import RED, SERIES
from workbench.support import printable
from workbench.support.text import wrapped

INK, MUTED, RULE, PAPER = "#24292e", "#6a737d", "#e1e4e8", "#ffffff"
"""Text, secondary text, grid lines and the background. A themed SVG takes them from JupyterLab."""

_THEME_VARIABLES = {
    INK: "--jp-ui-font-color1",
    MUTED: "--jp-ui-font-color2",
    RULE: "--jp-border-color2",
    PAPER: "--jp-layout-color0",
}
_DARK = {INK: "#e6e6e6", MUTED: "#a0a6ad", RULE: "#3a3d41", PAPER: "#111111"}
_NOTE_INCHES, _NOTE_LETTERS_PER_INCH = 0.16, 15
_MOST_NOTE_LINES = 10

_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.facecolor": "none",
    "axes.labelcolor": INK,
    "axes.labelsize": 9,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": rcsetup.cycler(color=SERIES),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "figure.facecolor": PAPER,
    "font.size": 9,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "workbench",
    "text.color": INK,
    "text.usetex": False,
}

_STYLE_LOCK = threading.RLock()  # matplotlib's settings are global, and widgets draw from threads.


class Chart(Figure):
    """A Figure that shows itself in a notebook, whether or not pyplot was ever imported."""

    def _repr_svg_(self) -> str:
        return figure_to_svg(self)


@contextmanager
def chart(
    width: float = 7.5, height: float = 4.0, *, grid: str = "both", **subplots: Any
) -> Iterator[tuple[Figure, Any]]:
    """A figure of so many inches and its axes. What is drawn inside the block gets the style.

    `grid` is "x", "y", "both" or "none". Other keywords, such as `ncols`, go to `subplots`.
    """
    with _styled():
        figure = Chart(figsize=(width, height), layout="constrained")
        axes = figure.subplots(**subplots)
        for panel in figure.axes:
            panel.tick_params(which="both", color=MUTED, labelcolor=INK, labelsize=8.5, width=0.6)
            if grid != "none":
                panel.grid(True, axis=grid, color=RULE, linewidth=0.6)  # type: ignore[arg-type]
        yield figure, axes


def plain(text: object, limit: int = 48) -> str:
    """Text from a model or a user, made safe for a label: one short line, and never mathtext."""
    return printable(text, limit).replace("$", r"\$")


def format_axis(axis: Axis, format: Callable[[float], str]) -> None:
    """Label the ticks with a function such as `format_seconds`. Set the scale and limits first."""
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        steps = (1,) if high > 300 * low else (1, 2, 5) if high > 6 * low else range(1, 10)
        axis.set_major_locator(ticker.LogLocator(subs=tuple(steps), numticks=12))
        axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: format(value)))


def error_notation(highest: float) -> Callable[[float], str]:
    """For an axis of relative errors, which keeps to one notation where `format_error` switches."""
    if 1e-4 <= highest < 100:
        return lambda error: f"{Decimal(f'{error:.3g}'):%}"
    return "{:.0e}".format


def add_warnings(figure: Figure, notes: Iterable[str]) -> None:
    """Write them in a strip below all else, by which the figure grows. Add any legend first."""
    width, height = figure.get_size_inches()
    if not (lines := wrapped(notes, int(width * _NOTE_LETTERS_PER_INCH))):
        return
    if len(lines) > _MOST_NOTE_LINES:
        lines[_MOST_NOTE_LINES - 1 :] = ["There is more in .notes."]
    extra = _NOTE_INCHES * (len(lines) + 0.5)
    share = extra / (height + extra)
    figure.set_size_inches(width, height + extra)
    floor = share
    for legend in figure.legends:  # Once it is anchored, the layout keeps no room for it.
        legend.set_bbox_to_anchor((0, share, 1, 1 - share))
        floor = max(floor, legend.get_window_extent().y1 / figure.bbox.height)
    figure.set_layout_engine("constrained", rect=(0, floor, 1, 1 - floor))
    text = "\n".join(plain(line, len(line)) for line in lines)
    figure.text(0.01, share, text, va="top", fontsize=8, linespacing=1.4, color=RED)


def figure_to_svg(figure: Figure, *, themed: bool = False) -> str:
    """The figure as an `<svg>` element, in which an artist's `gid` is its group's `id`.

    With `themed`, it follows JupyterLab's light or dark theme when it is placed inside HTML.
    Without, it is an image in plain colours, which turns dark where the page around it is.
    """
    text = io.StringIO()
    with _styled():
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = text.getvalue()
    svg = svg[svg.index("<svg") :]
    # matplotlib's style sheet has a `*` rule, which would reach the whole page around it.
    svg = re.sub(r"<style[^>]*>.*?</style>", "", svg, count=1, flags=re.DOTALL)
    svg = svg.replace("<svg ", '<svg stroke-linejoin="round" ', 1)
    if themed:
        return re.sub(r'<\w+ [^<>]*style="[^"]*"', _follow_theme, svg)
    rules = "".join(
        f'svg:root [style*="{part}: {light}"] {{ {part}: {dark} !important }}'
        for light, dark in _DARK.items()
        for part in ("fill", "stroke")
    )
    style = f"<style>@media (prefers-color-scheme: dark) {{ {rules} }}</style>"
    return svg.replace("</svg>", f"{style}</svg>")


def _follow_theme(element: re.Match[str]) -> str:
    text = element.group()
    for colour, variable in _THEME_VARIABLES.items():
        text = text.replace(f": {colour}", f": var({variable}, {colour})")
    return text


@contextmanager
def _styled() -> Iterator[None]:
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser picks the font.
        yield
