"""A figure with its certainty, and the one way to add figures up."""

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

Combine: TypeAlias = Callable[[Sequence[Any]], Any]


class Doubt(enum.IntEnum):
    NONE = 0
    LOWER_BOUND = 1
    ROUGH = 2  # It is for one run of something that runs an unknown number of times.


class Amount(NamedTuple):
    """`known` is None when nothing is."""

    known: Any
    doubt: Doubt = Doubt.NONE

    @property
    def exact(self) -> float | None:
        return None if self.doubt else self.known

    def text(self, format: Callable[[Any], str]) -> str:
        """`format` is only ever given what is known and finite."""
        if self.known is None:
            return "unknown"
        if isinstance(self.known, float) and not math.isfinite(self.known):
            return str(self.known)
        return ("", "≥ ", "~ ")[self.doubt if self.known != 0 else 0] + format(self.known)


def roll_up(parts: Iterable[Any], combine: Combine = sum) -> Amount:
    """Of amounts, exact figures, and None for unknown ones. An unknown never becomes 0."""
    known, doubt = [], Doubt.NONE
    for part in parts:
        if isinstance(part, Amount):
            part, doubt = part.known, max(doubt, part.doubt)
        if part is None:
            doubt = max(doubt, Doubt.LOWER_BOUND)
        else:
            known.append(part)
    total = combine(known)
    return Amount(None if doubt is Doubt.LOWER_BOUND and total == 0 else total, doubt)


def worst(figures: Sequence[float]) -> float | None:
    """The maximum, where NaN is the worst of all."""
    return max(figures, key=lambda figure: (math.isnan(figure), figure), default=None)
