import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import workbench as wb
from tests.support.contrib import assert_agrees, codes, contrib_node, normal, without_onnxruntime
from tests.support.oracle import assert_same, run_in_ort
from workbench.ops.machinery import Namespace
from workbench.ops.microsoft.packed_weights import matmul_nbits


def product(k=40, bits=4, block_size=16, dtype="float32"):
    blocks = -(-k // block_size)
    scales = normal(5, blocks, dtype=dtype) / 2**bits
    inputs = [normal(2, 3, k, dtype=dtype), codes(5, blocks, block_size * bits // 8), scales]
    return inputs, {"K": k, "N": 5, "bits": bits, "block_size": block_size}


def with_weights(proto, feeds, names):
    for name in names:
        proto.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
        proto.graph.input.remove(next(value for value in proto.graph.input if value.name == name))
    return proto, feeds


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("k", "block_size"), [(40, 16), (64, 32)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_product(bits, k, block_size, has_zero_points):
    inputs, attributes = product(k, bits, block_size)
    zero_points = codes(5, -(-inputs[2].shape[1] * bits // 8)) if has_zero_points else None
    assert_agrees("MatMulNBits", [*inputs, zero_points, None, normal(5)], **attributes)


def test_flat_scales_real_zero_points_and_groups_out_of_order():
    (a, b, scales), attributes = product(64)
    groups = np.int32(np.arange(64) % 4)
    assert_agrees("MatMulNBits", [a, b, scales.ravel(), 8 + normal(20)], **attributes)
    assert_agrees("MatMulNBits", [a, b, scales, None, groups], **attributes)


def test_groups_in_order_change_nothing():
    """With packed zero points they do in ONNX Runtime, so it is asked without them."""
    inputs, attributes = product(64)
    inputs.append(codes(5, 2))
    proto, feeds = contrib_node("MatMulNBits", [*inputs, np.int32(range(64)) // 16], **attributes)
    expected = run_in_ort(*contrib_node("MatMulNBits", inputs, **attributes))["y0"]
    assert_same(wb.load(proto).run(feeds)["y0"], expected)


def test_float16():
    inputs, attributes = product(dtype="float16")
    assert_agrees("MatMulNBits", inputs, rtol=4e-3, atol=4e-3, **attributes)


@pytest.mark.parametrize(("free", "expected"), [(1 << 40, 1), (0, 3)])
def test_a_weight_is_dequantized_once_if_memory_allows(free, expected):
    class Counting(Namespace):
        count = 0

        def available_bytes(self):
            return free

        def ascontiguousarray(self, x):
            self.count += 1
            return np.ascontiguousarray(x)

    xp, ((a, b, scales), _) = Counting(), product()
    doubled = 2 * scales
    for array in (b, scales, doubled):
        xp.mark_constant(array)
    results = [matmul_nbits(xp, a, b, scales, k=40, n=5, block_size=16) for _ in range(3)]
    assert xp.count == expected
    assert_same(matmul_nbits(xp, a, b, doubled, k=40, n=5, block_size=16), 2 * results[2])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_bytes(bits, has_zero_points):
    zero_points = codes(7, -(-3 * bits // 8)) if has_zero_points else None
    inputs = [codes(7, 48 * bits // 8), np.int64([[6, 0, 7], [-1, 2, -8]]), normal(7, 3)]
    assert_agrees("GatherBlockQuantized", [*inputs, zero_points], bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (-1, 0), (0, 1)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_four_bit_integers(dtype, gather_axis, quantize_axis, has_zero_points):
    shape = [20, 18, 34]
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    zero_points = [codes(*blocks).astype(dtype)] * has_zero_points
    inputs = [codes(*shape).astype(dtype), np.int32([17, 0, -2]), normal(*blocks), *zero_points]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    node = contrib_node("GatherBlockQuantized", inputs, block_size=16, **axes)
    proto, feeds = with_weights(*node, ["x0", "x2", "x3"][: len(inputs) - 1])
    expected, model = run_in_ort(proto, feeds)["y0"], wb.load(proto)
    with without_onnxruntime():
        assert_same(model.run(feeds)["y0"], expected)
    assert model.analyze().shape("y0") == expected.shape
