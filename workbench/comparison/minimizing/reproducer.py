"""`minimize` and its result."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from workbench import runtime
from workbench.backends.onnxruntime_settings import Settings
from workbench.comparison.minimizing.optimizer import OptimizerFault, OptimizerTest
from workbench.comparison.minimizing.pieces import Piece
from workbench.comparison.minimizing.saving import save_piece
from workbench.comparison.minimizing.search import Search
from workbench.comparison.tolerance import Tolerance, precision_of
from workbench.errors import InputError, WorkbenchError
from workbench.ir import Program, topological_order
from workbench.results import PathLike
from workbench.runtime import Engine
from workbench.runtime.inputs import Inputs, check_feeds
from workbench.support import counted, printable, short_name

M = TypeVar("M")
"""`Model`, which lies above this layer."""

_LISTED = 10
_ROUNDING = 10  # times rtol, as `compare` allows for what a value inherits


class Reproducer(Generic[M]):
    """The fewest nodes of a model that still fail. `wb.minimize` makes one.

    Attributes:
        model: Those nodes, with the names that they have in the whole model.
        inputs: What they really get there, by name.
        optimizer_fault: What ONNX Runtime's optimizer does to them. None with `fails=`.
        notes: Reasons why it may not be the smallest.
    """

    def __init__(
        self,
        model: M,
        piece: Piece,
        whole: Program,
        settings: Settings,
        fault: OptimizerFault | None,
        notes: Sequence[str],
    ) -> None:
        self.model, self.inputs, self.optimizer_fault = model, dict(piece.inputs), fault
        self.notes = tuple(notes)
        self._piece, self._settings = piece, settings
        kept, total = len(piece.program.all_nodes()), counted(len(whole.all_nodes()), "node")
        self._title = f"{short_name(whole.name)}: cut down to {kept:,} of its {total}"

    def save(self, folder: PathLike) -> None:
        """Write model.onnx, test_data_set_0/ and reproduce.py, which needs no workbench."""
        expected: dict[str, Any] = {}
        if self.optimizer_fault:
            expected = OptimizerTest(self._settings, Tolerance()).expected(self._piece)
        else:
            with contextlib.suppress(WorkbenchError):  # That it cannot run may be the fault.
                expected = runtime.run(*self._piece)
        tolerance = _ROUNDING * max(map(precision_of, expected.values()), default=0.0)
        if self.optimizer_fault:
            tolerance = min(tolerance, self.optimizer_fault.symptom.difference.error / 2)
        save_piece(self._piece, expected, self._settings, tolerance, Path(folder).expanduser())

    def __str__(self) -> str:
        nodes, fault = topological_order(self._piece.program.graph), self.optimizer_fault
        lines = [self._title, *(f"  {printable(node, 200)}" for node in nodes[:_LISTED])]
        lines += [f"  and {len(nodes) - _LISTED:,} more"] * (len(nodes) > _LISTED)
        if fault:
            lines += filter(None, [str(fault), printable(fault.symptom.message, 1000)])
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    __repr__ = __str__


def minimize(
    program: Program,
    inputs: Inputs,
    fails: Callable[[M, dict[str, Any]], object] | None,
    engine: Engine,
    as_model: Callable[[Program], M],
) -> Reproducer[M]:
    """See `workbench.minimize`."""
    if engine.settings is None:
        raise InputError(
            f"backend= sets up ONNX Runtime, so it cannot be {engine.name!r}. For a fault of "
            "another backend, pass fails=lambda piece, inputs: ..."
        )
    feeds = {value.name: data for value, data in check_feeds(program.graph, inputs).items()}
    whole, fault, notes = Piece(program.copy(), feeds), None, list[str]()
    if fails is None:
        engine.open()
        search, fault = _narrow_optimizer_fault(whole, OptimizerTest(engine.settings, Tolerance()))
    else:
        search, notes = _narrow_users_fault(whole, fails, as_model)
    if not search.finished:
        notes.append("Interrupted. This is the smallest piece that had failed until then.")
    model = as_model(search.piece.program.copy())
    return Reproducer(model, search.piece, program, engine.settings, fault, notes)


def _narrow_optimizer_fault(whole: Piece, test: OptimizerTest) -> tuple[Search, OptimizerFault]:
    if symptom := test.symptom(whole):
        return test.narrow(whole, symptom)
    advice = "Say what failing means with fails=lambda piece, inputs: ..."
    try:
        test.expected(whole)
    except WorkbenchError as error:
        raise InputError(f"The model fails even unoptimized. {advice} ({error})") from None
    raise InputError(
        "ONNX Runtime gives the same results for these inputs with and without optimization, so "
        f"there is no fault to cut down. {advice}"
    )


def _narrow_users_fault(
    whole: Piece, fails: Callable[[M, dict[str, Any]], object], as_model: Callable[[Program], M]
) -> tuple[Search, list[str]]:
    if not callable(fails):
        raise InputError(f"fails= takes a function of a piece and its inputs, not {fails!r:.80}.")
    errors: list[str] = []

    def ask(piece: Piece) -> bool:
        return bool(fails(as_model(piece.program.copy()), dict(piece.inputs)))

    def fails_alike(piece: Piece) -> bool:
        try:
            return ask(piece)
        except Exception as error:  # It may look for a node or an output that is gone.
            errors.append(f"{type(error).__name__}: {printable(error, 200)}")
            return False

    if not ask(whole):
        raise InputError("fails= is false for the whole model, so there is no fault to cut down.")
    search = Search(whole, fails_alike)
    search.run()
    pieces = counted(len(errors), "piece")
    return search, [f"fails= raised on {pieces}, which counted as sound: {e}" for e in errors[:1]]
