import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from workbench.tensors.statistics import histogram, pieces, summarize


def test_moments_of_a_large_strided_array_match_numpy():
    x = (np.random.default_rng(0).standard_normal((700, 3, 400)) + 1e6).transpose(2, 0, 1)
    found = summarize(x)
    assert (found.min, found.max) == (x.min(), x.max())
    assert (found.mean, found.std) == pytest.approx((x.mean(), x.std()), rel=1e-9)
    assert histogram(x, bins=10).counts == tuple(np.histogram(x, 10)[0])


@pytest.mark.parametrize(
    "dtype", [np.float16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.complex64]
)
def test_nans_and_infinities_are_counted_apart(dtype):
    x = np.array([np.nan, np.inf, -np.inf, 0, 1, 2]).astype(dtype)
    found = summarize(x)
    assert (found.nans, found.infs, found.zeros) == (1, 2, 1)
    assert (found.min, found.max, found.mean) == (0, 2, 1)
    assert histogram(x, bins=2) == ((0, 1, 2), (1, 2))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, ml_dtypes.int4])
def test_few_integers_get_a_bin_each(dtype):
    assert histogram(np.array([0, 1, 1]).astype(dtype)) == ((-0.5, 0.5, 1.5), (1, 2))


def test_extreme_values_neither_overflow_nor_round():
    huge = np.finfo(np.float64).max
    found = summarize(np.array([-huge, huge]))
    assert (found.mean, found.std) == (0, pytest.approx(huge))
    assert histogram(np.array([-huge, huge]), bins=2) == ((-huge, 0, huge), (1, 1))
    integers = np.array([2**63 - 2, 2**63 - 1])
    assert summarize(integers).min == 2**63 - 2
    assert sum(histogram(integers).counts) == 2


@pytest.mark.parametrize("x", [np.zeros((0, 3)), np.array(["a"], object), np.array(np.nan)])
def test_an_array_without_finite_numbers_has_no_range(x):
    assert (summarize(x).min, summarize(x).size) == (None, x.size)
    assert histogram(x) == ((), ())


def test_pieces_cover_an_array_in_order():
    x = np.arange(2 * 5 * 3).reshape(2, 5, 3)
    cut = list(pieces(x, limit=7))
    assert max(piece.size for piece in cut) <= 7
    assert np.concatenate([piece.ravel() for piece in cut]).tolist() == list(range(30))


def test_a_broadcast_array_is_never_made_whole():
    x = np.broadcast_to(np.arange(1000, dtype=np.float32), (8000, 1000))
    tracemalloc.start()
    mean = summarize(x).mean
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert mean == pytest.approx(499.5)
    assert peak < x.nbytes / 3
