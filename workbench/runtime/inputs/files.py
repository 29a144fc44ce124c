"""Inputs on disk: NumPy's .npz and .npy, ONNX's .pb, and its folders of test data."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from workbench.errors import InputError, LoadError, listing
from workbench.io.atomic import as_path
from workbench.io.external import DataFolder
from workbench.ir import Graph, OptionalType, SequenceType, Value, required_inputs
from workbench.runtime.inputs.foreign import from_message

_NUMBERED = re.compile(r"input_(\d+)\.pb")
_MESSAGES: dict[type, Any] = {SequenceType: onnx.SequenceProto, OptionalType: onnx.OptionalProto}


def read_inputs(graph: Graph, address: str | os.PathLike[str]) -> Any:
    """Data by name, or a bare array."""
    if not os.fspath(address):
        raise InputError("The path of the inputs is empty. Name an .npz file or a folder of .pb.")
    path = as_path(address)
    try:
        if path.is_dir():
            return _read_messages(graph, _test_data(path))
        return _read_messages(graph, [path]) if path.suffix == ".pb" else _read_arrays(path)
    except OSError as error:
        raise InputError(f"Cannot read inputs from {path}: {error.strerror}.") from None


def feeds_in(address: object) -> list[Path]:
    """The feeds of a folder of them. Anything else has none, as has a folder that is one feed."""
    if not isinstance(address, str | os.PathLike) or not os.fspath(address):
        return []
    if not os.path.isdir(folder := as_path(address)) or any(folder.glob("*put_*.pb")):
        return []
    if sets := _test_sets(folder):
        return sets if len(sets) > 1 else []
    return sorted([*folder.glob("*.npz"), *folder.glob("*.npy")])


def _test_sets(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("test_data_set_*") if path.is_dir())


def _read_arrays(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            stored = np.load(file, allow_pickle=False)
            return stored if isinstance(stored, np.ndarray) else dict(stored)
        except MemoryError as error:
            raise InputError(f"{path} is damaged or too large for the memory: {error}.") from None
        except Exception:  # Damage shows as an error of zipfile, zlib, tokenize or NumPy's own.
            raise InputError(
                f"{path} is damaged, or is not an .npz or .npy file of plain arrays. "
                "Write one with numpy.savez."
            ) from None


def _test_data(folder: Path) -> list[Path]:
    """The files input_N.pb of a folder, or of the one test_data_set_N in it."""
    if files := [path for path in folder.iterdir() if _NUMBERED.fullmatch(path.name)]:
        return sorted(files)
    sets = _test_sets(folder)
    if len(sets) > 1:
        names = listing(path.name for path in sets)
        raise InputError(f"The folder {folder} holds several sets of inputs. Name one of {names}.")
    if feeds := feeds_in(folder):
        names = listing(path.name for path in feeds)
        raise InputError(f"The folder {folder} holds a feed in each file. Name one of {names}.")
    if not sets and not any(folder.glob("output_*.pb")):  # A model may have no inputs.
        raise InputError(f"The folder {folder} holds no input_0.pb. Name it, or an .npz file.")
    return _test_data(sets[0]) if sets else []


def _read_messages(graph: Graph, paths: list[Path]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for path in paths:
        content = path.read_bytes()
        value = _input_of(graph, path, content)
        if value.name in given:
            raise InputError(f"{path} is the second file for the input {value.name!r}.")
        kind = _MESSAGES.get(type(value.type), onnx.TensorProto)
        try:
            message = kind.FromString(content)
            given[value.name] = from_message(message, DataFolder.of_model(path))
        except (DecodeError, LoadError):
            raise InputError(
                f"{path} is damaged, or is not the {kind.__name__} that {value.name!r} needs."
            ) from None
    return given


def _input_of(graph: Graph, path: Path, content: bytes) -> Value:
    """The input that the message names, or else the one at the file's number."""
    inputs, required = {value.name: value for value in graph.inputs}, required_inputs(graph)
    for kind in (onnx.TensorProto, onnx.SequenceProto):  # An optional is named as a sequence is.
        try:
            if (name := kind.FromString(content).name) in inputs:
                return inputs[name]
        except DecodeError:
            continue
    numbered = _NUMBERED.fullmatch(path.name)
    place = int(numbered[1]) if numbered else 0
    if place >= len(required) or not (numbered or len(required) == 1):
        known = listing(value.name for value in required) or "none"
        raise InputError(f"{path} is for no input of the model, whose inputs are: {known}.")
    return required[place]
