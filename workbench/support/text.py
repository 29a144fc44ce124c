"""Names, counts and tables as plain text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# XML forbids some of these, and the rest break a line, reorder text or steer a terminal.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
TEXT_LIMIT, NAME_LIMIT = 2000, 60


def shorten(text: str, limit: int, among: Iterable[str] = ()) -> str:
    """At most `limit` characters. Names differ in their numbers and at their ends, so those stay.

    '/encoder/layer.3/attention/self/query/MatMul' becomes '/encoder/layer.3/…/query/MatMul'. Where
    another name of the list `among` would read the same, the parts that differ stay instead.
    """
    if len(text) <= limit:
        return text
    short = _without_parts(text, limit, ())
    twins = [other for other in among if other != text and shorten(other, limit) == short]
    return _without_parts(text, limit, twins) if twins else short


def _without_parts(text: str, limit: int, twins: Sequence[str]) -> str:
    if " " not in text:
        mark, between = ("/", "/") if "/" in text else (".", r"\.(?!\d)")
        parts, *others = (re.split(between, name, maxsplit=40) for name in (text, *twins))
        first = 1 + text.startswith("/")
        order = [*range(first, len(parts) - 2), first - 1][: max(len(parts) - 2, 0)]
        if twins:
            order += range(len(parts) - 2, len(parts))
            order = [i for i in order if all(parts[i] in other for other in others)]
        for index in order:
            if len(text) > limit and not re.search(r"\d", parts[index]):
                parts[index] = "…"
                text = re.sub(r"(?:^/|\.)?…(?:[/.]…)*\.?", "…", mark.join(parts))
    head = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:head]}…{text[len(text) + head + 1 - limit :]}"


def printable(text: object, limit: int = TEXT_LIMIT) -> str:
    """One line of at most `limit` characters, with control characters replaced."""
    line = shorten(str(text), limit).replace("\n", " ").replace("\t", " ")
    return _UNPRINTABLE.sub("\ufffd", line)


def wrapped(notes: Iterable[str], width: int = 90) -> list[str]:
    """As printable lines, for a picture, where text does not wrap by itself."""
    return [line for note in notes for line in textwrap.wrap(printable(note), width)]


def typeset(formula: str) -> str:
    """'3*n**2 - 1' becomes '3·n² − 1'."""
    text = re.sub(r"(?:\*\*|\^)(\d+)(?![.\d])", lambda power: superscript(power[1]), formula)
    text = re.sub(r"(?<=[\w)]) ?\* ?(?=[\w(])", "·", text.replace("**", "^"))
    return text.replace(" - ", " − ")


def superscript(digits: str) -> str:
    return digits.translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def short_name(name: object) -> str:
    return printable(name, NAME_LIMIT)


class Cells(NamedTuple):
    """A table that people read. The `numeric` columns, by position, are aligned to the right."""

    header: list[str]
    rows: list[list[str]]
    numeric: range

    def __str__(self) -> str:
        names = [row[0] for row in self.rows]
        lines = [
            [printable(shorten(name, NAME_LIMIT, names)), *map(printable, rest)]
            for name, *rest in (self.header, *self.rows)
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                cell.rjust(width) if column in self.numeric else cell.ljust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )


def report(
    heading: Iterable[str], table: object, summary: Iterable[str], notes: Iterable[str]
) -> str:
    """A result as `str` gives it."""

    def paragraph(lines: Iterable[str]) -> str:
        return "\n".join(map(printable, lines))

    remarks = paragraph([*summary, *(f"Note: {note}" for note in notes)])
    return "\n\n".join(filter(None, [paragraph(heading), str(table), remarks]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def a_type(thing: object) -> str:
    """What was given, for an error's message: 'an int', 'a list' or 'None'."""
    if thing is None:
        return "None"
    name = type(thing).__name__
    return f"{'an' if re.match('(?i)[aeio]|nd', name) else 'a'} {name}"
