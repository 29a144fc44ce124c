"""The debugger: a run that can be stepped both ways, read anywhere and altered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from workbench import hooks
from workbench.backends import Backend
from workbench.debug.checkpoints import Checkpoint
from workbench.debug.explain.derivation import Derivation, checked_index, derive
from workbench.debug.stepper import Stepper
from workbench.debug.subject import Subject, private_copy
from workbench.debug.timeline import Assignment, Timeline
from workbench.debug.values import find_instance, make_assignment, read_instance
from workbench.errors import InputError, KernelError, UnknownNameError, listing, warn
from workbench.ir import Program, Value, map_arrays
from workbench.ir.types import format_shape
from workbench.ops.machinery import Array
from workbench.runtime.handover import hand_over
from workbench.runtime.inputs import Inputs
from workbench.support import format_element, parse_bytes

_BOOKMARKED = ("_subject", "_undo", "_breakpoints", "_skips", "_arrival", "_entered")


class Debugger(Stepper):
    """Step forwards and backwards through a run. `Model.debug` makes one.

        dbg = model.debug(x, memory="1GB")
        dbg.run_to("/encoder/layer.3")
        dbg.step(); dbg.back()
        dbg["any/value"]               # any value computed so far
        dbg["any/value"] = 0           # changes what follows; dbg.undo() takes it back
        dbg.show()

    It works on copies of the graph and the inputs, so later changes to those do not reach it.
    """

    def __init__(
        self,
        program: Program,
        inputs: Inputs = None,
        *,
        memory: int | str = "1GB",
        backend: str | Backend = "numpy",
        seed: int = 0,
    ) -> None:
        budget = parse_bytes(memory)
        self._open(Subject(program, inputs, backend, seed), budget)

    @classmethod
    def _of(cls, subject: Subject, memory: int | str) -> Self:
        debugger = cls.__new__(cls)
        debugger._open(subject, parse_bytes(memory))
        return debugger

    def _open(self, subject: Subject, budget: int) -> None:
        super().__init__(Timeline(subject, budget))
        self._undo: list[tuple[Assignment, ...]] = []  # the assignments before each new one

    def finish(self, *, on_device: bool = False) -> dict[str, Any]:
        """Run to the end, past any breakpoint, and return what `Model.run` returns."""
        self._run_to_end()
        return hand_over(self.timeline.execution, on_device=on_device, shared=True)

    def restart(self) -> None:
        """Go to the start and drop all assignments. `goto(0)` keeps them."""
        with self._moving():
            if self._undo:
                self._undo.clear()
                self.timeline.reassign((), 0)
            self.timeline.seek(0)

    # Values

    def read(self, name: str | Value, *, on_device: bool = False) -> Any:
        """A copy of any value computed so far, as `dbg[name]` gives, or of an input or a weight.

        In a loop it is the latest, unless a path says otherwise: 'loop[3]/total'. `on_device`
        leaves the copy on the GPU.
        """
        backend = self._subject.backend

        def copied(array: Array) -> Array:
            moved = backend.upload(array) if on_device else backend.download(array)
            is_new = moved is not array and not on_device  # A device caches what it uploads.
            return moved if is_new else private_copy(backend, moved)

        with self.timeline.lock:
            data = read_instance(self.timeline, find_instance(self.timeline, name))
        try:
            with backend.running():
                return map_arrays(copied, data)
        except KernelError as error:
            raise InputError(f"A copy of {name!r} {error}.") from None

    def __getitem__(self, name: str | Value) -> Any:
        return self.read(name)

    def __contains__(self, name: str | Value) -> bool:
        try:
            find_instance(self.timeline, name)
        except UnknownNameError:
            return False
        return True

    __iter__ = None  # Python would otherwise try dbg[0], dbg[1] and so on.

    def __setitem__(self, name: str | Value, data: Any) -> None:
        """Replace a value, an input or a weight for the steps that follow. A number fills it."""
        with self._moving(self._entered):
            new, old = make_assignment(self.timeline, name, data), self.timeline.assignments
            if later := [item.value.name for item in old if item.position > new.position]:
                warn(f"This drops later assignments, to {listing(later)}. undo() restores them.")
            self._undo.append(old)
            earlier = (item for item in old if item.position <= new.position)
            self.timeline.reassign((*earlier, new), new.position)

    def undo(self) -> None:
        """Take back the last assignment, and stay at the same position."""
        if not self._undo:
            raise InputError("There is no assignment to undo. back() undoes a step.")
        position, changed_from = self.position, self.timeline.assignments[-1].position
        with self._moving(self._entered):
            self.timeline.reassign(self._undo.pop(), changed_from)
            self.timeline.seek(position)

    @property
    def assignments(self) -> list[tuple[int, str]]:
        """The position and the name of each assignment in force."""
        return [(item.position, item.value.name) for item in self.timeline.assignments]

    @property
    def live(self) -> list[str]:
        """The inputs and results that are in memory because the run still needs them."""
        frames = self.timeline.execution.frames
        return list(dict.fromkeys(v.name for frame in frames for v in frame.values if v))

    def explain(self, name: str | Value, index: Sequence[int] | int = ()) -> Derivation:
        """How one element of a computed value came about: its inputs, and the sum worked out.

            print(dbg.explain("y", (0, 1)))      # y[0,1] = 1 × 5 + 2 × 7 = 19

        It knows elementwise operators, MatMul, Gemm, Conv, pooling, Softmax and reductions.
        """
        value, birth = find_instance(self.timeline, name)
        if birth is None or value.producer is None:
            raise InputError(f"No node computes {value.name!r}, so there is nothing to explain.")
        with self.timeline.lock:
            operation = self.timeline.operation(birth)
            assignment = self.timeline.assignment_to(value, birth)
        if assignment is None:
            return derive(operation, value, index, self._subject.backend)
        at = checked_index(value.name, assignment.data, index)
        element = format_element(self.read(name)[at])
        text = f"{value.name}{format_shape(at) if at else ''} = {element}"
        sources = ((),) * len(operation.inputs)
        return Derivation(f"{text}, as assigned at step {assignment.position}", sources)

    # History

    @property
    def history_bytes(self) -> int:
        """The memory that checkpoints hold, which is never more than `memory`."""
        return self.timeline.checkpoints.nbytes

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The saved states, each with `position`, `path`, `evicted` and its values' `types`."""
        return self.timeline.checkpoints.all()

    def table(self) -> hooks.DataFrame:
        """A row for each step that has been reached, with its types and the live bytes after it."""
        journal = self.timeline.journal
        live_bytes = journal.live_bytes
        rows = [
            (
                journal.path(position),
                entry.step.node.op_type,
                ", ".join(value.name for value in entry.types),
                ", ".join(map(str, entry.types.values())),
                live_bytes[position + 1],
            )
            for position, entry in enumerate(journal.entries)
        ]
        return hooks.frame(rows, ["path", "op", "outputs", "types", "live_bytes"]).rename_axis(
            "step"
        )

    # Looking

    def show(self, **options: Any) -> hooks.View:
        """The live view. It follows what is done from Python, and the other way round.

        It takes the options of `Model.show`.
        """
        view: hooks.View = hooks.widgets("view").show(self, **options)
        return view

    def bookmark(self) -> _Bookmark:
        """For views: all that makes this debugger again, without its history."""
        state = {name: getattr(self, name) for name in _BOOKMARKED}
        timeline = self.timeline
        return _Bookmark(timeline.checkpoints.budget, timeline.assignments, self.position, state)

    def __repr__(self) -> str:
        total = "" if self.length is None else f" of {self.length:,}"
        step = self.timeline.next_step
        place = f"before {step.node.op_type} {self.path!r}" if step else "at the end"
        failure = f", which failed: {self.timeline.failure}" if self.timeline.failure else ""
        return f"<Debugger at step {self.position:,}{total}, {place}{failure}>"

    def _repr_html_(self) -> str:
        return str(hooks.render("debug.card").debugger_html(self))


class _Bookmark(NamedTuple):
    budget: int
    assignments: tuple[Assignment, ...]
    position: int
    state: dict[str, Any]

    def open(self) -> Debugger:
        debugger = Debugger._of(self.state["_subject"], self.budget)
        debugger.timeline.reassign(self.assignments, 0)
        debugger.timeline.seek(self.position)
        vars(debugger).update(self.state)
        return debugger
