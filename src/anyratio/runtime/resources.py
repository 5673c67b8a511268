"""The one thread budget, shared by workers and ONNX Runtime, and the memory they may fill."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_budget: int | None = None
_ROOT = Path("/")
_ASSUMED_MEMORY = 8 << 30  # where the system does not say
_SAFE_SHARE = 0.85  # of free memory; the rest is for the parent and the results it holds


def get_thread_count() -> int:
    """The threads this process may keep busy: every core it may use, unless given a share."""
    if _budget is not None:
        return _budget
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(count or 1, _cpu_quota(_ROOT)))


def set_thread_count(count: int) -> None:
    """Set this process's share. Call it before the first photo."""
    global _budget
    _budget = count


def get_available_memory() -> int:
    """The bytes that workers may fill, on this machine and within its container's limit."""
    try:
        free = _figure(_ROOT / "proc/meminfo", "MemAvailable:") * 1024
    except (OSError, ValueError):
        pages = hasattr(os, "sysconf") and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        free = (pages or _ASSUMED_MEMORY) // 2
    for group in _control_groups(_ROOT, "memory"):
        # Cached files count as used, but give way, so only processes' own memory is subtracted.
        for limit, used in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
            with suppress(OSError, ValueError):
                free = min(free, _figure(group / limit) - _figure(group / "memory.stat", used))
    return int(free * _SAFE_SHARE)


@cache
def _cpu_quota(root: Path) -> float:
    quotas = [math.inf]
    for group in _control_groups(root, "cpu"):
        with suppress(OSError, ValueError):
            quota, period = (group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with suppress(OSError, ValueError):
            quotas.append(
                _figure(group / "cpu.cfs_quota_us") / _figure(group / "cpu.cfs_period_us")
            )
    return min(quotas)


def _figure(file: Path, label: str = "") -> int:
    """The number after a label. "max" and -1 mean no limit, and raise ValueError."""
    match = re.search(rf"^{label}\s*(\d+)", file.read_text(), re.MULTILINE)
    return int(match[1] if match else "")


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup, of either version, and those above it, whose limits also apply."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controller in controllers.split(",") or not controllers:
                mount, group = root / "sys/fs/cgroup" / controllers, Path(name.lstrip("/"))
                yield from (mount / above for above in (group, *group.parents))
