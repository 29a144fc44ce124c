"""Matrix products with as little Python as can be: a small one takes the GPU a few microseconds."""

import numpy as np

from workbench.backends.cupy.launch import fusable
from workbench.backends.cupy.namespace import CupyNamespace
from workbench.ops import contraction
from workbench.ops.machinery import Array, Kernel
from workbench.ops.routines import require_broadcast
from workbench.ops.routines.products import product_shape


def matmul(xp: CupyNamespace, a: Array, b: Array) -> Array | None:
    """Anything times a matrix is one product, and so is a batch in half precision."""
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2] or not fusable(a, b):
        return None
    if b.ndim > 2:
        return None if a.dtype == np.float32 else xp.cublas.product(a, b, a.dtype)
    rows = a if a.ndim == 2 else a.reshape(-1, b.shape[0])
    y = rows.dot(b) if a.dtype == np.float32 else xp.cublas.product(rows, b, a.dtype)
    return y if a.ndim == 2 else y.reshape(*a.shape[:-1], b.shape[1])


def gemm(
    xp: CupyNamespace,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float,
    beta: float,
    trans_a: int,
    trans_b: int,
) -> Array | None:
    # With an alpha of 0, cuBLAS skips the product, and so would hide its NaNs.
    if a.ndim != 2 or b.ndim != 2 or a.dtype == np.float32 or not alpha or not fusable(a, b, c):
        return None
    left, right = a.T if trans_a else a, b.T if trans_b else b
    require_broadcast(c, product_shape(left, right), "C")
    return xp.cublas.product(left, right, a.dtype, c if beta else None, alpha, beta)


FUSED: dict[Kernel, Kernel] = {contraction.matmul: matmul, contraction.gemm: gemm}
