"""All that is known of an array when its kernel is planned."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from workbench.ir import DType
from workbench.ops.machinery import HostArray

Shape: TypeAlias = tuple[int, ...]

FLOAT32: DType = np.dtype(np.float32)
INT32: DType = np.dtype(np.int32)


class Layout(NamedTuple):
    """An array without its data. A plan that is made from it cannot depend on a run's values."""

    shape: Shape
    strides: Shape
    dtype: DType
    constant: str | None = None  # a weight's only number, as text, in which -0.0 is not 0.0

    @classmethod
    def of(cls, x: HostArray, is_constant: bool = False) -> Self:
        constant = repr(x.item()) if is_constant and x.size == 1 else None
        return cls(x.shape, x.strides, x.dtype, constant)

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: DType = FLOAT32) -> Self:
        """In C order."""
        strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return cls(tuple(shape), tuple(strides), dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return self.steps() == self.dense(self.shape, self.dtype).steps()

    @property
    def is_in_c_order(self) -> bool:
        """Unlike a dense array, it may have gaps."""
        strides = [step for size, step in zip(self.shape, self.strides, strict=True) if size > 1]
        return all(strides) and strides == sorted(map(abs, strides), reverse=True)

    def transposed(self) -> "Layout":
        return Layout(self.shape[::-1], self.strides[::-1], self.dtype)

    def steps(self, rank: int = 0) -> list[int] | None:
        """The strides in elements, once broadcast to `rank` axes. None if they are not whole."""
        pairs = zip(self.shape, self.strides, strict=True)
        strides = [0 if size == 1 else stride for size, stride in pairs]
        if any(stride % self.dtype.itemsize for stride in strides):
            return None
        return [0] * (rank - self.ndim) + [stride // self.dtype.itemsize for stride in strides]


def dense(x: HostArray) -> HostArray:
    return x if x.flags.c_contiguous else x.copy()
