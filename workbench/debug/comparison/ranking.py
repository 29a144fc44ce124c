"""The findings in order of local error, as tables, pictures and the widget read them."""

import math
from collections.abc import Iterable
from typing import Any

from workbench.analysis import layers
from workbench.debug.comparison.alignment import Alignment
from workbench.debug.comparison.rows import CAUSE, FIGURES, NOT_COMPARED, STATUSES, Place, Row
from workbench.debug.comparison.tally import Tally
from workbench.errors import InputError, unknown_name
from workbench.ir import Node, Value

COLUMNS = {
    "node": ("op", "status", *FIGURES, "note", "layer", "value"),
    "value": ("node", "op", "status", *FIGURES, "note", "layer", "other_value"),
    "layer": ("status", *FIGURES, "note", "node"),
    "op": ("status", *FIGURES, "note", "node"),
}

_NOWHERE = Place(None, "", "", "/")  # of an output that is an input or a weight


class Ranking:
    """`rows` has the worst first, and equals in the order of the run."""

    def __init__(self, alignment: Alignment, tally: Tally) -> None:
        self.program = alignment.program
        tree = layers(self.program)
        self.places: dict[Node | None, Place] = {
            node: Place(node, label, node.op_type, tree.layer_of(node).path)
            for node, label in self.program.labels().items()
        }
        self.in_order = [
            Row(pair, record, place, pair.value.name, pair.twin.name)
            for pair in alignment.pairs
            if (record := tally.records.get(pair.index))
            for place in [self.places.get(pair.value.producer, _NOWHERE)]
        ]
        self.rows = sorted(
            self.in_order, key=lambda row: (row.status == CAUSE, row.record.severity), reverse=True
        )
        self.first = next((row for row in self.rows if row.pair.index == tally.first), None)
        self.worst = self.first
        if self.first and not self.first.record.by_optimizer and self.rows[0].local_error > 0:
            self.worst = self.rows[0]

    def notable(self, by: str, limit: int) -> dict[str, Row]:
        """The worst nodes or layers. Those without any error of their own tell nothing."""
        rows = (row for row in self.rows if row.local_error > 0 or row is self.first)
        return dict(list(_leading(rows, by).items())[:limit])

    def records(self, by: str) -> list[tuple[str, dict[str, Any]]]:
        """The name and the fields of each line of a table."""
        if not isinstance(by, str) or by not in COLUMNS:
            raise InputError(f"The table is by 'node', 'value', 'layer' or 'op', not by {by!r}.")
        if by == "value":
            return [(row.value, row.fields()) for row in self.rows]
        groups = _leading(self.rows, by)
        gravest = _leading(sorted(self.rows, key=lambda row: STATUSES.index(row.status)), by)
        blank = {"status": NOT_COMPARED, "note": "", "value": ""} | dict.fromkeys(FIGURES, math.nan)
        rest = [p for p in self.places.values() if p.label not in groups] if by == "node" else []
        return [
            *((key, row.fields() | {"status": gravest[key].status}) for key, row in groups.items()),
            *((place.label, blank | place.fields()) for place in rest),
        ]

    def find(self, target: str | Node | Value) -> Row:
        """The row of a value, or the worst one of a node."""
        for row in self.rows:
            if target in (row.value, row.pair.value):
                return row
        for row in self.rows:
            if row.place.node and target in (row.place.label, row.place.node):
                return row
        if isinstance(target, Node | Value):
            raise InputError(f"{target} was not compared. The table by value lists what was.")
        raise unknown_name("aligned value", target, (row.value for row in self.rows))


def _leading(rows: Iterable[Row], by: str) -> dict[str, Row]:
    """The first row of each node, operator or layer."""
    groups: dict[str, Row] = {}
    for row in rows:
        if row.place.node is not None:
            groups.setdefault(row.place.fields()[by], row)
    return groups
