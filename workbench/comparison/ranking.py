"""The findings in order of local error or effect, for tables, pictures and the widget."""

import math
from collections import defaultdict
from collections.abc import Sequence

from workbench.comparison.alignment import Alignment, Pair
from workbench.comparison.extent import vague_piece
from workbench.comparison.rows import CAUSE, FIGURES, NOT_COMPARED, STATUSES, ValueRow
from workbench.comparison.tally import Tally
from workbench.errors import UnknownNameError
from workbench.ir import Value, descendants
from workbench.results import Column, NodeInfo, NodeTable, Row, snapshot, worst
from workbench.structure import Name, Reading, names_in, nodes_of
from workbench.support import format_error

UNCOMPARED = {"status": NOT_COMPARED, "note": "", "value": ""} | dict.fromkeys(FIGURES, math.nan)
ERRORS = {
    kind: Column(f"{kind}_error", f"{kind.title()} error", format_error, worst, log=True)
    for kind in ("local", "inherited", "total")
}
EFFECT = Column("effect", "Effect on the outputs", format_error, worst, log=True)
_NOWHERE = NodeInfo(None, "", "", "/")  # of an output that is an input or a weight


class Ranking:
    """`rows` has the worst first, and equals in the order of the run.

    `first` is the first row to diverge, and `largest` has the largest local error. Either may be
    that of a quantized input, which `first_node` and `worst` pass over.
    """

    def __init__(self, alignment: Alignment, tally: Tally) -> None:
        self.program, self.has_effects = alignment.program, tally.effects is not None
        self._names, self._places = names_in(self.program).frozen(), snapshot(self.program)
        self.in_order = [
            self._row(pair, tally) for pair in alignment.pairs if pair.index in tally.records
        ]
        by_error = sorted(
            self.in_order, key=lambda row: (row.status == CAUSE, row.record.severity), reverse=True
        )
        output_is_ruined = any(row.record.total_ruin for row in by_error)

        def urgency(row: ValueRow) -> tuple[bool, float]:
            """A ruined channel leads, unless the effects would show what it does."""
            if row.effect is None:
                is_broken = row.local_error == math.inf and row.status == CAUSE
                return is_broken or bool(row.record.ruin), is_broken
            if math.isnan(row.effect):
                return row.record.by_optimizer or row.local_error == math.inf, -1
            return (
                bool(row.record.ruin) and output_is_ruined
            ) or row.effect == math.inf, row.effect

        self.rows = sorted(by_error, key=urgency, reverse=True)
        self.first = next((row for row in self.in_order if row.pair.index == tally.first), None)
        self.largest = by_error[0] if by_error else None
        self.first_node = self.worst = self.first
        if self.first and self.first.pair.is_rounded_input:
            later = (row for row in self.in_order if row.node and row.record.diverges)
            self.first_node = self.worst = next(later, None)
        if self.first_node and not self.first_node.record.by_optimizer:
            leader = next(row for row in self.rows if not row.pair.is_rounded_input)
            self.worst = leader if _has_error(leader) else self.first_node
        compared = [
            p for p in alignment.pairs if p.index in tally.records or p.index in tally.dropped
        ]
        blamed = [row.pair for row in (self.first_node, self.worst) if row]
        self.vagueness = max((vague_piece(alignment, compared, pair) for pair in blamed), default=0)
        """How many nodes the blame would have to cover, if they are too many to name one."""

    def _row(self, pair: Pair, tally: Tally) -> ValueRow:
        node, record, name = pair.value.producer, tally.records[pair.index], pair.value.name
        place = NodeInfo(None, name, "Input", "/") if pair.is_rounded_input else _NOWHERE
        effect = None
        if tally.effects is not None:
            known = None if record.by_optimizer else tally.effects.get(pair.index)
            effect = known.error if known else math.nan
        twin = pair.twin if pair.is_output else pair.ends[0].value
        place = self._places[node] if node else place
        return ValueRow(pair, record, node, place, name, twin.name, effect)

    @property
    def columns(self) -> list[Column]:
        """The one that ranks comes first."""
        return [EFFECT] * self.has_effects + [*ERRORS.values()]

    def notable(self, by: str, limit: int) -> dict[str, ValueRow]:
        """The worst nodes and inputs, or layers. Those with no error of their own tell nothing."""
        leading: dict[str, ValueRow] = {}
        for row in self.rows:
            is_listed = row.node or (by == "node" and row.pair.is_rounded_input)
            if is_listed and (_has_error(row) or row is self.first) and len(leading) < limit:
                leading.setdefault(row.place.layer if by == "layer" else row.place.label, row)
        return leading

    def node_table(self, *, with_inputs: bool = False) -> NodeTable:
        """Each node with the fields of its worst value, then the nodes that were not compared."""
        values = defaultdict(list)
        for row in self.rows:
            if row.node or (with_inputs and row.pair.is_rounded_input):
                values[row.place].append(row)
        rest = [
            Row(place, {}, UNCOMPARED) for place in self._places.values() if place not in values
        ]
        return NodeTable(self.columns, [*map(_node_row, values.values()), *rest])

    def end_of_piece(self, label: str) -> ValueRow | None:
        """The first compared value that comes of a node, and so has that node's error too."""
        nodes = (node for node, place in self._places.items() if place.label == label)
        if (node := next(nodes, None)) is None or node.graph is None:
            return None
        later = descendants(node.graph, node.results)
        return next((row for row in self.in_order if row.pair.value in later), None)

    def find(self, target: Name) -> ValueRow:
        """The row of a value, or the worst one of a node, a layer or whatever else is named."""
        items = [row.pair.value for row in self.rows if target == row.value]
        items = items or list(self._names.lookup(target, Reading.VALUE, kind="aligned value").items)
        nodes = {node for item in items if not isinstance(item, Value) for node in nodes_of(item)}
        for row in self.rows:
            if row.node in nodes or row.pair.value in items:
                return row
        raise UnknownNameError(f"{target} was not compared. The table by value lists what was.")


def _has_error(row: ValueRow) -> bool:
    return row.local_error > 0 or (row.effect or 0) > 0


def _node_row(rows: Sequence[ValueRow]) -> Row:
    figures: dict[str, float | None] = {
        name: max(errors)
        for name, *_ in ERRORS.values()
        if (errors := [error for row in rows if not math.isnan(error := getattr(row, name))])
    }
    if (effect := rows[0].effect) is not None:
        figures[EFFECT.name] = None if math.isnan(effect) else effect
    status = min((row.status for row in rows), key=STATUSES.index)
    return Row(rows[0].place, figures, rows[0].fields() | {"status": status})
