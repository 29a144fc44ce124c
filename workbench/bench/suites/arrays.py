"""`elementwise`, `reduction` and `dot`: one float32 kernel at growing sizes."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from workbench.bench.experiment import Contender, Experiment, Skipped
from workbench.bench.grid import SUITE_DIM_UNITS, Design
from workbench.runtime import Engine
from workbench.support import available_host_bytes, format_bytes
from workbench.tensors import measure
from workbench.timing import kernel_task, result_of

Array: TypeAlias = np.ndarray[Any, Any]

SIZES = (10**4, 10**5, 10**6, 10**7, 10**8)

_ITEM_BYTES = 4
_PIECE = 1 << 20  # Elements checked at a time, so that float64 needs no memory to speak of.
_DOT_SIDE = 100


class ArraySuite(Experiment):
    """A size is the number of elements in each operand."""

    name: ClassVar[str]
    title: ClassVar[str]
    op_type: ClassVar[str]
    unit: ClassVar[str] = "GB"
    arrays_held: ClassVar[int]  # operands and results of the full size
    tolerance: ClassVar[float]

    def __init__(self, engines: Mapping[str, Engine], sizes: Sequence[int] | None) -> None:
        self.engines, series = engines, tuple(engines)
        self.grid = [{"size": size} for size in sizes or SIZES]
        units = self.unit, SUITE_DIM_UNITS[self.name]
        self.design = Design(self.name, self.title, "backend", series, series[0], *units)

    @abstractmethod
    def shapes(self, size: int) -> list[tuple[int, ...]]: ...

    @staticmethod
    @abstractmethod
    def work(size: int) -> float:
        """Of one call, in `unit`."""

    @abstractmethod
    def error(self, operands: Sequence[Array], result: Array) -> float:
        """The largest difference from float64, relative to the size of a typical result."""

    def prepare(self, at: Mapping[str, Any]) -> list[Array]:
        arrays = self.arrays_held + self.has_rival_pools  # An arena keeps a result.
        needed, free = arrays * at["size"] * _ITEM_BYTES, available_host_bytes()
        if needed > 0.9 * free:
            raise Skipped(
                f"it needs {format_bytes(needed)} of memory, and {format_bytes(free)} is free"
            )
        rng = np.random.default_rng(0)
        operands = [rng.random(shape, dtype=np.float32) for shape in self.shapes(at["size"])]
        for operand in operands:
            operand -= 0.5  # With a mean of zero, a sum that leaves out a few terms is far off.
        return operands

    def contender(self, series: str, prepared: list[Array]) -> Contender:
        task = kernel_task(self.engines[series], self.op_type, prepared)
        error = self.error(prepared, result_of(task))
        if not error <= self.tolerance:
            raise Skipped(f"its result is wrong, with a relative error of {error:.2g} from float64")
        return Contender(task, self.work(prepared[0].size), {"error": error})


class Elementwise(ArraySuite):
    name, title, op_type = "elementwise", "elementwise: a + b in float32", "Add"
    arrays_held, tolerance = 3, 1e-6

    def shapes(self, size: int) -> list[tuple[int, ...]]:
        return [(size,), (size,)]

    @staticmethod
    def work(size: int) -> float:
        return 3 * size * _ITEM_BYTES / 1e9

    def error(self, operands: Sequence[Array], result: Array) -> float:
        a, b = operands
        cuts = _pieces(a.size, _PIECE)
        return max(_largest_error(a[cut].astype(np.float64) + b[cut], result[cut]) for cut in cuts)


class Reduction(ArraySuite):
    name, title, op_type = "reduction", "reduction: a.sum() in float32", "ReduceSum"
    arrays_held, tolerance = 1, 5e-3

    def shapes(self, size: int) -> list[tuple[int, ...]]:
        return [(size,)]

    @staticmethod
    def work(size: int) -> float:
        return size * _ITEM_BYTES / 1e9

    def error(self, operands: Sequence[Array], result: Array) -> float:
        (a,) = operands
        return _largest_error(a.sum(dtype=np.float64), result.item()) / math.sqrt(a.size / 12)


class Dot(ArraySuite):
    name, title, op_type = "dot", "dot: (100×K)·(K×100) in float32, K = size/100", "MatMul"
    unit, arrays_held, tolerance = "GFLOP", 2, 5e-3  # TF32, when it is asked for, gives 1e-3.

    def shapes(self, size: int) -> list[tuple[int, ...]]:
        inner = max(1, size // _DOT_SIDE)
        return [(_DOT_SIDE, inner), (inner, _DOT_SIDE)]

    @staticmethod
    def work(size: int) -> float:
        return 2 * _DOT_SIDE**2 * max(1, size // _DOT_SIDE) / 1e9

    def error(self, operands: Sequence[Array], result: Array) -> float:
        a, b = operands
        expected = sum(
            a[:, piece].astype(np.float64) @ b[piece].astype(np.float64)
            for piece in _pieces(len(b), _PIECE // _DOT_SIDE)
        )
        return _largest_error(expected, result) / (math.sqrt(len(b)) / 12)


ARRAY_SUITES: dict[str, type[ArraySuite]] = {
    suite.name: suite for suite in (Elementwise, Reduction, Dot)
}


def _pieces(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))


def _largest_error(expected: Any, actual: Any) -> float:
    difference = measure(np.asarray(expected), np.asarray(actual))
    return math.inf if difference.is_broken else difference.max_absolute
