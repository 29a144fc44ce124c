"""The data files beside a model: where they may lie, and reading them while others rewrite them.

They are read, never mapped: a mapped file that an exporter truncates kills the process.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LoadError

# An open file outlives being replaced or deleted, so its model keeps the old weights. Windows
# would refuse the replacement instead, and a file per tensor would use up the descriptors.
_FILES_HELD_OPEN = 0 if os.name == "nt" else 8
_CLOCK_TICK_SECONDS = 0.02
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
            if abs(time.time() - status.st_mtime) < _CLOCK_TICK_SECONDS:
                time.sleep(_CLOCK_TICK_SECONDS)  # A rewrite within the tick would leave no trace.
            if hold_open:
                self._file = path.open("rb", buffering=0)
                weakref.finalize(self, self._file.close)
        except OSError:
            pass  # The graph is of use without its weights. Reading one reports the cause.

    @property
    def is_held_open(self) -> bool:
        return self._file is not None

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

    def _read_from(self, file: BinaryIO, offset: int, length: int) -> NDArray[np.uint8]:
        size = self._unchanged_size(file)
        if size < 1024 and _read_at(file, 0, size).tobytes().startswith(_LFS_POINTER):
            raise LoadError(
                f"'{self.path}' is a Git LFS pointer, not the model's weights. "
                "Run `git lfs pull` in its repository, then reload the model."
            )
        if offset + length > size:
            raise LoadError(
                f"'{self.path}' is truncated: it has {size:,} bytes, but a weight ends at byte "
                f"{offset + length:,}. Download or export it again, then reload the model."
            )
        data = _read_at(file, offset, length)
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
    """The folder of one model, which its data locations may not leave.

    `fetch(location)` is called once for each data file, before the file is looked for.
    """

    def __init__(self, folder: Path, fetch: Callable[[str], None] | None = None) -> None:
        self._folders = [folder.resolve()]
        self._fetch = fetch
        self._files: dict[str, DataFile] = {}

    @classmethod
    def of_model(cls, path: Path, fetch: Callable[[str], None] | None = None) -> DataFolder:
        """When the model's file is a link, its data may lie beside the link or the real file."""
        data = cls(path.parent, fetch)
        data._folders.append(path.resolve().parent)
        return data

    def file(self, location: str) -> DataFile:
        if location not in self._files:
            if self._fetch is not None:
                self._fetch(location)
            holders = (folder for folder in self._folders if os.path.lexists(folder / location))
            path = _checked_path(next(holders, self._folders[0]), location)
            self._files[location] = DataFile(path, hold_open=len(self._files) < _FILES_HELD_OPEN)
        return self._files[location]


def _checked_path(folder: Path, location: str) -> Path:
    path = Path(os.path.normpath(folder / location))
    target = Path(os.path.realpath(path))
    if not any(map(target.is_relative_to, [folder, *_cache_blobs(folder)])):
        raise LoadError(
            f"The external data location {location!r} is refused: it is a link that leaves "
            f"the model's folder, for '{target}'. Copy or hard-link the file there instead."
        )
    return path


def _cache_blobs(folder: Path) -> list[Path]:
    """In the Hugging Face cache, `<cache>/<repo>/snapshots/<commit>/` links to the blobs.

    Those are in `<repo>/blobs/`, or in `<cache>/blobs/` when repositories share them.
    """
    repos = [parent.parent for parent in folder.parents if parent.name == "snapshots"]
    return [root / "blobs" for repo in repos if "--" in repo.name for root in (repo, repo.parent)]


def _read_at(file: Any, offset: int, length: int) -> NDArray[np.uint8]:
    data = np.empty(length, np.uint8)
    done = 0
    while done < length:
        if sys.platform == "linux":  # Forked workers share the file's position: leave it alone.
            count = os.preadv(file.fileno(), [data[done:].data], offset + done)
        else:
            file.seek(offset + done)
            count = file.readinto(data[done:].data)
        if not count:
            raise OSError(errno.EIO, "it was cut short while being read, so reload the model")
        done += count
    return data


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
