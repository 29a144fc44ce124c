"""The debugger's buttons, its slider and its strip of live memory."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import traitlets

from workbench.debug import Debugger
from workbench.errors import InputError, UnknownNameError
from workbench.render.debug.card import memory_text, place_text
from workbench.structure import Item
from workbench.support import printable
from workbench.widgets.base import Widget, request, script, stylesheet
from workbench.widgets.panels.base import Choice

_STRIP_POINTS = 400
_SLICE_SECONDS = 0.25  # A long run answers the browser this often, so that it can be paused.
_MOVES = ("step", "back", "step_over", "step_into", "step_out", "finish", "undo")


def _extent(debugger: Debugger) -> int:
    """The slider's length. Its estimate grows more slowly than the run, so the thumb moves on."""
    if debugger.length is not None:
        return debugger.length
    timeline = debugger.timeline
    once = sum(len(plan.steps) for plan in timeline.execution.frames[0].plan.walk())
    return max(once, len(timeline.journal.entries) + max(once // 10, 4))


class Transport(Widget):
    _esm, _css = script("transport.js"), stylesheet("transport.css")

    state = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        acting: Callable[[], AbstractContextManager[Debugger]],
        selected_place: Callable[[], Item],
    ) -> None:
        super().__init__()
        self._acting, self._selected_place = acting, selected_place

    def show(self, debugger: Debugger, choice: Choice | None) -> None:
        timeline = debugger.timeline
        live = np.array(timeline.journal.live_bytes)
        starts = np.unique(np.linspace(0, len(live) - 1, _STRIP_POINTS).astype(int))
        peaks = np.maximum.reduceat(live, starts)
        self.state = {
            "position": debugger.position,
            "length": debugger.length,
            "extent": _extent(debugger),
            "isDone": debugger.done,
            "hasFailed": timeline.failure is not None,
            "skips": debugger.skip_shape_arithmetic,
            "place": printable(place_text(debugger), 70),
            "selected": printable(choice.group or choice.name, 200) if choice else "",
            "memory": memory_text(timeline),
            "strip": list(zip(starts.tolist(), peaks.tolist(), strict=True)),
            "checkpoints": [item.position for item in debugger.checkpoints if not item.evicted],
            "breakpoints": [printable(name, 60) for name in debugger.breakpoints],
            "assigned": [printable(name, 60) for _, name in debugger.assignments[-8:]],
        }

    @request
    def _move(self, name: str, count: int = 1) -> None:
        if name not in _MOVES:
            raise InputError(f"The debugger has no move {name!r}.")
        with self._acting() as debugger:
            for _ in range(count):
                getattr(debugger, name)()

    @request
    def _goto(self, position: int) -> None:
        with self._acting() as debugger:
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

        with self._acting() as debugger:
            debugger.run_until(has_paused)
            return not (debugger.done or debugger.at_breakpoint)
        return False  # A node failed.

    @request
    def _run_to_selection(self) -> None:
        with self._acting() as debugger:
            debugger.run_to(self._selected_place())

    @request
    def _toggle_breakpoint(self) -> None:
        with self._acting() as debugger:
            place = self._selected_place()
            try:
                debugger.remove_breakpoint(place)
            except UnknownNameError:
                debugger.add_breakpoint(place)

    @request
    def _remove_breakpoint(self, number: int) -> None:
        with self._acting() as debugger:
            for name in debugger.breakpoints[number : number + 1]:
                debugger.remove_breakpoint(name)

    @request
    def _skip(self, skips: bool) -> None:
        with self._acting() as debugger:
            debugger.skip_shape_arithmetic = skips
