import tracemalloc

import numpy as np
import pytest

from workbench.backends.numpy.buffers import Recycler

MB = 1 << 20
BYTE = np.dtype(np.uint8)


@pytest.fixture
def traced():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0] / MB
    tracemalloc.stop()


def test_memory_is_used_again_only_after_its_last_view_is_gone():
    recycler = Recycler(limit=8 * MB, slack=2 * MB)
    first = recycler.empty((1024, 1024), BYTE)
    address, corner = first.ctypes.data, first.T[:2, :2]
    del first
    second = recycler.empty((MB,), BYTE)
    assert not np.shares_memory(second, corner)
    del corner
    assert recycler.empty((512, 2048), BYTE).ctypes.data == address


def test_a_large_array_borrows_memory_that_is_a_little_larger():
    recycler = Recycler(limit=64 * MB, slack=2 * MB)
    address = recycler.empty((5 * MB,), BYTE).ctypes.data
    assert recycler.empty((4, MB), BYTE).ctypes.data == address


def test_no_more_than_the_limit_is_kept(traced):
    recycler = Recycler(limit=8 * MB, slack=2 * MB)
    arrays = [recycler.empty((MB + index,), BYTE) for index in range(30)]
    arrays.append(recycler.empty((20 * MB,), BYTE))
    arrays.clear()
    assert 6 < traced() < 8.1


def test_idle_memory_raises_the_peak_by_the_slack_at_most(traced):
    recycler = Recycler(limit=64 * MB, slack=2 * MB)
    for index in range(30):
        busy = recycler.empty((MB + index,), BYTE)
        assert traced() < 2 + 2.1
    assert busy.flags.writeable
