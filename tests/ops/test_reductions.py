import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, shapes, some_axes, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

ON_INTEGERS = ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare"]
REDUCTIONS = [*ON_INTEGERS, "Prod", "LogSum", "LogSumExp"]
flags = st.integers(0, 1)


@settings(max_examples=250)
@given(st.data(), st.sampled_from(REDUCTIONS), st.sampled_from([7, 11, 13, 18]), shapes(min_size=1))
def test_reductions_match_onnxruntime(data, name, opset, shape):
    dtypes = ["float32", "int32"] if name in ON_INTEGERS else ["float32"]
    low, high = {"LogSum": (1, 9), "Prod": (-2, 2)}.get(name, (-9, 9))
    inputs = [data.draw(tensors(shape, data.draw(st.sampled_from(dtypes)), low, high))]
    axes = data.draw(some_axes(len(shape), negative=opset >= 11))
    attributes = {"keepdims": data.draw(flags)}
    if opset >= (13 if name == "Sum" else 18):
        inputs.append(data.draw(st.sampled_from([ints(*axes), None])))
        attributes["noop_with_empty_axes"] = data.draw(flags)
    elif axes:
        attributes["axes"] = axes
    assert_matches_ort(f"Reduce{name}", inputs, opset=opset, atol=1e-4, **attributes)


@pytest.mark.parametrize(
    ("name", "dtype", "identity"),
    [
        ("Sum", np.float16, 0),
        ("Prod", np.int32, 1),
        ("L2", np.float32, 0),
        ("Max", np.float32, -np.inf),
        ("Max", np.int8, -128),
        ("Max", np.bool_, False),
        ("Min", ml_dtypes.bfloat16, np.inf),
        ("Min", np.uint64, 2**64 - 1),
        ("LogSum", np.float32, -np.inf),
        ("LogSumExp", np.float64, -np.inf),
    ],
)
def test_reducing_no_elements_gives_the_identity(name, dtype, identity):
    x = np.zeros((2, 0), dtype)
    assert_same(run_node(f"Reduce{name}", [x, ints(1)]), np.full((2, 1), identity, dtype))
    assert_same(run_node(f"Reduce{name}", [x, ints(0)], keepdims=0), np.zeros(0, dtype))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_nan_spoils_only_its_own_row(name):
    y = run_node(f"Reduce{name}", [floats([1, np.nan, 2], [1, 2, 3]), ints(1)], keepdims=0)
    assert np.isnan(y).tolist() == [True, False]


def test_log_sum_exp_takes_huge_and_infinite_inputs():
    x = floats([1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 3])
    y = run_node("ReduceLogSumExp", [x, ints(1)], keepdims=0)
    assert_same(y, floats(1000 + math.log(2), -np.inf, np.inf, 3))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_accumulate_in_float32(dtype):
    ones = np.ones((4096, 2), dtype)  # Their own sums stop growing at 2048 and at 256.
    assert run_node("ReduceSum", [ones, ints(0)]).astype(float).tolist() == [[4096, 4096]]
    assert float(run_node("CumSum", [ones, np.int64(0)])[-1, 0]) == 4096
    assert float(run_node("ReduceL2", [np.full(4, 256, dtype)], keepdims=0)) == 512


def test_a_long_sum_down_the_columns_keeps_its_digits():
    y = run_node("ReduceMean", [np.full((500_000, 2), 0.1, np.float32), ints(0)])
    assert_same(y, floats([0.1, 0.1]), rtol=1e-6, atol=0)


def test_integer_reductions_are_exact():
    assert_same(run_node("ReduceSum", [ints(2**60, 1)]), ints(2**60 + 1))
    assert_same(run_node("ReduceMean", [ints(-(2**60), -3)]), ints(-(2**59) - 1))
    largest = np.full(3, 2**31 - 1, np.int32)
    assert_same(run_node("ReduceMean", [largest]), largest[:1])


@settings(max_examples=50)
@given(st.data(), st.sampled_from(["ArgMax", "ArgMin"]), shapes(1, min_size=1), flags, flags)
def test_positions_of_extremes_match_onnxruntime_with_ties(data, op_type, shape, keepdims, last):
    x = data.draw(tensors(shape, "int32", 0, 2))
    axis = data.draw(some_axes(len(shape), 1))[0]
    assert_matches_ort(op_type, [x], axis=axis, keepdims=keepdims, select_last_index=last)


@settings(max_examples=50)
@given(st.data(), st.sampled_from(["float32", "int32", "int64"]), shapes(1), flags, flags)
def test_cumulative_sum_matches_onnxruntime(data, dtype, shape, exclusive, reverse):
    inputs = [data.draw(tensors(shape, dtype)), np.int32(data.draw(some_axes(len(shape), 1))[0])]
    assert_matches_ort("CumSum", inputs, exclusive=exclusive, reverse=reverse)


def test_exclusive_running_totals_take_zero_and_infinity():
    axis = np.int64(0)
    assert_same(run_node("CumSum", [floats(1, np.inf), axis], exclusive=1), floats(0, 1))
    y = run_node("CumProd", [ints(2, 0, 5), axis], exclusive=1, opset=26)
    assert_same(y, ints(1, 2, 0))


def test_bad_axes_are_named():
    assert_refused("axis 2, which is out of range", "ReduceSum", [floats([1]), ints(2)])
    assert_refused("nothing to choose from", "ArgMax", [floats()])
