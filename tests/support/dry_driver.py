"""The real CuPy over a driver that runs nothing. It gives counts, and never results of a GPU.

CuPy's dispatch, type rules, argument packing and memory pool are real, so dtypes, shapes and
exceptions are too. Values are garbage, CUB is off, and scans fail. `install` cannot be undone, so
it runs in a process of its own.
"""

import collections
import ctypes
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import types
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.support.environment import unavailable

# For each function of dry_driver.c, the functions of CuPy's bindings that it stands for.
RUNTIME = {
    "none": "eventDestroy eventQuery eventRecord free freeHost _ensure_context streamDestroy "
    "_deviceEnsurePeerAccess",
    "synchronize": "deviceSynchronize streamSynchronize eventSynchronize",
    "zero": "streamIsCapturing pointerGetMemoryType",
    "one": "eventCreateWithFlags eventCreate deviceCanAccessPeer",
    "two": "getDeviceCount",
    "version": "driverGetVersion runtimeGetVersion",
    "major": "_getCUDAMajorVersion",
    "set_device": "setDevice",
    "get_device": "getDevice",
    "allocate": "malloc hostAlloc",
    "copy": "memcpy memcpyAsync",
    "fill": "memset memsetAsync",
    "attribute": "deviceGetAttribute",
}
DRIVER = {"launch": "launchKernel", "one": "moduleGetFunction", "none": "moduleUnload"}

_library_calls = collections.Counter()
_driver = None


def dry_process():
    """An executor whose one worker has two such devices."""
    if not shutil.which("cc"):
        unavailable("There is no C compiler.")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=install)


def counts():
    totals = {n: ctypes.c_long.in_dll(_driver, n).value for n in ("launches", "waits", "copies")}
    totals["launches"] += sum(n for name, n in _library_calls.items() if "gemm" in name.lower())
    totals["launches on 0"], totals["launches on 1"] = (ctypes.c_long * 2).in_dll(
        _driver, "launches_on"
    )
    return totals


def counted(call):
    """What the second of two calls asks of the device."""
    call()
    before = counts()
    call()
    return {name: total - before[name] for name, total in counts().items()}


class _Library(types.ModuleType):
    """cuBLAS and its like: any constant, and any function."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name.startswith("CU"):
            return hash(name) % 1000
        return lambda *_: _library_calls.update([name]) or 1


def install():
    global _driver
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/driver.so"
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
        _driver = ctypes.PyDLL(library)
    os.environ["CUPY_ACCELERATORS"] = ""
    _replace_bindings()

    import cupy

    from workbench.backends import device
    from workbench.backends.cupy import fused

    cupy.cuda.compiler._compile_module_with_cache = lambda *_, **__: cupy.cuda.function.Module()
    fused._agree = device.check_index_range = lambda *_, **__: True  # They read values.


def _replace_bindings():
    from cupy_backends.cuda import libs
    from cupy_backends.cuda.api import driver, runtime

    # Cython modules call each other through these capsules, and Python code through attributes.
    set_pointer = ctypes.pythonapi.PyCapsule_SetPointer
    set_pointer.argtypes = [ctypes.py_object, ctypes.c_void_p]
    for module, table in ((runtime, RUNTIME), (driver, DRIVER)):
        for function, names in table.items():
            address = ctypes.cast(getattr(_driver, function), ctypes.c_void_p)
            for name in names.split():
                set_pointer(module.__pyx_capi__[name], address)
    runtime.driverGetVersion = runtime.runtimeGetVersion = _driver.version
    runtime.getDeviceCount, runtime.getDevice = _driver.two, _driver.get_device
    runtime.setDevice = _driver.set_device
    runtime.getDeviceProperties = lambda _: {"name": b"no GPU", "totalGlobalMem": 80 << 30}
    runtime.memGetInfo = lambda: (80 << 30, 80 << 30)
    runtime.eventCreateWithFlags = lambda _: 1
    runtime.eventRecord = runtime.eventDestroy = runtime.memsetAsync = lambda *_: None
    runtime.eventQuery = runtime.streamIsCapturing = lambda *_: 0
    runtime.eventElapsedTime = lambda *_: 0.01
    for name in RUNTIME["synchronize"].split():
        setattr(runtime, name, lambda *_: _driver.synchronize())
    for name in ("cublas", "cusolver", "curand"):
        sys.modules[f"{libs.__name__}.{name}"] = library = _Library(name)
        setattr(libs, name, library)
