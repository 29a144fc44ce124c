"""The graph of the view: what is open, selected and painted, and the search."""

import contextlib
import sys
import threading
from collections.abc import Container, Iterable, Iterator
from typing import Any

import traitlets
from IPython.core.getipython import get_ipython

from workbench.errors import BackendError, InputError
from workbench.ir import Node, Program, Value
from workbench.render.diagram import search
from workbench.render.diagram.marks import Marks
from workbench.render.diagram.paint import COSTS
from workbench.render.diagram.parts import Part
from workbench.render.diagram.selection import Selection, Target
from workbench.render.diagram.wrapping import Room
from workbench.render.picture import Picture
from workbench.structure import names_in
from workbench.support import collector_paused, printable
from workbench.widgets import states
from workbench.widgets.base import Widget, request

HEIGHT = 540  # With a line of code above it, this fits a notebook in a window of 1280×720.

_HITS_AT_ONCE = 100
_LEAST_ROOM = 120  # pixels; no picture would be of use in less
_FOLLOWED_BOXES = 60  # Beyond this, the layers that a debugger has left behind are closed again.


def _room_in(height: int, panel: bool) -> Room:
    """A guess at what is left for the graph. A browser that has less asks for `make_room`."""
    return Room(640 if panel else 1000, max(height - 95, 200))


class Explorer(Widget):
    """The half of `View` that is the graph. It knows no results, and only paints them."""

    # Not `Any`, which lets None pass without asking the validators.
    selected = traitlets.TraitType[Any, Any](None)
    color = traitlets.TraitType[Any, Any]("family")
    height = traitlets.Int(HEIGHT, min=120).tag(sync=True)
    panel = traitlets.Bool(True).tag(sync=True)

    _scene = traitlets.Dict().tag(sync=True)
    _controls = traitlets.Dict().tag(sync=True)
    _selection = traitlets.Dict().tag(sync=True)
    _progress = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        program: Program,
        color: Any = "family",
        *,
        height: int = HEIGHT,
        panel: bool = True,
        **options: Any,
    ) -> None:
        if not isinstance(height, int) or height < 120:
            raise InputError(f"height must be a number of pixels from 120 up, not {height!r}.")
        self._picture = Picture(program, color, **options)
        with collector_paused(), contextlib.suppress(BackendError):  # Drawing it says so again.
            self._picture.make_room(_room_in(height, panel))
        self._lock = threading.RLock()  # JupyterLab's requests may come on a thread of their own.
        self._chosen = Selection(self._picture)
        self._is_telling = self._reads_all = False
        self._own_color: tuple[str, Any] | None = None
        self._marks: Marks | None = None
        self._followed: set[str] = set()
        self._sent: tuple[object, object] = None, None
        self._shell = get_ipython()  # `close` also runs at exit, when it cannot be looked up.
        super().__init__(height=height)
        self.panel = bool(panel)
        if self._shell is not None:
            self._shell.events.register("post_run_cell", self._notice_edit)

    def to_svg(self) -> str:
        """The picture as it is now, with the same layers open."""
        with self._lock:
            self._notice_edit()
            return str.__str__(self._picture.to_svg())

    def close(self) -> None:
        """Remove the view from the notebook."""
        if self.comm is not None and self._shell is not None:
            with contextlib.suppress(ValueError):
                self._shell.events.unregister("post_run_cell", self._notice_edit)
        super().close()

    def mark(
        self,
        current: Node | None = None,
        done: Iterable[Node] | None = None,
        live: Iterable[Node] = (),
        breakpoints: Iterable[Node] = (),
        follow: bool = True,
    ) -> None:
        """Show a run's progress: nodes that are not `done` are dimmed. No arguments clear it.

        With `follow`, the layers around `current` open, and the view keeps it in sight.
        """
        with self._lock, self._showing_errors():
            self._notice_edit()
            finished = done if done is None or isinstance(done, Container) else set(done)
            self._marks = Marks(current, finished, frozenset(live), frozenset(breakpoints), follow)
            if follow and current is not None and finished == set():
                self._picture.reveal_if_there_is_room(self._picture.outline.part_for(current))
            elif follow and current is not None:
                self._follow(self._picture.outline.part_for(current))
            if self._sent[0] is self._picture.drawing():
                self._progress = self._progress_state()
            else:
                self._publish()

    def _follow(self, part: Part) -> None:
        picture = self._picture
        around = {group.id for group in part.ancestors()}
        if not around <= picture.opened and len(picture.drawing().diagram.boxes) > _FOLLOWED_BOXES:
            picture.opened -= self._followed
        self._followed |= around - picture.opened
        picture.reveal(part)

    # From Python

    @traitlets.validate("selected")
    def _reveal(self, proposal: Any) -> str | None:
        """Unlike an observer, this also centres a selection that is set again."""
        if not (self._is_telling and proposal.value == self._name()):
            with self._changing():
                self._choose_named(proposal.value)
        return self._name()

    @traitlets.validate("color")
    def _repaint(self, proposal: Any) -> Any:
        with self._changing():
            self._paint_by(proposal.value)
        return proposal.value

    @traitlets.observe("panel")
    def _fill_panel(self, _change: object) -> None:
        if self._sent[0] is not None:
            self._publish()

    # From the browser

    @request
    def _select(self, target: str | None, reveal: bool = False) -> None:
        with self._changing():
            self._choose(None if target is None else self._target(target), reveal)
        self._tell_selection()

    @request
    def _toggle(self, target: str) -> None:
        with self._changing():
            self._picture.toggle(self._part(target))
            self._followed.discard(target)

    @request
    def _unfold(self, target: str) -> None:
        with self._changing():
            self._picture.unfold(self._part(target))

    @request
    def _fold(self) -> None:
        with self._changing():
            self._picture.fold()

    @request
    def _make_room(self, width: float, height: float) -> None:
        if self._chosen.target is None and min(width, height) >= _LEAST_ROOM:
            with self._changing():
                self._picture.make_room(Room(width, height))

    @request
    def _focus(self, target: str) -> None:
        with self._changing():
            self._picture.focus_on(self._part(target))

    @request
    def _show_shape_arithmetic(self, shown: bool) -> None:
        with self._changing():
            self._picture.show_shape_arithmetic(shown)

    @request
    def _paint(self, name: str) -> None:
        self.color = self._colors()[name][1]

    @request
    def _read(self) -> None:
        with self._changing():
            self._reads_all = True

    @request
    def _search(self, query: str, start: int = 0) -> dict[str, Any]:
        """A page of the hits, and the parts that hold any of them."""
        with self._lock:
            self._notice_edit()
            hits, count = search.search(self._picture.program, query, sys.maxsize)
            page = hits[start : start + _HITS_AT_ONCE]
            parts = {id for hit in hits for id in states.parts_around(hit, self._picture)}
            rows = [states.hit_state(hit, self._chosen) for hit in page]
        return {"hits": rows, "count": count, "parts": list(parts)}

    def _target(self, token: str) -> Target:
        """The browser may still show what an edit has removed."""
        target = self._chosen.target_of(token)
        item = target.node or target.value if isinstance(target, Part) else target
        if isinstance(item, Node | Value) and item.graph is None:
            raise InputError("That has been removed from the model.")
        return target

    def _part(self, token: str) -> Part:
        return self._chosen.place(self._target(token))

    def _name(self) -> str | None:
        return self._chosen.name

    def _choose_named(self, name: object) -> None:
        program = self._picture.program
        self._choose(None if name is None else names_in(program).one(name), reveal=True)

    def _paint_by(self, color: Any) -> None:
        self._picture.paint_by(color)
        if self._color_key() is None and self._picture.overlay is not None:
            self._own_color = self._picture.overlay.title, color

    def _colors(self) -> dict[str, tuple[str, Any]]:
        """The menu: for each key a title, and what `color` then is."""
        colors = {"family": ("Family", "family")} | {n: (c[0], n) for n, c in COSTS.items()}
        return colors | ({"own": self._own_color} if self._own_color else {})

    def _color_key(self) -> str | None:
        painted = self._picture.color
        if isinstance(painted, str):
            return painted
        return next((key for key, (_, color) in self._colors().items() if color is painted), None)

    def _choose(self, target: Target | None, reveal: bool) -> None:
        self._chosen.choose(target, reveal)
        self._reads_all = False

    def _tell_selection(self) -> None:
        """Update `selected`. An observer may set the same name again, which must move nothing."""
        self._is_telling = True
        try:
            self.selected = self._name()
        finally:
            self._is_telling = False

    # To the browser

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        # On a large model a collection may take longer than drawing, so it comes afterwards.
        with self._lock, collector_paused():
            self._notice_edit()
            yield
            self._publish()

    def _notice_edit(self, *_: object) -> None:
        with self._lock:
            if self._picture.outline.is_stale:
                with self._showing_errors():
                    self._start_again()
                self._publish()
                self._tell_selection()

    def _start_again(self) -> None:
        self._picture.refresh()
        self._chosen.refresh()

    def _publish(self) -> None:
        with self._lock, self._showing_errors(), self.hold_sync():
            if self._sent != (view := (self._picture.drawing(), self._picture.overlay)):
                self._scene, self._sent = states.scene_state(self._picture, self._chosen), view
            self._controls, self._selection = self._controls_state(), self._selection_state()
            self._progress = self._progress_state()

    def _controls_state(self) -> dict[str, Any]:
        return {
            "colors": [[key, printable(title, 30)] for key, (title, _) in self._colors().items()],
            "color": self._color_key(),
            "shapeArithmetic": self._picture.shape_arithmetic,
        }

    def _selection_state(self) -> dict[str, Any]:
        picture, chosen = self._picture, self._chosen
        shown = chosen.shown()
        return {
            "id": shown and shown.id,
            "reveals": chosen.reveals,
            "details": states.details_html(picture, chosen, self._reads_all) if self.panel else "",
            "crumbs": states.crumbs_state(picture, chosen),
        }

    def _progress_state(self) -> dict[str, Any]:
        picture = self._picture
        return self._marks.by_box(picture.drawing().diagram, picture.outline) if self._marks else {}
