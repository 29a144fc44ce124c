import numpy as np
import pytest

from tests.support.contrib import assert_agrees, codes, normal


def weights(*shape, columns=()):
    """Of seven bits, since ONNX Runtime's sums of pairs saturate on some processors."""
    scale = np.abs(normal(*columns)) / 90
    return [codes(*shape, dtype="int8") // 2, scale, np.zeros(columns, "int8")]


@pytest.mark.parametrize("columns", [(), (6,)])
@pytest.mark.parametrize("attributes", [{}, {"transA": 1, "alpha": 0.5}, {"transB": 1}])
@pytest.mark.parametrize("output", [[], [np.float32(0.0731), np.uint8(120)]])
@pytest.mark.parametrize("bias", [None, np.int32([900, -4000, 0, 1, 77, 3000])])
def test_qgemm(columns, attributes, output, bias):
    a = codes(*((9, 4) if "transA" in attributes else (4, 9)))
    b = weights(*((6, 9) if "transB" in attributes else (9, 6)), columns=columns)
    assert_agrees("QGemm", [a, np.float32(0.02), np.uint8(131), *b, bias, *output], **attributes)


@pytest.mark.parametrize("columns", [(), (6,)])
@pytest.mark.parametrize("bias", [None, normal(6)])
def test_products_that_give_floats(columns, bias):
    b, scale, zero_point = weights(9, 6, columns=columns)
    assert_agrees("DynamicQuantizeMatMul", [normal(2, 4, 9), b, scale, zero_point, bias])
    inputs = [codes(2, 4, 9), b, np.float32(0.02), scale, np.uint8(131), zero_point, bias]
    assert_agrees("MatMulIntegerToFloat", inputs)
