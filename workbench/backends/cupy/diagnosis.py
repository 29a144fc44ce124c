"""Say plainly what is missing when the GPU cannot be used."""

import importlib
import os
from typing import Any

from workbench.errors import BackendError

_NO_DEVICE = 100  # cudaErrorNoDevice
_CANNOT_INITIALIZE = 3  # cudaErrorInitializationError
_SPAWN = (
    "CUDA cannot be used in a process that was forked from one that had used it. Start workers "
    "afresh: ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))"
)

_started_in: int | None = None  # the process that first used CUDA


def require_cupy(device: int = 0) -> Any:
    """CuPy, once it is known to work on that device."""
    global _started_in
    refuse_forked()
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:  # Conda's build raises TypeError in an inactive environment.
        is_absent = isinstance(error, ImportError) and error.name == "cupy"
        missing = "is not installed" if is_absent else f"cannot be imported ({error})"
        raise BackendError(
            f"The backend 'cupy' needs CuPy, which {missing}. See which CUDA version nvidia-smi "
            f"shows, then run: {_install_command(13)} (or {_install_command(12)})"
        ) from None
    runtime = cupy.cuda.runtime
    # The runtime itself calls a missing driver "insufficient".
    driver = runtime.driverGetVersion()
    if not driver:
        raise BackendError(
            "CuPy is installed, but this machine has no NVIDIA driver. If it has an NVIDIA GPU, "
            "install the driver and check it with nvidia-smi; start a container with --gpus all."
        )
    _require_device(runtime, device, driver)
    _started_in = os.getpid()
    _require_libraries(cupy, device, driver)
    return cupy


def refuse_forked() -> None:
    if _started_in not in (None, os.getpid()):
        raise BackendError(_SPAWN)


def _require_device(runtime: Any, device: int, driver: int) -> None:
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == _CANNOT_INITIALIZE:  # Another library may have used it before the fork.
            raise BackendError(f"CUDA cannot start ({error}). {_SPAWN}") from None
        if error.status != _NO_DEVICE:
            raise BackendError(
                f"CUDA cannot start ({error}). The driver supports CUDA {format_version(driver)}. "
                f"Update it, or uninstall this CuPy and run: {_install_command(driver // 1000)}"
            ) from None
        count = 0
    if not count:
        raise BackendError(
            "The NVIDIA driver finds no GPU. Check nvidia-smi, and that CUDA_VISIBLE_DEVICES "
            "does not hide it."
        )
    if device >= count:
        raise BackendError(f"There is no GPU {device}. They are numbered from 0 to {count - 1}.")


def _require_libraries(cupy: Any, device: int, driver: int) -> None:
    try:
        with cupy.cuda.Device(device):
            square = cupy.ones((2, 2), "float32")
            (square @ square + 1).get()  # This needs NVRTC, its headers and cuBLAS.
    except MemoryError as error:
        raise BackendError(f"GPU {device} has no free memory: {error}") from None
    except Exception as error:  # Each missing library fails in a way of its own.
        reason = str(error).strip().partition("\n")[0]
        raise BackendError(
            f"CuPy finds the GPU, but cannot use the CUDA libraries ({reason}). "
            f"Install them with: {_install_command(driver // 1000)}"
        ) from None


def _install_command(cuda: int) -> str:
    return f'pip install "cupy-cuda{min(max(cuda, 12), 13)}x[ctk]"'


def format_version(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
