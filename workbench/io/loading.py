"""Open a model."""

import os
from pathlib import Path

import onnx

from workbench.io.reader import from_proto, take_program
from workbench.ir import DEFAULT_OPSET, Program


def load(source: str | os.PathLike[str] | bytes | onnx.ModelProto) -> Program:
    if isinstance(source, onnx.ModelProto):
        return from_proto(source)
    if isinstance(source, bytes):
        return take_program(onnx.ModelProto.FromString(source), None)
    path = Path(source).expanduser()
    program = take_program(onnx.ModelProto.FromString(path.read_bytes()), path.parent)
    program.name = path.stem
    return program


def parse(text: str) -> Program:
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: 10, opset_import: ["" : {DEFAULT_OPSET}]> {text}'
    return take_program(onnx.parser.parse_model(text), None)
