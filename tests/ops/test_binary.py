import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from tests.support.operands import assert_refused, floats, ints, strings, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

FLOATS, INTEGERS = ["float32", "float64"], ["int32", "int64"]
SMALL_INTEGERS = ["int8", "uint8", "int16", "uint16", "uint32", "uint64"]
ARITHMETIC = ["Add", "Sub", "Mul", "Div"]
VARIANTS = [  # operators, opsets, element types
    (ARITHMETIC, [7, 13], FLOATS + INTEGERS),
    (ARITHMETIC, [14], SMALL_INTEGERS),
    (["Less", "Greater"], [7, 9, 13], FLOATS),
    (["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"], [12, 19], FLOATS + INTEGERS),
    (["And", "Or", "Xor", "Equal"], [7], ["bool"]),
    (["BitwiseAnd", "BitwiseOr", "BitwiseXor"], [18], INTEGERS + SMALL_INTEGERS),
    (["Mod"], [10, 13], INTEGERS + SMALL_INTEGERS),
    (["Max", "Min"], [12, 13], FLOATS + INTEGERS),
]


def broadcastable(count):
    shapes = mutually_broadcastable_shapes(num_shapes=count, min_side=0, max_side=3, max_dims=4)
    return shapes.map(lambda result: result.input_shapes)


@settings(max_examples=200)
@given(st.data(), st.sampled_from(VARIANTS), broadcastable(2))
def test_broadcasting_operators_match_onnxruntime(data, variant, shapes):
    op_type, opset, dtype = (data.draw(st.sampled_from(choices)) for choices in variant)
    a, b = (data.draw(tensors(shape, dtype)) for shape in shapes)
    if op_type in ("Div", "Mod"):
        b = np.where(b == 0, np.ones_like(b), b)
    attributes = {"fmod": data.draw(st.integers(0, 1))} if op_type == "Mod" else {}
    assert_matches_ort(op_type, [a, b], opset=opset, **attributes)


@settings(max_examples=40)
@given(
    st.data(),
    st.sampled_from(["Sum", "Mean", "Max", "Min"]),
    st.integers(1, 4).flatmap(broadcastable),
)
def test_variadic_operators_match_onnxruntime(data, op_type, shapes):
    assert_matches_ort(op_type, [data.draw(tensors(shape)) for shape in shapes], opset=8)


@settings(max_examples=40)
@given(st.data(), st.sampled_from(["float32", "int64", "uint8", "object"]), broadcastable(3))
def test_where_matches_onnxruntime(data, dtype, shapes):
    inputs = [
        data.draw(tensors(*spec)) for spec in zip(shapes, ["bool", dtype, dtype], strict=True)
    ]
    assert_matches_ort("Where", inputs, opset=9)


@settings(max_examples=60)
@given(st.data(), *[st.sampled_from(FLOATS + INTEGERS)] * 2, broadcastable(2))
def test_pow_matches_onnxruntime_for_mixed_types(data, base_type, exponent_type, shapes):
    base = data.draw(tensors(shapes[0], base_type, 1, 5))
    assert_matches_ort("Pow", [base, data.draw(tensors(shapes[1], exponent_type, -2, 5))], opset=15)


def test_pow_by_a_small_exponent_still_broadcasts():
    assert_same(run_node("Pow", [floats(-2, 3), floats([3])]), floats([-8, 27]))


def test_integer_pow_is_exact_and_truncates_fractions():
    # ONNX Runtime goes through float64 here and loses the last digits.
    y = run_node("Pow", [ints(3, 2, -1, -1, 1), ints(39, -1, -3, -4, -5)])
    assert_same(y, ints(3**39, 0, -1, 1, 1))


def test_integer_division_is_exact_beyond_float64():
    big = 2**62 + 3
    assert_same(run_node("Div", [ints(big, -big), ints(2, 2)]), ints(big // 2, -(big // 2)))
    assert_same(run_node("Mod", [ints(big, -big), ints(-4, 4)]), ints(-1, 1))
    assert_same(run_node("Mod", [ints(big, -big), ints(-4, 4)], fmod=1), ints(3, -3))


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(op_type):
    assert_refused("divides an integer by zero", op_type, [ints(1, 2), ints(1, 0)])


def test_float_division_by_zero_is_not():
    assert_same(run_node("Div", [floats(1, -1, 0), floats(0)]), floats(np.inf, -np.inf, np.nan))


@pytest.mark.parametrize("op_type", ["Max", "Min"])
def test_nan_wins_on_either_side(op_type):
    assert np.isnan(run_node(op_type, [floats(np.nan, 1), floats(1, np.nan)])).all()


def test_float16_mean_survives_a_sum_beyond_its_range():
    x = floats(60000, dtype=np.float16)
    assert_same(run_node("Mean", [x, x, x]), x)


@pytest.mark.parametrize("op_type", [*ARITHMETIC, "Pow", "Sum", "Mean", "Max"])
def test_bfloat16_scalars_stay_bfloat16_arrays(op_type):
    x = np.array(2, ml_dtypes.bfloat16)
    y = run_node(op_type, [x, x])
    assert (type(y), y.dtype, y.shape) == (np.ndarray, x.dtype, ())


def test_shifts_by_the_width_or_more_leave_only_the_sign():
    x, amount = np.array([-8, 8, -8, 8], np.int8), np.array([1, 8, 100, -1], np.int8)
    right, left = (run_node("BitShift", [x, amount], direction=way) for way in ("RIGHT", "LEFT"))
    assert (right.tolist(), left.tolist()) == ([-4, 0, -1, 0], [-16, 0, 0, 0])


def test_strings_compare_and_broadcast():
    assert_matches_ort("Equal", [strings("a", "b"), np.array("b", object)])


@pytest.mark.parametrize("op_type", ["Add", "Less", "Pow", "Sum"])
def test_shapes_that_do_not_broadcast_are_named(op_type):
    reason = r"cannot broadcast float32\[2\] with float32\[3\]"
    assert_refused(reason, op_type, [floats(1, 2), floats(1, 2, 3)])


def test_mixed_element_types_are_refused_rather_than_promoted():
    assert_refused("one element type", "Add", [floats(1), ints(1)])


@pytest.mark.parametrize("op_type", ["Mul", "Pow", "Max"])
def test_a_broadcast_beyond_memory_is_an_error(op_type):
    column = np.ones((2**20, 1), np.float32)
    assert_refused("needs 4.00 TiB", op_type, [column, column.T])


@pytest.mark.parametrize(("fmod", "formula"), [(0, np.remainder), (1, np.fmod)])
def test_float_remainders_match_numpy_at_every_special_value(fmod, formula):
    numbers = floats(-np.inf, -1e30, -6, -2.5, -0.0, 0, 1e-30, 2, 7, np.inf, np.nan)
    with np.errstate(invalid="ignore"):
        expected = formula(numbers[:, None], numbers)
    y = run_node("Mod", [numbers[:, None], numbers], fmod=fmod)
    assert_same(y, expected, rtol=0, atol=0)
    assert (np.signbit(y) == np.signbit(expected))[~np.isnan(y)].all()
