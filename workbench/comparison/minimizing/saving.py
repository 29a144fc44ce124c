"""Write a piece as a folder that needs only onnx and onnxruntime."""

import string
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import numpy_helper

from workbench import io
from workbench.backends import onnxruntime
from workbench.backends.onnxruntime_settings import LEVELS, Settings
from workbench.comparison.minimizing.pieces import Piece
from workbench.errors import SaveError
from workbench.io.atomic import write_whole
from workbench.ir import Value, required_inputs
from workbench.ir.dtypes import numpy_lacks

_SCRIPT, _DATA = "reproduce.py", "test_data_set_0"
_TEMPLATE = Path(__file__).with_name("reproduce.py.template")


def save_piece(
    piece: Piece, expected: Mapping[str, Any], settings: Settings, tolerance: float, folder: Path
) -> None:
    """The script fails where an output is further than `tolerance` from `expected`."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _SCRIPT).exists():
        raise SaveError(f"{folder} holds other files, which could be lost. Name a new folder.")
    program = piece.program.copy()
    for node, label in list(program.labels().items()):
        node.name = label  # ONNX Runtime refuses repeated names.
    graph = program.graph
    fed = [*required_inputs(graph), *(v for v in graph.inputs if v.tensor is not None)]
    files = {
        **_messages("input", fed, piece.inputs),
        **_messages("output", graph.outputs, expected),
    }
    script = _script(settings, tolerance)
    try:
        (folder / _DATA).mkdir(parents=True, exist_ok=True)
        for stale in (folder / _DATA).glob("*put_*.pb"):
            stale.unlink()
    except OSError as error:
        raise SaveError(f"Cannot write into {folder}: {error.strerror or error}.") from None
    write_whole(folder / _SCRIPT, script.encode())
    io.save(program, folder / "model.onnx")
    for name, content in files.items():
        write_whole(folder / _DATA / name, content)


def _messages(role: str, values: Iterable[Value], data: Mapping[str, Any]) -> dict[str, bytes]:
    names = [value.name for value in values if value.name in data]
    return {f"{role}_{n}.pb": _message(name, data[name]) for n, name in enumerate(names)}


def _message(name: str, data: Any) -> bytes:
    if data is None or isinstance(data, dict):
        raise SaveError(f"{name!r} is a map or an empty optional, which the script cannot read.")
    if isinstance(data, np.ndarray) and numpy_lacks(data.dtype):
        raise SaveError(
            f"{name!r} is {data.dtype}, which the script cannot pass through NumPy. "
            "Save the piece alone, with its model's save()."
        )
    convert: Any = numpy_helper.from_list if isinstance(data, list) else numpy_helper.from_array
    return bytes(convert(data, name).SerializeToString())


def _script(settings: Settings, tolerance: float) -> str:
    chosen = onnxruntime.providers_of(settings) if settings.providers else settings.provider_options
    return string.Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        level=LEVELS[settings.optimization],
        threads=settings.threads or 0,
        providers=ascii(list(chosen.items())),
        disabled=ascii(list(settings.disabled_optimizers)),
        tolerance=f"{tolerance:.2g}",
    )
