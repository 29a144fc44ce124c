"""Replace a model and its data file so that a crash at any point leaves a whole model.

No system renames two files at once. So the new data gets a name that the old model does not use,
and the one rename of the model's file switches both. Only then does the data take the old name.
"""

import contextlib
import os
import re
import secrets
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from workbench.errors import WorkbenchError, WorkbenchWarning
from workbench.io.loading import load
from workbench.io.tensors import ExternalTensor, all_tensors

_LARGEST_NEIGHBOUR = 2**26  # A model that keeps its weights in another file is small.


class Replacement:
    """The files of one save. Until `commit`, nothing that was there is touched."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.old_data = _data_files(path)
        """The data files that go with the old model: those that no other model uses."""
        if self.old_data:
            self.old_data -= _data_of_neighbours(path, self.old_data)
        self._stem = path.name[:50]  # Leaves room for suffixes in the longest file name.
        self._unfinished: set[Path] = set()

    @contextlib.contextmanager
    def temporary(self, suffix: str = "tmp") -> Iterator[BinaryIO]:
        """A new file beside the model, which is on disk when the block ends."""
        path = self.path.with_name(f"{self._stem}.saving-{secrets.token_hex(4)}.{suffix}")
        self._unfinished.add(path)
        with path.open("xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(self.path, path)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def commit(self, content: bytes) -> None:
        """Put a model that has no external data in place."""
        self._install(content)
        self._sweep(keep=None)

    def commit_with_data(self, staged: Path, content_for: Callable[[str], bytes]) -> None:
        """Put a model in place. `content_for(location)` is its file, given the data's place."""
        final = self._data_path()
        if not os.path.lexists(final):
            self._unfinished.add(final)
            os.replace(staged, final)
            self._install(content_for(self._location(final)), final)
            return self._sweep(keep=final)
        self._install(content_for(staged.name), staged)
        try:
            # A copy, because onnx refuses to load data that has a second hard link.
            with staged.open("rb") as source, self.temporary() as copy:
                shutil.copyfileobj(source, copy, 2**24)
            os.replace(copy.name, final)
            self._install(content_for(self._location(final)))
        except OSError as error:
            message = f"The model is saved, but its weights are in '{staged.name}' ({error})."
            warnings.warn(message, WorkbenchWarning, stacklevel=5)
            final = staged
        return self._sweep(keep=final)

    def discard(self) -> None:
        """Remove whatever was written but is not part of a model."""
        _remove(self._unfinished)

    def _install(self, content: bytes, data: Path | None = None) -> None:
        with self.temporary() as file:
            file.write(content)
        try:
            os.replace(file.name, self.path)
        finally:  # An interrupt may arrive just after the rename, and must not cost the data.
            if not os.path.exists(file.name):
                self._unfinished -= {data}

    def _location(self, data: Path) -> str:
        return data.relative_to(self.path.parent).as_posix()

    def _data_path(self) -> Path:
        """The old model's data file, or else a name that destroys nobody's."""
        reusable = [path for path in self.old_data if not self._is_temporary(path)]
        if len(reusable) == 1:
            return reusable[0]
        path, count = self.path.with_name(f"{self.path.name}.data"), 0
        while os.path.lexists(path) and path not in self.old_data:
            count += 1
            path = self.path.with_name(f"{self.path.name}.{count}.data")
        return path

    def _is_temporary(self, path: Path) -> bool:
        return bool(re.fullmatch(rf"{re.escape(self._stem)}\.saving-\w{{8}}\.\w+", path.name))

    def _sweep(self, keep: Path | None) -> None:
        """Remove the old weights, and what a save that was killed left behind."""
        leftovers = set()
        if self._stem == self.path.name:  # A shortened stem may be another model's as well.
            leftovers = set(filter(self._is_temporary, self.path.parent.iterdir())) - {keep}
        if leftovers:
            leftovers -= _data_of_neighbours(self.path, leftovers)
        _remove((self.old_data | leftovers) - {keep})


def _data_files(model: Path) -> set[Path]:
    try:
        tensors = all_tensors(load(model)) if model.is_file() else []
    except WorkbenchError:
        return set()
    locations = {tensor.location for tensor in tensors if isinstance(tensor, ExternalTensor)}
    paths = {Path(os.path.normpath(model.parent / location)) for location in locations}
    return {path for path in paths if path != model and path.is_file()}


def _data_of_neighbours(model: Path, candidates: set[Path]) -> set[Path]:
    """Models may share a data file, and a backup copy of a model always does."""
    used: set[Path] = set()
    for path in model.parent.iterdir():
        if path == model or path in candidates or ".onnx" not in path.name.lower():
            continue
        with contextlib.suppress(OSError):
            is_small = path.is_file() and path.stat().st_size <= _LARGEST_NEIGHBOUR
            if is_small and ".saving-" not in path.name and b"location" in path.read_bytes():
                used |= _data_files(path)
    return used


def _remove(paths: set[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()
