import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

import workbench as wb
from tests.support.operands import assert_refused, floats, ints, shapes, strings, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_in_ort, run_node
from workbench.ir.dtypes import as_dtype, dtype_code, dtype_from_code

NUMPY_TYPES = [
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
]
FLOAT8_TYPES = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
CASTABLE = [
    dtype_from_code(code)
    for name, code in TensorProto.DataType.items()
    if code and not name.startswith("COMPLEX")
]


def cast(x, dtype, **settings):
    return run_node("Cast", [x], to=dtype_code(as_dtype(dtype)), **{"opset": 25, **settings})


@settings(max_examples=150)
@given(st.data(), *[st.sampled_from(NUMPY_TYPES)] * 2, st.sampled_from([7, 9, 13, 21]), shapes())
def test_cast_matches_onnxruntime(data, source, target, opset, shape):
    # Integers wrap, but the spec leaves a float beyond an integer type's range undefined.
    low, high = (0 if target[0] == "u" else -120, 120) if source[0] == "f" else (-70000, 70000)
    x = data.draw(tensors(shape, source, low, high))
    assert_matches_ort("Cast", [x], opset=opset, to=dtype_code(np.dtype(target)), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "saturate"), [("BFLOAT16", 1), *itertools.product(FLOAT8_TYPES, [0, 1])]
)
def test_rounding_to_narrow_floats_matches_onnxruntime(name, saturate):
    magnitudes = np.concatenate([np.geomspace(1e-6, 1e6, 500), np.arange(0, 500, 0.5), [np.nan]])
    if not saturate:  # Overflow has the next test.
        largest = ml_dtypes.finfo(dtype_from_code(getattr(TensorProto, name))).max
        magnitudes = magnitudes[magnitudes <= float(largest)]
    feeds = {"x": np.concatenate([magnitudes, -magnitudes]).astype(np.float32)}
    proto = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21]>
        round_trip (float[N] x) => (float[N] y) {{
            narrow = Cast <to = {getattr(TensorProto, name)}, saturate = {saturate}> (x)
            y = Cast <to = 1> (narrow)
        }}""")
    assert_same(wb.load(proto).run(feeds)["y"], run_in_ort(proto, feeds)["y"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "numbers", "expected"),
    [
        (ml_dtypes.float8_e4m3fn, [464, 465, 480, np.inf], [448, np.nan, np.nan, np.nan]),
        (ml_dtypes.float8_e5m2, [61439, 61440, -1e6], [57344, np.inf, -np.inf]),
    ],
)
def test_overflow_without_saturation_follows_the_table_of_the_spec(dtype, numbers, expected):
    # ONNX Runtime departs from it just above the largest number: 480 gives 448, and 61440 NaN.
    assert_same(cast(floats(*numbers), dtype, saturate=0).astype(np.float32), floats(*expected))


@pytest.mark.parametrize("source", CASTABLE, ids=str)
def test_the_number_1_survives_a_cast_between_any_two_types(source):
    def one(dtype):
        return np.array("1" if dtype.kind == "O" else 1, dtype)

    for target in CASTABLE:
        assert_same(cast(one(source), target), one(target), rtol=0, atol=0)


@pytest.mark.parametrize(("opset", "expected"), [(23, np.nan), (24, 240)])
def test_infinity_saturates_in_fnuz_types_only_from_opset_24(opset, expected):
    y = cast(floats(np.inf), ml_dtypes.float8_e4m3fnuz, opset=opset)
    assert_same(y.astype(np.float32), floats(expected))


def test_float64_is_rounded_once():
    just_above_a_tie = 1 + 2**-8 + 2**-40  # In float32 it is the tie, which would round down.
    y = cast(np.array([just_above_a_tie, -just_above_a_tie, 1e300, np.nan]), ml_dtypes.bfloat16)
    assert_same(y.astype(np.float32), floats(1 + 2**-7, -1 - 2**-7, np.inf, np.nan), rtol=0)


@pytest.mark.parametrize(
    ("round_mode", "expected"),
    [("up", [1, 2, 2, 4]), ("down", [1, 1, 1, 2]), ("nearest", [1, 1, 2, 2])],
)
def test_round_mode_picks_the_power_of_two(round_mode, expected):
    y = cast(floats(1, 1.25, 1.5, 2.5), ml_dtypes.float8_e8m0fnu, round_mode=round_mode)
    assert y.astype(np.float32).tolist() == expected


@pytest.mark.parametrize(("saturate", "codes"), [(1, [0, 254, 255]), (0, [255, 255, 255])])
def test_powers_of_two_saturate_or_become_nan(saturate, codes):
    y = cast(floats(0, np.inf, np.nan), ml_dtypes.float8_e8m0fnu, saturate=saturate)
    assert y.view(np.uint8).tolist() == codes


def test_four_bit_integers_round_floats_and_wrap_integers():
    assert cast(floats(0.6, 2.5, -2.7), ml_dtypes.int4).astype(int).tolist() == [1, 2, -3]
    assert cast(ints(9, -9), ml_dtypes.int4).astype(int).tolist() == [-7, 7]


def test_numbers_are_written_in_plain_notation():
    # As the spec asks; ONNX Runtime writes 1e-07.
    y = cast(floats(0.1, 2, 1e-7, np.nan, -np.inf), "string")
    assert_same(y, strings("0.1", "2", "0.0000001", "NaN", "-INF"))
    assert_same(cast(ints(2**62 + 1), "string"), strings(str(2**62 + 1)))


def test_strings_are_read_as_numbers():
    assert_matches_ort("Cast", [strings("1e-5", "+INF", "-inf", "NaN", "3.5")], to=1)
    assert cast(strings(str(2**64 - 1), "100.5"), np.uint64).tolist() == [2**64 - 1, 100]
    assert_refused("cannot read 'one' as float32", "Cast", [strings("one")], to=1)


def test_bit_cast_needs_types_of_one_width():
    y = run_node("BitCast", [floats([1, 2], [3, 4]).T], to=TensorProto.UINT32, opset=26)
    assert y.tolist() == [[0x3F800000, 0x40400000], [0x40000000, 0x40800000]]
    assert_refused("cannot read the bits", "BitCast", [floats(1)], to=TensorProto.INT16, opset=26)
