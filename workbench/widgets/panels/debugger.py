"""A debugger in the view: its progress on the graph, its controls and its tensors."""

import contextlib
import functools
import time
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

from IPython.core.getipython import get_ipython

from workbench.debug import Debugger, Finding
from workbench.debug.explain.derivation import Derivation, can_derive, derive
from workbench.debug.timeline import Operation
from workbench.errors import ExecutionError, InputError
from workbench.ir import Node, arrays_in
from workbench.render import html
from workbench.render.debug import sights
from workbench.render.debug.card import Tensors, debugger_html, tensors_of
from workbench.runtime.inputs import shapes_of
from workbench.structure import Item, names_in
from workbench.structure.selection import Names
from workbench.widgets.base import request
from workbench.widgets.panels.base import Choice, Panel
from workbench.widgets.panels.transport import Transport
from workbench.widgets.tensors import TensorPanel

_LIGHT_BYTES = 1 << 23  # Tensors up to this stay in sight when their debugger is let go.


class DebuggerPanel(Panel):
    """It shows what is selected, and after each move the next step.

    A notebook keeps every widget that it has ever shown. So only the panel that was used last
    keeps its debugger alive, and any other makes its own again if nobody else has kept it.
    """

    title = "Values"
    _in_use: ClassVar[list[Debugger]] = []

    def __init__(self, debugger: Debugger, finding: Finding | None = None) -> None:
        subject = debugger.timeline.subject
        super().__init__(finding, subject.program)
        self.identity, self._backend = DebuggerPanel, subject.backend
        self.inputs = {value.name: data for value, data in subject.feeds.items() if value}
        self.shapes = shapes_of(self.inputs)
        self.below = self.transport = Transport(self._acting, self._selected_place)
        self.inspector = TensorPanel()
        self.inside = [self.inspector]
        self._choice: Choice | None = None  # what is inspected, in place of the next step
        self._place: object = None  # where the debugger was when it was last shown
        self._is_in_front = self._is_acting = self._is_stale = self._is_heavy = False
        self._quiet_until = 0.0
        self._adopt(debugger)

    @classmethod
    def of_finding(cls, finding: Finding) -> Self:
        return cls(finding.debug(), finding)

    @property
    def debugger(self) -> Debugger:
        """The one that it shows, and moves."""
        debugger = self._held() or self._adopt(self._bookmark.open())
        self._in_use[:] = [debugger]
        return debugger

    def inspect(self, tensors: Tensors, operation: Operation | None, **options: Any) -> None:
        """Fill the inspector. `operation` is the step that the tensors belong to, if they do."""
        arrays = arrays_in([data for _, _, data in tensors])
        self._is_heavy = sum(array.nbytes for array in arrays) > _LIGHT_BYTES
        self.inspector.inspect(tensors, backend=self._backend, **options)

    def heading(self) -> html.Html:
        return html.tag("div", self.result, class_="wb-cause") if self.result else html.Html()

    def show(self, choice: Choice | None) -> None:
        self._choice, self._is_in_front = choice, True
        self._place = self.debugger.position
        self._refresh()

    def hide(self) -> None:
        self._is_in_front = False
        self.view.mark()

    def still(self) -> html.Html:
        cause = html.note(self.result, warning=True) if self.result else ""
        return html.join([cause, debugger_html(self.debugger, hint="")])

    def close(self) -> None:
        self._is_in_front = False
        self._on_release.detach()
        super().close()

    def _selected_place(self) -> Item:
        """What the view has selected, or else the next node. A label may also name an operator."""
        timeline, choice = self.debugger.timeline, self.view._choice(self)
        if choice is not None:
            is_unnamed = choice.group not in ("", choice.name) and choice.nodes
            return self._nodes_in(choice)[0] if is_unnamed else self._names.one(choice.name)
        if timeline.next_step is None:
            raise InputError("Click a node or a layer in the graph first.")
        return timeline.next_step.node

    @contextlib.contextmanager
    def _acting(self) -> Iterator[Debugger]:
        """Do what the browser asks, then show the result once."""
        debugger = self.debugger
        with self.view._lock, debugger.timeline.lock:
            self._is_acting = True
            try:
                with contextlib.suppress(ExecutionError):  # The inspector shows it at its node.
                    yield debugger
            finally:
                self._is_acting = False
                self._refresh()

    @request
    def _run_through(self) -> None:
        """Run until all that is selected has run, and go on showing it."""
        with self._acting() as debugger:
            if self._choice and (nodes := self._nodes_in(self._choice)):
                debugger.run_through(nodes)
                self._place = debugger.position

    @request
    def _wake(self) -> None:
        self._refresh()

    # Holding the debugger

    def _adopt(self, debugger: Debugger) -> Debugger:
        self._held, self._bookmark = weakref.ref(debugger), debugger.bookmark()
        self._on_release = weakref.finalize(debugger, self._let_go)
        self._on_release.atexit = False
        self._in_use[:] = [debugger]
        debugger.watch(self._follow)
        return debugger

    def _let_go(self) -> None:
        if self._is_heavy:
            button = html.tag("button", "Show them again", class_="wb-button", data_ask="wake")
            words = html.note("These tensors were let go when another debugger was shown.")
            self.inspect([], None, heading=html.join([words, button]))

    # Keeping up with it

    def _follow(self) -> None:
        """A loop of steps in a cell spends at most a fifth of its time on drawing."""
        if (debugger := self._held()) is not None:
            self._bookmark = debugger.bookmark()
        if self._is_acting or not self._is_in_front:
            return
        shell = get_ipython()
        is_due = shell is None or time.monotonic() >= self._quiet_until
        # A move holds the timeline's lock, for which a click on another thread may be waiting.
        if is_due and self.view._lock.acquire(blocking=False):
            try:
                self._refresh()
            finally:
                self.view._lock.release()
        elif shell is not None and not self._is_stale:
            self._is_stale = True
            shell.events.register("post_execute", self._catch_up)

    def _catch_up(self) -> None:
        if (shell := get_ipython()) is not None:
            shell.events.unregister("post_execute", self._catch_up)
        self._is_stale = False
        self._refresh()

    def _refresh(self) -> None:
        if not self._is_in_front:
            return
        started, debugger = time.monotonic(), self.debugger
        with self.view._lock, debugger.timeline.lock, self.view._showing_errors():
            if self._place != debugger.position:
                self._choice, self._place = None, debugger.position
                self._leave_selection(debugger)
            self.transport.show(debugger, self.view._choice(self))
            self._mark_graph(debugger)
            self._inspect(debugger)
        now = time.monotonic()
        self._quiet_until = now + 4 * (now - started)

    def _leave_selection(self, debugger: Debugger) -> None:
        """After a move elsewhere, the other tabs must not go on about the old node."""
        choice, timeline = self.view._choice(self), debugger.timeline
        label = timeline.next_step and timeline.subject.program.labels()[timeline.next_step.node]
        if choice is not None and label not in choice.nodes:
            self.view.selected = None

    def _mark_graph(self, debugger: Debugger) -> None:
        timeline, execution = debugger.timeline, debugger.timeline.execution
        labels = timeline.subject.program.labels()
        twins = self.twins(self.view._picture.program).nodes

        def shown(nodes: Iterable[Node | None]) -> list[Node]:
            return [twins[labels[node]] for node in nodes if node and labels[node] in twins]

        frames, step = execution.frames, execution.next_step
        ahead = {item.node for frame in frames for item in frame.plan.steps[frame.position :]}
        done = {entry.step.node for entry in timeline.journal.entries[: execution.position]}
        self.view.mark(
            current=next(iter(shown([step.node] if step else [])), None),
            done=set(shown(done - ahead)),
            live=shown(value.producer for frame in frames for value in frame.values if value),
            breakpoints=shown(debugger.breakpoint_nodes),
            follow=self._choice is None,
        )

    def _inspect(self, debugger: Debugger) -> None:
        choice = self._choice
        if choice is None:
            sight = sights.of_next_step(debugger)
        elif choice.group:
            sight = sights.of_group(debugger, choice.group, self._nodes_in(choice))
        elif node := debugger.timeline.subject.program.nodes_by_label().get(choice.name):
            sight = sights.of_node(debugger, node)
        else:
            sight = sights.of_value(debugger, choice.name)
        operation, explain = sight.operation, None
        if operation and can_derive(operation) and sight.tensors[0][0] == "output":
            explain = functools.partial(self._explain, operation)
        self.inspect(sight.tensors, operation, heading=sight.heading, explain=explain)

    def _explain(
        self, operation: Operation, index: tuple[int, ...]
    ) -> tuple[Derivation, list[int | None]]:
        results = operation.step.node.results
        cards = iter(range(len(results), len(tensors_of(operation))))
        positions = [next(cards, None) if value else None for value in operation.step.inputs]
        return derive(operation, results[0], index, self._backend), positions

    def _nodes_in(self, choice: Choice) -> list[Node]:
        """In running order."""
        names, chosen = self._names, set(choice.nodes)
        return [node for node in names.in_running_order if names.labels[node] in chosen]

    @property
    def _names(self) -> Names:
        return names_in(self.debugger.timeline.subject.program)
