"""The limits that Linux control groups, such as a container's, put on this process.

A group is also bound by the groups around it, so each function gives the limits of all of them, under version 1 or 2
of the interface. `root` is the root of the file system.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path


def memory_limits(root: Path) -> list[int]:
    """The bytes past which the process is ended, or throttled (`memory.high`)."""
    limits = []
    for group in _groups(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # no such file here, or "max"
                limits.append(int((group / name).read_text()))
    return limits


def cpu_quotas(root: Path) -> list[int]:
    """The quotas of CPU time, each rounded up to whole cores."""
    quotas = []
    for group in _groups(root, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # no such file here, or "max"
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:  # version 1 writes -1 for none
                    quotas.append(math.ceil(quota / period))
    return quotas


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and of those around it. In a container, only the outermost may exist."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                # Version 1 has a folder for each controller, which is a link where several are mounted together.
                for mount in {controllers, controller} if controllers else {""}:
                    yield from (root / "sys/fs/cgroup" / mount / folder for folder in (group, *group.parents))
