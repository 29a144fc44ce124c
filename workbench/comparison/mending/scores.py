"""How far a model's outputs are from the reference's, over any number of feeds."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from workbench.errors import InputError
from workbench.tensors.pooling import PooledError

Outputs: TypeAlias = Mapping[str, Any]
Metric: TypeAlias = Callable[[dict[str, Any], dict[str, Any]], Any]


class _Ratio(NamedTuple):
    """The sums from which `Σ top / Σ bottom` and its standard error follow."""

    top: float = 0.0
    bottom: float = 0.0
    top_squared: float = 0.0
    product: float = 0.0
    bottom_squared: float = 0.0

    @classmethod
    def of(cls, top: float, bottom: float) -> _Ratio:
        return cls(top, bottom, top * top, top * bottom, bottom * bottom)

    def plus(self, other: _Ratio) -> _Ratio:
        return _Ratio(*(a + b for a, b in zip(self, other, strict=True)))

    def standard_error(self, count: int) -> float:
        if count < 2 or not self.bottom:
            return 0.0
        ratio = self.top / self.bottom
        scatter = self.top_squared - 2 * ratio * self.product + ratio * ratio * self.bottom_squared
        if not math.isfinite(scatter):
            return 0.0
        return math.sqrt(max(scatter, 0.0) * count / (count - 1)) / self.bottom


@dataclass(frozen=True)
class Score:
    """The pooled relative error of the worst output, or the mean of the user's metric."""

    pooled: PooledError = field(default_factory=PooledError)
    squares: Mapping[str, _Ratio] = field(default_factory=dict)  # of each output's two norms
    metric: _Ratio | None = None
    failure: str = ""

    @classmethod
    def of(cls, expected: Outputs, actual: Outputs, metric: Metric | None) -> Score:
        """Of one feed."""
        pooled = PooledError.of(expected, actual)
        squares = {
            name: _Ratio.of(each.norm * each.norm, each.expected_norm * each.expected_norm)
            for name, each in pooled.outputs.items()
        }
        if metric is None:
            return cls(pooled, squares)
        is_broken = pooled.error == math.inf
        return cls(pooled, squares, _Ratio.of(_ask(metric, expected, actual, is_broken), 1.0))

    def merged(self, other: Score) -> Score:
        squares = dict(self.squares)
        for name, ratio in other.squares.items():
            squares[name] = squares.get(name, _Ratio()).plus(ratio)
        both = self.metric and other.metric and self.metric.plus(other.metric)
        metric = both or self.metric or other.metric
        return Score(
            self.pooled.merged(other.pooled), squares, metric, self.failure or other.failure
        )

    @property
    def relative_error(self) -> float:
        return math.inf if self.failure else self.pooled.error

    @property
    def error(self) -> float:
        if self.metric and not self.failure:
            return self.metric.top / self.metric.bottom
        return self.relative_error

    @property
    def bound(self) -> float:
        """The error plus its standard error: what other feeds of the same kind may well give."""
        feeds = self.pooled.feeds
        if self.metric or self.failure:
            return self.error + (self.metric or _Ratio()).standard_error(feeds)
        bounds = (
            math.hypot(each.error, math.sqrt(self.squares[name].standard_error(feeds)))
            for name, each in self.pooled.outputs.items()
        )
        return max(bounds, default=0.0)


def _ask(metric: Metric, expected: Outputs, actual: Outputs, is_broken: bool) -> float:
    """It gets copies, which it may write to. Metrics often refuse a NaN, which is their verdict."""
    try:
        answer = metric(*copy.deepcopy((dict(expected), {name: actual[name] for name in expected})))
    except Exception:
        if is_broken:
            return math.inf
        raise
    try:
        number = float(answer.item() if hasattr(answer, "item") else answer)
    except (TypeError, ValueError):
        raise InputError(f"metric= must return one number, but gave {answer!r:.80}.") from None
    return math.inf if math.isnan(number) else number
