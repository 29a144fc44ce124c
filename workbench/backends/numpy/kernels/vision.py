"""GridSample, RoiAlign and NonMaxSuppression."""

import math

import numpy as np

from workbench.backends.numpy.kernels.table import are_floats, on_dense, on_dense_float32, plans
from workbench.backends.numpy.layout import FLOAT32, Layout
from workbench.backends.numpy.loops import regions, sampling, suppression
from workbench.backends.numpy.loops.launch import Call
from workbench.ops import detection, vision
from workbench.ops.machinery import Array, Namespace

_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
_MOST_SAMPLES = 64  # along a bin, if the node fixes their number


@plans(vision.grid_sample)
def grid_sample(
    xp: Namespace, x: Layout, grid: Layout, *, align_corners: int, mode: str, padding_mode: str
) -> Call | None:
    rank = x.ndim - 2
    if mode not in _TAPS or padding_mode not in sampling.PADDINGS or not are_floats(x, grid):
        return None
    if not 1 <= rank <= sampling.MOST_AXES or not x.size or not grid.size:
        return None
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        return None
    if math.prod(x.shape[2:]) > sampling.MOST_PIXELS:
        return None
    call = sampling.plan(x, grid, _TAPS[mode], padding_mode, bool(align_corners))
    return on_dense_float32(xp, call, x, grid)


@plans(detection.roi_align)
def roi_align(
    xp: Namespace,
    x: Layout,
    rois: Layout,
    batch_indices: Layout,
    *,
    coordinate_transformation_mode: str = "output_half_pixel",
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
) -> Call | None:
    bins, transformation = (output_height, output_width), coordinate_transformation_mode
    if mode not in ("avg", "max") or transformation not in ("half_pixel", "output_half_pixel"):
        return None
    if x.ndim != 4 or batch_indices.ndim != 1 or rois.shape != (batch_indices.size, 4):
        return None
    if not are_floats(x, rois) or batch_indices.dtype != np.int64 or min(rois.size, *bins) < 1:
        return None
    if max(math.prod(x.shape[2:]), math.prod(bins)) > sampling.MOST_PIXELS:
        return None
    if sampling_ratio > _MOST_SAMPLES:
        return None
    options = sampling_ratio, mode == "max", transformation == "half_pixel", spatial_scale
    call = regions.plan(x, batch_indices.size, bins, *options)
    call = on_dense_float32(xp, call, x, rois, batch_indices)
    reach = 4 * max(x.shape[2:])  # The samples of a vast region would take for ever.

    def run(x: Array, rois: Array, batch_indices: Array) -> Array:
        is_near = float(np.abs(rois).max()) * abs(spatial_scale) <= reach  # NaN is not.
        exist = batch_indices.view(np.uint64).max() < len(x)  # A negative index is vast here.
        return call(x, rois, batch_indices) if is_near and exist else None

    return run


@plans(detection.non_max_suppression)
def non_max_suppression(
    xp: Namespace,
    boxes: Layout,
    scores: Layout,
    *,
    max_output_boxes_per_class: int = 0,
    iou_threshold: float = 0.0,
    score_threshold: float | None,
    center_point_box: int,
) -> Call | None:
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        return None
    if not boxes.dtype == scores.dtype == FLOAT32 or scores.size >= 1 << 31:
        return None
    limit = min(max_output_boxes_per_class, scores.shape[2])
    if limit < 1 or not 0 <= iou_threshold <= 1:
        return None
    call = suppression.plan(scores, limit, bool(center_point_box), score_threshold, iou_threshold)
    return on_dense(call, boxes, scores)
