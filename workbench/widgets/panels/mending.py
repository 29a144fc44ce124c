"""A mended model in the view: the restored nodes, painted on the reference, and why each is."""

from typing import Any

from workbench.comparison import Mending
from workbench.render import html
from workbench.render.mending import heading, mending_html, models_table
from workbench.widgets.panels.base import Choice
from workbench.widgets.panels.ranking import RankedList
from workbench.widgets.panels.table import TablePanel


class MendingPanel(TablePanel):
    title = "Restored"

    def __init__(self, mending: Mending[Any]) -> None:
        super().__init__(mending, mending._reference)
        self.shapes = mending._shapes

    def ranked(self) -> RankedList:
        return RankedList(
            self.table,
            self.table.columns[:2],
            is_ranked=True,
            pages={"models": models_table(self.result)},
            empty="No node was restored.",
        )

    def start(self) -> str | None:
        return next((row.node.label for row in self.table.rows), None)

    def heading(self) -> html.Html:
        return heading(self.result)

    def describe(self, choice: Choice | None) -> html.Html:
        if choice is None:
            return html.note(f"{self.result.title}. The painted nodes were restored.")
        if not (rows := self.rows_of(choice)):
            return html.join([self.caption(choice), html.note("It is as in the other model.")])
        reason = "" if choice.group else html.tag("div", rows[0].details["reason"])
        return html.join([super().describe(choice), reason])

    def still(self) -> html.Html:
        return mending_html(self.result)
