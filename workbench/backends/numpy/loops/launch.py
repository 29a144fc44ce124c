"""Call a loop from Python.

A loop is a function `(job, task, scratch)`. `job[0]` is a named tuple in which each array has
become a pointer to its first element, so shapes, strides and flags cause no recompilation.
Each task writes its own part of the result, and how the work is cut never changes a bit of it.
"""

import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types

from workbench.backends.numpy.buffers import empty
from workbench.backends.numpy.layout import FLOAT32, Layout, Shape
from workbench.backends.numpy.loops.compiler import compile_function, inline
from workbench.backends.numpy.loops.primitives import Pointer, PointerType
from workbench.backends.numpy.loops.team import TEAM
from workbench.ir import DType
from workbench.ops.machinery import Array, HostArray

Call: TypeAlias = Callable[..., Array]
"""Takes arrays of the layouts that it was planned for. It ignores any further ones."""

Operand: TypeAlias = Layout | HostArray
"""The layout of an array that each call supplies, or else an array that never changes."""

ZERO = np.zeros((), FLOAT32)

TASK_ELEMENTS = 1 << 14
"""Enough simple work to be worth handing to another thread."""


class Loop:
    """A loop, compiled once for each combination of dtypes."""

    def __init__(self, body: Callable[[Pointer, int, Pointer], None], variant: str = "") -> None:
        self._body, self._variant = body, variant
        self._compiled: dict[tuple[DType, ...], Any] = {}

    def plan(self, job: tuple[Any, ...], tasks: int) -> Call:
        """`job` has the layouts of the result and of each operand, then arrays, then numbers."""
        result, *operands = [field for field in job if isinstance(field, Layout)]
        tables = [field for field in job if isinstance(field, np.ndarray)]
        dtypes = tuple(field.dtype for field in job[: 1 + len(operands) + len(tables)])
        kinds = list(type(job).__annotations__.values())[len(dtypes) :]
        if dtypes not in self._compiled:
            # If two threads compile at once, the code that one of them runs must stay alive.
            self._compiled.setdefault(dtypes, self._compile(type(job), dtypes, kinds))
        packing = "P" * len(tables) + "".join("d" if kind is float else "q" for kind in kinds)
        fields = struct.pack(packing, *[table.ctypes.data for table in tables], *job[len(dtypes) :])
        request = TEAM.request(self._compiled[dtypes].address, tasks, len(operands), fields)
        return _Launch(request, result.shape, result.dtype, tables).run

    def _compile(self, job_type: type, dtypes: tuple[DType, ...], kinds: list[type]) -> Any:
        names = [dtype.name for dtype in dtypes]
        numbers = [types.float64 if kind is float else types.int64 for kind in kinds]
        job = types.NamedTuple([*map(PointerType, names), *numbers], job_type)
        signature = types.void(types.CPointer(job), types.int64, PointerType("float32"))
        return compile_function(self._body, signature, "_".join([self._variant, *names]))


class _Launch:
    __slots__ = ("dtype", "request", "shape", "tables")

    def __init__(self, request: bytes, shape: Shape, dtype: DType, tables: list[HostArray]) -> None:
        self.request, self.shape, self.dtype = request, shape, dtype
        self.tables = tables  # The request points into them.

    def run(self, *operands: HostArray) -> HostArray:
        y = empty(self.shape, self.dtype)
        TEAM.run(self.request, y, operands)
        return y


@inline
def ceil_divide(count: int, size: int) -> int:
    return (count + size - 1) // size
