"""The explorer: a model's graph in the notebook, folded to its layers."""

import contextlib
import threading
from collections.abc import Container, Iterable, Iterator
from typing import Any

import traitlets

from workbench.errors import InputError
from workbench.ir import Node, Program
from workbench.render.diagram import search, svg
from workbench.render.diagram.details import Details
from workbench.render.diagram.marks import Marks
from workbench.render.diagram.paint import COSTS
from workbench.render.diagram.parts import Part
from workbench.render.diagram.selection import Selection, Target
from workbench.render.picture import Picture
from workbench.structure import names_in
from workbench.support import printable
from workbench.widgets.base import Widget, request, script, stylesheet

_MOST_AXES = 8
_FOLLOWED_BOXES = 60  # Beyond this, the layers that a debugger has left behind are closed again.


class Explorer(Widget):
    """A model's graph, folded to its layers. `Model.show` makes one.

        explorer = model.show()
        explorer.selected = "/encoder/layer.3"      # opens and centres it
        explorer.observe(lambda change: print(change.new), "selected")
        explorer.color = "flops"

    `selected` is a node's label, a layer's path, the name of an input or output, or None. It may
    also be set to a `Node`, or to any tensor's name, which selects the node that makes it.
    """

    _esm = script("viewport.js", "graph.js", "search.js", "explorer.js")
    _css = stylesheet("explorer.css")

    # Not `Any`, which lets None pass without asking the validators.
    selected = traitlets.TraitType[Any, Any](None)
    color = traitlets.TraitType[Any, Any]("family")
    height = traitlets.Int(640, min=120).tag(sync=True)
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
        height: int = 640,
        panel: bool = True,
        **options: Any,
    ) -> None:
        if not isinstance(height, int) or height < 120:
            raise InputError(f"height must be a number of pixels from 120 up, not {height!r}.")
        self._picture = Picture(program, color, **options)
        self._lock = threading.RLock()  # JupyterLab's requests may come on a thread of their own.
        self._chosen = Selection(self._picture)
        self._is_telling = self._reads_all = False
        self._own_color: tuple[str, Any] | None = None
        self._marks: Marks | None = None
        self._followed: set[str] = set()
        self._sent: tuple[object, object] = None, None
        super().__init__(height=height)
        self.panel, self.color = bool(panel), color

    def to_svg(self) -> str:
        """The picture as it is now, with the same layers open."""
        with self._lock:
            return str.__str__(self._picture.to_svg())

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
            finished = done if done is None or isinstance(done, Container) else set(done)
            self._marks = Marks(current, finished, frozenset(live), frozenset(breakpoints), follow)
            if follow and current is not None:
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

    def _fallback(self) -> dict[str, str]:
        with self._showing_errors():
            return {"image/svg+xml": self.to_svg()}
        return {}

    # From Python

    @traitlets.validate("selected")
    def _reveal(self, proposal: Any) -> str | None:
        """Unlike an observer, this also centres a selection that is set again."""
        if not (self._is_telling and proposal.value == self._chosen.name):
            with self._changing():
                name, program = proposal.value, self._picture.program
                self._choose(None if name is None else names_in(program).one(name), reveal=True)
        return self._chosen.name

    @traitlets.validate("color")
    def _repaint(self, proposal: Any) -> Any:
        with self._changing():
            self._picture.paint_by(proposal.value)
            if not isinstance(proposal.value, str) and self._picture.overlay is not None:
                self._own_color = self._picture.overlay.title, proposal.value
        return proposal.value

    @traitlets.observe("panel")
    def _fill_panel(self, _change: object) -> None:
        if self._sent[0] is not None:
            self._publish()

    # From the browser

    @request
    def _select(self, target: str | None, reveal: bool = False) -> None:
        with self._changing():
            self._choose(None if target is None else self._chosen.target_of(target), reveal)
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
    def _focus(self, target: str) -> None:
        with self._changing():
            self._picture.focus_on(self._part(target))

    @request
    def _show_shape_arithmetic(self, shown: bool) -> None:
        with self._changing():
            self._picture.show_shape_arithmetic(shown)

    @request
    def _paint(self, name: str) -> None:
        self.color = self._own_color[1] if name == "own" and self._own_color else name

    @request
    def _resize(self, sizes: list[str]) -> None:
        axes = self._picture.sizes.axes
        chosen = {axis.name: axis.size for axis in axes}
        for axis, text in zip(axes, map(str.strip, sizes), strict=False):
            if text and not (text.isdecimal() and len(text) < 13):
                raise InputError(f"{axis.name} must be a whole number or empty, not {text!r}.")
            chosen[axis.name] = int(text) if text else None
        with self._changing():
            self._picture.resize(self._picture.sizes.resized(chosen))

    @request
    def _read(self) -> None:
        with self._changing():
            self._reads_all = True

    @request
    def _search(self, query: str) -> dict[str, Any]:
        hits, count = search.search(self._picture.program, query)
        token = self._chosen.token
        rows = [[token(hit.item), printable(hit.name, 64), printable(hit.kind, 24)] for hit in hits]
        return {"hits": rows, "count": count}

    def _part(self, token: str) -> Part:
        return self._chosen.place(self._chosen.target_of(token))

    def _choose(self, target: Target | None, reveal: bool) -> None:
        self._chosen.choose(target, reveal)
        self._reads_all = False

    def _tell_selection(self) -> None:
        """Update `selected`. An observer may set the same name again, which must move nothing."""
        self._is_telling = True
        try:
            self.selected = self._chosen.name
        finally:
            self._is_telling = False

    # To the browser

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            if self._picture.outline.is_stale:
                self._picture.refresh()
                self._chosen.refresh()
                self._tell_selection()
            yield
            self._publish()

    def _publish(self) -> None:
        with self._lock, self._showing_errors(), self.hold_sync():
            if self._sent != (view := (self._picture.drawing(), self._picture.overlay)):
                self._scene, self._sent = self._scene_state(), view
            self._controls, self._selection = self._controls_state(), self._selection_state()
            self._progress = self._progress_state()

    def _scene_state(self) -> dict[str, Any]:
        picture, token = self._picture, self._chosen.token
        drawing, paint = picture.drawing(), picture.paint()
        parts = drawing.diagram.boxes + drawing.diagram.frames
        return {
            "svg": svg.scene(drawing, paint),
            "size": [drawing.layout.width, drawing.layout.height],
            "parents": {token(part): part.parent and part.parent.id for part in parts},
            "focus": picture.top.id,
            "legend": paint.legend._asdict(),
            "notes": drawing.notes,
        }

    def _controls_state(self) -> dict[str, Any]:
        picture = self._picture
        colors = {"family": "Family", **{name: cost[0] for name, cost in COSTS.items()}}
        colors |= {"own": printable(self._own_color[0], 30)} if self._own_color else {}
        axes = picture.sizes.axes[:_MOST_AXES]
        return {
            "colors": list(colors.items()),
            "color": picture.color if isinstance(picture.color, str) else "own",
            "shapeArithmetic": picture.shape_arithmetic,
            "axes": [[printable(axis.name, 24), axis.size, axis.default] for axis in axes],
        }

    def _selection_state(self) -> dict[str, Any]:
        picture, chosen = self._picture, self._chosen
        shown, details = chosen.shown(), Details(picture, chosen.token, self._reads_all)
        return {
            "id": shown and shown.id,
            "reveals": chosen.reveals,
            "details": details.of(chosen.subject) if self.panel else "",
            "crumbs": [
                [chosen.token(part), printable(part.title, 28), part is picture.top]
                for part in chosen.trail()
            ],
        }

    def _progress_state(self) -> dict[str, Any]:
        picture = self._picture
        return self._marks.by_box(picture.drawing().diagram, picture.outline) if self._marks else {}
