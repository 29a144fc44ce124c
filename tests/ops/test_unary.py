import math

import ml_dtypes
import numpy as np
import pytest

from tests.support.operands import floats, ints
from tests.support.oracle import assert_matches_ort, assert_same, run_node

FUNCTIONS = [
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf"),
    *("Exp", "Floor", "Log", "Neg", "Reciprocal", "Round", "Sin", "Sinh", "Sqrt", "Tan", "Tanh"),
]


@pytest.mark.parametrize("op_type", [*FUNCTIONS, "IsInf", "IsNaN"])
def test_function_matches_onnxruntime_inside_and_outside_its_domain(op_type):
    x = floats(-np.inf, -2.5, -1, -0.5, 0, 0.3, 0.5, 1, 1.5, 7, np.inf, np.nan)
    assert_matches_ort(op_type, [x])


@pytest.mark.parametrize("op_type", [*FUNCTIONS, "Sign"])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64])
def test_scalars_and_empty_tensors_keep_their_type(op_type, dtype):
    for shape in ((), (0, 3)):
        y = run_node(op_type, [np.ones(shape, dtype)], opset=22)
        assert (type(y), y.dtype, y.shape) == (np.ndarray, dtype, shape)


def test_sign_keeps_nan():
    assert_same(run_node("Sign", [floats(-3, 0, np.nan, np.inf)]), floats(-1, 0, np.nan, 1))


def test_large_integers_stay_exact():
    assert_same(run_node("Abs", [ints(-(2**62) - 1)]), ints(2**62 + 1))
    assert_same(run_node("Neg", [ints(2**62 + 1)]), ints(-(2**62) - 1))


def test_erf_of_float64_has_full_precision():
    x = np.linspace(-6, 6, 101)
    assert_same(run_node("Erf", [x]), np.array([math.erf(v) for v in x]), rtol=1e-14, atol=0)


def test_is_inf_can_look_for_neither_sign():
    y = run_node("IsInf", [floats(np.inf, -np.inf)], detect_negative=0, detect_positive=0)
    assert_same(y, np.zeros(2, bool))
