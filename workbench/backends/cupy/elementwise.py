"""The kernels of elementwise.cu."""

import math

import numpy as np

from workbench.backends.cupy.launch import CupyNamespace, fits, fusable
from workbench.ops import activations, binary, normalization
from workbench.ops.machinery import Array, Kernel


def _in_quads(x: Array) -> bool:
    """Whether `x` can be read as float4."""
    size = x.size
    aligned = size % 4 == 0 and x.data.ptr % 16 == 0
    return aligned and x.dtype == np.float32 and x.flags.c_contiguous and fits(size)


def _map(xp: CupyNamespace, name: str, x: Array) -> Array | None:
    if not _in_quads(x):
        return None
    y = xp.ndarray(x.shape, np.float32)
    xp.launch(name, x.size // 4, x, y, x.size // 4)
    return y


def _commutative(name: str) -> Kernel:
    def kernel(xp: CupyNamespace, a: Array, b: Array) -> Array | None:
        if (a.ndim, a.size) < (b.ndim, b.size):
            a, b = b, a
        if not (_in_quads(a) and _in_quads(b)) or a.shape[a.ndim - b.ndim :] != b.shape:
            return None
        y = xp.ndarray(a.shape, np.float32)
        xp.launch(name, a.size // 4, a, b, y, a.size // 4, b.size // 4)
        return y

    return kernel


add, multiply = _commutative("elementwise.add"), _commutative("elementwise.multiply")


def sum_of(xp: CupyNamespace, *operands: Array) -> Array | None:
    return add(xp, *operands) if len(operands) == 2 else None


def relu(xp: CupyNamespace, x: Array) -> Array | None:
    return _map(xp, "elementwise.relu", x)


def gelu(xp: CupyNamespace, x: Array, *, approximate: str) -> Array | None:
    if approximate not in ("none", "tanh"):
        return None
    y = _map(xp, f"elementwise.gelu_{approximate}", xp.widen(x))
    return None if y is None else xp.cast(y, x.dtype)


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
    if training_mode or output_count > 1 or not spatial or x.ndim < 2 or not _in_quads(x):
        return None
    if not fusable(*parameters) or any(item.shape != x.shape[1:2] for item in parameters):
        return None
    y, quads = xp.ndarray(x.shape, np.float32), x.size // 4
    vectors = map(xp.ascontiguousarray, parameters)
    sizes = quads, x.shape[1], math.prod(x.shape[2:])
    xp.launch("elementwise.batch_norm", quads, x, *vectors, y, *sizes, np.float32(epsilon))
    return y


FUSED: dict[Kernel, Kernel] = {
    binary.add: add,
    binary.multiply: multiply,
    binary.sum_of: sum_of,
    activations.relu: relu,
    activations.gelu: gelu,
    normalization.batch_normalization: batch_normalization,
}
