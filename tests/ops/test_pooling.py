import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layers import auto_pads, flags, int_lists, noise, tolerance
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node


@st.composite
def pools(draw, opsets, dilations_since, ceil_since):
    """An input shape, and settings that the drawn opset has."""
    rank, opset = draw(st.integers(1, 3)), draw(st.sampled_from(opsets))
    kernel, strides, auto_pad = (
        draw(int_lists(1, 4, rank)),
        draw(int_lists(1, 3, rank)),
        draw(auto_pads),
    )
    settings = {"opset": opset, "kernel_shape": kernel, "strides": strides, "auto_pad": auto_pad}
    if auto_pad.startswith("SAME"):
        # ONNX Runtime ignores dilations here, and shifts where a stride exceeds the kernel.
        settings["strides"] = list(map(min, strides, kernel))
    elif opset >= dilations_since:
        settings["dilations"] = draw(int_lists(1, 2, rank))
    if auto_pad == "NOTSET":
        settings["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    if opset >= ceil_since:
        settings["ceil_mode"] = draw(flags)
    sizes = [2 * size - 1 + draw(st.integers(0, 5)) for size in kernel]
    return (*draw(int_lists(1, 2, 2)), *sizes), settings


@given(pools([7, 8, 10, 12, 22], 10, 10), st.sampled_from(["f2", "f4", "f8", "i1", "u1"]), flags)
def test_max_pool_and_its_indices_match_onnxruntime(pool, dtype, storage_order):
    shape, settings = pool
    x = noise(*shape, dtype=dtype if settings["opset"] >= 12 else "f4")
    if settings["opset"] >= 8:
        # ONNX Runtime finds no index in a window that holds only the lowest integer.
        x = x | 1 if x.dtype.kind in "iu" else x
        settings = settings | {"outputs": 2, "storage_order": storage_order}
    assert_matches_ort("MaxPool", [x], **settings)


@given(pools([7, 10, 11, 19, 22], 19, 10), st.sampled_from([np.float32, np.float16]), flags)
def test_average_pool_matches_onnxruntime(pool, dtype, count_include_pad):
    shape, settings = pool
    if settings.get("ceil_mode") and 2 in settings.get("dilations", ()):
        count_include_pad = 0  # ONNX's conformance case decides this one, against ONNX Runtime.
    settings = settings | tolerance(dtype) | {"count_include_pad": count_include_pad}
    assert_matches_ort("AveragePool", [noise(*shape, dtype=dtype)], **settings)


@given(pools([7, 11, 18, 22], 18, 18), st.integers(1, 3))
def test_lp_pool_matches_onnxruntime(pool, p):
    shape, settings = pool
    assert_matches_ort("LpPool", [noise(*shape)], p=p, **settings)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_long_windows_match_onnxruntime(op_type):
    settings = {"kernel_shape": [40, 2], "strides": [7, 1], "pads": [3, 0, 5, 1], "ceil_mode": 1}
    assert_matches_ort(op_type, [noise(2, 2, 90, 4)], **settings)


@pytest.mark.parametrize("op_type", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (1, 2, 3, 4, 5)])
def test_global_pools_match_onnxruntime(op_type, shape):
    assert_matches_ort(op_type, [noise(*shape)])


def test_same_padding_allows_for_dilation():
    x = np.float32([[[1, 5, 2, 4, 3]]])
    y = run_node("MaxPool", [x], kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER")
    assert_same(y, np.float32([[[5, 2, 5, 3, 4]]]))


def test_max_pool_passes_a_nan_on_and_points_at_it():
    x = np.float32([[[np.nan, 1, 2, np.nan, 3, 4]]])
    y, indices = run_node("MaxPool", [x], kernel_shape=[2], strides=[2], outputs=2)
    assert_same(y, np.float32([[[np.nan, np.nan, 4]]]))
    assert_same(indices, np.array([[[0, 3, 5]]]))


@pytest.mark.parametrize("lowest", [np.float32(-np.inf), np.uint8(0), np.int8(-128)])
def test_max_pool_never_points_at_padding(lowest):
    x = np.full((1, 1, 2), lowest)
    y, indices = run_node("MaxPool", [x], kernel_shape=[2], pads=[1, 1], outputs=2)
    assert_same(y, np.full((1, 1, 3), lowest))
    assert_same(indices, np.array([[[0, 0, 1]]]))


def test_a_float16_average_survives_a_sum_beyond_float16():
    x = np.full((1, 1, 8, 8), 60000, np.float16)
    assert_same(run_node("AveragePool", [x], kernel_shape=[8, 8]), x[..., :1, :1])
    assert_same(run_node("GlobalAveragePool", [x]), x[..., :1, :1])


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_an_empty_batch_flows_through(op_type):
    y = run_node(op_type, [noise(0, 2, 5)], kernel_shape=[2], pads=[1, 0])
    assert_same(y, noise(0, 2, 5))


def test_unpooling_puts_each_maximum_back():
    x = noise(2, 3, 5, 4)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    maxima, indices = run_node("MaxPool", [x], outputs=2, **window)
    y = run_node("MaxUnpool", [maxima, indices, np.array(x.shape)], **window)
    assert_same(y, np.where(np.isin(x, maxima), x, 0))


def test_unpooling_names_an_index_out_of_range():
    inputs = [noise(1, 1, 1), np.array([[[2]]])]
    assert_refused("index 2, which is out of range", "MaxUnpool", inputs, kernel_shape=[2])


def test_a_missing_batch_axis_is_explained():
    assert_refused("needs an input of rank 4", "MaxPool", [noise(3, 8, 8)], kernel_shape=[2, 2])
