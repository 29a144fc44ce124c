"""`Mending`, the result of `mend`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar, Generic, NamedTuple, TypeVar

from workbench import hooks
from workbench.comparison.mending import wording
from workbench.comparison.mending.causes import Cause
from workbench.comparison.mending.pieces import weight_bytes
from workbench.comparison.mending.wording import Outcome, format_share
from workbench.ir import Node, Program, topological_order
from workbench.ir.pickling import Linked
from workbench.results import (
    Column,
    Format,
    NodeTable,
    Record,
    Result,
    Row,
    snapshot,
    with_layers,
    worst,
)
from workbench.runtime.inputs import shapes_of
from workbench.support import (
    Cells,
    counted,
    format_bytes,
    format_count,
    format_error,
    format_figure,
    format_seconds,
    report,
    short_name,
)
from workbench.timing import Measurement

M = TypeVar("M")
"""`Model`, which lies above this layer."""

_LISTED = 10


class Figures(NamedTuple):
    """Of one model. What was not measured is None."""

    error: float | None
    weight_bytes: int
    narrow_share: float | None  # of the MACs
    time: Measurement | None = None  # of one run in ONNX Runtime


class Mending(Result, Linked, Generic[M]):
    """A model with parts of its reference restored, and why those. `wb.mend` makes one.

        fix.model.save("mended.onnx")
        quantize_static(..., nodes_to_exclude=fix.restored)

    Attributes:
        model: The mended model. It has the inputs and outputs of the other model.
        error: Its error on the feeds, or the mean of the metric.
        reached: Whether that is within the `goal` that was asked for.
        restored: The names of the reference's nodes that it has, in running order.
        figures: The `error`, `weight_bytes`, `narrow_share` and `time` of the "reference", the
            "other" and the "mended" model.
        attempts: Those of each model that was measured on all feeds.
        title: What was mended.
        verdict: The finding, in a sentence or two.
        speed: How it compares with the reference in ONNX Runtime, or '' if it was not timed.
    """

    FORMAT = Format("workbench.mending", 1)
    COLUMNS: ClassVar = {
        "node": ("op", "effect", "reason", "macs", "added_bytes", "layer"),
        "op": ("nodes", "effect", "macs", "added_bytes"),
        "layer": (),
    }
    DTYPES: ClassVar = {"effect": float}

    def __init__(self, model: M, reference: Program, outcome: Outcome) -> None:
        judge, search = outcome.judge, outcome.search
        self.model, self.goal, self.error = model, outcome.goal, search.best.score.error
        self.reached: bool = self.error <= self.goal
        self._reference, self._has_metric = reference, judge.metric is not None
        self._shapes = shapes_of(judge.split(judge.feeds[0])[0])
        self._is_interrupted, self._feeds = outcome.is_interrupted, len(judge.feeds)
        self._engines = judge.engine.name, outcome.timed_engine.name
        named = list(_rows(outcome))
        self._rows = sorted(
            (row for _, row in named), key=lambda row: -(row.figures["effect"] or 0)
        )
        self.restored: list[str] = list(dict.fromkeys(name for name, _ in named))
        share = judge.pieces.narrow_share
        complete = {each.choice: each for each in search.attempts if each.is_complete}
        self.attempts = tuple(
            Figures(each.score.error, each.size, share(each.choice)) for each in complete.values()
        )
        figures = {
            "reference": Figures(None, weight_bytes(reference), None),
            "other": self.attempts[0],
            "mended": Figures(self.error, search.best.size, share(search.best.choice)),
        }
        times = {name: time for name, time in outcome.times.items() if not isinstance(time, str)}
        self.figures = {name: own._replace(time=times.get(name)) for name, own in figures.items()}
        own, theirs = short_name(reference.name), short_name(judge.pieces.other.name)
        self.title: str = f"{theirs}, mended with {'its reference' if own == theirs else own}"
        self.verdict: str = wording.write_verdict(outcome)
        self.speed: str = wording.write_speed(outcome)
        self._notes_on_errors = tuple(wording.notes_on_errors(outcome))
        others = *wording.notes_on_names(outcome), *wording.notes_on_times(outcome)
        self._notes = self._notes_on_errors + others

    @property
    def notes(self) -> tuple[str, ...]:
        """What qualifies the figures, such as an interrupt or noisy times."""
        return self._notes

    @property
    def node_table(self) -> NodeTable:
        """The restored nodes, those with the largest effect first."""
        columns = [
            Column("effect", "Effect", self._format, worst, log=True),
            Column("macs", "MACs", format_count),
            Column("added_bytes", "Added weights", format_bytes),
        ]
        return NodeTable(columns, self._rows)

    def plot(self) -> hooks.Figure:
        """The error of each model that was tried, against the size of its weights."""
        figure: hooks.Figure = hooks.render("mending").size_chart(self)
        return figure

    def to_dict(self) -> Record:
        """All but the model as plain data for JSON, where a figure that is not finite is None."""
        return {
            **self.FORMAT._asdict(),
            "verdict": self.verdict,
            "speed": self.speed,
            "notes": list(self.notes),
            "goal": self.goal,
            "error": _finite(self.error),
            "reached": self.reached,
            "interrupted": self._is_interrupted,
            "feeds": self._feeds,
            "backend": self._engines[0],
            "restored": list(self.restored),
            "figures": {name: _record(figures) for name, figures in self.figures.items()},
            "attempts": list(map(_record, self.attempts)),
            "nodes": [row | {"effect": _finite(row["effect"])} for row in self.records()],
        }

    def _format(self, error: float) -> str:
        return format_figure(error) if self._has_metric else format_error(error)

    def _basis(self) -> str:
        timed = f" Times are those of the first feed in {self._engines[1]}." * bool(self.speed)
        return f"Measured on {counted(self._feeds, 'feed')} in {self._engines[0]}.{timed}"

    def _model_cells(self) -> Cells:
        header = ["Model", "Metric" if self._has_metric else "Error", "Weights", "Narrow MACs"]
        rows = [
            [
                name,
                "" if error is None else self._format(error),
                format_bytes(size),
                "" if error is None else format_share(share),
                format_seconds(time.median) + " (noisy)" * bool(time.doubt) if time else "unknown",
            ]
            for name, (error, size, share, time) in self.figures.items()
        ]
        return Cells([*header, "Time"], rows, range(1, 5))

    def _node_cells(self) -> tuple[Cells, str]:
        """The first few restored nodes, and a line about the rest."""
        shown, more = self._rows[:_LISTED], len(self._rows) - _LISTED
        rows = [[row.node.label, row.node.op, row.details["reason"]] for row in shown]
        cells = with_layers(
            Cells(["Restored", "Op", "Why"], rows, range(0)), [r.node for r in shown]
        )
        return cells, f"and {more:,} more, in .table()" if more > 0 else ""

    def __str__(self) -> str:
        cells, rest = self._node_cells()
        nodes = f"\n\n{cells}\n{rest}".rstrip() if cells.rows else ""
        heading = filter(None, [self.title, self.verdict, self.speed])
        return report(heading, f"{self._model_cells()}{nodes}", [self._basis()], self.notes)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("mending").mending_html(self))


def _rows(outcome: Outcome) -> Iterator[tuple[str, Row]]:
    """Each restored node's name and row, in running order."""
    pieces, choice = outcome.judge.pieces, outcome.search.best.choice
    gravest: dict[int, Cause] = {}
    for cause in outcome.search.causes:
        for index in cause.needs if cause.needs <= choice else ():
            gravest.setdefault(index, cause)
    for cause in outcome.search.causes:  # Some readers of a tensor may go on rounding it.
        for index in cause.needs & choice:
            if pieces.givers.get(cause.link.value) in choice:
                gravest[index] = max(gravest.get(index, cause), cause, key=lambda c: c.weight)
    owners = {node: index for index in sorted(choice) for node in pieces.nodes([index])}
    owners |= {pieces.all[index].node: index for index in choice}
    added = Counter[Node]()
    for index in choice:
        added[pieces.heaviest(index)] += pieces.added_bytes[index]
    infos = snapshot(pieces.reference)
    for node in (n for graph in pieces.reference.graph.walk() for n in topological_order(graph)):
        if (owner := owners.get(node)) is not None:
            piece, reason = pieces.all[owner], gravest.get(owner)
            figures = {
                "effect": reason.effect if reason else None,
                "macs": pieces.macs.get(node),
                "added_bytes": added[node],
            }
            details = {"reason": wording.write_reason(outcome, node, piece, reason)}
            yield node.name or infos[node].label, Row(infos[node], figures, details)


def _finite(figure: float | None) -> float | None:
    return figure if figure is not None and math.isfinite(figure) else None


def _record(figures: Figures) -> Record:
    time = figures.time and {"seconds": figures.time.median, "doubt": figures.time.doubt}
    return {**figures._asdict(), "error": _finite(figures.error), "time": time}
