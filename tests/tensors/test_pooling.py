import math

import numpy as np
import pytest

from workbench.tensors import PooledError


def feed(expected, actual):
    steady = np.float32([100])
    return PooledError.of(
        {"steady": steady, "y": np.float32(expected)}, {"steady": steady, "y": np.float32(actual)}
    )


def test_norms_are_pooled_over_the_feeds_and_not_over_the_outputs():
    total = PooledError().merged(feed([3], [4])).merged(feed([4, 0], [4, 0]))
    assert (total.error, total.worst, total.feeds) == (pytest.approx(1 / 5), "y", 2)


def test_one_broken_feed_is_not_averaged_away():
    assert feed([3], [3]).merged(feed([1], [np.nan])).error == math.inf
