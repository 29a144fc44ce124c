"""One card of the tensor inspector: a run-time value, and how the user is looking at it."""

from __future__ import annotations

import base64
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.backends import Backend
from workbench.ir.types import describe, format_shape
from workbench.ops.machinery import HostArray
from workbench.render.tensors import histogram_html
from workbench.support import format_element, printable
from workbench.tensors import Statistics, histogram, is_numeric, summarize
from workbench.tensors.landmarks import Index, Mask, Test, find_mask, find_next
from workbench.tensors.planes import MASKED, SIDE, Plane, colour_axis

AxisLabels: TypeAlias = Callable[[str, tuple[int, ...]], Mapping[int, Sequence[str]]]
"""From a tensor's name and shape: a text for each position along any of its axes."""

# The most rows and columns that are written out. A single row is wrapped, so it may be longer.
_NUMBERS, _INTEGERS, _ROW_OF_NUMBERS, _ROW_OF_INTEGERS = (16, 10), (16, 32), 32, 256
_NO_FIGURES = {"min": "–", "max": "–", "mean": "–", "std": "–", "NaN": "0", "Inf": "0"}
_LEVELS = 250  # A cell travels as one byte. The four highest mean masked, -inf, inf and NaN.
_GALLERY_CELLS, _TILE_SIDE, _MOST_TILES = 24_000, 32, 4096
_IMAGE_SIDE, _CURVE_SIDE = 224, 320


class Card:
    """Without elements, it has no `plane`. `along` is the axis whose planes lie side by side."""

    def __init__(
        self, role: str, name: str, data: Any, backend: Backend, labels: AxisLabels | None
    ) -> None:
        self.role, self.name, self.data, self._backend = role, name, data, backend
        self.marked: Sequence[Index] = []
        self.plane: Plane | None = None
        self.along: int | None = None
        self.in_colour = False
        self._labels: dict[int, Sequence[str]] = {}
        self._statistics: Statistics | None = None
        self._mask: Mask | None = None
        self._gallery: tuple[object, dict[str, Any]] = (None, {})
        self._summary: dict[str, Any] = {
            "role": printable(role, 24),
            "name": printable(name, 200),
            "type": printable(describe(data), 80),
        }
        if isinstance(data, list | dict):
            self._summary["text"] = f"{len(data):,} items"
        elif data is not None and data.size:
            self._labels = _fitting(labels(name, tuple(data.shape)) if labels else {}, data.shape)
            self.turn(Plane.first(data.shape))
            self.in_colour = not self._labels and "difference" not in role
            if is_numeric(data) and data.size > 1:
                self._summarize()

    def turn(self, plane: Plane) -> None:
        """The gallery follows the one axis that has moved, or else takes the longest."""
        old, fixed = self.plane, plane.fixed_axes
        moved = [axis for axis in fixed if old and old.index[axis] != plane.index[axis]]
        if len(moved) == 1:
            self.along = moved[0]
        elif self.along not in fixed:
            self.along = max(reversed(fixed), key=plane.shape.__getitem__, default=None)
        is_written = not is_numeric(self.data) or self._is_few(plane)
        side = max(plane.size) if is_written else _CURVE_SIDE if self._is_curve(plane) else SIDE
        self.plane = dataclasses.replace(plane, side=side)

    def follow(self, old: Plane, new: Plane) -> None:
        """Turn as another card has: wholly if it has this shape, or else on the axes alike."""
        if (own := self.plane) is None or len(own.shape) != len(new.shape):
            return
        index = list(own.index)
        for axis in own.fixed_axes:
            if own.shape[axis] == new.shape[axis] and old.index[axis] != new.index[axis]:
                index[axis] = new.index[axis]
        self.turn(new if own.shape == new.shape else dataclasses.replace(own, index=tuple(index)))

    def reveal(self, indices: Sequence[Index]) -> None:
        """Mark elements, and turn to a plane that has some of them."""
        self.marked = indices
        if self.plane and not any(map(self.plane.cell_of, indices)):
            self.turn(dataclasses.replace(self.plane, index=indices[0]))

    def element_at(self, row: int, column: int) -> Index:
        assert self.plane is not None
        figures = self._statistics if self._is_curve(self.plane) and not self._mask else None
        centre = (figures.mean if figures else 0) or 0  # A click on a peak means the peak.
        return self.plane.element_at(self.data, self._backend, row, column, self._mask, centre)

    def find(self, figure: str) -> Index | None:
        """The next element, after the marked one, that a figure such as 'NaN' or 'max' is about."""
        test = self._tests().get(figure)
        after = self.marked[0] if len(self.marked) == 1 else None
        return find_next(self.data, self._backend, test, after) if test else None

    def describe(self, index: Index, by_role: bool, with_place: bool) -> str:
        window = self.data[(*(slice(item, item + 1) for item in index), ...)]
        element = format_element(self._backend.download(window).ravel()[0], digits=7)
        words = ", ".join(texts[index[axis]] for axis, texts in self._labels.items())
        place = format_shape(index) + (f" ({words})" if words else "")
        return f"{self.role if by_role else self.name}{place * with_place} = {element}"

    def state(self) -> dict[str, Any]:
        """What the browser draws."""
        if (plane := self.plane) is None:
            return self._summary
        state = {
            **self._summary,
            "plane": dataclasses.asdict(plane),
            "marked": sorted({cell for cell in map(plane.cell_of, self.marked) if cell}),
            "labels": self._shown_labels(plane),
        }
        if not is_numeric(self.data):
            return {**state, "numbers": self._numbers(plane)}
        (cells,) = plane.cells(self.data, self._backend, mask=self._mask)
        state["map"] = {**_encoded(cells, self._mask), "block": plane.block}
        if self._is_few(plane):
            state["numbers"] = self._numbers(plane)
        elif self._is_curve(plane):
            state["curve"] = _curve(*plane.envelope(self.data, self._backend, self._mask))
        if self.along is not None and plane.shape[self.along] <= _MOST_TILES:
            state["gallery"] = self._tiles(plane, self.along)
        if (axis := colour_axis(plane.shape)) is not None and axis in plane.fixed_axes:
            state["image"] = self._image(plane, axis) if self.in_colour else None
        return state

    def _summarize(self) -> None:
        statistics = summarize(self.data, self._backend)
        if "difference" not in self.role:  # There, a huge number is the very thing to see.
            self._mask = find_mask(self.data, self._backend, statistics)
        if self._mask is None:
            bins, masked = histogram(self.data, self._backend, statistics=statistics), {}
        else:
            _, count, statistics, bins = self._mask
            masked = {"masked": f"{count:,}"}
        self._statistics, figures = statistics, _NO_FIGURES | statistics.figures() | masked
        links = [name for name in self._tests() if name in figures]
        self._summary |= {"figures": figures, "links": links, "bars": histogram_html(bins)}

    def _tests(self) -> dict[str, Test]:
        if (found := self._statistics) is None:
            return {}
        tests: dict[str, Test] = {}
        if found.nans:
            tests["NaN"] = lambda xp, x: xp.isnan(x)
        if found.infs:
            tests["Inf"] = lambda xp, x: xp.isinf(x)
        if self._mask is not None:
            tests["masked"] = self._mask.covers
        if found.min is not None and found.max is not None:
            tests["min"], tests["max"] = lambda _, x: x == found.min, lambda _, x: x == found.max
            if found.min or found.max:
                tests["largest"] = tests["min" if -found.min > found.max else "max"]
        return tests

    def _is_curve(self, plane: Plane) -> bool:
        return plane.size[0] == 1 and not self._labels

    def _is_few(self, plane: Plane) -> bool:
        (rows, columns), is_integer = plane.size, self.data.dtype.kind in "iu"
        if rows == 1:
            return columns <= (_ROW_OF_INTEGERS if is_integer else _ROW_OF_NUMBERS)
        if self._labels.keys() & {plane.rows, plane.columns} and not is_integer:
            return False  # A map has room for the labels.
        most_rows, most_columns = _INTEGERS if is_integer else _NUMBERS
        return rows <= most_rows and columns <= most_columns

    def _numbers(self, plane: Plane) -> list[list[str]]:
        rows, columns = plane.size if self._is_few(plane) else _NUMBERS
        corner = self._backend.download(plane.cut(self.data)[:rows, :columns])
        if corner.dtype.kind == "f" and corner.shape[0] > 1 and corner.shape[1] >= 7:
            reach = float(np.abs(corner[np.isfinite(corner)]).max(initial=0))
            if 0.1 <= reach < 100:  # With the same few decimals, eight columns fit the panel.
                decimals = 2 if reach < 10 else 1
                return [[_fixed(x, decimals) for x in row] for row in corner]
        digits = 7 if corner.shape[1] < 3 else 4 if corner.shape[1] < 7 else 3
        return [[printable(format_element(x, digits), 24) for x in row] for row in corner]

    def _shown_labels(self, plane: Plane) -> dict[str, Any]:
        """A text for each row and column of cells, and for the position on each fixed axis."""
        labels = self._labels
        sides = zip(("rows", "columns"), (plane.rows, plane.columns), plane.block, strict=True)
        return {
            **{side: labels[axis][::step] for side, axis, step in sides if axis in labels},
            "index": [labels[a][i] if a in labels else "" for a, i in enumerate(plane.index)],
        }

    def _tiles(self, plane: Plane, axis: int) -> dict[str, Any]:
        """They share one scale. It reads them all, so it is kept while the user moves along it."""
        others = [plane.index[other] for other in plane.fixed_axes if other != axis]
        if self._gallery[0] != (key := (plane.rows, plane.columns, axis, others)):
            side = min(_TILE_SIDE, math.isqrt(_GALLERY_CELLS // plane.shape[axis]))
            small = dataclasses.replace(plane, side=side)
            cells = small.cells(self.data, self._backend, axis, self._mask)
            self._gallery = key, {**_encoded(cells, self._mask), "axis": axis}
        return self._gallery[1]

    def _image(self, plane: Plane, axis: int) -> dict[str, Any]:
        """Pixels from 0 to 1 or to 255 keep their colours. Others are stretched to fit."""
        pixels = plane.pixels(self.data, self._backend, axis, _IMAGE_SIDE)
        finite = pixels[np.isfinite(pixels)]
        low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
        if low == 0 and high <= 255:
            high = 1 if high <= 1 else 255 if self.data.dtype == np.uint8 else high
        shares = np.nan_to_num((pixels / 2 - low / 2) / (high / 2 - low / 2), posinf=1, neginf=0)
        return {
            "size": pixels.shape[:2],
            "levels": _text(np.rint(255 * shares)),
            "range": [low, high],
        }


def _fixed(element: float, decimals: int) -> str:
    """Only a true zero is written as a bare 0."""
    is_plain = element != 0 and math.isfinite(element)
    return f"{element:.{decimals}f}" if is_plain else format_element(element)


def _fitting(labels: Mapping[int, Sequence[str]], shape: Sequence[int]) -> dict[int, Sequence[str]]:
    return {
        axis % len(shape): [printable(text, 24) for text in texts]
        for axis, texts in labels.items()
        if -len(shape) <= axis < len(shape) and len(texts) == shape[axis]
    }


def _encoded(cells: HostArray, mask: Mask | None) -> dict[str, Any]:
    """Levels on a scale that is even around zero, so that a colour always tells the sign."""
    masked = (cells == MASKED) & (mask is not None)
    plain = np.where(np.isfinite(cells) & ~masked, cells, 0)
    reach = float(np.abs(plain).max())
    levels = np.rint((plain / (reach or 1) + 1) * _LEVELS / 2)
    special = (masked, np.isneginf(cells), np.isposinf(cells), np.isnan(cells))
    return {
        "size": cells.shape,
        "levels": _text(np.select(special, [252, 253, 254, 255], levels)),
        "reach": reach,
        "isSigned": bool((plain < 0).any()),
        "mask": mask and mask.level,
    }


def _curve(lows: HostArray, highs: HostArray) -> dict[str, Any] | None:
    """Each cell's span, in thousandths of the way down. One with no finite element has None."""
    if np.isnan(lows).all():
        return None
    low, high = float(np.nanmin(lows)), float(np.nanmax(highs))
    ends = np.stack([highs, lows], axis=1)
    depths = (high / 2 - ends / 2) / (high / 2 - low / 2 or 1) + (high == low) / 2
    spans = [None if math.isnan(a) else [round(1000 * a), round(1000 * b)] for a, b in depths]
    return {"spans": spans, "range": [low, high]}


def _text(levels: HostArray) -> str:
    return base64.b64encode(levels.astype(np.uint8).tobytes()).decode()
