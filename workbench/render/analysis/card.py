"""A report as static HTML."""

from workbench import hooks
from workbench.analysis import Report, summary
from workbench.render.html import (
    Html,
    card,
    code,
    facts,
    formula,
    join,
    note,
    picture,
    ranked_table,
    table,
    tag,
)
from workbench.support import Cells
from workbench.support.text import typeset

_SIDE_BY_SIDE = "display:flex;flex-wrap:wrap;gap:1em 2.5em;align-items:flex-start"


def report_html(report: Report) -> Html:
    totals = summary.totals(report)
    rows = [
        *((total.name, _typeset(total.text)) for total in totals if total.is_formula),
        *((role, join([code(name), type], " ")) for role, name, type in summary.interface(report)),
        *summary.structure(report).items(),
        *((name, typeset(text)) for name, text in summary.memory(report)),
    ]
    return card(
        summary.title(report),
        facts({total.name: total.text for total in totals if not total.is_formula}),
        *(_warning(heading, lines) for heading, lines in summary.warnings(report).items()),
        table(None, [(tag("b", name, style="white-space:nowrap"), text) for name, text in rows]),
        tag(
            "div",
            *(tag("div", _costs(*each)) for each in summary.tables(report)),
            style=_SIDE_BY_SIDE,
        ),
        timeline(report),
    )


def _typeset(text: str) -> Html:
    """The words before a formula, such as 'at least', are no part of it."""
    bound = "at least " * text.startswith("at least ")
    return join([bound, formula(text.removeprefix(bound))])


def _costs(cells: Cells, shares: list[float]) -> Html:
    """A last column that is not numeric holds formulas."""
    if len(cells.header) - 1 not in cells.numeric:
        rows = [[*row, last if last == "unknown" else formula(last)] for *row, last in cells.rows]
        cells = cells._replace(rows=rows)
    return ranked_table(cells, shares)


def _warning(heading: str, lines: list[str]) -> Html:
    return note(tag("b", heading), *(tag("div", line) for line in lines), warning=True)


def timeline(report: Report) -> Html | None:
    if not report.memory.is_numeric:
        return note("Give dims=, shapes= or real inputs for numbers and a memory timeline.")
    if report.node_count < 2:
        return None
    figure = hooks.render("analysis.memory").timeline(report.memory, height=2.2)
    svg = hooks.render("charts").figure_to_svg(figure, themed=True)
    return tag("div", picture(svg), style="overflow-x:auto")
