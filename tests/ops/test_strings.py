import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, strings, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

TEXTS = strings(
    *("", "abc", "ABC", "a.c", "éa", "É", "123", "٣", "a b", "a\n", "\v", "[", "]", "a&b", "-", "^")
)


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"\d+", r"\D+", r"\w+", r"[\W\d]+", r"\S+", r"[^\s]+", r".*\ba", r"a.*\z", r"a.?"),
        *("[[:alpha:]]+", "[[:^alpha:]]+", "[[:punct:][:digit:]]+", "[]^[]", "[^]]", "[a&&b]+"),
        *(r"\pL+", r"\p{Lu}+", r"\P{L}+", r"[\p{^L}a]+", r"\x{e9}a", r"\Qa.c\E", r"a\.c"),
        *("(?i)é", "(?i:a)BC", "(?P<name>a)bc", "(?<name>a)bc", "abc|123"),
    ],
)
def test_patterns_mean_what_they_do_in_re2(pattern):
    assert_matches_ort("RegexFullMatch", [TEXTS], pattern=pattern)


@pytest.mark.parametrize("pattern", ["(", r"\p{Greek}", "[[:nope:]]"])
def test_a_pattern_that_cannot_be_used_is_named(pattern):
    assert_refused("cannot use the pattern", "RegexFullMatch", [TEXTS], pattern=pattern)


@pytest.mark.parametrize("maxsplit", [None, 0, 1])
@pytest.mark.parametrize("delimiter", [None, " ", "--"])
def test_string_split_matches_onnxruntime(delimiter, maxsplit):
    x = strings(["a b  c", ""], ["--a--", " a b "])
    assert_matches_ort("StringSplit", [x], outputs=2, delimiter=delimiter, maxsplit=maxsplit)


def test_string_concat_broadcasts_and_takes_scalars():
    a = np.array("a", object)
    assert_matches_ort("StringConcat", [strings(["x"], ["y"]), strings("1", "2")])
    assert_same(run_node("StringConcat", [a, a]), np.array("aa", object))


def test_the_normalizer_needs_no_installed_locale():
    attributes = {"case_change_action": "UPPER", "stopwords": ["ÜBER"], "locale": "xx_YY"}
    y = run_node("StringNormalizer", [strings(["über", "école"])], **attributes)
    assert_same(y, strings(["ÉCOLE"]))


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["TF", "IDF", "TFIDF"]), st.sampled_from([(9,), (2, 9), (1,)]))
def test_tf_idf_matches_onnxruntime(data, mode, shape):
    shortest = data.draw(st.integers(1, 3))
    assert_matches_ort(
        "TfIdfVectorizer",
        [data.draw(tensors(shape, "int64", 0, 2))],
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=data.draw(st.integers(shortest, 3)),
        max_skip_count=data.draw(st.integers(0, 3)),
        pool_int64s=[0, 2, 0, 1, 2, 2, 1, 0, 2],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[0, 1, 2, 3, 4],
        weights=[0.5, 1.5, 2.5, 3.5, 4.5],
    )


def test_tf_idf_weights_follow_the_pool_rather_than_the_output():
    # The spec gives the i-th weight to the i-th n-gram; ONNX Runtime, to the i-th column.
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool = {"pool_int64s": [5, 6], "ngram_counts": [0], "ngram_indexes": [1, 0]}
    y = run_node("TfIdfVectorizer", [ints(5)], mode="IDF", weights=[2.0, 3.0], **lengths, **pool)
    assert_same(y, floats(0, 2))
