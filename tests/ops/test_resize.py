import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.layers import flags, int_lists, noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node

NOTHING = np.float32([])
transformations = st.sampled_from(
    ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
)
factors = st.sampled_from([0.25, 0.5, 0.6, 0.7, 1.0, 1.5, 2.0, 2.3, 3.0])
roundings = st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])


def changes_size(sizes, scales):
    """ONNX Runtime copies an axis whose size stays, whatever the scale. The spec resamples it."""
    return all(s == 1 or int(n * s) not in (0, n) for n, s in zip(sizes, scales, strict=True))


@given(
    int_lists(2, 9, 2),
    st.one_of(st.tuples(factors, factors), int_lists(1, 14, 2)),
    st.sampled_from(["linear", "cubic"]),
    transformations,
    st.sampled_from([11, 13, 18, 19]),
    flags,
    flags,
)
def test_interpolation_matches_onnxruntime(sizes, to, mode, transformation, opset, exclude, smooth):
    opset = 19 if transformation == "half_pixel_symmetric" else opset
    if isinstance(to, tuple):
        assume(changes_size(sizes, to))
        target = [np.float32([1, 1, *to])]
    else:
        target = [NOTHING if opset == 11 else None, np.array([2, 3, *to])]
    settings = {"mode": mode, "coordinate_transformation_mode": transformation}
    if mode == "cubic":
        settings |= {"exclude_outside": exclude, "cubic_coeff_a": -0.5 if smooth else -0.75}
    inputs = [noise(2, 3, *sizes), NOTHING, *target]
    assert_matches_ort("Resize", inputs, opset=opset, **settings)


@given(int_lists(5, 16, 2), int_lists(2, 20, 2), st.sampled_from(["linear", "cubic"]), flags)
def test_antialiasing_matches_onnxruntime(sizes, to, mode, exclude):
    inputs = [noise(1, 2, *sizes), None, None, np.array(to)]
    settings = {"mode": mode, "antialias": 1, "exclude_outside": exclude, "axes": [2, 3]}
    assert_matches_ort("Resize", inputs, **settings)


@given(
    st.lists(st.tuples(st.integers(2, 9), factors), min_size=1, max_size=4),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    roundings,
    st.sampled_from(["f4", "u1", "i4"]),
    st.sampled_from([11, 13, 18]),
)
def test_nearest_matches_onnxruntime(axes, transformation, rounding, dtype, opset):
    sizes, scales = zip(*axes, strict=True)
    assume(changes_size(sizes, scales))
    inputs = [noise(*sizes, dtype=dtype), NOTHING, np.float32(scales)]
    settings = {"coordinate_transformation_mode": transformation, "nearest_mode": rounding}
    assert_matches_ort("Resize", inputs, opset=opset, **settings)


@given(int_lists(1, 50, 2))
def test_nearest_to_given_sizes_has_exact_ties(sizes):
    """The spec's formula in whole numbers. ONNX Runtime's float32 misses some ties."""
    old, new = sizes
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = run_node("Resize", [np.arange(old), None, None, np.array([new])], **settings)
    assert_same(y, np.arange(new) * old // new)


@given(int_lists(2, 9, 2), int_lists(1, 9, 2), int_lists(-2, 3, 2), int_lists(5, 11, 2))
def test_cropping_matches_onnxruntime(sizes, to, starts, ends):
    assume(all(old != new for old, new in zip(sizes, to, strict=True)))
    region = np.float32([0, 0, *np.divide(starts, 8) + 0.013, 1, 1, *np.divide(ends, 8) + 0.017])
    inputs = [noise(1, 2, *sizes), region, None, np.array([1, 2, *to])]
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    assert_matches_ort("Resize", inputs, mode="linear", **settings)


def test_cropping_to_the_same_size_still_crops():
    inputs = [np.float32([0, 2, 4]), np.float32([0, 0.5]), None, np.array([3])]
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    assert_same(run_node("Resize", inputs, **settings), np.float32([0, 1, 2]))


@given(int_lists(2, 9, 2), st.tuples(factors, factors), st.sampled_from(["nearest", "linear"]))
def test_the_old_forms_match_onnxruntime(sizes, scales, mode):
    assume(changes_size(sizes, scales))
    x, scales = noise(1, 2, *sizes), np.float32([1, 1, *scales])
    assert_matches_ort("Resize", [x, scales], opset=10, mode=mode)
    if min(scales) >= 1:
        assert_matches_ort("Upsample", [x, scales], opset=9, mode=mode)
        assert_matches_ort("Upsample", [x], opset=7, mode=mode, scales=scales.tolist())


def test_tf_half_pixel_for_nn_matches_onnxruntime():
    inputs = [noise(2, 2, 3, 5), NOTHING, np.float32([1, 1, 2, 0.5])]
    settings = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"}
    assert_matches_ort("Resize", inputs, opset=11, **settings)


def test_a_cubic_overshoot_of_integers_saturates():
    inputs = [np.uint8([0, 0, 255, 255]), None, np.float32([2])]
    real = run_node("Resize", [inputs[0].astype(np.float32), *inputs[1:]], mode="cubic")
    assert real.min() < 0
    assert_same(run_node("Resize", inputs, mode="cubic"), real.round().clip(0, 255).astype("u1"))


def test_nearest_resizes_strings():
    y = run_node("Resize", [np.array(["a", "b"], object), None, np.float32([2])])
    assert y.tolist() == ["a", "a", "b", "b"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_empty_batch_flows_through(mode):
    y = run_node("Resize", [noise(0, 2, 3), None, None, np.array([0, 2, 6])], mode=mode)
    assert_same(y, noise(0, 2, 6))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([np.float32([2, 2]), np.array([4, 4])], "either scales or sizes"),
        ([np.float32([2])], "needs 2 values as scales"),
        ([np.float32([1, -1])], "must be positive"),
        ([None, np.array([10**7, 10**7])], "of memory is free"),
    ],
)
def test_a_bad_target_is_explained(target, message):
    assert_refused(message, "Resize", [noise(2, 2), None, *target])
