"""A comparison in the view: its ranked list over both tensors, and its chart under the graph."""

import traitlets

from workbench.comparison import Comparison
from workbench.comparison.ranking import EFFECT, ERRORS, Ranking
from workbench.comparison.rows import CAUSE, ValueRow
from workbench.errors import InputError, WorkbenchError
from workbench.ir import required_inputs
from workbench.render import html
from workbench.render.comparison import card
from workbench.render.comparison.chart import points
from workbench.render.palette import GREY, RED
from workbench.runtime.inputs import shapes_of
from workbench.support import printable
from workbench.tensors import subtract
from workbench.widgets.base import script, stylesheet
from workbench.widgets.panels.base import Choice, Picker
from workbench.widgets.panels.ranking import RankedList
from workbench.widgets.panels.table import TablePanel
from workbench.widgets.tensors import TensorPanel

_CHART_INCHES = 6.4, 1.45


class ComparisonPanel(TablePanel):
    """A layer shows the figures and the tensors of its worst node."""

    title = "Error"

    def __init__(self, comparison: Comparison) -> None:
        self._ranking = ranking = comparison._ranking
        super().__init__(comparison, ranking.program)
        names = [value.name for value in required_inputs(ranking.program.graph)]
        self.inputs = {name: comparison._feed[name] for name in names if name in comparison._feed}
        self.shapes = shapes_of(self.inputs)
        others = (comparison.overlay(kind) for kind in list(ERRORS)[not ranking.has_effects :])
        self.colors = {**self.colors, **{overlay.title: overlay for overlay in others}}
        self.tensors = TensorPanel(linked=True)
        self.inside = [self.ranking, self.tensors]
        self.below = ErrorChart(ranking) if points(ranking) else None
        self._inspected: ValueRow | None = None

    def ranked(self) -> RankedList:
        changes = self.result.changes
        same = html.note("The two sides have the same nodes and weights.")
        columns = {**ERRORS, "effect": EFFECT}
        shown = ("effect", "local") if self._ranking.has_effects else ("local", "total")
        return RankedList(
            self._ranking.node_table(with_inputs=True),
            [columns[kind]._replace(title=kind.title()) for kind in shown],
            color=lambda row: RED if row.details["status"] == CAUSE else GREY,
            is_ranked=True,
            pages={"structure": card.changes_table(changes) if changes else same},
            empty="No node has any error of its own.",
        )

    def start(self) -> str | None:
        worst = None if self._ranking.vagueness else self._ranking.worst
        return worst.place.label or None if worst else None

    def heading(self) -> html.Html:
        return card.heading(self.result)

    def describe(self, choice: Choice | None) -> html.Html:
        if choice is None:
            return html.note(f"{self.result.title}. Click a node to see both of its tensors.")
        if (row := self._worst_in(choice)) is None:
            name = choice.group or choice.name
            end = None if choice.group else self._ranking.end_of_piece(name)
            where = f" Its error counts for {end.place.op} {end.place.label}." if end else ""
            return html.note(f"{name} has no aligned result, so it was not compared.{where}")
        op, name = html.tag("b", row.place.op or "Output"), row.place.label or row.value
        only_dtypes = row.note == " against ".join(row.record.dtypes)
        return html.join(
            [
                html.note(f"The worst node in {choice.group}:") if choice.group else "",
                html.tag("div", op, " ", html.code(name)),
                html.facts({name: text for name, text in row.figures().items() if text}),
                html.note(row.note, warning=not only_dtypes) if row.note else "",
            ]
        )

    def figure(self, choice: Choice) -> str:
        """Unnamed, a local error of 0 would read as a correct value."""
        figure = super().figure(choice)
        return figure and f"{'effect' if self._ranking.has_effects else 'local'} {figure}"

    def show(self, choice: Choice | None) -> None:
        row = self._worst_in(choice) if choice else None
        if row is None:
            self.tensors.inspect([])
        elif row is not self._inspected:  # Each costs a run of both sides.
            self._inspect(row)
        self._inspected = row

    def still(self) -> html.Html:
        return html.Html(card.comparison_html(self.result, self._ranking))

    def _worst_in(self, choice: Choice) -> ValueRow | None:
        labels = set(choice.nodes)
        if labels:
            return next((row for row in self._ranking.rows if row.place.label in labels), None)
        try:
            return self._ranking.find(choice.name)
        except InputError:
            return None

    def _inspect(self, row: ValueRow) -> None:
        try:
            reference, other, local = self.result.tensors(row.pair.value)
        except WorkbenchError as error:
            self.tensors.inspect([], heading=html.note(error, warning=True))
            return
        names = ("", "") if row.value == row.other_value else (row.value, row.other_value)
        cards = [("reference", names[0], reference), ("other", names[1], other)]
        differences = {
            "difference": other,
            "local difference": local if row.inherited_error else None,
        }
        for role, actual in differences.items():
            if (difference := subtract(actual, reference)) is not None:
                cards.append((role, "", difference))
        self.tensors.inspect(cards)


class ErrorChart(Picker):
    """The error along the graph, with a marker for each value that has some of its own."""

    _esm = script("tooltip.js", "errors.js")
    _css = stylesheet("tooltip.css", "errors.css")

    _chart = traitlets.Dict().tag(sync=True)

    def __init__(self, ranking: Ranking) -> None:
        groups = points(ranking)
        self._rows = [row for rows in groups.values() for row in rows]
        self.names = [row.place.label or row.value for row in self._rows]
        chart = {
            "svg": card.chart_html(ranking, *_CHART_INCHES),
            "groups": list(groups),
            "tips": [[printable(row.place.label, 70), _errors(row)] for row in self._rows],
        }
        super().__init__(_chart=chart)

    def marks(self, name: str | None) -> list[int]:
        places = enumerate(row.place for row in self._rows)
        return [index for index, place in places if name in (place.label, place.layer)]


def _errors(row: ValueRow) -> str:
    figures = row.figures()
    effect = f"effect {figures['Effect']}, " if "Effect" in figures else ""
    return f"{effect}local {figures['Local']}, total {figures['Total'] or 'unknown'}"
