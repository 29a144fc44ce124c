"""Replace a model and its data file so that a crash at any point leaves a whole model.

No system renames two files at once. So the new data gets a name that the old model does not use,
and the one rename of the model's file switches both. Only then does the data take the old name.

A kill between those renames leaves a data file that no model names. So such files are first listed
in a note, by which the next save knows them from a stranger's.
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from workbench.errors import LoadError, warn
from workbench.io.external import check_location
from workbench.io.neighbours import data_files, readers

_LONGEST_STEM = 50  # Leaves room for suffixes in the longest file name.


class Replacement:
    """The files of one save. Until `commit`, nothing that was there is touched."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stem = path.name
        if len(path.name) > _LONGEST_STEM:
            self._stem = f"{path.name[:40]}-{zlib.crc32(os.fsencode(path.name)):08x}"
        self._unfinished: set[Path] = set()
        self._notes: set[Path] = set()
        notes = (file for file in self._temporaries() if file.suffix == ".note")
        self.old_data = self._unshared(data_files(path).union(*map(_claimed, notes)))
        """The data files that go with the old model: those that no other model uses."""

    @contextlib.contextmanager
    def temporary(self, suffix: str = "tmp") -> Iterator[BinaryIO]:
        """A new file beside the model, which is on disk when the block ends."""
        path = self._new_name(suffix)
        with path.open("xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(self.path, path)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def commit(self, content: bytes) -> None:
        """Put a model that has no external data in place."""
        self._note({path: path for path in self.old_data})
        self._install(content)
        self._sweep(keep=None)

    def commit_with_data(self, staged: Path, content_for: Callable[[str], bytes]) -> None:
        """Put a model in place. `content_for(location)` is its file, given the data's place."""
        final = self._data_path()
        self._note({path: path for path in self.old_data})
        if not os.path.lexists(final):
            self._note({final: staged})
            self._unfinished.add(final)
            os.replace(staged, final)
            self._install(content_for(self._location(final)), final)
            return self._sweep(keep=final)
        self._install(content_for(staged.name), staged)
        try:
            # A copy, because onnx refuses to load data that has a second hard link.
            with staged.open("rb") as source, self.temporary() as copy:
                shutil.copyfileobj(source, copy, 2**24)
            self._note({final: Path(copy.name)})
            os.replace(copy.name, final)
            self._install(content_for(self._location(final)))
        except OSError as error:
            warn(f"The model is saved, but its weights are in '{staged.name}' ({error}).")
            final = staged
        return self._sweep(keep=final)

    def discard(self) -> None:
        """Remove whatever was written but is not part of a model."""
        _remove(self._unfinished)

    def _new_name(self, suffix: str) -> Path:
        path = self.path.with_name(f"{self._stem}.saving-{secrets.token_hex(4)}.{suffix}")
        self._unfinished.add(path)
        return path

    def _note(self, files: dict[Path, Path]) -> None:
        """Claim each of these names, for as long as it has the content of the given file."""
        if files:
            self._notes.add(note := self._new_name("note"))
            note.write_text(json.dumps({self._location(n): _stamp(f) for n, f in files.items()}))

    def _install(self, content: bytes, data: Path | None = None) -> None:
        with self.temporary() as file:
            file.write(content)
        try:
            os.replace(file.name, self.path)
        finally:  # An interrupt may arrive just after the rename, and must not cost the data.
            if not os.path.exists(file.name):
                self._unfinished -= {data, *self._notes}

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
        _remove(self.old_data - {keep})  # Before the notes that name them.
        leftovers = self._temporaries() - {keep}
        data = {path for path in leftovers if path.suffix == ".data"}
        _remove((leftovers - data) | self._unshared(data))

    def _temporaries(self) -> set[Path]:
        return set(filter(self._is_temporary, self.path.parent.iterdir()))

    def _unshared(self, files: set[Path]) -> set[Path]:
        return files - {file for _, file in readers(self.path, files)}


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _claimed(note: Path) -> set[Path]:
    """The files that a note names, unless they have changed since."""
    try:
        stamps = json.loads(note.read_bytes())
        paths = {note.parent / check_location(name): stamp for name, stamp in stamps.items()}
        return {path for path, stamp in paths.items() if path.exists() and _stamp(path) == stamp}
    except (OSError, ValueError, AttributeError, LoadError):  # The kill came while it was written.
        return set()


def _remove(paths: set[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()
