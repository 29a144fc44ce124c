"""Moving through a run: by steps, by layers and frames, and to targets and breakpoints."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self
from weakref import WeakMethod

import numpy as np

from workbench.debug.targets import Target, end_of_layer, find_target, layers_around
from workbench.debug.timeline import Timeline
from workbench.debug.values import NotComputedError
from workbench.errors import InputError, unknown_name
from workbench.ir import Node
from workbench.structure import Layer, Name, shape_arithmetic


class Stepper:
    """The half of `Debugger` that moves.

    `resume`, `run_to`, `run_until`, `step_over` and `step_out` also stop at breakpoints. When a
    node fails, its `ExecutionError` is raised and that node is `next_node`.
    """

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._subject = timeline.subject
        self._skips = False
        self._breakpoints: dict[str, tuple[Target, Callable[[Any], Any] | None]] = {}
        self._arrival: tuple[int, Target] | None = None  # what the last stop was for
        self._entered: Collection[Layer] | None = None  # None: those of the last node
        self._watchers: list[WeakMethod[Callable[[], None]]] = []

    # Where the run is

    @property
    def position(self) -> int:
        """The number of steps taken."""
        return self.timeline.position

    @property
    def length(self) -> int | None:
        """The number of steps in all. With control flow, None until the end has been reached."""
        return self.timeline.length

    @property
    def done(self) -> bool:
        return self.timeline.next_step is None

    @property
    def next_node(self) -> Node | None:
        """The node that `step` will run, or None at the end."""
        step = self.timeline.next_step
        return self._subject.original(step.node) if step else None

    @property
    def last_node(self) -> Node | None:
        """The node that ran last, or None at the start."""
        if not self.position:
            return None
        return self._subject.original(self.timeline.journal.entries[self.position - 1].step.node)

    @property
    def path(self) -> str:
        """The next step with the frames around it, such as 'loop[3]/add'. Empty at the end."""
        return self.timeline.execution.path

    @property
    def layer(self) -> str | None:
        """The layer that `step_out` would leave, or None outside any."""
        inside, _ = self._layers()
        return inside[-1].path if inside else None

    @property
    def skip_shape_arithmetic(self) -> bool:
        """Set it to pass over constants and the nodes that only compute sizes.

        They still run and still count in `position`. Only a target or `goto` stops at one.
        """
        return self._skips

    @skip_shape_arithmetic.setter
    def skip_shape_arithmetic(self, skips: bool) -> None:
        self._skips = bool(skips)
        self._announce()

    # By steps

    def step(self, count: int = 1) -> None:
        """Run the next node, or `count` of them. A loop or a function is entered."""
        timeline, count = self.timeline, _whole(count, "count")
        with self._moving():
            while count and timeline.next_step is not None:
                timeline.step()
                count -= 1
                if self._skips:
                    self._pass_skipped()

    def back(self, count: int = 1) -> None:
        """Undo a step, or `count` of them, as far as the start."""
        entries, skipped, position = (
            self.timeline.journal.entries,
            self.skipped_nodes(),
            self.position,
        )
        for _ in range(min(_whole(count, "count"), position)):
            position = max(position - 1, 0)
            while position and entries[position].step.node in skipped:
                position -= 1
        self.goto(position)

    def goto(self, position: int) -> None:
        """Go to where `position` steps have been taken, forwards or backwards."""
        position, before = _whole(position, "position"), self.position
        with self._moving():
            if self.length is None or position <= self.length:
                self.timeline.seek(position)
            if self.position != position:
                self.timeline.seek(before)
                raise InputError(f"The run has {self.length} steps, so it has no step {position}.")

    # By layers and frames

    def step_over(self) -> None:
        """Run the whole of the layer, loop or function that the next node begins."""
        inside, ahead = self._layers()
        with self._moving(inside):
            self._leave(ahead[0] if ahead else None, self.timeline.execution.depth)

    def step_into(self) -> None:
        """Enter the loop, function or layer that comes next. Entering a layer runs nothing."""
        inside, ahead = self._layers()
        if ahead:
            self._entered = [*inside, ahead[0]]
            self._announce()
        else:
            self.step()

    def step_out(self) -> None:
        """Run the rest of the current layer, or else of the loop, the function or the model."""
        inside, _ = self._layers()
        depth = self.timeline.execution.depth
        with self._moving(inside[:-1] if inside else None):
            if inside or depth:
                self._leave(inside[-1] if inside else None, depth if inside else depth - 1)
            else:
                self._run(lambda: False)

    # To targets

    def run_to(self, place: Name) -> None:
        """Stop just before a node, a layer, an operator type or a path such as 'loop[3]/add'.

            dbg.run_to("/encoder/layer.3")
            dbg.run_to("Softmax")      # again for the next one

        A value's name stands for its node. A node or layer that will not run again is gone back to.
        """
        target, before = find_target(self._subject, place, self.skipped_nodes()), self.position
        must_move = not self._is_at(target) or self._arrival == (before, target)
        with self._moving():
            may_come = target.may_come(self.timeline.execution)
            if must_move and not (may_come and self._run(lambda: self._is_at(target))):
                self._return_to(target, before)
            if self._is_at(target):
                self._arrive(target)

    def run_until(self, predicate: Callable[[Self], Any]) -> bool:
        """Step until `predicate(dbg)` is true, and return whether it became so.

            dbg.run_until(lambda dbg: dbg["total"].max() > 100)

        It is asked after each step. Reading a value that is not computed yet counts as false.
        """
        _require_callable(predicate)
        answers = [False]

        def holds() -> bool:
            answers[0] = self._asks(predicate)
            return answers[0]

        with self._moving():
            self._run(holds)
        return answers[0]

    def resume(self) -> None:
        """Run to the next breakpoint, or to the end."""
        is_fresh = self.position == 0 and not self.at_breakpoint  # The first node may have one.
        with self._moving():
            if not (is_fresh and self._hits_breakpoint()):
                self._run(lambda: False)

    @property
    def breakpoints(self) -> list[str]:
        return list(self._breakpoints)

    @property
    def at_breakpoint(self) -> bool:
        """Whether the last move ended at a breakpoint."""
        reached = self._arrival and self._arrival[1]
        return any(target == reached for target, _ in self._breakpoints.values())

    def add_breakpoint(self, place: Name, when: Callable[[Self], Any] | None = None) -> None:
        """Stop before any place that `run_to` takes; with `when`, only if `when(dbg)` is true.

        dbg.add_breakpoint("add", when=lambda dbg: dbg["i"] == 3)
        dbg.resume()
        """
        if when is not None:
            _require_callable(when)
        target = find_target(self._subject, place, self.skipped_nodes())
        self._breakpoints[target.name] = target, when
        self._announce()

    def remove_breakpoint(self, place: Name) -> None:
        is_listed = isinstance(place, str) and place in self._breakpoints
        name = str(place) if is_listed else find_target(self._subject, place, ()).name
        if self._breakpoints.pop(name, None) is None:
            raise unknown_name("breakpoint", name, self._breakpoints)
        self._announce()

    # For views, which also read `timeline`

    @property
    def breakpoint_nodes(self) -> list[Node]:
        return [node for target, _ in self._breakpoints.values() for node in target.nodes]

    def watch(self, moved: Callable[[], None]) -> None:
        """Call a bound method after every move, for as long as its object lives."""
        self._watchers.append(WeakMethod(moved))

    def may_run(self, nodes: Collection[Node]) -> bool:
        """Whether any path through the rest of the run leads to one of the timeline's nodes."""
        return Target("", frozenset(nodes)).may_come(self.timeline.execution)

    def run_through(self, nodes: Sequence[Node]) -> None:
        """Run until the last of the timeline's `nodes` that can run has, or to a breakpoint."""
        journal, minor = self.timeline.journal, shape_arithmetic(self._subject.program)
        rest = [node for node in nodes if node not in minor] or nodes
        outermost = [node for node in rest if node.graph is rest[0].graph]

        def has_run() -> bool:
            entry = journal.entries[self.position - 1]
            if entry.step.control is None or entry.entered:
                return entry.step.node is outermost[-1] and not entry.entered
            return entry.step.node is outermost[-1] or not self.may_run(rest)

        with self._moving():
            self._run(has_run)

    def skipped_nodes(self) -> Collection[Node]:
        return shape_arithmetic(self._subject.program) if self._skips else ()

    # Internals
    def _moving(self, entered: Collection[Layer] | None = None) -> _Move:
        return _Move(self, entered)

    def _announce(self) -> None:
        for reference in self._watchers:
            if watcher := reference():
                watcher()

    def _arrive(self, target: Target) -> None:
        """Stand right before the target, so that `step_over` runs just that."""
        self._arrival = self.position, target
        self._entered = around = [layer for group in self._layers() for layer in group]
        if target.layer is not None:
            self._entered = around[: around.index(target.layer) if target.layer in around else 0]

    def _layers(self) -> tuple[list[Layer], list[Layer]]:
        """The layers around the next node: those that have been entered, and those still ahead."""
        step, program = self.timeline.next_step, self._subject.program
        if step is None:
            return [], []
        around, entered = layers_around(program, step.node), self._entered
        if entered is None:
            frame = self.timeline.execution.frames[self.timeline.execution.depth]
            has_begun = frame is not self.timeline.execution.frames[-1]
            minor, earlier = shape_arithmetic(program), reversed(range(frame.position + has_begun))
            nodes = (frame.plan.steps[index].node for index in earlier)
            last = next((node for node in nodes if node not in minor), None)
            entered = layers_around(program, last) if last else []
        count = sum(layer in entered for layer in around)
        return around[:count], around[count:]

    def _pass_skipped(self) -> None:
        skipped = self.skipped_nodes()
        while (step := self.timeline.next_step) and step.node in skipped:
            self.timeline.step()

    def _is_at(self, target: Target) -> bool:
        """A Loop, an If or a call is reached when it begins, not when a frame comes back to it."""
        step = self.timeline.next_step
        if step is None or not target.matches(step, self.timeline.scope):
            return False
        return not self.timeline.execution.frames[-1].finished

    def _asks(self, predicate: Callable[[Self], Any]) -> bool:
        try:
            return bool(predicate(self))
        except NotComputedError:
            return False

    def _run(self, has_arrived: Callable[[], bool]) -> bool:
        """Step until `has_arrived` or a breakpoint. False if the end came first."""
        while not self.done:
            self.timeline.step()
            is_there = has_arrived()
            if self._hits_breakpoint() or is_there:
                return True
        return False

    def _hits_breakpoint(self) -> bool:
        for target, when in self._breakpoints.values():
            if self._is_at(target) and (when is None or self._asks(when)):
                self._arrive(target)
                return True
        return False

    def _leave(self, layer: Layer | None, depth: int) -> None:
        """Run until the frame at `depth` is past its current node, or past all of `layer`."""
        if self.done:
            return
        frame, skipped = self.timeline.execution.frames[depth], self.skipped_nodes()
        end = end_of_layer(self._subject.program, layer, frame) if layer else frame.position + 1
        has_left = False

        def has_arrived() -> bool:
            nonlocal has_left
            execution = self.timeline.execution
            has_left = has_left or execution.frames[depth].position >= end
            return has_left and (not execution.next_step or execution.next_step.node not in skipped)

        self._run(has_arrived)

    def _return_to(self, target: Target, before: int) -> None:
        """Go to the last time that the target was reached, up to position `before`."""
        journal = self.timeline.journal
        for position in (
            () if target.is_kind else reversed(range(min(before + 1, len(journal.entries))))
        ):
            step, scope = journal.entries[position].step, journal.scopes[position]
            if target.matches(step, scope) and not journal.resumes(position):
                self.timeline.seek(position)
                return
        self.timeline.seek(before)
        if target.is_kind:
            raise InputError(f"No {target.name} node runs after step {before}. Try goto(0) first.")
        raise InputError(f"{target.name!r} never runs with these inputs.")

    def _run_to_end(self) -> None:
        with self._moving():
            self.timeline.seek(sys.maxsize)


class _Move:
    """Keeps other threads out, and tells the views afterwards. A generator would cost more."""

    def __init__(self, stepper: Stepper, entered: Collection[Layer] | None) -> None:
        self._stepper, self._entered = stepper, entered

    def __enter__(self) -> None:
        self._stepper.timeline.lock.acquire()
        self._stepper._arrival, self._stepper._entered = None, self._entered

    def __exit__(self, *_: object) -> None:
        try:
            self._stepper._announce()
        finally:
            self._stepper.timeline.lock.release()


def _whole(number: Any, role: str) -> int:
    if not isinstance(number, (int, np.integer)) or number < 0:
        hint = " run_to() takes a name." if isinstance(number, str) else ""
        raise InputError(f"The {role} must be a whole number from 0 up, not {number!r}.{hint}")
    return int(number)


def _require_callable(predicate: Any) -> None:
    if not callable(predicate):
        raise InputError(
            f"Expected a function of the debugger, such as lambda dbg: dbg.position > 9, "
            f"but got {predicate!r}."
        )
