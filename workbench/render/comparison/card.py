"""Static HTML for a comparison."""

from collections.abc import Sequence

from workbench.comparison import Comparison
from workbench.comparison.changes import Change
from workbench.comparison.ranking import Ranking
from workbench.comparison.rows import ValueRow, error_cells
from workbench.comparison.verdict import summarize_changes
from workbench.render import html
from workbench.render.charts import figure_to_svg
from workbench.render.comparison.chart import error_chart

_MOST_ROWS = 10
_MOST_CHANGES = 12  # of each kind


def comparison_html(comparison: Comparison, ranking: Ranking) -> str:
    parts = [heading(comparison)]
    if (nodes := ranking.notable("node", _MOST_ROWS)) and not ranking.vagueness:
        chart = figure_to_svg(error_chart(ranking), themed=True)
        parts += [_table("Node", nodes), html.picture(chart)]
    if len(layers := ranking.notable("layer", _MOST_ROWS)) > 1 and not ranking.vagueness:
        parts.append(_folded("By layer", _table("Layer", layers)))
    if changes := comparison.changes:
        parts.append(_folded(f"Structure: {summarize_changes(changes)}", changes_table(changes)))
    return html.card(comparison.title, *parts)


def heading(comparison: Comparison) -> html.Html:
    """The verdict, how much it covers, and the notes."""
    extent = f"{comparison.aligned:,} of {comparison.value_count:,} values aligned"
    feeds = f", over {comparison.feed_count:,} feeds" * (comparison.feed_count > 1)
    parts = comparison.verdict, *map(html.note, [extent + feeds, *comparison._harmless_notes])
    return html.verdict(*parts, is_good=comparison.agrees, warnings=comparison.warnings)


def chart_html(ranking: Ranking, *size: float) -> html.Html:
    svg = figure_to_svg(error_chart(ranking, *size), themed=True)
    return html.tag(
        "div", html.Html(svg.replace("<svg ", '<svg style="max-width: 100%; height: auto" ', 1))
    )


def changes_table(changes: Sequence[Change]) -> html.Html:
    """The first few of each kind. Changed weights lead, as they are the likeliest suspects."""
    kinds: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        kinds.setdefault((change.subject, change.kind), []).append(change)
    rows: list[list[object]] = []
    for subject, kind in sorted(kinds, key=lambda key: (key[1] != "changed", key[0] != "weight")):
        members = kinds[subject, kind]
        title = html.tag("span", f"{subject} {kind}", style="white-space: nowrap")
        rows += [[title, _change_html(change)] for change in members[:_MOST_CHANGES]]
        if (more := len(members) - _MOST_CHANGES) > 0:
            rows.append(["", html.note(f"and {more:,} more, in .changes")])
    return html.table(None, rows)


def _bars(rows: Sequence[ValueRow]) -> list[float]:
    """Their lengths, from 0 to 1, for what ranks. An error without a size has a full one."""
    sizes = [row.local_error if row.effect is None else row.effect for row in rows]
    largest = max((size for size in sizes if size < float("inf")), default=0)
    return [min(size / (largest or 1), 1) if size > 0 else 0 for size in sizes]


def _change_html(change: Change) -> html.Html:
    detail = html.note(html.escape(change.detail, 200))
    return html.tag("div", html.code(change.name), detail, style="overflow-wrap: anywhere")


def _table(kind: str, rows: dict[str, ValueRow]) -> html.Html:
    shown = list(rows.values())
    notes = {row.note for row in shown}
    common = notes.pop() if len(notes) == 1 and len(shown) > 1 else ""
    cells = error_cells(kind, rows, with_notes=not common)
    table = html.ranked_table(cells, _bars(shown))
    return html.join([table, html.note(f"In every row: {common}")]) if common else table


def _folded(summary: str, content: html.Html) -> html.Html:
    return html.tag("details", html.tag("summary", summary, style="cursor: pointer"), content)
