"""Plain-text tables, for terminals and for machines without pandas."""

from collections.abc import Iterable
from typing import NamedTuple

_LONGEST_SENTENCE = 600


def one_line(text: object, limit: int = 60) -> str:
    """A name that cannot break a table or steer a terminal. A long one loses its middle."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    return line if len(line) <= limit else f"{line[: limit // 3]}…{line[limit // 3 + 1 - limit :]}"


class Cells(NamedTuple):
    """A table that people read. The `numeric` columns, by position, are aligned to the right."""

    header: list[str]
    rows: list[list[str]]
    numeric: range

    def __str__(self) -> str:
        lines = [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]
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
        return "\n".join(one_line(line, _LONGEST_SENTENCE) for line in lines)

    remarks = paragraph([*summary, *(f"Note: {note}" for note in notes)])
    return "\n\n".join(filter(None, [paragraph(heading), str(table), remarks]))


def format_figure(number: float | None) -> str:
    """Three digits without an exponent, or nothing for an unknown."""
    if number is None:
        return ""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
