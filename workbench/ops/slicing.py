"""Operators that cut pieces out of a tensor or add a border to it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ops.machinery import Array, HostArray, Ints, Namespace, free, normalize_axis
from workbench.ops.machinery.registry import Family, Trait, operators_of
from workbench.ops.routines import along, as_scalar, normalize_axes, require_choice, zeros

op = operators_of(Family.MOVEMENT)


@op("Slice", Trait.PICKS, cost=free, moves=[0])
def slice_tensor(
    xp: Namespace,
    x: Array,
    *,
    starts: Ints,
    ends: Ints,
    axes: Ints | None = None,
    steps: Ints | None = None,
) -> Array:
    return x[_slices(x.shape, tuple(starts), tuple(ends), tuple(axes or ()), tuple(steps or ()))]


@functools.lru_cache(maxsize=1024)  # Every layer of a decoder asks the same, at every token.
def _slices(shape: Ints, starts: Ints, ends: Ints, axes: Ints, steps: Ints) -> tuple[Any, ...]:
    axes = normalize_axes(axes or range(len(starts)), len(shape))
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise KernelError(
            f"needs as many starts, ends, axes and steps, but got {len(starts)}, {len(ends)}, "
            f"{len(axes)} and {len(steps)}"
        )
    index = [slice(None)] * len(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = _clamped_slice(start, end, step, shape[axis])
    return (*index, ...)


def _clamped_slice(start: int, end: int, step: int, size: int) -> slice:
    if step == 0:
        raise KernelError("has a step of 0")
    # Going backwards from before the first element, Python takes nothing and ONNX takes the first.
    start, end, step = slice(max(start, -size), end, step).indices(size)
    limit = max(size, 1)  # A huge step would overflow the stride.
    return slice(max(start, 0), None if end < 0 else end, max(-limit, min(step, limit)))


@op("Split", cost=free, moves=[0])
def split_tensor(
    xp: Namespace,
    x: Array,
    *,
    split: Ints | None,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> tuple[Array, ...]:
    axis = normalize_axis(axis, x.ndim)
    if not split:
        count, size = num_outputs or output_count, x.shape[axis]
        if size % count and not num_outputs:
            raise KernelError(f"cannot split axis {axis} of {describe(x)} into {count} equal parts")
        chunk = -(-size // count)
        split = [max(0, min(chunk, size - part * chunk)) for part in range(count)]
    if len(split) != output_count:
        raise KernelError(f"has {output_count} outputs for {len(split)} parts")
    return tuple(cut(x, split, axis))


def cut(x: Array, sizes: Ints, axis: int) -> list[Array]:
    """Consecutive pieces of `x` with the given sizes along `axis`."""
    if sum(sizes) != x.shape[axis] or any(size < 0 for size in sizes):
        raise KernelError(f"cannot split axis {axis} of {describe(x)} into sizes {list(sizes)}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[along(axis, slice(start, end))] for start, end in bounds]


@op("Pad", Trait.GROWS, cost=free)
def pad(
    xp: Namespace,
    x: Array,
    constant_value: Array | None = None,
    *,
    pads: Ints,
    mode: str,
    axes: Ints | None = None,
    value: float | None = None,
) -> Array:
    axes = range(x.ndim) if axes is None else normalize_axes(axes, x.ndim)
    if len(pads) != 2 * len(axes):
        raise KernelError(f"needs {2 * len(axes)} pads for {describe(x)}, but got {list(pads)}")
    margins = [(0, 0)] * x.ndim
    for slot, axis in enumerate(axes):
        margins[axis] = pads[slot], pads[slot + len(axes)]
    shape = [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)]
    if any(size < 0 for size in shape):
        raise KernelError(f"has pads {list(pads)}, which remove more than {describe(x)} has")
    xp.require_memory(shape, x.dtype)

    require_choice("mode", mode, ("constant", *_BORDER_SOURCES))
    if mode != "constant":
        for axis, margin in enumerate(margins):
            if any(margin):
                sources = _source_positions(x, axis, margin, mode)
                x = xp.take(x, xp.asarray(sources), axis=axis)
        return x
    if constant_value is not None and constant_value.size:
        return _framed(xp, x, margins, as_scalar(constant_value, "constant value"))
    return _framed(xp, x, margins, value)


def _reflected(position: HostArray, size: int) -> HostArray:
    last = size - 1
    return np.asarray(last - np.abs(position % max(2 * last, 1) - last))


_BORDER_SOURCES: dict[str, Callable[[HostArray, int], HostArray]] = {
    "reflect": _reflected,
    "edge": lambda position, size: np.clip(position, 0, size - 1),
    "wrap": np.mod,
}


def _source_positions(x: Array, axis: int, margin: tuple[int, int], mode: str) -> HostArray:
    """Where each element of the padded axis comes from. Negative pads crop first."""
    before, after = margin
    first = max(-before, 0)
    kept = x.shape[axis] - first - max(-after, 0)
    length = x.shape[axis] + before + after
    if kept <= 0 < length:
        raise KernelError(f"has no element left to repeat along axis {axis} of {describe(x)}")
    return first + _BORDER_SOURCES[mode](np.arange(length) - max(before, 0), max(kept, 1))


def _framed(
    xp: Namespace, x: Array, margins: Sequence[tuple[int, int]], fill: Array | float | None
) -> Array:
    """`x` with a constant border, zero by default. A negative margin crops."""
    shape, source, target = [], [], []
    for size, (before, after) in zip(x.shape, margins, strict=True):
        kept = max(size + min(before, 0) + min(after, 0), 0)
        shape.append(size + before + after)
        source.append(slice(max(-before, 0), max(-before, 0) + kept))
        target.append(slice(max(before, 0), max(before, 0) + kept))
    if fill is None:
        y = zeros(xp, shape, x.dtype)
    else:
        y = xp.empty(shape, x.dtype)
        y[...] = fill
    y[(*target, ...)] = x[(*source, ...)]
    return y


@op("CenterCropPad", cost=free)
def center_crop_pad(xp: Namespace, x: Array, *, shape: Ints, axes: Ints | None) -> Array:
    axes = range(x.ndim) if axes is None else normalize_axes(axes, x.ndim)
    if len(shape) != len(axes) or any(size < 0 for size in shape):
        raise KernelError(f"needs {len(axes)} sizes for {describe(x)}, but got {list(shape)}")
    margins, target = [(0, 0)] * x.ndim, list(x.shape)
    for axis, size in zip(axes, shape, strict=True):
        growth = size - x.shape[axis]
        before = growth // 2 if growth > 0 else -(-growth // 2)
        margins[axis], target[axis] = (before, growth - before), size
    xp.require_memory(target, x.dtype)
    return _framed(xp, x, margins, None)
