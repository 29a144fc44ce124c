"""Run a spliced model on the feeds. This is what workers are given."""

import contextlib
import functools
import pickle
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.comparison.mending.links import dtypes_of
from workbench.comparison.mending.pieces import Choice, Pieces, weight_bytes
from workbench.comparison.mending.scores import Metric, Outputs, Score
from workbench.comparison.mending.splicing import splice
from workbench.comparison.trial import Feed, Trial
from workbench.errors import BackendError, ExecutionError, GraphError
from workbench.ir import Program
from workbench.ir.dtypes import is_narrow_float
from workbench.ir.pickling import Linked
from workbench.runtime import Engine


class Attempt(NamedTuple):
    """A model that was measured. Without `is_complete`, it was given up after some feeds."""

    choice: Choice
    score: Score
    size: int  # the bytes of its weights
    is_complete: bool = True


class Judge(Linked):
    """The reference's outputs wait in `folder`, so that memory does not grow with the feeds."""

    engine: Engine

    def __init__(
        self, trial: Trial, feeds: Sequence[Feed], metric: Metric | None, folder: Path
    ) -> None:
        self.trial, self.feeds, self.metric, self._folder = trial, feeds, metric, folder
        self.order = list(range(len(feeds)))  # the feeds that differ most come first
        self.dropped: frozenset[int] = frozenset()
        alignment, (own, theirs) = trial.alignment, self.split(feeds[0])
        self._outputs = {p.value.name: p.twin.name for p in alignment.pairs if p.is_output}
        self.dtypes = dtypes_of(alignment.program, own) | dtypes_of(alignment.other, theirs)

    @functools.cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.trial.alignment, self.dropped, self.dtypes, self.split(self.feeds[0]))

    @property
    def has_halves(self) -> bool:
        return any(is_narrow_float(dtype) and dtype.itemsize == 2 for dtype in self.dtypes.values())

    def drop_false_pairs(self) -> dict[int, float]:
        """Those whose name means something else in the other model. Gives each local error."""
        tally = self.trial.measure(self.feeds[self.order[0]], None)
        local = {index: record.local for index, record in tally.records.items() if record.local}
        pairs = self.trial.alignment.pairs
        reshaped = {i for i, found in local.items() if found.mismatch and not pairs[i].is_output}
        self.dropped = tally.dropped | reshaped
        return {index: found.error for index, found in local.items()}

    def split(self, feed: Feed) -> tuple[dict[str, Any], dict[str, Any]]:
        """The reference's inputs and the other model's, by their own names."""
        alignment = self.trial.alignment
        own, theirs = (
            {v.name for v in p.graph.inputs} for p in (alignment.program, alignment.other)
        )
        shared = {t.name: feed[v.name] for t, v in alignment.inputs.items() if v.name in feed}
        extra = {name: data for name, data in feed.items() if name in theirs - own}
        return {name: data for name, data in feed.items() if name not in extra}, shared | extra

    def score_of(self, program: Program, number: int) -> Score:
        """On one feed. A failure of the reference is raised, and one of `program` is its score."""
        expected = self.expected(number)
        try:
            results = self.engine.run(program, self.split(self.feeds[number])[1])
        except ExecutionError as error:
            return Score(failure=error.reason)
        actual = {name: results[twin] for name, twin in self._outputs.items()}
        return Score.of(expected, actual, self.metric)

    def attempt(self, choice: Choice, limits: Mapping[str, float] = {}) -> Attempt:
        """It is given up once the norm of an output's difference passes its entry in `limits`."""
        score, size = Score(), 0
        try:
            with loaded_once(splice(self.pieces, choice)) as program:
                size = weight_bytes(program)
                for number in self.order:
                    score = score.merged(self.score_of(program, number))
                    if score.failure or _is_beyond(score, limits):
                        return Attempt(choice, score, size, number == self.order[-1])
        except (BackendError, GraphError) as error:
            return Attempt(choice, Score(failure=str(error)), size, is_complete=False)
        return Attempt(choice, score, size)

    def expected(self, number: int) -> Outputs:
        """A worker on another machine does not see the folder, and runs the reference again."""
        file = self._folder / str(number)
        with contextlib.suppress(OSError):
            stored: Outputs = pickle.loads(file.read_bytes())
            return stored
        outputs = self.engine.run(self.trial.alignment.program, self.split(self.feeds[number])[0])
        with contextlib.suppress(OSError):
            (staged := self._folder / uuid.uuid4().hex).write_bytes(pickle.dumps(outputs))
            staged.replace(file)
        return outputs


@contextlib.contextmanager
def loaded_once(program: Program) -> Iterator[Program]:
    """A graph has cycles, so its session and its plans would otherwise wait for the collector."""
    try:
        yield program
    finally:
        program.cache.at(None)


def _is_beyond(score: Score, limits: Mapping[str, float]) -> bool:
    found = score.pooled.outputs
    return any(found[name].is_broken or found[name].norm > limit for name, limit in limits.items())
