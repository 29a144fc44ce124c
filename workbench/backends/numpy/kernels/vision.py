"""GridSample and NonMaxSuppression."""

import math

from workbench.backends.numpy.kernels.table import are_floats, on_dense, on_dense_float32, plans
from workbench.backends.numpy.layout import FLOAT32, Layout
from workbench.backends.numpy.loops import sampling, suppression
from workbench.backends.numpy.loops.launch import Call
from workbench.ops import detection, vision
from workbench.ops.machinery import Namespace

_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}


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
