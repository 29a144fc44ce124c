"""Resize and Upsample. Each axis is resampled in turn, by a table made on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.machinery import Cost, Family, NodeShapes, Trait, operators_of
from workbench.ops.machinery.namespace import Array, Floats, HostArray, Ints, Namespace
from workbench.ops.routines import along_axis, choose, normalize_axes, require_choice
from workbench.ops.routines.interpolation import RADII, as_real, filter_weights, from_real

op = operators_of(Family.MOVEMENT)

_HOST = Namespace()


class Axis(NamedTuple):
    """How one axis changes. Its scale is `grow / shrink`, kept apart so that ties stay exact."""

    old: int
    new: int
    grow: float = 1
    shrink: float = 1
    start: float = 0  # The region of interest, as fractions of the axis.
    end: float = 1

    def unscale(self, x: HostArray) -> HostArray:
        return x * self.shrink / self.grow

    def between_corners(self, x: HostArray) -> HostArray:
        return np.asarray(x * (self.old - 1) / max(self.new - 1, 1))

    def in_region(self, x: HostArray) -> HostArray:
        fraction = x / (self.new - 1) if self.new > 1 else x + 0.5
        return (self.start * (1 - fraction) + self.end * fraction) * (self.old - 1)

    def centred(self, x: HostArray) -> HostArray:
        return self.unscale(x + 0.5 - self.new / 2) + (self.old - 1) / 2


_SOURCE_COORDINATES: dict[str, Callable[[Axis, HostArray], HostArray]] = {
    "half_pixel": lambda axis, x: axis.unscale(x + 0.5) - 0.5,
    "half_pixel_symmetric": Axis.centred,
    "pytorch_half_pixel": lambda axis, x: axis.unscale(x + 0.5) - 0.5 if axis.new > 1 else x,
    "align_corners": Axis.between_corners,
    "asymmetric": Axis.unscale,
    "tf_half_pixel_for_nn": lambda axis, x: axis.unscale(x + 0.5),
    "tf_crop_and_resize": Axis.in_region,
}

_ROUNDINGS: dict[str, Callable[[HostArray], HostArray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def resize_cost(node: NodeShapes) -> Cost:
    """0 for nearest; else 2 × the filter's taps per output element, for each axis resized"""
    taps = 2 * RADII.get(node.attributes.get("mode", "nearest"), 0)
    if not taps:
        return Cost()
    resized = sum(old != new for old, new in zip(node.input(), node.output(), strict=True))
    return Cost(other=2 * taps * resized * node.output_size())


@op("Resize", Trait.GROWS, since=11, cost=resize_cost)
def resize(
    xp: Namespace,
    x: Array,
    *,
    roi: Floats | None,
    scales: Floats | None,
    sizes: Ints | None,
    antialias: int = 0,
    axes: Ints | None,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str,
    nearest_mode: str,
) -> Array:
    require_choice("mode", mode, ("nearest", *RADII))
    locate = choose(
        "coordinate_transformation_mode", coordinate_transformation_mode, _SOURCE_COORDINATES
    )
    rounding = choose("nearest_mode", nearest_mode, _ROUNDINGS)
    cropping = coordinate_transformation_mode == "tf_crop_and_resize"
    changes = _changes(
        x.shape, roi if cropping else None, scales, sizes, axes, keep_aspect_ratio_policy
    )
    y, outside = _starting_point(xp, x, changes, mode), []
    for position, axis in _in_order(changes, y):
        # A scale such as 0.6 is only as exact as float32: any more digits would move the ties.
        exact = np.float32 if scales and mode == "nearest" else np.float64
        source = locate(axis, np.arange(axis.new, dtype=exact))
        if mode == "nearest":
            y = _pick(xp, y, position, rounding(source))
        else:
            stretch = max(axis.shrink / axis.grow, 1) if antialias else 1
            pixels, weights = _filter_table(source, mode, stretch, cubic_coeff_a)
            if exclude_outside:
                weights[(pixels < 0) | (pixels >= axis.old)] = 0
            y = _blend(xp, y, position, pixels, weights)
        if cropping:
            outside.append(along_axis((source < 0) | (source > axis.old - 1), position, x.ndim))
    for beyond in outside:
        y = xp.where(xp.asarray(beyond), xp.full((), extrapolation_value, dtype=y.dtype), y)
    return _finished(xp, y, x)


@op("Resize", Trait.GROWS, cost=resize_cost)
@op("Upsample", cost=resize_cost)
def resize_by_scales(xp: Namespace, x: Array, *, scales: Floats, mode: str) -> Array:
    """These old forms leave coordinates open. They mean what exporters and runtimes have meant."""
    mode = "linear" if mode == "bilinear" else mode
    require_choice("mode", mode, ("nearest", "linear"))
    changes = _changes(x.shape, None, scales, None, None, "stretch")
    y = _starting_point(xp, x, changes, mode)
    for position, axis in _in_order(changes, y):
        source = axis.unscale(np.arange(axis.new, dtype=np.float32))
        if mode == "nearest":
            y = _pick(xp, y, position, np.floor(source) if axis.grow >= 1 else np.ceil(source))
        else:
            y = _blend(xp, y, position, *_filter_table(source, mode))
    return _finished(xp, y, x)


def resized_shape(
    shape: Sequence[int],
    *,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    axes: Ints | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> tuple[int, ...]:
    """The output's shape, for an input whose sizes are known."""
    changes = _changes(shape, None, scales, sizes, axes, keep_aspect_ratio_policy)
    return tuple(axis.new for axis in changes)


def _changes(
    shape: Sequence[int],
    roi: Floats | None,
    scales: Floats | None,
    sizes: Ints | None,
    axes: Ints | None,
    policy: str,
) -> list[Axis]:
    """What happens to every axis. An empty `roi`, `scales` or `sizes` is one that was left out."""
    chosen = normalize_axes(axes, len(shape)) if axes else list(range(len(shape)))
    if bool(scales) == bool(sizes):
        raise KernelError("needs either scales or sizes, and not both")
    for name, given, each in (("scales", scales, 1), ("sizes", sizes, 1), ("roi", roi, 2)):
        if given and len(given) != each * len(chosen):
            raise KernelError(f"needs {each * len(chosen)} values as {name}, but got {list(given)}")
    olds = [shape[axis] for axis in chosen]
    resized = _scaled(olds, scales) if scales else _sized(olds, sizes or (), policy)
    changes = [Axis(size, size) for size in shape]
    for index, (position, axis) in enumerate(zip(chosen, resized, strict=True)):
        start, end = roi[index :: len(chosen)] if roi else (0, 1)
        changes[position] = axis._replace(start=start, end=end)
    return changes


def _scaled(olds: Ints, scales: Floats) -> list[Axis]:
    if not all(0 < scale < math.inf for scale in scales):
        raise KernelError(f"has the scales {list(scales)}, which must be positive")
    # In float32, 10 × 0.7 is the 7 that was meant. No runtime lets the region change the size.
    return [
        Axis(old, int(np.float32(old) * np.float32(scale)), scale)
        for old, scale in zip(olds, scales, strict=True)
    ]


def _sized(olds: Ints, sizes: Ints, policy: str) -> list[Axis]:
    pairs = list(zip(olds, sizes, strict=True))
    if any(new < 0 or (new and not old) for old, new in pairs):
        raise KernelError(f"cannot resize axes of the sizes {list(olds)} to {list(sizes)}")
    pick = choose(
        "keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max}
    )
    if pick is None or 0 in olds:
        return [Axis(old, new, new, old) for old, new in pairs]
    shrink, grow = pick(pairs, key=lambda pair: pair[1] / pair[0])
    return [Axis(old, (2 * old * grow + shrink) // (2 * shrink), grow, shrink) for old in olds]


def _starting_point(xp: Namespace, x: Array, changes: Sequence[Axis], mode: str) -> Array:
    """What the passes start from: `x` in a type that they can work in, or the empty result."""
    shape = [axis.new for axis in changes]
    if 0 in shape:
        return xp.empty(shape, dtype=x.dtype)
    if mode != "nearest" and x.dtype.kind == "O":
        raise KernelError(f"cannot interpolate {describe(x)}; only mode='nearest' can resize it")
    y = x if mode == "nearest" else as_real(xp, x)
    xp.require_memory(shape, y.dtype)
    return y


def _finished(xp: Namespace, y: Array, x: Array) -> Array:
    if y.dtype == x.dtype:
        return y
    return from_real(xp, xp.rint(y) if x.dtype.kind in "iub" else y, x.dtype)


def _in_order(changes: Sequence[Axis], y: Array) -> list[tuple[int, Axis]]:
    """The axes that need a pass. Inner axes are slow to gather, so they go when `y` is small."""
    needed = [
        (position, axis)
        for position, axis in enumerate(changes)
        if y.size and (axis.grow != axis.shrink or (axis.start, axis.end) != (0, 1))
    ]
    shrinking = [(position, axis) for position, axis in needed if axis.new < axis.old]
    return shrinking + [item for item in reversed(needed) if item not in shrinking]


def _filter_table(
    source: HostArray, mode: str, stretch: float = 1, cubic_a: float = -0.75
) -> tuple[HostArray, HostArray]:
    """Pixels and their weights, each with the shape (taps, output size)."""
    radius = math.ceil(RADII[mode] * stretch)
    pixels = np.floor(source) + np.arange(1 - radius, 1 + radius)[:, None]
    return pixels, filter_weights(_HOST, (pixels - source) / stretch, mode, cubic_a)


def _pick(xp: Namespace, x: Array, axis: int, pixels: HostArray) -> Array:
    """The pixel at each position along one axis. The edges repeat outwards."""
    indices = np.clip(pixels, 0, x.shape[axis] - 1).astype(np.int64)
    return xp.take(x, xp.asarray(indices), axis=axis)


def _blend(xp: Namespace, x: Array, axis: int, pixels: HostArray, weights: HostArray) -> Array:
    totals = weights.sum(axis=0)
    shares = xp.asarray((weights / np.where(totals == 0, 1, totals)).astype(x.dtype))
    y = _pick(xp, x, axis, pixels[0]) * along_axis(shares[0], axis, x.ndim)
    for tap in range(1, len(pixels)):
        y += _pick(xp, x, axis, pixels[tap]) * along_axis(shares[tap], axis, x.ndim)
    return y
