"""What the caller gives to start from: text, token IDs or an encoder's inputs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.backends import get_backend
from workbench.errors import InputError
from workbench.generation.decoder import Decoder
from workbench.generation.vocabulary import Vocabulary

Setting = Callable[..., Any]


class Prompt(NamedTuple):
    """`tokens` go to the decoder. `arrays` are the encoder's inputs, or more of the decoder's."""

    tokens: tuple[int, ...]
    arrays: Mapping[str, Any]
    notes: tuple[str, ...] = ()

    @property
    def source(self) -> list[int]:
        """The tokens that the encoder reads, if it reads text."""
        return list(np.ravel(self.arrays.get("input_ids", [])).tolist())


def read_prompt(prompt: Any, decoder: Decoder, vocabulary: Vocabulary, setting: Setting) -> Prompt:
    if isinstance(prompt, str):
        prompt = vocabulary.encode(prompt)
    given = dict(prompt) if isinstance(prompt, Mapping) else {"input_ids": prompt}
    if not decoder.has_source:
        tokens = _token_ids(given.pop("input_ids", None), decoder.token_count)
        is_real = np.ravel(given.pop("attention_mask", np.ones(len(tokens)))) != 0
        if len(is_real) != len(tokens):
            raise InputError(f"The prompt has {len(tokens)} tokens, and a mask of {len(is_real)}.")
        tokens = tokens[is_real]
        start = tokens.tolist() or _token_list(setting("bos_token_id"))
        if not start:
            raise InputError("The prompt is empty, and the model's settings name no first token.")
        return Prompt(tuple(start), _copied(given))
    if "input_ids" in given:
        given["input_ids"] = _token_ids(given["input_ids"], None)[None]
        if not given["input_ids"].size:
            raise InputError("The prompt is empty, so the encoder has nothing to read.")
        mask = given.get("attention_mask", np.ones_like(given["input_ids"]))
        given["attention_mask"] = np.atleast_2d(mask)
    if "decoder_input_ids" in given:
        start = _token_ids(given.pop("decoder_input_ids"), decoder.token_count).tolist()
    else:
        start = _forced_start(setting)
    guess = "No settings name the decoder's first token, so it is 0. Give 'decoder_input_ids'."
    return Prompt(tuple(start or [0]), _copied(given), () if start else (guess,))


def end_tokens(setting: Setting) -> frozenset[int]:
    return frozenset(_token_list(setting("eos_token_id")))


def _forced_start(setting: Setting) -> list[int]:
    """Whisper's settings also name the language and the task, each with its place."""
    start = _token_list(setting("decoder_start_token_id", "bos_token_id"))
    forced = dict(setting("forced_decoder_ids") or [(1, setting("forced_bos_token_id"))])
    while start and forced.get(len(start)) is not None:
        start.append(forced[len(start)])
    return start


def _token_list(setting: Any) -> list[int]:
    items = setting if isinstance(setting, list) else [setting]
    return [item for item in items if isinstance(item, int)]


def _token_ids(given: Any, count: int | None) -> np.ndarray[Any, Any]:
    try:
        ids = np.asarray(given)
    except ValueError:
        ids = np.asarray(None)
    if ids.size and ids.dtype.kind not in "iu":
        raise InputError(
            "The prompt must be text, a list of token IDs, or a dictionary of the encoder's "
            f"inputs by name, not {given!r:.60}."
        )
    if ids.ndim > 1 and ids.shape[:-1] != (1,):
        raise InputError(f"The prompt has shape {ids.shape}, but only one is written at a time.")
    ids = ids.ravel().astype(np.int64)
    if (wrong := ids[(ids < 0) | (ids >= (count or np.inf))]).size:
        known = f"its IDs go from 0 to {count - 1:,}" if count else "IDs start at 0"
        raise InputError(f"The model has no token {wrong[0]}: {known}.")
    return ids


def _copied(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Any step can be run again later, when the caller may have filled its arrays anew."""
    try:
        return {name: get_backend("numpy").as_array(data).copy() for name, data in arrays.items()}
    except ValueError as error:
        raise InputError(f"The prompt holds something that is no array: {error}") from None
