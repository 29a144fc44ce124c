"""Save a model."""

import os

import onnx

from workbench.io.writer import to_proto
from workbench.ir import Program


def save(
    program: Program,
    path: str | os.PathLike[str],
    *,
    external_data: bool | None = None,
    force: bool = False,
) -> None:
    if not force:
        program.graph.validate()
    onnx.save(to_proto(program), path, save_as_external_data=bool(external_data))
