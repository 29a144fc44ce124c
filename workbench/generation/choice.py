"""From a step's logits to its token."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import ExecutionError, InputError
from workbench.runtime.inputs import checked_seed

Scores = np.ndarray[Any, Any]

_RIVALS = 4


class Candidate(NamedTuple):
    token: int
    probability: float


@dataclass(frozen=True)
class Chooser:
    """The draws depend on the seed and the step alone, so two models can be given the same luck."""

    temperature: float
    seed: int

    def __post_init__(self) -> None:
        checked_seed(self.seed)
        if not isinstance(self.temperature, numbers.Real) or not 0 <= self.temperature < math.inf:
            raise InputError(f"temperature must be a number from 0 up, not {self.temperature!r}.")

    def choose(self, scores: Scores, step: int) -> int:
        """The best score after Gumbel noise is a draw from the softmax."""
        if self.temperature:
            noise = np.random.default_rng([self.seed, step]).gumbel(size=scores.shape)
            scores = scores + self.temperature * noise
        return int(scores.argmax())


def log_probabilities(logits: Scores) -> Scores:
    scores = logits.astype(np.float64)
    if not np.isfinite(best := scores.max()):
        raise ExecutionError(f"The logits hold {'NaN' if np.isnan(best) else 'an infinity'}.")
    scores -= best
    scores -= np.log(np.exp(scores).sum())
    return scores


def rivals(scores: Scores, chosen: int) -> tuple[Candidate, ...]:
    """The likeliest of the other tokens, in order."""
    best = np.argpartition(-scores, min(_RIVALS, scores.size - 1))[: _RIVALS + 1].tolist()
    others = sorted(set(best) - {chosen}, key=lambda token: (-scores[token], token))
    return tuple(Candidate(token, math.exp(scores[token])) for token in others[:_RIVALS])
