"""A two-dimensional cut through a tensor, shrunk to what a screen can show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.backends import Backend
from workbench.errors import InputError
from workbench.ops.machinery import Array, HostArray
from workbench.tensors.landmarks import Index, Mask
from workbench.tensors.statistics import PIECE, as_real, is_numeric

SIDE = 96
"""The most cells on a side."""
MASKED = -float(np.finfo(np.float64).tiny)
"""The cell of a masked element. Being tiny, it gives way to any real number in its block."""
_LEAST_IMAGE = 16  # pixels on a side


@dataclass(frozen=True)
class Plane:
    """`rows` and `columns` are axes, or None where the rank is too low. `index` fixes the rest.

    Where an axis is longer than `side`, one cell stands for a block of elements.
    """

    shape: tuple[int, ...]
    rows: int | None
    columns: int | None
    index: Index
    side: int = SIDE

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
        if colour_axis(shape) == len(shape) - 1:
            return cls(tuple(shape), len(shape) - 3, len(shape) - 2, (0,) * len(shape))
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
        return -(-height // self.side), -(-width // self.side)

    @property
    def fixed_axes(self) -> list[int]:
        """Those along which there are other planes."""
        shown = (self.rows, self.columns)
        return [axis for axis, size in enumerate(self.shape) if size > 1 and axis not in shown]

    def cut(self, array: Array) -> Array:
        """A view of shape `size`."""
        return self.stack(array, None)[0]

    def stack(self, array: Array, axis: int | None) -> Array:
        """A view of all planes along a fixed axis, which comes first. With None, only this one."""
        if self.rows is None or self.columns is None:
            return array.reshape(1, *self.size)
        kept = [each for each in (axis, self.rows, self.columns) if each is not None]
        view = array[tuple(slice(None) if a in kept else i for a, i in enumerate(self.index))]
        view = view.transpose([sorted(kept).index(each) for each in kept])
        return view[None] if axis is None else view

    def cell_of(self, index: Sequence[int]) -> tuple[int, int] | None:
        """Where an element is shown, or None if it lies in another plane."""
        shown = (self.rows, self.columns)
        if any(item != self.index[axis] for axis, item in enumerate(index) if axis not in shown):
            return None
        row, column = (0 if axis is None else index[axis] for axis in shown)
        return row // self.block[0], column // self.block[1]

    def cells(
        self, array: Array, backend: Backend, axis: int | None = None, mask: Mask | None = None
    ) -> HostArray:
        """The `stack`, with the element of greatest magnitude in each block, so no NaN is lost."""
        stack, (height, width) = self.stack(array, axis), self.block
        count, rows, columns = stack.shape
        across = width * max(1, PIECE // (height * width))
        down = height * max(1, PIECE // (height * min(across, columns)))
        deep = max(1, PIECE // (rows * columns))

        def tile(front: int, top: int, left: int) -> HostArray:
            piece = stack[front : front + deep, top : top + down, left : left + across]
            return self._shrunk(_on_host(piece, backend, mask))

        return np.block(
            [
                [
                    [tile(front, top, left) for left in range(0, columns, across)]
                    for top in range(0, rows, down)
                ]
                for front in range(0, count, deep)
            ]
        )

    def envelope(
        self, array: Array, backend: Backend, mask: Mask | None = None
    ) -> tuple[HostArray, HostArray]:
        """The least and the greatest finite element in each cell of the first row, or else NaN."""
        row, width = self.cut(array)[0], self.block[1]
        across = width * max(1, PIECE // width)
        lows, highs = [], []
        for left in range(0, row.shape[0], across):
            piece = _on_host(row[left : left + across], backend, mask)
            piece[~np.isfinite(piece) | (piece == MASKED)] = np.nan
            starts = np.arange(0, piece.size, width)
            lows.append(np.fmin.reduceat(piece, starts))
            highs.append(np.fmax.reduceat(piece, starts))
        return np.concatenate(lows), np.concatenate(highs)

    def pixels(self, array: Array, backend: Backend, axis: int, side: int) -> HostArray:
        """The planes along `axis` as an image's colours, which come last. It is thinned to fit."""
        step = -(-max(self.size) // side)
        return np.moveaxis(_on_host(self.stack(array, axis)[:, ::step, ::step], backend), 0, -1)

    def element_at(
        self,
        array: Array,
        backend: Backend,
        row: int,
        column: int,
        mask: Mask | None = None,
        centre: float = 0,
    ) -> Index:
        """The index of the element in a cell that is furthest from `centre`."""
        (height, width), offsets = self.block, (0, 0)
        top, left = row * height, column * width
        if not (0 <= top < self.size[0] and 0 <= left < self.size[1]):
            raise InputError(f"There is no cell at row {row} and column {column}.")
        if is_numeric(array):
            piece = self.cut(array)[top : top + height, left : left + width]
            block = _on_host(piece, backend, mask)
            offsets = divmod(int(np.argmax(np.abs(block - centre))), block.shape[1])
        found = {self.rows: top + offsets[0], self.columns: left + offsets[1]}
        return tuple(found.get(axis, item) for axis, item in enumerate(self.index))

    def _shrunk(self, tile: HostArray) -> HostArray:
        highest = lowest = tile
        for axis, step in enumerate(self.block, start=1):
            starts = np.arange(0, tile.shape[axis], step)
            highest = np.maximum.reduceat(highest, starts, axis)
            lowest = np.minimum.reduceat(lowest, starts, axis)
        return np.where(np.abs(lowest) > np.abs(highest), lowest, highest)


def colour_axis(shape: Sequence[int]) -> int | None:
    """The axis of red, green and blue, if the shape is that of images: channels first, or last."""
    rank = len(shape)
    for axis, sides in ((rank - 3, shape[-2:]), (rank - 1, shape[-3:-1])):
        if rank >= 3 and shape[axis] == 3 and min(sides) >= _LEAST_IMAGE:
            return axis
    return None


def _on_host(tile: Array, backend: Backend, mask: Mask | None = None) -> HostArray:
    xp = backend.host.xp
    host: HostArray = as_real(xp, backend.namespace_of(tile).to_host(tile)).astype(np.float64)
    return np.where(mask.covers(xp, host), MASKED, host) if mask else host
