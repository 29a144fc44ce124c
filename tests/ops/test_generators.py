import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from tests.support.operands import assert_refused, floats, ints, strings
from tests.support.oracle import assert_matches_ort, assert_same, run_node


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value_float", np.array(0, np.float32)),
        ("value_floats", floats(1.5, 2)),
        ("value_int", np.array(0, np.int64)),
        ("value_ints", ints(2**62 + 1)),
        ("value_string", np.array("é", object)),
        ("value_strings", strings("a", "")),
    ],
)
def test_constant_takes_every_form(attribute, expected):
    assert_same(run_node("Constant", [], **{attribute: expected.tolist()}), expected)


def test_a_sparse_constant_is_dense_at_run_time():
    values, indices = numpy_helper.from_array(floats(5, 7)), numpy_helper.from_array(ints(1, 2))
    sparse = helper.make_sparse_tensor(values, indices, [2, 2])
    assert_same(run_node("Constant", [], sparse_value=sparse), floats([0, 5], [7, 0]))


@pytest.mark.parametrize("shape", [[], [0, 2], [2, 3]])
@pytest.mark.parametrize("fill", [None, ints(2**62 + 1), np.array([True])])
def test_constant_of_shape_matches_onnxruntime(shape, fill):
    value = None if fill is None else numpy_helper.from_array(fill)
    assert_matches_ort("ConstantOfShape", [ints(*shape)], value=value)


@settings(max_examples=150)
@given(
    st.sampled_from([np.float32, np.float64, np.int16, np.int64]),
    *[st.integers(-20, 20)] * 2,
    st.integers(-7, 7).filter(bool),
)
def test_range_matches_onnxruntime(dtype, start, limit, delta):
    scale = 0.1 if np.dtype(dtype).kind == "f" else 1  # Tenths put the count on a knife's edge.
    assert_matches_ort("Range", [dtype(number * scale) for number in (start, limit, delta)])


def test_range_is_exact_beyond_float64():
    y = run_node("Range", [np.int64(number) for number in (2**62, 2**62 + 3, 2)])
    assert_same(y, ints(2**62, 2**62 + 2))


@pytest.mark.parametrize("k", [-4, -1, 0, 2])
def test_eye_like_matches_onnxruntime(k):
    assert_matches_ort("EyeLike", [np.ones((3, 4), np.float32)], k=k, dtype=TensorProto.INT32)


@pytest.mark.parametrize(
    ("reason", "op_type", "inputs"),
    [
        ("exactly one value attribute", "Constant", []),
        ("negative size", "ConstantOfShape", [ints(2, -1)]),
        ("needs 4.00 TiB", "ConstantOfShape", [ints(2**20, 2**20)]),
        ("needs 8.00 TiB", "Range", list(ints(0, 2**40, 1))),
        ("steps of 0", "Range", list(ints(0, 1, 0))),
        ("from 0.0 to inf", "Range", list(floats(0, np.inf, 1))),
    ],
)
def test_bad_arguments_are_explained(reason, op_type, inputs):
    assert_refused(reason, op_type, inputs)
