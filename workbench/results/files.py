"""Results as versioned JSON and as CSV, written whole or not at all."""

import csv
import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from workbench import hooks
from workbench.errors import LoadError
from workbench.io.atomic import as_path, write_whole

PathLike: TypeAlias = str | os.PathLike[str]
Record: TypeAlias = dict[str, Any]

_WHAT_OPENS = "What opens again is a profile, a benchmark or a sweep, from its save('NAME.json')."


class Format(NamedTuple):
    """The first two keys of all our JSON. Every earlier version must go on opening."""

    format: str
    version: int


class Saved(ABC):
    FORMAT: ClassVar[Format]

    @abstractmethod
    def to_dict(self) -> Record: ...

    @abstractmethod
    def to_csv(self) -> str: ...

    def save(self, path: PathLike) -> None:
        """Write CSV to a name that ends in .csv, a page to .html, and JSON to any other."""
        if is_page(path):
            hooks.widgets("view").save(self, path)
        elif as_path(path).suffix.lower() == ".csv":
            write_whole(path, self.to_csv().encode(errors="replace"))
        else:
            write_json(path, self.to_dict())


def is_page(path: PathLike) -> bool:
    return as_path(path).suffix.lower() == ".html"


def write_json(path: PathLike, data: Record) -> None:
    write_whole(path, json.dumps(data, allow_nan=False).encode() + b"\n")


def read_result(path: PathLike, *formats: Format) -> Record:
    """The content of a results file that has one of these formats, in a version that is known."""
    versions = dict(formats)
    try:
        data = json.loads(as_path(path).read_bytes(), parse_constant=int)  # No NaN.
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, RecursionError):
        raise LoadError(f"{path} is not JSON, or is cut short. {_WHAT_OPENS}") from None
    format = data.get("format") if isinstance(data, dict) else None
    if not isinstance(format, str) or format not in versions:
        raise LoadError(f"{path} is not a saved profile, benchmark or sweep.{_what_it_is(data)}")
    if data.get("version") not in range(1, versions[format] + 1):
        raise LoadError(
            f"{path} has version {data.get('version')!r} of its format, but this release reads up "
            f"to version {versions[format]}. Upgrade with: pip install -U onnx-workbench"
        )
    return dict(data)


def _what_it_is(data: object) -> str:
    match data:
        case {"traceEvents": _}:
            return " It is a trace, which opens in Perfetto."
        case {"format": str(format)} if format.startswith("workbench."):
            return (
                f" It has the format {format!r:.40}, which is data for other programs: json.load "
                "reads it. To keep a result for people to read, save it as .html."
            )
    return ""


def to_csv(columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    """CSV in which no text can become a spreadsheet's formula."""
    rows = [columns, *([record.get(column) for column in columns] for record in records)]
    lines = []
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_defused, row))  # With \r\n, it quotes either character.
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _defused(cell: Any) -> Any:
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    ):
        return f"'{cell}"
    return cell
