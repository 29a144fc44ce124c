"""How much memory this process can still take."""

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
