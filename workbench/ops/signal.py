"""Fourier transforms and their windows. A last axis of 2 holds real and imaginary parts."""

from __future__ import annotations

import math

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe
from workbench.ir.dtypes import dtype_from_code
from workbench.ops.machinery import Family, operators_of
from workbench.ops.machinery.cost import Cost, NodeShapes, Size, UnknownCost, per_element
from workbench.ops.machinery.namespace import (
    Array,
    Floats,
    HostArray,
    Namespace,
    in_float32,
    normalize_axis,
)
from workbench.ops.routines import require_rank, require_shape, sliding_windows, window_view

op = operators_of(Family.OTHER)


def _fft_operations(length: Size, transforms: Size) -> Size:
    """The customary count for a radix-2 transform, whatever the length."""
    if not isinstance(length, int):
        raise UnknownCost("the length of its transform is not known")
    return transforms * round(5 * length * math.log2(max(length, 1)))


def _constant(node: NodeShapes, index: int, role: str) -> int:
    if index not in node.constants:
        raise UnknownCost(f"its {role} is not known")
    return int(np.asarray(node.constants[index]).item())


def dft_cost(node: NodeShapes) -> Cost:
    """5 n log₂ n for each transform of length n"""
    signals = list(node.output()[:-1])
    axis = _constant(node, 2, "axis") if node.has_input(2) else node.attributes.get("axis", -2)
    axis %= len(signals) + 1
    length = signals.pop(axis)
    if node.attributes.get("onesided") and not node.attributes.get("inverse"):
        length = _constant(node, 1, "dft_length") if node.has_input(1) else node.input()[axis]
    return Cost(other=_fft_operations(length, math.prod(signals)))


@op("DFT", cost=dft_cost)
@in_float32
def dft(
    xp: Namespace, x: Array, *, dft_length: int | None, axis: int = -2, inverse: int, onesided: int
) -> Array:
    signal = _as_complex(x)
    axis = normalize_axis(axis, x.ndim)
    if axis == signal.ndim:
        raise KernelError("cannot transform the last axis, which holds real and imaginary parts")
    size = signal.shape[axis]
    length = (
        (2 * (size - 1) if onesided and inverse else size) if dft_length is None else dft_length
    )
    if length < 1:
        raise KernelError(f"cannot take a transform of length {length}")
    xp.require_memory((*signal.shape[:axis], length, *signal.shape[axis + 1 :], 2), x.dtype)
    if onesided and inverse:
        return xp.cast(xp.fft.irfft(signal, n=length, axis=axis), x.dtype)[..., None]
    if inverse:
        return _as_pairs(xp, xp.fft.ifft(signal, n=length, axis=axis), x)
    return _as_pairs(xp, _forward(xp, signal, length, axis, onesided), x)


def stft_cost(node: NodeShapes) -> Cost:
    """5 n log₂ n for each frame of length n, and n more with a window"""
    batch, frames, _, _ = node.output()
    if node.has_input(2):
        (length,) = node.input(2)
    else:
        length = _constant(node, 3, "frame_length") if node.has_input(3) else node.input()[1]
    windowing = batch * frames * length * int(node.has_input(2))
    return Cost(other=_fft_operations(length, batch * frames) + windowing)


@op("STFT", cost=stft_cost)
@in_float32
def stft(
    xp: Namespace,
    x: Array,
    window: Array | None = None,
    *,
    frame_step: int,
    frame_length: int | None,
    onesided: int,
) -> Array:
    x = x[..., None] if x.ndim == 2 else x  # PyTorch exports real signals without the last axis.
    require_rank(x, 3, "a signal")
    if frame_length is None:
        frame_length = x.shape[1] if window is None else window.size
    require_shape(window, (frame_length,), "a window")
    if frame_step < 1 or not 1 <= frame_length <= x.shape[1]:
        raise KernelError(
            f"cannot cut {describe(x)} into frames of {frame_length}, {frame_step} apart"
        )
    windows = sliding_windows(x.shape[1:2], [frame_length], strides=[frame_step])
    frames = window_view(xp, _as_complex(x)[:, None], windows)[:, 0].swapaxes(1, 2)
    xp.require_memory((*frames.shape, 2), x.dtype)
    frames = frames if window is None else frames * window
    return _as_pairs(xp, _forward(xp, frames, frame_length, 2, onesided), x)


@op("HannWindow", cost=per_element(4))
def hann_window(xp: Namespace, *, size: int, output_datatype: int, periodic: int) -> Array:
    return _cosine_sum(xp, (0.5, -0.5), size, periodic, output_datatype)


@op("HammingWindow", cost=per_element(4))
def hamming_window(
    xp: Namespace,
    *,
    size: int,
    alpha: float = 25 / 46,  # Before opset 29 the coefficients were fixed at these.
    beta: float = 21 / 46,
    output_datatype: int,
    periodic: int,
) -> Array:
    return _cosine_sum(xp, (alpha, -beta), size, periodic, output_datatype)


@op("BlackmanWindow", cost=per_element(8))
def blackman_window(xp: Namespace, *, size: int, output_datatype: int, periodic: int) -> Array:
    return _cosine_sum(xp, (0.42, -0.5, 0.08), size, periodic, output_datatype)


@op("MelWeightMatrix", cost=per_element(4))
def mel_weight_matrix(
    xp: Namespace,
    *,
    num_mel_bins: int,
    dft_length: int,
    sample_rate: int,
    lower_edge_hertz: float,
    upper_edge_hertz: float,
    output_datatype: int,
) -> Array:
    if num_mel_bins < 0 or dft_length < 1 or sample_rate < 1:
        raise KernelError("needs a positive num_mel_bins, dft_length and sample_rate")
    if not 0 <= lower_edge_hertz <= upper_edge_hertz:
        raise KernelError(f"cannot place bands from {lower_edge_hertz} to {upper_edge_hertz} Hz")
    xp.require_memory((dft_length // 2 + 1, num_mel_bins), np.dtype(np.float64))
    # The spec leaves the corners open. ONNX's own case spaces them evenly in mels, stops one
    # short of the upper edge, and moves each down to a whole bin.
    low, high = np.log1p(np.array([lower_edge_hertz, upper_edge_hertz]) / 700)
    hertz = 700 * np.expm1(np.linspace(low, high, num_mel_bins + 2, endpoint=False))
    corners = (dft_length + 1) * hertz // sample_rate
    peaks, bins = corners[1:-1], np.arange(dft_length // 2 + 1)[:, None]
    widths = np.where(bins < peaks, peaks - corners[:-2], corners[2:] - peaks)
    triangles = np.maximum(1 - np.abs(bins - peaks) / np.maximum(widths, 1), 0)
    return _table(xp, triangles, output_datatype)


def _as_complex(x: Array) -> Array:
    """The signal without its last axis. A real one stays real."""
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise KernelError(f"needs a last axis of 1 (real) or 2 (complex), but got {describe(x)}")
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _as_pairs(xp: Namespace, spectrum: Array, like: Array) -> Array:
    return xp.cast(xp.stack([spectrum.real, spectrum.imag], axis=-1), like.dtype)


def _forward(xp: Namespace, signal: Array, length: int, axis: int, onesided: int) -> Array:
    if not onesided:
        return xp.fft.fft(signal, n=length, axis=axis)
    if signal.dtype.kind == "c":
        raise KernelError("has onesided=1, which needs a real signal, but got a complex one")
    return xp.fft.rfft(signal, n=length, axis=axis)


def _cosine_sum(xp: Namespace, terms: Floats, size: int, periodic: int, dtype_code: int) -> Array:
    if size < 0:
        raise KernelError(f"cannot make a window of size {size}")
    xp.require_memory((size, len(terms)), np.dtype(np.float64))
    angles = np.linspace(0, 2 * np.pi, size, endpoint=not periodic)
    return _table(xp, np.cos(np.outer(angles, range(len(terms)))) @ terms, dtype_code)


def _table(xp: Namespace, values: HostArray, dtype_code: int) -> Array:
    return xp.cast(xp.asarray(values), dtype_from_code(dtype_code))
