"""ONNX writes regular expressions in RE2's syntax. This rewrites one for Python's `re`."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata

from workbench.errors import KernelError

_ASCII_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_PERL_CLASSES = {"d": _ASCII_CLASSES["digit"], "s": r"\t\n\f\r ", "w": _ASCII_CLASSES["word"]}
_RESPELLED = {r"\z": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)", "(?<": "(?P<"}

_ESCAPE = r"\\[pP]\{[^}]*\} | \\[pP]. | \\x\{\w+\} | \\."
_NAMED_CLASS = r"\[:\^?[a-z]+:\]"
_TOKEN = re.compile(
    rf"""\\Q.*?(?:\\E|\Z) | {_ESCAPE} | \(\?<(?=\w)
    | \[\^?\]?(?: {_NAMED_CLASS} | \\. | [^\]] )*+\]""",
    re.VERBOSE | re.DOTALL,
)
_TOKEN_IN_BRACKETS = re.compile(rf"{_NAMED_CLASS} | {_ESCAPE} | [\[&|~]", re.VERBOSE | re.DOTALL)


@functools.lru_cache(maxsize=256)
def compile_re2(pattern: str) -> re.Pattern[str]:
    """Scripts such as \\p{Greek}, and flags set in mid-pattern, are refused."""
    try:
        return re.compile(_TOKEN.sub(_rewritten, pattern))
    except (re.error, ValueError) as error:
        raise KernelError(f"cannot use the pattern {pattern!r}: {error}") from None


def _rewritten(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith(r"\Q"):
        return re.escape(token[2:].removesuffix(r"\E"))
    if token.startswith("["):
        return "[" + _TOKEN_IN_BRACKETS.sub(lambda inner: _members(inner[0]), token[1:])
    if token in _RESPELLED:
        return _RESPELLED[token]
    members = _members(token)
    return token if members == token else f"[{members}]"


def _members(token: str) -> str:
    """What stands for a token between square brackets."""
    if len(token) == 1:
        return re.escape(token)
    if token.startswith(r"\x{"):
        return re.escape(chr(int(token[3:-1], 16)))
    if token.startswith("[:"):
        name = token[2:-2].removeprefix("^")
        if name not in _ASCII_CLASSES:
            raise ValueError(f"{token} is not a character class")
        return _complement(_ASCII_CLASSES[name]) if "^" in token else _ASCII_CLASSES[name]
    letter = token[1]
    if letter in "pP":
        members = _category(token[2:].strip("{^}"))
    elif letter.lower() in _PERL_CLASSES:  # Python's own would match beyond ASCII.
        members = _PERL_CLASSES[letter.lower()]
    else:
        return token
    return _complement(members) if letter.isupper() != ("^" in token) else members


@functools.cache
def _category(name: str) -> str:
    """The members of a Unicode general category, such as L or Nd."""
    ranges, first = [], 0
    categories = map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))
    for category, run in itertools.groupby(categories):
        length = len(list(run))
        if name == "Any" or (name in (category, category[0]) and category != "Cn"):
            ranges.append(_range(first, first + length))
        first += length
    if not ranges:
        raise ValueError(f"{name!r} is not a Unicode general category")
    return "".join(ranges)


@functools.cache
def _complement(members: str) -> str:
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    return "".join(_range(*run.span()) for run in re.finditer(f"[^{members}]+", everything))


def _range(first: int, end: int) -> str:
    return rf"\U{first:08x}-\U{end - 1:08x}"
