"""The findings of a check as static HTML."""

from workbench.checks import Findings
from workbench.render import html


def findings_html(findings: Findings) -> html.Html:
    rows = [[html.tag("b", finding.kind), finding.cause] for finding in findings]
    hint = "findings[0].demonstrate() runs the experiment, and show() marks the nodes."
    return html.card(
        findings.title,
        html.table(None, rows) if rows else None,
        *(html.note(note, warning=True) for note in findings.notes),
        html.note(hint) if rows else None,
    )
