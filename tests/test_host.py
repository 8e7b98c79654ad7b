"""Limits of control groups, on mock folders."""

import joblib
import psutil
import pytest

from svmcli.runtime import host

VERSION_2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
VERSION_1 = """\
31 1 0:27 {root} /cg/memory rw - cgroup cgroup rw,memory
32 1 0:28 {root} /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 1 0:29 / /tmp rw - tmpfs tmpfs rw"""


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """Return the cores and the bytes of a host with 64 cores, 10**9 bytes and these files."""
    memory = psutil.virtual_memory()._replace(available=10**9)
    monkeypatch.setattr(host, "_ROOT", tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    def read(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return host.usable_cores.__wrapped__(), host.available_memory.__wrapped__()

    return read


def test_a_system_without_cgroups_has_no_limits(limits):
    assert limits({}) == (64, 10**9)


@pytest.mark.parametrize("limited", ["", "jobs/", "jobs/one/"])
@pytest.mark.parametrize("name", ["memory.max", "memory.high"])
def test_version_2_takes_the_tightest_limit_on_the_path(limits, limited, name):
    files = {"proc/self/cgroup": "0::/jobs/one", "proc/self/mountinfo": VERSION_2}
    for group in ("", "jobs/", "jobs/one/"):
        files[f"sys/fs/cgroup/{group}memory.max"] = "max" if group else 9000
        files[f"sys/fs/cgroup/{group}cpu.max"] = "max 100000"
    files[f"sys/fs/cgroup/{limited}{name}"] = 4000
    files[f"sys/fs/cgroup/{limited}cpu.max"] = "250000 100000"
    files["sys/fs/cgroup/jobs/two/memory.max"] = 10
    assert limits(files) == (3, 4000)


@pytest.mark.parametrize(("root", "folder"), [("/", "slurm/job/"), ("/slurm/job", "")])
def test_version_1_on_a_host_and_in_a_container(limits, root, folder):
    files = {
        "proc/self/cgroup": "4:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job/step\n0::/",
        "proc/self/mountinfo": VERSION_1.format(root=root),
        f"cg/memory/{folder}memory.limit_in_bytes": 4000,
        f"cg/memory/{folder}step/memory.limit_in_bytes": 9223372036854771712,
        f"cg/cpu,cpuacct/{folder}cpu.cfs_quota_us": 50000,
        f"cg/cpu,cpuacct/{folder}cpu.cfs_period_us": 100000,
        f"cg/cpu,cpuacct/{folder}step/cpu.cfs_quota_us": -1,
        f"cg/cpu,cpuacct/{folder}step/cpu.cfs_period_us": 100000,
    }
    assert limits(files) == (1, 4000)
