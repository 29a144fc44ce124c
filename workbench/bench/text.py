"""Plain-text tables, for terminals and for machines without pandas."""

from collections.abc import Container, Iterable, Sequence


def one_line(text: object, limit: int = 60) -> str:
    """A name that cannot break a table or steer a terminal. A long one loses its middle."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    return line if len(line) <= limit else f"{line[: limit // 3]}…{line[limit // 3 + 1 - limit :]}"


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Container[int]) -> str:
    """Columns of text. The `numeric` ones, given by position, are aligned to the right."""
    lines = [[one_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column in numeric else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def format_figure(number: float | None) -> str:
    """Three digits without an exponent, or nothing for an unknown."""
    if number is None:
        return ""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
