"""The one widget: a graph, with a panel for each result that is added."""

import contextlib
import functools
from typing import Any, Self

import traitlets

from workbench.analysis.shapes.facts import Certainty
from workbench.debug import Debugger, find_nan
from workbench.errors import ExecutionError, InputError
from workbench.ir import Program
from workbench.profiling import profile
from workbench.render import html
from workbench.render.diagram.selection import Target
from workbench.results import Overlay, PathLike, Result
from workbench.support import printable
from workbench.widgets import page, states, tabs
from workbench.widgets.base import RUN_AGAIN, find_request, request, script, stylesheet
from workbench.widgets.explorer import Explorer
from workbench.widgets.panels import PANELS, panel_for
from workbench.widgets.panels.base import Choice, Panel, Picker
from workbench.widgets.sizing import Sampler, Sizing, same_shapes


def show(result: Any, **options: Any) -> "View":
    """A view of a result's own model, with its panel in front."""
    panel = panel_for(result)
    if panel.program is None:
        raise InputError("This result does not hold its model. Try model.show().add(result).")
    if not options.keys() & {"dims", "shapes", "inputs"} and panel.shapes:
        options["shapes"] = panel.shapes
    view = View(panel.program, panel, **options)
    if "focus" not in options and (name := panel.start()):
        view.selected = name
    return view


def save(result: Any, path: PathLike) -> None:
    """A result as a page: in its view if it holds its model, and else as its static form."""
    if not any(isinstance(result, kind) for kind in PANELS if kind is not Result):
        table = None if hasattr(result, "_repr_html_") else result.table().to_html()
        page.write_document(path, type(result).__name__, html.Html(table or result._repr_html_()))
        return
    view = show(result)
    try:
        view.save(path)
    finally:
        view.close()


class _OfPanel:
    """An attribute of the view that one of its panels has."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, view: "View | None", owner: type) -> Any:
        if view is None:
            return self
        for panel in (view._front, *reversed(view._panels)):
            if hasattr(panel, self._name):
                return getattr(panel, self._name)
        raise AttributeError(f"No result in this view has {self._name!r}. add() brings one in.")


class View(Explorer):
    """A model's graph, with all that is known of it. Every `show()` makes one.

        view = model.show(inputs=x)
        view.add(profile, diff, dbg)
        view.selected = "/encoder/layer.3"      # opens and centres it
        view.observe(lambda change: print(change.new), "selected")
        view.color = "flops"
        view.save("model.html")

    `selected` is a node's label, a layer's path, the name of an input or output, the row of a
    profile's unmapped kernel, or None. It may also be set to a `Node`, or to any tensor's name,
    which selects the node that makes it.

    With a debugger it has `debugger`, with a profile `bars` and `timeline`, and with a comparison
    `ranking` and `tensors`.
    """

    _esm = script(
        "viewport.js", "lettering.js", "minimap.js", "graph.js", "search.js", "stage.js",
        "side.js", "view.js",
    )  # fmt: skip
    _css = stylesheet("view.css", "graph.css", "side.css")

    _parts = traitlets.Dict().tag(sync=True)

    debugger, bars, timeline, ranking, tensors = (_OfPanel() for _ in range(5))

    def __init__(
        self,
        program: Program,
        first: Panel | None = None,
        /,
        *,
        sampler: Sampler | None = None,
        **options: Any,
    ) -> None:
        self._panels: list[Panel] = []
        self._front: Panel | None = None
        self._idle_tab = tabs.DETAILS  # the one in front, while no panel's is
        self._outside: str | None = None  # selected, but not in the graph
        self._is_spreading, self._remark = False, ""
        self._versions: dict[Panel, object] = {}  # of the program, when each was added
        color = options.pop("color", next(iter(first.colors.values() if first else ()), "family"))
        super().__init__(program, **options)
        self._sizing = Sizing(self._picture.sizes, options.get("inputs"), sampler)
        with self._changing():
            if first is not None:
                self._take(first)
                self._bring(first if first.title else self._front)
            self.color = color

    @property
    def explorer(self) -> Self:
        """The view itself, which is also its graph."""
        return self

    def add(self, *results: Any) -> Self:
        """Bring in profiles, comparisons, debuggers or findings, each with its colours and its tab.

        The last comes to the front. They may be of a related model, such as a simplified one.
        """
        for result in results:
            panel = self._panel_of(result) or panel_for(result)
            with self._changing():
                self._remark = ""
                if panel not in self._panels:
                    self._take(panel)
                if panel.title:
                    self._bring(panel)
            if panel.colors:
                self.color = next(iter(panel.colors.values()))
        return self

    def remark(self, text: str) -> None:
        """Show a sentence over the graph, until a result is added."""
        with self._changing():
            self._remark = printable(text)

    def save(self, path: PathLike) -> None:
        """Write one HTML file that needs no Python and no network."""
        with self._lock:
            self._notice_edit()
            page.save(self, path)

    def close(self) -> None:
        """Remove the view, and stop following its debugger."""
        while self._panels:
            self._panels.pop().close()
        self._front = None
        super().close()

    def __repr__(self) -> str:
        return f"<View of {printable(self._picture.program.name, 80)!r}>"

    # Panels

    def _panel_of(self, result: object) -> Panel | None:
        owners = (p for p in self._panels if result is p or result is p.result)
        return None if result is None else next(owners, None)

    def _take(self, panel: Panel) -> None:
        program = self._picture.program
        if panel.twins(program).are_strangers:
            panel.close()
            raise InputError("That was measured on another model: no node is in both.")
        for old in [each for each in self._panels if each.identity == panel.identity]:
            self._drop(old)
        self._panels.append(panel)
        self._versions[panel] = program.version
        for widget in panel.widgets:
            if isinstance(widget, Picker):
                widget.observe(functools.partial(self._follow_picker, panel), "selected")
        panel.attach(self)
        self._spread()

    def _drop(self, panel: Panel) -> None:
        is_painted = panel is self._painter()
        self._panels.remove(panel)
        del self._versions[panel]
        if self._front is panel:
            self._front = None
        panel.close()
        if is_painted:
            self.color = "family"

    def _bring(self, panel: Panel | None) -> None:
        """Put a tab in front, or None for the details. Its colours replace another result's."""
        if self._front is not None and self._front is not panel:
            self._front.hide()
        self._front, painter = panel, self._painter()
        if (
            panel
            and painter
            and painter is not panel
            and (panel.colors or not same_shapes(panel.shapes, painter.shapes))
        ):
            self.color = next(iter(panel.colors.values()), "family")
        self._fit_sizes()
        if panel is not None:
            panel.show(self._choice(panel))

    def _painter(self) -> Panel | None:
        """The panel whose figures are on the graph."""
        return self._owner_of(self._picture.color)

    def _owner_of(self, color: object) -> Panel | None:
        return next((p for p in self._panels if any(c is color for c in p.colors.values())), None)

    def _leading(self) -> list[Panel]:
        """The panels whose figures are in sight."""
        above = [panel for panel in self._panels if panel.above]
        return list(dict.fromkeys(filter(None, [self._front, self._painter(), *above])))

    def _measured(self) -> Panel | None:
        """The panel that the sizes belong to, if any does."""
        return next((panel for panel in self._leading() if panel.shapes), None)

    def _fit_sizes(self) -> None:
        measured = self._measured()
        sizes = self._sizing.drawn_for(measured.shapes if measured else None)
        if sizes is not self._picture.sizes:
            self._picture.resize(sizes)

    def _colors(self) -> dict[str, tuple[str, Any]]:
        colors = super()._colors()
        for panel, tab in tabs.titles(self._panels).items():
            suffix = tab.removeprefix(panel.title)
            colors |= {title + suffix: (title + suffix, c) for title, c in panel.colors.items()}
        return colors

    def _paint_by(self, color: Any) -> None:
        if isinstance(color, Result) and self._panel_of(color) is None:
            self._take(panel_for(color))
        super()._paint_by(self._on_the_menu(color))
        painter = self._painter()
        if painter and self._front and not same_shapes(painter.shapes, self._front.shapes):
            self._bring(painter)
        self._fit_sizes()

    def _on_the_menu(self, color: Any) -> Any:
        """An overlay that a result has made again is still that result's."""
        for panel in self._panels if isinstance(color, Overlay) else ():
            own = panel.colors.get(color.title)
            overlay = own.overlay() if isinstance(own, Result) else own
            if overlay is not None and overlay.values == color.values:
                return own
        return color

    def _start_again(self) -> None:
        self._sizing.refresh()
        self._picture.sizes = self._sizing.chosen
        try:
            super()._start_again()
        except InputError:  # What was painted names nodes that are gone.
            self._picture.paint_by("family")
            super()._start_again()
            self.color = "family"
        self._fit_sizes()
        self._spread()

    # The one selection

    def _name(self) -> str | None:
        return self._outside or super()._name()

    def _choice(self, panel: Panel) -> Choice | None:
        if self._outside:
            return Choice(self._outside)
        return tabs.choice_for(panel, self._picture, self._chosen)

    def _choose_named(self, name: object) -> None:
        if any(panel.knows(name) for panel in self._panels):
            self._choose(None, reveal=False, outside=str(name))
        else:
            super()._choose_named(name)

    def _choose(self, target: Target | None, reveal: bool, outside: str | None = None) -> None:
        super()._choose(target, reveal)
        self._outside = outside
        self._spread()
        if self._front is not None:
            self._front.show(self._choice(self._front))

    def _spread(self) -> None:
        self._is_spreading = True
        try:
            for panel in self._panels:
                choice = self._choice(panel)
                for widget in panel.widgets:
                    if isinstance(widget, Picker):
                        widget.selected = choice and choice.name
        finally:
            self._is_spreading = False

    def _follow_picker(self, panel: Panel, change: Any) -> None:
        if not self._is_spreading:
            self.selected = panel.twins(self._picture.program).nodes.get(change.new, change.new)

    # From the browser

    @request
    def _turn_to(self, tab: str) -> None:
        with self._changing():
            panel = tabs.panel_in(tab, self._panels)
            self._idle_tab = tabs.DETAILS if panel else tab
            self._bring(panel)

    @request
    def _tell_panel(self, action: str) -> None:
        """A button with `data-ask` in the tab that is in front."""
        find_request(self._front, action)()

    @request
    def _resize(self, sizes: list[str]) -> None:
        with self._changing():
            if self._measured():
                raise InputError("These are the sizes that were measured, so they cannot change.")
            self._sizing.choose(sizes)
            self._fit_sizes()

    @request
    def _settle(self) -> None:
        """Draw for real inputs: the measured ones, the view's own, or else samples."""
        with self._changing():
            self._use_inputs()
            self._fit_sizes()

    @request
    def _run(self) -> None:
        inputs = self._inputs()
        if any(panel.run(inputs) for panel in list(self._panels)):
            return
        debugger = Debugger(self._picture.program, inputs)
        with contextlib.suppress(ExecutionError):  # Its panel shows the step that failed.
            debugger.finish()
        self.add(debugger)

    @request
    def _profile(self) -> None:
        inputs = self._inputs()
        panel = panel_for(profile(self._picture.program, inputs))
        panel.inputs = inputs
        self.add(panel)

    @request
    def _find_nan(self) -> None:
        finding = find_nan(self._picture.program, self._inputs())
        if finding is None:
            self.remark("No NaN, infinity or overflow spoils the outputs.")
        else:
            self.add(finding)

    def _inputs(self) -> Any:
        """Those of the result in sight, or else the view's own, or else those of any result."""
        sources: list[Any] = [*self._leading(), self._sizing, *reversed(self._panels)]
        return next((each.inputs for each in sources if each.inputs is not None), None)

    def _use_inputs(self) -> None:
        if (inputs := self._inputs()) is None:
            self._sizing.sample()
        elif inputs is self._sizing.inputs:
            self._sizing.return_to_inputs()
        else:
            self._sizing.use(inputs)

    # To the browser

    def _publish(self) -> None:
        if hasattr(self, "_sizing"):
            with self._lock, self._showing_errors(), self.hold_sync():
                super()._publish()
                front = tabs.titles(self._panels)[self._front] if self._front else self._idle_tab
                self._parts = tabs.parts_state(self._panels, front)

    def _controls_state(self) -> dict[str, Any]:
        headings = [panel.heading() for panel in self._leading()]
        if self._painter() is None:
            notes = getattr(self._picture.color, "notes", ())
            headings += [html.note(note, warning=True) for note in notes]
        return super()._controls_state() | {
            "axes": states.axes_state(self._picture),
            "areSizesFixed": self._measured() is not None,
            "hasInputs": self._inputs() is not None,
            "canSample": self._sizing.can_sample,
            "heading": html.join([*headings, self._remarks(self._leading()), self._sizes_note()]),
        }

    def _selection_state(self) -> dict[str, Any]:
        answers = tabs.answers(self._panels, self._choice, self._picture)
        return super()._selection_state() | {"answers": answers}

    def _remarks(self, panels: list[Panel]) -> html.Html:
        remarks = [html.tag("div", self._remark)] if self._remark else []
        if any(self._versions[panel] != self._picture.program.version for panel in panels):
            edited = "The model has been edited since this was measured."
            remarks.append(html.note(edited, warning=True))
        return html.join(remarks)

    def _sizes_note(self) -> html.Html:
        """What the sizes rest on, with the click that makes them surer."""
        sizing, sizes, measured = self._sizing, self._picture.sizes, self._measured()
        unknowns = sizes.report.unknowns if sizes.is_quick and sizes.report else ()
        obstacles = (each for each in unknowns if each.kind is Certainty.UNKNOWN)
        obstacle = min(obstacles, key=lambda each: not each.name, default=None)
        doubt = "Some sizes are unknown, so costs are lower bounds."
        if obstacle:
            doubt = f"{printable(obstacle, 240)} So costs are lower bounds."
        if sizing.is_at_inputs and sizes is sizing.chosen:
            samples = html.note("Shapes and costs are for sample inputs.")
            warning = html.note(doubt, warning=True) if obstacle else ""
            return html.join([samples if sizing.are_samples else "", warning])
        if sizing.inputs is not None and not measured:
            return _offer("These are not the sizes of your inputs.", "Back to the inputs")
        if not unknowns:
            return html.Html()
        if measured and measured.inputs is not None:
            return _offer(doubt, "Settle with its inputs")
        can_sample = sizing.can_sample and not measured
        return _offer(doubt, "Settle with sample inputs") if can_sample else html.Html()

    def _fallback(self) -> dict[str, str]:
        with self._lock, self._showing_errors():
            picture = self.to_svg()
            stills = [panel.still() for panel in dict.fromkeys([*self._leading(), *self._panels])]
            stills += [self._remarks(self._panels), html.image(picture)]
            still = html.card("", html.note(RUN_AGAIN), *stills)
            return {"image/svg+xml": picture, "text/html": still}
        return {}


def _offer(reason: str, action: str) -> html.Html:
    button = html.tag("button", action, class_="wb-button", data_settle=True)
    return html.tag("div", reason, " ", button, class_="wb-warning wb-offer")
