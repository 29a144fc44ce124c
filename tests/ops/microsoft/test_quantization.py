import numpy as np
import pytest

import workbench as wb
from tests.support.contrib import assert_agrees, codes, contrib_node, normal

BYTES = pytest.mark.parametrize("dtype", ["uint8", "int8"])


def grid(scale, dtype, zero_point=9):
    return [np.float32(scale), None if zero_point is None else np.array(zero_point, dtype)]


def quantized(*shape, dtype, scale=0.031, zero_point=9):
    return [codes(*shape, dtype=dtype), *grid(scale, dtype, zero_point)]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_quantize_and_dequantize(dtype, axis):
    shape, attributes = ((), {}) if axis is None else ((4,), {"axis": axis})
    parameters = [np.abs(normal(*shape)) / 50, codes(*shape, dtype=dtype) // 4]
    assert_agrees("QuantizeLinear", [normal(4, 3, 4), *parameters], **attributes)
    assert_agrees("DequantizeLinear", [codes(4, 3, 4, dtype=dtype), *parameters], **attributes)


def test_quantize_without_a_zero_point():
    assert_agrees("QuantizeLinear", [normal(9), np.float32(0.01)])


@BYTES
@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("other", [(3, 40), (40,), ()])
def test_binary(op_type, other, dtype):
    a, b = quantized(2, 3, 40, dtype=dtype), quantized(*other, dtype=dtype, scale=0.0173)
    assert_agrees(op_type, [*a, *b, *grid(0.0713, dtype)])


def test_a_sum_that_is_all_ties():
    """The quantizer writes this for the erf + 1 of a Gelu."""
    erf = [np.uint8(range(256)), *grid(2 / 255, "uint8", 128)]
    one = [np.array(255, "uint8"), *grid(1 / 255, "uint8", 0)]
    assert_agrees("QLinearAdd", [*erf, *one, *grid(2 / 255, "uint8", 0)])


def test_a_zero_point_that_is_left_out_is_zero():
    inputs = [
        np.int8([10, -100]),
        *grid(1, "int8", None),
        np.int8([4, -100]),
        *grid(2, "int8", None),
    ]
    proto, feeds = contrib_node("QLinearAdd", [*inputs, np.float32(2)])
    assert wb.load(proto).run(feeds)["y0"].tolist() == [9, -128]


@BYTES
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("QLinearSigmoid", {}), ("QLinearLeakyRelu", {}), ("QLinearLeakyRelu", {"alpha": 0.3})],
)
def test_activations(op_type, attributes, dtype):
    assert_agrees(op_type, [*quantized(300, dtype=dtype), *grid(0.0113, dtype)], **attributes)


@BYTES
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 1}, {"axis": -1}])
def test_softmax(opset, axis, dtype):
    inputs = [*quantized(2, 3, 5, dtype=dtype), *grid(1 / 256, dtype, np.iinfo(dtype).min)]
    assert_agrees("QLinearSoftmax", inputs, attributes={"opset": opset}, **axis)


@BYTES
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"kernel_shape": [3, 2]},
        {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "pads": [1, 0, 1, 2], "count_include_pad": 1},
        {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
        {"kernel_shape": [3, 2], "auto_pad": "SAME_LOWER"},
    ],
)
def test_pooling(attributes, channels_last, dtype):
    op_type = "QLinearAveragePool" if attributes else "QLinearGlobalAveragePool"
    inputs = [*quantized(2, 5, 7, 6, dtype=dtype), *grid(0.03713, dtype, 4)]
    assert_agrees(op_type, inputs, channels_last=channels_last, **attributes)


@BYTES
def test_concat_and_where(dtype):
    a, b = quantized(2, 3, dtype=dtype), quantized(1, 3, dtype=dtype, scale=0.0173, zero_point=2)
    assert_agrees("QLinearConcat", [*grid(0.0377, dtype), *a, *b], axis=-2)
    assert_agrees("QLinearWhere", [normal(2, 1) > 0, *a, *b, *grid(0.0377, dtype)])
