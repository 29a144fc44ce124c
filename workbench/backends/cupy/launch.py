"""Compile the .cu files beside this one, and start their kernels."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from workbench.backends.device import DeviceNamespace
from workbench.ops.machinery import Array

SOURCES = Path(__file__).parent
COMPILE_OPTIONS = ("--std=c++17",)
BLOCK = 256

_MOST_ELEMENTS = 2**31 - 2**16  # The kernels count with 32 bits, and round up to whole blocks.


class CupyNamespace(DeviceNamespace):
    def __init__(self, cupy: Any) -> None:
        super().__init__(cupy)
        self.erf = importlib.import_module("cupyx.scipy.special").erf  # type: ignore[method-assign]
        self._modules: dict[str, Any] = {}
        self._kernels: dict[str, Any] = {}

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Start "file.kernel". An int arrives as a `long long`, and None as a null pointer."""
        kernel = self._kernels.get(name) or self._compiled(name)
        kernel((-(-threads // BLOCK),), (BLOCK,), arguments)

    def _compiled(self, name: str) -> Any:
        file, function = name.split(".")
        if file not in self._modules:
            code = (SOURCES / f"{file}.cu").read_text(encoding="utf-8")
            self._modules[file] = self.RawModule(code=code, options=COMPILE_OPTIONS)
        kernel = self._kernels[name] = self._modules[file].get_function(function)
        return kernel


def fusable(*arrays: Array | None) -> bool:
    """Whether the kernels can read these: float32, neither empty nor huge. None passes."""
    return all(x is None or (x.dtype == np.float32 and fits(x.size)) for x in arrays)


def fits(size: int) -> bool:
    return 0 < size < _MOST_ELEMENTS
