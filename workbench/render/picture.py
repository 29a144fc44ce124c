"""A model's picture: what is open, in focus and painted, and the files that it can become."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.analysis import Report
from workbench.errors import InputError, unknown_name
from workbench.io.atomic import write_whole
from workbench.ir import Node, Program
from workbench.ir.cache import Cache
from workbench.render.diagram import dot, engine, folding, svg, wrapping
from workbench.render.diagram.captions import captions, edge_tips
from workbench.render.diagram.layout import lay_out
from workbench.render.diagram.outline import Outline, outline
from workbench.render.diagram.paint import FamilyPaint, HeatPaint, Paint, fold_values, overlay_for
from workbench.render.diagram.parts import Part
from workbench.render.diagram.sizes import Sizes, figures_of
from workbench.render.diagram.svg import Drawing
from workbench.render.diagram.wrapping import Room
from workbench.render.html import Html
from workbench.results import Amount, NodeTable, Overlay, Result
from workbench.runtime.inputs import Inputs
from workbench.structure import Item, Layer, Name, names_in, nodes_of, one_or_many

LAYOUT_SECONDS = 5.0
MOST_BOXES = 1200
_READABLE_SCALE = 0.5  # Down to about this, the browser keeps a box's title at 11 pixels.
_COARSER = 24, 12, 6, 2  # boxes between the inputs and the outputs
_OPTIONS = ("dims", "shapes", "inputs", "focus", "open", "shape_arithmetic")
_WIDGET_OPTIONS = ("height", "panel")  # Accepted here too, so that both take the same options.
_PNG_DPI, _PNG_SIDE, _PNG_PIXELS = 144, 30_000, 60e6


class Picture:
    """One view of a program. The explorer keeps one; a static picture is one that is never changed.

    `opened` holds the ids of the open groups, and `focus` the only part to draw, if there is one.
    """

    def __init__(
        self,
        program: Program,
        color: Any = "family",
        *,
        dims: Mapping[str, int] | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        inputs: Inputs = None,
        focus: Name | None = None,
        open: bool | Name | Iterable[Name] | None = None,
        shape_arithmetic: bool = False,
        **others: Any,
    ) -> None:
        for name in sorted(others.keys() - _WIDGET_OPTIONS):
            raise unknown_name("option", name, (*_OPTIONS, *_WIDGET_OPTIONS))
        engine.warm_up()
        self.program, self.shape_arithmetic = program, bool(shape_arithmetic)
        self.sizes, self.color = Sizes(program, inputs, dims, shapes), color
        self._overlays = Cache()
        self.overlay: Overlay | None = self._overlay(color, self.sizes)
        self.focus: Part | None = None
        self.opened: set[str] = set()
        self.outline: Outline = outline(program, self.shape_arithmetic)
        self._drawn: tuple[object, Drawing] | None = None
        self._room: Room | None = None  # Only a widget has limits.
        self._most: int | None = None
        self._wrapped: tuple[object, Mapping[Part, int]] = None, {}  # a folding, and its columns
        self._first: set[str] | None = None  # what `opened` was, before the user changed it
        self._columns: tuple[object, list[Overlay]] = (None, [])
        if focus is not None:
            self.focus = self.locate(self._one(focus))
        self._open_at_first(open)

    @property
    def top(self) -> Part:
        return self.focus or self.outline.root

    def _lookup(self, name: Name) -> Sequence[Item]:
        """Both branches of a merged decoder have the same layers. The one that runs is meant."""
        items = names_in(self.program).lookup(name).items
        if len(items) < 2:
            return items
        return [item for item in items if not self.sizes.idle.issuperset(nodes_of(item))] or items

    def _one(self, name: Name) -> Item:
        items = self._lookup(name)
        return items[0] if len(items) == 1 else names_in(self.program).one(name)

    def _open_at_first(self, names: Any) -> None:
        if names is True or names == "all":
            self.unfold(self.top)
        elif names is None:
            self.fold()
        elif names is False:
            self._fit()
        elif names:
            for part in (
                self.locate(item) for name in one_or_many(names) for item in self._lookup(name)
            ):
                self.opened |= {group.id for group in (part, *part.ancestors())}

    # Changing the view

    def fold(self) -> None:
        """Close everything but what a first picture has open."""
        self.opened = folding.first_opened(self.outline, self.top, self.sizes.idle)
        self._fit()

    def make_room(self, room: Room) -> None:
        """Fit a first picture into so many pixels. One that was changed since stays."""
        self._room = room
        if self.opened == self._first:
            self._fit()

    def _fit(self) -> None:
        """Wrap it into columns; or else close its groups; or else gather its boxes into fewer."""
        if (room := self._room) and not self._wrap(room) and self.top.children:
            self.opened = set()
            count = 0 if self.focus else len(self.top.children)
            coarser = (most for most in _COARSER if most < count)
            while not self._wrap(room) and (most := next(coarser, None)):
                self._most = most
                self.show_shape_arithmetic(self.shape_arithmetic)
        self._first = set(self.opened)

    def _wrap(self, room: Room) -> bool:
        """Choose the number of columns, and say whether the picture then fits."""

        def scale(columns: Mapping[Part, int]) -> float:
            self._wrapped = self._folding(), columns
            return room.scale(self.drawing().layout)

        if scale({}) >= _READABLE_SCALE:
            return True
        drawing = self.drawing()
        counts = () if drawing.notes else room.column_counts(drawing.layout)
        best = max((wrapping.columns(drawing.diagram, n) for n in counts), key=scale, default={})
        if not (fits := scale(best) >= _READABLE_SCALE):
            self._wrapped = None, {}
        return fits

    def unfold(self, group: Part) -> None:
        """Open a group and all groups inside it."""
        self.opened |= {part.id for part in group.walk() if part.children}

    def toggle(self, group: Part) -> None:
        if group is self.focus:
            self.focus = None
            self.reveal(group)
            self.opened.discard(group.id)
        elif group.children:
            self.opened ^= {group.id}

    def focus_on(self, part: Part) -> None:
        self.focus = part if part.parent else None
        if self.focus and not any(child.id in self.opened for child in part.children):
            self.opened |= folding.first_opened(self.outline, part, self.sizes.idle)

    def paint_by(self, color: Any) -> None:
        self.overlay, self.color = self._overlay(color, self.sizes), color

    def resize(self, sizes: Sizes) -> None:
        self.overlay, self.sizes = self._overlay(self.color, sizes), sizes

    def _overlay(self, color: Any, sizes: Sizes) -> Overlay | None:
        """A result does not change, so its colours are kept. A dictionary may."""
        if not isinstance(color, Result | Overlay):
            return overlay_for(color, sizes)
        kept = self._overlays.at(self.program.version)
        return kept.get(id(color), lambda: (color, overlay_for(color, sizes)))[1]

    def show_shape_arithmetic(self, shown: bool) -> None:
        self.shape_arithmetic, self.outline = shown, outline(self.program, shown, self._most)
        self.focus = self.focus and self.outline.find(self.focus.id)

    def refresh(self) -> None:
        """Start again from the program as it is now, after an edit."""
        self.show_shape_arithmetic(self.shape_arithmetic)
        self.resize(self.sizes.refreshed())

    def locate(self, item: Item) -> Part:
        """The part that shows `item`. Shape arithmetic is switched on if that is what it is."""
        owner = item if isinstance(item, Node | Layer) else item.producer
        if item not in self.outline.parts and self.outline.hides(owner):
            self.show_shape_arithmetic(True)
        return self.outline.part_for(item)

    def reveal(self, part: Part) -> None:
        """Open the groups around `part`, and give up a focus that leaves it out."""
        self.opened |= {group.id for group in part.ancestors()}
        if self.focus is not None and self.drawing().diagram.shown(part) is None:
            self.focus = None

    def reveal_if_there_is_room(self, part: Part) -> None:
        """The same, but a first picture stays whole."""
        first = self._first if self.opened == self._first and not self.focus else None
        self.reveal(part)
        if first is not None and self._room:
            if self._room.scale(self.drawing().layout) < _READABLE_SCALE:
                self.opened = first
            self._first = set(self.opened)

    # Drawing

    def drawing(self) -> Drawing:
        """The view laid out. When that takes too long, groups are closed until it does not."""
        if self._drawn is None or self._drawn[0] != self._view():
            drawing = self._draw()
            self._drawn = self._view(), drawing
        return self._drawn[1]

    def paint(self, diagram: folding.Diagram | None = None) -> Paint:
        """The colours of this view, or of another diagram of the same outline."""
        diagram = diagram or self.drawing().diagram
        if self.overlay is None:
            return FamilyPaint(self.program, diagram)
        return HeatPaint(self.overlay, self.totals(), diagram, getattr(self.color, "notes", ()))

    def totals(self) -> Mapping[Part, Amount]:
        """The painted figure of each part."""
        overlay, known = self.overlay, self.outline.totals
        if overlay is not None and overlay not in known:
            known[overlay] = fold_values(overlay, self.outline)
        return known[overlay] if overlay else {}

    def figures(self, nodes: Collection[Node]) -> dict[str, str]:
        """Every figure of the result that is painted, for these nodes together."""
        if self._columns[0] is not self.overlay:
            table = getattr(self.color, "node_table", NodeTable((), ()))
            source = self.color if isinstance(self.color, Report) else table  # It knows bodies.
            overlays = [source.overlay(column.name).on(self.program) for column in table.columns]
            self._columns = self.overlay, overlays
        return figures_of(self._columns[1], nodes, self.program)

    def to_svg(self) -> Html:
        return svg.document(self.drawing(), self.paint())

    def to_graphviz(self) -> Any:
        drawing = self.drawing()
        return dot.to_dot(drawing.diagram, drawing.captions, self.paint(), hurried=drawing.hurried)

    def to_png(self) -> bytes:
        graph, layout = self.to_graphviz(), self.drawing().layout
        width, height = layout.width + 100, layout.height + 100
        zoom = min(_PNG_SIDE / max(width, height), (_PNG_PIXELS / (width * height)) ** 0.5)
        graph.graph_attr["dpi"] = f"{min(_PNG_DPI, 72 * zoom):.1f}"
        return engine.run_dot(graph.source, "png", 6 * LAYOUT_SECONDS)

    def _folding(self) -> object:
        return self.top, frozenset(self.opened)

    def _view(self) -> object:
        return self.outline, self.sizes, self._folding(), self._wrapped

    def _draw(self) -> Drawing:
        failure = None
        for diagram, hurried, note in self._attempts():
            texts = captions(diagram, self.outline, self.sizes)
            try:
                if any(diagram.columns.values()) and not hurried:
                    layout = wrapping.lay_out_columns(diagram, texts, LAYOUT_SECONDS)
                else:
                    source = dot.to_dot(diagram, texts, hurried=hurried).source
                    layout = lay_out(source, LAYOUT_SECONDS)
            except engine.LayoutError as error:
                failure = error
            else:
                tips = edge_tips(diagram, self.sizes)
                return Drawing(diagram, texts, layout, tips, hurried, (note,) if note else ())
        raise failure or AssertionError

    def _attempts(self) -> Iterator[tuple[folding.Diagram, bool, str]]:
        """Ever coarser diagrams, each with whether to hurry and with what to tell the user."""
        columns = self._wrapped[1] if self._wrapped[0] == self._folding() else {}
        diagram = folding.fold(self.outline, self.opened, self.focus, columns)
        if len(diagram.boxes) <= MOST_BOXES:
            yield diagram, False, ""
        else:
            note = f"{len(diagram.boxes):,} boxes are too many to draw, so some layers are closed."
            yield (diagram := self._closed_to(MOST_BOXES // 2)), False, note
        slow = "The layout took too long, so"
        if diagram.frames and len(diagram.boxes) > 200:
            yield self._closed_to(len(diagram.boxes) // 3), True, f"{slow} some layers are closed."
        else:
            yield diagram, True, f"{slow} this is a rougher one."
        yield folding.thinned(self._closed_to(0)), True, f"{slow} only the main edges are drawn."

    def _closed_to(self, boxes: int) -> folding.Diagram:
        self.opened = folding.affordable(self.top, self.opened, boxes)
        return folding.fold(self.outline, self.opened, self.focus)


def to_svg(program: Program, color: Any = "family", **options: Any) -> str:
    """The picture that the explorer opens with, on white, with its legend."""
    return str.__str__(Picture(program, color, **options).to_svg())


def to_graphviz(program: Program, color: Any = "family", **options: Any) -> Any:
    """The same picture as a `graphviz.Digraph`."""
    return Picture(program, color, **options).to_graphviz()


def draw(
    program: Program, path: str | os.PathLike[str], color: Any = "family", **options: Any
) -> None:
    """Write the same picture to a .svg, .png or .dot file."""
    file = Path(path).expanduser()
    format = file.suffix.lower()
    if format not in (".svg", ".png", ".dot"):
        raise InputError(
            f"Cannot draw to '{file}'. The name must end in .svg, .png or .dot, or in .html."
        )
    picture = Picture(program, color, **options)
    if format == ".png":
        content = picture.to_png()
    else:
        content = (picture.to_svg() if format == ".svg" else picture.to_graphviz().source).encode()
    write_whole(file, content)
