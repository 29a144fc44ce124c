"""Shape rules of convolution, pooling and resizing, which share their geometry with the kernels."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Sizes
from workbench.analysis.shapes.query import Query, Undetermined
from workbench.analysis.shapes.rules import Shapes, axes_of, differ, exact_number, rule
from workbench.errors import KernelError
from workbench.ir.types import format_shape
from workbench.ops.machinery import Size
from workbench.ops.resize import resized_shape
from workbench.ops.routines import sliding_windows, transposed_windows

_GEOMETRY = ("auto_pad", "pads", "strides", "dilations")
_STAND_IN = 1 << 20


def _settings(query: Query, *more: str) -> dict[str, Any]:
    return {name: query.attributes.get(name) for name in (*_GEOMETRY, *more)}


def _spatial(image: Sizes, geometry: Callable[[Sequence[Size]], Sizes]) -> list[Size]:
    """Each axis stands alone, so an unknown one is given any size and its result is dropped."""
    results = geometry([_STAND_IN if size is None else size for size in image])
    return [
        None if size is None else sizes.normal(result)
        for size, result in zip(image, results, strict=True)
    ]


def _kernel(query: Query, weights: Sizes) -> list[int]:
    kernel = list(query.attributes.get("kernel_shape") or weights[2:])
    if not all(isinstance(size, int) for size in kernel):
        raise Undetermined
    return kernel


@rule("Conv", "ConvInteger", "DeformConv", "QLinearConv")
def conv(query: Query) -> Shapes:
    weights = query.shape(3 if query.node.op_type == "QLinearConv" else 1)
    x = query.fact().shape or (None,) * len(weights)
    kernel, settings = _kernel(query, weights), _settings(query)
    spatial = _spatial(x[2:], lambda image: sliding_windows(image, kernel, **settings).counts)
    if differ(x[1], sizes.product([weights[1], query.attributes.get("group", 1)])):
        raise KernelError(f"cannot apply filters of {format_shape(weights)} to {query.fact()}")
    return [(x[0], weights[0], *spatial)]


@rule("ConvTranspose")
def _conv_transpose(query: Query) -> Shapes:
    x, weights = query.shape(), query.shape(1)
    kernel, settings = _kernel(query, weights), _settings(query, "output_padding", "output_shape")
    spatial = _spatial(x[2:], lambda counts: transposed_windows(counts, kernel, **settings).image)
    return [(x[0], sizes.product([weights[1], query.attributes["group"]]), *spatial)]


@rule("AveragePool", "LpPool", "MaxPool")
def _pool(query: Query) -> Shapes:
    x, kernel, settings = query.shape(), _kernel(query, ()), _settings(query, "ceil_mode")
    spatial = _spatial(x[2:], lambda image: sliding_windows(image, kernel, **settings).counts)
    return [(*x[:2], *spatial)] * 2


@rule("MaxUnpool")
def _max_unpool(query: Query) -> Shapes:
    if given := query.elements(2):
        return [given]
    x, kernel, settings = query.shape(), _kernel(query, ()), _settings(query)
    spatial = _spatial(x[2:], lambda counts: transposed_windows(counts, kernel, **settings).image)
    return [(*x[:2], *spatial)]


@rule("DepthToSpace")
def _depth_to_space(query: Query) -> Shapes:
    (batch, channels, *image), block = query.shape(), query.attributes["blocksize"]
    spatial = [sizes.product([size, block]) for size in image]
    return [(batch, sizes.floor_divide(channels, block ** len(image)), *spatial)]


@rule("SpaceToDepth")
def _space_to_depth(query: Query) -> Shapes:
    (batch, channels, *image), block = query.shape(), query.attributes["blocksize"]
    spatial = [sizes.floor_divide(size, block) for size in image]
    return [(batch, sizes.product([channels, block ** len(image)]), *spatial)]


@rule("Resize", "Upsample")
def _resize(query: Query) -> Shapes:
    shape = list(query.shape())
    axes = axes_of(query, len(query.inputs), len(shape))
    wanted = query.elements(3)
    policy = query.attributes.get("keep_aspect_ratio_policy", "stretch")
    if not wanted:
        has_region = query.node.op_type == "Resize" and query.opset >= 11
        scales = query.required(1 + has_region, "scales")
        resized = [_scaled(shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    elif policy == "stretch":
        resized = wanted
    elif all(isinstance(size, int) for size in (*wanted, *(shape[axis] for axis in axes))):
        old = [shape[axis] for axis in axes]
        resized = list(resized_shape(old, sizes=wanted, keep_aspect_ratio_policy=policy))
    else:
        resized = [None] * len(axes)
    for axis, size in zip(axes, resized, strict=True):
        shape[axis] = size
    return [shape]


def _scaled(size: Size, scale: Any) -> Size:
    if isinstance(size, int) and isinstance(scale, float):
        return resized_shape([size], scales=[scale])[0]
    if size is None:
        return None
    return sizes.floor_divide(sizes.product([size, exact_number(scale)]), 1)
