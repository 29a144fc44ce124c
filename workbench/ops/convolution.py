"""Convolutions, as matrix products over unrolled windows."""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe, is_float
from workbench.ops.activations import swish
from workbench.ops.machinery import Cost, Family, NodeShapes, operators_of, per_input_element
from workbench.ops.machinery.namespace import Array, HostArray, Ints, Namespace, in_float32
from workbench.ops.routines import add_channel_bias, require_choice, require_rank, require_shape
from workbench.ops.routines.arrays import require_one_dtype
from workbench.ops.routines.interpolation import sample
from workbench.ops.routines.products import matrix_product
from workbench.ops.routines.windows import (
    Windows,
    overlap_add,
    pad_image,
    sliding_windows,
    span,
    transposed_windows,
    window_view,
)

op = operators_of(Family.CONTRACTION)

_UNROLLED_BYTES = 1 << 27  # Unrolling multiplies an image by the kernel's size, so go in bands.


def check_filters(
    x: Array, w: Array, group: int, kernel_shape: Ints | None, *, transposed: bool = False
) -> None:
    """Raise KernelError unless the weights `w` fit the input `x`."""
    require_rank(x, 3, "an input", or_more=True)
    if is_float(x.dtype):
        require_one_dtype(x, w)
    require_rank(w, x.ndim, "weights")
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise KernelError(f"has kernel_shape={list(kernel_shape)}, but the weights {describe(w)}")
    if group < 1 or w.shape[0] % group:
        raise KernelError(f"cannot split the weights {describe(w)} into {group} groups")
    channels = w.shape[0] if transposed else w.shape[1] * group
    if x.shape[1] != channels:
        raise KernelError(
            f"got {describe(x)}, which has {x.shape[1]} channels on axis 1, "
            f"but its weights {describe(w)} with group={group} are for {channels}"
        )


def convolve(xp: Namespace, x: Array, w: Array, windows: Windows, group: int) -> Array:
    """A convolution without bias, of float32 or float64 operands that have been checked."""
    batch, features, depth = x.shape[0], w.shape[0], w.shape[1] * windows.taps
    shape = (batch, features, *windows.counts)
    xp.require_memory(shape, x.dtype)
    if x.size == 0 or 0 in shape:
        return xp.zeros(shape, dtype=x.dtype)
    filters = w.reshape(group, features // group, depth)
    patches = window_view(xp, pad_image(xp, x, windows), windows)

    def band(rows: slice) -> Array:
        part = patches[(slice(None),) * (2 + windows.rank) + (rows,)]
        xp.require_memory(part.shape, x.dtype)
        y = matrix_product(xp, filters, part.reshape(batch, group, depth, -1))
        return y.reshape(batch, features, -1, *windows.counts[1:])

    height = windows.counts[0]
    step = max(1, _UNROLLED_BYTES * height // patches.nbytes)
    if step >= height:
        return band(slice(None))
    y = xp.empty(shape, dtype=x.dtype)
    for top in range(0, height, step):
        y[:, :, top : top + step] = band(slice(top, top + step))
    return y


def conv_cost(node: NodeShapes) -> Cost:
    """kernel × input channels per group MACs per output element; 1 more operation with a bias"""
    outputs = node.output_size()
    return Cost(outputs * math.prod(node.input(1)[1:]), outputs * int(node.has_input(2)))


@op("Conv", cost=conv_cost)
@in_float32
def conv(
    xp: Namespace,
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str,
    dilations: Ints | None,
    group: int,
    kernel_shape: Ints | None,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    check_filters(x, w, group, kernel_shape)
    windows = sliding_windows(
        x.shape[2:], w.shape[2:], auto_pad=auto_pad, pads=pads, strides=strides, dilations=dilations
    )
    return add_channel_bias(xp, convolve(xp, x, w, windows, group), b)


def conv_transpose_cost(node: NodeShapes) -> Cost:
    """kernel × output channels per group MACs per input element; 1 per output element for a bias"""
    bias = node.output_size() if node.has_input(2) else 0
    return Cost(node.input_size() * math.prod(node.input(1)[1:]), bias)


@op("ConvTranspose", cost=conv_transpose_cost)
@in_float32
def conv_transpose(
    xp: Namespace,
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str,
    dilations: Ints | None,
    group: int,
    kernel_shape: Ints | None,
    output_padding: Ints | None,
    output_shape: Ints | None,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    check_filters(x, w, group, kernel_shape, transposed=True)
    windows = transposed_windows(
        x.shape[2:],
        w.shape[2:],
        auto_pad=auto_pad,
        pads=pads,
        strides=strides,
        dilations=dilations,
        output_padding=output_padding,
        output_shape=output_shape,
    )
    batch, depth, features = x.shape[0], x.shape[1] // group, w.shape[1]
    filters = w.reshape(group, depth, features * windows.taps).transpose(0, 2, 1)
    columns = matrix_product(xp, filters, x.reshape(batch, group, depth, math.prod(x.shape[2:])))
    columns = columns.reshape(batch, group * features, windows.taps, *windows.counts)
    return add_channel_bias(xp, overlap_add(xp, columns, windows), b)


def deform_conv_cost(node: NodeShapes) -> Cost:
    """Conv's MACs; 2 × 2ⁿ for each point sampled in n dimensions; 1 per output for a bias"""
    batch, _, *counts = node.output()
    samples = batch * node.input()[1] * math.prod(node.input(1)[2:]) * math.prod(counts)
    others = samples * (2 * 2 ** len(counts) + int(node.has_input(4)))
    return Cost(conv_cost(node).macs, others + node.output_size() * int(node.has_input(3)))


@op("DeformConv", cost=deform_conv_cost)
@in_float32
def deform_conv(
    xp: Namespace,
    x: Array,
    w: Array,
    offset: Array,
    b: Array | None = None,
    mask: Array | None = None,
    *,
    dilations: Ints | None,
    group: int,
    kernel_shape: Ints | None,
    offset_group: int,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    check_filters(x, w, group, kernel_shape)
    windows = sliding_windows(
        x.shape[2:], w.shape[2:], pads=pads, strides=strides, dilations=dilations
    )
    batch, channels, features = x.shape[0], x.shape[1], w.shape[0]
    if offset_group < 1 or channels % offset_group:
        raise KernelError(f"cannot split {channels} channels into {offset_group} offset groups")
    taps, pixels = windows.taps, math.prod(windows.counts)
    require_shape(offset, (batch, offset_group * taps * windows.rank, *windows.counts), "offsets")
    require_shape(mask, (batch, offset_group * taps, *windows.counts), "a mask")

    fields = batch * offset_group
    resting = xp.asarray(_tap_coordinates(windows).astype(x.dtype))
    points = resting + offset.reshape(fields, taps, windows.rank, pixels)
    images = x.reshape(fields, channels // offset_group, *x.shape[2:])
    columns = sample(xp, images, [points[:, :, axis] for axis in range(windows.rank)])
    if mask is not None:
        columns = columns * mask.reshape(fields, 1, taps, pixels)
    depth = w.shape[1] * taps
    filters = w.reshape(group, features // group, depth)
    y = matrix_product(xp, filters, columns.reshape(batch, group, depth, pixels))
    return add_channel_bias(xp, y.reshape(batch, features, *windows.counts), b)


def _tap_coordinates(windows: Windows) -> HostArray:
    """Where each tap of each window lies in the image, with the shape (taps, axes, windows)."""
    taps = np.indices(windows.kernel).reshape(windows.rank, -1).T * windows.dilations
    starts = np.indices(windows.counts).reshape(windows.rank, -1).T * windows.strides
    coordinates: HostArray = taps[:, :, None] + (starts - windows.begins).T
    return coordinates


def causal_conv_cost(node: NodeShapes) -> Cost:
    """kernel MACs per output element; 1 more operation with a bias, and 5 with an activation"""
    activation = 0 if node.attributes.get("activation", "none") == "none" else 5
    macs, bias = conv_cost(node)
    return Cost(macs, bias + activation * node.output_size())


@op("CausalConvWithState", cost=causal_conv_cost)
@in_float32
def causal_conv_with_state(
    xp: Namespace,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    past_state: Array | None = None,
    *,
    activation: str,
    dilation: int = 1,
) -> tuple[Array, Array]:
    require_choice("activation", activation, ("none", "silu", "swish"))
    require_rank(x, 3, "an input")
    require_rank(weight, 3, "weights")
    (batch, channels, length), kernel = x.shape, weight.shape[2]
    require_shape(weight, (channels, 1, kernel), "weights")
    history = span(kernel, dilation) - 1
    windows = sliding_windows([history + length], [kernel], dilations=[dilation])
    require_shape(past_state, (batch, channels, history), "a past state")
    if past_state is None:
        xp.require_memory((batch, channels, history), x.dtype)
        past_state = xp.zeros((batch, channels, history), dtype=x.dtype)
    signal = xp.concatenate([past_state, x], axis=2)
    y = add_channel_bias(xp, convolve(xp, signal, weight, windows, channels), bias)
    return y if activation == "none" else swish(xp, y, alpha=1), signal[:, :, length:].copy()


@op("Col2Im", cost=per_input_element(1), family=Family.MOVEMENT)
@in_float32
def col2im(
    xp: Namespace,
    x: Array,
    *,
    image_shape: Ints,
    block_shape: Ints,
    dilations: Ints | None,
    pads: Ints | None,
    strides: Ints | None,
) -> Array:
    require_rank(x, 3, "an input")
    windows = sliding_windows(
        image_shape, block_shape, pads=pads, strides=strides, dilations=dilations
    )
    blocks = math.prod(windows.counts)
    if x.shape[1] % windows.taps or x.shape[2] != blocks:
        raise KernelError(
            f"needs an input of shape [batch, channels × {windows.taps}, {blocks}] for an image of "
            f"{list(image_shape)} in blocks of {list(block_shape)}, but got {describe(x)}"
        )
    columns = x.reshape(x.shape[0], x.shape[1] // windows.taps, windows.taps, *windows.counts)
    return overlap_add(xp, columns, windows)
