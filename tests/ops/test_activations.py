import math

import ml_dtypes
import numpy as np
import pytest

from tests.support.layers import needs_opset
from tests.support.operands import assert_refused, floats
from tests.support.oracle import assert_matches_ort, assert_same, run_node

ACTIVATIONS = [
    ("Celu", {"alpha": 0.7}),
    ("Celu", {"alpha": -0.7}),
    ("Clip", {}),
    ("Elu", {"alpha": 0.7}),
    ("Gelu", {}),
    ("Gelu", {"approximate": "tanh"}),
    ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ("HardSwish", {}),
    ("LeakyRelu", {"alpha": 0.1}),
    ("LeakyRelu", {"alpha": 0.0}),
    ("LeakyRelu", {"alpha": -2.0}),
    ("LeakyRelu", {"alpha": 3.0}),
    ("Mish", {}),
    ("Relu", {}),
    ("Selu", {}),
    ("Sigmoid", {}),
    ("Softplus", {}),
    ("Softsign", {}),
]
THRESHOLDS = [("Shrink", {"bias": 0.3, "lambd": 1.0}), ("ThresholdedRelu", {"alpha": 0.5})]


@pytest.mark.parametrize(("op_type", "attributes"), ACTIVATIONS + THRESHOLDS)
def test_activation_matches_onnxruntime(op_type, attributes):
    assert_matches_ort(op_type, [np.linspace(-8, 8, 65, dtype=np.float32)], **attributes)


@pytest.mark.parametrize(("op_type", "attributes"), [*ACTIVATIONS, ("Swish", {})])
def test_nan_passes_through(op_type, attributes):
    y = run_node(op_type, [floats(-1, np.nan, 1)], opset=24, **attributes)
    assert np.isnan(y).tolist() == [False, True, False]


@pytest.mark.parametrize(("op_type", "attributes"), ACTIVATIONS + THRESHOLDS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_rounded_once(op_type, attributes, dtype):
    x = np.linspace(-4, 4, 33).astype(dtype)
    expected = run_node(op_type, [x.astype(np.float32)], opset=22, **attributes).astype(dtype)
    assert_same(run_node(op_type, [x], opset=22, **attributes), expected, rtol=0, atol=0)


@pytest.mark.parametrize(("op_type", "attributes"), ACTIVATIONS + THRESHOLDS)
@pytest.mark.parametrize("shape", [(), (2, 0)])
def test_scalars_and_empty_tensors_keep_their_type(op_type, attributes, shape):
    y = run_node(op_type, [np.ones(shape, np.float32)], **attributes)
    assert (type(y), y.dtype, y.shape) == (np.ndarray, np.float32, shape)


@pytest.mark.parametrize(
    ("op_type", "expected"),
    [
        ("Sigmoid", [0, math.exp(-80), 1, 1]),
        ("Softplus", [0, math.exp(-80), 200, 1e30]),
        ("Mish", [0, -80 * math.exp(-80), 200, 1e30]),
        ("Elu", [-1, -1, 200, 1e30]),
    ],
)
def test_extreme_inputs_neither_overflow_nor_lose_small_results(op_type, expected):
    assert_same(run_node(op_type, [floats(-1e30, -80, 200, 1e30)]), floats(*expected), atol=0)


def test_clip_gives_the_maximum_when_the_bounds_cross():
    y = run_node("Clip", [floats(-5, 0, 5), np.float32(2), np.float32(1)])
    assert_same(y, floats(1, 1, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint64])
def test_clip_takes_either_bound_alone(dtype):
    x = np.arange(5, dtype=dtype)
    assert_matches_ort("Clip", [x, None, dtype(2)])
    assert_matches_ort("Clip", [x, dtype(2)])


def test_a_missing_bound_of_clip_is_the_largest_finite_number():
    assert_matches_ort("Clip", [floats(-np.inf, np.inf), np.float32(0)])


def test_clip_reads_attributes_before_opset_11():
    assert_matches_ort("Clip", [floats(-5, 0.5, 5)], opset=7, min=0.0)


def test_a_bound_of_shape_1_does_not_add_an_axis():
    assert_same(run_node("Clip", [np.float32(-5), floats(0)]), np.array(0, np.float32))


def test_prelu_broadcasts_only_its_slope():
    x = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
    assert_matches_ort("PRelu", [x, floats([0.1], [2])])
    assert_refused("cannot broadcast the slope", "PRelu", [x[0], floats([0.1], [2])])


@needs_opset(29)
@pytest.mark.parametrize("op_type", ["GeGLU", "SwiGLU"])
def test_gated_units_do_not_broadcast(op_type):
    assert_refused("one shape", op_type, [floats(1, 2), floats(1)])
