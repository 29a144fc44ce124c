"""The CuPy backend on the strict stand-in, with its CUDA kernels compiled as C++.

This checks their arithmetic, their indexing and the arguments of each launch and of each call of
cuBLAS. It is no GPU.
"""

import contextlib
import ctypes
import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tests.support.environment import unavailable
from tests.support.strict_device import Counter, DeviceArray, Strict
from workbench.backends import get_backend
from workbench.backends.cupy.backend import CupyBackend
from workbench.ops.machinery import Namespace

ENTRY = """
extern "C" bool launch_{0}(unsigned grid, unsigned block, char** bytes, size_t* sizes, size_t n) {{
  return launch({0}, grid, block, {1}, bytes, sizes, n);
}}"""


@functools.cache
def build(code):
    compiler = shutil.which("c++") or unavailable("There is no C++ compiler.")
    names = set(re.findall(r"(?:__global__ void |^[A-Z]+\()(\w+)", code, re.MULTILINE))
    entries = [ENTRY.format(name, int("__shfl" in code)) for name in names - {"name"}]
    code = re.sub(r"#include <cuda_.*", "", code)
    options = ["-std=c++20", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-U_FORTIFY_SOURCE"]
    with tempfile.TemporaryDirectory() as folder:
        library, header = f"{folder}/kernels.so", Path(__file__).with_suffix(".h")
        command = [compiler, *options, "-include", header, "-o", library, "-x", "c++", "-"]
        subprocess.run(command, input="".join([code, *entries]), text=True, check=True)
        return ctypes.CDLL(library)


def as_bytes(argument):
    """As CuPy passes it."""
    if isinstance(argument, DeviceArray):
        assert argument.flags.c_contiguous
        argument = argument.data.ptr
    return np.array(np.int64(argument or 0) if isinstance(argument, int | None) else argument)


class RawModule:
    def __init__(self, code, options):
        self._library = build(code)

    def get_function(self, name):
        entry = getattr(self._library, f"launch_{name}")
        entry.restype = ctypes.c_bool

        def launch(grid, block, arguments):
            packed = list(map(as_bytes, arguments))
            addresses = (ctypes.c_void_p * len(packed))(*(item.ctypes.data for item in packed))
            sizes = (ctypes.c_size_t * len(packed))(*(item.nbytes for item in packed))
            assert entry(*grid, *block, addresses, sizes, ctypes.c_size_t(len(packed)))

        return launch


def column_major(count, rows, columns, address, data_type, leading, stride):
    """The memory that cuBLAS's manual says that these arguments stand for."""
    assert leading >= rows
    dtype = np.dtype({0: np.float32, 2: np.float16, 14: ml_dtypes.bfloat16}[data_type])
    steps = np.array([stride, 1, leading]) * dtype.itemsize
    span = int(steps @ [count - 1, rows - 1, columns - 1]) + dtype.itemsize
    memory = (ctypes.c_char * span).from_address(address)
    return np.ndarray((count, rows, columns), dtype, memory, strides=steps)


class Cublas:
    """`calls` has the operands' dtype, the compute type and the math mode of each product."""

    def __init__(self):
        self.mode, self.calls = 0, []

    def getMathMode(self, handle):
        return self.mode

    def setMathMode(self, handle, mode):
        self.mode = mode

    def gemmStridedBatchedEx(self, handle, transa, transb, m, n, k, alpha, *others):
        a, b, beta, c, (count, compute, _) = (
            others[:4], others[4:8], others[8], others[9:13], others[13:]
        )  # fmt: skip
        a = column_major(count, k, m, *a).mT if transa else column_major(count, m, k, *a)
        b = column_major(count, n, k, *b).mT if transb else column_major(count, k, n, *b)
        c = column_major(count, m, n, *c)
        assert a.dtype == b.dtype
        assert c.dtype in (a.dtype, np.float32)
        alpha, beta = (ctypes.c_float.from_address(factor).value for factor in (alpha, beta))
        product = alpha * (a.astype(np.float32) @ b.astype(np.float32))
        c[...] = product + beta * c.astype(np.float32) if beta else product
        self.calls.append((a.dtype.name, compute, self.mode))


class Device(contextlib.nullcontext):
    compute_capability = "90"

    def synchronize(self):
        Counter.waits += 1


class EmulatedBackend(CupyBackend):
    name = "emulated"

    def __init__(self, *, tf32=False):
        cupy, self.cublas = Strict(), Cublas()
        cupy.RawModule = RawModule
        cupy.cuda = SimpleNamespace(Device=Device, cublas=self.cublas, get_cublas_handle=int)
        super().__init__(cupy, 0, tf32=tf32, host=get_backend("numpy"))
        self.xp.erf = functools.partial(Namespace.erf, self.xp)
        self.xp.available_bytes = self.host.xp.available_bytes

    def describe(self):
        return {}

    def _precision(self):
        return contextlib.nullcontext()
