"""Open a model, wherever it is."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import onnx

from workbench.errors import InputError, LoadError, did_you_mean, listing
from workbench.io.external import DataFolder
from workbench.io.formats import read_model
from workbench.io.hub import HubFile
from workbench.io.reader import from_proto, take_program
from workbench.io.syntax import parse_text
from workbench.ir import Program
from workbench.support import a_type

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto

_MODEL_NAME = re.compile(r"(?i)[^.].*\.(onnx|onnxte?xt|onnxjson|textproto|txtpb)(\.gz)?")


def load(source: Source) -> Program:
    """Open a path, a folder holding one model, "hf://owner/repo/file", bytes or a `ModelProto`."""
    if isinstance(source, onnx.ModelProto):
        return from_proto(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return take_program(read_model(io.BytesIO(source), "The data"), None)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot load {a_type(source)}. "
            'Give a path, "hf://owner/repo/file", bytes or an onnx.ModelProto.'
        )
    address = os.fsdecode(source)
    if address.startswith("hf://"):
        file = HubFile(address)
        program = _load_file(file.download(), file.fetch_weights)
        program.origin = file.address
        return program
    try:
        return _load_file(_find_model(address))
    except OSError as error:
        raise LoadError(f"Cannot read {address[:300]!r}: {error.strerror or error}.") from None


def parse(text: str) -> Program:
    """Read a model in ONNX's text syntax. Without a header, it gets the default opset."""
    if not isinstance(text, str):
        raise InputError(f"parse takes text, not {a_type(text)}. For files, use load.")
    return take_program(parse_text(text, "The text"), None)


def beside(origin: str, name: str) -> str | None:
    """The path of the file `name`, from the folder of a `Program.origin`, if there is one.

    A file on the hub is downloaded.
    """
    if origin.startswith("hf://"):
        path = HubFile(origin).neighbour(name)
    else:
        path = Path(os.path.normpath(Path(origin).parent / name))
    return str(path) if path is not None and path.is_file() else None


def _load_file(path: Path, fetch: Callable[[str], None] | None = None) -> Program:
    with path.open("rb") as file:
        proto = read_model(file, f"'{path}'")
    program = take_program(proto, DataFolder.of_model(path, fetch))
    program.name = Path(path.name.removesuffix(".gz")).stem
    program.origin = str(path.absolute())
    return program


def _find_model(address: str) -> Path:
    path = Path(os.path.expanduser(address))
    if not address or not os.path.exists(path):
        raise LoadError(_explain_missing(address, path))
    if path.is_file():
        return path
    if not path.is_dir():
        raise LoadError(f"'{path}' is a device or a pipe, not a file. Read it, and load the bytes.")
    models = _models_in(path, "*") or _models_in(path, "*/*")
    if not models:
        raise LoadError(f"The folder '{path}' holds no .onnx file. Give the path of the model.")
    if len(models) > 1:
        names = listing(model.relative_to(path).as_posix() for model in models)
        raise LoadError(f"The folder '{path}' holds several models. Choose one of {names}.")
    return models[0]


def _models_in(folder: Path, pattern: str) -> list[Path]:
    paths = folder.glob(pattern)
    return sorted(path for path in paths if _MODEL_NAME.fullmatch(path.name) and path.is_file())


def _explain_missing(address: str, path: Path) -> str:
    if "=>" in address:
        return "This is a model's text, not a path. Pass it to wb.parse."
    if re.match(r"\w+://", address):
        return f"Cannot open {address!r}. Download the file first, or use hf://owner/repo/file."
    siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    hint = did_you_mean(path.name, siblings)
    return f"The file {address!r} does not exist (looked in '{path.absolute().parent}').{hint}"
