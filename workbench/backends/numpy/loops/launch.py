"""Call a loop from Python.

A loop is a function `(job, task, scratch)`. `job[0]` is a named tuple in which each array has
become a pointer to its first element, so shapes, strides and flags cause no recompilation.
Each task writes its own part of the result, and how the work is cut never changes a bit of it.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numba import types

from workbench.backends.numpy.buffers import empty
from workbench.backends.numpy.layout import FLOAT32, Layout, Shape
from workbench.backends.numpy.loops.compiler import Routine, inline
from workbench.backends.numpy.loops.primitives import Indices, Pointer, PointerType
from workbench.backends.numpy.loops.processor import FLOATS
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

Body: TypeAlias = Callable[[Pointer, int, Pointer], None]

_TYPE_LETTERS = {"T": sorted(dtype.name for dtype in FLOATS), "B": ["uint8", "int8"]}


def loop(job_type: type, *uses: str, when: bool = True) -> Callable[[Body], "Loop"]:
    """Declare a loop, with the arguments of `Loop.declare`."""
    return lambda body: Loop(body).declare(job_type, *uses, when=when)


class Loop:
    """A loop, compiled once for each combination of dtypes."""

    def __init__(self, body: Body, variant: str = "") -> None:
        self._body, self._variant = body, variant
        self._routines: dict[tuple[str, ...], Routine] = {}

    def declare(
        self, job_type: type, *uses: str, when: bool = True, subject: object = None
    ) -> Self:
        """Say which dtypes planners give it, so that it is compiled ahead for those.

        A use such as "y: int32, b zero_point: B" gives the types of the job's pointers. Those that
        it leaves out are float32, or int64 if they are `Indices`. T is each float type in turn,
        and B each type of byte. With no use, nothing is named. `Routine.declare` has the rest.
        """
        for use in uses or [""]:
            for dtypes in _dtypes_of(job_type, use):
                self._routine(job_type, dtypes).declare(when=when, subject=subject or self)
        return self

    def plan(
        self, job: tuple[Any, ...], tasks: int, extra: int = 0, dtype: DType | None = None
    ) -> "Launch":
        """`job` has the layouts of the result and of each operand, then arrays, then numbers.

        A job with a chain takes `extra` operands after its own, and its result may have a `dtype`.
        """
        result, *operands = [field for field in job if isinstance(field, Layout)]
        tables = [field for field in job if isinstance(field, np.ndarray)]
        dtypes = tuple(_name(field.dtype) for field in job[: 1 + len(operands) + len(tables)])
        kinds = list(type(job).__annotations__.values())[len(dtypes) :]
        packing = "P" * len(tables) + "".join("d" if kind is float else "q" for kind in kinds)
        fields = struct.pack(packing, *[table.ctypes.data for table in tables], *job[len(dtypes) :])
        address = self._routine(type(job), dtypes).address
        request = TEAM.request(address, tasks, len(operands), fields, extra)
        dtype = result.dtype if dtype is None else dtype
        return Launch(self, job, tasks, address, len(operands), request, result.shape, dtype)

    def _routine(self, job_type: type, dtypes: tuple[str, ...]) -> Routine:
        if dtypes not in self._routines:
            kinds = list(job_type.__annotations__.values())[len(dtypes) :]
            numbers = [types.float64 if kind is float else types.int64 for kind in kinds]
            job = types.NamedTuple([*map(PointerType, dtypes), *numbers], job_type)
            signature = types.void(types.CPointer(job), types.int64, PointerType("float32"))
            # If two threads come here at once, the code that one of them runs must stay alive.
            self._routines.setdefault(dtypes, Routine(self._body, signature, self._variant, dtypes))
        return self._routines[dtypes]


@functools.cache
def _name(dtype: DType) -> str:
    """NumPy spells it out afresh each time, in Python."""
    return dtype.name


def _dtypes_of(job_type: type, use: str) -> Iterator[tuple[str, ...]]:
    fields = job_type.__annotations__.items()
    pointers = {name: kind for name, kind in fields if kind not in (int, float)}
    dtypes = {name: "int64" if kind is Indices else "float32" for name, kind in pointers.items()}
    for group in filter(None, use.split(",")):
        names, dtype = group.split(":")
        dtypes |= dict.fromkeys(names.split(), dtype.strip())
    if unknown := dtypes.keys() - pointers.keys():
        raise TypeError(f"{job_type.__name__} has no pointer {min(unknown)!r}.")
    letters = [letter for letter in _TYPE_LETTERS if letter in dtypes.values()]
    for chosen in itertools.product(*[_TYPE_LETTERS[letter] for letter in letters]):
        meanings = dict(zip(letters, chosen, strict=True))
        yield tuple(meanings.get(dtype, dtype) for dtype in dtypes.values())


@dataclass(frozen=True, slots=True, eq=False)
class Launch:
    """A call that is one job and nothing else."""

    loop: Loop
    job: Any  # The request points into its arrays.
    tasks: int
    address: int
    operand_count: int
    request: bytes
    shape: Shape
    dtype: DType

    def __call__(self, *operands: HostArray) -> HostArray:
        y = empty(self.shape, self.dtype)
        TEAM.run(self.request, y, operands)
        return y


@inline
def ceil_divide(count: int, size: int) -> int:
    return (count + size - 1) // size
