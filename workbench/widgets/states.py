"""A picture and its selection as JSON, for the live view and for a saved page alike."""

from typing import Any

from workbench.ir import Value
from workbench.render.diagram import svg
from workbench.render.diagram.details import Details
from workbench.render.diagram.search import Hit
from workbench.render.diagram.selection import Selection
from workbench.render.picture import Picture
from workbench.support import printable

_MOST_AXES = 8


def scene_state(
    picture: Picture, chosen: Selection, painter: Picture | None = None
) -> dict[str, Any]:
    """`painter` is a picture of the same program whose colours are to be used."""
    drawing = picture.drawing()
    paint = (painter or picture).paint(drawing.diagram)
    parts = drawing.diagram.boxes + drawing.diagram.frames
    return {
        "svg": svg.scene(drawing, paint),
        "size": [drawing.layout.width, drawing.layout.height],
        "parents": {chosen.token(part): part.parent and part.parent.id for part in parts},
        "focus": picture.top.id,
        "legend": paint.legend._asdict(),
        "notes": drawing.notes,
    }


def axes_state(picture: Picture) -> list[list[Any]]:
    axes = picture.sizes.axes[:_MOST_AXES]
    return [[printable(axis.name, 24), axis.size, axis.default] for axis in axes]


def details_html(picture: Picture, chosen: Selection, reads_all: bool = False) -> str:
    return Details(picture, chosen.token, reads_all).of(chosen.subject)


def crumbs_state(picture: Picture, chosen: Selection) -> list[list[Any]]:
    return [
        [chosen.token(part), printable(part.title, 28), part is picture.top]
        for part in chosen.trail()
    ]


def hit_state(hit: Hit, chosen: Selection) -> list[str]:
    kind = printable(hit.kind, 24) + (f" in {printable(hit.layer, 48)}" if hit.layer else "")
    return [chosen.token(hit.item), printable(hit.name, 64), kind]


def parts_around(hit: Hit, picture: Picture) -> list[str]:
    """The ids of the box that shows a hit, and of every group that may hide it."""
    parts, item = picture.outline.parts, hit.item
    if isinstance(item, Value) and item not in parts:
        item = item.producer or next(iter(item.consumers), item)
    return [part.id for part in (parts[item], *parts[item].ancestors())] if item in parts else []
