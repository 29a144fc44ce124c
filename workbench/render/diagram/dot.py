"""A diagram as DOT: bare boxes for the layout, or with text and colours for other tools."""

from collections.abc import Container, Mapping
from typing import Any

from workbench.hooks import require
from workbench.render.diagram.captions import LINE_HEIGHT, Caption
from workbench.render.diagram.folding import Diagram, Edge
from workbench.render.diagram.paint import Legend, Paint, Tint
from workbench.render.diagram.parts import Kind, Part
from workbench.render.diagram.text import DETAIL_SIZE, TITLE_SIZE, Span, span, text_width
from workbench.render.html import escape
from workbench.render.palette import GREY
from workbench.support.text import wrapped

HEADING_HEIGHT = 20
_FONTS = "Helvetica,Arial,Liberation Sans"
_INKS = {"title": "#1c2024", "warning": "#c2410c"}
_GRAPH = {"nodesep": "0.3", "ranksep": "0.27", "newrank": "true", "labeljust": "l"}
_FEW_RANKS = 20  # In a taller picture, an input stays near the node that reads it.
_MANY_BOXES = 150
_QUICK = {"nslimit": "4", "nslimit1": "8", "mclimit": "0.5"}
_HURRIED = {"nslimit": "0.5", "nslimit1": "1", "mclimit": "0.05", "splines": "line"}


def edge_id(edge: Edge) -> str:
    return f"{edge[0].id}-{edge[1].id}"


def to_dot(
    diagram: Diagram,
    captions: Mapping[Part, Caption],
    paint: Paint | None = None,
    *,
    hurried: bool = False,
    untitled: Container[Part] = (),
) -> Any:
    """A `graphviz.Digraph`. Without `paint` it has no text, so its layout needs no fonts."""
    graphviz = require("graphviz", "Drawing")
    effort = _HURRIED if hurried else _QUICK if len(diagram.boxes) > _MANY_BOXES else {}
    top = graphviz.Digraph("model", graph_attr={**_GRAPH, **effort})
    top.node_attr.update(shape="box", fixedsize="true", label="")
    top.edge_attr.update(arrowsize="0.55")
    if paint:
        top.graph_attr.update(fontname=_FONTS, pad="0.2")
        top.node_attr.update(fontname=_FONTS, style="rounded,filled", margin="0")
        top.edge_attr.update(color=GREY)
    clusters: dict[Part | None, Any] = {
        frame: graphviz.Digraph(f"cluster_{frame.id}") for frame in diagram.frames
    }
    for box in diagram.boxes:
        caption = captions[box]
        size = {"width": _inches(caption.width), "height": _inches(caption.height)}
        look = _box_look(box, caption, paint) if paint else {}
        clusters.get(box.parent, top).node(box.id, id=box.id, **(size | look))
    forks = dict.fromkeys(diagram.forks.values())
    for fork in forks:
        clusters.get(fork.frame, top).node(
            fork.id, id=fork.id, shape="point", width="0.06", color=GREY
        )
    # A cluster is copied when it is added, so the inner ones go first.
    for frame in sorted(diagram.frames, key=lambda frame: -frame.depth):
        heading = "" if frame in untitled else _heading(frame, captions[frame], paint)
        clusters[frame].graph_attr.update(id=frame.id, label=heading, margin="12", labelloc="t")
        if paint:
            clusters[frame].graph_attr.update(style="rounded", color=GREY, bgcolor=f"{GREY}08")
        clusters.get(frame.parent, top).subgraph(clusters[frame])
    if max(diagram.ranks.values(), default=0) < _FEW_RANKS:
        with top.subgraph(graph_attr={"rank": "source"}) as first_row:
            for box in diagram.boxes:
                if box.kind is Kind.INPUT and box.parent and not box.parent.parent:
                    first_row.node(box.id)
    for fork in forks:
        weight = _weight(fork.rank - diagram.ranks[fork.source])
        top.edge(fork.source.id, fork.id, id=fork.id, arrowhead="none", weight=weight)
    for edge in diagram.edges:
        _add_edge(top, edge, diagram)
    if paint:
        top.attr(label=_legend(paint.legend))  # Last, or else the clusters would inherit it.
    return top


def _add_edge(graph: Any, edge: Edge, diagram: Diagram) -> None:
    (source, target), ranks, id = edge, diagram.ranks, edge_id(edge)
    if fork := diagram.forks.get(edge):
        graph.edge(fork.id, target.id, id=id, weight=_weight(ranks[target] - fork.rank + 1))
    elif Kind.STUB in (source.kind, target.kind):
        graph.edge(source.id, target.id, id=id, weight="2")
    elif ranks[target] < ranks[source]:
        graph.edge(target.id, source.id, id=id, dir="back")
    else:
        graph.edge(source.id, target.id, id=id, weight=_weight(ranks[target] - ranks[source]))


def _weight(span: int) -> str:
    """Heavy edges are kept straight, so that skip connections go around the main line."""
    return "8" if span == 1 else "1"


def _box_look(box: Part, caption: Caption, paint: Paint) -> dict[str, str]:
    tint, badge = paint.tint(box), paint.badge(box)
    rows = [" ".join(map(_markup, line)) for line in caption.lines]
    look = {"color": tint.color, "fillcolor": _rgba(tint)}
    if badge:
        rows.append(_markup(span(badge, "title", 16)))
        look["height"] = _inches(caption.height + LINE_HEIGHT)
    if box.kind is Kind.STUB:
        look["style"] = "rounded,dashed"
    elif paint.is_hatched(box):  # Graphviz cannot hatch.
        look |= {"style": "rounded,filled,dashed", "penwidth": "2"}
    elif box.children:
        look["penwidth"] = "2"
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return {"label": f'<<table border="0" cellspacing="0" cellpadding="0">{cells}</table>>', **look}


def _heading(frame: Part, caption: Caption, paint: Paint | None) -> str:
    spans = [*caption.lines[0], Span(paint.badge(frame) or "", "detail")] if paint else []
    text = " ".join(_markup(piece) for piece in spans if piece.text)
    # Room for a figure, and for an edge to come down the middle without crossing the name.
    width = caption.width + min(max(caption.width - 50, 40), 150)
    size = f'fixedsize="true" width="{width}" height="{HEADING_HEIGHT}"'
    frame_less = 'border="0" cellspacing="0" cellpadding="0"'
    return f'<<table {frame_less} {size}><tr><td align="left">{text}</td></tr></table>>'


def _legend(legend: Legend) -> str:
    def swatch(tint: Tint, width: int) -> str:
        return f'<td bgcolor="{_rgba(tint)}" width="{width}"></td>'

    def words(text: str) -> str:
        width = round(text_width(text, DETAIL_SIZE)) + 10
        return f'<td width="{width}">{_markup(Span(text, "detail"))}</td>'

    cells = [swatch(Tint(tint.color, 0.8), 14) + words(name) for name, tint in legend.swatches]
    if legend.scale:
        ramp = [swatch(tint, 12) for tint in legend.scale]
        cells += [words(f"{legend.title}:"), words(legend.low), *ramp, words(legend.high)]
    if legend.unknown:
        cells.append(words(f"Dashed: {legend.unknown}"))
    row = "".join(cells) or "<td></td>"
    notes = "".join(
        f'<tr><td colspan="{row.count("<td")}">{_markup(Span(line, "warning"))}</td></tr>'
        for line in wrapped(legend.notes)
    )
    gap = '<tr><td height="12"></td></tr>'
    return f'<<table border="0" cellspacing="0" cellpadding="0">{gap}<tr>{row}</tr>{notes}</table>>'


def _markup(piece: Span) -> str:
    r"""Text in an HTML-like label, where Graphviz would still replace \N and the like."""
    text = escape(piece.text).replace("\\", "\\\\").replace("&#x27;", "'") or " "
    text, size = (f"<b>{text}</b>", TITLE_SIZE) if piece.style == "title" else (text, DETAIL_SIZE)
    return f'<font point-size="{size}" color="{_INKS.get(piece.style, "#4b535c")}">{text}</font>'


def _inches(points: float) -> str:
    return f"{points / 72:.4f}"


def _rgba(tint: Tint) -> str:
    return f"{tint.color}{round(tint.opacity * 255):02x}"
