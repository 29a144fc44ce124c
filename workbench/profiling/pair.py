"""Two profiles side by side."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Protocol

from workbench import hooks
from workbench.profiling.counterparts import Places, Profiled, common_places
from workbench.results import NodeTable, Record
from workbench.support import Cells, format_figure, format_seconds, report

_LISTED = 10
_COLUMNS = ["first_seconds", "second_seconds", "difference_seconds", "speedup"]


class Timed(Profiled, Protocol):
    @property
    def notes(self) -> list[str]: ...

    def records(self, by: str, *, depth: int | None) -> list[Record]: ...


class ProfileComparison:
    """Two profiles with like beside like. `Profile.compare` makes one.

        pair = model.profile(x).compare(model.profile(x, backend="onnxruntime"))
        pair.table(by="layer", depth=2)
        pair.plot(by="op")

    `names` tells the two apart in charts.
    """

    def __init__(self, first: Timed, second: Timed, names: tuple[str, str] | None = None):
        self.first, self.second = first, second
        self.names = names or _telling_names(first, second)

    @property
    def speedup(self) -> float:
        """The time of a whole run in the first, divided by that in the second."""
        return self.first.data.total.median / self.second.data.total.median

    @property
    def summary(self) -> str:
        """Which is faster, unless the noise hides it."""
        slow, fast = (0, 1) if self.speedup > 1 else (1, 0)
        totals = [self.first.data.total, self.second.data.total]
        times = " against ".join(format_seconds(totals[side].median) for side in (fast, slow))
        if totals[fast].quartiles[2] >= totals[slow].quartiles[0]:
            return f"The difference is within the noise: {times}, and their quartiles overlap."
        factor = format_figure(max(self.speedup, 1 / self.speedup))
        return f"{self.names[fast]} is {factor} times as fast as {self.names[slow]}: {times}."

    @property
    def notes(self) -> list[str]:
        """The reasons for caution of both."""
        sides = zip(self.names, (self.first, self.second), strict=True)
        return [f"{name}: {note}" for name, profile in sides for note in profile.notes]

    def records(self, by: str = "node", *, depth: int | None = None) -> list[Record]:
        """The rows of `table` as dictionaries."""
        first, second = (self._seconds(side, by, depth) for side in (0, 1))
        records = []
        for name in {**first, **second}:
            before, after = first.get(name), second.get(name)
            speedup = before / after if before and after else None
            figures = before, after, (after or 0.0) - (before or 0.0), speedup
            records.append({by: name, **dict(zip(_COLUMNS, figures, strict=True))})
        return sorted(records, key=lambda record: -abs(record["difference_seconds"]))

    def table(self, by: str = "node", *, depth: int | None = None) -> hooks.DataFrame:
        """Both times of each row, the largest differences first. A row that one lacks is NaN."""
        return (
            hooks.frame(self.records(by, depth=depth), [by, *_COLUMNS]).set_index(by).astype(float)
        )

    def plot(self, by: str = "op", *, top: int = 12, depth: int | None = None) -> hooks.Figure:
        """A pair of bars for each of the `top` slowest rows."""
        figure: hooks.Figure = hooks.render("profiling.charts").paired_bars(self, by, top, depth)
        return figure

    def _seconds(self, side: int, by: str, depth: int | None) -> dict[str, float]:
        profile = (self.first, self.second)[side]
        records = profile.records(by, depth=depth)  # It also checks the arguments.
        if by == "kernel":
            return {record[by]: record["seconds"] for record in records}
        seconds: dict[str, float] = defaultdict(float)
        if by == "node":
            groups = [(row.node.label, [row]) for row in self._tables[side].rows]
        else:
            groups = [(group.name, group.own) for group in self._tables[side].groups(by, depth)]
        for name, rows in groups:
            seconds[name] += sum(row.figures["seconds"] for row in rows)
        return seconds

    @cached_property
    def _tables(self) -> tuple[NodeTable, NodeTable]:
        """Both, with each row under the first's node that does the same work."""
        ours, theirs = common_places(self.first, self.second)
        taken = {row.node.label for row in self.first.node_table.rows}
        for node in (row.node for row in self.second.node_table.rows):
            if node not in theirs and node.label in taken:  # It must not pass for the first's.
                theirs[node] = node._replace(label=f"{node.label} ({self.names[1]})")
        return _moved(self.first.node_table, ours), _moved(self.second.node_table, theirs)

    def __str__(self) -> str:
        return report([self.summary], differences_by_op(self), [], self.notes)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("profiling.card").comparison_html(self))


def _moved(table: NodeTable, places: Places) -> NodeTable:
    rows = [row._replace(node=places.get(row.node, row.node)) for row in table.rows]
    return NodeTable(table.columns, rows)


def differences_by_op(pair: ProfileComparison) -> Cells:
    rows = [
        [
            record["op"],
            *("" if record[c] is None else format_seconds(record[c]) for c in _COLUMNS[:2]),
            f"{format_figure(record['speedup'])}×" if record["speedup"] else "",
        ]
        for record in pair.records("op")[:_LISTED]
    ]
    return Cells(["op", *pair.names, "speed-up"], rows, range(1, 4))


def _telling_names(first: Timed, second: Timed) -> tuple[str, str]:
    def traits(profile: Timed) -> list[str]:
        shape = next(iter(profile.data.input_shapes.values()), ())
        host = str(profile.data.machine.get("host"))
        return [profile.data.model, profile.data.backend, "×".join(map(str, shape)), host]

    differing = [
        pair for pair in zip(traits(first), traits(second), strict=True) if len({*pair}) > 1
    ]
    return (
        ", ".join(one for one, _ in differing) or "first",
        ", ".join(other for _, other in differing) or "second",
    )
