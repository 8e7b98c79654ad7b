"""The cores and the memory that this process can use.

On Linux, containers, Slurm and systemd limit memory through control groups (cgroups). A limit on
the process's own group or on any group above it applies, in version 1 and in version 2.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from svmcli.errors import Cure, SvmError

_SURELY_FITS_BYTES = 2**28  # below this, asking for the free memory is not worth an import
_ROOT = Path("/")
# Version 2's hard limit, its limit past which a process is throttled, and version 1's limit.
_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


@cache
def usable_cores() -> int:
    """Return the number of cores within the CPU affinity and a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def available_memory() -> int:
    """Return the bytes that were free at the first call, on the machine and in every cgroup."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for folder in _cgroup_folders():
        for name in _LIMIT_FILES:
            limit = _text(folder / name).strip()
            if limit.isdigit():  # no limit is written as "max"
                free = min(free, int(limit) - _used_memory(folder))
    return max(0, free)


def require_memory(
    needed: float, work: str, cure: str | list[Cure], where: str | None = None
) -> None:
    """Raise an error if `work`, such as "this table", needs more bytes than are free."""
    if needed > _SURELY_FITS_BYTES and needed > (free := available_memory()):
        what = f"{work} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
        raise SvmError(what, where, cure)


def _used_memory(folder: Path) -> int:
    """Return the bytes that a cgroup uses, less the cached files that the kernel can drop."""
    used = _text(folder / "memory.current") or _text(folder / "memory.usage_in_bytes")
    words = _text(folder / "memory.stat").split()
    sizes = dict(zip(words[::2], words[1::2], strict=False))
    # In version 1, only the entries that start with total_ include the groups below.
    cached = (
        sizes.get(f"total_{name}") or sizes.get(name, 0)
        for name in ("active_file", "inactive_file")
    )
    return max(0, int(used or 0) - sum(map(int, cached)))


def _cgroup_folders() -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of the groups above it that are visible."""
    for mount_point, mounted_group, own_group in _cgroup_mounts():
        folder = _ROOT / mount_point.lstrip("/")
        yield folder
        if own_group.is_relative_to(mounted_group):
            for name in own_group.relative_to(mounted_group).parts:
                folder = folder / name
                yield folder


def _cgroup_mounts() -> Iterator[tuple[str, PurePosixPath, PurePosixPath]]:
    """Yield each mount point that may control memory, the group there, and the process's group.

    The formats are those of cgroups(7) and proc_pid_mountinfo(5).
    """
    own_groups = {}
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            own_groups["cgroup2"] = PurePosixPath(group)
        elif "memory" in controllers.split(","):
            own_groups["cgroup"] = PurePosixPath(group)
    for line in _text(_ROOT / "proc/self/mountinfo").splitlines():
        mount, _, described = line.partition(" - ")
        filesystem = described.partition(" ")[0]
        options = described.rpartition(" ")[2].split(",")
        if filesystem in own_groups and (filesystem == "cgroup2" or "memory" in options):
            mounted_group, mount_point = mount.split()[3:5]
            yield mount_point, PurePosixPath(mounted_group), own_groups[filesystem]


def _text(path: Path) -> str:
    """Return a file's text, which is empty where this system lacks the file or hides it."""
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
