"""CuPy on one GPU."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.backends.base import Backend
from workbench.backends.cupy import elementwise, products, rows, windows
from workbench.backends.cupy.diagnosis import format_version, refuse_forked
from workbench.backends.cupy.fused import CheckedKernel
from workbench.backends.cupy.halves import WITHOUT_CASTS
from workbench.backends.cupy.namespace import CupyNamespace
from workbench.backends.device import DeviceBackend
from workbench.ops.machinery import Array, HostArray, Kernel, Operator

FUSED = {**elementwise.FUSED, **products.FUSED, **rows.FUSED, **windows.FUSED}
"""For a portable kernel, a quicker one that returns None for the inputs that it leaves to it."""

_DLPACK_CUDA = 2
_FIRST_WITH_TF32 = 80  # compute capability


class CupyBackend(DeviceBackend):
    name = "cupy"

    def __init__(self, cupy: Any, index: int, *, tf32: bool, host: Backend) -> None:
        self._cupy, self._index, self._tf32 = cupy, index, tf32
        tf32 = tf32 and int(self._device().compute_capability) >= _FIRST_WITH_TF32
        super().__init__(CupyNamespace(cupy, tf32=tf32), host)
        # TF32 rounds its operands to 11 bits, so two correct products differ by that much.
        tolerance = 1e-2 if tf32 else 1e-4
        self.fused = {
            kernel: CheckedKernel(WITHOUT_CASTS.get(kernel, kernel), fused, tolerance)
            for kernel, fused in FUSED.items()
        }
        self._kernels: dict[Kernel, Kernel] = {**WITHOUT_CASTS, **self.fused}

    def kernel(self, operator: Operator) -> Kernel:
        return self._kernels.get(operator.kernel, operator.kernel)

    def as_array(self, data: Any) -> Array:
        with self._device():
            if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] == _DLPACK_CUDA:
                data = data if isinstance(data, self.array_type) else self._cupy.from_dlpack(data)
            if hasattr(data, "__cuda_array_interface__"):
                return self._cupy.asarray(data)  # It comes over if it is on another GPU.
        return super().as_array(data)

    def _copy_to_device(self, array: HostArray) -> Array:
        with self._device():
            return super()._copy_to_device(array)

    @contextmanager
    def running(self, *, defer_errors: bool = False) -> Iterator[None]:
        with self._device(), self._precision(), super().running(defer_errors=defer_errors):
            yield

    @contextmanager
    def _precision(self) -> Iterator[None]:
        """CuPy has one setting for the process, which CUPY_TF32 may have turned on."""
        linalg = self._cupy._core._routines_linalg
        before = linalg.get_compute_type(np.float32)
        wanted = linalg.COMPUTE_TYPE_TF32 if self._tf32 else linalg.COMPUTE_TYPE_DEFAULT
        linalg.set_compute_type(np.float32, wanted)
        try:
            yield
        finally:
            linalg.set_compute_type(np.float32, before)

    def release_memory(self) -> None:
        with self._device():
            gc.collect()  # Plans and tracebacks hold their arrays in cycles.
            self._cupy.get_default_memory_pool().free_all_blocks()

    def synchronize(self) -> None:
        self._device().synchronize()

    def mark(self) -> Any:
        with self._device():
            event = self._cupy.cuda.Event()
            event.record()
        return event

    def seconds_between(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(self._cupy.cuda.get_elapsed_time(start, end)) / 1000

    def describe(self) -> dict[str, Any]:
        runtime = self._cupy.cuda.runtime
        properties = runtime.getDeviceProperties(self._index)
        return {
            "device": properties["name"].decode(),
            "memory_bytes": properties["totalGlobalMem"],
            "cupy": self._cupy.__version__,
            "cuda": format_version(runtime.runtimeGetVersion()),
            "tf32": self._tf32,
        }

    def _device(self) -> Any:
        refuse_forked()
        return self._cupy.cuda.Device(self._index)
