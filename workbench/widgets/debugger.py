"""The debugger's live view: transport controls over the explorer and the tensor inspector."""

import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any

import ipywidgets
import numpy as np
import traitlets
from IPython.core.getipython import get_ipython

from workbench.debug import Debugger
from workbench.debug.explain.derivation import Derivation, can_derive, derive
from workbench.debug.timeline import Operation
from workbench.errors import ExecutionError, InputError, UnknownNameError
from workbench.ir import Graph, Tensor
from workbench.render import html
from workbench.render.debug.card import debugger_html, final_tensors, memory_text, tensors_of
from workbench.runtime.inputs import shapes_of
from workbench.structure import Item, names_in
from workbench.support import printable
from workbench.widgets.base import Widget, request, script, stylesheet
from workbench.widgets.explorer import Explorer
from workbench.widgets.linked import LinkedView
from workbench.widgets.tensors import TensorPanel

_STRIP_POINTS = 400
_SLICE_SECONDS = 0.25  # A long run answers the browser this often, so that it can be paused.
_MOVES = ("step", "back", "step_over", "step_into", "step_out", "finish", "undo")


class DebuggerView(LinkedView):
    """What `Debugger.show` makes. `debugger` is the one that it shows, and moves."""

    def __init__(self, debugger: Debugger, *, height: int = 560) -> None:
        self.debugger, self._timeline = debugger, debugger.timeline
        self._explorer = Explorer(
            self._timeline.subject.program,
            height=height,
            panel=False,
            shapes=shapes_of(self._timeline.subject.feeds),
        )
        self._panel = TensorPanel(height=height)
        self._controls = _Controls(self)
        self._is_acting = self._is_stale = False
        self._quiet_until = 0.0
        panes = ipywidgets.Box([self._explorer, self._panel])
        panes.add_class("wb-debugger-panes")
        super().__init__([self._controls, panes])
        self.add_class("wb-debugger")
        self._link(self._explorer)
        self.observe(self._show_selection, "selected")
        debugger.watch(self._follow)
        self._refresh()

    def remark(self, text: str) -> None:
        """Show a sentence above the controls."""
        self._controls.remark = printable(text)

    def close(self) -> None:
        """Remove the view, and stop following the debugger."""
        if self.comm is not None:
            for part in (self._explorer, self._panel, *self.children):
                part.close()
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle = super()._repr_mimebundle_(**options)
        picture = self._explorer._fallback()
        still = str(debugger_html(self.debugger)) + picture.get("image/svg+xml", "")
        return {**bundle, **picture, "text/html": still}

    def __repr__(self) -> str:
        return f"<DebuggerView of {self.debugger!r}>"

    # Keeping up with the debugger

    @contextlib.contextmanager
    def _acting(self) -> Iterator[Debugger]:
        """Do what the browser asks, then show the result once."""
        with self._timeline.lock:
            self._is_acting = True
            try:
                with contextlib.suppress(ExecutionError):  # The inspector shows it at its node.
                    yield self.debugger
            finally:
                self._is_acting = False
                self._refresh()

    def _follow(self) -> None:
        """A loop of steps in a cell spends at most a fifth of its time on drawing."""
        if self._is_acting or self.comm is None:
            return
        shell = get_ipython()
        if shell is None or time.monotonic() >= self._quiet_until:
            self._refresh()
        elif not self._is_stale:
            self._is_stale = True
            shell.events.register("post_execute", self._catch_up)

    def _catch_up(self) -> None:
        if (shell := get_ipython()) is not None:
            shell.events.unregister("post_execute", self._catch_up)
        self._is_stale = False
        self._refresh()

    def _refresh(self) -> None:
        started = time.monotonic()
        with self._timeline.lock, self._controls._showing_errors():
            self._controls.state = self._state()
            self._mark_graph()
            self._inspect(self._timeline.position)
        now = time.monotonic()
        self._quiet_until = now + 4 * (now - started)

    def _state(self) -> dict[str, Any]:
        debugger, timeline = self.debugger, self._timeline
        frames, journal = timeline.execution.frames, timeline.journal
        ahead = sum(len(frame.plan.steps) - frame.position for frame in frames)
        extent = max(len(journal.entries), debugger.position + ahead)
        live = np.array(journal.live_bytes)
        starts = np.unique(np.linspace(0, len(live) - 1, _STRIP_POINTS).astype(int))
        return {
            "position": debugger.position,
            "length": debugger.length,
            "extent": extent if debugger.length is None else debugger.length,
            "isDone": debugger.done,
            "skips": debugger.skip_shape_arithmetic,
            "layer": printable(debugger.layer or "", 60),
            "memory": memory_text(timeline),
            "strip": list(
                zip(starts.tolist(), np.maximum.reduceat(live, starts).tolist(), strict=True)
            ),
            "checkpoints": [item.position for item in debugger.checkpoints if not item.evicted],
            "breakpoints": [printable(name, 60) for name in debugger.breakpoints],
            "assigned": [printable(name, 60) for _, name in debugger.assignments[-8:]],
        }

    def _mark_graph(self) -> None:
        execution = self._timeline.execution
        entries = self._timeline.journal.entries[: execution.position]
        frames, step = execution.frames, execution.next_step
        ahead = {item.node for frame in frames for item in frame.plan.steps[frame.position :]}
        self._explorer.mark(
            current=step.node if step else None,
            done={entry.step.node for entry in entries} - ahead,
            live=[v.producer for frame in frames for v in frame.values if v and v.producer],
            breakpoints=self.debugger.breakpoint_nodes,
        )

    def _inspect(self, position: int) -> None:
        """Show the step at a position. The next one is tried, so that its outputs can be seen."""
        timeline = self._timeline
        backend, is_next = timeline.subject.backend, position == timeline.position
        if is_next and self.debugger.done:
            heading = html.tag("div", html.tag("b", "The run has ended"))
            self._panel.inspect(final_tensors(timeline), heading=heading, backend=backend)
            return
        operation = timeline.operation(position)
        status = f"Ran at step {position:,}"
        if is_next:
            status = "Breakpoint" if self.debugger.at_breakpoint else "Next"
        self._panel.inspect(
            tensors_of(operation),
            heading=_heading(operation, status),
            backend=backend,
            explain=functools.partial(self._explain, operation) if can_derive(operation) else None,
        )

    def _explain(
        self, operation: Operation, index: tuple[int, ...]
    ) -> tuple[Derivation, list[int | None]]:
        results, backend = operation.step.node.results, self._timeline.subject.backend
        cards = iter(range(len(results), len(tensors_of(operation))))
        positions = [next(cards, None) if value else None for value in operation.step.inputs]
        return derive(operation, results[0], index, backend), positions

    def _show_selection(self, change: Any) -> None:
        """A click on a node that has run shows its tensors, without moving."""
        timeline, position = self._timeline, None
        with timeline.lock, self._controls._showing_errors():
            self._controls.selected = printable(change.new or "", 200)
            node, step = (
                timeline.subject.program.nodes_by_label().get(change.new),
                timeline.next_step,
            )
            if node and node.results and (step is None or node is not step.node):
                position = timeline.journal.birth(node.results[0], timeline.position)
            self._inspect(timeline.position if position is None else position)

    def _selected_place(self) -> Item:
        """The explorer's selection, or else the next node. A label may also name an operator."""
        name, step = self._explorer.selected, self._timeline.next_step
        if name is None:
            if step is None:
                raise InputError("Click a node or a layer in the graph first.")
            return step.node
        return names_in(self._timeline.subject.program).one(name)


class _Controls(Widget):
    """The buttons, the slider and the strip of live memory."""

    _esm, _css = script("debugger.js"), stylesheet("debugger.css")

    state = traitlets.Dict().tag(sync=True)
    selected = traitlets.Unicode().tag(sync=True)
    remark = traitlets.Unicode().tag(sync=True)

    def __init__(self, view: DebuggerView) -> None:
        super().__init__()
        self._view = view

    @request
    def _move(self, name: str, count: int = 1) -> None:
        if name not in _MOVES:
            raise InputError(f"The debugger has no move {name!r}.")
        with self._view._acting() as debugger:
            for _ in range(count):
                getattr(debugger, name)()

    @request
    def _goto(self, position: int) -> None:
        with self._view._acting() as debugger:
            try:
                debugger.goto(position)
            except InputError:  # Until a loop has ended, the slider's length is an estimate.
                debugger.goto(debugger.length or 0)

    @request
    def _advance(self, is_playing: bool) -> bool:
        """Take one step, or else run for a moment. False when there is a reason to stop."""
        deadline = time.monotonic() + (0 if is_playing else _SLICE_SECONDS)

        def has_paused(debugger: Debugger) -> bool:
            step = debugger.timeline.next_step
            return time.monotonic() >= deadline and not (
                step and step.node in debugger.skipped_nodes()
            )

        with self._view._acting() as debugger:
            debugger.run_until(has_paused)
            return not (debugger.done or debugger.at_breakpoint)
        return False  # A node failed.

    @request
    def _run_to_selection(self) -> None:
        with self._view._acting() as debugger:
            debugger.run_to(self._view._selected_place())

    @request
    def _toggle_breakpoint(self) -> None:
        with self._view._acting() as debugger:
            place = self._view._selected_place()
            try:
                debugger.remove_breakpoint(place)
            except UnknownNameError:
                debugger.add_breakpoint(place)

    @request
    def _remove_breakpoint(self, number: int) -> None:
        with self._view._acting() as debugger:
            for name in debugger.breakpoints[number : number + 1]:
                debugger.remove_breakpoint(name)

    @request
    def _skip(self, skips: bool) -> None:
        with self._view._acting() as debugger:
            debugger.skip_shape_arithmetic = skips


def _heading(operation: Operation, status: str) -> html.Html:
    node = operation.step.node
    settings = [
        f"{name}={list(item) if isinstance(item, tuple) else item}"
        for name in node.attributes
        if not isinstance(item := operation.attributes.get(name), Graph | Tensor | None)
    ]
    title = html.tag("span", status, class_="wb-status", data_status=status)
    return html.join(
        [
            html.tag("div", title, html.tag("b", node.op_type), " ", html.code(operation.path, 70)),
            html.note(html.escape(", ".join(settings), 160)) if settings else "",
            html.note(operation.failure, warning=True) if operation.failure else "",
        ]
    )
