"""Compile the .cu files beside this one, once for each element type, and start their kernels."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from workbench.ir import DType
from workbench.ops.machinery import Array

SOURCES = Path(__file__).parent
COMPILE_OPTIONS = ("--std=c++17",)
BLOCK = 256
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
ELEMENTS: dict[DType, str] = {
    np.dtype(np.float32): "using T = float;",
    np.dtype(np.float16): "#include <cuda_fp16.h>\nusing T = __half;",
    BFLOAT16: "#include <cuda_bf16.h>\nusing T = __nv_bfloat16;",
}
"""The types that kernels read and write, each with its definition of `T`."""

_MOST_ELEMENTS = 2**31 - 2**16  # The kernels count with 32 bits, and round up to whole blocks.


def source_of(file: str, dtype: DType) -> str:
    parts = [(SOURCES / name).read_text(encoding="utf-8") for name in ("common.cuh", f"{file}.cu")]
    return "\n".join([ELEMENTS[dtype], *parts])


class Launcher:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._modules: dict[tuple[str, DType], Any] = {}
        self._kernels: dict[tuple[str, DType], Any] = {}

    def __call__(self, name: str, dtype: DType, threads: int, *arguments: Any) -> None:
        """Start "file.kernel". An int arrives as a `long long`, and None as a null pointer."""
        kernel = self._kernels.get((name, dtype)) or self._compiled(name, dtype)
        kernel((-(-threads // BLOCK),), (BLOCK,), arguments)

    def _compiled(self, name: str, dtype: DType) -> Any:
        file, function = name.split(".")
        if (file, dtype) not in self._modules:
            code = source_of(file, dtype)
            self._modules[file, dtype] = self._cupy.RawModule(code=code, options=COMPILE_OPTIONS)
        kernel = self._kernels[name, dtype] = self._modules[file, dtype].get_function(function)
        return kernel


def fusable(first: Array, *others: Array | None) -> bool:
    """Whether kernels can read these: of one of the `ELEMENTS`, neither empty nor huge."""
    dtype = first.dtype
    alike = all(x is None or (x.dtype == dtype and fits(x.size)) for x in others)
    return alike and dtype in ELEMENTS and fits(first.size)


def fits(size: int) -> bool:
    return 0 < size < _MOST_ELEMENTS
