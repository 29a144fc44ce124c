"""The geometry of sliding windows, for convolution and pooling on every backend.

Input sizes may be ints or SymPy expressions: the formulas never compare them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.errors import KernelError
from workbench.ops.machinery import Array, Ints, Namespace, Size
from workbench.ops.routines.operands import require_choice

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


class Windows(NamedTuple):
    """Where the windows lie on an image. Every field has one entry per spatial axis.

    Tap `k` of window `i` is the pixel `i * stride + k * dilation - begin`.
    """

    image: tuple[Size, ...]  # the input of Conv and pooling; the output of ConvTranspose
    counts: tuple[Size, ...]  # the output of Conv and pooling; the input of ConvTranspose
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    begins: tuple[Size, ...]  # padding before the image
    ends: tuple[Size, ...]  # padding after it; under `ceil_mode` the last window may reach further

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def taps(self) -> int:
        """The number of pixels in one window."""
        return math.prod(self.kernel)

    @property
    def reach(self) -> tuple[Size, ...]:
        """The pixels, padding included, from the first tap of all to the last."""
        axes = zip(self.counts, self.strides, self.kernel, self.dilations, strict=True)
        return tuple((count - 1) * stride + span(k, d) for count, stride, k, d in axes)

    @property
    def padded(self) -> tuple[int, ...]:
        """The size of an image that holds the real one and every tap. Sizes must be ints."""
        axes = zip(self.reach, self.begins, self.image, strict=True)
        return tuple(max(reach, begin + size) for reach, begin, size in axes)

    @property
    def interior(self) -> tuple[slice, ...]:
        """Where the real image lies in the padded one."""
        return tuple(slice(b, b + size) for b, size in zip(self.begins, self.image, strict=True))

    def tap_slice(self, axis: int, tap: int) -> slice:
        """The pixels of the padded image that one tap visits along one spatial axis."""
        start, stride = tap * self.dilations[axis], self.strides[axis]
        return slice(start, start + self.counts[axis] * stride, stride)

    def tap_slices(self) -> Iterator[tuple[slice, ...]]:
        """`tap_slice` on all axes, for each tap in row-major order."""
        per_axis = [
            [self.tap_slice(axis, tap) for tap in range(size)]
            for axis, size in enumerate(self.kernel)
        ]
        return itertools.product(*per_axis)


def span(kernel: int, dilation: int) -> int:
    """The pixels from a window's first tap to its last."""
    return (kernel - 1) * dilation + 1


def sliding_windows(
    image: Sequence[Size],
    kernel: Ints,
    *,
    auto_pad: str | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    dilations: Ints | None = None,
    ceil_mode: int | None = 0,
) -> Windows:
    """The windows of Conv or pooling on an input of spatial shape `image`.

    The output's spatial shape is their `counts`. The keywords are the operator's attributes.
    """
    kernel, strides, dilations, pads = _checked(image, kernel, strides, dilations, pads, auto_pad)
    counts, begins, ends = [], [], []
    for axis, size in enumerate(image):
        stride, extent = strides[axis], span(kernel[axis], dilations[axis])
        begin, end = pads[axis], pads[axis + len(image)]
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            count = _ceil_divide(size, stride)
            begin, end = _split((count - 1) * stride + extent - size, auto_pad)
        elif ceil_mode:
            # A last window that would start beyond the image is dropped. As in ONNX's shape
            # inference and ONNX Runtime, VALID rounds up like explicit pads of zero.
            count = _ceil_divide(size + begin + min(end - extent + stride, 0), stride)
        else:
            count = (size + begin + end - extent) // stride + 1
        if isinstance(count, int) and count < 0:
            raise KernelError(
                f"has a window of {extent} on spatial axis {axis}, "
                f"where the input has only {size + begin + end} with its padding"
            )
        counts.append(count)
        begins.append(begin)
        ends.append(end)
    return Windows(
        tuple(image), tuple(counts), kernel, strides, dilations, tuple(begins), tuple(ends)
    )


def transposed_windows(
    counts: Sequence[Size],
    kernel: Ints,
    *,
    auto_pad: str | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    dilations: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
) -> Windows:
    """The windows that ConvTranspose or MaxUnpool writes, for an input of spatial shape `counts`.

    The output's spatial shape is their `image`. The keywords are the operator's attributes.
    """
    rank = len(counts)
    kernel, strides, dilations, pads = _checked(counts, kernel, strides, dilations, pads, auto_pad)
    extra = _per_axis("output_padding", output_padding, rank, least=0)
    if output_shape and len(output_shape) == rank + 2:
        output_shape = output_shape[2:]  # Old exporters include the batch and the channels.
    wanted = _per_axis("output_shape", output_shape, rank, least=0) if output_shape else None
    image, begins, ends = [], [], []
    for axis, count in enumerate(counts):
        full = (count - 1) * strides[axis] + span(kernel[axis], dilations[axis]) + extra[axis]
        begin, end = pads[axis], pads[axis + rank]
        size = full - begin - end
        if wanted or auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            size = wanted[axis] if wanted else count * strides[axis]
            begin, end = _split(full - size, auto_pad)
        if isinstance(size, int) and size < 0:
            raise KernelError(f"would give an output of size {size} on spatial axis {axis}")
        image.append(size)
        begins.append(begin)
        ends.append(end)
    return Windows(
        tuple(image), tuple(counts), kernel, strides, dilations, tuple(begins), tuple(ends)
    )


def pad_image(xp: Namespace, x: Array, windows: Windows, fill: float = 0) -> Array:
    """`x` grown to `windows.padded`, or `x` itself when no tap lies outside it."""
    if windows.padded == windows.image:
        return x
    shape = (*x.shape[: -windows.rank], *windows.padded)
    xp.require_memory(shape, x.dtype)
    padded = xp.full(shape, fill, dtype=x.dtype)
    padded[(..., *windows.interior)] = x
    return padded


def window_view(xp: Namespace, padded: Array, windows: Windows) -> Array:
    """A view of a padded image with the shape (batch, channels, *kernel, *counts)."""
    pixel_steps = padded.strides[2:]
    tap_steps = [step * d for step, d in zip(pixel_steps, windows.dilations, strict=True)]
    window_steps = [step * s for step, s in zip(pixel_steps, windows.strides, strict=True)]
    return xp.lib.stride_tricks.as_strided(
        padded,
        shape=(*padded.shape[:2], *windows.kernel, *windows.counts),
        strides=(*padded.strides[:2], *tap_steps, *window_steps),
    )


def overlap_add(xp: Namespace, columns: Array, windows: Windows) -> Array:
    """Sum `columns`, of shape (batch, channels, taps, *counts), into the image."""
    shape = (*columns.shape[:2], *windows.padded)
    xp.require_memory(shape, columns.dtype)
    padded = xp.zeros(shape, dtype=columns.dtype)
    for tap, pixels in enumerate(windows.tap_slices()):
        padded[(..., *pixels)] += columns[:, :, tap]
    return xp.ascontiguousarray(padded[(..., *windows.interior)])


def _checked(
    sizes: Sequence[Size],
    kernel: Ints,
    strides: Ints | None,
    dilations: Ints | None,
    pads: Ints | None,
    auto_pad: str | None,
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    rank = len(sizes)
    if rank == 0 or len(kernel) != rank:
        raise KernelError(
            f"has a kernel of shape {list(kernel)}, so it needs an input of rank "
            f"{len(kernel) + 2}: the batch, the channels and the kernel's axes"
        )
    require_choice("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)
    return (
        _per_axis("kernel_shape", kernel, rank, least=1),
        _per_axis("strides", strides, rank, least=1),
        _per_axis("dilations", dilations, rank, least=1),
        _per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, least=0),
    )


def _per_axis(name: str, values: Ints | None, count: int, *, least: int) -> tuple[int, ...]:
    """An attribute's values. The least that is allowed is also the default."""
    if not values:
        return (least,) * count
    if len(values) != count or min(values) < least:
        raise KernelError(f"has {name}={list(values)}, but needs {count} values of {least} or more")
    return tuple(values)


def _ceil_divide(size: Size, divisor: int) -> Size:
    return (size + divisor - 1) // divisor


def _split(total: Size, auto_pad: str | None) -> tuple[Size, Size]:
    """Share out padding between the two ends of an axis. A negative total counts as none."""
    total = (total + abs(total)) // 2
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)
