"""The panel that any table of nodes has: its colours, its ranked list and its figures."""

from collections.abc import Sequence

from workbench.ir import Program
from workbench.render import html
from workbench.results import Column, Result, Row
from workbench.widgets.panels.base import Choice, Panel
from workbench.widgets.panels.ranking import RankedList, amount_text


class TablePanel(Panel):
    """A `Result` needs no class of its own to get this one. Its first column is ranked."""

    def __init__(self, result: Result, program: Program | None = None) -> None:
        self.table = table = result.node_table
        super().__init__(result, program, (row.node for row in table.rows))
        self.title, self.identity = self.title or type(result).__name__, id(result)
        self.colors = {result.overlay().title: result}
        self.ranking = self.ranked()
        self.inside = [self.ranking]
        self._rows = {row.node.label: row for row in table.rows}

    def ranked(self) -> RankedList:
        return RankedList(self.table, self.table.columns[:2])

    def rows_of(self, choice: Choice) -> list[Row]:
        return [self._rows[name] for name in choice.nodes or [choice.name] if name in self._rows]

    def figures(self, choice: Choice, columns: Sequence[Column]) -> dict[str, str]:
        """By title, for the selected nodes together."""
        rows = self.rows_of(choice)
        amounts = self.table.amounts(rows)
        return {
            column.title: amount_text(amounts[column.name], column)
            for column in columns
            if any(column.name in row.figures for row in rows)
        }

    def heading(self) -> html.Html:
        return html.join(html.note(note, warning=True) for note in self.result.notes)

    def describe(self, choice: Choice | None) -> html.Html:
        if choice is None:
            return html.Html()
        figures = self.figures(choice, self.table.columns)
        body = html.facts(figures) if figures else html.note("This has no figures.")
        return html.join([self.caption(choice), body])

    def caption(self, choice: Choice) -> html.Html:
        """The operator and the name of what is selected."""
        row = None if choice.group else self._rows.get(choice.name)
        kind = html.tag("b", row.node.op if row else "Layer" if choice.group else "")
        return html.tag("div", kind, " ", html.code(choice.group or choice.name))

    def figure(self, choice: Choice) -> str:
        return next(iter(self.figures(choice, self.table.columns[:1]).values()), "")

    def knows(self, name: object) -> bool:
        return any(name in (r.node.label, r.node.layer) for r in self._outside_the_graph())

    def _outside_the_graph(self) -> list[Row]:
        return [row for row in self.table.rows if row.node.key is None]
