"""A read-only window on one of the IR's ordered sets."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class SetView(Sequence[T]):
    """Always current. `len` and `in` are O(1); indexing is O(n).

    Iteration goes over a snapshot, so the graph may be edited inside the loop.
    """

    __slots__ = ("_items",)

    def __init__(self, items: dict[T, None]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: object) -> bool:
        return item in self._items

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._items))

    def __reversed__(self) -> Iterator[T]:
        return reversed(list(self._items))

    def __getitem__(self, index: Any) -> Any:
        return list(self._items)[index]

    def index(self, item: Any, *bounds: int) -> int:
        return list(self._items).index(item, *bounds)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self._items))
