"""Turn functions into machine code when they are first needed, and keep the code on disk."""

import functools
import types as python_types
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Loops allocate nothing and raise nothing.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def inline(function: F) -> F:
    """Make a function callable from loops."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def compile_function(function: Callable[..., Any], signature: Any, variant: str = "") -> Any:
    """A C function. `variant` tells apart the closures and signatures of one source function."""
    # Numba names cache files after the function, and notices edits to its own source file only.
    twin = python_types.FunctionType(
        function.__code__, function.__globals__, closure=function.__closure__
    )
    twin.__qualname__ = f"{function.__name__}_{variant}_{_source_checksum():08x}"
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(twin)
    except Exception:  # No folder is writable, the disk is full or a cache file is damaged.
        return numba.cfunc(signature, **_OPTIONS)(twin)


@functools.cache
def _source_checksum() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
