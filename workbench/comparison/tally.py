"""What has been found so far. Its size depends on the models, never on the number of feeds."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.comparison.channels import Cuts, Ruin, merge_cuts
from workbench.tensors import Difference
from workbench.tensors.pooling import PooledError


class Judgement(NamedTuple):
    """The findings for one aligned value. A run that never reached it has None."""

    total: Difference | None
    local: Difference | None
    inherited_norm: float  # of what the other side's own inputs change in its result
    dtypes: tuple[str, str]
    diverges: bool  # its total error is out of tolerance
    is_cause: bool  # its local error is
    by_optimizer: bool = False  # It diverges only in ONNX Runtime's run of the whole model.
    local_channels: Cuts | None = None  # where some element was out of tolerance
    total_channels: Cuts | None = None
    ruin: Ruin | None = None  # of its own making. Both are found once all feeds are in.
    total_ruin: Ruin | None = None

    def merged(self, other: Judgement) -> Judgement:
        return Judgement(
            _merged(self.total, other.total),
            _merged(self.local, other.local),
            math.hypot(self.inherited_norm, other.inherited_norm),
            self.dtypes,
            self.diverges or other.diverges,
            self.is_cause or other.is_cause,
            self.by_optimizer or other.by_optimizer,
            _merged_cuts(self.local_channels, other.local_channels),
            _merged_cuts(self.total_channels, other.total_channels),
        )

    @property
    def severity(self) -> tuple[bool, float]:
        """Errors within tolerance rank last, or a tensor of pure rounding noise would be first."""
        return self.is_cause, self.local.error if self.local else -1.0


@dataclass
class Tally:
    """Plain data, so that a worker can send it back. Pairs are given by their index."""

    records: dict[int, Judgement] = field(default_factory=dict)
    first: int | None = None  # the first pair to diverge
    feeds: int = 1
    diverging_feeds: int = 0
    failure: str = ""  # of the other side
    dropped: frozenset[int] = frozenset()  # whose names mean something else on the other side
    stand_ins: frozenset[str] = frozenset()  # operators that ONNX Runtime could not run alone
    whole_run_failed: bool = False
    effects: dict[int, PooledError] | None = None  # of the pairs for which every feed gave one
    # Of the value that an optimizer gets wrong, which no run of one node after another can show.
    optimized_tensors: dict[int, tuple[Any, Any, Any]] = field(default_factory=dict)

    def add(self, index: int, record: Judgement) -> None:
        known = self.records.get(index)
        self.records[index] = record if known is None else known.merged(record)
        if record.diverges and self.first is None:
            self.first, self.diverging_feeds = index, 1

    def merged(self, other: Tally) -> Tally:
        records = dict(self.records)
        for index, record in other.records.items():
            records[index] = records[index].merged(record) if index in records else record
        effects = None
        if (own := self.effects) is not None and other.effects is not None:
            effects = {i: own[i].merged(each) for i, each in other.effects.items() if i in own}
        return Tally(
            records,
            min((index for index in (self.first, other.first) if index is not None), default=None),
            self.feeds + other.feeds,
            self.diverging_feeds + other.diverging_feeds,
            self.failure or other.failure,
            self.dropped,
            self.stand_ins | other.stand_ins,
            self.whole_run_failed or other.whole_run_failed,
            effects,
        )

    @property
    def severity(self) -> tuple[bool, bool, float]:
        worst = max((record.severity for record in self.records.values()), default=(False, -1.0))
        return self.first is not None or bool(self.failure), *worst


def _merged_cuts(left: Cuts | None, right: Cuts | None) -> Cuts | None:
    return right if left is None else left if right is None else merge_cuts(left, right)


def _merged(left: Difference | None, right: Difference | None) -> Difference | None:
    return left.merged(right) if left and right else left or right
