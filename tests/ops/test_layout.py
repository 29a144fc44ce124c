import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, shapes, some_axes, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

dtypes = st.sampled_from(["float32", "int64", "bool", "object"])
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@settings(max_examples=40)
@given(st.data(), dtypes, shapes(1))
def test_concat_and_tile_match_onnxruntime(data, dtype, shape):
    axis = data.draw(some_axes(len(shape), 1))[0]
    other = list(shape)
    other[axis] = data.draw(st.integers(0, 3))
    parts = [data.draw(tensors(sizes, dtype)) for sizes in (shape, other)]
    assert_matches_ort("Concat", parts, axis=axis)
    assert_matches_ort("Tile", [parts[0], data.draw(tensors([len(shape)], "int64", 0, 2))])


@pytest.mark.parametrize("shape", [[], [1], [4], [2, 1, 1], [0]])
def test_expand_broadcasts_both_ways(shape):
    assert_matches_ort("Expand", [floats([1], [2], [3]), ints(*shape)])


def test_an_empty_vector_joins_a_tensor_of_any_rank():
    assert_same(run_node("Concat", [floats(), MATRIX], axis=1), MATRIX)


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [-5, -1, 0, 2])
def test_trilu_replaces_infinity_by_zero(upper, k):
    x = np.full((2, 3, 4), -np.inf, np.float32)
    assert_matches_ort("Trilu", [x, np.int64(k)], upper=upper)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_matches_onnxruntime(mode):
    x = np.arange(2 * 18 * 6, dtype=np.float32).reshape(2, 18, 2, 3)
    assert_matches_ort("DepthToSpace", [x], blocksize=3, mode=mode)


@pytest.mark.parametrize(("batch_axis", "time_axis"), [(0, 1), (1, 0)])
def test_reverse_sequence_matches_onnxruntime(batch_axis, time_axis):
    x = np.arange(18, dtype=np.float32).reshape(3, 3, 2)
    axes = {"batch_axis": batch_axis, "time_axis": time_axis}
    assert_matches_ort("ReverseSequence", [x, ints(3, 0, 2)], **axes)


@pytest.mark.parametrize(
    ("reason", "op_type", "inputs", "attributes"),
    [
        ("each axis", "Transpose", [], {"perm": [0, 0]}),
        (r"join float32\[2,3\] and float32\[3,2\]", "Concat", [MATRIX.T], {"axis": 0}),
        ("one element type", "Concat", [MATRIX.astype(np.float64)], {"axis": 0}),
        (r"expand float32\[2,3\] to \[-1, 3\]", "Expand", [ints(-1, 3)], {}),
        ("needs 24.00 TiB", "Expand", [ints(2**40, 1, 1)], {}),
        ("a count of 0 or more for each axis", "Tile", [ints(2)], {}),
        ("needs 24.00 TiB", "Tile", [ints(2**20, 2**20)], {}),
        ("rank 4", "DepthToSpace", [], {"blocksize": 2}),
        ("lengths from 0 to 2", "ReverseSequence", [ints(1, 3, 1)], {}),
    ],
)
def test_bad_arguments_are_explained(reason, op_type, inputs, attributes):
    assert_refused(reason, op_type, [MATRIX, *inputs], **attributes)
