"""Sequences that a loop can append to in constant time, although no value ever changes.

A short sequence is a plain list. A long one is the beginning of a list that it shares with all
that grew from it, as a slice is in Go. Figures that `fold` works out are shared too, so a tool
that looks at the sequence in every iteration pays only for the new item.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

LONG = 32
"""Fewer items are copied faster than they are shared."""


class LongSequence(Sequence[Any]):
    """It stays inside a run: callers, and kernels of their own, get lists."""

    __slots__ = ("_folds", "_items", "_length")

    def __init__(self, items: Sequence[Any], length: int, folds: dict[Hashable, list[Any]]) -> None:
        self._items, self._length = items, length
        self._folds = folds  # for each `fold`, its result for every beginning of the items

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self._items, self._length)

    def __getitem__(self, index: Any) -> Any:
        places = range(self._length)[index]
        return self._items[places] if isinstance(places, int) else [self._items[i] for i in places]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LongSequence) or self._length != other._length:
            return False
        return self._items is other._items or list(self) == list(other)

    def __hash__(self) -> int:
        return fold(self, _hashed, 0)

    def extends(self, other: object) -> bool:
        """True only if it begins with all the items of `other`."""
        if not isinstance(other, LongSequence):
            return False
        return other._items is self._items and other._length <= self._length

    def _appended(self, item: Any) -> LongSequence:
        items, length = self._items, self._length
        if isinstance(items, list):
            if len(items) == length:
                items.append(item)
            if items[length] is item:  # Otherwise another item has taken its place.
                return LongSequence(items, length + 1, self._folds)
        folds = {key: results[: length + 1] for key, results in self._folds.copy().items()}
        return LongSequence([*self, item], length + 1, folds)


Listed = list | LongSequence  # type: ignore[type-arg]  # isinstance takes no list[Any].
"""For `isinstance`: a sequence at run time."""


def as_sequence(items: Sequence[Any]) -> Sequence[Any]:
    """The same items, as a `LongSequence` if they are many."""
    if isinstance(items, LongSequence) or len(items) < LONG:
        return items
    # A tuple takes no appends, so a constant of a plan keeps nothing of a run alive.
    return LongSequence(tuple(items), len(items), {})


def appended(sequence: Sequence[Any], item: Any) -> Sequence[Any]:
    """`sequence` and then `item`. It takes constant time, except for a second one to the same."""
    if isinstance(sequence, LongSequence):
        return sequence._appended(item)
    return as_sequence((*sequence, item) if isinstance(sequence, tuple) else [*sequence, item])


def with_end(sequence: Sequence[Any], items: Sequence[Any]) -> Sequence[Any]:
    """`sequence` with `items` for its last ones. One that is growing is changed in place."""
    start = len(sequence) - len(items)
    if not (isinstance(sequence, LongSequence) and isinstance(sequence._items, list)):
        return as_sequence([*sequence[:start], *items])
    sequence._items[start : len(sequence)] = items
    for results in sequence._folds.values():
        del results[start + 1 :]
    return sequence


def fold(sequence: Sequence[Any], step: Callable[..., T], initial: T, *arguments: Hashable) -> T:
    """`step(result, item, *arguments)` over the items, from `initial`.

    A long sequence remembers the results by `step`, so give the same function every time.
    """
    if not isinstance(sequence, LongSequence):
        return functools.reduce(lambda so_far, x: step(so_far, x, *arguments), sequence, initial)
    results: list[T] = sequence._folds.setdefault((step, *arguments), [initial])
    for place in range(len(results) - 1, len(sequence)):
        # Assigned, not appended: another thread may be at the same place.
        results[place + 1 : place + 2] = [step(results[place], sequence[place], *arguments)]
    return results[len(sequence)]


def _hashed(so_far: int, item: Hashable) -> int:
    return hash((so_far, item))
