"""Each expected count is the textbook formula for the shapes given."""

import numpy as np
import pytest
import sympy

from workbench.ir.schemas import attribute_defaults
from workbench.ops import registry
from workbench.ops.machinery.cost import Cost, NodeShapes, UnknownCost

N = sympy.Symbol("n", integer=True, positive=True)
OPSET = 23


def cost(op_type, inputs, output, constants=None, **attributes):
    skipped = frozenset(slot for slot, shape in enumerate(inputs) if shape is None)
    attributes = {**attribute_defaults("", op_type, OPSET), **attributes}
    node = NodeShapes(inputs, [output], attributes, constants or {}, skipped)
    return registry().find("", op_type, OPSET).cost(node)


@pytest.mark.parametrize(
    ("op_type", "inputs", "output", "attributes", "macs"),
    [
        ("MatMul", [(N, 1, 3, 5), (2, 5, 7)], (N, 2, 3, 7), {}, N * 2 * 3 * 5 * 7),
        ("MatMul", [(5,), (5,)], (), {}, 5),
        ("MatMulInteger", [(N, 5), (5, 7), (), ()], (N, 7), {}, N * 5 * 7),
        ("QLinearMatMul", [(3, 5), (), (), (5, 7)], (3, 7), {}, 3 * 5 * 7),
        ("Gemm", [(5, 3), (7, 5), (7,)], (3, 7), {"transA": 1, "transB": 1}, 3 * 5 * 7),
        ("GroupedMatMul", [(N, 5), (8, 5, 7), (N, 2)], (N, 2, 7), {}, N * 2 * 5 * 7),
        ("Conv", [(N, 6, 9, 9), (4, 3, 3, 2), (4,)], (N, 4, 7, 8), {}, N * 4 * 56 * 3 * 6),
        ("ConvInteger", [(1, 6, 9), (4, 6, 3)], (1, 4, 7), {}, 4 * 7 * 6 * 3),
        ("QLinearConv", [(1, 6, 9), (), (), (4, 6, 3)], (1, 4, 7), {}, 4 * 7 * 6 * 3),
        ("DeformConv", [(1, 6, 9), (4, 6, 3), (1, 3, 7)], (1, 4, 7), {}, 4 * 7 * 6 * 3),
        ("ConvTranspose", [(1, 6, N), (6, 2, 4)], (1, 4, 2 * N), {"group": 2}, 6 * N * 4 * 2),
        ("CausalConvWithState", [(2, 6, N), (6, 1, 4)], (2, 6, N), {}, 2 * 6 * N * 4),
        ("RNN", [(N, 2, 3), (1, 5, 3), (1, 5, 5)], None, {}, N * 2 * 5 * (3 + 5)),
        ("GRU", [(N, 2, 3), (1, 15, 3), (1, 15, 5)], None, {}, N * 2 * 15 * (3 + 5)),
        ("LSTM", [(N, 2, 3), (2, 20, 3), (2, 20, 5)], None, {}, 2 * N * 2 * 20 * (3 + 5)),
        (
            "Attention",
            [(2, 8, N, 16), (2, 4, N, 16), (2, 4, N, 32)],
            (2, 8, N, 32),
            {},
            2 * 8 * N**2 * (16 + 32),
        ),
        (
            "Attention",
            [(2, 1, 64), (2, 1, 64), (2, 1, 64), None, (2, 4, N, 16), (2, 4, N, 16)],
            (2, 1, 64),
            {"q_num_heads": 4, "kv_num_heads": 4},
            2 * 4 * (N + 1) * (16 + 16),
        ),
        (
            "LinearAttention",
            [(2, N, 4 * 8), (2, N, 2 * 8), (2, N, 2 * 5)],
            (2, N, 4 * 5),
            {"q_num_heads": 4, "update_rule": "delta"},
            2 * N * 8 * 5 * (2 + 2 + 4),
        ),
        ("Einsum", [(N, 3, 5), (5, 7)], None, {"equation": "...j,jk"}, N * 3 * 5 * 7),
        # The two small products, not 100 × 2 × 100 × 3 at once or a 100 × 100 intermediate.
        ("Einsum", [(100, 2), (2, 100), (100, 3)], None, {"equation": "ij,jk,kl"}, 600 + 600),
        ("Einsum", [(3, 5)], None, {"equation": "ij->ji"}, 0),
    ],
)
def test_multiply_accumulates(op_type, inputs, output, attributes, macs):
    assert sympy.expand(cost(op_type, inputs, output, **attributes).macs - macs) == 0


@pytest.mark.parametrize(
    ("op_type", "inputs", "output", "attributes", "other"),
    [
        ("Conv", [(1, 6, 9), (4, 6, 3)], (1, 4, 7), {}, 0),
        ("Conv", [(1, 6, 9), (4, 6, 3), (4,)], (1, 4, 7), {}, 28),
        ("Gemm", [(3, 5), (5, 7), (7,)], (3, 7), {}, 21),
        ("Gemm", [(3, 5), (5, 7), (7,)], (3, 7), {"alpha": 2.0, "beta": 2.0}, 3 * 21),
        ("Einsum", [(3, 5)], None, {"equation": "ij->i"}, 15),
        ("MaxPool", [(1, 2, 9, 9)], (1, 2, 4, 4), {"kernel_shape": [3, 2]}, 32 * 6),
        ("GlobalAveragePool", [(N, 2, 9)], (N, 2, 1), {}, 18 * N),
        ("Softmax", [(N, N)], (N, N), {}, 5 * N**2),
        ("BatchNormalization", [(N, 3)], (N, 3), {}, 6 * N),
        ("Resize", [(1, 3, 4, 4)], (1, 3, 8, 8), {}, 0),
        ("Resize", [(1, 3, 4, 4)], (1, 3, 8, 8), {"mode": "linear"}, 192 * 2 * 4),
        ("GridSample", [(1, 3, 4, 4)], (1, 3, 8, 8), {}, 192 * 2 * 4),
        ("GridSample", [(1, 3, 4, 4)], (1, 3, 8, 8), {"mode": "nearest"}, 0),
        ("Det", [(2, 6, 6)], (2,), {}, 2 * 144),
        ("DFT", [(N, 8, 1)], (N, 5, 2), {"onesided": 1}, N * 5 * 8 * 3),
        ("STFT", [(1, 64, 1), (), (8,)], (1, N, 5, 2), {}, N * (5 * 8 * 3 + 8)),
    ],
)
def test_other_operations(op_type, inputs, output, attributes, other):
    assert cost(op_type, inputs, output, **attributes).other == other


def test_a_transform_reads_its_axis_from_a_constant():
    inputs, output = [(4, 3, 2), None, ()], (4, 3, 2)
    assert cost("DFT", inputs, output, {2: np.array(0)}) == Cost(other=3 * 5 * 4 * 2)
    with pytest.raises(UnknownCost, match="axis"):
        cost("DFT", inputs, output)


def test_work_that_depends_on_boxes_is_unknown_and_not_zero():
    with pytest.raises(UnknownCost, match="boxes"):
        cost("RoiAlign", [(1, 3, 9, 9), (5, 4), (5,)], (5, 3, 2, 2))
