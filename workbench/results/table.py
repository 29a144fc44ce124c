"""The table of nodes that every tool fills, and its groups."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.errors import unknown_name
from workbench.results.amounts import Amount, Combine, roll_up, worst
from workbench.results.files import Record
from workbench.results.nodes import NO_LAYER, NodeInfo
from workbench.results.overlay import Overlay
from workbench.support import format_figure


class Column(NamedTuple):
    """A figure that rolls up. `format` gives it its unit, and `combine` is `sum` or `worst`."""

    name: str
    title: str
    format: Callable[[float], str] = format_figure
    combine: Combine = sum
    log: bool = False


class Row(NamedTuple):
    """A figure is a number, an `Amount`, None when unknown, or left out where it does not apply."""

    node: NodeInfo
    figures: Mapping[str, Any]
    details: Mapping[str, Any] = {}  # what does not roll up

    def record(self) -> Record:
        key, label, op, layer = self.node
        figures = {name: getattr(each, "known", each) for name, each in self.figures.items()}
        return {"node": label, "op": op, "layer": layer, "key": key, **figures, **self.details}


class Group(NamedTuple):
    """The rows of an operator or of a layer. Only a layer has more `rows` than its `own`."""

    name: str
    own: list[Row]
    rows: list[Row]
    depth: int = 0


@dataclass(frozen=True)
class NodeTable:
    """Groups come in the order of their first rows, unless `layers` gives one."""

    columns: Sequence[Column]
    rows: Sequence[Row]
    layers: Sequence[str] = ()

    def groups(self, by: str, depth: int | None = None) -> list[Group]:
        """By "op", "layer" or a detail. Each layer precedes its children, down to `depth`."""
        if by == "layer":
            return self._layer_groups(depth)
        members = defaultdict(list)
        for row in self.rows:
            members[row.node.op if by == "op" else row.details[by]].append(row)
        return [Group(name, rows, rows) for name, rows in members.items()]

    def amounts(self, rows: Sequence[Row]) -> dict[str, Amount]:
        return {
            name: roll_up((row.figures[name] for row in rows if name in row.figures), combine)
            for name, _, _, combine, _ in self.columns
        }

    def exact(self, rows: Sequence[Row], prefix: str = "") -> Record:
        """The count of nodes, and each figure where it is certain."""
        figures = {prefix + name: amount.exact for name, amount in self.amounts(rows).items()}
        return {prefix + "nodes": sum(row.node.key is not None for row in rows), **figures}

    def overlay(self, name: str) -> Overlay:
        columns = {column.name: column for column in self.columns}
        if name not in columns:
            raise unknown_name("figure", name, columns)
        _, title, format, combine, log = columns[name]
        rows = [row for row in self.rows if row.node.key is not None]
        values = {row.node.label: row.figures[name] for row in rows if name in row.figures}
        fold: Any = "max" if combine is worst else "sum"
        return Overlay(title, values, format, fold, log, [row.node for row in rows])

    def _layer_groups(self, depth: int | None) -> list[Group]:
        groups = {"/": Group("/", [], [])}
        children: dict[str, list[str]] = defaultdict(list)

        @functools.cache
        def around(layer: str) -> list[Group]:
            paths = enclosing_layers(layer)[: None if depth is None else depth + 1]
            for level, path in enumerate(paths):
                if path not in groups:
                    groups[path] = Group(path, [], [], level)
                    children[paths[level - 1]].append(path)
            return [groups[path] for path in paths]

        for layer in self.layers:
            around(layer)
        for row in self.rows:
            around(row.node.layer)[-1].own.append(row)
            for group in around(row.node.layer):
                group.rows.append(row)
        ordered, pending = [], ["/"]
        while pending:
            ordered.append(groups[path := pending.pop()])
            pending += reversed(children[path])
        return ordered


def enclosing_layers(path: str) -> list[str]:
    """'/a/b' gives '/', '/a' and '/a/b'."""
    if path == NO_LAYER:
        return ["/", NO_LAYER]
    names = path.split("/")[1:] if path != "/" else []
    return ["/", *("/" + "/".join(names[: depth + 1]) for depth in range(len(names)))]
