"""Choose the pieces to restore, with few attempts, since each loads a model and runs every feed.

The causes give a rough model of the error, in which squares add up. By it the search restores ever
more, the best bargain first, until an attempt is good enough. Real errors do not add, so it then
tries to give pieces back, those that matter least for their price first.
"""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from workbench.comparison.mending.causes import Cause
from workbench.comparison.mending.judge import Attempt, Judge
from workbench.comparison.mending.pieces import Choice
from workbench.support.parallel import MapCalls

_CONSIDERED = 100  # of the gravest causes, at each step
# What a step leaves of the squared error, near the goal and far from it.
_SMALL_STEP, _LARGE_STEP = 0.6, 0.2
_MOST_RETURNS, _LOOKAHEAD = 48, 8
_DEAR_SHARE, _CHEAP_GROUPS = 1 / 50, 6
_USUAL_ATTEMPTS = _MOST_RETURNS + 8
_NEAR_FLOOR = 0.05


class Search:
    """`best` is always the best attempt so far, so an interrupt loses nothing."""

    def __init__(self, judge: Judge, start: Attempt, goal: float) -> None:
        self._judge, self.goal = judge, goal
        self.attempts = [start]
        self.causes: Sequence[Cause] = ()
        self._wants_margin = True

    @property
    def best(self) -> Attempt:
        def rank(attempt: Attempt) -> tuple[bool, float, float]:
            shortfall = max(attempt.score.error, self.goal) if attempt.is_complete else math.inf
            price = self._judge.pieces.price(attempt.choice) if attempt.choice else 0.0
            return not self._is_enough(attempt), shortfall, price

        return min(self.attempts, key=rank)

    def run(
        self, causes: Sequence[Cause], map_calls: MapCalls, advanced: Callable[[float], object]
    ) -> None:
        self.causes = sorted(causes, key=lambda cause: -cause.weight)
        self._map, self._advanced = map_calls, advanced
        self._firm: Choice = frozenset(i for cause in causes if cause.peak for i in cause.needs)
        if not self._first_good(self._ladder()):
            self._settle_for_less()
        self._give_back()

    def _is_enough(self, attempt: Attempt) -> bool:
        error = attempt.score.bound if self._wants_margin else attempt.score.error
        return attempt.is_complete and error <= self.goal and error < math.inf

    def _settle_for_less(self) -> None:
        """Even the whole reference falls short, so come near to the least error that was seen."""
        floor = self.best.score.error
        self._wants_margin = False
        if floor > self.goal:
            self.goal = floor + _NEAR_FLOOR * abs(floor)

    def _first_good(self, choices: Iterable[Choice], limits: Mapping[str, float] = {}) -> bool:
        """Workers try those that follow meanwhile. That is forgotten, so they change no result."""
        calls = (functools.partial(Judge.attempt, choice=each, limits=limits) for each in choices)
        with contextlib.closing(self._map(calls)) as results:
            for _, attempt in results:
                self.attempts.append(attempt)
                self._advanced(min(len(self.attempts) / _USUAL_ATTEMPTS, 1))
                if self._is_enough(attempt):
                    return True
        return False

    # Restoring

    def _ladder(self) -> Iterator[Choice]:
        pieces, restored = self._judge.pieces, self._firm
        left = [cause for cause in self.causes if not cause.needs <= restored]
        yield from filter(None, [restored])
        level = sum(cause.weight for cause in left)
        while left:
            restored |= self._best_bargain(left, restored)
            left = [cause for cause in left if not cause.needs <= restored]
            remaining = sum(cause.weight for cause in left)
            is_near = self.goal / 2 < math.sqrt(level) < 3 * self.goal
            if remaining <= level * (_SMALL_STEP if is_near else _LARGE_STEP):
                level = remaining
                yield restored
        inner = (i for i in pieces.everything if not pieces.has_inner_pieces(pieces.all[i].node))
        last_resorts = dict.fromkeys([restored.union(inner), pieces.everything])
        yield from (choice for choice in last_resorts if choice != restored)

    def _best_bargain(self, left: Sequence[Cause], restored: Choice) -> Choice:
        weights: dict[Choice, float] = defaultdict(float)
        for cause in left[:_CONSIDERED]:
            weights[cause.needs - restored] += cause.weight

        def bargain(move: Choice) -> float:
            gain = sum(weight for needs, weight in weights.items() if needs <= move)
            return gain / self._judge.pieces.price(move)

        return max(weights, key=bargain)

    # Giving back

    def _give_back(self) -> None:
        """Dear pieces are tried alone, and then cheap ones in groups. A missed one is halved."""
        pieces, restored = self._judge.pieces, self.best.choice
        harms, dear = self._harms(restored), pieces.price(restored) * _DEAR_SHARE

        def urgency(group: Sequence[int]) -> tuple[bool, float]:
            is_cheap = pieces.prices[group[0]] < dear
            return is_cheap, sum(harms[index] for index in group) / pieces.price(group)

        order = sorted(sorted(restored - self._firm), key=lambda index: urgency([index]))
        cheap = [index for index in order if pieces.prices[index] < dear]
        size = math.ceil(len(cheap) / _CHEAP_GROUPS) or 1
        groups = [[index] for index in order[: len(order) - len(cheap)]]
        groups += [cheap[start : start + size] for start in range(0, len(cheap), size)]
        last = len(self.attempts) + _MOST_RETURNS
        while groups and len(self.attempts) < last:
            best, before = self.best, len(self.attempts)
            due = groups[: min(last - before, _LOOKAHEAD)]
            is_found = self._first_good((best.choice - set(g) for g in due), self._limits(best))
            count = len(self.attempts) - before
            missed = [group for group in due[: count - is_found] if len(group) > 1]
            halves = [half for g in missed for half in (g[: len(g) // 2], g[len(g) // 2 :])]
            groups = sorted(groups[count:] + halves, key=urgency)

    def _harms(self, restored: Choice) -> dict[int, float]:
        """The squared error that would come back without each piece."""
        harms = dict.fromkeys(restored, 0.0)
        for cause in self.causes:
            for index in cause.needs if cause.needs <= restored else ():
                harms[index] += cause.weight
        return harms

    def _limits(self, best: Attempt) -> dict[str, float]:
        """An attempt whose differences pass these on the first feeds cannot be good enough."""
        outputs = {} if self._judge.metric else best.score.pooled.outputs
        return {name: self.goal * each.expected_norm for name, each in outputs.items()}
