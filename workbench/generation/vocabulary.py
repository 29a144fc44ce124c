"""From text to token IDs and back."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench import hooks
from workbench.errors import BackendError, InputError, LoadError, listing
from workbench.io.companions import Companions
from workbench.ir import Program
from workbench.support import a_type

_FILE = "tokenizer.json"


class Vocabulary:
    """That of a model without a tokenizer, which works on IDs alone. `lack` says why."""

    def __init__(self, lack: str = "") -> None:
        self._lack = lack

    def encode(self, text: str) -> list[int]:
        raise InputError(f"The prompt is text, but {self._lack} Give tokenizer=, or token IDs.")

    def decode(self, tokens: Sequence[int]) -> str | None:
        return None

    def piece(self, token: int) -> str:
        """One token as it reads in the middle of a text. Without a text of its own, its ID."""
        # Some tokenizers drop the space at the start of a text, so it is decoded after itself.
        alone, twice = self.decode([token]) or "", self.decode([token, token]) or ""
        text = twice.removeprefix(alone)
        return text if text and "\ufffd" not in text else f"<{token}>"


class Alphabet(Vocabulary):
    """A token for each character."""

    def __init__(self, letters: str) -> None:
        self._letters = letters

    def encode(self, text: str) -> list[int]:
        if unknown := sorted(set(text) - set(self._letters)):
            raise InputError(f"The model's alphabet lacks {listing(unknown)}.")
        return [self._letters.index(letter) for letter in text]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._letters[token : token + 1] for token in tokens)


class Tokenizer(Vocabulary):
    """One of the package tokenizers, or of transformers."""

    def __init__(self, tokenizer: Any) -> None:
        # From version 1.0 of tokenizers, only a compiled one encodes.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        if not all(hasattr(self._tokenizer, method) for method in ("encode", "decode")):
            raise InputError(
                f"tokenizer= is {a_type(tokenizer)}. Give a tokenizer, its {_FILE}, "
                "its folder or hf://owner/repo."
            )

    def encode(self, text: str) -> list[int]:
        encoded = self._tokenizer.encode(text)
        return list(getattr(encoded, "ids", encoded))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=False))


def tokenizer_place(tokenizer: Any) -> Companions | None:
    """The folder or repository that `tokenizer=` names, which may hold the settings too."""
    if not isinstance(tokenizer, str | os.PathLike):
        return None
    place = os.path.expanduser(os.fsdecode(tokenizer))
    place = place if place.startswith("hf://") else os.path.abspath(place)
    return Companions(place if place.endswith(".json") else f"{place.rstrip('/')}/{_FILE}")


def find_vocabulary(program: Program, tokenizer: Any) -> Vocabulary:
    if place := tokenizer_place(tokenizer):
        if (path := place.find(place.file)) is None:
            raise LoadError(f"There is no tokenizer at {place.origin!r}.")
        return _read_tokenizer(path)
    if tokenizer is not None:
        return Tokenizer(tokenizer)
    if letters := program.metadata.get("alphabet"):
        return Alphabet(letters)
    if (path := Companions.of(program).find(_FILE)) is None:
        return Vocabulary(f"there is no {_FILE} beside the model.")
    try:
        return _read_tokenizer(path)
    except (BackendError, LoadError) as error:
        return Vocabulary(f"its tokenizer is of no use: {str(error).rstrip('.')}.")


def _read_tokenizer(path: str) -> Tokenizer:
    tokenizers = hooks.require("tokenizers", "Text")
    try:
        # A file may be set up for batches of a fixed length, which would spoil a prompt.
        settings = json.loads(Path(path).read_bytes()) | {"padding": None, "truncation": None}
        return Tokenizer(tokenizers.Tokenizer.from_str(json.dumps(settings)))
    except Exception as error:  # Before version 1.0, tokenizers raises nothing more precise.
        raise LoadError(f"'{path}' cannot be read as a tokenizer ({error}).") from None
