"""An analyzer's report in the view."""

from workbench.analysis import Report, summary
from workbench.ir.types import static_shape
from workbench.render import html
from workbench.render.analysis.card import report_html
from workbench.widgets.panels.table import TablePanel


class ReportPanel(TablePanel):
    title = "Cost"

    def __init__(self, report: Report) -> None:
        super().__init__(report, report.program)
        self.colors = {"FLOPs in the report": report}
        shapes = {value.name: static_shape(report.types.get(value)) for value in report.inputs}
        self.shapes = {name: shape for name, shape in shapes.items() if shape is not None}

    def heading(self) -> html.Html:
        totals = [f"{t.name} {t.text}" for t in summary.totals(self.result) if not t.is_formula]
        title = html.tag("b", summary.title(self.result))
        return html.join([html.tag("div", title, ": ", " · ".join(totals)), super().heading()])

    def still(self) -> html.Html:
        return report_html(self.result)
