"""`Comparison`, the result of `compare`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from workbench import hooks
from workbench.comparison import verdict
from workbench.comparison.changes import Change, find_changes
from workbench.comparison.minimizing.optimizer import OptimizerFault
from workbench.comparison.ranking import EFFECT, ERRORS, UNCOMPARED, Ranking
from workbench.comparison.rows import FIGURES, NOT_COMPARED, STATUSES, error_cells
from workbench.comparison.tally import Tally
from workbench.comparison.trial import Feed, Tensors, Trial
from workbench.errors import InputError, unknown_name
from workbench.ir import Node
from workbench.ir.pickling import Linked
from workbench.results import Format, Group, NodeTable, Overlay, Record, Result
from workbench.structure import Name
from workbench.support import printable


class Comparison(Result, Linked):
    """Where two models, or two backends, disagree. `wb.compare` makes one.

        diff.first_divergence, diff.worst
        diff.table(by="layer")
        diff.show()

    An error is the norm of a difference over the norm of the reference's value. A node's *local*
    error is what the other side makes of the reference's inputs; what it *inherits* comes from
    reading its own inputs instead. Its *effect* is the error that it alone gives the outputs.

    Attributes:
        agrees: Whether both sides ran, and every aligned value and output is within tolerance.
        first_divergence: The first node out of tolerance, or None.
        worst: The node with the largest local error, or with `effects=True` the largest effect.
            Both are None when no node diverges, or when too little aligns to name one.
        title: What was compared.
        verdict: The finding, in a sentence or two.
        warnings: The `notes` that call for caution: all but one that says that everything aligned.
        changes: The nodes, weights, inputs and outputs that were added, removed or changed.
        aligned: How many values were compared, out of the reference's `value_count`.
        feed_count: How many feeds the figures cover.
        module: Against PyTorch, the dotted name of the first module that differs, or None.
        optimizer_fault: The nodes and the optimizer behind what only an optimized run shows.
    """

    FORMAT = Format("workbench.comparison", 1)
    COLUMNS: ClassVar = {
        "node": ("op", "status", *FIGURES, "note", "layer", "value"),
        "value": ("node", "op", "status", *FIGURES, "note", "layer", "other_value"),
        "layer": ("status", *FIGURES, "note", "node"),
        "op": ("status", *FIGURES, "note", "node"),
    }
    DTYPES: ClassVar = dict.fromkeys([*FIGURES, EFFECT.name], float)

    def __init__(
        self,
        trial: Trial,
        tally: Tally,
        feed: Feed,
        fault: OptimizerFault | None,
        *,
        interrupted: bool,
    ) -> None:
        alignment = trial.alignment
        self._trial, self._tally, self._feed = trial, tally, feed
        self._versions = alignment.program.version, alignment.other.version
        self._ranking = ranking = Ranking(alignment, tally)
        self._interrupted = interrupted
        self.agrees: bool = not (ranking.first or tally.failure or alignment.missing_outputs)
        self._first, self._worst = ranking.first_node, ranking.worst
        if ranking.vagueness:
            self._first = self._worst = None
        self.first_divergence: Node | None = self._first.node if self._first else None
        self.worst: Node | None = self._worst.node if self._worst else None
        self.module: str | None = None
        self.title: str = verdict.write_title(trial)
        self.verdict: str = verdict.write_verdict(trial, tally, ranking, fault)
        self.optimizer_fault: OptimizerFault | None = fault
        self._harmless_notes: Sequence[str] = ()
        self.warnings = tuple(verdict.write_notes(trial, tally, ranking, interrupted))
        self.changes: tuple[Change, ...] = find_changes(alignment)
        self.aligned: int = sum(not row.pair.is_rounded_input for row in ranking.rows)
        self.value_count: int = verdict.count_computed(alignment)
        self.feed_count: int = tally.feeds

    @property
    def notes(self) -> tuple[str, ...]:
        """What qualifies the verdict, such as a failure or random draws that differ."""
        return (*self._harmless_notes, *self.warnings)

    @cached_property
    def node_table(self) -> NodeTable:
        return self._ranking.node_table()

    def _records(self, by: str, depth: int | None) -> list[Record]:
        """The worst first. A layer with no compared node of its own has only its totals."""
        if by == "value":
            return [row.fields() for row in self._ranking.rows]
        ranks = {row.node.label: rank for rank, row in enumerate(self.node_table.rows)}
        records = [
            record
            for record in super()._records(by, depth)
            if record["node"] or (record.get("depth") and record["total_total_error"] is not None)
        ]
        return sorted(records, key=lambda record: ranks.get(record["node"], len(ranks)))

    def _columns(self, by: str, records: Sequence[Record]) -> list[str]:
        names = super()._columns(by, records)
        if self._ranking.has_effects:
            names.insert(names.index("local_error"), EFFECT.name)
        return names

    def _describe(self, group: Group, by: str) -> Record:
        """The fields of its worst node, with the gravest status."""
        compared = [row.record() for row in group.own if row.details["status"] != NOT_COMPARED]
        status = min(
            (each["status"] for each in compared), key=STATUSES.index, default=NOT_COMPARED
        )
        return {
            **UNCOMPARED,
            "node": "",
            **next(iter(compared), {}),
            "status": status,
            by: group.name,
        }

    def tensors(self, target: Name) -> Tensors:
        """Both sides of a value or of a node's result, and the other's from the reference's inputs.

            reference, other, local = diff.tensors(diff.worst)

        They are computed again, on the feed that differed most. In a loop they are those of the
        iteration with the largest local error.
        """
        row, alignment = self._ranking.find(target), self._trial.alignment
        if (alignment.program.version, alignment.other.version) != self._versions:
            raise InputError("A model has been edited since the comparison. Compare them again.")
        if shown := self._tally.optimized_tensors.get(row.pair.index):
            return Tensors(*shown)
        return self._trial.tensors(self._feed, row.pair, self._tally.dropped)

    def overlay(self, error: str | None = None) -> Overlay:
        """The "local", "inherited" or "total" error of each node, for `model.show(color=...)`.

        After `effects=True` there is also "effect", which is then the default.
        """
        kinds = {**ERRORS, EFFECT.name: EFFECT}
        if error is not None and error not in kinds:
            raise unknown_name("kind of error", error, kinds)
        if error == EFFECT.name and not self._ranking.has_effects:
            raise InputError("The effects were not measured. Compare with effects=True.")
        overlay = super().overlay(error and kinds[error].name)
        return dataclasses.replace(overlay, is_harmless=self.agrees)

    def plot(self) -> hooks.Figure:
        """The local and the total error of each value, in the order of the run."""
        chart = hooks.render("comparison.chart").error_chart
        figure: hooks.Figure = chart(self._ranking, warnings=self.warnings)
        return figure

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON, where a figure that is not finite is None."""
        tolerance = self._trial.tolerance
        sides = [side._asdict() for side in self._trial.side_names()]
        return {
            **self.FORMAT._asdict(),
            "reference": sides[0],
            "other": sides[1],
            "agrees": self.agrees,
            "verdict": self.verdict,
            "notes": list(self.notes),
            "first_divergence": self._first and self._first.place.label,
            "worst": self._worst and self._worst.place.label,
            "module": self.module,
            "failure": self._tally.failure or None,
            "optimizer_fault": self.optimizer_fault and self.optimizer_fault.to_dict(),
            "interrupted": self._interrupted,
            "feeds": self.feed_count,
            "diverging_feeds": self._tally.diverging_feeds,
            "aligned": self.aligned,
            "value_count": self.value_count,
            "rtol": tolerance.rtol,
            "atol": tolerance.atol,
            "values": [_json_safe(row.fields()) for row in self._ranking.rows],
            "changes": [change._asdict() for change in self.changes],
        }

    def __str__(self) -> str:
        lines = [self.title, self.verdict, *(printable(note, 1200) for note in self.notes)]
        lines.append(f"{self.aligned:,} of {self.value_count:,} values were aligned.")
        if self.changes:
            lines.append(f"Structure: {verdict.summarize_changes(self.changes)}.")
        rows = self._ranking.notable("node", 10)
        if rows and (self._ranking.has_effects or not self.agrees) and not self._ranking.vagueness:
            lines += ["", str(error_cells("Node", rows))]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("comparison.card").comparison_html(self, self._ranking))


def _json_safe(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(item, float) and not math.isfinite(item) else item
        for name, item in fields.items()
    }
