"""How much memory this process may use."""

import contextlib
import functools
import sys
from pathlib import Path


@functools.cache
def default_limit() -> int:
    """Half of the machine's memory, or of the limit of the container or on the address space."""
    import psutil

    limits = [psutil.virtual_memory().total, *container_limits(Path("/"))]
    if hasattr(psutil, "RLIMIT_AS") and (space := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(space - psutil.Process().memory_info().vms, 0))
    return min(limits) // 2


def release_unused() -> None:
    """Hand back to the system what Arrow's allocator has kept of the files that were read. NumPy cannot reuse it."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()


def container_limits(root: Path) -> list[int]:
    """The limits of this process's control group and of those around it, in either version of the interface."""
    limits = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in (Path(group.lstrip("/")) / name).parents:
                    with contextlib.suppress(OSError, ValueError):  # no such group here, or "max"
                        limits.append(int((root / "sys/fs/cgroup" / controllers / folder / name).read_text()))
    return limits
