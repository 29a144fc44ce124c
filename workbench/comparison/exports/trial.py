"""Judge a model against a source of values, as any comparison judges two models."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

from workbench.comparison.exports.blame import Blame, blame
from workbench.comparison.exports.matching import Survey
from workbench.comparison.exports.pairing import Pairing, Remarks
from workbench.comparison.exports.recording import Recording
from workbench.comparison.lockstep import Cursor, Lockstep
from workbench.comparison.sides import Side
from workbench.comparison.tally import Tally
from workbench.comparison.tolerance import Tolerance
from workbench.comparison.trial import Feed, Feeds, SideName, Trial
from workbench.ir import Node, Program, Value
from workbench.ir.cache import Cache
from workbench.runtime import Engine, get_engine


class Source(Protocol):
    name: str
    framework: str

    def feeds(self, inputs: Any) -> Iterable[Feed]: ...

    def record(self, feed: Feed) -> Recording: ...


class ExportTrial(Trial):
    """The model is aligned with itself, and the reference's cursor reads from a recording.

    Each feed is paired anew, since the module may take another way for it.
    """

    can_replay = False

    def __init__(
        self, source: Source, program: Program, engine: Engine, tolerance: Tolerance, seed: int
    ) -> None:
        super().__init__(program, program, (get_engine("numpy"), engine), None, tolerance, seed)
        self.source, self.subject, self._latest = source, "two", Cache()
        self.blame: Blame | None = None  # for the feed that diverges earliest
        self.remarks = Remarks([], [])
        self._earliest = len(self.alignment.pairs)

    def side_names(self) -> list[SideName]:
        return [SideName(self.source.name, self.source.framework), super().side_names()[1]]

    def measure(self, feed: Feed, dropped: Collection[int] | None) -> Tally:
        tally, pairing = self._measure(feed, frozenset()), self._pairing(feed)
        if tally.first is not None and tally.first < self._earliest:
            self._earliest, self.remarks = tally.first, pairing.remarks()
            diverging = pairing.places.get(self.alignment.pairs[tally.first].value)
            self.blame = blame(pairing, diverging, self.tolerance.is_default)
        if not any(self.remarks):
            self.remarks = pairing.remarks()
        return tally

    def _pairing(self, feed: Feed) -> Pairing:
        """Only the latest is kept, as it holds every activation."""

        def pair() -> tuple[Feed, Pairing]:  # Holding the feed keeps its id from being reused.
            survey = Survey(self.alignment.program, feed, self.seed)
            return feed, Pairing(self.source.record(feed), survey)

        return self._latest.at(id(feed)).get(None, pair)[1]

    def _start(self, feed: Feed, feeds: Feeds, dropped: Collection[int]) -> Lockstep:
        reference, side = self._prepared()
        replay = _Replay(reference, feeds[0], self.seed, self._pairing(feed))
        unpaired = {pair.index for pair in self.alignment.pairs if not replay.has(pair.value)}
        followers = Cursor(side, feeds[1], self.seed), Cursor(side, feeds[1], self.seed)
        return Lockstep(self.alignment, (replay, *followers), unpaired)

    def _reweighted(self, dropped: frozenset[int]) -> Collection[Node]:
        return ()


class _Replay(Cursor):
    def __init__(self, side: Side, feeds: Mapping[Value, Any], seed: int, pairing: Pairing) -> None:
        super().__init__(side, feeds, seed)
        self._pairing = pairing

    def has(self, value: Value) -> bool:
        """A node that fails is judged too, so that it is the first to diverge."""
        failure = self._pairing.survey.failure
        return value in self._pairing.places or (failure is not None and value.producer is failure)

    def take(self, value: Value, depth: int) -> Any:
        if (place := self._pairing.places.get(value)) is None:
            return None
        tensors, shape = self._pairing.recording.tensors, self._pairing.survey.shapes.get(value)
        data, self.operands = tensors[place].data, [tensors[p].data for p in tensors[place].parents]
        # Inside, an exporter may hold a tensor in another shape. Callers see an output's.
        fits = shape is not None and math.prod(shape) == data.size and not value.is_output
        return data.reshape(shape) if fits else data

    def run_to(self, place: int, depth: int) -> bool:
        return False
