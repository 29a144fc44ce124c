import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, shapes, some_axes, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

dtypes = st.sampled_from(["float32", "float64", "int32", "int64"])
reductions = st.sampled_from([None, "add", "mul", "max", "min"])
needs_mean = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs opset 29")


def places(data, size, count, distinct):
    """Indices, some negative. Without a reduction the spec allows each place only once."""
    picks = st.lists(st.integers(0, size - 1), min_size=count, max_size=count, unique=distinct)
    return ints(*[place - size * data.draw(st.booleans()) for place in data.draw(picks)])


@settings(max_examples=100)
@given(st.data(), dtypes, reductions, shapes(1, min_size=1))
def test_scatter_elements_matches_onnxruntime(data, dtype, reduction, shape):
    axis = data.draw(some_axes(len(shape), 1))[0]
    index_shape = [data.draw(st.integers(1, size)) for size in shape]
    line = places(data, shape[axis], index_shape[axis], distinct=not reduction)
    lines = np.apply_along_axis(lambda _: line, axis, np.zeros(index_shape))
    indices = np.random.default_rng(0).permuted(lines, axis=axis)
    inputs = [data.draw(tensors(shape, dtype)), indices, data.draw(tensors(index_shape, dtype))]
    opset = 18 if reduction else data.draw(st.sampled_from([9, 11, 13]))
    op_type = "ScatterElements" if opset >= 11 else "Scatter"
    assert_matches_ort(op_type, inputs, opset=opset, axis=axis, reduction=reduction)


@settings(max_examples=100)
@given(st.data(), dtypes, reductions, shapes(1, min_size=1))
def test_scatter_nd_matches_onnxruntime(data, dtype, reduction, shape):
    depth, count = data.draw(st.integers(1, len(shape))), data.draw(st.integers(0, shape[0]))
    indices = np.stack(
        [places(data, shape[axis], count, not (reduction or axis)) for axis in range(depth)], -1
    )
    if count == 1 and data.draw(st.booleans()):
        indices = indices[0]
    updates = data.draw(tensors([*indices.shape[:-1], *shape[depth:]], dtype))
    inputs = [data.draw(tensors(shape, dtype)), indices, updates]
    assert_matches_ort("ScatterND", inputs, opset=18 if reduction else 11, reduction=reduction)


def test_repeated_float16_updates_accumulate_in_float32():
    updates = np.ones(4096, np.float16)
    inputs = [np.zeros(1, np.float16), np.zeros(4096, np.int64), updates]
    assert run_node("ScatterElements", inputs, reduction="add").tolist() == [4096]


@needs_mean
@pytest.mark.parametrize(
    ("dtype", "numbers", "mean"),
    [
        (np.int8, [127, 127, 126], 126),
        (np.int64, [-(2**63), -(2**63), 1 - 2**63], -(2**63)),
        (np.uint64, [2**64 - 1] * 3, 2**64 - 1),
        (np.float64, [1.5e308] * 3, 1.5e308),
    ],
)
def test_a_mean_rounds_down_and_its_sum_does_not_overflow(dtype, numbers, mean):
    x = np.array(numbers, dtype)
    y = run_node("ScatterElements", [x[:1], ints(0, 0), x[1:]], opset=29, reduction="mean")
    assert_same(y, np.array([mean], dtype))


def test_an_empty_index_tuple_addresses_the_whole_tensor():
    inputs = [floats(1, 2), np.zeros((2, 0), np.int64), floats([10, 20], [100, 200])]
    assert_same(run_node("ScatterND", inputs, reduction="add"), floats(111, 222))


def test_bad_indices_and_updates_are_explained():
    x = floats(1, 2, 3)
    assert_refused("index 3", "ScatterND", [x, ints([3]), floats(0)])
    assert_refused("index -4", "ScatterElements", [x, ints(-4), floats(0)])
    assert_refused(r"updates of shape \[2\]", "ScatterND", [x, ints([0], [1]), floats(0)])


def test_a_cache_wraps_around_only_in_circular_mode():
    inputs = [floats([0, 0, 0]), floats([1, 2]), ints(2)]
    y = run_node("TensorScatter", inputs, opset=24, axis=1, mode="circular")
    assert_same(y, floats([2, 0, 1]))
    assert_refused("index 3", "TensorScatter", inputs, opset=24, axis=1)
