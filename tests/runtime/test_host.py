"""Limits of control groups, on mock folders, and the limit on MKL's threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from svmcli.runtime import blas, host

VERSION_2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
VERSION_1 = """\
31 1 0:27 {root} /cg/memory rw - cgroup cgroup rw,memory
32 1 0:28 {root} /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 1 0:29 / /tmp rw - tmpfs tmpfs rw"""


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """Return the available bytes of a host with 10**9 bytes free and these files."""
    memory = psutil.virtual_memory()._replace(available=10**9)
    monkeypatch.setattr(host, "_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    def read(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return host.available_memory.__wrapped__()

    return read


def test_a_system_without_cgroups_has_no_limits(limits):
    assert limits({}) == 10**9


@pytest.mark.parametrize("limited", ["", "jobs/", "jobs/one/"])
@pytest.mark.parametrize("name", ["memory.max", "memory.high"])
def test_version_2_takes_the_tightest_limit_on_the_path(limits, limited, name):
    files = {"proc/self/cgroup": "0::/jobs/one", "proc/self/mountinfo": VERSION_2}
    for group in ("", "jobs/", "jobs/one/"):
        files[f"sys/fs/cgroup/{group}memory.max"] = "max" if group else 9000
    files[f"sys/fs/cgroup/{limited}{name}"] = 4000
    files["sys/fs/cgroup/jobs/two/memory.max"] = 10
    assert limits(files) == 4000


@pytest.mark.parametrize(("root", "folder"), [("/", "slurm/job/"), ("/slurm/job", "")])
def test_version_1_on_a_host_and_in_a_container(limits, root, folder):
    files = {
        "proc/self/cgroup": "4:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job/step\n0::/",
        "proc/self/mountinfo": VERSION_1.format(root=root),
        f"cg/memory/{folder}memory.limit_in_bytes": 4000,
        f"cg/memory/{folder}step/memory.limit_in_bytes": 9223372036854771712,
    }
    assert limits(files) == 4000
    files[f"cg/memory/{folder}memory.usage_in_bytes"] = 3000
    files[f"cg/memory/{folder}memory.stat"] = "inactive_file 1\ntotal_inactive_file 500"
    assert limits(files) == 1500


@pytest.mark.parametrize(("used", "free"), [(3000, 1700), (9000, 0)])
def test_present_use_counts_against_a_limit_but_cached_files_do_not(limits, used, free):
    files = {
        "proc/self/cgroup": "0::/job",
        "proc/self/mountinfo": VERSION_2,
        "sys/fs/cgroup/job/memory.max": 4000,
        "sys/fs/cgroup/job/memory.current": used,
        "sys/fs/cgroup/job/memory.stat": "anon 2300\nactive_file 200\ninactive_file 500",
    }
    assert limits(files) == free


class MockMkl:
    """MKL's rule for threads: a thread's own setting, unless it is 0, wins over the process's."""

    internal_api = "mkl"

    def __init__(self):
        self.dynlib = self
        self.process = 8
        self.local = threading.local()

    def get_num_threads(self):
        return getattr(self.local, "threads", 0) or self.process

    def MKL_Set_Num_Threads(self, threads):
        self.process = threads

    def MKL_Set_Num_Threads_Local(self, threads):
        earlier = getattr(self.local, "threads", 0)
        self.local.threads = threads
        return earlier


def test_mkl_is_serial_in_the_workers_of_a_pool_too(monkeypatch):
    mkl = MockMkl()
    mkl.MKL_Set_Num_Threads_Local(4)
    monkeypatch.setattr(blas, "_libraries", lambda with_scipy: [mkl])
    with ThreadPoolExecutor(1) as pool:

        def threads():
            return mkl.get_num_threads(), pool.submit(mkl.get_num_threads).result()

        with blas.serial_blas():
            assert threads() == (1, 1)
        assert threads() == (4, 8)
