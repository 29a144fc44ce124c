"""Faults of ONNX Runtime's optimizer: a model is right without it, and wrong or broken with it."""

from __future__ import annotations

import dataclasses
import math
import re
from typing import Any, NamedTuple

from workbench.backends.onnxruntime import ProviderError, Session
from workbench.backends.onnxruntime_optimizers import optimizer_names
from workbench.backends.onnxruntime_settings import LEVELS, Settings
from workbench.comparison.minimizing.pieces import Piece
from workbench.comparison.minimizing.search import Search
from workbench.comparison.randomness import depends_on_chance
from workbench.comparison.tolerance import Tolerance, lasting_precision, precision_of
from workbench.errors import BackendError, ExecutionError, listing
from workbench.ir import Node, Program, topological_order
from workbench.support import format_error, printable, short_name
from workbench.tensors import Difference, measure

_SHRINKAGE = 10  # A piece's error may be so many times smaller than the model's, and no more,
_PLAINLY_WRONG = 0.05  # or the search would drift from a fault to a rounding. This much is enough.
_NAMES_AND_NUMBERS = re.compile(r"'[^']*'|\"[^\"]*\"|\([^()]*\)|\d+")


class Symptom(NamedTuple):
    """An error's message, or else the worst output and its difference."""

    message: str
    output: str
    difference: Difference
    results: tuple[Any, Any] = (None, None)  # of that output, without and with optimization

    def resembles(self, original: Symptom) -> bool:
        if self.message or original.message:
            return len({_NAMES_AND_NUMBERS.sub("", each.message) for each in (self, original)}) == 1
        return self.difference.error >= min(original.difference.error / _SHRINKAGE, _PLAINLY_WRONG)


class OptimizerFault(NamedTuple):
    """`optimizers` are those of which any one, when disabled, cures the `nodes`.

    Attributes:
        nodes: Their labels in the model.
        level: The lowest level of optimization that has the fault.
        cures_model: Whether disabling the first of `optimizers` cures the whole model too.
        is_minimal: False when the search was stopped, and the fault is only among the `nodes`.
    """

    nodes: tuple[str, ...]
    ops: tuple[str, ...]
    level: str
    optimizers: tuple[str, ...]
    cures_model: bool
    is_minimal: bool
    symptom: Symptom

    @property
    def _culprit(self) -> str:
        level = f"level {self.level!r}"
        return f"{self.optimizers[0]} ({level})" if self.optimizers else f"optimization at {level}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "nodes": list(self.nodes),
            "optimizers": list(self.optimizers),
            "level": self.level,
            "cures_model": self.cures_model,
            "is_minimal": self.is_minimal,
        }

    def __str__(self) -> str:
        named = zip(self.ops, self.nodes, strict=True)
        nodes = listing((f"{short_name(o)} '{printable(n, 200)}'" for o, n in named), quoted=False)
        difference = self.symptom.difference
        if self.symptom.message:
            effect = f"fails on {nodes}"
        elif difference.is_broken:
            effect = f"gets {nodes} wrong ({difference.mismatch or 'NaNs or infinities'})"
        else:
            effect = f"gets {nodes} wrong by {format_error(difference.error)}"
        return f"ONNX Runtime's {self._culprit} {effect}. {self._cure}{self._doubt}"

    @property
    def _doubt(self) -> str:
        """The search would have cut a quantizer away, if the difference did not depend on it."""
        rounds = any(op.endswith("QuantizeLinear") for op in self.ops)
        if not rounds or self.symptom.difference.is_broken:
            return ""
        return (
            " It may be no fault: these nodes round to integers, so a change in a float's last "
            "bit can grow to this."
        )

    @property
    def _cure(self) -> str:
        if not self.is_minimal:
            return "The search stopped early, so most of these may be sound. wb.minimize goes on."
        if not self.optimizers:
            lower = list(LEVELS)[list(LEVELS).index(self.level) - 1]
            return f"Disabling no single optimizer avoids that, but optimization={lower!r} does."
        setting = f"disabled_optimizers=[{self.optimizers[0]!r}]"
        if self.cures_model:
            return f"With {setting} the model is right."
        return f"With {setting} these nodes are right, but the model still differs elsewhere."


class OptimizerTest:
    """Both runs are ONNX Runtime's own, so our kernels have no say in it."""

    def __init__(self, settings: Settings, tolerance: Tolerance) -> None:
        self.settings, self._tolerance = settings, tolerance

    def expected(self, piece: Piece) -> dict[str, Any]:
        return _run(piece, dataclasses.replace(self.settings, optimization="none"))

    def symptom(self, piece: Piece, **changes: Any) -> Symptom | None:
        """None also for a piece that fails without the optimizer. `changes` are settings."""
        try:
            expected = self.expected(piece)
        except (BackendError, ExecutionError):
            return None
        try:
            actual = _run(piece, dataclasses.replace(self.settings, **changes))
        except ProviderError:
            raise
        except (BackendError, ExecutionError) as error:
            return Symptom(str(error), "", Difference(mismatch="it fails when optimized"))
        return self._worst_output(piece, expected, actual)

    def narrow(
        self, whole: Piece, symptom: Symptom, most_seconds: float = math.inf
    ) -> tuple[Search, OptimizerFault]:
        def fails(piece: Piece, **changes: Any) -> bool:
            found = self.symptom(piece, **changes)
            return found is not None and found.resembles(symptom)

        search = Search(whole, fails)
        search.run(most_seconds)
        piece, disabled = search.piece, self.settings.disabled_optimizers
        levels = (level for level in list(LEVELS)[1:] if fails(piece, optimization=level))
        level = next(levels, self.settings.optimization)
        cures = [
            name
            for name in optimizer_names() * search.finished  # A large piece loads too slowly.
            if not fails(piece, disabled_optimizers=[*disabled, name])
        ]
        # Disabling a transformer of rules disables them all, which says less than the rule does.
        cures = [name for name in cures if "RuleBased" not in name] or cures
        is_cured = bool(cures) and not self.symptom(
            whole, disabled_optimizers=[*disabled, cures[0]]
        )
        nodes = topological_order(piece.program.graph)
        labels = tuple(_label_in(whole.program, node) for node in nodes)
        ops = tuple(node.op_type for node in nodes)
        shown = self.symptom(piece) or symptom
        return search, OptimizerFault(
            labels, ops, level, tuple(cures), is_cured, search.finished, shown
        )

    def _worst_output(
        self, piece: Piece, expected: dict[str, Any], actual: dict[str, Any]
    ) -> Symptom | None:
        graph, unseeded = piece.program.graph, depends_on_chance(piece.program)
        sources = [*piece.inputs.values(), *(value.tensor for value in graph.initializers)]
        coarsest = max(map(lasting_precision, sources), default=0.0)
        found = []
        for name in (value.name for value in graph.outputs if value not in unseeded):
            own = precision_of(expected[name])
            limits = self._tolerance.limits(expected[name], own and max(own, coarsest))
            difference = measure(expected[name], actual[name], limits.rtol, limits.atol)
            if limits.is_exceeded_by(difference, has_cause=False):
                found.append(Symptom("", name, difference, (expected[name], actual[name])))
        return max(found, key=lambda symptom: symptom.difference.error, default=None)


def _run(piece: Piece, settings: Settings) -> dict[str, Any]:
    return Session(piece.program, None, settings).run(piece.inputs)


def _label_in(program: Program, node: Node) -> str:
    """Of the node that a piece's node is a copy of."""
    for value in program.values_by_name().get(node.results[0].name, ()):
        source = value.producer
        if source and (source.op_type, source.name) == (node.op_type, node.name):
            return program.labels()[source]
    return node.name
