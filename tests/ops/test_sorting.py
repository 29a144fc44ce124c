import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, shapes, some_axes, strings, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node


@settings(max_examples=80)
@given(st.data(), st.sampled_from(["float32", "int64"]), shapes(1, 3, 1), st.integers(0, 1))
def test_top_k_matches_onnxruntime_with_ties(data, dtype, shape, largest):
    axis = data.draw(some_axes(len(shape), 1))[0]
    shape[axis] = data.draw(st.sampled_from([5, 200]))
    x = data.draw(tensors(shape, "int64", -30, 30)).astype(dtype)
    k = ints(data.draw(st.integers(0, 5)))
    assert_matches_ort("TopK", [x, k], opset=11, outputs=2, axis=axis, largest=largest)


def test_top_k_reads_k_from_an_attribute_before_opset_10():
    assert_matches_ort("TopK", [floats(1, 3, 2)], opset=9, outputs=2, k=2)


def test_top_k_orders_the_ends_of_integer_types():
    for x in (np.array([0, 2**64 - 1, 1], np.uint64), ints(-(2**63), 2**63 - 1, 0)):
        assert run_node("TopK", [x, ints(3)], outputs=2)[1].tolist() == [1, 2, 0]


def test_top_k_puts_nan_first():
    x = np.arange(100, dtype=np.float32)
    x[7] = np.nan
    assert run_node("TopK", [x, ints(2)], outputs=2)[1].tolist() == [7, 99]


def test_top_k_refuses_more_than_there_are():
    assert_refused("cannot take 3 elements", "TopK", [floats(1, 2), ints(3)], outputs=2)


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["float32", "int64", "object"]), shapes(1, 3, 1), st.booleans())
def test_unique_matches_onnxruntime(data, dtype, shape, ascending):
    x = data.draw(tensors(shape, "object", 0, 1)).astype(dtype)
    axis = data.draw(st.sampled_from([None, *range(-x.ndim, x.ndim)]))
    assert_matches_ort("Unique", [x], opset=11, outputs=4, axis=axis, sorted=int(ascending))


def test_unique_of_nothing_is_empty():
    values, *others = run_node("Unique", [strings()], outputs=4)
    assert_same(values, strings())
    for other in others:
        assert_same(other, ints())
