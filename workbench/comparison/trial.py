"""Measure one feed."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from workbench import runtime
from workbench.comparison.alignment import Alignment, Pair, checked_mapping
from workbench.comparison.homonyms import find_homonyms
from workbench.comparison.lockstep import Cursor, Lockstep, Sample
from workbench.comparison.reweighting import find_reweighted
from workbench.comparison.ruins import local_channels, total_channels
from workbench.comparison.sides import Side
from workbench.comparison.substitutes import ABSENT
from workbench.comparison.tally import Judgement, Tally
from workbench.comparison.tolerance import Limits, Tolerance
from workbench.errors import BackendError, ExecutionError, WorkbenchError
from workbench.ir import Node, Program, Value, arrays_in
from workbench.ir.cache import Cache
from workbench.ir.dtypes import dtype_name
from workbench.ir.pickling import Linked
from workbench.runtime import Engine
from workbench.runtime.inputs import check_feeds
from workbench.tensors import Difference, distance, measure

Feed = Mapping[str, Any]
Feeds = tuple[dict[Value, Any], dict[Value, Any]]
_FAILED = Difference(mismatch="the other side failed")


class Tensors(NamedTuple):
    """One aligned value. What a run did not reach is None."""

    reference: Any
    other: Any
    local: Any  # the other side's, when its piece is fed the reference's inputs


class SideName(NamedTuple):
    model: str
    backend: str


class Trial(Linked):
    """Two programs and how to compare them. Threads may share it."""

    can_replay = True  # The reference is a program, so effects can be measured.

    def __init__(
        self,
        program: Program,
        other: Program,
        engines: tuple[Engine, Engine],
        mapping: Mapping[str, str | None] | None,
        tolerance: Tolerance,
        seed: int,
    ) -> None:
        self.alignment = Alignment(program, other, checked_mapping(program, other, mapping))
        self.engines, self.tolerance, self.seed = engines, tolerance, seed
        self.subject = "models" if engines[0] == engines[1] else "backends"
        self._cache = Cache()

    def side_names(self) -> list[SideName]:
        programs = self.alignment.program, self.alignment.other
        return [SideName(p.name, e.name) for p, e in zip(programs, self.engines, strict=True)]

    def measure(self, feed: Feed, dropped: Collection[int] | None) -> Tally:
        """With None for `dropped`, this feed decides which pairs are only namesakes."""
        tally = self._measure(feed, frozenset(dropped or ()))
        if dropped is None and (homonyms := find_homonyms(self.alignment, tally.records)):
            return self._measure(feed, homonyms)
        return tally

    def samples(self, feed: Feed, dropped: Collection[int]) -> Iterator[Sample]:
        return self._start(feed, self.split(feed), dropped).samples()

    def tensors(self, feed: Feed, pair: Pair, dropped: Collection[int]) -> Tensors:
        """Runs as far as the pair. In a body, it gives the occurrence with most local error."""
        worst, found = -1.0, Tensors(None, None, None)
        feeds, (reference, other) = self.split(feed), self._prepared()
        for sample in self._start(feed, feeds, dropped).samples():
            if sample.pair is not pair:
                continue
            seen = sample.expected, sample.actual, sample.local
            tensors = Tensors(*(None if data is ABSENT else data for data in seen))
            if pair.is_output and tensors.other is not None:
                return Tensors(
                    reference.whole_run(feeds[0]).get(pair.value, tensors.reference),
                    _real_output(pair, other.whole_run(feeds[1]), tensors.other),
                    tensors.local,
                )
            if pair.value.graph is self.alignment.program.graph:
                return tensors
            if (error := measure(tensors.reference, tensors.local).error) > worst:
                worst, found = error, tensors
        return found

    def _measure(self, feed: Feed, dropped: frozenset[int]) -> Tally:
        feeds = self.split(feed)
        lockstep, tally = self._start(feed, feeds, dropped), Tally(dropped=dropped)
        reference, other = self._prepared()
        reweighted = self._reweighted(dropped)
        expected, actual = reference.whole_run(feeds[0]), {}
        try:
            actual = other.whole_run(feeds[1])
        except (BackendError, ExecutionError) as error:
            if isinstance(error, BackendError) and not other.loads_unoptimized():
                raise
            tally.failure, tally.whole_run_failed, tally.diverging_feeds = str(error), True, 1
        for sample in lockstep.samples():
            pair = sample.pair
            limits = self.tolerance.limits(sample.expected, sample.precision)
            record = _judged(sample, limits)
            if pair.value.producer in reweighted and record.local and record.local.norm:
                record = record._replace(
                    is_cause=True, diverges=bool(record.total and record.total.error)
                )
            if lockstep.free.failure and not tally.failure:
                tally.failure = str(lockstep.free.failure)
                record = _failed(record, by_itself=bool(lockstep.fed.failure))
            elif pair.value in expected or pair.twin in actual:
                whole = (
                    expected.get(pair.value, sample.expected),
                    _real_output(pair, actual, sample.actual),
                )
                record = _with_whole_run(record, *whole, limits)
            if record.total or record.local:
                tally.add(pair.index, record)
        tally.failure = tally.failure or str(lockstep.free.failure or "")
        tally.stand_ins = frozenset(n.op_type for n in reference.stand_ins | other.stand_ins)
        return tally

    def _reweighted(self, dropped: frozenset[int]) -> Collection[Node]:
        if not self.tolerance.is_default:
            return ()
        return self._cache.get(dropped, lambda: find_reweighted(self.alignment, dropped))

    def _start(self, feed: Feed, feeds: Feeds, dropped: Collection[int]) -> Lockstep:
        """`feeds` is what `split` makes of `feed`."""
        (reference, other), seed = self._prepared(), self.seed
        followers = Cursor(other, feeds[1], seed), Cursor(other, feeds[1], seed)
        return Lockstep(self.alignment, (Cursor(reference, feeds[0], seed), *followers), dropped)

    def _prepared(self) -> tuple[Side, Side]:
        """Planned at first use: with an executor, this machine may lack the backend."""

        def prepare() -> tuple[Side, Side]:
            reference = Side(self.alignment.program, self.engines[0])
            with self._about_the_other():
                other = Side(self.alignment.other, self.engines[1])
            other.follow(self.alignment)
            return reference, other

        return self._cache.get("sides", prepare)

    def split(self, feed: Feed) -> Feeds:
        """Each side's inputs, from a feed that may also hold some that only one of them has."""
        alignment, (reference, other) = self.alignment, self._prepared()
        graph, twin_graph = alignment.program.graph, alignment.other.graph
        theirs = {twin.name for twin in twin_graph.inputs}
        only_theirs = theirs - {value.name for value in graph.inputs}
        own = {name: data for name, data in feed.items() if name not in only_theirs}
        feeds = check_feeds(graph, own, reference.backend)
        known = {**self._inputs_of_piece(own), **own}
        given = {t.name: known[v.name] for t, v in alignment.inputs.items() if v.name in known}
        given |= {name: data for name, data in feed.items() if name in only_theirs}
        with self._about_the_other():
            return feeds, check_feeds(twin_graph, given, other.backend)

    def _inputs_of_piece(self, feed: Feed) -> dict[str, Any]:
        """An extracted piece is given what it receives inside the reference."""
        inner = [value.name for value in self.alignment.inputs.values() if not value.is_input]
        if not inner:
            return {}
        backend, seed = self.engines[0], self.seed
        return runtime.run(self.alignment.program, feed, outputs=inner, backend=backend, seed=seed)

    @contextlib.contextmanager
    def _about_the_other(self) -> Iterator[None]:
        try:
            yield
        except WorkbenchError as error:
            if self.alignment.other is self.alignment.program:
                raise
            raise type(error)(f"In the second model: {error}") from None


def _judged(sample: Sample, limits: Limits) -> Judgement:
    expected, actual, fed = sample.expected, sample.actual, sample.local
    total = local = None
    inherited = 0.0 if actual is ABSENT or fed is ABSENT else distance(fed, actual)
    if actual is not ABSENT:
        total = measure(expected, actual, limits.rtol, limits.atol)
    if fed is not ABSENT:
        local = measure(expected, fed, limits.rtol, limits.atol)
    is_cause = local is not None and limits.is_broken_by(local, sample.operands())
    diverges = total is not None and limits.is_exceeded_by(total, has_cause=is_cause)
    dtypes = _dtype(expected), _dtype(fed if actual is ABSENT else actual) or _dtype(expected)
    # One channel can be ruined while the whole is within a loose tolerance.
    return Judgement(total, local, inherited, dtypes, diverges, is_cause)._replace(
        local_channels=local_channels(sample) if local and limits.may_hide(local) else None,
        total_channels=total_channels(sample) if total and limits.may_hide(total) else None,
    )


def _real_output(pair: Pair, outputs: Mapping[Value, Any], default: Any) -> Any:
    form = next(form for form in pair.forms if form.value is pair.twin)
    return form.decoded(outputs[pair.twin]) if pair.twin in outputs else default


def _failed(record: Judgement, *, by_itself: bool) -> Judgement:
    record = record._replace(total=_FAILED, diverges=True)
    return record._replace(local=_FAILED, is_cause=True) if by_itself else record


def _with_whole_run(record: Judgement, expected: Any, actual: Any, limits: Limits) -> Judgement:
    """An output's total error is that of the run which a user of ONNX Runtime would get."""
    if record.diverges or actual is ABSENT:
        return record
    total = measure(expected, actual, limits.rtol, limits.atol)
    diverges = limits.is_exceeded_by(total, has_cause=False)
    return record._replace(total=total, diverges=diverges, by_optimizer=diverges)


def _dtype(data: Any) -> str:
    return next((dtype_name(array.dtype) for array in arrays_in(data)), "")
