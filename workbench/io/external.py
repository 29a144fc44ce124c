"""The data files beside a model: where they may lie, and reading them while others rewrite them.

They are read, never mapped: a mapped file that an exporter truncates kills the process.
"""

from __future__ import annotations

import os
import stat
import threading
import weakref
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LoadError

# An open file outlives being replaced or deleted, so its model keeps the old weights. Windows
# would refuse the replacement instead, and a file per tensor would use up the descriptors.
_FILES_HELD_OPEN = 0 if os.name == "nt" else 8
_LFS_POINTER = b"version https://git-lfs"


class _Stamp(NamedTuple):
    """Changes whenever a file is rewritten."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> _Stamp:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class DataFile:
    """One data file, as it was when its model was loaded. It may be missing."""

    def __init__(self, path: Path, *, hold_open: bool) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None
        self._stamp: _Stamp | None = None
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise LoadError(f"The model's weights are said to be in '{path}', not a file.")
            self._stamp = _Stamp.of(status)
            if hold_open:
                self._file = path.open("rb", buffering=0)
                weakref.finalize(self, self._file.close)
        except OSError:
            pass  # The graph is of use without its weights. Reading one reports the cause.

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "_stamp": self._stamp, "_file": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def read(self, offset: int, length: int) -> NDArray[np.uint8]:
        """A new aligned array of these bytes."""
        try:
            with self._lock:
                if self._file is not None:
                    return self._read_from(self._file, offset, length)
                with self.path.open("rb", buffering=0) as file:
                    return self._read_from(file, offset, length)
        except FileNotFoundError:
            raise LoadError(
                f"The model's weights are in '{self.path}', which is missing. "
                "Put that file there and load the model again."
            ) from None
        except OSError as error:
            raise LoadError(
                f"Cannot read the model's weights from '{self.path}': {error.strerror}."
            ) from None

    def _read_from(self, file: Any, offset: int, length: int) -> NDArray[np.uint8]:
        size = self._unchanged_size(file)
        file.seek(0)
        if size < 1024 and file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise LoadError(
                f"'{self.path}' is a Git LFS pointer, not the model's weights. "
                "Run `git lfs pull` in its repository, then reload the model."
            )
        if offset + length > size:
            raise LoadError(
                f"'{self.path}' is truncated: it has {size:,} bytes, but a weight ends at byte "
                f"{offset + length:,}. Download or export it again, then reload the model."
            )
        data = np.empty(length, np.uint8)
        file.seek(offset)
        done = 0
        while done < length and (count := file.readinto(data[done:].data)):
            done += count
        self._unchanged_size(file)
        return data

    def _unchanged_size(self, file: BinaryIO) -> int:
        stamp = _Stamp.of(os.fstat(file.fileno()))
        if stamp != self._stamp:
            raise LoadError(
                f"'{self.path}' has changed since the model was loaded, so its weights may no "
                "longer belong to this graph. Reload the model with wb.load."
            )
        return stamp.size


class DataFolder:
    """The folder of one model, which its data locations may not leave."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._files: dict[str, DataFile] = {}

    def file(self, location: str) -> DataFile:
        if location not in self._files:
            hold_open = len(self._files) < _FILES_HELD_OPEN
            self._files[location] = DataFile(self._checked(location), hold_open=hold_open)
        return self._files[location]

    def _checked(self, location: str) -> Path:
        path = self._folder / check_location(location)
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(self._folder) and target.parent not in self._cache_blobs():
            raise LoadError(
                f"The external data location {location!r} is refused: it is a link that leaves "
                f"the model's folder, for '{target}'. Copy or hard-link the file there instead."
            )
        return path

    def _cache_blobs(self) -> list[Path]:
        """In the Hugging Face cache, `<repo>/snapshots/<commit>/` links to `<repo>/blobs/`."""
        return [
            parent.parent / "blobs"
            for parent in self._folder.parents
            if parent.name == "snapshots" and "--" in parent.parent.name
        ]


def check_location(location: str) -> str:
    """Refuse a location that, by its text alone, is not inside the model's folder."""
    path = PureWindowsPath(location)  # It knows both kinds of separator, and drives.
    if not path.parts or "\0" in location:
        problem = "it is not a file name"
    elif path.anchor:
        problem = "it is an absolute path"
    elif os.path.normpath(path.as_posix()).split(os.sep)[0] == "..":
        problem = "it leaves the model's folder"
    else:
        return location
    raise LoadError(
        f"The external data location {location!r} is refused: {problem}. "
        "Weights must lie in the model's folder or below it."
    )
