"""The findings in order of local error, as tables, pictures and the widget read them."""

import math
from collections import defaultdict
from collections.abc import Sequence

from workbench.comparison.alignment import Alignment
from workbench.comparison.rows import CAUSE, FIGURES, NOT_COMPARED, STATUSES, ValueRow
from workbench.comparison.tally import Tally
from workbench.errors import UnknownNameError
from workbench.ir import Value
from workbench.results import Column, NodeInfo, NodeTable, Row, snapshot, worst
from workbench.structure import Name, Reading, names_in, nodes_of
from workbench.support import format_error

UNCOMPARED = {"status": NOT_COMPARED, "note": "", "value": ""} | dict.fromkeys(FIGURES, math.nan)
ERRORS = {
    kind: Column(f"{kind}_error", f"{kind.title()} error", format_error, worst, log=True)
    for kind in ("local", "inherited", "total")
}
_NOWHERE = NodeInfo(None, "", "", "/")  # of an output that is an input or a weight


class Ranking:
    """`rows` has the worst first, and equals in the order of the run."""

    def __init__(self, alignment: Alignment, tally: Tally) -> None:
        self.program = alignment.program
        self._names, self._places = names_in(self.program).frozen(), snapshot(self.program)
        self.in_order = [
            ValueRow(
                pair,
                record,
                node,
                self._places[node] if node else _NOWHERE,
                pair.value.name,
                pair.ends[0].value.name,
            )
            for pair in alignment.pairs
            if (record := tally.records.get(pair.index))
            for node in [pair.value.producer]
        ]
        self.rows = sorted(
            self.in_order, key=lambda row: (row.status == CAUSE, row.record.severity), reverse=True
        )
        self.first = next((row for row in self.rows if row.pair.index == tally.first), None)
        self.worst = self.first
        if self.first and not self.first.record.by_optimizer and self.rows[0].local_error > 0:
            self.worst = self.rows[0]

    def notable(self, by: str, limit: int) -> dict[str, ValueRow]:
        """The worst nodes or layers. Those without any error of their own tell nothing."""
        leading: dict[str, ValueRow] = {}
        for row in self.rows:
            if row.node and (row.local_error > 0 or row is self.first) and len(leading) < limit:
                leading.setdefault(row.place.layer if by == "layer" else row.place.label, row)
        return leading

    def node_table(self) -> NodeTable:
        """Each node with the fields of its worst value, then the nodes that were not compared."""
        values = defaultdict(list)
        for row in self.rows:
            values[row.place].append(row)
        values.pop(_NOWHERE, None)
        rest = [
            Row(place, {}, UNCOMPARED) for place in self._places.values() if place not in values
        ]
        return NodeTable([*ERRORS.values()], [*map(_node_row, values.values()), *rest])

    def find(self, target: Name) -> ValueRow:
        """The row of a value, or the worst one of a node, a layer or whatever else is named."""
        items = [row.pair.value for row in self.rows if target == row.value]
        items = items or list(self._names.lookup(target, Reading.VALUE, kind="aligned value").items)
        nodes = {node for item in items if not isinstance(item, Value) for node in nodes_of(item)}
        for row in self.rows:
            if row.node in nodes or row.pair.value in items:
                return row
        raise UnknownNameError(f"{target} was not compared. The table by value lists what was.")


def _node_row(rows: Sequence[ValueRow]) -> Row:
    figures = {
        name: max(errors)
        for name, *_ in ERRORS.values()
        if (errors := [error for row in rows if not math.isnan(error := getattr(row, name))])
    }
    status = min((row.status for row in rows), key=STATUSES.index)
    return Row(rows[0].place, figures, rows[0].fields() | {"status": status})
