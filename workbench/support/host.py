"""The memory and the cores that this process can use."""

import os
import sys
from pathlib import Path

# The limit, the usage, the statistics and their key for reclaimable pages, in cgroups 2 and 1.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)


def available_host_bytes() -> int:
    """Free memory, within the container's limit where there is one."""
    import psutil

    available = int(psutil.virtual_memory().available)
    for *names, reclaimable in _CGROUP_FILES:
        try:
            limit, usage, statistics = (Path("/sys/fs/cgroup", name).read_text() for name in names)
            cached = dict(line.split() for line in statistics.splitlines()).get(reclaimable, 0)
            return min(available, int(limit) - int(usage) + int(cached))
        except (OSError, ValueError):  # Not Linux, or the limit is "max".
            continue
    return available


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def physical_cores() -> int:
    import psutil

    return min(psutil.cpu_count(logical=False) or usable_cores(), usable_cores())


def python_environment() -> dict[str, str]:
    """For a `python -P` that must find the packages that this process does."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def blas_threads() -> int:
    """The threads of NumPy's matrix products. Apple's Accelerate does not tell, and uses all."""
    import threadpoolctl

    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return max((int(pool["num_threads"]) for pool in pools), default=physical_cores())
