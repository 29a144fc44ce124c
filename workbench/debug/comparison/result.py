"""`Comparison`, the result of `compare`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from workbench import hooks
from workbench.analysis.overlay import Overlay
from workbench.debug.comparison import verdict
from workbench.debug.comparison.ranking import COLUMNS, Ranking
from workbench.debug.comparison.rows import FIGURES
from workbench.debug.comparison.structure import Change, find_changes
from workbench.debug.comparison.tally import Tally
from workbench.debug.comparison.trial import Feed, Tensors, Trial
from workbench.debug.comparison.wording import format_error
from workbench.errors import InputError, unknown_name
from workbench.ir import Node, Value
from workbench.text import Cells, one_line

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from workbench.widgets.comparison import ComparisonView

FORMAT, VERSION = "workbench.comparison", 1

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
        title: What was compared.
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
        self._ranking = ranking = Ranking(alignment, tally)
        self._interrupted = interrupted
        self.agrees: bool = not (ranking.first or tally.failure or alignment.missing_outputs)
        self.first_divergence: Node | None = ranking.first.place.node if ranking.first else None
        self.worst: Node | None = ranking.worst.place.node if ranking.worst else None
        self.title: str = verdict.write_title(trial)
        self.verdict: str = verdict.write_verdict(trial, tally, ranking)
        self.notes = tuple(verdict.write_notes(trial, tally, ranking.rows, interrupted))
        self.changes: tuple[Change, ...] = find_changes(alignment)
        self.aligned: int = len(ranking.rows)
        self.value_count: int = verdict.count_computed(alignment)
        self.feed_count: int = tally.feeds

    def table(self, by: str = "node") -> pd.DataFrame:
        """The figures by "node", "value", "layer" or "op", worst local error first.

        A layer or an operator has the figures of its worst node. `status` is "cause" where the
        local error is out of tolerance, "inherits", "agrees", "not reached" or "not compared".
        """
        pandas = hooks.require("pandas", "A table")
        records = self._ranking.records(by)
        index = pandas.Index([name for name, _ in records], name=by)
        return pandas.DataFrame(  # type: ignore[no-any-return]
            [fields for _, fields in records], index, list(COLUMNS[by])
        )

    def tensors(self, target: str | Node | Value) -> Tensors:
        """Both sides of a value or of a node's result, and the other's from the reference's inputs.

            reference, other, local = diff.tensors(diff.worst)

        They are computed again, on the feed that differed most. In a loop they are those of the
        iteration with the largest local error.
        """
        row = self._ranking.find(target)
        if self._current_versions() != self._versions:
            raise InputError("A model has been edited since the comparison. Compare them again.")
        return self._trial.tensors(self._feed, row.pair, self._tally.dropped)

    def overlay(self, error: str = "local") -> Overlay:
        """The "local", "inherited" or "total" error of each node, for `model.show(color=...)`."""
        if error not in _TITLES:
            raise unknown_name("kind of error", error, _TITLES)
        values: dict[str, float] = {}
        for row in self._ranking.rows:
            if row.place.node and not math.isnan(figure := getattr(row, f"{error}_error")):
                values[row.place.label] = max(figure, values.get(row.place.label, 0.0))
        return Overlay(_TITLES[error], values, format_error, fold="max", log=True)

    def plot(self) -> Figure:
        """The local and the total error of each value, in the order of the run."""
        figure: Figure = hooks.render("comparison_chart").error_chart(self._ranking)
        return figure

    def show(self, **options: Any) -> ComparisonView:
        """The errors painted on the explorer. A click on a node shows both of its tensors.

        It takes the options of `Model.show`.
        """
        if not options.keys() & {"dims", "shapes", "inputs"}:
            inputs = self._trial.alignment.program.graph.inputs
            names = {value.name for value in inputs if value.tensor is None}
            fed = ((name, x) for name, x in self._feed.items() if name in names)
            options["shapes"] = {name: tuple(x.shape) for name, x in fed if hasattr(x, "shape")}
        view: ComparisonView = hooks.widgets("comparison").ComparisonView(
            self, self._ranking, **options
        )
        return view

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON, where a figure that is not finite is None."""
        settings, ranking = self._trial.settings, self._ranking
        sides = [side._asdict() for side in verdict.name_sides(self._trial)]
        return {
            "format": FORMAT,
            "version": VERSION,
            "reference": sides[0],
            "other": sides[1],
            "agrees": self.agrees,
            "verdict": self.verdict,
            "notes": list(self.notes),
            "first_divergence": ranking.first and ranking.first.place.label,
            "worst": ranking.worst and ranking.worst.place.label,
            "failure": self._tally.failure or None,
            "interrupted": self._interrupted,
            "feeds": self.feed_count,
            "diverging_feeds": self._tally.diverging_feeds,
            "aligned": self.aligned,
            "value_count": self.value_count,
            "rtol": settings.tolerance.rtol,
            "atol": settings.tolerance.atol,
            "values": [_json_safe(row.fields()) for row in self._ranking.rows],
            "changes": [change._asdict() for change in self.changes],
        }

    def __str__(self) -> str:
        lines = [self.title, self.verdict, *(one_line(note, 1200) for note in self.notes)]
        lines.append(f"{self.aligned:,} of {self.value_count:,} values were aligned.")
        if self.changes:
            lines.append(f"Structure: {verdict.summarize_changes(self.changes)}.")
        if not self.agrees and (rows := self._ranking.notable("node", 10)):
            cells = [[name, r.place.op, *r.figures().values(), r.note] for name, r in rows.items()]
            header = ["Node", "Op", *FIGURES.values(), ""]
            lines += ["", str(Cells(header, cells, range(2, 2 + len(FIGURES))))]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("comparison").comparison_html(self, self._ranking))

    def _current_versions(self) -> list[int]:
        programs = self._trial.alignment.program, self._trial.alignment.other
        return [graph.version for program in programs for graph in program.top_graphs()]


def _json_safe(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(item, float) and not math.isfinite(item) else item
        for name, item in fields.items()
    }
