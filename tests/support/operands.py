"""Inputs for one-node tests: Hypothesis picks the shapes and a seed, NumPy the elements."""

import numpy as np
import pytest
from hypothesis import strategies as st

import workbench as wb
from tests.support.oracle import run_node


def shapes(min_rank=0, max_rank=4, min_size=0, max_size=4):
    return st.lists(st.integers(min_size, max_size), min_size=min_rank, max_size=max_rank)


@st.composite
def tensors(draw, shape, dtype="float32", low=-9, high=9):
    """Elements from [low, high]; from 0 up where the type has no sign."""
    rng, dtype = np.random.default_rng(draw(st.integers(0, 2**16))), np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.uniform(low, high, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    whole = np.asarray(rng.integers(max(low, 0) if dtype.kind == "u" else low, high + 1, shape))
    return whole.astype(str).astype(object) if dtype.kind == "O" else whole.astype(dtype)


@st.composite
def some_axes(draw, rank, min_size=0, negative=True):
    """Distinct axes in any order, some of them counted from the back."""
    axes = draw(st.permutations(range(rank)))[: draw(st.integers(min_size, rank))]
    return [axis - rank * (negative and draw(st.booleans())) for axis in axes]


def ints(*values):
    return np.array(values, np.int64)


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


def strings(*values):
    return np.array(values, object)


def assert_refused(reason, op_type, inputs, **settings):
    """The node fails with an error that names it and matches the pattern `reason`."""
    with pytest.raises(wb.WorkbenchError, match=f"{op_type} 'node'.*{reason}"):
        run_node(op_type, inputs, **settings)
