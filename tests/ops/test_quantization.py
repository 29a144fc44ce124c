import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layers import flags, int_lists, noise, seeds
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node

bytes_ = st.sampled_from([np.uint8, np.int8])


def scales(*shape, seed=0):
    """Powers of two, so that ties are common and no runtime's rounding error decides them."""
    return np.asarray(2.0 ** np.random.default_rng(seed).integers(-6, 1, shape), np.float32)


@st.composite
def granularities(draw):
    """The shapes of a tensor and of its scale, a quantized type, and the settings to match."""
    opset = draw(st.sampled_from([10, 13, 19, 21, 23]))
    shape = draw(st.lists(st.integers(2, 5), max_size=4))
    dtype = draw(st.sampled_from(["u1", "i1", "u2", "i2"][: 4 if opset >= 21 else 2]))
    if opset == 10 or not shape or draw(flags):
        return shape, [], dtype, {"opset": opset}
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    if opset < 21 or draw(flags):
        return shape, [shape[axis]], dtype, {"opset": opset, "axis": axis}
    block, blocks = draw(st.integers(1, shape[axis] - 1)), list(shape)
    blocks[axis] = -(-shape[axis] // block)
    return shape, blocks, dtype, {"opset": opset, "axis": axis, "block_size": block}


@given(granularities(), flags, seeds)
def test_quantizing_and_dequantizing_match_onnxruntime(granularity, shifted, seed):
    shape, scale_shape, dtype, settings = granularity
    parameters = [scales(*scale_shape, seed=seed), noise(*scale_shape, dtype=dtype, seed=seed)]
    parameters = parameters[: 1 + shifted]
    x = np.asarray(np.round(noise(*shape, seed=seed) * 64) / 16)
    assert_matches_ort("QuantizeLinear", [x, *parameters], **settings)
    assert_matches_ort("DequantizeLinear", [noise(*shape, dtype=dtype), *parameters], **settings)


def test_ties_round_to_even_before_the_zero_point_is_added():
    x = np.float32([0.5, 1.5, 2.5, -np.inf, np.inf, 1e30])
    y = run_node("QuantizeLinear", [x, np.float32(1), np.int8(1)])
    assert_same(y, np.int8([1, 3, 3, -128, 127, 127]))


@pytest.mark.parametrize(("saturate", "beyond"), [(1, 448), (0, np.nan)])
def test_float8_saturates_only_when_asked(saturate, beyond):
    dtype = ml_dtypes.float8_e4m3fn
    inputs = [np.float32([1, 1e4, np.nan]), np.float32(2), np.zeros((), dtype)]
    y = run_node("QuantizeLinear", inputs, saturate=saturate)
    assert_same(y, np.array([0.5, beyond, np.nan], dtype))


@pytest.mark.parametrize(("settings", "expected"), [({}, 2048), ({"precision": 1}, 2049)])
def test_the_division_has_the_precision_of_the_scale_unless_told_otherwise(settings, expected):
    inputs = [np.float32([2049]), np.float16(1), np.int16(0)]
    assert_same(run_node("QuantizeLinear", inputs, opset=23, **settings), np.int16([expected]))


def test_a_scale_that_fits_no_axis_is_named():
    message = r"scale and zero point for axis 1 of float32\[2,3\] of shape \[3\]"
    assert_refused(message, "QuantizeLinear", [noise(2, 3), scales(2)])


@given(st.lists(st.integers(1, 6), max_size=3), st.sampled_from([-5, 0, 5]), seeds)
def test_dynamic_quantization_matches_onnxruntime(shape, offset, seed):
    x = np.asarray(noise(*shape, seed=seed) + offset)
    assert_matches_ort("DynamicQuantizeLinear", [x], outputs=3, rtol=1e-6, atol=0)


@pytest.mark.parametrize("size", [0, 3])
def test_dynamic_quantization_of_nothing_but_zeros_has_a_scale_of_one(size):
    y, scale, zero_point = run_node("DynamicQuantizeLinear", [np.zeros(size, "f4")], outputs=3)
    assert_same(y, np.zeros(size, np.uint8))
    assert (scale, zero_point) == (1, 0)


@given(int_lists(1, 4, 3), st.sampled_from([0, 7, 2500]), bytes_, bytes_, flags, flags)
def test_matmul_integer_is_exact(sizes, depth, a_type, b_type, per_row, per_column):
    batch, rows, columns = sizes
    a, b = noise(batch, rows, depth, dtype=a_type), noise(depth, columns, dtype=b_type)
    a_zero, b_zero = (
        noise(*[rows] * per_row, dtype=a_type),
        noise(*[columns] * per_column, dtype=b_type),
    )
    expected = (a.astype(np.int32) - a_zero.reshape(-1, 1)) @ (b.astype(np.int32) - b_zero)
    assert_same(run_node("MatMulInteger", [a, b, a_zero, b_zero]), expected)


def test_integer_sums_beyond_the_digits_of_float32_are_exact():
    x, expected = np.full((1, 5001, 1), 255, np.uint8), np.int32([[[5001 * 255 * 255]]])
    assert_same(run_node("MatMulInteger", [x.swapaxes(1, 2), x]), expected)
    assert_same(run_node("MatMulInteger", [x.ravel(), x.ravel()]), expected.reshape(()))
    assert_same(run_node("ConvInteger", [x, x]), expected)


@given(int_lists(1, 5, 4), flags, st.sampled_from([10, 21]), seeds)
def test_qlinear_matmul_matches_onnxruntime(sizes, per_column, opset, seed):
    batch, rows, depth, columns = sizes
    each = [columns] * per_column
    a = [noise(batch, rows, depth, dtype="u1"), scales(seed=seed), noise(dtype="u1", seed=seed)]
    b = [noise(depth, columns, dtype="u1"), scales(*each), noise(*each, dtype="u1")]
    assert_matches_ort("QLinearMatMul", [*a, *b, np.float32(2), np.uint8(100)], opset=opset)


@given(st.integers(1, 3), int_lists(1, 2, 3), flags, st.data())
def test_integer_convolutions_match_onnxruntime(rank, counts, per_channel, data):
    # Unsigned weights only: on some processors ONNX Runtime's signed products saturate.
    group, inputs, outputs = counts
    features = group * outputs
    x = noise(2, group * inputs, *data.draw(int_lists(5, 7, rank)), dtype="u1")
    w = noise(features, inputs, *data.draw(int_lists(1, 3, rank)), dtype="u1")
    settings = {name: data.draw(int_lists(1, 2, rank)) for name in ("strides", "dilations")}
    settings |= {"pads": data.draw(int_lists(0, 2, 2 * rank)), "group": group}
    x_zero, w_zero = np.uint8(117), np.uint8(131)
    assert_matches_ort("ConvInteger", [x, w, x_zero, w_zero], **settings)
    weights = [w, scales(*[features] * per_channel), w_zero]
    rest = [np.float32(4), np.uint8(100), noise(features, dtype="i2").astype(np.int32)]
    assert_matches_ort("QLinearConv", [x, np.float32(0.25), x_zero, *weights, *rest], **settings)


@pytest.mark.parametrize("op_type", ["MatMulInteger", "ConvInteger"])
def test_integer_layers_refuse_wider_operands(op_type):
    inputs = [noise(1, 2, 2), noise(1, 2, 2, dtype=np.int8)]
    assert_refused("only int8 and uint8, but got float32", op_type, inputs)


def test_conv_integer_takes_a_zero_point_for_each_filter():
    x, w = np.uint8([[[1, 2]]]), np.int8([[[-128, 4]], [[5, 6]]])
    y = run_node("ConvInteger", [x, w, None, np.int8([127, 5])])
    assert_same(y, np.int32([[[-255 - 2 * 123], [2]]]))
