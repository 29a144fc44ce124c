"""Write one file whole or not at all."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from workbench.errors import InputError, SaveError


def as_path(path: str | os.PathLike[str]) -> Path:
    """A path that a user gave, with `~` expanded."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError(f"Give the path of a file, not {path!r:.80}.")
    return Path(os.path.expanduser(path))


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside the file and rename, so that a failure leaves what was there."""
    target = Path(os.path.realpath(as_path(path)))
    staged = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise SaveError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        with staged.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, staged)
        os.replace(staged, target)
    except OSError as error:
        raise SaveError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            staged.unlink()
