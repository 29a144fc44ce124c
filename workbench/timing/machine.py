"""The record of where a measurement was made."""

import functools
import importlib.metadata
import platform
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from workbench.runtime import Engine, Runner, get_engine
from workbench.support import counted, usable_cores

Machine: TypeAlias = Mapping[str, Any]
"""Plain JSON data: host, cpu, cores, memory_bytes, system, threads, versions, devices, settings."""


def describe_machine(backends: Iterable[Runner] = ()) -> dict[str, Any]:
    """The hardware, thread counts and versions of this process, with these backends' devices."""
    import psutil

    engines = list(map(get_engine, backends))
    devices = {engine.name: engine.open().describe() for engine in engines}
    return {
        "host": platform.node(),
        "cpu": _cpu_name(),
        "cores": usable_cores(),
        "memory_bytes": int(psutil.virtual_memory().total),
        "system": platform.platform(),
        "threads": _threads([get_engine("numpy"), *engines]),
        "versions": _versions(),
        "devices": {name: device for name, device in devices.items() if device},
        "settings": {e.name: e.settings.to_dict() for e in engines if e.settings},
    }


def _threads(engines: Sequence[Engine]) -> dict[str, int]:
    """By pool, or by engine where one pool has several sizes."""
    pools = {engine.name: engine.thread_pool() for engine in engines}
    sizes = Counter(pool for pool, _ in set(pools.values()))
    return {name if sizes[pool] > 1 else pool: size for name, (pool, size) in pools.items()}


def hardware_line(machine: Machine) -> str:
    """'NVIDIA H100; AMD EPYC 9454, 16 cores; threads: blas 16'."""
    devices = [device.get("device") for device in machine.get("devices", {}).values()]
    cpu = f"{machine.get('cpu')}, {counted(machine['cores'], 'core')}"
    threads = ", ".join(f"{pool} {count}" for pool, count in machine.get("threads", {}).items())
    return "; ".join([*map(str, dict.fromkeys(filter(None, devices))), cpu, f"threads: {threads}"])


def checked_machine(record: Any) -> Machine:
    """A record from a file. One that cannot be shown fails now, and not later in a chart."""
    hardware_line(record)
    return dict(record)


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
