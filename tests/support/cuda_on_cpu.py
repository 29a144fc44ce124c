"""The fused CUDA kernels, compiled as C++ and run on the strict stand-in.

This checks their arithmetic, their indexing and the arguments of each launch. It is no GPU.
"""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

from tests.support.environment import unavailable
from tests.support.strict_device import DeviceArray, StrictBackend
from workbench.backends.cupy.backend import FUSED
from workbench.backends.cupy.fused import CheckedKernel
from workbench.backends.cupy.launch import BLOCK, SOURCES

ENTRY = """
extern "C" bool launch_{0}(unsigned grid, unsigned block, char** bytes, size_t* sizes, size_t n) {{
  return launch({0}, grid, block, {1}, bytes, sizes, n);
}}"""


def build(source, folder):
    compiler = shutil.which("c++") or unavailable("There is no C++ compiler.")
    code = source.read_text()
    names = set(re.findall(r"(?:__global__ void |^UNARY\(|^BINARY\()(\w+)", code, re.MULTILINE))
    entries = [ENTRY.format(name, int("__shfl" in code)) for name in names - {"name"}]
    library, header = folder / f"{source.stem}.so", Path(__file__).with_suffix(".h")
    options = ["-std=c++20", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-pthread"]
    command = [compiler, *options, "-include", header, "-o", library, "-x", "c++", "-"]
    subprocess.run(command, input="".join([code, *entries]), text=True, check=True)
    return ctypes.CDLL(str(library))


def as_bytes(argument):
    """As CuPy passes it."""
    if isinstance(argument, DeviceArray):
        assert argument.flags.c_contiguous
        argument = argument.data.ptr
    return np.array(np.int64(argument or 0) if isinstance(argument, int | None) else argument)


class EmulatedBackend(StrictBackend):
    def __init__(self, folder):
        super().__init__()
        self._libraries = {path.stem: build(path, folder) for path in SOURCES.glob("*.cu")}
        self.xp.launch = self._launch
        self.fused = {kernel: CheckedKernel(kernel, FUSED[kernel], 1e-4) for kernel in FUSED}

    def kernel(self, operator):
        return self.fused.get(operator.kernel, operator.kernel)

    def _launch(self, name, threads, *arguments):
        file, function = name.split(".")
        entry = getattr(self._libraries[file], f"launch_{function}")
        entry.restype = ctypes.c_bool
        packed = list(map(as_bytes, arguments))
        addresses = (ctypes.c_void_p * len(packed))(*(item.ctypes.data for item in packed))
        sizes = (ctypes.c_size_t * len(packed))(*(item.nbytes for item in packed))
        assert entry(-(-threads // BLOCK), BLOCK, addresses, sizes, ctypes.c_size_t(len(packed)))
