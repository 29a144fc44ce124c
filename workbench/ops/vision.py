"""Decoding and warping images."""

from __future__ import annotations

import io

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe, is_float
from workbench.ops.machinery import Cost, Family, NodeShapes, Trait, operators_of, per_element
from workbench.ops.machinery.namespace import Array, HostArray, Ints, Namespace, in_float32
from workbench.ops.routines import matrix_product, require_choice, require_rank, require_shape
from workbench.ops.routines.interpolation import RADII, as_real, from_real, sample

op = operators_of(Family.OTHER)

_GRID_MODES = ("nearest", "linear", "cubic", "bilinear", "bicubic")  # Opset 20 dropped the "bi".
_IMAGE_FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")


def grid_sample_cost(node: NodeShapes) -> Cost:
    """2 for each pixel read per output element: 2ⁿ pixels if linear, 4ⁿ if cubic, 0 if nearest"""
    taps = 2 * RADII.get(node.attributes.get("mode", "linear").removeprefix("bi"), 0)
    return Cost(other=2 * taps ** (len(node.output()) - 2) * node.output_size())


@op("GridSample", cost=grid_sample_cost, family=Family.MOVEMENT)
def grid_sample(
    xp: Namespace, x: Array, grid: Array, *, align_corners: int, mode: str, padding_mode: str
) -> Array:
    require_choice("mode", mode, _GRID_MODES)
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    require_rank(x, 3, "an input", or_more=True)
    require_rank(grid, x.ndim, "a grid")
    require_shape(grid, (x.shape[0], *grid.shape[1:-1], x.ndim - 2), "a grid")
    if mode != "nearest" and x.dtype.kind == "O":
        raise KernelError(f"cannot interpolate {describe(x)}; only mode='nearest' can sample it")
    images = xp.widen(x) if mode == "nearest" else as_real(xp, x)
    grid, coordinates = xp.widen(grid), []
    for axis, size in enumerate(x.shape[2:]):
        along = grid[..., -1 - axis] + 1  # The grid lists the innermost axis first.
        coordinates.append(along / 2 * (size - 1) if align_corners else (along * size - 1) / 2)
    y = sample(xp, images, coordinates, mode.removeprefix("bi"), padding_mode, bool(align_corners))
    return from_real(xp, y, x.dtype) if is_float(y.dtype) else y


def affine_grid_cost(node: NodeShapes) -> Cost:
    """2 × (n + 1) per output element in n dimensions"""
    return Cost(other=2 * node.input()[-1] * node.output_size())


@op("AffineGrid", cost=affine_grid_cost)
@in_float32
def affine_grid(xp: Namespace, theta: Array, *, size: Ints, align_corners: int) -> Array:
    if len(size) not in (4, 5) or min(size) < 0:
        raise KernelError(f"needs a size (N, C, H, W) or (N, C, D, H, W), but got {list(size)}")
    batch, _, *image = size
    rank = len(image)
    require_shape(theta, (batch, rank, rank + 1), "theta")
    xp.require_memory((batch, *image, rank + 1), theta.dtype)
    points = xp.ones((*image, rank + 1), dtype=theta.dtype)
    for axis, count in enumerate(image):
        edges = np.linspace(-1, 1, count + 1)
        centres = np.linspace(-1, 1, count) if align_corners else (edges[:-1] + edges[1:]) / 2
        column = centres.astype(theta.dtype).reshape(count, *[1] * (rank - 1 - axis))
        points[..., rank - 1 - axis] = xp.asarray(column)
    grid = matrix_product(xp, points.reshape(-1, rank + 1), theta.swapaxes(1, 2))
    return grid.reshape(batch, *image, rank)


@op("ImageDecoder", Trait.SIZED_BY_DATA, Trait.GROWS, cost=per_element(1), host_only=True)
def image_decoder(xp: Namespace, encoded: HostArray, *, pixel_format: str) -> HostArray:
    from PIL import Image  # Slow to import, and seldom needed.

    require_choice("pixel_format", pixel_format, ("RGB", "BGR", "Grayscale"))
    mode, channels = ("L", 1) if pixel_format == "Grayscale" else ("RGB", 3)
    try:
        with Image.open(io.BytesIO(encoded.tobytes()), formats=_IMAGE_FORMATS) as image:
            xp.require_memory((image.height, image.width, 4), encoded.dtype)
            pixels = np.atleast_3d(np.array(image.convert(mode)))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return np.zeros((0, 0, channels), np.uint8)  # The spec asks for this, not for an error.
    return pixels[:, :, ::-1] if pixel_format == "BGR" else pixels
