"""Small pieces of static HTML in one style, for light and dark pages.

Every function escapes the text that it is given, unless that is `Html` already.

    card("Profile", facts({"Total": "1.2 ms"}), table(["Node", "Time"], rows, numeric=[1]))
"""

import base64
import functools
import html
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

from workbench.render.palette import GREEN, RED
from workbench.support import TEXT_LIMIT, Cells, printable, shorten
from workbench.support.text import typeset


class Html(str):
    """Markup that is safe as it is."""

    __slots__ = ()


def escape(text: object, limit: int = TEXT_LIMIT) -> Html:
    """`printable` text for an element or a quoted attribute, in HTML or SVG."""
    return text if isinstance(text, Html) else Html(html.escape(printable(text, limit)))


def join(parts: Iterable[object], separator: str = "") -> Html:
    return Html(escape(separator).join(map(escape, parts)))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. `class_` gives class, and `data_id` data-id. None and False are left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    content = join(child for child in children if child is not None and child is not False)
    return Html(f"<{name}{written}>{content}</{name}>")


def code(text: object, limit: int = 80, among: Iterable[str] = ()) -> Html:
    """A name from a model. When it is cut short, hovering shows more."""
    whole = str(text)
    return tag("code", shorten(whole, limit, among), title=whole if len(whole) > limit else None)


def formula(text: str) -> Html:
    """'3*n**2' as in print, with its names in italics. Lines break between its terms."""

    def term(text: str) -> Html:
        pieces = re.split(r"\b([A-Za-z_][A-Za-z_\d]*+)(?![ (]?\()", text)
        return tag("span", *(tag("var", p) if i % 2 else p for i, p in enumerate(pieces)))

    terms = re.split(r" (?=[+−] )", typeset(printable(text, 400)))
    return tag("span", join(map(term, terms), " "), class_="wb-formula")


def note(*children: object, warning: bool = False) -> Html:
    """A remark in smaller type, or a warning that stands out."""
    return tag("div", *children, class_="wb-warning" if warning else "wb-note")


def verdict(*children: object, is_good: bool, warnings: Iterable[str] = ()) -> Html:
    """A finding beside a green or a red line, and what qualifies it."""
    colour = GREEN if is_good else RED
    style = f"padding-left: 10px; border-left: 3px solid {colour}; overflow-wrap: anywhere"
    return join([tag("div", *children, style=style), *(note(w, warning=True) for w in warnings)])


def bar(fraction: float) -> Html:
    """A bar for a table cell, `fraction` of its full width."""
    width = min(fraction, 1) if fraction > 0 else 0
    return tag("span", tag("span", style=f"width:{width:.1%}"), class_="wb-bar")


def facts(figures: Mapping[str, object]) -> Html:
    """Headline figures side by side, each above its name."""
    cells = (tag("div", tag("b", figure), tag("span", name)) for name, figure in figures.items())
    return tag("div", *cells, class_="wb-facts")


def table(
    header: Sequence[object] | None, rows: Iterable[Sequence[object]], numeric: Container[int] = ()
) -> Html:
    """A table whose `numeric` columns, given by position, are aligned to the right."""

    def row(kind: str, cells: Sequence[object]) -> Html:
        classes = ("wb-number" if column in numeric else None for column in range(len(cells)))
        return tag("tr", *(tag(kind, c, class_=k) for c, k in zip(cells, classes, strict=True)))

    head = tag("thead", row("th", header)) if header else None
    return tag(
        "table", head, tag("tbody", *(row("td", cells) for cells in rows)), class_="wb-table"
    )


def ranked_table(cells: Cells, shares: Sequence[float]) -> Html:
    """A table of names and figures, with a bar after each name that has a share."""
    names = [name for name, *_ in cells.rows]
    rows = [[code(name, 48, names), *figures] for name, *figures in cells.rows]
    if not shares:
        return table(cells.header, rows, cells.numeric)
    rows = [[row[0], bar(share), *row[1:]] for row, share in zip(rows, shares, strict=False)]
    return table([cells.header[0], "", *cells.header[1:]], rows, [n + 1 for n in cells.numeric])


def image(svg: str) -> Html:
    """An SVG document as an image on white, which even an untrusted notebook shows."""
    source = base64.b64encode(svg.encode(errors="replace")).decode()
    style = "max-width:100%;background-color:#fff"
    return Html(f'<img alt="Picture" style="{style}" src="data:image/svg+xml;base64,{source}">')


def picture(svg: str) -> Html:
    """An SVG document that follows the theme. Where a notebook drops styles and SVG, an image."""
    inline = tag("div", Html(svg), class_="wb-inline", style="display:none")
    return join([inline, tag("div", image(svg), class_="wb-image")])


def card(title: object, *parts: object) -> Html:
    """A whole display for `_repr_html_`, with its style."""
    heading = tag("div", title, class_="wb-title") if title else None
    # MathJax would typeset whatever lies between two dollar signs in a name.
    classes = "wb-card tex2jax_ignore mathjax_ignore"
    return tag("div", tag("style", Html(style())), heading, *parts, class_=classes)


@functools.cache
def style() -> str:
    """The CSS of these pieces. Widgets include it, so they can show them too."""
    return (Path(__file__).parent / "static" / "card.css").read_text(encoding="utf-8")
