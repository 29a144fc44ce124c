"""`Comparison`, the result of `compare`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from workbench import hooks
from workbench.analysis.overlay import Overlay
from workbench.bench.text import aligned, one_line
from workbench.debug.comparison import rows as tables
from workbench.debug.comparison import verdict
from workbench.debug.comparison.rows import Row
from workbench.debug.comparison.structure import Change, find_changes
from workbench.debug.comparison.tally import Tally
from workbench.debug.comparison.trial import Feed, Tensors, Trial
from workbench.debug.comparison.wording import format_error, format_figure
from workbench.errors import InputError, unknown_name
from workbench.ir import Node, Program, Value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from workbench.widgets.comparison import ComparisonView

FORMAT, VERSION = "workbench.comparison", 1

HEADINGS = {
    "local_error": "Local", "inherited_error": "Inherited", "total_error": "Total",
    "max_abs_error": "Max abs", "max_rel_error": "Max rel", "cosine": "Cosine", "snr_db": "SNR",
}  # fmt: skip
_TITLES = {"local": "Local error", "inherited": "Inherited error", "total": "Total error"}


class Comparison:
    """Where two models, or two backends, disagree. `wb.compare` makes one.

        diff.first_divergence, diff.worst
        diff.table(by="layer")
        diff.show()

    An error is the norm of a difference over the norm of the reference's value. A node's *local*
    error is what the other side makes of the reference's inputs; what it *inherits* comes from
    reading its own inputs instead.

    Attributes:
        agrees: Whether both sides ran, and every aligned value and output is within tolerance.
        first_divergence: The first node out of tolerance, or None.
        worst: The node with the largest local error, or None when no node diverges.
        verdict: The finding, in a sentence or two.
        notes: What qualifies it, such as a failure or random draws that differ.
        changes: The nodes, weights, inputs and outputs that were added, removed or changed.
        aligned: How many values were compared, out of the reference's `value_count`.
        feed_count: How many feeds the figures cover.
    """

    def __init__(self, trial: Trial, tally: Tally, feed: Feed, *, interrupted: bool) -> None:
        alignment = trial.alignment
        self._trial, self._tally, self._feed = trial, tally, feed
        self._versions = self._current_versions()
        self._places = tables.find_places(alignment)
        self._rows = tables.ranked_rows(alignment, tally, self._places)
        self._interrupted = interrupted
        first = next((row for row in self._rows if row.pair.index == tally.first), None)
        worst = self._rows[0] if first and not first.record.by_optimizer else first
        self.agrees: bool = not (first or tally.failure or alignment.missing_outputs)
        self.first_divergence: Node | None = first.place.node if first else None
        self.worst: Node | None = worst.place.node if worst else None
        self.verdict: str = verdict.write_verdict(trial, tally, self._rows)
        stopped = f"Interrupted. The figures cover the feeds until then: {tally.feeds:,}."
        self.notes = (*[stopped] * interrupted, *verdict.write_notes(trial, tally, self._rows))
        self.changes: tuple[Change, ...] = find_changes(alignment)
        self.aligned: int = len(self._rows)
        self.value_count: int = verdict.count_computed(alignment)
        self.feed_count: int = tally.feeds

    def table(self, by: str = "node") -> pd.DataFrame:
        """The figures by "node", "value", "layer" or "op", worst local error first.

        A layer or an operator has the figures of its worst node. `status` is "cause" where the
        local error is out of tolerance, "inherits", "agrees" or "not compared".
        """
        pandas = hooks.require("pandas", "A table")
        records = tables.table_records(self._rows, self._places.values(), by)
        index = pandas.Index([name for name, _ in records], name=by)
        return pandas.DataFrame(  # type: ignore[no-any-return]
            [fields for _, fields in records], index, list(tables.COLUMNS[by])
        )

    def tensors(self, target: str | Node | Value) -> Tensors:
        """Both sides of a value or of a node's result, and the other's from the reference's inputs.

            reference, other, local = diff.tensors(diff.worst)

        They are computed again, on the feed that differed most. In a loop they are those of the
        iteration with the largest local error.
        """
        row = self._find(target)
        if self._current_versions() != self._versions:
            raise InputError("A model has been edited since the comparison. Compare them again.")
        return self._trial.tensors(self._feed, row.pair, self._tally.dropped)

    def overlay(self, error: str = "local") -> Overlay:
        """The "local", "inherited" or "total" error of each node, for `model.show(color=...)`."""
        if error not in _TITLES:
            raise unknown_name("kind of error", error, _TITLES)
        values: dict[str, float] = {}
        for row in self._rows:
            if row.place.node and not math.isnan(figure := getattr(row, f"{error}_error")):
                values[row.place.label] = max(figure, values.get(row.place.label, 0.0))
        return Overlay(_TITLES[error], values, format_error, fold="max", log=True)

    def plot(self) -> Figure:
        """The local and the total error of each value, in the order of the run."""
        figure: Figure = hooks.render("comparison_chart").error_chart(self)
        return figure

    def show(self, **options: Any) -> ComparisonView:
        """The errors painted on the explorer. A click on a node shows both of its tensors.

        It takes the options of `Model.show`.
        """
        view: ComparisonView = hooks.widgets("comparison").ComparisonView(self, **options)
        return view

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON, where a figure that is not finite is None."""
        settings = self._trial.settings
        return {
            "format": FORMAT,
            "version": VERSION,
            "reference": self._describe_side(0),
            "other": self._describe_side(1),
            "agrees": self.agrees,
            "verdict": self.verdict,
            "notes": list(self.notes),
            "first_divergence": self._label(self.first_divergence),
            "worst": self._label(self.worst),
            "failure": self._tally.failure or None,
            "interrupted": self._interrupted,
            "feeds": self.feed_count,
            "diverging_feeds": self._tally.diverging_feeds,
            "aligned": self.aligned,
            "value_count": self.value_count,
            "rtol": settings.tolerance.rtol,
            "atol": settings.tolerance.atol,
            "values": [_json_safe(row.fields()) for row in self._rows],
            "changes": [change._asdict() for change in self.changes],
        }

    def __str__(self) -> str:
        lines = [self._title, self.verdict, *(one_line(note, 1200) for note in self.notes)]
        lines.append(f"{self.aligned:,} of {self.value_count:,} values were aligned.")
        if self.changes:
            lines.append(f"Structure: {verdict.summarize_changes(self.changes)}.")
        if not self.agrees and (rows := self._notable("node")):
            cells = [
                [name, row.place.op, *self._cells(row), row.note] for name, row in rows.items()
            ]
            header = ["Node", "Op", *HEADINGS.values(), ""]
            lines += ["", aligned(header, cells, range(2, 2 + len(HEADINGS)))]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("comparison").comparison_html(self))

    # For the text, the pictures and the widget

    @property
    def _program(self) -> Program:
        return self._trial.alignment.program

    @property
    def _title(self) -> str:
        own, theirs = map(self._describe_side, range(2))
        if own["backend"] != theirs["backend"]:
            return f"{one_line(own['model'])}: {own['backend']} against {theirs['backend']}"
        other = "its variant" if own["model"] == theirs["model"] else one_line(theirs["model"])
        is_same = self._program is self._trial.alignment.other
        return f"{one_line(own['model'])} against {'itself' if is_same else other}"

    def _notable(self, by: str, limit: int = 10) -> dict[str, Row]:
        """The worst nodes or layers. Those without any error of their own tell nothing."""
        rows = (r for r in self._rows if r.local_error > 0 or r.pair.index == self._tally.first)
        return dict(list(tables.leading(rows, by).items())[:limit])

    @staticmethod
    def _cells(row: Row) -> list[str]:
        fields = row.fields()
        return [format_figure(name, fields[name]) for name in HEADINGS]

    def _find(self, target: str | Node | Value) -> Row:
        for row in self._rows:
            if target in (row.value, row.pair.value):
                return row
        for row in self._rows:
            if row.place.node and target in (row.place.label, row.place.node):
                return row
        if isinstance(target, Node | Value):
            raise InputError(f"{target} was not compared: the other side has no such value.")
        raise unknown_name("aligned value", target, (row.value for row in self._rows))

    def _label(self, node: Node | None) -> str | None:
        return self._places[node].label if node else None

    def _describe_side(self, side: int) -> dict[str, str]:
        program = (self._program, self._trial.alignment.other)[side]
        backend = self._trial.settings.backends[side]
        return {"model": program.name, "backend": str(getattr(backend, "name", backend))}

    def _current_versions(self) -> list[int]:
        programs = self._program, self._trial.alignment.other
        return [graph.version for program in programs for graph in program.top_graphs()]


def _json_safe(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(item, float) and not math.isfinite(item) else item
        for name, item in fields.items()
    }
