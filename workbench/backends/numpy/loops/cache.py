"""Machine code on disk: a file for each routine, processor and version of the sources.

A file is replaced whole, so processes share a folder without waiting for each other. It starts
with a digest, so what is damaged is never run: it counts as missing, and is written again.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

import llvmlite
import numba
import platformdirs

from workbench.backends.numpy.loops import processor

_BACKEND = Path(__file__).parents[1]
_DIGEST_BYTES = hashlib.sha256().digest_size
_KEPT_SECONDS = 30 * 24 * 3600  # The code of another version may be another environment's.

# Loops inline functions and constants from any of these, but planners only call loops. They are
# read at import, so that code is never filed under an edit that was made while it was running.
SOURCES = frozenset(_BACKEND.rglob("*.py")) - frozenset((_BACKEND / "kernels").rglob("*.py"))
_TOOLS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
_SETTINGS = numba.config.OPT, numba.config.BOUNDSCHECK, numba.config.DEBUGINFO_DEFAULT
_VERSION = hashlib.sha256(
    b"".join([repr((_TOOLS, _SETTINGS)).encode(), *map(Path.read_bytes, sorted(SOURCES))])
).hexdigest()[:16]


def folders() -> tuple[list[Path], Path | None]:
    """Those that are read, and the one that is written. An image's own is often read-only."""
    setting = numba.config.CACHE_DIR
    chosen = [Path(setting, "workbench").absolute()] if setting else []
    own, users = Path(__file__).with_name("__pycache__"), platformdirs.user_cache_path("workbench")
    candidates = [*chosen, own / "compiled", users / "compiled"]
    for count, folder in enumerate(candidates, 1):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return candidates[:count], folder
    return candidates, None


READ_FROM, WRITTEN_TO = folders()


def file_name(name: str) -> str:
    return f"{name}.{processor.IDENTITY}.{_VERSION}.nbc"


def read(name: str) -> bytes | None:
    for folder in READ_FROM:
        with contextlib.suppress(OSError):
            stored = (folder / file_name(name)).read_bytes()
            if stored[:_DIGEST_BYTES] == _digest(name, code := stored[_DIGEST_BYTES:]):
                return code
    return None


def write(name: str, code: bytes) -> None:
    """Raises OSError, for example when the disk is full."""
    if WRITTEN_TO is None:
        return
    WRITTEN_TO.mkdir(parents=True, exist_ok=True)  # It may have been cleared since.
    partial = WRITTEN_TO / f"{name}.{uuid.uuid4().hex}.partial"
    try:
        partial.write_bytes(_digest(name, code) + code)
        partial.replace(WRITTEN_TO / file_name(name))
    finally:
        partial.unlink(missing_ok=True)
    for other in WRITTEN_TO.glob(f"{name}.*"):
        if _VERSION not in other.name and time.time() - os.path.getmtime(other) > _KEPT_SECONDS:
            other.unlink()


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(file_name(name).encode() + code).digest()
