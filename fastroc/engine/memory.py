"""How much memory this process may use."""

import functools
import sys
from pathlib import Path

from fastroc import containers


@functools.cache
def default_limit() -> int:
    """The default `memory_limit` in bytes: half of the least of the machine's memory and this process's limits.

    Those are the limits of its container, and what is left of its address space under `ulimit -v`.
    """
    import psutil

    limits = [psutil.virtual_memory().total, *containers.memory_limits(Path("/"))]
    if hasattr(psutil, "RLIMIT_AS") and (space := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(space - psutil.Process().memory_info().vms, 0))
    return min(limits) // 2


def release_unused() -> None:
    """Hand back to the system what Arrow's allocator has kept of the files that were read. NumPy cannot reuse it."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
