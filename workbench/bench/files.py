"""Results as versioned JSON and as CSV, written whole or not at all."""

import csv
import io
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from workbench.errors import LoadError, SaveError

PathLike: TypeAlias = str | os.PathLike[str]
Record: TypeAlias = dict[str, Any]

PROFILE, TIMINGS = "workbench.profile", "workbench.timings"
VERSIONS = {PROFILE: 1, TIMINGS: 1}
"""The newest version of each format. Every earlier one must go on opening."""


def header(format: str) -> Record:
    return {"format": format, "version": VERSIONS[format]}


def save_result(path: PathLike, to_dict: Callable[[], Record], to_csv: Callable[[], str]) -> None:
    """Write CSV to a name that ends in .csv, and JSON to any other."""
    if Path(path).suffix.lower() == ".csv":
        write_text(path, to_csv())
    else:
        write_json(path, to_dict())


def write_json(path: PathLike, data: Record) -> None:
    write_text(path, json.dumps(data, allow_nan=False) + "\n")


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write beside the file and rename, so that a failure leaves what was there."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    staged = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise SaveError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        with staged.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, staged)
        os.replace(staged, target)
    except OSError as error:
        raise SaveError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            staged.unlink()


def read_result(path: PathLike) -> Record:
    """The content of a results file, of a format and a version that are known here."""
    try:
        data = json.loads(
            Path(path).expanduser().read_bytes(), parse_constant=int
        )  # int refuses NaN.
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, RecursionError):
        raise LoadError(
            f"{path} is not JSON, or is cut short. Only what save('NAME.json') wrote opens again."
        ) from None
    format = data.get("format") if isinstance(data, dict) else None
    if not isinstance(format, str) or format not in VERSIONS:
        is_trace = isinstance(data, dict) and "traceEvents" in data
        hint = " It is a trace, which opens in Perfetto." if is_trace else ""
        raise LoadError(f"{path} is not a saved profile, benchmark or sweep.{hint}")
    if data.get("version") not in range(1, VERSIONS[format] + 1):
        raise LoadError(
            f"{path} has version {data.get('version')!r} of its format, but this release reads up "
            f"to version {VERSIONS[format]}. Upgrade with: pip install -U onnx-workbench"
        )
    return dict(data)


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
