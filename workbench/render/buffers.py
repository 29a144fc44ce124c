"""A `BufferTree` as static HTML."""

import itertools

from workbench.ir.buffer_tree import BufferTree, OutlineItem
from workbench.render import html
from workbench.support import format_bytes

_MOST_ROWS = 60


def tree_html(tree: BufferTree) -> html.Html:
    entries = list(itertools.islice(tree.outline(), _MOST_ROWS + 1))
    return html.card(
        f"BufferTree, {format_bytes(tree.nbytes)}",
        html.table(["Index", "Holds", "Where"], map(_row, entries[:_MOST_ROWS])),
        html.note("Index the tree to see the rest.") if len(entries) > _MOST_ROWS else None,
    )


def _row(entry: OutlineItem) -> list[html.Html]:
    index = html.code(f"[{', '.join(map(str, entry.path))}]" if entry.path else "all")
    indented = html.tag("span", index, style=f"padding-left:{14 * len(entry.path)}px")
    dimmed = "opacity:0.5" if entry.place == "taken" else None
    cells = (indented, html.code(entry.text), entry.place)
    return [html.tag("span", cell, style=dimmed) for cell in cells]
