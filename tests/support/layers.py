"""Inputs and strategies that the tests of neural-network layers share."""

import numpy as np
import onnx
import pytest
from hypothesis import strategies as st

seeds = st.integers(0, 2**16)
flags = st.integers(0, 1)
auto_pads = st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])


def int_lists(low, high, count):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


def noise(*shape, dtype=np.float32, seed=0):
    """Normal floats, or integers from a type's whole range. Each shape has its own values."""
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def tolerance(dtype):
    return {"rtol": 2e-3, "atol": 2e-3} if dtype == np.float16 else {"rtol": 1e-4, "atol": 2e-5}


def needs_opset(version):
    newest = onnx.defs.onnx_opset_version()
    return pytest.mark.skipif(
        newest < version, reason=f"The installed onnx ends at opset {newest}."
    )
