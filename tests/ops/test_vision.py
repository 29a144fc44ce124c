import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.layers import flags, int_lists, noise, seeds
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node

paddings = st.sampled_from(["zeros", "border", "reflection"])


@given(
    int_lists(2, 6, 3),
    st.sampled_from(["nearest", "linear", "cubic"]),
    paddings,
    flags,
    flags,
    seeds,
)
def test_grid_sample_matches_onnxruntime(sizes, mode, padding, align_corners, volume, seed):
    rank = 3 if volume and mode != "cubic" else 2
    inputs = [noise(2, 3, *sizes[:rank]), noise(2, *[3] * rank, rank, seed=seed) * 1.5]
    settings = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    assert_matches_ort("GridSample", inputs, opset=20, atol=1e-4, **settings)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_takes_the_names_of_opset_16(mode):
    assert_matches_ort("GridSample", [noise(1, 2, 4, 5), noise(1, 3, 3, 2)], opset=16, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_far_points_are_zero_even_beside_a_nan_pixel_and_a_nan_point_stays(mode):
    x, grid = np.float32([[[np.nan, 1, 2]]]), np.float32([[[-9], [np.inf], [np.nan]]])
    assert_same(run_node("GridSample", [x, grid], mode=mode), np.float32([[[0, 0, np.nan]]]))


def test_grid_sample_keeps_an_integer_type():
    inputs = [np.uint8([[[0, 255]]]), np.float32([[[0], [1]]])]
    assert_same(run_node("GridSample", inputs, align_corners=1), np.uint8([[[127, 255]]]))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("image", [(3, 5), (2, 3, 4)])
def test_affine_grid_matches_onnxruntime(image, align_corners):
    inputs = [noise(2, len(image), len(image) + 1), np.array([2, 1, *image])]
    assert_matches_ort("AffineGrid", inputs, align_corners=align_corners)


def boxes(count, seed, spread=6):
    corners = noise(count, 2, seed=seed) * spread + 5
    return np.hstack([corners, corners + np.abs(noise(count, 2, seed=seed + 1)) * 6])


@given(
    int_lists(1, 4, 2),
    st.integers(0, 3),
    st.sampled_from(["avg", "max"]),
    st.sampled_from([None, "half_pixel", "output_half_pixel"]),
    seeds,
)
def test_roi_align_matches_onnxruntime(bins, ratio, mode, transformation, seed):
    settings = {"output_height": bins[0], "output_width": bins[1], "sampling_ratio": ratio}
    settings |= {"mode": mode, "spatial_scale": 0.5, "opset": 16 if transformation else 10}
    inputs = [noise(2, 3, 7, 9), boxes(4, seed), np.array([1, 0, 0, 1])]
    assert_matches_ort(
        "RoiAlign", inputs, coordinate_transformation_mode=transformation, **settings
    )


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_many_regions_are_pooled_in_several_steps_and_keep_their_order(mode, ratio):
    regions = boxes(150, 0, spread=12)
    regions[::9, 2:] = regions[::9, :2]  # An adaptive ratio gives these no sample.
    inputs = [noise(3, 20, 15, 17), regions, np.arange(150) % 3]
    settings = {"output_height": 7, "output_width": 6, "sampling_ratio": ratio, "mode": mode}
    assert_matches_ort("RoiAlign", inputs, **settings)


def test_a_nan_pixel_reaches_only_the_bins_that_read_it():
    x = np.ones((1, 1, 8, 8), np.float32)
    x[0, 0, 6, 6] = np.nan
    inputs = [x, np.float32([[0, 0, 8, 8], [1, 1, 4, 4]]), np.array([0, 0])]
    y = run_node("RoiAlign", inputs, output_height=2, output_width=2)
    assert_same(y.ravel(), np.float32([1, 1, 1, np.nan, 1, 1, 1, 1]))


@given(int_lists(1, 7, 2), st.sampled_from([0.5, 1.0]), seeds)
def test_max_roi_pool_matches_onnxruntime(bins, scale, seed):
    regions = np.hstack([np.float32([[1], [0], [1]]), boxes(3, seed).round()])
    inputs = [noise(2, 3, 7, 9), regions]
    assert_matches_ort("MaxRoiPool", inputs, pooled_shape=bins, spatial_scale=scale)


def test_no_regions_give_an_empty_result():
    y = run_node("RoiAlign", [noise(1, 3, 4, 4), noise(0, 4), np.int64([])], output_height=2)
    assert_same(y, noise(0, 3, 2, 1))


def test_bad_regions_are_named():
    x = noise(1, 1, 4, 4)
    assert_refused("batch index 1", "RoiAlign", [x, boxes(1, 0), np.array([1])])
    assert_refused("NaN or infinity", "RoiAlign", [x, boxes(1, 0) * np.nan, np.array([0])])
    assert_refused("memory", "RoiAlign", [x, np.float32([[0, 0, 1e9, 1e9]]), np.array([0])])
    endless = np.float32([[-3e38, 0, 3e38, 1]])
    assert_refused("NaN or infinity", "RoiAlign", [x, endless, np.array([0])])


@given(
    st.sampled_from([1, 30, 700]), st.sampled_from([0, 5, 999]), int_lists(0, 3, 2), flags, seeds
)
def test_non_max_suppression_matches_onnxruntime(count, limit, thresholds, centres, seed):
    corners = np.stack([boxes(count, seed), boxes(count, seed + 2)])
    scores = noise(2, 2, count, seed=seed).round(1)  # Equal scores go by position.
    inputs = [corners, scores, np.array([limit]), *np.float32(thresholds)[:, None] / 4]
    assert_matches_ort("NonMaxSuppression", inputs[: 4 + seed % 2], center_point_box=centres)


def test_non_max_suppression_of_no_boxes_selects_nothing():
    y = run_node("NonMaxSuppression", [noise(1, 0, 4), noise(1, 2, 0), np.array([5])])
    assert_same(y, np.zeros((0, 3), np.int64))


def test_a_grey_image_decodes_to_three_channels_and_a_broken_one_to_nothing():
    pixels, file = noise(20, 30, dtype="u1"), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    encoded = np.frombuffer(file.getvalue(), np.uint8)
    assert_same(run_node("ImageDecoder", [encoded]), np.dstack([pixels] * 3))
    assert run_node("ImageDecoder", [encoded[:200]]).size == 0
