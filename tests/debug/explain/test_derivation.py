import math
import re

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import one_node

SIGNS = {"×": "*", "−": "-", "²": "**2", "³": "**3", "^": "**", "≤": "<=", "≥": ">="}
NAMES = {**vars(math), "sign": np.sign, "cast": float, "identity": float}


def finished(op_type, inputs, **attributes):
    proto, feeds = one_node(op_type, inputs, **attributes)
    dbg = wb.load(proto).debug(feeds)
    dbg.finish()
    return dbg


def evaluated(text):
    """Do the sum as it is written."""
    working = text.partition(" = ")[2].rpartition(" = ")[0]
    working = re.sub(r"\|([^|]*)\|", r"abs(\1)", re.sub(r"\(from \d+ more\)", "", working))
    for sign, python in {**SIGNS, "√2": "sqrt(2)", "√": "sqrt", "π": "pi"}.items():
        working = working.replace(sign, python)
    return eval(working, {**NAMES, "max": lambda *x: max(x)})


def numbers(*shape):
    return np.random.default_rng(len(shape)).integers(-9, 10, shape).astype(np.float32) / 4


UNARY = [
    "Abs",
    "Celu",
    "Elu",
    "Erf",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mish",
    "Neg",
]
UNARY += ["Relu", "Selu", "Shrink", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"]
WINDOW = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2]}
CASES = [
    *[(name, [numbers(6)], {}) for name in UNARY],
    *[(name, [numbers(2, 1, 3), numbers(2, 1)], {}) for name in ("Sub", "Mean", "Less")],
    ("Gelu", [numbers(6)], {"approximate": "tanh"}),
    ("Clip", [numbers(6), None, np.float32(0.5)], {}),
    ("Clip", [numbers(6)], {"min": -1.0, "max": 0.5, "opset": 10}),
    ("Where", [numbers(3) > 0, numbers(2, 3), np.float32(7)], {}),
    ("MatMul", [numbers(2, 1, 2, 20), numbers(3, 20, 2)], {}),
    ("MatMul", [numbers(3), numbers(2, 3, 2)], {}),
    ("MatMul", [numbers(3), numbers(3)], {}),
    ("Gemm", [numbers(3, 2), numbers(4, 3), numbers(4)], {"transA": 1, "transB": 1, "beta": 2.0}),
    ("Gemm", [numbers(2, 3), numbers(3, 2)], {"alpha": -0.5}),
    ("Conv", [numbers(1, 4, 5, 4), numbers(2, 2, 3, 2), numbers(2)], {"group": 2, **WINDOW}),
    ("Conv", [numbers(2, 1, 6), numbers(1, 1, 2)], {"dilations": [2], "auto_pad": "SAME_LOWER"}),
    ("MaxPool", [numbers(1, 2, 5, 4)], WINDOW),
    ("AveragePool", [numbers(1, 1, 4, 4)], {"ceil_mode": 1, **WINDOW}),
    ("AveragePool", [numbers(1, 1, 4, 4)], {"ceil_mode": 1, "count_include_pad": 1, **WINDOW}),
    ("LpPool", [numbers(1, 1, 4, 4)], WINDOW),
    ("GlobalAveragePool", [numbers(1, 2, 3, 2)], {}),
    ("Softmax", [numbers(2, 3, 2)], {"axis": 1}),
    ("Softmax", [numbers(2, 3, 2)], {"opset": 11}),
    ("LogSoftmax", [numbers(2, 3)], {}),
    ("ReduceMean", [numbers(2, 3, 2), np.array([0, -1])], {"keepdims": 0}),
    ("ReduceL2", [numbers(2, 3)], {"axes": [1], "opset": 13}),
    ("ReduceLogSumExp", [numbers(2, 3)], {}),
    ("ReduceSum", [numbers(2, 3)], {"noop_with_empty_axes": 1}),
    *[(f"Reduce{kind}", [numbers(2, 30)], {}) for kind in ("L1", "L2", "Max", "Mean", "LogSumExp")],
    ("Softmax", [numbers(20)], {}),
    ("GlobalLpPool", [numbers(1, 1, 5, 4)], {"p": 3}),
    ("LayerNormalization", [numbers(2, 20), numbers(20), numbers(20)], {}),
    ("LayerNormalization", [numbers(2, 2, 3), numbers(2, 3)], {"axis": 1, "epsilon": 0.5}),
    ("RMSNormalization", [numbers(2, 5), numbers(5)], {"opset": 23}),
    ("BatchNormalization", [numbers(2, 3, 2), *[numbers(3)] * 3, numbers(3) ** 2 + 1], {}),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes"), CASES, ids=[c[0] for c in CASES])
def test_each_written_sum_comes_to_the_element_it_explains(op_type, inputs, attributes):
    dbg = finished(op_type, inputs, **attributes)
    y = dbg["y0"]
    for index in np.ndindex(y.shape):
        text = dbg.explain("y0", index).text
        assert evaluated(text) == pytest.approx(y[index], rel=2e-3, abs=1e-3), text


def test_a_product_lists_its_row_and_column():
    dbg = finished("MatMul", [np.float32([[1, 2], [3, -4]]), np.float32([[5, 6], [7, 8]])])
    derivation = dbg.explain("y0", (1, 0))
    assert str(derivation) == "y0[1,0] = 3 × 5 + (-4) × 7 = -13"
    assert derivation.sources == (((1, 0), (1, 1)), ((0, 0), (1, 0)))


def test_layer_normalization_works_out_its_mean_and_variance_first():
    dbg = finished("LayerNormalization", [np.float32([1, 5]), np.float32([3, 3])], epsilon=0.0)
    assert str(dbg.explain("y0", 1)).splitlines() == [
        "mean = (1 + 5) / 2 = 3",
        "variance = ((-2)² + 2²) / 2 = 4",
        "y0[1] = (5 − 3) / sqrt(4 + 0) × 3 = 3",
    ]


def test_a_convolution_leaves_the_padding_out_of_its_sources():
    dbg = finished("Conv", [numbers(1, 1, 4), numbers(1, 1, 3)], pads=[1, 1])
    assert dbg.explain("y0", (0, 0, 0)).sources == (((0, 0, 0), (0, 0, 1)), ((0, 0, 1), (0, 0, 2)))


def test_an_attribute_comes_from_the_call_of_its_function():
    dbg = wb.parse("""<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
        g (float x) => (y) { y = my.F<slope=0.25>(x) }
        <domain: "my", opset_import: ["" : 21]>
        F <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""").debug(-8.0)
    dbg.finish()
    assert dbg.explain("b").text == "b = max(0, (-8)) + 0.25 × min(0, (-8)) = -2"


@pytest.mark.parametrize(
    ("op_type", "name", "index", "message"),
    [
        ("Neg", "y0", (3,), "has no element"),
        ("Neg", "y0", (0, 0), "has no element"),
        ("Neg", "x0", 0, "No node computes"),
        ("Transpose", "y0", 0, "no worked sum"),
    ],
)
def test_what_cannot_be_explained_is_said_so(op_type, name, index, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        finished(op_type, [numbers(3)]).explain(name, index)
