import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, shapes, some_axes, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

dtypes = st.sampled_from(["float32", "float16", "int64", "bool", "object"])
index_types = st.sampled_from(["int32", "int64"])


@settings(max_examples=80)
@given(st.data(), st.sampled_from([7, 11, 13]), dtypes, shapes(1, min_size=1), shapes(0, 2))
def test_gather_matches_onnxruntime(data, opset, dtype, shape, index_shape):
    axis = data.draw(some_axes(len(shape), 1))[0]
    indices = tensors(index_shape, data.draw(index_types), -shape[axis], shape[axis] - 1)
    inputs = [data.draw(tensors(shape, dtype)), data.draw(indices)]
    assert_matches_ort("Gather", inputs, opset=opset, axis=axis)


@settings(max_examples=80)
@given(st.data(), dtypes, index_types, shapes(1, min_size=1))
def test_gather_elements_matches_onnxruntime_with_smaller_indices(data, dtype, index_type, shape):
    axis = data.draw(some_axes(len(shape), 1))[0]
    index_shape = [data.draw(st.integers(1, size)) for size in shape]
    index_shape[axis] = data.draw(st.integers(0, 6))
    indices = data.draw(tensors(index_shape, index_type, -shape[axis], shape[axis] - 1))
    assert_matches_ort("GatherElements", [data.draw(tensors(shape, dtype)), indices], axis=axis)


@settings(max_examples=80)
@given(st.data(), dtypes, shapes(1, min_size=1), shapes(0, 2))
def test_gather_nd_matches_onnxruntime(data, dtype, shape, picks):
    batch_dims = data.draw(st.integers(0, len(shape) - 1))
    indexed = shape[batch_dims : data.draw(st.integers(batch_dims + 1, len(shape)))]
    columns = [data.draw(tensors(shape[:batch_dims] + picks, "int64", -n, n - 1)) for n in indexed]
    inputs = [data.draw(tensors(shape, dtype)), np.stack(columns, axis=-1)]
    assert_matches_ort("GatherND", inputs, opset=12, batch_dims=batch_dims)


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize("op_type", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_is_named(op_type, index):
    reason = f"index {index}, which is out of range for axis 0 of size 3"
    assert_refused(reason, op_type, [floats(1, 2, 3), ints(index)])


def test_gather_of_no_indices_from_an_empty_table():
    y = run_node("Gather", [np.zeros((0, 3), np.float32), ints()])
    assert_same(y, np.zeros((0, 3), np.float32))


def test_gather_refuses_a_mask_and_a_result_beyond_memory():
    assert_refused("needs integer indices", "Gather", [floats(1, 2), np.array([True, False])])
    table, indices = np.zeros((1, 2**20), np.float32), np.zeros(2**20, np.int64)
    assert_refused("needs 4.00 TiB", "Gather", [table, indices])


def test_compress_takes_a_short_condition_but_no_element_beyond_the_end():
    x = np.arange(6).reshape(2, 3)
    assert_matches_ort("Compress", [x, np.array([False, True])], axis=-1)
    assert_matches_ort("Compress", [x, np.array([False])])
    assert_refused("index 2", "Compress", [x, np.ones(3, bool)], axis=0)


def test_non_zero_counts_nan_and_gives_a_scalar_no_coordinates():
    assert_same(run_node("NonZero", [floats([0, np.nan], [-0.0, 2])]), ints([0, 1], [1, 1]))
    # The spec says (0, N) for a scalar, where ONNX Runtime gives (1, N).
    assert run_node("NonZero", [np.float32(3)]).shape == (0, 1)


@pytest.mark.parametrize(("opset", "negative"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_one_hot_counts_from_the_back_only_from_opset_11(opset, negative):
    y = run_node("OneHot", [floats(1.9, -1, 3, -4), floats(3), ints(0, 1)], opset=opset)
    assert y.tolist() == [[0, 1, 0], negative, [0, 0, 0], [0, 0, 0]]


def test_one_hot_beyond_memory_is_an_error():
    assert_refused("needs 4.00 TiB", "OneHot", [ints(0), np.int64(2**40), floats(0, 1)])
