import math

import ml_dtypes
import numpy as np
import pytest

from workbench.tensors.difference import distance, magnitude, measure, subtract

LOWEST = np.finfo(np.float32).min


def floats(*items, dtype=np.float32):
    return np.array(items, dtype)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_figures_follow_their_formulas_at_any_scale(scale):
    rng = np.random.default_rng(0)
    a = np.abs(rng.standard_normal((3, 200, 100))).transpose(2, 0, 1)  # several strided pieces
    b = a + rng.standard_normal(a.shape) / 10
    found = measure(a * scale, b * scale)
    assert found.error == pytest.approx(np.linalg.norm(b - a) / np.linalg.norm(a))
    assert found.max_absolute / scale == pytest.approx(np.abs(b - a).max())
    assert found.max_relative == pytest.approx(np.abs((b - a) / a).max())
    assert found.cosine == pytest.approx((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))
    assert found.snr_db == pytest.approx(10 * np.log10((a**2).sum() / ((b - a) ** 2).sum()))
    assert magnitude(a * scale) / scale == pytest.approx(np.sqrt((a**2).mean()))


def test_merging_is_measuring_the_concatenation():
    a, b = np.random.default_rng(0).standard_normal((2, 10))
    merged = measure(a[:3], b[:3]).merged(measure(a[3:], b[3:]))
    assert merged[:5] == pytest.approx(measure(a, b)[:5])


def test_equal_values_have_no_error_even_when_zero_or_empty():
    for same in (floats(1, 2), floats(0, 0), floats(), np.array(True), [], None):
        found = measure(same, same)
        assert (found.error, found.cosine, found.snr_db) == (0, 1, math.inf)


def test_expected_zeros_do_not_make_errors_infinite():
    assert measure(floats(0, 2), floats(1, 3)).max_relative == 0.5
    assert measure(floats(0, 0), floats(0, 5)).error == 1


def test_nans_and_infinities_count_only_where_the_sides_differ():
    nan, inf = math.nan, math.inf
    found = measure(floats(nan, nan, inf, inf, 1, 1, 4), floats(nan, 1, inf, -inf, inf, nan, 5))
    assert (found.shared_nans, found.nans, found.infs) == (1, 2, 2)
    assert (found.max_absolute, found.error) == (1, inf)
    assert measure(floats(nan, inf, 4), floats(nan, inf, 5)).error == 0.25


@pytest.mark.parametrize(
    "other", [floats(LOWEST, 5), *(floats(m, 5, dtype=np.float16) for m in (-65504, -math.inf))]
)
def test_a_shared_mask_does_not_drown_the_error(other):
    assert measure(floats(LOWEST, 4), other).error == 0.25
    assert subtract(other, floats(LOWEST, 4)).tolist() == [0, 1]
    assert magnitude(floats(LOWEST, 4)) == 4


def test_a_mask_on_one_side_or_an_overflow_is_an_error():
    assert measure(floats(LOWEST, 4), floats(0, 4)).error == pytest.approx(1)
    assert measure(floats(-7e4), floats(-math.inf, dtype=np.float16)).infs == 1
    assert measure(floats(-1e12), floats(-2e12)).error == pytest.approx(1)


@pytest.mark.parametrize(
    ("expected", "actual", "error"),
    [
        (np.array([2**62]), np.array([2**62 + 1]), 2.0**-62),
        (np.array([200], np.uint8), np.array([100], np.uint8), 0.5),
        (np.array([True, True]), np.array([True, False]), 0.5**0.5),
        (np.array([3 + 4j]), np.array([3 - 4j]), 1.6),
        (np.array([2], ml_dtypes.bfloat16), floats(3), 0.5),
        (np.array([2], ml_dtypes.int4), np.array([-2], ml_dtypes.int4), 2),
        ([floats(3), floats(4)], [floats(3), floats(5)], 0.2),
        ([{"a": 3.0, "b": 4.0}], [{"b": 5.0, "a": 3.0}], 0.2),
    ],
)
def test_every_kind_of_value_is_measured(expected, actual, error):
    assert measure(expected, actual).error == pytest.approx(error, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("expected", "actual", "reason"),
    [
        (floats(1, 1), floats(1), "float32[2] against float32[1]"),
        ([floats(1)], [], "1 elements against 0"),
        (floats(1), None, "float32[1] against nothing"),
        (np.array(["a", "b"], object), np.array(["a", "c"], object), "1 of 2 strings differ"),
        ({"a": 1.0}, {"b": 1.0}, "the maps have different keys"),
    ],
)
def test_what_cannot_be_subtracted_is_named(expected, actual, reason):
    assert measure(expected, actual).mismatch == reason
    assert subtract(actual, expected) is None


def test_distance_passes_over_what_is_not_finite():
    assert distance(floats(0, 0), floats(3, 4)) == 5
    assert distance(floats(0, math.inf), floats(3, math.inf)) == 3
