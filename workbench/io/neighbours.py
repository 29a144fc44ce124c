"""Which data files the models in a folder use. Models may share one, and a backup always does."""

import contextlib
import gzip
import os
import re
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.io.formats import GZIP, MAX_FILE_BYTES
from workbench.io.loading import load
from workbench.io.tensors import ExternalTensor, all_tensors

_HEAD_BYTES, _CHUNK_BYTES = 2**14, 2**22
_KEY = b"location"  # Each tensor in external data has it.
_HEAD_OF_TEXT = re.compile(rb"ir_version|irVersion|opset_import|\) *=> *\(")


def data_files(model: Path) -> set[Path]:
    """The files that hold the weights of the model at this path, if there is one."""
    try:
        tensors = all_tensors(load(model)) if _may_have_data(model) else []
    except WorkbenchError:
        return set()
    locations = {tensor.location for tensor in tensors if isinstance(tensor, ExternalTensor)}
    paths = {Path(os.path.normpath(model.parent / location)) for location in locations}
    return {path for path in paths if path != model and path.is_file()}


def readers(model: Path, files: Collection[Path]) -> Iterator[tuple[Path, Path]]:
    """Each other model beside `model` that reads one of `files`, with that file."""
    for other in model.parent.iterdir() if files else ():
        is_same = other == model or (other.is_symlink() and Path(os.path.realpath(other)) == model)
        if not (is_same or other in files or ".saving-" in other.name):
            used = data_files(other)
            used |= {path.resolve() for path in used}
            yield from ((other, file) for file in files if file in used)


def _may_have_data(path: Path) -> bool:
    """A quick test, which spares loading every file in the folder."""
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            is_packed = file.read(len(GZIP)) == GZIP
        with gzip.open(path) if is_packed else path.open("rb") as stream:
            chunk = stream.read(_HEAD_BYTES)
            if not chunk.startswith(b"\x08"):  # The tag of ir_version, as in any binary model.
                return bool(_HEAD_OF_TEXT.search(chunk.replace(b"\0", b"")))
            while _KEY not in chunk:
                if stream.tell() > MAX_FILE_BYTES or not (more := stream.read(_CHUNK_BYTES)):
                    return False
                chunk = chunk[-len(_KEY) :] + more
            return True
    return False
