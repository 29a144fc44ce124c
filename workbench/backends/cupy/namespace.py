"""The `xp` of a GPU: CuPy, with our own kernels and a direct way to cuBLAS."""

import importlib
from typing import Any

import numpy as np

from workbench.backends.cupy.cublas import Cublas
from workbench.backends.cupy.launch import BFLOAT16, Launcher, fusable
from workbench.backends.device import DeviceNamespace
from workbench.ir import DType
from workbench.ops.machinery import Array

# With an older NumPy, CuPy leaves bfloat16 out.
_HAS_BFLOAT16 = np.lib.NumpyVersion(np.__version__) >= "2.1.2"


class CupyNamespace(DeviceNamespace):
    def __init__(self, cupy: Any, *, tf32: bool = False) -> None:
        super().__init__(cupy)
        self.launch = Launcher(cupy)
        self.cublas = Cublas(cupy, tf32=tf32)

    def holds(self, dtype: DType) -> bool:
        return super().holds(dtype) or (dtype == BFLOAT16 and _HAS_BFLOAT16)

    def available_bytes(self) -> int:
        free, _ = self.cuda.runtime.memGetInfo()
        return int(free + self.get_default_memory_pool().free_bytes())

    def erf(self, x: Array) -> Array:
        return importlib.import_module("cupyx.scipy.special").erf(x)

    def where(self, condition: Array, x: Array, y: Array) -> Array:
        """CuPy's own turns bfloat16 into float32."""
        chosen = self._module.where(condition, x, y)
        is_bfloat16 = getattr(x, "dtype", None) == BFLOAT16 == getattr(y, "dtype", None)
        return self.cast(chosen, BFLOAT16) if is_bfloat16 else chosen

    def matmul(self, a: Array, b: Array) -> Array:
        """CuPy's own ignores TF32 when there is a batch of matrices."""
        is_batch = min(a.ndim, b.ndim) >= 2 and max(a.ndim, b.ndim) > 2
        if self.cublas.tf32 and is_batch and fusable(a, b):
            return self.cublas.product(a, b, a.dtype)
        return self._module.matmul(a, b)
