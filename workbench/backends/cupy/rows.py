"""The kernels of rows.cu."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from workbench.backends.cupy.launch import BLOCK, fusable
from workbench.backends.cupy.namespace import CupyNamespace
from workbench.ops import normalization
from workbench.ops import softmax as portable
from workbench.ops.machinery import Array, Kernel, normalize_axis

_WARP = 32
_WIDEST_FOR_A_WARP = 1024


def _by_rows(xp: CupyNamespace, name: str, x: Array, axis: int, *arguments: Any) -> Array | None:
    """Run a kernel on rows that consist of the axes from `axis` on."""
    if not fusable(x):
        return None
    width = math.prod(x.shape[axis:])
    rows, team = x.size // width, _WARP if width <= _WIDEST_FOR_A_WARP else BLOCK
    y = xp.ndarray(x.shape, x.dtype)
    xp.launch(name, x.dtype, rows * team, xp.ascontiguousarray(x), y, rows, width, team, *arguments)
    return y


def softmax(xp: CupyNamespace, x: Array, *, axis: int) -> Array | None:
    is_last = normalize_axis(axis, x.ndim) == x.ndim - 1
    return flattened_softmax(xp, x, axis=axis) if is_last else None


def flattened_softmax(xp: CupyNamespace, x: Array, *, axis: int) -> Array | None:
    if not -x.ndim <= axis < x.ndim:
        return None
    stepwise = np.bool_(x.dtype == np.float16)
    return _by_rows(xp, "rows.softmax", x, axis, stepwise)


def _normalization(centred: bool) -> Kernel:
    def kernel(
        xp: CupyNamespace,
        x: Array,
        scale: Array,
        bias: Array | None = None,
        *,
        axis: int,
        epsilon: float,
        stash_type: int,
        output_count: int = 1,
    ) -> Array | None:
        axis = normalize_axis(axis, x.ndim)
        given = [item for item in (scale, bias) if item is not None]
        if output_count > 1 or stash_type != TensorProto.FLOAT:
            return None
        if any((item.shape, item.dtype) != (x.shape[axis:], x.dtype) for item in given):
            return None
        vectors = [*map(xp.ascontiguousarray, given), None][:2]
        settings = np.float32(epsilon), np.bool_(centred)
        return _by_rows(xp, "rows.normalize", x, axis, *vectors, *settings)

    return kernel


FUSED: dict[Kernel, Kernel] = {
    portable.softmax: softmax,
    portable.flattened_softmax: flattened_softmax,
    normalization.layer_normalization: _normalization(centred=True),
    normalization.rms_normalization: _normalization(centred=False),
}
