"""The cores and the memory that this process can use.

On Linux, containers, Slurm and systemd set their limits through control groups (cgroups). A limit
on the process's own group or on any group above it applies, in version 1 and in version 2.
"""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_ROOT = Path("/")
# Version 2's hard limit, its limit past which a process is throttled, and version 1's limit.
_MEMORY_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


@cache
def usable_cores() -> int:
    """Return the number of cores within the CPU affinity and every cgroup's quota."""
    from joblib import cpu_count

    cores = int(cpu_count())
    for folder in _cgroup_folders("cpu"):
        version_2 = _numbers(folder / "cpu.max")
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        # An unlimited quota is written as "max" or -1, which leaves only the period.
        if len(version_2 or version_1) == 2:
            quota, period = version_2 or version_1
            cores = min(cores, math.ceil(quota / period))
    return cores


@cache
def available_memory() -> int:
    """Return the bytes that were free at the first call, within every cgroup's limit."""
    import psutil

    limits = [int(psutil.virtual_memory().available)]
    for folder in _cgroup_folders("memory"):
        for name in _MEMORY_LIMIT_FILES:
            limits += _numbers(folder / name)
    return min(limits)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of the groups above it that are visible."""
    for mount_point, mounted_group, own_group in _cgroup_mounts(controller):
        folder = _ROOT / mount_point.lstrip("/")
        yield folder
        if own_group.is_relative_to(mounted_group):
            for name in own_group.relative_to(mounted_group).parts:
                folder = folder / name
                yield folder


def _cgroup_mounts(controller: str) -> Iterator[tuple[str, PurePosixPath, PurePosixPath]]:
    """Yield each mount point that may hold the controller, the group there, and the process's.

    The formats are those of cgroups(7) and proc_pid_mountinfo(5).
    """
    own_groups = {}
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            own_groups["cgroup2"] = PurePosixPath(group)
        elif controller in controllers.split(","):
            own_groups["cgroup"] = PurePosixPath(group)
    for line in _text(_ROOT / "proc/self/mountinfo").splitlines():
        mount, _, described = line.partition(" - ")
        filesystem = described.partition(" ")[0]
        options = described.rpartition(" ")[2].split(",")
        if filesystem in own_groups and (filesystem == "cgroup2" or controller in options):
            mounted_group, mount_point = mount.split()[3:5]
            yield mount_point, PurePosixPath(mounted_group), own_groups[filesystem]


def _numbers(path: Path) -> list[int]:
    """Return the whole numbers without a sign that a file holds."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    """Return a file's text, which is empty where this system lacks the file or hides it."""
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
