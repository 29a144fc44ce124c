"""What the processor that Numba compiles for can do."""

import llvmlite.binding as llvm
import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = set(
    (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
)
_ARCHITECTURE = llvm.get_process_triple().split("-")[0]

IS_COMPILED = not config.DISABLE_JIT
IS_X86 = _ARCHITECTURE == "x86_64"
HAS_AVX512 = {"+avx512f", "+avx512bw", "+avx512vl"} <= _FEATURES

LANES = 16 if HAS_AVX512 else 8 if "+avx2" in _FEATURES else 4
"""The float32 numbers in a vector register."""

MULTIPLIES_FAST = {"+avx2", "+fma"} <= _FEATURES
"""Whether the tiles suit this processor. Elsewhere, products stay with BLAS and its threads."""

_CONVERTS_FLOAT16 = "+f16c" in _FEATURES or _ARCHITECTURE in ("aarch64", "arm64")
FLOATS = frozenset(map(np.dtype, ["float32", "float16"] if _CONVERTS_FLOAT16 else ["float32"]))
"""The float types that loops read and write. They compute in float32."""
