"""A laid-out diagram as SVG.

The look is in attributes, which every viewer understands. The classes are for CSS, which gives the
paper and the ink a notebook's theme, and adds selection and progress in the widget.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from workbench.render.diagram import captions as metrics
from workbench.render.diagram.captions import Caption
from workbench.render.diagram.dot import edge_id
from workbench.render.diagram.folding import Diagram, Edge
from workbench.render.diagram.layout import Layout, Rect, Route
from workbench.render.diagram.paint import Legend, Paint, Tint
from workbench.render.diagram.parts import Kind, Part
from workbench.render.diagram.text import DETAIL_SIZE, FONT, TITLE_SIZE, Span, text_width
from workbench.render.html import Html, escape, join, tag
from workbench.render.palette import GREY
from workbench.support import printable
from workbench.support.text import wrapped

MARGIN = 16
_ROW, _HATCH_STEP, _BADGE_HEIGHT = 20, 9, 16
_WARNING = "#e0532f"
_STYLES: dict[str, dict[str, object]] = {
    "title": {"font_size": TITLE_SIZE, "font_weight": "bold"},
    "name": {"fill_opacity": 0.78},
    "detail": {"fill_opacity": 0.9},
    "shape": {"fill_opacity": 0.7},
    "remark": {"font_style": "italic"},
    "warning": {"fill": _WARNING},
}


@dataclass(frozen=True, eq=False)
class Drawing:
    """A diagram with all but its colours. `notes` say what was given up to get it."""

    diagram: Diagram
    captions: Mapping[Part, Caption]
    layout: Layout
    edge_tips: Mapping[Edge, Sequence[str]]
    hurried: bool = False
    notes: tuple[str, ...] = ()


def scene(drawing: Drawing, paint: Paint) -> Html:
    """The frames, edges and boxes as one group, to go inside an `svg` element."""
    diagram, captions, rects = drawing.diagram, drawing.captions, drawing.layout.rects
    frames = [frame for frame in diagram.frames if frame.id in rects]
    by_id = {frame.id: frame for frame in frames}
    forks = [rects[fork.id] for fork in dict.fromkeys(diagram.forks.values())]
    return tag(
        "g",
        *(_frame(frame, rects[frame.id]) for frame in frames),
        *(_sequel(by_id[id], rect) for id, rect in drawing.layout.sequels),
        tag("g", *_edges(drawing), fill="none", stroke=GREY, stroke_width=1.25),
        *(tag("circle", cx=x + 2, cy=y + 2, r=3, fill=GREY) for x, y, _, _ in forks),
        *(_heading(frame, rects[frame.id], captions[frame], paint) for frame in frames),
        *(_box(box, rects[box.id], captions[box], paint) for box in diagram.boxes),
        fill="currentColor",
        font_family=FONT,
        font_size=DETAIL_SIZE,
    )


def document(drawing: Drawing, paint: Paint) -> Html:
    """A whole picture with its legend."""
    layout = drawing.layout
    legend, legend_width = _legend(paint.legend)
    lines = [Span(line, "warning") for line in wrapped([*drawing.notes, *paint.legend.notes])]
    notes = [_text(0, _ROW * (row + 1), line) for row, line in enumerate(lines)]
    inner = max(layout.width, legend_width, *(line.width for line in lines))
    width = math.ceil(inner + 2 * MARGIN)
    height = math.ceil(layout.height + 2 * MARGIN + _ROW * (len(notes) + 1.5))
    footer = _moved((width - max(legend_width, inner * bool(notes))) / 2, layout.height + 2 * _ROW)
    return tag(
        "svg",
        tag("rect", width=width, height=height, fill="#fff", class_="wb-paper"),
        tag("g", scene(drawing, paint), transform=_moved((width - layout.width) / 2, MARGIN)),
        tag("g", legend, *notes, transform=footer, fill="currentColor"),
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        color="#1c2024",
        font_family=FONT,
        font_size=DETAIL_SIZE,
        role="img",
    )


def _box(part: Part, rect: Rect, caption: Caption, paint: Paint) -> Html:
    tint, is_group = paint.tint(part), bool(part.children)
    is_pill = part.value is not None and not is_group
    is_flawed = any(line[0].style == "warning" for line in caption.lines)
    outline = _shape(
        rect,
        min(rect.height / 2, 19) if is_pill else 9 if is_group else 6,
        tint,
        stroke=_WARNING if is_flawed else tint.color,
        stroke_width=1.4 if is_group else 1,
        stroke_dasharray="3 3" if part.kind is Kind.STUB or is_flawed else None,
    )
    text_height = metrics.LINE_HEIGHT * len(caption.lines) + metrics.STRIP_HEIGHT * is_group
    top = (rect.height - text_height) / 2 + metrics.LINE_HEIGHT - 3
    lines = [
        _text(rect.width / 2, top + row * metrics.LINE_HEIGHT, *line, anchor="middle")
        for row, line in enumerate(caption.lines)
    ]
    return tag(
        "g",
        tag("title", printable(caption.tooltip, 300)),
        _pile(rect) if part.kind is Kind.REPEAT else None,
        outline,
        _hatch(rect.width, rect.height, 0.24) if paint.is_hatched(part) else None,
        *lines,
        *([_strip(rect, paint.strip(part)), _toggle(13, top - 4.5, False)] if is_group else []),
        _badge(rect.width + 8, 4 - _BADGE_HEIGHT, paint.badge(part), tint),
        class_=f"wb-box wb-{part.kind}" + " wb-closed" * is_group,
        data_id=part.id,
        transform=_moved(rect.x, rect.y),
    )


def _frame(part: Part, rect: Rect) -> Html:
    outline = _shape(rect, 12, _shade(part), stroke=GREY, stroke_opacity=0.45)
    return tag("g", outline, class_="wb-frame", data_id=part.id, transform=_moved(rect.x, rect.y))


def _sequel(part: Part, rect: Rect) -> Html:
    tip = tag("title", f"{printable(part.title, 300)}, continued")
    outline = _shape(rect, 12, _shade(part), stroke=GREY, stroke_opacity=0.45)
    return tag("g", tip, outline, data_id=part.id, transform=_moved(rect.x, rect.y))


def _shade(frame: Part) -> Tint:
    """Frames within frames are shaded by turns."""
    return Tint(GREY, 0.085 if frame.depth % 2 else 0.025)


def _hatch(width: float, height: float, opacity: float, step: int = _HATCH_STEP) -> Html:
    """Plain lines, since the id of a pattern would be shared by all pictures on a page."""
    lines = "".join(
        f"M{max(at - height, 0):g},{min(at, height):g}L{min(at, width):g},{max(at - width, 0):g}"
        for at in range(step, round(width + height) - step // 2, step)
    )
    return tag("path", d=lines, stroke="currentColor", stroke_opacity=opacity, class_="wb-hatch")


def _shape(rect: Rect, radius: float, tint: Tint, **stroke: object) -> Html:
    size = {"width": round(rect.width, 1), "height": round(rect.height, 1), "rx": radius}
    paper = tag("rect", class_="wb-paper", fill="#fff", **size)
    look = {"fill": tint.color, "fill_opacity": tint.opacity, **stroke}
    return join([paper, tag("rect", class_="wb-shape", **size, **look)])


def _heading(part: Part, rect: Rect, caption: Caption, paint: Paint) -> Html:
    """A frame's name is drawn after the edges, which may pass under it."""
    width = round(caption.width - 2 * (metrics.TOGGLE_WIDTH + metrics.PADDING_X) + 6)
    patch = {"x": 23, "y": 6, "width": width, "height": 17, "rx": 3}
    return tag(
        "g",
        tag("rect", class_="wb-paper", fill="#fff", **patch),
        tag("rect", fill=GREY, fill_opacity=_shade(part).opacity, **patch),
        _toggle(14, 14, True),
        _text(26, 18.5, *caption.lines[0]),
        _badge(rect.width - 8, 6, paint.badge(part), Tint(GREY, 0.1)),
        class_="wb-heading",
        data_id=part.id,
        transform=_moved(rect.x, rect.y),
    )


def _edges(drawing: Drawing) -> Iterator[Html]:
    diagram, routes = drawing.diagram, drawing.layout.routes
    for edge in diagram.edges:
        if route := routes.get(edge_id(edge)):
            trunk = routes.get(diagram.forks[edge].id) if edge in diagram.forks else None
            curve = (_curve(trunk) if trunk else "") + _curve(route)
            yield tag(
                "g",
                tag("title", Html("\n".join(map(escape, drawing.edge_tips[edge])))),
                tag("path", d=curve),
                tag("path", d=curve, stroke_width=9, stroke_opacity=0, class_="wb-reach"),
                _arrow(route),
                class_="wb-edge",
                data_from=edge[0].id,
                data_to=edge[1].id,
            )


def _curve(route: Route) -> str:
    first, *rest = (f"{x:.1f},{y:.1f}" for x, y in route.points)
    return f"M{first}C{' '.join(rest)}"


def _arrow(route: Route) -> Html | None:
    if route.tip is None:
        return None
    (x, y), (tip_x, tip_y) = route.points[-1], route.tip
    dx, dy = (tip_y - y) * 0.42, (x - tip_x) * 0.42
    corners = f"M{x + dx:.1f},{y + dy:.1f} {tip_x:.1f},{tip_y:.1f} {x - dx:.1f},{y - dy:.1f}z"
    return tag("path", d=corners, fill=GREY, stroke_linejoin="round", class_="wb-arrow")


def _text(x: float, y: float, *spans: Span, anchor: str | None = None) -> Html:
    pieces = (
        tag("tspan", span.text, dx=metrics.SPAN_GAP if index else None, **_STYLES[span.style])
        for index, span in enumerate(spans)
    )
    return tag("text", *pieces, x=round(x, 1), y=round(y, 1), text_anchor=anchor)


def _toggle(x: float, y: float, is_open: bool) -> Html:
    chevron = "M-4,-2 0,2 4,-2" if is_open else "M-2,-4 2,0 -2,4"
    return tag(
        "g",
        tag("circle", r=9, fill="none"),
        tag("path", d=chevron, fill="none", stroke="currentColor", stroke_width=1.5, opacity=0.6),
        class_="wb-toggle",
        stroke_linecap="round",
        transform=_moved(x, y),
    )


def _pile(rect: Rect) -> Html:
    """The edges of more cards behind a box, to its right."""
    sides = "".join(
        f"M{rect.width + offset - 5},{offset}q5,1 5,7V{rect.height - offset - 7}q0,6 -5,7"
        for offset in (4, 8)
    )
    return tag("path", d=sides, fill="none", stroke=GREY, stroke_width=1.2, stroke_linecap="round")


def _strip(rect: Rect, shares: list[tuple[str, float]]) -> Html:
    x, room, bars = float(metrics.PADDING_X), rect.width - 2 * metrics.PADDING_X + 1.5, []
    for color, share in shares:
        width = round(max(room * share - 1.5, 1), 1)
        bars.append(tag("rect", x=round(x, 1), width=width, height=4, rx=2, fill=color))
        x += room * share
    return tag("g", *bars, transform=_moved(0, rect.height - metrics.STRIP_HEIGHT - 3))


def _badge(right: float, top: float, figure: str | None, tint: Tint) -> Html | None:
    if figure is None:
        return None
    figure = printable(figure, 16)
    width = round(text_width(figure, DETAIL_SIZE) + 14)
    place = {"x": width / 2, "y": 12, "text_anchor": "middle"}
    return tag(
        "g",
        tag(
            "rect",
            class_="wb-paper",
            width=width,
            height=_BADGE_HEIGHT,
            rx=_BADGE_HEIGHT / 2,
            fill="#fff",
            stroke=tint.color,
        ),
        tag("text", figure, **place, font_weight="bold"),
        class_="wb-badge",
        transform=_moved(right - width, top),
    )


def _legend(legend: Legend) -> tuple[Html, float]:
    """One row on the baseline y = 0, and its width."""
    pieces: list[Html] = []
    x = 0.0

    def write(text: str, gap: float) -> None:
        nonlocal x
        words = Span(printable(text, 90), "name")
        pieces.append(_text(x, 0, words))
        x += words.width + gap

    def fill(width: int, gap: float, **look: object) -> None:
        nonlocal x
        pieces.append(tag("rect", x=round(x, 1), y=-9, width=width, height=10, **look))
        x += width + gap

    for name, tint in legend.swatches:
        fill(10, 5, rx=3, fill=tint.color)
        write(name, 12)
    if legend.scale:
        write(f"{legend.title}:", 6)
        write(legend.low, 5)
        for tint in legend.scale:
            fill(12, 0, fill=tint.color, fill_opacity=tint.opacity)
        x += 5
        write(legend.high, 0)
    if legend.unknown:
        x += 14
        pieces.append(tag("g", _hatch(16, 10, 0.6, step=4), transform=_moved(x, -9)))
        fill(16, 5, fill="none", stroke=GREY)
        write(legend.unknown, 0)
    return join(pieces), x


def _moved(x: float, y: float) -> str:
    return f"translate({x:.1f} {y:.1f})"
