"""Two decoders that are fed the same tokens. After one different token, free runs say nothing."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from workbench import comparison, hooks
from workbench.analysis import infer_types
from workbench.backends import NAMES
from workbench.comparison import Comparison
from workbench.comparison.tolerance import lasting_precision, precision_of
from workbench.errors import ExecutionError, InputError, WorkbenchError
from workbench.generation.choice import log_probabilities
from workbench.generation.decoder import Decoder, as_program
from workbench.generation.session import Logits, Session, State
from workbench.generation.steps import StepTable, checked_step
from workbench.generation.transcript import Transcript
from workbench.io.companions import Companions
from workbench.ir import TensorType
from workbench.results import Format, Record
from workbench.runtime import Runner, get_engine
from workbench.support import Cells, counted, format_error, format_figure, report
from workbench.support.progress import progress_bar
from workbench.tensors import measure

_MOST_ROWS = 12


class Gap(NamedTuple):
    """The other side at one step. It has no token when it failed, or its logits hold NaN."""

    token: int | None = None
    probability: float | None = None  # that it gives the reference's token
    divergence: float | None = None
    error: float | None = None
    is_beyond_rounding: bool = True


class Parting(StepTable):
    """Where two decoders part, when both read the first one's tokens. `gen.compare` makes one.

    Attributes:
        first_token: The first step at which the other would choose another token, or None.
        first_divergence: The first step whose logits differ by more than rounding, or None.
        agrees: Whether both are None.
    """

    FORMAT = Format("workbench.parting", 1)
    COLUMNS = (
        "token", "text", "other_token", "other_text", "same", "probability", "other_probability",
        "divergence", "error",
    )  # fmt: skip

    def __init__(
        self, transcript: Transcript, other: Session, gaps: list[Gap], last: State, notes: list[str]
    ) -> None:
        self._transcript, self._other, self._gaps, self._last = transcript, other, gaps, last
        self._comparisons: dict[int, Comparison] = {}
        self.notes = tuple(notes)
        pairs = list(enumerate(zip(gaps, transcript.tokens, strict=False)))
        self.first_token = next((n for n, (gap, token) in pairs if gap.token != token), None)
        self.first_divergence = next((n for n, (gap, _) in pairs if gap.is_beyond_rounding), None)
        self.agrees = self.first_token is None and self.first_divergence is None

    @property
    def title(self) -> str:
        sides = (self._transcript.session, self._other)
        return " against ".join(f"{side.decoder.name} on {side.engine}" for side in sides)

    def at(self, step: int) -> Comparison:
        """A comparison by node. Both get the reference's cache, so errors are this step's own."""
        step = checked_step(step, len(self._gaps))
        if step not in self._comparisons:
            self._comparisons = {step: self._compare(step)}  # Each holds a copy of the cache.
        return self._comparisons[step]

    def _compare(self, step: int) -> Comparison:
        reference, other = self._transcript.session, self._other
        ours, theirs = self._transcript.state_at(step), other.rewind(self._last, step)
        if ours.cached != theirs.cached:  # Only one has a cache, so both read the whole text.
            ours = theirs = State(ours.tokens, 0, {})
        programs = reference.decoder_at(ours).program, other.decoder_at(theirs).program
        engines = reference.engine, other.engine
        trial = comparison.Trial(*programs, engines, None, comparison.Tolerance(), 0)
        return comparison.compare(trial, other.host_feed(theirs) | reference.host_feed(ours), None)

    @functools.cached_property
    def verdict(self) -> str:
        """The token and the node, in a few sentences. It compares one step by node."""
        first, begins = self.first_token, self.first_divergence
        if first is None:
            sentences = [f"Both choose the same {counted(len(self._gaps), 'token')}."]
        else:
            row = self.records()[first]
            theirs = "none" if row["other_token"] is None else repr(row["other_text"])
            sentences = [f"They part at token {first}: {row['text']!r} against {theirs}."]
        if begins is None:
            return " ".join([*sentences, "Their logits differ only by rounding."])
        error = self._gaps[begins].error
        size = "" if error is None else f", by {format_error(error)}"
        sentences.append(f"Their logits first differ at step {begins}{size}.")
        # What a step writes wrongly into its cache shows only in the logits of the next.
        for step in (begins, begins - 1)[: begins + 1]:
            if not (found := self.at(step)).agrees:
                return " ".join([*sentences, f"At step {step}: {found.verdict}"])
        sources = ["the encoders"] if self._other.encoder else []
        if (
            self._transcript.state_at(begins).cached
            or self._other.rewind(self._last, begins).cached
        ):
            sources.append("the caches")
        causes = "so the difference comes from " + " or ".join(
            [*sources, "small errors that add up"]
        )
        return " ".join([*sentences, f"No node of that step is out of tolerance, {causes}."])

    def records(self) -> list[Record]:
        piece, steps = self._transcript.vocabulary.piece, self._transcript.steps
        return [
            {
                "step": number,
                "token": step.token,
                "text": piece(step.token),
                "other_token": gap.token,
                "other_text": None if gap.token is None else piece(gap.token),
                "same": gap.token == step.token,
                "probability": step.probability,
                "other_probability": gap.probability,
                "divergence": gap.divergence,
                "error": gap.error,
            }
            for number, (step, gap) in enumerate(zip(steps, self._gaps, strict=False))
        ]

    def to_dict(self) -> Record:
        found = {"first_token": self.first_token, "first_divergence": self.first_divergence}
        return {**super().to_dict(), **found}

    def cells(self) -> Cells:
        """The steps where they first part or differ, and those of the largest divergence."""
        records, first = self.records(), (self.first_token, self.first_divergence)
        records.sort(key=lambda r: (r["step"] not in first, r["same"], -(r["divergence"] or 0)))
        rows = [
            [
                str(row["step"]),
                repr(row["text"]),
                "the same" if row["same"] else repr(row["other_text"]),
                format_figure(row["divergence"]),
                "" if row["error"] is None else format_error(row["error"]),
            ]
            for row in sorted(records[:_MOST_ROWS], key=lambda row: row["step"])
        ]
        return Cells(["Step", "Token", "The other's", "Divergence", "Error"], rows, range(3, 5))

    def __repr__(self) -> str:
        return report(
            [self.title, self.verdict], "" if self.agrees else self.cells(), [], self.notes
        )

    def _repr_html_(self) -> str:
        return str(hooks.render("generation.card").parting_html(self))


def follow(transcript: Transcript, other: Any, encoder: Any, backend: Runner | None) -> Parting:
    """See `Generation.compare`. The reference runs again: keeping its logits would cost more."""
    transcript.session.check_unchanged()
    session = _other_session(transcript.session, other, encoder, backend)
    tokens, notes = transcript.tokens[: session.room], []
    precision = max(map(_coarsest_precision, (transcript.session, session)))
    sides = transcript.session.follow(tokens), session.follow(tokens)
    done: tuple[list[Gap], State] = [], State(session.prompt.tokens, 0, {})
    try:
        with progress_bar("Comparing", "token", len(tokens)) as advance_to:
            for step, ((expected, _), (actual, state)) in enumerate(zip(*sides, strict=True)):
                done = [*done[0], _gap(transcript, step, expected, actual, precision)], state
                advance_to(step + 1)
    except KeyboardInterrupt:
        if not done[0]:
            raise
        notes.append(f"Interrupted after {counted(len(done[0]), 'token')}.")
    except ExecutionError as error:
        if not session.has_started:
            raise
        notes.append(f"At step {len(done[0])} the other model failed: {error.reason}")
        done[0].append(Gap())
    return Parting(transcript, session, *done, notes)


def _other_session(reference: Session, other: Any, encoder: Any, backend: Runner | None) -> Session:
    is_file = isinstance(other, str) and other.partition(":")[0] not in NAMES
    if isinstance(other, Runner) and not is_file:
        decoder, engine = reference.decoder, get_engine(other)
    else:
        decoder = Decoder(as_program(other, "The other model"))
        engine = get_engine(reference.engine if backend is None else backend)
    if encoder is not None:
        encoder = as_program(encoder, "encoder=")
    elif decoder.needs_encoder:
        origins = {Companions.of(each.program).origin for each in (decoder, reference.decoder)}
        encoder = (decoder.find_encoder() if len(origins) > 1 else None) or reference.encoder
    return Session(decoder, encoder, engine, reference.prompt)


def _coarsest_precision(session: Session) -> float:
    """Of all that is computed on the way to the logits, which may be cast back to float32."""
    found = [0.0]
    for program in {session.decoder.program, session.opening.program, session.encoder}:
        with contextlib.suppress(WorkbenchError):
            for value, type in infer_types(program).items() if program else ():
                is_computed = value.producer is not None and value.producer.operands
                if is_computed and isinstance(type, TensorType) and type.dtype is not None:
                    found.append(lasting_precision(type))
    return max(found)


def _gap(
    transcript: Transcript, step: int, expected: Logits, actual: Logits, precision: float
) -> Gap:
    if expected.shape != actual.shape:
        raise InputError(
            f"The two models have different vocabularies, of {expected.size:,} and "
            f"{actual.size:,} tokens."
        )
    try:
        ours, theirs = log_probabilities(expected), log_probabilities(actual)
    except ExecutionError:
        return Gap()
    possible = np.isfinite(ours)
    divergence = max(0.0, float(np.exp(ours[possible]) @ (ours[possible] - theirs[possible])))
    precision = max(precision, precision_of(expected), precision_of(actual))
    limits = comparison.Tolerance().limits(expected, precision)
    difference = measure(expected, actual, limits.rtol, limits.atol)
    return Gap(
        transcript.chooser.choose(theirs, step),
        math.exp(theirs[transcript.tokens[step]]),
        divergence if math.isfinite(divergence) else None,
        difference.error if math.isfinite(difference.error) else None,
        limits.is_exceeded_by(difference, has_cause=False),
    )
