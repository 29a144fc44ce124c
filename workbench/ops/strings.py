"""Operators on text. A string tensor is a NumPy array of Python strings."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import STRING
from workbench.ops.machinery import Array, Family, Floats, Ints, Namespace, Trait, operators_of
from workbench.ops.machinery.cost import NodeShapes, Size, per_element, per_input_element
from workbench.ops.routines import broadcasting, require_choice, zeros
from workbench.ops.routines.re2_syntax import compile_re2

op = operators_of(Family.OTHER)

_CASE_CHANGES: dict[str, Callable[[str], str]] = {
    "NONE": str,
    "LOWER": str.lower,
    "UPPER": str.upper,
}


@op("StringConcat", cost=per_element(1), host_only=True)
@broadcasting
def string_concat(xp: Namespace, a: Array, b: Array) -> Array:
    return np.asarray(a + b, STRING)


@op("StringSplit", Trait.SIZED_BY_DATA, cost=per_input_element(1), host_only=True)
def string_split(
    xp: Namespace, x: Array, *, delimiter: str | None, maxsplit: int = -1
) -> tuple[Array, Array]:
    texts = x.flat if delimiter else map(str.strip, x.flat)
    # An empty string has no substrings, even with a delimiter.
    rows = [text.split(delimiter or None, maxsplit) if text else [] for text in texts]
    counts = np.array([len(row) for row in rows], np.int64)
    width = int(counts.max(initial=0))
    table = zeros(xp, (x.size, width), STRING)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table.reshape(*x.shape, width), counts.reshape(x.shape)


@op("StringNormalizer", Trait.SIZED_BY_DATA, cost=per_input_element(1), host_only=True)
def string_normalizer(
    xp: Namespace,
    x: Array,
    *,
    case_change_action: str,
    is_case_sensitive: int,
    stopwords: Sequence[str] = (),
) -> Array:
    """Case follows Unicode's own rules, so the result is the same on every machine."""
    require_choice("case_change_action", case_change_action, _CASE_CHANGES)
    if x.ndim == 0 or x.shape[:-1] not in ((), (1,)):
        raise KernelError(f"needs an input of shape [C] or [1,C], but got {describe(x)}")
    compared = _CASE_CHANGES["NONE" if is_case_sensitive else "LOWER"]
    dropped = {compared(word) for word in stopwords}
    change_case = _CASE_CHANGES[case_change_action]
    words = [change_case(word) for word in x.flat if compared(word) not in dropped]
    return np.array(words or [""], STRING).reshape(*x.shape[:-1], -1)


@op("RegexFullMatch", cost=per_element(1), host_only=True)
def regex_full_match(xp: Namespace, x: Array, *, pattern: str = "") -> Array:
    matches = compile_re2(pattern).fullmatch
    return np.array([matches(text) is not None for text in x.flat], np.bool_).reshape(x.shape)


def _tf_idf_cost(node: NodeShapes) -> Size:
    """1 per input element, n-gram length and skip"""
    lengths = node.attributes["max_gram_length"] - node.attributes["min_gram_length"] + 1
    return node.input_size() * lengths * (node.attributes["max_skip_count"] + 1)


@op("TfIdfVectorizer", cost=_tf_idf_cost, host_only=True)
def tf_idf_vectorizer(
    xp: Namespace,
    x: Array,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints = (),
    pool_strings: Sequence[str] = (),
    weights: Floats = (),
) -> Array:
    require_choice("mode", mode, ("TF", "IDF", "TFIDF"))
    if x.ndim not in (1, 2):
        raise KernelError(f"needs an input of shape [C] or [N,C], but got {describe(x)}")
    pool = _pool_grams(pool_strings if x.dtype == STRING else pool_int64s, ngram_counts)
    if len(ngram_indexes) != len(pool) or len(weights) not in (0, len(pool)):
        raise KernelError(f"needs an index and a weight for each of its {len(pool)} n-grams")
    column_of = dict(zip(pool, ngram_indexes, strict=True))
    rows, width = np.atleast_2d(x).tolist(), max(ngram_indexes, default=-1) + 1
    xp.require_memory((len(rows), width), np.dtype(np.float32))

    y = np.zeros((len(rows), width), np.float32)
    for number, tokens in enumerate(rows):
        grams = _grams(tokens, range(min_gram_length, max_gram_length + 1), max_skip_count)
        np.add.at(y[number], [column_of[gram] for gram in grams if gram in column_of], 1)
    if mode == "IDF":
        y = np.minimum(y, 1)
    if mode != "TF" and weights:
        y[:, list(ngram_indexes)] *= np.array(weights, np.float32)
    return y.reshape(*x.shape[:-1], width)


def _pool_grams(pool: Sequence[Hashable], starts: Ints) -> list[tuple[Hashable, ...]]:
    """The pool holds every 1-gram, then every 2-gram and so on, end to end."""
    sections = enumerate(zip(starts, [*starts[1:], len(pool)], strict=True), start=1)
    return [
        tuple(pool[first : first + length])
        for length, (start, end) in sections
        for first in range(start, end, length)
    ]


def _grams(tokens: list[Hashable], lengths: range, max_skip: int) -> Iterator[tuple[Hashable, ...]]:
    for length in lengths:
        for stride in range(1, 2 if length == 1 else max_skip + 2):
            yield from zip(*[tokens[slot * stride :] for slot in range(length)], strict=False)
