"""The best ceilings that this process has seen, measured again when there is reason to doubt."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from workbench.runtime import Engine
from workbench.timing.ceilings import COPY, FLOAT32, Ceilings, Rate, measure_rate
from workbench.timing.timer import clock

_MARGIN = 1.05
_LONGEST_WAIT = 60.0


@dataclass
class _Ceiling:
    engine: Engine
    kind: str
    best: Rate = Rate(0.0, is_noisy=True)  # noqa: RUF009 (it is immutable)
    checked: float = 0.0  # Data in cache beats any copy, so one excess is looked into only once.
    due: float = 0.0
    wait: float = 0.0  # It grows, or a machine that is never quiet would measure for ever.

    def rate(self, reached: float) -> Rate:
        is_exceeded = reached > _MARGIN * max(self.best.per_second, self.checked)
        if is_exceeded or (self.best.is_noisy and clock() >= self.due):
            new, old = measure_rate(self.engine, self.kind), self.best
            self.best = Rate(max(new.per_second, old.per_second), new.is_noisy and old.is_noisy)
            self.checked, self.due = max(reached, self.checked), clock() + self.wait
            self.wait = min(2 * self.wait + 1, _LONGEST_WAIT)
        return self.best


_ceiling = functools.cache(_Ceiling)


def known_ceilings(engine: Engine, reached: Mapping[str, float]) -> Ceilings:
    """`reached` has the best rates that kernels have shown, by type of product or as `COPY`."""
    kinds = dict.fromkeys([FLOAT32, COPY, *reached])
    plain = engine.plain()
    return Ceilings.of({kind: _ceiling(plain, kind).rate(reached.get(kind, 0.0)) for kind in kinds})


def forget_ceilings() -> None:
    _ceiling.cache_clear()
