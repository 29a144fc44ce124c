import numpy as np
import pytest

from tests.support.operands import assert_refused, ints
from tests.support.oracle import assert_matches_ort, run_node

X = np.arange(6, dtype=np.float32).reshape(1, 2, 1, 3)


@pytest.mark.parametrize("start", [-9, -1, 0, 2, 9])
@pytest.mark.parametrize("end", [None, -9, -1, 1, 9])
def test_shape_clamps_its_start_and_end(start, end):
    assert_matches_ort("Shape", [X], start=start, end=end)


@pytest.mark.parametrize("axis", range(-3, 4))
def test_flatten_takes_every_axis_of_an_empty_tensor(axis):
    assert_matches_ort("Flatten", [np.zeros((2, 0, 3), np.float32)], axis=axis)


@pytest.mark.parametrize("op_type", ["Squeeze", "Unsqueeze"])
def test_axes_may_be_unsorted_negative_an_attribute_or_an_input(op_type):
    assert_matches_ort(op_type, [X], opset=11, axes=[-2, 0])
    assert_matches_ort(op_type, [X, ints(-2, 0)], opset=13)


def test_squeeze_drops_every_axis_of_size_1_only_when_none_are_given():
    assert run_node("Squeeze", [X]).shape == (2, 3)
    assert run_node("Squeeze", [X, ints()]).shape == X.shape


@pytest.mark.parametrize("shape", [[0, 0, -1], [-1], [3, 0]])
def test_reshape_copies_zeros_and_infers_minus_one(shape):
    assert_matches_ort("Reshape", [X, ints(*shape)])


def test_reshape_makes_scalars_and_infers_an_empty_axis():
    assert_matches_ort("Reshape", [ints([7]), ints()])
    assert_matches_ort("Reshape", [np.zeros((0, 4), np.float32), ints(-1, 2)])


def test_no_size_can_be_inferred_beside_an_empty_axis():
    assert_refused("ambiguous", "Reshape", [np.zeros((0, 3, 4), np.float32), ints(0, -1)])


@pytest.mark.parametrize(
    ("reason", "shape"),
    [
        (r"reshape float32\[1,2,1,3\] to \[4, -1\]: its 6 elements do not fit", [4, -1]),
        ("ambiguous", [-1, -1]),
        ("below -1", [-2, 3]),
        ("a 0 copies a size", [1, 1, 1, 6, 0]),
    ],
)
def test_a_bad_shape_is_explained(reason, shape):
    assert_refused(reason, "Reshape", [X, ints(*shape)])


def test_squeeze_refuses_a_longer_axis():
    assert_refused("whose size is not 1", "Squeeze", [X, ints(1)])
