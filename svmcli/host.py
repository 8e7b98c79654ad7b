"""The cores and the memory that this process can use."""

import os
from functools import cache
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def usable_cores() -> int:
    """Cores within the CPU affinity and the container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def available_memory() -> int:
    """Bytes that were free when first asked, within the container's limit."""
    import psutil

    limits = [Path(path).read_text().strip() for path in _CGROUP_LIMITS if os.path.exists(path)]
    return min([psutil.virtual_memory().available, *(int(x) for x in limits if x.isdigit())])
