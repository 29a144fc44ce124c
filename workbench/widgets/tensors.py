"""The tensor inspector: statistics, a histogram, and a heat map or the numbers themselves."""

from __future__ import annotations

import base64
import dataclasses
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import traitlets

from workbench.backends import Backend, get_backend
from workbench.debug.explain.derivation import Derivation
from workbench.ir.types import describe, format_shape
from workbench.ops.machinery import HostArray
from workbench.render import html
from workbench.render.tensors import histogram_html
from workbench.support import format_element, printable
from workbench.tensors import histogram, is_numeric, summarize
from workbench.tensors.planes import Plane
from workbench.widgets.base import Widget, request, script, stylesheet

Index: TypeAlias = tuple[int, ...]
Explain: TypeAlias = Callable[[Index], tuple[Derivation, Sequence[int | None]]]
"""From an index in the first tensor: its derivation, and the card that shows each input."""

_NUMBERS = (16, 10)  # the most rows and columns that are written out
_NO_FIGURES = {"min": "–", "max": "–", "mean": "–", "std": "–", "NaN": "0", "Inf": "0"}
_MOST_ELEMENTS = 4  # of a sequence
_LEVELS = 252  # A cell travels as one byte. The three highest mean -inf, inf and NaN.


class TensorPanel(Widget):
    """Cards for a few tensors, which may be on a GPU. Only what is drawn goes to the browser.

        panel = TensorPanel(linked=True)
        panel.inspect([("model", "y", a), ("other", "y", b), ("difference", "y", a - b)])

    With `linked`, tensors of one shape share their axis pickers and the picked element.
    """

    _esm, _css = script("tensors.js"), stylesheet("tensors.css")

    height = traitlets.Int(560).tag(sync=True)
    _content = traitlets.Dict().tag(sync=True)

    def __init__(self, *, height: int = 560, linked: bool = False) -> None:
        super().__init__(height=height)
        self._linked, self._lock = linked, threading.RLock()
        self._cards: list[_Card] = []
        self._heading, self._remark, self._version = html.Html(), "", 0
        self._explain: Explain | None = None

    def inspect(
        self,
        tensors: Iterable[tuple[str, str, Any]],
        *,
        heading: object = "",
        backend: str | Backend = "numpy",
        explain: Explain | None = None,
    ) -> None:
        """Show each role, name and run-time value. A shape seen just before keeps its plane."""
        device = get_backend(backend)
        with self._lock, device.running():
            planes = {card.plane.shape: card.plane for card in reversed(self._cards) if card.plane}
            self._cards = [
                _Card(role, label, item, device, planes.get(getattr(item, "shape", ())))
                for role, name, data in tensors
                for label, item in _unpacked(name, data)
            ]
            self._heading, self._explain, self._remark = html.escape(heading), explain, ""
            self._version += 1
            self._publish()

    @request
    def _turn(self, version: int, card: int, rows: int, columns: int, index: list[int]) -> None:
        with self._lock:
            if version == self._version and (old := self._cards[card].plane):
                for other in self._sharing(self._cards[card]):
                    other.plane = Plane(old.shape, rows, columns, tuple(index))
                self._publish()

    @request
    def _pick(self, version: int, card: int, row: int, column: int) -> None:
        with self._lock:
            if version != self._version:
                return  # The click was meant for tensors that have since been replaced.
            picked = self._cards[card]
            index, sharing = picked.element_at(row, column), self._sharing(picked)
            for other in self._cards:
                other.marked = [index] if other in sharing else []
            self._remark = " · ".join(other.describe(index, self._linked) for other in sharing)
            try:
                if card == 0 and self._explain is not None:
                    self._show_derivation(*self._explain(index))
            finally:
                self._publish()

    def _show_derivation(self, derivation: Derivation, cards: Sequence[int | None]) -> None:
        self._remark = derivation.text
        for position, indices in zip(cards, derivation.sources, strict=True):
            if position is not None and indices:
                self._cards[position].reveal(indices)

    def _sharing(self, card: _Card) -> list[_Card]:
        shape = card.data.shape
        alike = [other for other in self._cards if other.plane and other.plane.shape == shape]
        return alike if self._linked else [card]

    def _publish(self) -> None:
        hint = "Click an output element to see its sum." if self._explain else ""
        self._content = {
            "version": self._version,
            "heading": self._heading,
            "cards": [card.state() for card in self._cards],
            "remark": printable(self._remark),
            "hint": hint,
        }


class _Card:
    """One run-time value, and how the user is looking at it."""

    def __init__(self, role: str, name: str, data: Any, backend: Backend, plane: Plane | None):
        self.role, self.name, self.data, self._backend = role, name, data, backend
        self.marked: Sequence[Index] = []
        self.plane: Plane | None = None
        self._summary: dict[str, Any] = {
            "role": printable(role, 24),
            "name": printable(name, 200),
            "type": printable(describe(data), 80),
        }
        if isinstance(data, list | dict):
            self._summary["text"] = f"{len(data):,} items"
        elif data is not None and data.size:
            self.plane = plane if plane and plane.shape == data.shape else Plane.first(data.shape)
            if is_numeric(data) and data.size > 1:
                statistics = summarize(data, backend)
                bins = histogram(data, backend, bins=32, statistics=statistics)
                figures = _NO_FIGURES | statistics.figures()
                self._summary |= {"figures": figures, "bars": histogram_html(bins)}

    def element_at(self, row: int, column: int) -> Index:
        assert self.plane is not None
        return self.plane.element_at(self.data, self._backend, row, column)

    def describe(self, index: Index, by_role: bool) -> str:
        window = self.data[(*(slice(item, item + 1) for item in index), ...)]
        element = format_element(self._backend.download(window).ravel()[0], digits=7)
        return f"{self.role if by_role else self.name}{format_shape(index)} = {element}"

    def reveal(self, indices: Sequence[Index]) -> None:
        """Mark elements, and turn to a plane that has some of them."""
        self.marked = indices
        if self.plane and not any(map(self.plane.cell_of, indices)):
            self.plane = dataclasses.replace(self.plane, index=indices[0])

    def state(self) -> dict[str, Any]:
        if (plane := self.plane) is None:
            return self._summary
        marked = sorted({cell for cell in map(plane.cell_of, self.marked) if cell})
        state = {**self._summary, "plane": dataclasses.asdict(plane), "marked": marked}
        rows, columns = _NUMBERS
        with self._backend.running():
            if not is_numeric(self.data) or (plane.size[0] <= rows and plane.size[1] <= columns):
                corner = self._backend.download(plane.cut(self.data)[:rows, :columns])
                digits = 7 if corner.shape[1] < 3 else 4 if corner.shape[1] < 7 else 3
                state["numbers"] = [
                    [printable(format_element(x, digits), 24) for x in row] for row in corner
                ]
            if is_numeric(self.data):
                state["map"] = {
                    **_encoded(plane.cells(self.data, self._backend)),
                    "block": plane.block,
                }
        return state


def _encoded(cells: HostArray) -> dict[str, Any]:
    """Levels on a scale that is even around zero, so that a colour always tells the sign."""
    finite = np.isfinite(cells)
    reach = float(np.abs(cells[finite]).max(initial=0))
    scaled = np.where(finite, cells, 0) / (reach or 1)
    levels = np.rint((scaled + 1) * _LEVELS / 2)
    special = (np.isneginf(cells), np.isposinf(cells), np.isnan(cells))
    codes = np.select(special, [_LEVELS + 1, _LEVELS + 2, _LEVELS + 3], levels).astype(np.uint8)
    return {
        "size": cells.shape,
        "levels": base64.b64encode(codes.tobytes()).decode(),
        "reach": reach,
        "isSigned": bool((scaled < 0).any()),
    }


def _unpacked(name: str, data: Any) -> list[tuple[str, Any]]:
    """A sequence is followed by its first elements."""
    elements = data[:_MOST_ELEMENTS] if isinstance(data, list) else []
    return [(name, data), *((f"{name}[{i}]", item) for i, item in enumerate(elements))]
