"""What is kept of a run, from which any of its steps can be fed again."""

from typing import NamedTuple

from workbench.generation.choice import Candidate, Chooser
from workbench.generation.session import Session, State
from workbench.generation.steps import checked_step
from workbench.generation.vocabulary import Vocabulary


class Step(NamedTuple):
    """`read` counts the tokens that the decoder took. `cache_bytes` is the cache after the step."""

    token: int
    probability: float
    rivals: tuple[Candidate, ...]
    read: int
    seconds: float
    cache_bytes: int


class Transcript(NamedTuple):
    """Only the `last` state is kept, so that memory grows no faster than the cache does."""

    session: Session
    chooser: Chooser
    vocabulary: Vocabulary
    last: State
    steps: tuple[Step, ...] = ()
    has_failed: bool = False  # at the step after these, which can be fed too

    @property
    def tokens(self) -> list[int]:
        return [step.token for step in self.steps]

    def state_at(self, step: int) -> State:
        return self.session.rewind(self.last, checked_step(step, len(self.steps) + self.has_failed))
