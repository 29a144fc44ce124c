"""One decoder on one engine, fed step after step from one prompt."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import ExecutionError, InputError, listing
from workbench.generation.decoder import HIDDEN_STATES, Decoder
from workbench.generation.prompt import Prompt
from workbench.ir import Program, Value
from workbench.ir.pickling import Linked
from workbench.runtime import Engine
from workbench.runtime.engines import Request
from workbench.runtime.inputs.decoders import CacheSlot

Feed = dict[str, Any]
Logits = np.ndarray[Any, Any]

_TOKENIZER_EXTRAS = frozenset({"attention_mask", "token_type_ids"})


class State(NamedTuple):
    """All tokens so far, and the cache of the first `cached`. It stays where the engine left it."""

    tokens: tuple[int, ...]
    cached: int
    cache: Mapping[str, Any]

    def then(self, token: int) -> "State":
        return self._replace(tokens=(*self.tokens, token))

    @property
    def cache_bytes(self) -> int:
        return sum(array.nbytes for array in self.cache.values())


class Session(Linked):
    def __init__(
        self, decoder: Decoder, encoder: Program | None, engine: Engine, prompt: Prompt
    ) -> None:
        self.decoder, self.opening = decoder, decoder.find_opening()
        self.encoder = None if HIDDEN_STATES in prompt.arrays else encoder
        self.engine, self.prompt = engine, prompt
        self.has_started = False
        self._fixed: Feed = {}
        self._version = decoder.program.version
        self._check_parts()

    def decoder_at(self, state: State) -> Decoder:
        return self.decoder if state.cached else self.opening

    @property
    def room(self) -> int | None:
        """How many tokens a decoder of a fixed width, without a cache, can add to the prompt."""
        width = None if self.decoder.ports.cache else self.decoder.width
        return None if width is None else width + 1 - len(self.prompt.tokens)

    @property
    def encoder_feed(self) -> Feed:
        names = {value.name for value in self.encoder.graph.inputs} if self.encoder else ()
        return {name: data for name, data in self.prompt.arrays.items() if name in names}

    def start(self) -> State:
        """Run the encoder, and all of the prompt that cannot wait for the first step."""
        self._fixed = self._encoded()
        state = State((), 0, {})
        for token in self.prompt.tokens[: self._cached_at(0)]:
            _, state = self.advance(state.then(token))
        self.has_started = True
        return state._replace(tokens=self.prompt.tokens)

    def advance(self, state: State) -> tuple[Logits, State]:
        """The scores of the next token, which are all that is read from a device."""
        decoder, backend = self.decoder_at(state), self.engine.open()
        with backend.one_read():
            results = self._run(decoder.program, self.feed(state))
            logits = results[decoder.logits.name]
            if logits.ndim == 3:  # A decoder of a fixed width has padding after the last token.
                logits = logits[:, min(logits.shape[1], len(state.tokens) - state.cached) - 1]
            row = np.array(backend.download(logits[0]))
        cache = {}
        for slot in self.decoder.ports.cache:
            # After the first step, the encoder's part comes back empty or not at all.
            is_settled = slot.is_cross and state.cached
            name = slot.past.name
            cache[name] = state.cache[name] if is_settled else self._present(slot, results)
        return row, State(state.tokens, len(state.tokens) if cache else 0, cache)

    def follow(self, tokens: Sequence[int]) -> Iterator[tuple[Logits, State]]:
        """Each step's logits and the state after it, when these tokens are the ones chosen."""
        state = self.start()
        for token in tokens:
            logits, state = self.advance(state)
            state = state.then(token)
            yield logits, state

    def feed(self, state: State) -> Feed:
        decoder = self.decoder_at(state)
        ports, new = decoder.ports, state.tokens[state.cached :]
        padding = [0] * ((decoder.width or 0) - len(new))
        places = range(state.cached, len(state.tokens) + len(padding))
        rows: dict[Value | None, Any] = {
            ports.tokens: [*new, *padding],
            ports.mask: [1] * len(state.tokens) + padding,
            **dict.fromkeys(ports.positions, places),
            **dict.fromkeys(decoder.token_types, [0] * len(places)),
            ports.switch: state.cached > 0,
            ports.row_count: len(places) if padding else 1,
        }
        feed = {value.name: _shaped(value, row) for value, row in rows.items() if value}
        feed |= {value.name: self._fixed[value.name] for value in decoder.others}
        for slot in ports.cache:
            held = state.cache if state.cached else self._fixed
            name = slot.past.name
            feed[name] = held[name] if name in held else decoder.empty_cache(slot)
        return {v.name: feed[v.name] for v in decoder.program.graph.inputs if v.name in feed}

    def host_feed(self, state: State) -> Feed:
        """A feed that is the caller's own."""
        backend = self.engine.open()
        with backend.running():
            return {
                name: np.array(backend.download(data), order="C")
                for name, data in self.feed(state).items()
            }

    def rewind(self, last: State, step: int) -> State:
        """The state before a step. A cache that only grows holds every earlier one."""
        tokens, cached = last.tokens[: len(self.prompt.tokens) + step], self._cached_at(step)
        if not cached:
            return State(tokens, 0, {})
        if last.cached < cached:
            return self._replay(tokens[len(self.prompt.tokens) :])
        cache = dict(last.cache)
        for slot in (slot for slot in self.decoder.ports.cache if not slot.is_cross):
            array, axis = cache[slot.past.name], slot.time_axis
            if axis is None or array.shape[axis] != last.cached:
                return self._replay(tokens[len(self.prompt.tokens) :])
            cache[slot.past.name] = array[(slice(None),) * axis + (slice(cached),)]
        return State(tokens, cached, cache)

    def check_unchanged(self) -> None:
        if self._version != self.decoder.program.version:
            raise InputError(
                "The model was edited after it wrote these tokens. Generate again, and make "
                "the edit in a model.copy()."
            )

    def _replay(self, tokens: Sequence[int]) -> State:
        self.check_unchanged()
        state = self.start()
        for token in tokens:
            state = self.advance(state)[1].then(token)
        return state

    def _cached_at(self, step: int) -> int:
        is_whole = not self.decoder.ports.cache or (step == 0 and self.opening.width != 1)
        return 0 if is_whole else len(self.prompt.tokens) + step - 1

    def _run(self, program: Program, feed: Feed) -> Feed:
        return self.engine.run(program, feed, Request(on_device=self.engine.open().is_device))

    def _encoded(self) -> Feed:
        """The inputs that are the same at every step."""
        fixed = dict(self.prompt.arrays)
        if self.encoder is not None:
            results = self._run(self.encoder, self.encoder_feed)
            fixed[HIDDEN_STATES] = results.get("last_hidden_state", next(iter(results.values())))
            fixed |= results
            for slot in self.decoder.ports.cache:
                if name := next((n for n in slot.present_names() if n in results), None):
                    fixed[slot.past.name] = results[name]
        if HIDDEN_STATES in fixed:
            everything = np.ones(fixed[HIDDEN_STATES].shape[:2], np.int64)
            fixed.setdefault("encoder_attention_mask", fixed.get("attention_mask", everything))
        return fixed

    def _present(self, slot: CacheSlot, results: Feed) -> Any:
        for name in slot.present_names():
            if name in results:
                return results[name]
        if slot.past.name in self._fixed:
            return self._fixed[slot.past.name]
        raise ExecutionError(
            f"Nothing fills the cache {slot.past.name!r}.",
            "Load the merged decoder, or put the decoder without a past beside this one.",
        )

    def _check_parts(self) -> None:
        decoder, given = self.opening, set(self.prompt.arrays)
        name = decoder.program.name
        if decoder.needs_encoder and self.encoder is None and HIDDEN_STATES not in given:
            raise InputError(
                f"{name!r} reads the result of an encoder, and there is no encoder_model.onnx "
                "beside it. Give encoder=."
            )
        if self.encoder and not decoder.needs_encoder:
            raise InputError(f"{name!r} has no input {HIDDEN_STATES!r}, so it takes no encoder.")
        wanted = {value.name for value in (*decoder.others, *self.decoder.others)}
        accepted = wanted | {v.name for v in (self.encoder.graph.inputs if self.encoder else ())}
        if unknown := given - accepted - _TOKENIZER_EXTRAS:
            hint = f"Give a dictionary of {listing(sorted(accepted - {HIDDEN_STATES}))}."
            raise InputError(
                f"The prompt gives {listing(sorted(unknown))}, which the model does not take. "
                f"{hint if accepted else 'Give text or token IDs.'}"
            )
        made = {HIDDEN_STATES, "encoder_attention_mask"} if decoder.needs_encoder else set()
        made |= {value.name for value in (self.encoder.graph.outputs if self.encoder else ())}
        if missing := wanted - given - made:
            raise InputError(
                f"{name!r} also takes {listing(sorted(missing))}, which is neither tokens, a mask, "
                "positions nor a cache. If it is the same at every step, give the prompt as a "
                "dictionary that holds it beside 'input_ids'."
            )
        if self.room is not None and self.room < 1:
            count = len(self.prompt.tokens)
            raise InputError(f"The prompt has {count} tokens, but {name!r} takes {decoder.width}.")


def _shaped(value: Value, data: Any) -> np.ndarray[Any, Any]:
    """With a batch axis if the input has one."""
    array = np.array(data, value.dtype)
    rank = 2 * array.ndim if value.shape is None else len(value.shape)
    return array.reshape((1,) * (rank - array.ndim) + array.shape)
