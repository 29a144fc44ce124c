"""The findings by value, node, operator and layer, ranked by local error."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from workbench.analysis import layers
from workbench.debug.comparison.alignment import Alignment, Pair
from workbench.debug.comparison.tally import Record, Tally
from workbench.errors import InputError
from workbench.ir import Node

FIGURES = (
    "local_error", "inherited_error", "total_error", "max_abs_error", "max_rel_error", "cosine",
    "snr_db",
)  # fmt: skip
COLUMNS = {
    "node": ("op", "status", *FIGURES, "note", "layer", "value"),
    "value": ("node", "op", "status", *FIGURES, "note", "layer", "other_value"),
    "layer": ("status", *FIGURES, "note", "node"),
    "op": ("status", *FIGURES, "note", "node"),
}
CAUSE, INHERITS, AGREES, NOT_COMPARED = "cause", "inherits", "agrees", "not compared"


class Place(NamedTuple):
    """A node as it was when it was compared. Later edits do not reach it."""

    node: Node | None
    label: str
    op: str
    layer: str


class Row(NamedTuple):
    """One aligned value."""

    pair: Pair
    record: Record
    place: Place
    value: str
    other_value: str

    @property
    def status(self) -> str:
        if self.record.is_cause and (self.record.diverges or self.record.total is None):
            return CAUSE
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
            "only when ONNX Runtime optimizes" if self.record.by_optimizer else "",
        ]
        return "; ".join(filter(None, remarks))

    def fields(self) -> dict[str, Any]:
        total = self.record.total
        figures = [math.nan] * 4
        if total is not None and not total.mismatch:
            figures = [total.max_absolute, total.max_relative, total.cosine, total.snr_db]
        errors = self.local_error, self.inherited_error, self.total_error
        return {
            "value": self.value,
            "other_value": self.other_value,
            **_place_fields(self.place),
            "status": self.status,
            **dict(zip(FIGURES, (*errors, *figures), strict=True)),
            "note": self.note,
        }


def find_places(alignment: Alignment) -> dict[Node, Place]:
    tree = layers(alignment.program)
    return {
        node: Place(node, label, node.op_type, tree.layer_of(node).path)
        for node, label in alignment.program.labels().items()
    }


def ranked_rows(alignment: Alignment, tally: Tally, places: dict[Node, Place]) -> list[Row]:
    """Worst first, and among equals in the order of the run."""
    rows = []
    for pair in alignment.pairs:
        if record := tally.records.get(pair.index):
            node = pair.value.producer
            place = places[node] if node else Place(None, "", "", "/")
            rows.append(Row(pair, record, place, pair.value.name, pair.twin.name))
    return sorted(rows, key=lambda row: (row.status == CAUSE, row.record.severity), reverse=True)


def leading(rows: Iterable[Row], by: str) -> dict[str, Row]:
    """The worst row of each node, operator or layer."""
    groups: dict[str, Row] = {}
    for row in rows:
        if row.place.node is not None:
            groups.setdefault(getattr(row.place, "label" if by == "node" else by), row)
    return groups


def table_records(
    rows: Sequence[Row], places: Iterable[Place], by: str
) -> list[tuple[str, dict[str, Any]]]:
    """The name and the fields of each line of a table."""
    if not isinstance(by, str) or by not in COLUMNS:
        raise InputError(
            f"A comparison's table is by 'node', 'value', 'layer' or 'op', not {by!r}."
        )
    if by == "value":
        return [(row.value, row.fields()) for row in rows]
    groups = leading(rows, by)
    records = [(name, row.fields()) for name, row in groups.items()]
    blank = {"status": NOT_COMPARED, "note": "", "value": "", **dict.fromkeys(FIGURES, math.nan)}
    rest = (place for place in places if by == "node" and place.label not in groups)
    return records + [(place.label, blank | _place_fields(place)) for place in rest]


def _place_fields(place: Place) -> dict[str, str]:
    return {"node": place.label, "op": place.op, "layer": place.layer}
