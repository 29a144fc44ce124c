"""The loop that writes."""

import contextlib
import math
import numbers
import time
from collections.abc import Container, Iterator
from typing import Any

from workbench.errors import ExecutionError, InputError
from workbench.generation.choice import Chooser, log_probabilities, rivals
from workbench.generation.decoder import Decoder, as_program
from workbench.generation.prompt import end_tokens, read_prompt
from workbench.generation.result import Generation
from workbench.generation.session import Session, State
from workbench.generation.transcript import Step, Transcript
from workbench.generation.vocabulary import find_vocabulary, tokenizer_place
from workbench.io.companions import Companions
from workbench.ir import Program
from workbench.runtime import Engine, Runner, get_engine
from workbench.support import counted
from workbench.support.progress import progress_bar

_COLD = "The first two times include planning, loading weights and compiling kernels."


class GenerationError(ExecutionError):
    """A step failed. `generation` has the tokens before it, and its `inputs` that step's too."""

    generation: Generation


def generate(
    program: Program,
    prompt: Any,
    max_tokens: int,
    chooser: Chooser,
    backend: Runner,
    encoder: Any,
    tokenizer: Any,
) -> Generation:
    """See `Model.generate`."""
    if not isinstance(max_tokens, numbers.Integral) or max_tokens < 1:
        raise InputError(f"max_tokens must be a whole number from 1 up, not {max_tokens!r}.")
    engine, decoder = get_engine(backend), Decoder(program)
    vocabulary = find_vocabulary(program, tokenizer)
    places = [place for place in (Companions.of(program), tokenizer_place(tokenizer)) if place]

    def setting(*names: str) -> Any:
        found = (place.setting(*names) for place in places)
        return next((value for value in found if value is not None), None)

    if encoder is not None:
        encoder = as_program(encoder, "encoder=")
    elif decoder.needs_encoder:
        encoder = decoder.find_encoder()
    session = Session(decoder, encoder, engine, read_prompt(prompt, decoder, vocabulary, setting))
    blank = Transcript(session, chooser, vocabulary, State(session.prompt.tokens, 0, {}))
    return _record(blank, max_tokens, end_tokens(setting))


def _record(written: Transcript, most: int, ends: Container[int]) -> Generation:
    """`written` is replaced as a whole, so that Ctrl-C never leaves a step half recorded."""
    session, notes = written.session, list(written.session.prompt.notes)
    count = min(most, session.room or most)
    warm: set[Engine] = session.decoder.program.cache.get("warm engines", set)
    try:
        with progress_bar("Writing", "token", count) as advance_to:
            for step, state in _write(session, written.chooser, count):
                written = written._replace(steps=(*written.steps, step), last=state)
                advance_to(len(written.steps))
                if step.token in ends:
                    break
    except KeyboardInterrupt:
        if not written.steps:
            raise
        notes.append(f"Interrupted after {counted(len(written.steps), 'token')}.")
    except ExecutionError as error:
        if not session.has_started:
            raise
        raise _failure(error, written) from error.__cause__
    else:
        if len(written.steps) == count < most:
            notes.append(
                f"The model takes {session.decoder.width} tokens at most, so it stopped here."
            )
        if session.engine not in warm:
            with contextlib.suppress(KeyboardInterrupt):
                written = _timed_again(written)
                warm.add(session.engine)
    return Generation(written, notes if session.engine in warm else [*notes, _COLD])


def _write(session: Session, chooser: Chooser, count: int) -> Iterator[tuple[Step, State]]:
    began = time.perf_counter()
    state = session.start()
    for number in range(count):
        read = len(state.tokens) - (state.cached if number else 0)
        logits, state = session.advance(state)
        seconds = time.perf_counter() - began
        scores = log_probabilities(logits)
        token = chooser.choose(scores, number)
        state = state.then(token)
        probability, others = math.exp(scores[token]), rivals(scores, token)
        yield Step(token, probability, others, read, seconds, state.cache_bytes), state
        began = time.perf_counter()


def _timed_again(written: Transcript) -> Transcript:
    """A model's first prompt and first cached step also pay for what is done only once."""
    again = _write(written.session, written.chooser, len(written.steps[:2]))
    first = [
        step._replace(seconds=warm.seconds)
        for (warm, _), step in zip(again, written.steps, strict=False)
    ]
    return written._replace(steps=(*first, *written.steps[2:]))


def _failure(error: ExecutionError, written: Transcript) -> GenerationError:
    step = len(written.steps)
    failure = GenerationError(
        f"At token {step}: {error.reason}",
        f"The error's .generation has the tokens so far, and its .inputs({step}) are this step's, "
        "for model.debug and model.find_nan.",
    )
    failure.generation = Generation(written._replace(has_failed=True), [failure.reason])
    return failure
