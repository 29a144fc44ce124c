"""The tensor inspector: a card for each tensor, and the worked sum of the picked element."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import traitlets

from workbench.backends import Backend, get_backend
from workbench.debug.explain.derivation import Derivation
from workbench.render import html
from workbench.support import printable
from workbench.tensors.landmarks import Index
from workbench.tensors.planes import Plane
from workbench.widgets.base import Widget, request, script, stylesheet
from workbench.widgets.tensor_cards import AxisLabels, Card

__all__ = ["AxisLabels", "Explain", "TensorPanel"]

Explain: TypeAlias = Callable[[Index], tuple[Derivation, Sequence[int | None]]]
"""From an index in the first tensor: its derivation, and the card that shows each input."""

_MOST_ELEMENTS = 4  # of a sequence


class TensorPanel(Widget):
    """Cards for a few tensors, which may be on a GPU. Only what is drawn goes to the browser.

        panel = TensorPanel(linked=True)
        panel.inspect([("model", "y", a), ("other", "y", b), ("difference", "y", a - b)])

    Cards turn together on the axes that they have in common. With `linked`, tensors of one shape
    also share the picked element.
    """

    _esm = script("tensors.maps.js", "tensors.js")
    _css = stylesheet("tensors.css")

    height = traitlets.Int(560).tag(sync=True)
    _content = traitlets.Dict().tag(sync=True)

    def __init__(self, *, height: int = 560, linked: bool = False) -> None:
        super().__init__(height=height)
        self._linked, self._lock = linked, threading.RLock()
        self._cards: list[Card] = []
        self._heading, self._version = html.Html(), 0
        self._remark: list[str] = []
        self._backend = get_backend("numpy")
        self._explain: Explain | None = None

    def inspect(
        self,
        tensors: Iterable[tuple[str, str, Any]],
        *,
        heading: object = "",
        backend: str | Backend = "numpy",
        explain: Explain | None = None,
        labels: AxisLabels | None = None,
    ) -> None:
        """Show each role, name and run-time value.

        It opens on the largest element of the role "difference", or else on a NaN or an infinity.
        Without those, a shape seen just before keeps its plane.
        """
        device = get_backend(backend)
        with self._lock, device.running():
            planes = {card.plane.shape: card.plane for card in reversed(self._cards) if card.plane}
            self._cards = [
                Card(role, label, item, device, labels)
                for role, name, data in tensors
                for label, item in _unpacked(name, data)
            ]
            for card in self._cards:
                if card.plane and card.plane.shape in planes:
                    card.turn(planes[card.plane.shape])
            self._heading, self._explain, self._remark = html.escape(heading), explain, []
            self._backend = device
            self._version += 1
            self._open_on_trouble()
            self._publish()

    @request
    def _turn(self, version: int, card: int, rows: int, columns: int, index: list[int]) -> None:
        with self._changing(version, card) as turned:
            if turned and (old := turned.plane):
                plane = Plane(old.shape, rows, columns, tuple(index))
                for other in self._cards:
                    other.follow(old, plane)

    @request
    def _pick(self, version: int, card: int, row: int, column: int) -> None:
        with self._changing(version, card) as picked:
            if picked:
                self._mark(picked, picked.element_at(row, column))
                self._work_out(picked)

    @request
    def _find(self, version: int, card: int, figure: str) -> None:
        with self._changing(version, card) as searched:
            if searched and (index := searched.find(figure)) is not None:
                self._mark(searched, index)
                self._work_out(searched)

    @request
    def _colour(self, version: int, card: int, in_colour: bool) -> None:
        with self._changing(version, card) as chosen:
            for other in self._sharing(chosen) if chosen else ():
                other.in_colour = in_colour

    @contextlib.contextmanager
    def _changing(self, version: int, card: int) -> Iterator[Card | None]:
        """None if the request was meant for tensors that have since been replaced."""
        with self._lock, self._backend.running():
            try:
                yield self._cards[card] if version == self._version else None
            finally:
                self._publish()

    def _open_on_trouble(self) -> None:
        differences = [card for card in self._cards if card.role == "difference"]
        suspects = [
            *((card, figure) for card in differences for figure in ("NaN", "Inf", "largest")),
            *((card, figure) for figure in ("NaN", "Inf") for card in self._cards),
        ]
        for card, figure in suspects:
            if (index := card.find(figure)) is not None:
                self._mark(card, index)
                for other in self._cards:
                    other.in_colour = False  # An image would not show it.
                title = "Largest difference" if figure == "largest" else f"First {figure}"
                self._remark = [f"{title}: {line}" for line in self._remark]
                return

    def _mark(self, card: Card, index: Index) -> None:
        old, sharing = card.plane, self._sharing(card)
        card.reveal([index])
        for other in self._cards:
            if old and card.plane:
                other.follow(old, card.plane)
            other.marked = [index] if other in sharing else []
        values = (other.describe(index, self._linked, other is sharing[0]) for other in sharing)
        self._remark = [" · ".join(values)]

    def _work_out(self, card: Card) -> None:
        if card is self._cards[0] and self._explain is not None:
            derivation, cards = self._explain(card.marked[0])
            self._remark = [*derivation.steps, derivation.text]
            for position, indices in zip(cards, derivation.sources, strict=True):
                if position is not None and indices:
                    self._cards[position].reveal(indices)

    def _sharing(self, card: Card) -> list[Card]:
        shape = card.data.shape
        alike = [other for other in self._cards if other.plane and other.plane.shape == shape]
        return alike if self._linked else [card]

    def _publish(self) -> None:
        hint = "Click an output element to see its sum." if self._explain else ""
        self._content = {
            "version": self._version,
            "heading": self._heading,
            "cards": [card.state() for card in self._cards],
            "remark": "\n".join(map(printable, self._remark)),
            "hint": hint,
        }


def _unpacked(name: str, data: Any) -> list[tuple[str, Any]]:
    """A sequence is followed by its first elements."""
    elements = data[:_MOST_ELEMENTS] if isinstance(data, list) else []
    return [(name, data), *((f"{name}[{i}]", item) for i, item in enumerate(elements))]
