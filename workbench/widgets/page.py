"""A view as one HTML file. It holds the same front end, and the answers that a kernel would give.

Each layer is laid out beforehand, alone and in every colour, so opening one goes into it.
"""

from __future__ import annotations

import base64
import copy
import functools
import gzip
import json
from typing import Any

from workbench import hooks
from workbench.errors import InputError
from workbench.io.atomic import write_whole
from workbench.ir import Node
from workbench.render import html
from workbench.render.diagram import search
from workbench.render.diagram.parts import Part
from workbench.render.diagram.selection import Selection, Target
from workbench.render.picture import Picture
from workbench.results import PathLike
from workbench.structure import names_in
from workbench.support import printable
from workbench.widgets import states, tabs
from workbench.widgets.base import Widget, static_text
from workbench.widgets.panels.base import Choice, Panel, Picker

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'; img-src data:"
)


def save(view: hooks.View, path: PathLike) -> None:
    content = json.dumps(_Recorder(view).record(), allow_nan=False, separators=(",", ":"))
    packed = base64.b64encode(gzip.compress(content.encode(), 6, mtime=0)).decode()
    body = [
        html.tag("noscript", "This page needs JavaScript."),
        html.tag("script", html.Html(packed), id="wb-content", type="application/gzip"),
        html.tag("script", html.Html(static_text("page.js")), type="module"),
    ]
    write_document(path, view._picture.program.name, html.join(body))


def write_document(path: PathLike, title: str, body: html.Html) -> None:
    head = [
        html.Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        html.Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        html.tag("title", title),
        html.tag("style", html.Html(static_text("page.css"))),
    ]
    document = html.tag("html", html.tag("head", *head), html.tag("body", body), lang="en")
    write_whole(path, f"<!doctype html>{document}".encode(errors="replace"))


class _Tokens(Selection):
    """It notes whatever the page can come to ask about."""

    def __init__(self, picture: Picture) -> None:
        super().__init__(picture)
        self.waiting: dict[str, Target] = {}

    def token(self, target: Target) -> str:
        self.waiting[token := super().token(target)] = target
        return token


class _Recorder:
    """It works on copies, so the live view does not move."""

    def __init__(self, view: hooks.View) -> None:
        self._view, self._panels = view, view._panels
        self._picture = copy.copy(view._picture)
        self._chosen = _Tokens(self._picture)
        self._pickers = {
            widget: panel
            for panel in self._panels
            for widget in panel.widgets
            if isinstance(widget, Picker)
        }
        self._outside: dict[str, str] = {}
        self._painters = {key: self._painter(color) for key, (_, color) in view._colors().items()}

    def record(self) -> dict[str, Any]:
        view, picture, chosen = self._view, self._picture, self._chosen
        parts = list(picture.outline.root.walk())
        content = {
            "root": view.model_id,
            "widgets": self._widgets(),
            "parts": {
                chosen.token(part): [part.parent and part.parent.id, printable(part.title, 28)]
                for part in parts
            },
            "scenes": self._scenes([part for part in parts if part.children or not part.parent]),
            "headings": {tab: panel.heading() for panel, tab in tabs.titles(self._panels).items()},
            "stills": {
                tab: panel.still()
                for panel, tab in tabs.titles(self._panels).items()
                if panel not in self._pickers.values()
            },
            "painters": {key: self._tab_of(color) for key, (_, color) in view._colors().items()},
            "remarks": view._remarks(self._panels) + view._sizes_note(),
            "axes": {key: states.axes_state(each) for key, each in self._painters.items()},
            "hits": [self._hit(hit) for hit in search.all_hits(picture.program)],
            "picks": {
                picker.model_id: [self._pick(panel, name) for name in picker.names]
                for picker, panel in self._pickers.items()
            },
            "selected": view._chosen.target and chosen.token(view._chosen.target),
        }
        return content | self._selections()

    def _widgets(self) -> dict[str, Any]:
        """Those that are of use without a kernel."""
        strips = [panel.above for panel in self._panels if panel.above]
        widgets: list[Widget] = [self._view, *strips, *self._pickers]
        return {widget.model_id: widget.get_state() for widget in widgets}

    def _tab_of(self, color: object) -> str | None:
        painter = self._view._owner_of(color)
        return tabs.titles(self._panels).get(painter) if painter else None

    def _painter(self, color: object) -> Picture:
        """A picture in that colour, at the sizes that its figures belong to."""
        painter, owner = copy.copy(self._picture), self._view._owner_of(color)
        if owner is not None:
            painter.resize(self._view._sizing.drawn_for(owner.shapes))
        painter.paint_by(color)
        return painter

    def _scenes(self, groups: list[Part]) -> dict[str, dict[str, Any]]:
        """By group and colour. 'home' is the picture as the view has it now."""
        drawers = {painter.sizes: copy.copy(painter) for painter in self._painters.values()}
        scenes = {}
        for group in [None, *groups]:
            for drawer in drawers.values() if group else ():
                drawer.focus, drawer.opened = group if group and group.parent else None, set()
            scenes[group.id if group else "home"] = {
                key: states.scene_state(drawers[painter.sizes], self._chosen, painter)
                for key, painter in self._painters.items()
            }
        return scenes

    def _hit(self, hit: search.Hit) -> list[Any]:
        operator = hit.kind if isinstance(hit.item, Node) else ""
        around = states.parts_around(hit, self._picture)
        row = states.hit_state(hit, self._chosen)
        return [row, hit.name, operator, around[:1], hit.maker, hit.layer]

    def _pick(self, panel: Panel, name: str) -> str | None:
        program = self._picture.program
        if panel.knows(name):
            return self._outside.setdefault(name, f"o{len(self._outside)}")
        try:
            item = panel.twins(program).nodes.get(name) or names_in(program).one(name)
        except InputError:  # Only a related model has it.
            return None
        return self._chosen.token(item)

    def _selections(self) -> dict[str, Any]:
        """`targets` gives each token its place in the graph, and its index in `selections`."""
        chosen, picture = self._chosen, self._picture
        choice_of = functools.partial(tabs.choice_for, picture=picture, chosen=chosen)
        selections = [self._selection(choice_of)]
        numbers: dict[object, int] = {None: 0}
        targets: dict[str, list[Any]] = {}
        for name, token in self._outside.items():
            targets[token] = [None, len(selections)]
            selections.append(self._selection(lambda _, name=name: Choice(name)))
        while chosen.waiting:
            token, target = chosen.waiting.popitem()
            if token not in targets:
                chosen.target = getattr(target, "refers_to", None) or target
                if chosen.subject not in numbers:
                    numbers[chosen.subject] = len(selections)
                    selections.append(self._selection(choice_of))
                targets[token] = [chosen.place(chosen.target).id, numbers[chosen.subject]]
        return {"targets": targets, "selections": selections}

    def _selection(self, choice_of: Any) -> dict[str, Any]:
        choices = {panel: choice_of(panel) for panel in self._panels}
        answers = tabs.answers(self._panels, choices.__getitem__, self._picture)
        return {
            "details": states.details_html(self._picture, self._chosen),
            "answers": answers,
            "marks": {
                picker.model_id: picker.marks(choices[panel] and choices[panel].name)
                for picker, panel in self._pickers.items()
            },
        }
