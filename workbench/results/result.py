"""From a tool's table of nodes to its DataFrames, its colours and its files."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from workbench import hooks
from workbench.errors import InputError, UnknownNameError, unknown_name
from workbench.results.files import Record, Saved, to_csv
from workbench.results.overlay import Overlay
from workbench.results.table import Group, NodeTable


class Result(Saved):
    """A tool gives a `FORMAT`, a `node_table` and its `notes`. The rest has defaults."""

    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {"node": (), "op": (), "layer": ()}
    """The groupings, each with the columns to show, or none for all."""
    DTYPES: ClassVar[Mapping[str, type]] = {}
    """For the columns that must not become integers when all of their figures are unknown."""

    @property
    @abstractmethod
    def node_table(self) -> NodeTable:
        """The figures of each node."""

    @property
    def notes(self) -> Sequence[str]:
        """Reasons for caution."""
        return ()

    def table(self, by: str = "node", *, depth: int | None = None) -> hooks.DataFrame:
        """A DataFrame with a row for each node, operator or layer. An unknown is missing, never 0.

        By layer, `own_` columns cover a layer's own nodes, and `total_` ones its sublayers too.
        `depth` counts deeper layers' nodes as those of the layer around them.
        """
        pandas, records = hooks.require("pandas", "A table"), self.records(by, depth=depth)
        columns = {}
        for name in self._columns(by, records):
            cells = [record.get(name) for record in records]
            dtype = self.DTYPES.get(name) or self.DTYPES.get(re.sub("^(own|total)_", "", name))
            columns[name] = pandas.Series(cells, dtype=dtype or _integer_dtype(cells))
        return hooks.frame(columns).set_index(by)

    def records(self, by: str = "node", *, depth: int | None = None) -> list[Record]:
        """The rows of `table` as dictionaries."""
        check_grouping(by, self.COLUMNS)
        if depth is not None and (by != "layer" or not isinstance(depth, int) or depth < 0):
            raise InputError("depth= goes with by='layer', and is a whole number from 0 up.")
        return self._records(by, depth)

    def overlay(self, figure: str | None = None) -> Overlay:
        """What `model.show(color=...)` paints: the main figure, or the one that is named."""
        return self.node_table.overlay(figure or self.node_table.columns[0].name)

    def show(self, **options: Any) -> hooks.View:
        """Its model, painted and with its panel in front. It takes the options of `Model.show`."""
        view: hooks.View = hooks.widgets("view").show(self, **options)
        return view

    def to_csv(self, by: str = "node") -> str:
        """The table as CSV."""
        records = self.records(by)
        return to_csv(self._columns(by, records), records)

    def to_dict(self) -> Record:
        """Everything, as the JSON data that `save` writes."""
        return {**self.FORMAT._asdict(), "notes": list(self.notes), "nodes": self.records()}

    def _records(self, by: str, depth: int | None) -> list[Record]:
        table = self.node_table
        if by == "node":
            return [row.record() for row in table.rows]
        records = []
        for group in table.groups(by, depth):
            records.append({by: group.name, **self._describe(group, by)})
            if by == "layer":
                totals = table.exact(group.own, "own_") | table.exact(group.rows, "total_")
                records[-1] |= {"depth": group.depth, **totals}
        return records

    def _describe(self, group: Group, by: str) -> Record:
        return {} if by == "layer" else self.node_table.exact(group.rows)

    def _columns(self, by: str, records: Sequence[Record]) -> list[str]:
        shown = self.COLUMNS[by] or [name for record in records for name in record]
        figures = ["nodes", *(column.name for column in self.node_table.columns)]
        both = [f"{extent}_{name}" for name in figures for extent in ("own", "total")]
        shared = {"node": ["key"], "layer": ["depth", *both]}.get(by, [])
        return list(dict.fromkeys([by, *shown, *shared]))


def check_grouping(by: object, groupings: Collection[str]) -> str:
    if not isinstance(by, str) or by not in groupings:
        error = unknown_name("grouping", by, groupings)
        raise UnknownNameError(f"{error} Rows are grouped by those, not by {by!r}.")
    return by


def _integer_dtype(cells: Sequence[Any]) -> Any:
    """Integers stay exact: a missing or a huge one must not turn the column into floats."""
    if not all(cell is None or type(cell) is int for cell in cells):
        return None
    return (
        object
        if any(cell and cell >= 2**63 for cell in cells)
        else "Int64"
        if None in cells
        else "int64"
    )
