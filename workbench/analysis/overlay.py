"""A number for each node, to be painted on the graph."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal


def format_number(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e6 else f"{number:.3g}"


@dataclass(frozen=True, eq=False)
class Overlay:
    """What `color=` paints. Any object whose `overlay()` returns one can be given as `color=`.

        Overlay("Time", seconds_by_label, format_seconds)
        Overlay("Local error", error_by_node, fold="max", log=True)

    `values` is keyed by nodes or by their labels; a node that is left out stays grey. A folded
    layer shows the sum or the maximum of its nodes. `log` suits values of many magnitudes.
    """

    title: str
    values: Mapping[Any, float]
    format: Callable[[float], str] = format_number
    fold: Literal["sum", "max"] = "sum"
    log: bool = False

    def text(self, amount: float) -> str:
        """`format` is only ever given finite numbers."""
        return self.format(amount) if math.isfinite(amount) else str(amount)
