"""What the processor that Numba compiles for can do."""

import hashlib

import llvmlite.binding as llvm
import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = set(
    (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
)
_TRIPLE = llvm.get_process_triple()
_ARCHITECTURE = _TRIPLE.split("-")[0]

NAME = (llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME) or "generic"
IDENTITY = f"{NAME}-{hashlib.sha256(repr((_TRIPLE, sorted(_FEATURES))).encode()).hexdigest()[:12]}"
"""Machines that agree in this can share code. A virtual machine may hide some features."""

IS_COMPILED = not config.DISABLE_JIT
IS_X86 = _ARCHITECTURE == "x86_64"
IS_ARM = _ARCHITECTURE in ("aarch64", "arm64")
HAS_AVX512 = {"+avx512f", "+avx512bw", "+avx512vl"} <= _FEATURES

LANES = 16 if HAS_AVX512 else 8 if "+avx2" in _FEATURES else 4
"""The float32 numbers in a vector register."""

MULTIPLIES_FAST = {"+avx2", "+fma"} <= _FEATURES
"""Whether the tiles suit this processor. Elsewhere, products stay with BLAS and its threads."""

MULTIPLIES_BYTES = MULTIPLIES_FAST and ("+avx512vnni" if HAS_AVX512 else "+avxvnni") in _FEATURES
"""Whether it has dot products of bytes. Elsewhere they are multiplied as floats."""

CONVERTS_FLOAT16 = {"+f16c", "+avx"} <= _FEATURES or IS_ARM
"""Whether it has instructions for that. Elsewhere LLVM calls a library, which may be absent."""

FLOATS = frozenset(map(np.dtype, ["float32", "float16"]))
"""The float types that loops read and write. They compute in float32."""
