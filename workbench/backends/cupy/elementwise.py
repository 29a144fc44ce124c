"""The kernels of elementwise.cu."""

import functools
import math

import numpy as np

from workbench.backends.cupy.launch import fusable
from workbench.backends.cupy.namespace import CupyNamespace
from workbench.ops import activations, binary, normalization, unary
from workbench.ops.machinery import Array, Kernel

_CHUNK = 16  # the bytes that a thread takes


def _chunks(x: Array) -> int:
    """How many chunks `x` consists of, or 0 if it cannot be read as such."""
    is_whole = x.nbytes % _CHUNK == 0 and x.data.ptr % _CHUNK == 0
    return x.nbytes // _CHUNK if is_whole and x.flags.c_contiguous and fusable(x) else 0


def _map(name: str, xp: CupyNamespace, x: Array) -> Array | None:
    if not (chunks := _chunks(x)):
        return None
    y = xp.ndarray(x.shape, x.dtype)
    xp.launch(name, x.dtype, chunks, x, y, chunks)
    return y


def _commutative(name: str) -> Kernel:
    def kernel(xp: CupyNamespace, a: Array, b: Array) -> Array | None:
        if (a.ndim, a.size) < (b.ndim, b.size):
            a, b = b, a
        if a.dtype != b.dtype or a.shape[a.ndim - b.ndim :] != b.shape:
            return None
        if not ((chunks := _chunks(a)) and (period := _chunks(b))):
            return None
        y = xp.ndarray(a.shape, a.dtype)
        xp.launch(name, a.dtype, chunks, a, b, y, chunks, period)
        return y

    return kernel


add, multiply = _commutative("elementwise.add"), _commutative("elementwise.multiply")


def sum_of(xp: CupyNamespace, *operands: Array) -> Array | None:
    return add(xp, *operands) if len(operands) == 2 else None


def gelu(xp: CupyNamespace, x: Array, *, approximate: str) -> Array | None:
    if approximate not in ("none", "tanh"):
        return None
    return _map(f"elementwise.gelu_{approximate}", xp, x)


def batch_normalization(
    xp: CupyNamespace,
    x: Array,
    *parameters: Array,
    epsilon: float,
    training_mode: int | None,
    output_count: int,
    spatial: int = 1,
    momentum: float,
) -> Array | None:
    if training_mode or output_count > 1 or not spatial or x.ndim < 2 or not (chunks := _chunks(x)):
        return None
    if not fusable(x, *parameters) or any(item.shape != x.shape[1:2] for item in parameters):
        return None
    y = xp.ndarray(x.shape, x.dtype)
    vectors = map(xp.ascontiguousarray, parameters)
    settings = chunks, x.shape[1], math.prod(x.shape[2:]), np.float32(epsilon)
    xp.launch("elementwise.batch_norm", x.dtype, chunks, x, *vectors, y, *settings)
    return y


FUSED: dict[Kernel, Kernel] = {
    binary.add: add,
    binary.multiply: multiply,
    binary.sum_of: sum_of,
    unary.erf: functools.partial(_map, "elementwise.error_function"),
    activations.relu: functools.partial(_map, "elementwise.relu"),
    activations.sigmoid: functools.partial(_map, "elementwise.sigmoid"),
    activations.gelu: gelu,
    normalization.batch_normalization: batch_normalization,
}
