"""The results of a run in a terminal, and in a file."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.io.atomic import write_whole
from workbench.ir import is_float
from workbench.results import Format
from workbench.tensors import Statistics, summarize


def _arrays(results: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    """Sequences and maps give an array for each item, named like 'scores[0]'."""
    for name, data in results.items():
        if isinstance(data, list | dict):
            items = data.items() if isinstance(data, dict) else enumerate(data)
            yield from _arrays({f"{name}[{key}]": item for key, item in items})
        elif data is not None:
            yield name, np.asarray(data)


class OutputSummary:
    """The type and statistics of each result."""

    def __init__(self, results: Mapping[str, Any]) -> None:
        self._statistics = {name: summarize(array) for name, array in _arrays(results)}

    def to_dict(self) -> dict[str, Any]:
        outputs = {
            name: {**vars(found), "type": str(found.type)}
            for name, found in self._statistics.items()
        }
        return {**Format("workbench.outputs", 1)._asdict(), "outputs": outputs}

    def __str__(self) -> str:
        return "\n".join(_line(name, found) for name, found in self._statistics.items())


def _line(name: str, found: Statistics) -> str:
    return "  ".join([f"{name!r}: {found.type}", *found.phrases(6)])


def save_outputs(results: Mapping[str, Any], path: Path) -> None:
    """Write an .npz file. The types that NumPy cannot store are widened, which loses nothing."""
    buffer = io.BytesIO()
    # numpy.savez takes names as keywords, so it fails on an output that is called "file".
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in _arrays(results):
            if array.dtype.kind == "O":
                array = array.astype(str)
            elif array.dtype.isbuiltin == 2:
                array = array.astype(np.float32 if is_float(array.dtype) else np.int8)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    write_whole(path, buffer.getvalue())
