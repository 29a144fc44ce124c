"""The record of where a measurement was made."""

import functools
import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from workbench.backends import ONNXRUNTIME, get_backend

Machine: TypeAlias = Mapping[str, Any]
"""Plain JSON data: host, cpu, cores, memory_bytes, system, threads, versions and devices."""


def describe_machine(backends: Iterable[str] = ()) -> dict[str, Any]:
    """The hardware, thread counts and versions of this process, with these backends' devices."""
    import psutil

    names = list(backends)
    threads = {"blas": blas_threads()}  # The compiled loops use as many.
    if ONNXRUNTIME in names:
        threads[ONNXRUNTIME] = physical_cores()  # its default
    devices = {name: get_backend(name).describe() for name in names if name != ONNXRUNTIME}
    return {
        "host": platform.node(),
        "cpu": _cpu_name(),
        "cores": usable_cores(),
        "memory_bytes": int(psutil.virtual_memory().total),
        "system": platform.platform(),
        "threads": threads,
        "versions": _versions(),
        "devices": {name: device for name, device in devices.items() if device},
    }


def hardware_line(machine: Machine) -> str:
    """'NVIDIA H100; AMD EPYC 9454, 16 cores; threads: blas 16'."""
    devices = [device.get("device") for device in machine.get("devices", {}).values()]
    cores = machine.get("cores")
    cpu = f"{machine.get('cpu')}, {cores} core{'s' * (cores != 1)}"
    threads = ", ".join(f"{pool} {count}" for pool, count in machine.get("threads", {}).items())
    return "; ".join([*map(str, dict.fromkeys(filter(None, devices))), cpu, f"threads: {threads}"])


def checked_machine(record: Any) -> Machine:
    """A record from a file. One that cannot be shown fails now, and not later in a chart."""
    hardware_line(record)
    return dict(record)


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def physical_cores() -> int:
    import psutil

    return min(psutil.cpu_count(logical=False) or usable_cores(), usable_cores())


def blas_threads() -> int:
    """The threads of NumPy's matrix products. Apple's Accelerate does not tell, and uses all."""
    import threadpoolctl

    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return max((int(pool["num_threads"]) for pool in pools), default=physical_cores())


@functools.cache
def _cpu_name() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        if platform.system() == "Darwin":
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True).strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, name = line.partition(":")
            if key.strip() == "model name" and name.strip() != "unknown":
                return " ".join(name.split())
    return platform.processor() or platform.machine()


def _versions() -> dict[str, str]:
    """Of the packages that are loaded, and so may have done some of the work."""
    versions = {"python": platform.python_version()}
    for name in ("workbench", "numpy", "onnx", "onnxruntime", "cupy", "onnx_ir"):
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    return {**versions, **_numba_version()}


@functools.cache
def _numba_version() -> dict[str, str]:
    """Numba is loaded by the first large array, which must not look like a change of machine."""
    try:
        return {"numba": importlib.metadata.version("numba")}
    except importlib.metadata.PackageNotFoundError:
        return {}
