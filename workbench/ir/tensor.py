"""Constant data: initializers and tensor attributes."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import InputError
from workbench.ir.dtypes import DType, as_dtype, stored_bits
from workbench.ir.types import TensorType

SMALL = 1024
"""The most elements that a value may have to count as a setting, and not as data."""


class Tensor(ABC):
    """An immutable array whose type is known at once and whose data is read on first use.

    Copies of a graph share their tensors. To change a weight, give its value a new tensor.
    """

    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        self._array: NDArray[Any] | None = None

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the dense data in a file, where 4-bit elements are packed."""
        return -(-self.size * stored_bits(self.dtype) // 8)

    def numpy(self) -> NDArray[Any]:
        """The data as a read-only array. Every call gives the same one."""
        if self._array is None:
            array = self._read()
            array.flags.writeable = False
            self._array = array
        return self._array

    @abstractmethod
    def _read(self) -> NDArray[Any]:
        """Make the dense array, which nobody else may write to afterwards."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_array": None}

    def __repr__(self) -> str:
        return f"<Tensor {self.type}>"


class ArrayTensor(Tensor):
    """A tensor made from a copy of an array."""

    def __init__(self, data: Any) -> None:
        try:
            array = np.asarray(data)
        except ValueError as error:
            raise InputError(f"The data of a tensor must form an array: {error}") from None
        self._data = array.astype(as_dtype(array.dtype), order="C")
        super().__init__(self._data.dtype, self._data.shape)

    def _read(self) -> NDArray[Any]:
        return self._data


def as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else ArrayTensor(data)
