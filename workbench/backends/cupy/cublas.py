"""Products by cuBLAS itself, for what CuPy does not ask of it.

CuPy widens a batch of float16 matrices to float32, and lets a single product add up its partial
sums in float16. Here operands stay as they are, for the tensor cores, and every sum is float32.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.cupy.launch import BFLOAT16
from workbench.ir import DType
from workbench.ops.machinery import Array, Ints
from workbench.ops.routines.products import product_shape

# From library_types.h and cublas_api.h. CuPy has no name for the math mode.
_DATA_TYPES: dict[DType, int] = {np.dtype(np.float32): 0, np.dtype(np.float16): 2, BFLOAT16: 14}
_COMPUTE_32F, _COMPUTE_32F_FAST_TF32 = 68, 77
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16


class _Operand(NamedTuple):
    """Matrices as cuBLAS steps through them. Steps are counted in elements."""

    array: Array
    transposed: bool  # Its columns are contiguous, and not its rows.
    line_step: int
    batch_step: int

    @property
    def arguments(self) -> tuple[int, ...]:
        return self.array.data.ptr, _DATA_TYPES[self.array.dtype], self.line_step, self.batch_step


class Cublas:
    def __init__(self, cupy: Any, *, tf32: bool) -> None:
        self._cupy, self.tf32 = cupy, tf32

    def product(
        self,
        a: Array,
        b: Array,
        dtype: DType,
        c: Array | None = None,
        alpha: float = 1,
        beta: float = 1,
    ) -> Array:
        """`alpha * a @ b + beta * c`, rounded once to `dtype`: that of `a` and `b`, or float32.

        Both have two axes or more, and are not empty.
        """
        y = self._cupy.ndarray(product_shape(a, b), dtype)
        if c is not None:
            self._cupy.copyto(y, c)
        batch, (rows, columns), depth = y.shape[:-2], y.shape[-2:], a.shape[-1]
        left, right = self._operand(a, batch), self._operand(b, batch)
        factors = np.array([alpha, 0 if c is None else beta], np.float32)
        compute = _COMPUTE_32F_FAST_TF32 if self.tf32 and a.itemsize == 4 else _COMPUTE_32F
        library, handle = self._cupy.cuda.cublas, self._cupy.cuda.get_cublas_handle()
        mode = library.getMathMode(handle)
        library.setMathMode(handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        try:
            # cuBLAS reads by columns, so it sees each matrix transposed: yᵀ = bᵀ aᵀ.
            library.gemmStridedBatchedEx(
                handle, right.transposed, left.transposed, columns, rows, depth,
                factors.ctypes.data, *right.arguments, *left.arguments,
                factors[1:].ctypes.data, *_Operand(y, False, columns, rows * columns).arguments,
                math.prod(batch), compute, _DEFAULT_ALGORITHM,
            )  # fmt: skip
        finally:
            library.setMathMode(handle, mode)  # The handle is shared with the user's CuPy code.
        return y

    def _operand(self, x: Array, batch: Ints) -> _Operand:
        """`x` for each item of the batch. It is copied only if cuBLAS cannot step through it."""
        rows, columns = x.shape[-2:]
        if x.shape[:-2] != batch:
            x = self._cupy.broadcast_to(x, (*batch, rows, columns))
        *steps, row_step, column_step = (stride // x.itemsize for stride in x.strides)
        if (batch_step := _single_step(batch, steps)) is not None:
            if column_step == 1 and row_step >= columns:
                return _Operand(x, False, row_step, batch_step)
            if row_step == 1 and column_step >= rows:
                return _Operand(x, True, column_step, batch_step)
        return _Operand(self._cupy.ascontiguousarray(x), False, columns, rows * columns)


def _single_step(sizes: Ints, steps: Ints) -> int | None:
    """The one step forward that visits all of some axes in order, if there is one."""
    axes = [(size, step) for size, step in zip(sizes, steps, strict=True) if size > 1]
    if any(outer != size * step for (_, outer), (size, step) in itertools.pairwise(axes)):
        return None
    step = axes[-1][1] if axes else 0
    return step if step >= 0 else None
