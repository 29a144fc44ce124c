"""Names, counts and tables as plain text."""

import re
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

# XML forbids some of these, and the rest break a line, reorder text or steer a terminal.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
TEXT_LIMIT, NAME_LIMIT = 2000, 60


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters. Names differ in their numbers and at their ends, so those stay.

    '/encoder/layer.3/attention/self/query/MatMul' becomes '/encoder/layer.3/…/query/MatMul'.
    """
    if len(text) > limit and " " not in text:
        parts = text.split("/", 40)
        first = 1 + text.startswith("/")
        for index in [*range(first, len(parts) - 2), first - 1][: len(parts) - 2]:
            if len(text) > limit and not re.search(r"\d", parts[index]):
                parts[index] = "…"
                text = re.sub("(?:^/)?…(?:/…)*", "…", "/".join(parts))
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
        lines = [
            [short_name(name), *map(printable, rest)] for name, *rest in (self.header, *self.rows)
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
