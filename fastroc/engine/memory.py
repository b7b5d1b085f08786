"""How much memory this process may use."""

import functools
import sys
from pathlib import Path

from fastroc import containers


@functools.cache
def default_limit() -> int:
    """Half of the machine's memory, or of the limit of the container or on the address space."""
    import psutil

    limits = [psutil.virtual_memory().total, *containers.memory_limits(Path("/"))]
    if hasattr(psutil, "RLIMIT_AS") and (space := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(space - psutil.Process().memory_info().vms, 0))
    return min(limits) // 2


def release_unused() -> None:
    """Hand back to the system what Arrow's allocator has kept of the files that were read. NumPy cannot reuse it."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
