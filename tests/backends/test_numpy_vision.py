"""The loops of GridSample, RoiAlign and suppression, against ONNX Runtime and portable kernels."""

import numpy as np
import pytest

from tests.support.cpu import assert_agrees, normal, poisoned, scattered, uses_loops
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node

each_mode = pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
each_padding = pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
each_arrangement = pytest.mark.parametrize(
    "arrangement", ["transposed", "spaced", "reversed", "misaligned"]
)


@each_mode
@each_padding
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample_matches_onnxruntime(mode, padding, align_corners):
    settings = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    cases = [((2, 3, 9, 14), (2, 71, 67, 2)), ((300, 1, 5, 7), (300, 3, 3, 2))]
    if mode != "cubic":
        cases.append(((1, 2, 4, 5, 6), (1, 9, 10, 11, 3)))
    for image, grid in cases:
        with uses_loops():
            inputs = [normal(image), normal(grid, 1)]
            assert_matches_ort("GridSample", inputs, opset=20, atol=1e-4, **settings)


@each_mode
@each_padding
@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("sizes", [(7,), (1, 6), (3, 4, 5)])
def test_wild_points_and_pixels_land_as_in_the_portable_kernel(mode, padding, align_corners, sizes):
    grid = normal((2, 1100, *[1] * (len(sizes) - 1), len(sizes)), 1)
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -12345678, 54321.5, 1, -1, 0]
    grid.flat[: 5 * len(wild) : 5] = wild
    grid[1] = (grid[1] * 8).round() / 8  # Many lie on a pixel, or halfway between two.
    settings = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    with uses_loops():
        assert_agrees("GridSample", [poisoned(normal((2, 3, *sizes))), grid], **settings)


@each_arrangement
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float16, 1e-3)])
def test_an_image_and_its_grid_may_lie_anyhow_in_memory(arrangement, dtype, tolerance):
    inputs = [normal((2, 3, 9, 14)), normal((2, 31, 33, 2), 1)]
    inputs = [scattered(x.astype(dtype), arrangement) for x in inputs]
    assert_agrees("GridSample", inputs, tolerance=tolerance)


def test_an_empty_image_gives_zeros_and_an_empty_grid_nothing():
    y = run_node("GridSample", [normal((1, 2, 0, 5)), normal((1, 40, 40, 2))])
    assert_same(y, np.zeros((1, 2, 40, 40), np.float32))
    y = run_node("GridSample", [normal((1, 2, 200, 200)), normal((1, 0, 3, 2))])
    assert y.shape == (1, 2, 0, 3)


@pytest.mark.parametrize("grid", [(1, 40, 40, 2), (2, 40, 40, 1), (2, 1600, 2)])
def test_a_grid_that_does_not_fit_is_refused(grid):
    assert_refused("a grid", "GridSample", [normal((2, 1, 5, 5)), normal(grid)])


def pooled_regions():
    """Some reach beyond the image, some are turned inside out, and one is a point."""
    starts = normal((40, 2)) * 20 + 20
    regions = np.hstack([starts, starts + normal((40, 2), 1) * 20 + 15])
    regions[:3] = [[5, 5, 5, 5], [0, 0, 42, 38], [-2, -2, 0, 0]]
    return [normal((3, 37, 19, 21)), regions, np.arange(40) % 3]


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 1, 3])
@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
def test_roi_align_matches_onnxruntime_and_puts_nan_in_its_place(mode, ratio, transformation):
    settings = {"output_height": 7, "output_width": 3, "spatial_scale": 0.5, "mode": mode}
    settings |= {"sampling_ratio": ratio, "coordinate_transformation_mode": transformation}
    x, regions, images = pooled_regions()
    upright = (regions[:, :2] <= regions[:, 2:]).all(axis=1)  # ONNX Runtime may refuse the others.
    with uses_loops():
        assert_matches_ort("RoiAlign", [x, regions[upright], images[upright]], **settings)
    assert np.isnan(assert_agrees("RoiAlign", [poisoned(x), regions, images], **settings)).any()


@each_arrangement
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float16, 1e-3)])
def test_regions_and_their_image_may_lie_anyhow_in_memory(arrangement, dtype, tolerance):
    x, regions, images = pooled_regions()
    inputs = [scattered(a, arrangement) for a in (x.astype(dtype), regions.astype(dtype), images)]
    with uses_loops():
        assert_agrees("RoiAlign", inputs, tolerance=tolerance, spatial_scale=0.5)


@pytest.mark.parametrize(
    ("slot", "value", "reason"),
    [
        (1, np.nan, "NaN or infinity"),
        (1, np.inf, "NaN or infinity"),
        (1, 1e9, "memory"),
        (2, 3, "batch index 3"),
        (2, -1, "batch index -1"),
    ],
)
def test_a_bad_region_of_a_large_image_is_refused(slot, value, reason):
    inputs = pooled_regions()
    inputs[slot].flat[-1] = value
    inputs[1][-1, 2] = 99
    assert_refused(reason, "RoiAlign", inputs, spatial_scale=0.5)


def test_no_regions_of_a_large_image_give_an_empty_result():
    x, regions, images = pooled_regions()
    assert run_node("RoiAlign", [x, regions[:0], images[:0]]).shape == (0, 37, 1, 1)


def detections(count=333):
    """Two images of three classes. Corners come in any order, and many scores are equal."""
    starts = normal((2, count, 2)) * 4
    boxes = np.concatenate([starts, starts + normal((2, count, 2), 1) * 3], axis=2)
    return [boxes.round(), normal((2, 3, count), 2).round(1)]


def limits(most=1 << 62, overlap=0.25, *least_score):
    return [np.array([most]), *np.float32([overlap, *least_score])[:, None]]


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize(
    "settings", [limits(), limits(1), limits(40, 0), limits(999, 1), limits(50, 0.5, 0.3)]
)
def test_suppression_matches_onnxruntime(settings, centres):
    with uses_loops():
        assert_matches_ort("NonMaxSuppression", detections() + settings, center_point_box=centres)
    assert_agrees("NonMaxSuppression", detections() + settings, center_point_box=centres)


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize("settings", [limits(), limits(999, 0, -np.inf), limits(9, 0.5, np.nan)])
def test_nan_and_infinity_are_selected_as_by_the_portable_kernel(settings, centres):
    boxes, scores = detections()
    boxes.flat[::13] = np.resize([np.nan, np.inf, -np.inf, 3e38, -3e38], boxes.flat[::13].size)
    scores.flat[::7] = np.resize([np.nan, -np.nan, np.inf, -np.inf, -0.0], scores.flat[::7].size)
    with uses_loops():
        inputs = [boxes, scores, *settings]
        assert_agrees("NonMaxSuppression", inputs, tolerance=0, center_point_box=centres)


@each_arrangement
def test_boxes_and_scores_may_lie_anyhow_in_memory(arrangement):
    inputs = [scattered(x, arrangement) for x in detections()]
    assert_agrees("NonMaxSuppression", inputs + limits(), tolerance=0)


@pytest.mark.parametrize("settings", [[], limits(0), limits(-1), limits(5, 0.5, 99)])
def test_nothing_may_be_selected(settings):
    assert_same(run_node("NonMaxSuppression", detections() + settings), np.zeros((0, 3), np.int64))


def test_too_few_boxes_are_refused():
    boxes, scores = detections()
    assert_refused("boxes", "NonMaxSuppression", [boxes[:, :-1], scores, *limits()])
