"""The findings of a check in the view."""

from workbench.checks import Findings
from workbench.render import html
from workbench.render.checks import findings_html
from workbench.widgets.panels.base import Choice
from workbench.widgets.panels.table import TablePanel


class FindingsPanel(TablePanel):
    def __init__(self, findings: Findings) -> None:
        super().__init__(findings, findings.program)

    def start(self) -> str | None:
        return next((row.node.label for row in self.table.rows), None)

    def heading(self) -> html.Html:
        return html.join([html.tag("b", self.result.title), super().heading()])

    def describe(self, choice: Choice | None) -> html.Html:
        causes = [row.details["cause"] for row in self.rows_of(choice)] if choice else []
        causes = causes or [finding.cause for finding in self.result]
        return html.join(html.tag("div", cause) for cause in causes)

    def still(self) -> html.Html:
        return findings_html(self.result)
