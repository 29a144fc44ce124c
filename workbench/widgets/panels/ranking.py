"""A table of nodes as a list that the browser sorts, and folds by layer."""

import functools
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import traitlets

from workbench.analysis.sizes import format_size, is_formula
from workbench.render.html import Html
from workbench.render.palette import BLUE
from workbench.results import Amount, Column, Doubt, NodeTable, Row, check_grouping
from workbench.support import printable
from workbench.widgets.base import script, stylesheet
from workbench.widgets.panels.base import Picker

_GROUPINGS = {"node": "Nodes", "op": "Operators", "layer": "Layers"}
_MOST_NODES = 5000
_NAME_LENGTH, _LAYER_LENGTH = 35, 30


def amount_text(amount: Amount, column: Column) -> str:
    return amount.text(functools.partial(format_size, format_number=column.format))


class RankedList(Picker):
    """The nodes, operators or layers, as `by` says, with bars for the first of `columns`.

    With `is_ranked`, the table's own order is kept. `pages` are further choices for `by`.
    The first figure of the nodes in `estimates` is marked as rough.
    """

    _esm, _css = script("ranking.js"), stylesheet("ranking.css")

    by = traitlets.Unicode("node").tag(sync=True)
    _content = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        table: NodeTable,
        columns: Sequence[Column],
        *,
        color: Callable[[Row], str] = lambda row: BLUE,
        estimates: Container[str] = (),
        is_ranked: bool = False,
        pages: Mapping[str, Html] = {},
        empty: str = "No node has a figure.",
    ) -> None:
        self._columns, self._color, self._pages = columns, color, pages
        self._table, self._estimates = NodeTable(columns, table.rows), estimates
        self._places = {row.node.label: row.node for row in table.rows}
        self._indices: dict[tuple[str, str], int] = {}
        self.names: list[str] = []
        rows = [row for row in table.rows if row.figures.get(columns[0].name, 0) != 0]
        if not is_ranked:
            rows.sort(key=lambda row: -_size(self._amounts([row])[0]))
        ranked = NodeTable(columns, rows)
        lists = {
            "node": [self._node_line(row) for row in rows[:_MOST_NODES]],
            "op": [
                self._line("op", name, own[0].node.label, own, name, f"× {len(own):,}")
                for name, own, _, _ in ranked.groups("op")
            ],
            "layer": [
                self._line("layer", path, path, all, path.rpartition("/")[2] or "whole model")
                | {"depth": depth}
                for path, _, all, depth in ranked.groups("layer")
                if all
            ],
        }
        content = {
            "groupings": _GROUPINGS | {name: name.title() for name in pages},
            "headings": [printable(column.title, 24) for column in columns],
            "lists": lists,
            "pages": dict(pages),
            "leftOut": max(len(rows) - _MOST_NODES, 0),
            "empty": empty,
            "isRanked": is_ranked,
        }
        super().__init__(_content=content)

    @traitlets.validate("by")
    def _check_grouping(self, proposal: Any) -> str:
        return check_grouping(proposal.value, [*_GROUPINGS, *self._pages])

    def marks(self, name: str | None) -> list[int]:
        """A node is also marked in its operator and its layer."""
        place = self._places.get(name or "")
        keys = [("node", name), ("op", place.op), ("layer", place.layer)] if place else []
        return [self._indices[key] for key in keys or [("layer", name)] if key in self._indices]

    def _amounts(self, rows: Sequence[Row]) -> list[Amount]:
        amounts = self._table.amounts(rows)
        return [amounts[column.name] for column in self._columns]

    def _node_line(self, row: Row) -> dict[str, Any]:
        """An exporter's name is a layer and an operator, or says nothing without its layer."""
        label, op = row.node.label, row.node.op
        layer, _, last = label.rpartition("/")
        name, kind = (layer, last) if layer and last.startswith(op) else (label, op)
        if label.startswith("node_") and row.node.layer != "/":
            name = _telling_part(row.node.layer)
            kind = label.removeprefix("node_") if label.startswith(f"node_{op}") else op
        return self._line("node", label, label, [row], name, kind) | {"color": self._color(row)}

    def _line(
        self, by: str, key: str, target: str, rows: Sequence[Row], name: str, kind: str = ""
    ) -> dict[str, Any]:
        self._indices[by, key] = len(self.names)
        self.names.append(target)
        amounts = self._amounts(rows)
        if by == "node" and key in self._estimates:
            amounts[0] = amounts[0]._replace(doubt=Doubt.ROUGH)
        return {
            "index": self._indices[by, key],
            "name": printable(name, _NAME_LENGTH),
            "whole": printable(key, 200),
            "kind": printable(kind, 24),
            "texts": list(map(amount_text, amounts, self._columns)),
            "sizes": list(map(_size, amounts)),
        }


def _telling_part(layer: str) -> str:
    """From its first numbered part to its last, and on while there is room: 'layer.2/output'."""
    # A bare number, as in a Sequential, says nothing without the name before it.
    if not (numbered := re.search(r"([^/]+/(?=\d))?[^/]*\d(.*\d)?[^/]*", layer)):
        return layer
    text, rest = numbered.group(), layer[numbered.end() :].split("/")[1:]
    while rest and len(text) + len(rest[0]) < _LAYER_LENGTH:
        text += f"/{rest.pop(0)}"
    return text


def _size(amount: Amount) -> float:
    """A number to sort by that JSON can hold. NaN and infinity lead, and the unknown come last."""
    if amount.known is None or is_formula(amount.known):
        return -1
    return float(f"{float(amount.known):.5g}") if math.isfinite(amount.known) else 1e300
