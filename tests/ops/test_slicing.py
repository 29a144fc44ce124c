import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.operands import assert_refused, floats, ints, shapes, some_axes, strings, tensors
from tests.support.oracle import assert_matches_ort, assert_same, run_node

FIRST, LAST = -(2**63), 2**63 - 1


@settings(max_examples=200)
@given(st.data(), st.sampled_from([9, 10, 13]), st.sampled_from(["float32", "object"]), shapes(1))
def test_slice_matches_onnxruntime(data, opset, dtype, shape):
    x, axes = data.draw(tensors(shape, dtype)), data.draw(some_axes(len(shape), 1, opset > 10))
    # LAST is left to the next test.
    bounds = st.integers(-6, 6) | st.sampled_from([FIRST, LAST - 1])
    starts, ends = ([data.draw(bounds) for _ in axes] for _ in range(2))
    if opset < 10:
        assert_matches_ort("Slice", [x], opset=opset, starts=starts, ends=ends, axes=axes)
    else:
        steps = [data.draw(st.sampled_from([1, 2, 7, -1, -2, -7])) for _ in axes]
        optional = [data.draw(st.sampled_from([ints(*items), None])) for items in (axes, steps)]
        assert_matches_ort("Slice", [x, ints(*starts), ints(*ends), *optional], opset=opset)


def test_a_backward_slice_that_ends_beyond_the_last_element_is_empty():
    # The spec clamps the end to the last element. ONNX Runtime runs on to the first instead.
    y = run_node("Slice", [floats(1, 2, 3), ints(2), ints(LAST), None, ints(-1)])
    assert_same(y, floats())


@pytest.mark.parametrize("huge", [FIRST, LAST])
def test_a_huge_step_takes_one_element(huge):
    y = run_node("Slice", [floats(1, 2, 3), ints(1), ints(huge), None, ints(huge)])
    assert_same(y, floats(2))


@settings(max_examples=200)
@given(st.data(), st.sampled_from([7, 11, 13, 19]), shapes(1, 4, 3, 5))
def test_pad_matches_onnxruntime(data, opset, shape):
    dtype = data.draw(st.sampled_from(["float32", "float64"] + ["int64", "uint8"] * (opset > 7)))
    mode = data.draw(st.sampled_from(["constant", "edge", "reflect"] + ["wrap"] * (opset >= 19)))
    x = data.draw(tensors(shape, dtype))
    axes = data.draw(st.none() | some_axes(len(shape), 1)) if opset >= 18 else None
    # ONNX Runtime refuses a reflection that is wider than what is left after cropping.
    amounts = st.integers(-1, 1) if mode == "reflect" else st.integers(-1, 6)
    pads = [data.draw(amounts) for _ in range(2 * len(axes or shape))]
    if opset < 11:
        assert_matches_ort("Pad", [x], opset=opset, mode=mode, pads=pads, value=1.5)
    else:
        inputs = [x, ints(*pads), data.draw(st.none() | tensors((), dtype))]
        assert_matches_ort("Pad", inputs + [ints(*axes or ())] * bool(axes), opset=opset, mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_borders_wider_than_the_input_repeat_as_in_numpy(mode, size):
    x = np.arange(size)
    assert_same(run_node("Pad", [x, ints(9, 7)], mode=mode), np.pad(x, (9, 7), mode))


def test_the_default_border_is_zero_false_or_the_empty_string():
    assert_same(run_node("Pad", [strings("a"), ints(1, 0)]), strings("", "a"))
    assert run_node("Pad", [np.array([True]), ints(1, 0)]).tolist() == [False, True]
    narrow = floats(0, 2, dtype=ml_dtypes.float8_e5m2)
    assert_same(run_node("Pad", [narrow[1:], ints(1, 0)]), narrow)


def test_a_constant_border_can_be_all_that_is_left():
    assert_same(run_node("Pad", [floats(), ints(1, 1), np.float32(7)]), floats(7, 7))
    assert_same(run_node("Pad", [floats(1, 2), ints(-3, 2), np.float32(7)]), floats(7))


@pytest.mark.parametrize(
    ("size", "parts", "expected"), [(7, 3, [3, 3, 1]), (4, 3, [2, 2, 0]), (0, 2, [0, 0])]
)
def test_an_uneven_split_leaves_the_last_part_short(size, parts, expected):
    pieces = run_node("Split", [np.arange(size)], outputs=parts, num_outputs=parts)
    assert [len(piece) for piece in pieces] == expected


def test_split_reads_its_sizes_from_an_attribute_or_an_input():
    x = np.arange(10).reshape(2, 5)
    assert_matches_ort("Split", [x], opset=11, outputs=3, axis=-1, split=[2, 0, 3])
    assert_matches_ort("Split", [x, ints(2, 0, 3)], opset=13, outputs=3, axis=1)
    assert_matches_ort("Split", [x], opset=7, outputs=2)


@pytest.mark.parametrize("target", range(1, 9))
def test_center_crop_pad_matches_onnxruntime(target):
    x = np.arange(1, 21, dtype=np.float32).reshape(4, 5)
    assert_matches_ort("CenterCropPad", [x, ints(target, target)], opset=18)


@pytest.mark.parametrize(
    ("reason", "op_type", "inputs", "attributes"),
    [
        ("step of 0", "Slice", [ints(0), ints(1), ints(0), ints(0)], {}),
        ("as many starts", "Slice", [ints(0), ints(1, 2)], {}),
        ("one axis twice", "Slice", [ints(0, 0), ints(1, 1), ints(0, -1)], {}),
        (r"sizes \[1, 1\]", "Split", [ints(1, 1)], {"outputs": 2}),
        ("2 equal parts", "Split", [], {"outputs": 2, "opset": 13}),
        ("needs 2 pads", "Pad", [ints(1)], {}),
        ("remove more", "Pad", [ints(-2, -2)], {}),
        ("no element left", "Pad", [ints(-3, 1)], {"mode": "edge"}),
        ("mode='mirror'", "Pad", [ints(1, 1)], {"mode": "mirror"}),
        ("needs 4.00 TiB", "Pad", [ints(0, 2**40)], {}),
    ],
)
def test_bad_arguments_are_explained(reason, op_type, inputs, attributes):
    assert_refused(reason, op_type, [floats(1, 2, 3), *inputs], **attributes)
