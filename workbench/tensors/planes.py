"""A two-dimensional cut through a tensor, shrunk to what a screen can show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.backends import Backend
from workbench.errors import InputError
from workbench.ops.machinery import Array, HostArray
from workbench.tensors.statistics import PIECE, as_real, is_numeric

SIDE = 96
"""The most cells on a side."""


@dataclass(frozen=True)
class Plane:
    """`rows` and `columns` are axes, or None where the rank is too low. `index` fixes the rest.

    Where an axis is longer than `SIDE`, one cell stands for a block of elements.
    """

    shape: tuple[int, ...]
    rows: int | None
    columns: int | None
    index: tuple[int, ...]

    def __post_init__(self) -> None:
        axes = [axis for axis in (self.rows, self.columns) if axis is not None]
        if len(set(axes) & set(range(len(self.shape)))) != min(len(self.shape), 2):
            raise InputError(f"Rows and columns must be two axes of the shape {self.shape}.")
        if len(self.index) != len(self.shape) or not all(
            0 <= item < size for item, size in zip(self.index, self.shape, strict=True)
        ):
            raise InputError(f"The index {list(self.index)} is outside the shape {self.shape}.")

    @classmethod
    def first(cls, shape: Sequence[int]) -> Plane:
        """The last two axes that are longer than 1: one feature map, or one attention head."""
        by_interest = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, axis))
        chosen = by_interest[-2:]
        if len(chosen) == 2 and shape[chosen[0]] > 1:
            chosen.sort()
        rows, columns = [None, None, *chosen][-2:]
        return cls(tuple(shape), rows, columns, (0,) * len(shape))

    @property
    def size(self) -> tuple[int, int]:
        """In elements."""
        height, width = (1 if a is None else self.shape[a] for a in (self.rows, self.columns))
        return height, width

    @property
    def block(self) -> tuple[int, int]:
        """The elements in one cell."""
        height, width = self.size
        return -(-height // SIDE), -(-width // SIDE)

    def cut(self, array: Array) -> Array:
        """A view of shape `size`."""
        shown = (self.rows, self.columns)
        key = [slice(None) if axis in shown else item for axis, item in enumerate(self.index)]
        if self.rows is None or self.columns is None:
            return array.reshape(self.size)
        return array[tuple(key)] if self.rows < self.columns else array[tuple(key)].T

    def cell_of(self, index: Sequence[int]) -> tuple[int, int] | None:
        """Where an element is shown, or None if it lies in another plane."""
        shown = (self.rows, self.columns)
        if any(item != self.index[axis] for axis, item in enumerate(index) if axis not in shown):
            return None
        row, column = (0 if axis is None else index[axis] for axis in shown)
        return row // self.block[0], column // self.block[1]

    def cells(self, array: Array, backend: Backend) -> HostArray:
        """The element of greatest magnitude in each block, so that no NaN or outlier is lost."""
        cut, (height, width) = self.cut(array), self.block
        across = width * max(1, PIECE // (height * width))
        down = height * max(1, PIECE // (height * min(across, cut.shape[1])))
        bands = [
            [
                self._shrunk(_on_host(cut[top : top + down, left : left + across], backend))
                for left in range(0, cut.shape[1], across)
            ]
            for top in range(0, cut.shape[0], down)
        ]
        return np.block(bands)

    def element_at(self, array: Array, backend: Backend, row: int, column: int) -> tuple[int, ...]:
        """The index of the element that a cell shows."""
        (height, width), offsets = self.block, (0, 0)
        top, left = row * height, column * width
        if not (0 <= top < self.size[0] and 0 <= left < self.size[1]):
            raise InputError(f"There is no cell at row {row} and column {column}.")
        if is_numeric(array):
            block = _on_host(self.cut(array)[top : top + height, left : left + width], backend)
            offsets = divmod(int(np.argmax(np.abs(block))), block.shape[1])
        found = {self.rows: top + offsets[0], self.columns: left + offsets[1]}
        return tuple(found.get(axis, item) for axis, item in enumerate(self.index))

    def _shrunk(self, tile: HostArray) -> HostArray:
        highest = lowest = tile
        for axis, step in enumerate(self.block):
            starts = np.arange(0, tile.shape[axis], step)
            highest = np.maximum.reduceat(highest, starts, axis)
            lowest = np.minimum.reduceat(lowest, starts, axis)
        return np.where(np.abs(lowest) > np.abs(highest), lowest, highest)


def _on_host(tile: Array, backend: Backend) -> HostArray:
    host = backend.namespace_of(tile).to_host(tile)
    return as_real(backend.host.xp, host).astype(np.float64)  # type: ignore[no-any-return]
