"""What each piece of the other model does to the outputs, when all else is the reference's.

A piece has two ways to do harm. Its weights and arithmetic are mended by restoring it alone. The
rounding of its result goes only when the pieces that read it are restored too.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.comparison.forms import is_real
from workbench.comparison.lockstep import Sample
from workbench.comparison.mending.judge import Judge
from workbench.comparison.mending.links import Link
from workbench.comparison.mending.pieces import Choice, Pieces
from workbench.comparison.mending.scores import Score
from workbench.comparison.replay import Replay
from workbench.errors import ExecutionError
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.ranges import Ranges
from workbench.runtime import build_plan
from workbench.runtime.inputs import check_feeds
from workbench.support.parallel import MapCalls
from workbench.tensors import measure

# Each replay costs half a run, so only the likelier suspects get more than the first feeds.
_MOST_SUSPECTS, _FIRST_FEEDS, _MOST_FEEDS = 300, 3, 8
_FEWEST_PURSUED = 32
_EXACT = 1e-6  # Two float32 kernels may differ by this much.


class Cause(NamedTuple):
    """Something that moves the outputs by `effect`, until all that it `needs` is restored."""

    link: Link
    is_rounding: bool
    needs: Choice
    effect: float | None  # None if it was not measured
    weight: float  # its part in the squared error, were errors independent
    peak: float | None = None  # of a value that may overflow. It is restored in any case.


class _Effects(NamedTuple):
    whole: Score
    rounding: Score
    exact: Score  # A metric need not be 0 for equal outputs.


_Found: TypeAlias = dict[int, _Effects]


def find_causes(
    judge: Judge,
    local_errors: Mapping[int, float],
    map_calls: MapCalls,
    advanced: Callable[[float], object],
) -> list[Cause]:
    """The gravest first. Of a large model, the pieces with least local error are not replayed."""
    links = {link.pair.index: link for link in judge.pieces.links.values() if link.pair}
    inexact = [index for index in links if local_errors.get(index, 0) > _EXACT]
    spared = sorted(inexact, key=lambda index: -local_errors[index])[_MOST_SUSPECTS:]
    numbers, found = judge.order[:_MOST_FEEDS], _Found()

    def replay(suspects: Collection[int], some: Sequence[int]) -> list[Cause]:
        calls = (functools.partial(_probe, number=n, suspects=frozenset(suspects)) for n in some)
        for call, effects in map_calls(calls):
            for index, new in effects.items():
                found[index] = (
                    _Effects(*map(Score.merged, found[index], new)) if index in found else new
                )
            advanced((numbers.index(call.keywords["number"]) + 1) / len(numbers))
        return _weighed(judge.pieces, {links[index]: each for index, each in found.items()})

    causes = replay(links.keys() - spared, numbers[:_FIRST_FEEDS])
    gravest = list(dict.fromkeys(cause.link.pair.index for cause in causes if cause.link.pair))
    causes = replay(gravest[: max(_FEWEST_PURSUED, len(gravest) // 3)], numbers[_FIRST_FEEDS:])
    least = min((cause.weight for cause in causes), default=1.0)
    for index in spared:
        link, weight = links[index], min(local_errors[index] ** 2, least)
        causes.append(Cause(link, link.is_quantized, _needs(judge.pieces, link), None, weight))
    return [cause for cause in causes if cause.needs]


def find_overflows(judge: Judge, weight: float) -> list[Cause]:
    """With the headroom of `to_float16`, and on all feeds: an overflow is rare and sudden."""
    pieces = judge.pieces
    halves = [
        pieces.links[value]
        for value in pieces.givers
        if any(judge.dtypes.get(form.value) == np.float16 for form in pieces.links[value].forms)
    ]
    if not halves:
        return []
    ranges = Ranges(Flow(pieces.reference))
    for feed in judge.feeds:
        ranges.add(judge.split(feed)[0])
    peaks, causes = ranges.large_peaks(), []
    for link in halves:
        if link.value in peaks and not pieces.has_inner_pieces(link.value.producer):
            readers = pieces.readers[link.value]
            needs = frozenset([pieces.givers[link.value], *readers])
            causes.append(Cause(link, False, needs, None, weight, peaks[link.value]))
    return causes


def _probe(judge: Judge, number: int, suspects: Collection[int]) -> _Found:
    """In a loop, a piece is replayed in the first iteration only."""
    feed, reference = judge.feeds[number], judge.pieces.reference
    plan = build_plan(reference, fold=True)
    replay = Replay(plan, check_feeds(reference.graph, judge.split(feed)[0]))
    exact, found = Score.of(replay.outputs, replay.outputs, judge.metric), _Found()

    def effect(sample: Sample, data: Any) -> Score:
        if measure(sample.expected, data).error <= _EXACT:
            return exact
        try:
            outputs = replay.outputs_with(sample.pair.value, data)
        except ExecutionError as error:
            return Score(failure=error.reason)
        return Score.of(replay.outputs, outputs, judge.metric)

    for sample in judge.trial.samples(feed, judge.dropped):
        index, expected, local = sample.pair.index, sample.expected, sample.local
        is_tensor = isinstance(expected, np.ndarray) and isinstance(local, np.ndarray)
        if index in suspects and index not in found and is_tensor:
            rounded = _rounded(sample, judge.pieces)
            rounding = effect(sample, rounded)
            is_all = np.array_equal(local, rounded)
            whole = rounding if is_all else effect(sample, local.astype(expected.dtype))
            found[index] = _Effects(whole, rounding, exact)
    return found


def _rounded(sample: Sample, pieces: Pieces) -> Any:
    form, expected = sample.pair.rounding, sample.expected
    if form is None or not is_real(expected):
        return expected
    like = np.broadcast_to(np.zeros((), pieces.dtypes.get(form.value, np.uint8)), expected.shape)
    return np.asarray(form.decoded(form.encoded(expected, like)), expected.dtype)


def _weighed(pieces: Pieces, found: Mapping[Link, _Effects]) -> list[Cause]:
    """A metric that moves in steps sees nothing of most pieces. Their relative errors rank them."""
    effects, relative = dict[tuple[Link, bool], float](), list[float]()
    for link, (whole, rounding, exact) in found.items():
        total, rounded = (max(score.error - exact.error, 0.0) for score in (whole, rounding))
        effects[link, True] = rounded
        relative.append(rounding.relative_error)
        if not pieces.has_inner_pieces(link.value.producer):
            effects[link, False] = _remainder(total, rounded)
            relative.append(_remainder(whole.relative_error, rounding.relative_error))
    weights, ties = _squares(effects.values()), _squares(relative)
    scale = 0.5 * min(filter(None, weights), default=1.0) / (sum(ties) or 1.0)
    causes = (
        Cause(link, is_rounding, _needs(pieces, link, is_rounding), effect, weight + scale * tie)
        for ((link, is_rounding), effect), weight, tie in zip(
            effects.items(), weights, ties, strict=True
        )
        if weight or tie
    )
    return sorted(causes, key=lambda cause: -cause.weight)


def _remainder(whole: float, part: float) -> float:
    if whole == math.inf:
        return whole if part < math.inf else 0.0
    return math.sqrt(max((whole - part) * (whole + part), 0.0))


def _squares(effects: Collection[float]) -> list[float]:
    """A NaN or a failure outweighs all else, yet must be added up with it."""
    most = 10 * max((effect for effect in effects if effect < 1e100), default=0.0) or 1.0
    return [min(effect, most) ** 2 for effect in effects]


def _needs(pieces: Pieces, link: Link, is_rounding: bool | None = None) -> Choice:
    """With None, all that its two causes need."""
    needs, giver = set[int](), pieces.givers.get(link.value)
    if giver is not None and (not is_rounding or link.is_rounded_by_its_node):
        needs.add(giver)
    takes_readers = link.repeats_a_rounding or (link.is_quantized and is_rounding is not False)
    pending = [link] if takes_readers else []
    while pending:
        for reader in set(pieces.readers[pending.pop().value]) - needs:
            needs.add(reader)
            pending += [each for each in pieces.all[reader].links if each.repeats_a_rounding]
    return frozenset(needs)
