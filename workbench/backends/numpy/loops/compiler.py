"""Turn functions into machine code when they are first needed, or read that code from disk."""

import contextlib
import marshal
import types as python_types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from workbench.backends.numpy.loops import LoopUnavailable, cache
from workbench.errors import warn
from workbench.support import shorten, waiting

F = TypeVar("F", bound=Callable[..., Any])

# Loops allocate nothing and raise nothing.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

DECLARED: dict[str, "Routine"] = {}
"""What is compiled ahead, by name."""


def inline(function: F) -> F:
    """Make a function callable from loops."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


class MachineCode(NamedTuple):
    address: int
    owner: object  # The code lives as long as this does.


class Routine:
    """A C function, made when its address is first asked for.

    `variant` tells apart the closures of one source function, and `dtypes` its signatures.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Any,
        variant: str = "",
        dtypes: Iterable[str] = (),
    ) -> None:
        self._function, self._signature, self.dtypes = function, signature, tuple(dtypes)
        own_name = function.__name__.strip("_")
        module = function.__module__.rpartition(".")[2]
        self.stem = "-".join(filter(None, [module, own_name, variant.strip("_")]))
        self.name = "-".join([self.stem, *self.dtypes])
        words = f"{own_name}: {variant.strip('_')}" if variant else own_name
        kinds = ", ".join(dtype for dtype in dict.fromkeys(self.dtypes) if dtype != "int64")
        self.title = words.replace("_", " ") + (f" ({kinds})" if kinds else "")
        self.subject: object = self
        self.failure: str | None = None
        self._code: MachineCode | None = None

    def declare(self, *, when: bool = True, subject: object = None) -> Self:
        """Have it compiled ahead, `when` this processor uses it.

        A model is taken to need it if the code of one of its planners leads to `subject`.
        """
        self.subject = subject or self
        if when:
            DECLARED[self.name] = self
        return self

    @property
    def is_on_disk(self) -> bool:
        return cache.read(self.name) is not None

    @property
    def is_settled(self) -> bool:
        """Whether this process has its code, or has failed to make it."""
        return self._code is not None or self.failure is not None

    @property
    def address(self) -> int:
        """Raises LoopUnavailable if it does not compile, with a warning the first time."""
        if not self.is_settled:
            self._settle()
        if self._code is None:
            raise LoopUnavailable(self.title)
        return self._code.address

    def _settle(self) -> None:
        with global_compiler_lock:
            try:
                if not self.is_settled:  # Another thread may have been first.
                    self._code = self._load() or self._compile()
            except Exception as error:  # Numba's insides change, and then anything is raised.
                self._step_aside(error)

    def _load(self) -> MachineCode | None:
        """Numba's own cache checks nothing, and takes half a second to prepare for compiling."""
        if (stored := cache.read(self.name)) is None:
            return None
        symbol, state = marshal.loads(stored)
        library = cpu_target.target_context.codegen().unserialize_library(state)
        address = library.get_pointer_to_function(symbol)
        return MachineCode(address, library) if address else None

    def _compile(self) -> MachineCode:
        source = self._function.__code__
        twin = python_types.FunctionType(
            source, self._function.__globals__, closure=self._function.__closure__
        )
        twin.__qualname__ = self.name  # Code from several processes must not share a symbol.
        with waiting.compiling(self.title):
            compiled = numba.cfunc(self._signature, **_OPTIONS)(twin)
        with contextlib.suppress(OSError, AttributeError):  # It runs even if it cannot be kept.
            library = compiled._library
            if Path(source.co_filename) in cache.SOURCES and not library.has_dynamic_globals:
                state = library.serialize_using_object_code()
                cache.write(self.name, marshal.dumps((compiled.native_name, state)))
        return MachineCode(compiled.address, compiled)

    def _step_aside(self, error: Exception) -> None:
        self.failure = shorten(f"{type(error).__name__}: {' '.join(str(error).split())}", 400)
        warn(
            f"The CPU loop '{self.title}' did not compile ({self.failure}). "
            "The portable kernel takes its place, which is slower but right."
        )
