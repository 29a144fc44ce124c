"""Matrix products with as little Python as can be: a small one takes the GPU a few microseconds."""

from workbench.backends.cupy.launch import CupyNamespace
from workbench.ops import contraction
from workbench.ops.machinery import Array, Kernel


def matmul(xp: CupyNamespace, a: Array, b: Array) -> Array | None:
    """Anything times a matrix is one cuBLAS call, which adds up float16 in float32."""
    if b.ndim != 2 or a.ndim < 2 or a.dtype != b.dtype or a.dtype.kind != "f":
        return None
    if a.shape[-1] != b.shape[0] or not a.size or b.shape[1] < 2:
        return None
    if a.ndim == 2:
        return a.dot(b)
    return a.reshape(-1, b.shape[0]).dot(b).reshape(*a.shape[:-1], b.shape[1])


FUSED: dict[Kernel, Kernel] = {contraction.matmul: matmul}
