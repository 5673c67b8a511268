"""The thread budget and memory budget shared by workers and ONNX Runtime."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_budget: int | None = None
_ROOT = Path("/")
_DEFAULT_MEMORY_BYTES = 8 << 30  # without /proc and sysconf, as on Windows
_WORKER_MEMORY_FRACTION = 0.85  # the remainder is for the parent process and buffered results


def get_thread_count() -> int:
    """Return the count from `set_thread_count`, else the CPUs that affinity and cgroups allow."""
    if _budget is not None:
        return _budget
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(count or 1, _read_cpu_quota(_ROOT)))


def set_thread_count(count: int) -> None:
    """Set this process's thread budget. It must precede the first inference session.

    Args:
        count: The number of threads, at least 1.
    """
    global _budget
    _budget = count


def get_available_memory() -> int:
    """Return the bytes that workers may allocate, within free memory and any cgroup limit."""
    try:
        free_bytes = _read_integer(_ROOT / "proc/meminfo", "MemAvailable:") * 1024
    except (OSError, ValueError):
        total_bytes = _DEFAULT_MEMORY_BYTES
        if hasattr(os, "sysconf"):
            total_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        free_bytes = total_bytes // 2
    for group in _iterate_cgroups(_ROOT, "memory"):
        # The page cache is reclaimable, so only anonymous memory is subtracted from the limit.
        for limit_file, key in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
            with suppress(OSError, ValueError):
                used_bytes = _read_integer(group / "memory.stat", key)
                free_bytes = min(free_bytes, _read_integer(group / limit_file) - used_bytes)
    return int(free_bytes * _WORKER_MEMORY_FRACTION)


@cache
def _read_cpu_quota(root: Path) -> float:
    """Return the lowest cgroup CPU quota in cores, or infinity."""
    quotas = [math.inf]
    for group in _iterate_cgroups(root, "cpu"):
        with suppress(OSError, ValueError):
            quota, period = (group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with suppress(OSError, ValueError):
            quotas.append(
                _read_integer(group / "cpu.cfs_quota_us")
                / _read_integer(group / "cpu.cfs_period_us")
            )
    return min(quotas)


def _read_integer(file: Path, label: str = "") -> int:
    """Parse the integer after `label`. "max" and -1, which mean unlimited, raise ValueError."""
    match = re.search(rf"^{label}\s*(\d+)", file.read_text(), re.MULTILINE)
    return int(match[1] if match else "")


def _iterate_cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroup directory (v1 or v2) and its ancestors, whose limits apply."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controller in controllers.split(",") or not controllers:
                mount, group = root / "sys/fs/cgroup" / controllers, Path(name.lstrip("/"))
                yield from (mount / ancestor for ancestor in (group, *group.parents))
