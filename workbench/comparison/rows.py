"""The findings for one aligned value, as a line of a table."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.comparison.alignment import Pair
from workbench.comparison.tally import Judgement
from workbench.ir import Node
from workbench.results import NodeInfo, with_layers
from workbench.support import Cells, format_error, format_figure

FIGURES = {
    "local_error": "Local", "inherited_error": "Inherited", "total_error": "Total",
    "max_abs_error": "Max abs", "max_rel_error": "Max rel", "cosine": "Cosine", "snr_db": "SNR",
}  # fmt: skip
"""The numeric columns, each with its heading for people."""

STATUSES = "cause", "inherits", "agrees", "not reached", "not compared"  # the gravest first
CAUSE, INHERITS, AGREES, NOT_REACHED, NOT_COMPARED = STATUSES


class ValueRow(NamedTuple):
    """One aligned value."""

    pair: Pair
    record: Judgement
    node: Node | None
    place: NodeInfo
    value: str
    other_value: str
    effect: float | None = None  # NaN if it was asked for and is unknown

    @property
    def status(self) -> str:
        if self.record.is_cause and (self.record.diverges or self.record.total is None):
            return CAUSE
        if self.record.total is None:
            return NOT_REACHED
        return INHERITS if self.record.diverges else AGREES

    @property
    def local_error(self) -> float:
        return self.record.local.error if self.record.local else math.nan

    @property
    def total_error(self) -> float:
        return self.record.total.error if self.record.total else math.nan

    @property
    def inherited_error(self) -> float:
        total, local, norm = self.record.total, self.record.local, self.record.inherited_norm
        if total is None or local is None or local.is_broken:
            return math.nan
        return math.inf if total.is_broken else norm and norm / (total.expected_norm or norm)

    @property
    def note(self) -> str:
        """What the figures do not tell."""
        found, (own, theirs) = self.record.total or self.record.local, self.record.dtypes
        assert found is not None
        remarks = [
            found.mismatch or (f"{own} against {theirs}" if own != theirs else ""),
            f"{found.nans:,} NaN on one side only" if found.nans else "",
            f"{found.infs:,} Inf on one side only" if found.infs else "",
            f"{found.shared_nans:,} NaN on both sides" if found.shared_nans else "",
            f"ruins {self.record.ruin}" if self.record.ruin else "",
            f"ruined in {ruin}"
            if (ruin := self.record.total_ruin) and not self.record.ruin
            else "",
            "only in ONNX Runtime's whole run" if self.record.by_optimizer else "",
        ]
        return "; ".join(filter(None, remarks))

    def fields(self) -> dict[str, Any]:
        total = self.record.total
        figures = [math.nan] * 4
        if total is not None and (total.expected_norm or total.norm or not total.is_broken):
            figures = [total.max_absolute, total.max_relative, total.cosine, total.snr_db]
        errors = self.local_error, self.inherited_error, self.total_error
        return {
            "value": self.value,
            "other_value": self.other_value,
            "node": self.place.label,
            "op": self.place.op,
            "layer": self.place.layer,
            "status": self.status,
            **({} if self.effect is None else {"effect": self.effect}),
            **dict(zip(FIGURES, (*errors, *figures), strict=True)),
            "note": self.note,
        }

    def figures(self) -> dict[str, str]:
        """The numbers as text, by heading."""
        fields, headings = self.fields(), _headings(self)
        return {heading: _formatted(name, fields[name]) for name, heading in headings.items()}


def _headings(row: ValueRow | None) -> dict[str, str]:
    return FIGURES if row is None or row.effect is None else {"effect": "Effect", **FIGURES}


def _formatted(name: str, figure: float) -> str:
    if math.isnan(figure):
        return "unknown" if name == "effect" else ""
    if name == "snr_db":
        return f"{figure:.1f} dB".replace("inf dB", "∞")
    if name == "cosine":
        return f"{figure:.6f}"
    return format_figure(figure) if name.startswith("max_") else format_error(figure)


def error_cells(kind: str, rows: Mapping[str, ValueRow], with_notes: bool = True) -> Cells:
    lines = [[k, r.place.op, *r.figures().values(), r.note * with_notes] for k, r in rows.items()]
    headings = _headings(next(iter(rows.values()), None))
    header = [kind, "Op" if kind == "Node" else "Worst op", *headings.values(), ""]
    cells = Cells(header, lines, range(2, 2 + len(headings)))
    return with_layers(cells, [row.place for row in rows.values()]) if kind == "Node" else cells
