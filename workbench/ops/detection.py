"""The operators of object detectors. Boxes are read on the host."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from workbench.errors import KernelError
from workbench.ops.machinery import Cost, Family, NodeShapes, Trait, UnknownCost, operators_of
from workbench.ops.machinery.namespace import Array, HostArray, Ints, Namespace, in_float32
from workbench.ops.routines import (
    on_host,
    require_choice,
    require_indices,
    require_rank,
    require_shape,
)

op = operators_of(Family.REDUCTION)

_BOXES_AT_ONCE = 128  # Suppression compares so many candidates with each other in one step.

# So many weighted pixels are pooled in one step. A CPU keeps them in its cache, and a GPU would
# rather have few launches.
_TERMS_ON_HOST, _TERMS_ON_DEVICE = 1 << 18, 1 << 25


class _Taps(NamedTuple):
    """Along one axis, the pixels that bins read and their weights: (regions, bins, 2 × samples)."""

    pixels: HostArray
    weights: HostArray


class _Group(NamedTuple):
    """Regions whose bins have equally many samples. Rows count on from one image to the next."""

    regions: HostArray
    rows: _Taps
    columns: _Taps


def roi_align_cost(node: NodeShapes) -> Cost:
    """8 × sampling_ratio² per output element; unknown when the ratio adapts to each region"""
    if (ratio := node.attributes.get("sampling_ratio", 0)) <= 0:
        return cost_of_regions(node)
    return Cost(other=8 * ratio**2 * node.output_size())


def cost_of_regions(node: NodeShapes) -> Cost:
    """unknown: it depends on the boxes"""
    raise UnknownCost("its work depends on the boxes that it gets")


@op("RoiAlign", cost=roi_align_cost)
@in_float32
def roi_align(
    xp: Namespace,
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str = "output_half_pixel",
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
) -> Array:
    require_choice("mode", mode, ("avg", "max"))
    transformations = ("half_pixel", "output_half_pixel")
    require_choice(
        "coordinate_transformation_mode", coordinate_transformation_mode, transformations
    )
    rois, batch_indices = xp.to_host(rois), xp.to_host(batch_indices)
    require_rank(batch_indices, 1, "batch indices")
    require_shape(rois, (len(batch_indices), 4), "regions")
    y = _empty_result(xp, x, batch_indices, (output_height, output_width))
    corners = rois.astype(x.dtype) * spatial_scale
    starts, extents = corners[:, :2], _finite(corners[:, 2:] - corners[:, :2])
    if coordinate_transformation_mode == "half_pixel":
        starts = starts - 0.5
    else:
        extents = np.maximum(extents, 1)
    bins = np.array([output_width, output_height], x.dtype)
    samples = (
        np.full_like(extents, sampling_ratio) if sampling_ratio > 0 else np.ceil(extents / bins)
    )
    alike = defaultdict(list)
    for region, (across, down) in enumerate(samples.tolist()):
        if min(across, down) > 0:
            alike[int(across), int(down)].append(region)
    groups = []
    for (across, down), members in alike.items():
        xp.require_memory((output_height, 2 * down, output_width, 2 * across, x.shape[1]), x.dtype)
        regions = np.array(members)
        (left, top), (width, height) = starts[regions].T, extents[regions].T
        rows = _bilinear_taps(top, height, output_height, down, x.shape[2])
        rows.pixels[...] += batch_indices[regions, None, None].astype(np.int64) * x.shape[2]
        columns = _bilinear_taps(left, width, output_width, across, x.shape[3])
        groups.append(_Group(regions, rows, columns))
    if y.size:
        _pool(xp, x, groups, mode, y)
    return y.transpose(0, 3, 1, 2)


@op("MaxRoiPool", cost=cost_of_regions)
@in_float32
def max_roi_pool(
    xp: Namespace, x: Array, *, rois: HostArray, pooled_shape: Ints, spatial_scale: float
) -> Array:
    require_rank(rois, 2, "regions")
    require_shape(rois, (len(rois), 5), "regions")
    rois = _finite(rois.astype(x.dtype))
    batch_indices, scaled = rois[:, 0].astype(np.int64), rois[:, 1:] * spatial_scale
    y = _empty_result(xp, x, batch_indices, pooled_shape)
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int64).tolist()
    images = xp.ascontiguousarray(xp.moveaxis(x, 1, -1))
    for region, (left, top, right, bottom) in enumerate(corners):
        rows, no_rows = _bin_pixels(top, bottom, pooled_shape[0], x.shape[2])
        columns, no_columns = _bin_pixels(left, right, pooled_shape[1], x.shape[3])
        image = images[int(batch_indices[region])]
        pixels = image[xp.asarray(rows[:, :, None, None]), xp.asarray(columns)]
        empty = xp.asarray(np.logical_or.outer(no_rows, no_columns)[..., None])
        y[region] = xp.where(empty, x.dtype.type(0), xp.max(xp.max(pixels, axis=1), axis=2))
    return xp.moveaxis(y, -1, 1)


@op(
    "NonMaxSuppression",
    Trait.SIZED_BY_DATA,
    cost=cost_of_regions,
    family=Family.OTHER,
    host_only=True,
)
def non_max_suppression(
    xp: Namespace,
    boxes: HostArray,
    scores: HostArray,
    *,
    max_output_boxes_per_class: int = 0,
    iou_threshold: float = 0.0,
    score_threshold: float | None,
    center_point_box: int,
) -> HostArray:
    require_rank(scores, 3, "scores")
    require_shape(boxes, (scores.shape[0], scores.shape[2], 4), "boxes")
    if not 0 <= iou_threshold <= 1:
        raise KernelError(f"has iou_threshold={iou_threshold}, which must be between 0 and 1")
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:  # A box of negative width then overlaps nothing.
        sides = [first - second / 2, first + second / 2]
    else:
        sides = [np.minimum(first, second), np.maximum(first, second)]
    corners = np.concatenate(sides, axis=-1)
    passing = np.full(scores.shape, True) if score_threshold is None else scores > score_threshold
    selected = []
    for image, category in np.argwhere(passing.any(axis=2)).tolist():
        (candidates,) = passing[image, category].nonzero()
        ranked = candidates[np.argsort(-scores[image, category, candidates], kind="stable")]
        kept = _suppress(corners[image], ranked, max_output_boxes_per_class, iou_threshold)
        selected += [(image, category, box) for box in kept]
    return np.array(selected, np.int64).reshape(-1, 3)


def _empty_result(xp: Namespace, x: Array, batch_indices: HostArray, bins: Ints) -> Array:
    """Zeros of the shape (regions, *bins, channels)."""
    require_rank(x, 4, "an input")
    require_indices(batch_indices, x.shape[0], "batch")
    if len(bins) != 2 or min(*bins, *x.shape[2:]) < 1:
        raise KernelError(f"cannot pool images of {list(x.shape[2:])} into bins of {list(bins)}")
    shape = (len(batch_indices), *bins, x.shape[1])
    xp.require_memory(shape, x.dtype)
    return xp.zeros(shape, dtype=x.dtype)


def _finite(regions: HostArray) -> HostArray:
    if (wrong := np.flatnonzero(~np.isfinite(regions).all(axis=1))).size:
        raise KernelError(f"got NaN or infinity among the coordinates of region {wrong[0]}")
    return regions


def _bilinear_taps(
    starts: HostArray, extents: HostArray, bins: int, samples: int, size: int
) -> _Taps:
    starts, widths = starts[:, None, None], extents[:, None, None] / bins
    within = (np.arange(samples, dtype=widths.dtype) + 0.5) * widths / samples
    points = starts + np.arange(bins, dtype=widths.dtype)[:, None] * widths + within
    on_image = (points >= -1) & (points <= size)
    points = np.minimum(np.maximum(points, 0), size - 1)
    below = np.floor(points)
    fractions, pixels = points - below, below.astype(np.int64)
    return _Taps(
        np.concatenate([pixels, np.minimum(pixels + 1, size - 1)], axis=2),
        np.concatenate([(1 - fractions) * on_image, fractions * on_image], axis=2),
    )


def _pool(xp: Namespace, x: Array, groups: list[_Group], mode: str, y: Array) -> None:
    """Fill in the bins of `y`, whose channels are last."""
    pixels, places = _pixels_read(xp, x, groups)
    for regions, rows, columns in groups:
        taps = rows.pixels.shape[2] * columns.pixels.shape[2]
        room = _TERMS_ON_HOST if on_host(x) else _TERMS_ON_DEVICE
        step = max(1, room // (taps * math.prod(y.shape[1:])))
        for start in range(0, len(regions), step):
            down = np.s_[start : start + step, :, None, :, None]
            across = np.s_[start : start + step, None, :, None, :]
            indices = places.take(rows.pixels[down] * x.shape[3] + columns.pixels[across])
            terms = xp.take(pixels, xp.asarray(indices.reshape(-1, taps)), axis=0)
            weights = xp.asarray((rows.weights[down] * columns.weights[across]).reshape(-1, taps))
            if mode == "max":
                # ONNX's own cases take the largest weighted pixel, not the largest sample.
                terms *= weights[:, :, None]
                pooled = xp.max(terms, axis=1)
            else:
                pooled = xp.matmul(weights[:, None], terms) / (taps // 4)
            y[xp.asarray(regions[start : start + step])] = pooled.reshape(-1, *y.shape[1:])


def _pixels_read(xp: Namespace, x: Array, groups: list[_Group]) -> tuple[Array, HostArray]:
    """A row of channels for each pixel that is read, and which row each pixel of `x` has.

    One index then fetches all channels, and a few regions do not cost a copy of the whole image.
    """
    batch, _, height, width = x.shape
    is_read = np.zeros((batch * height, width), bool)
    for regions, rows, columns in groups:
        count = len(regions)
        is_read[rows.pixels.reshape(count, -1, 1), columns.pixels.reshape(count, 1, -1)] = True
    read = np.flatnonzero(is_read)
    places = np.empty(is_read.size, np.int64)
    places[read] = np.arange(len(read))
    image, row, column = map(xp.asarray, np.unravel_index(read, (batch, height, width)))
    return xp.ascontiguousarray(x[image, :, row, column]), places


def _bin_pixels(first: int, last: int, bins: int, size: int) -> tuple[HostArray, HostArray]:
    """Along one axis, each bin's pixels (a short bin repeats its last), and which are empty."""
    # Caffe's layer, which this operator stands for, finds the edges in float32.
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / bins)
    begins = np.clip(np.floor(edges[:-1]) + first, 0, size).astype(np.int64)
    ends = np.clip(np.ceil(edges[1:]) + first, 0, size).astype(np.int64)
    pixels = begins[:, None] + np.arange(max(np.max(ends - begins), 1))
    return np.clip(np.minimum(pixels, ends[:, None] - 1), 0, size - 1), ends <= begins


def _suppress(corners: HostArray, ranked: HostArray, limit: int, threshold: float) -> list[int]:
    """The first `limit` of the ranked boxes that no better box, itself kept, overlaps too much."""
    kept: list[int] = []
    for start in range(0, len(ranked), _BOXES_AT_ONCE):
        if len(kept) >= limit:
            break
        group = ranked[start : start + _BOXES_AT_ONCE]
        if kept:
            group = group[~np.any(_overlap(corners[kept], corners[group]) > threshold, axis=0)]
        clashes = _overlap(corners[group], corners[group]) > threshold
        suppressed = np.full(len(group), False)
        for index, box in enumerate(group.tolist()):
            if not suppressed[index]:
                kept.append(box)
                suppressed |= clashes[index]
    return kept[: max(limit, 0)]


def _overlap(first: HostArray, second: HostArray) -> HostArray:
    """Intersection over union for every pair. It is NaN, and so not too much, for two points."""
    # With each coordinate contiguous, NumPy's inner loops run over boxes.
    a, b = first.T.copy()[:, :, None], second.T.copy()[:, None, :]
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    common = sides[0] * sides[1]
    ratio: HostArray = common / (math.prod(a[2:] - a[:2]) + math.prod(b[2:] - b[:2]) - common)
    return ratio
