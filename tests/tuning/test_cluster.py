"""A real scheduler and two worker processes, all on the loopback interface."""

import pickle
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from svmcli.workflow.cluster import spreader

distributed = pytest.importorskip("distributed")

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, stack, folder):
        self.stack = stack
        self.folder = folder
        self.workers = []
        file = folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        self.client = distributed.Client(scheduler_file=file, set_as_default=False, timeout=60)
        stack.enter_context(self.client)
        self.address = self.client.scheduler.address
        self.option = f"--cluster {self.address}"

    def start(self, *arguments):
        command = [DASK, *arguments, *LOOPBACK]
        process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def with_workers(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = (
            "--nthreads",
            "1",
            "--no-nanny",
            "--memory-limit",
            "2e9",
            "--local-directory",
            self.folder,
        )
        for _ in range(count - len(self.workers)):
            self.workers.append(self.start("worker", self.address, *options))
        self.client.wait_for_workers(count, timeout=60)
        return self

    def executed(self):
        return Counter(self.client.run(lambda dask_worker: dask_worker.state.executed_count))


@contextmanager
def started(folder):
    with ExitStack() as stack:
        yield Cluster(stack, folder)


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with started(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(scheduler):
    return scheduler.with_workers(2)


@pytest.fixture
def same_as_here(svm, folder, cluster):
    def compare(line):
        there = svm(f"{line} -o there.svm {cluster.option}")
        assert there.out == svm(f"{line} -o here.svm").out
        assert (folder / "there.svm").read_bytes() == (folder / "here.svm").read_bytes()
        return there

    return compare


def test_both_workers_search_and_the_table_is_the_same(same_as_here, cluster, waves):
    before = cluster.executed()
    same_as_here(waves)
    assert len(cluster.executed() - before) == 2
    same_as_here("tune penguins.csv --nu 0.2,0.99 --probability --metric brier --cv 3")


def test_the_data_is_sent_once_for_all_rounds_and_outer_folds(same_as_here, monkeypatch):
    sent = Counter()
    submit = distributed.Client.submit

    def counting(client, function, *arguments, **options):
        if function is pickle.loads:
            sent[type(function(*arguments)).__name__] += 1
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", counting)
    same_as_here("tune diabetes.csv --cv 3 --nested 2 --intervals")
    assert sent["Dataset"] == 1


def test_fit_spreads_class_pairs_and_calibration_folds(same_as_here, cluster, folder):
    y = np.arange(4500) % 3
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4500, 2)) + 3 * y[:, None])
    frame.add_prefix("x").assign(y=y).to_csv("three.csv", index=False)
    before = cluster.executed()
    same_as_here("fit three.csv --probability")
    # Two batches of class pairs, five folds, and the three objects that they share.
    assert (cluster.executed() - before).total() == 2 + 5 + 3


def test_an_error_on_a_worker_is_the_users_message(svm, cluster, folder):
    rows = "".join(f"{row % 97},{row % 3}\n" for row in range(4500))
    (folder / "three.csv").write_text(f"x,y\n{rows}")
    line = f"fit three.csv -k poly --degree 600 --gamma 100 {cluster.option}"
    assert "overflows" in svm(line, status=2).err


def test_workers_with_another_release_are_refused(svm, cluster, monkeypatch):
    monkeypatch.setattr("svmcli.workflow.cluster.__version__", "99")
    assert "install svmcli 99" in svm(f"tune penguins.csv {cluster.option}", status=2).err


def test_the_time_limit_and_an_interrupt(svm, cluster, waves, expire_after, interrupt_after):
    expire_after(20)
    assert 3 <= len(svm(f"{waves} {cluster.option} --time-limit 1000").table) < 12
    interrupt_after(1)
    assert "--resume" in svm(f"{waves} {cluster.option}", status=130).err


def test_workers_drop_the_tasks_of_a_search_that_has_ended(cluster):
    def task(endless, control):
        while endless and not control.expired():
            time.sleep(0.01)

    def await_busy(wanted):
        for _ in range(600):
            running = cluster.client.run(lambda dask_worker: len(dask_worker.active_threads))
            if any(running.values()) == wanted:
                return True
            time.sleep(0.05)

    with spreader(cluster.address, None) as spread:
        results = spread(partial(task), [False, True])
        next(results)
        assert await_busy(True)
        results.close()
    assert await_busy(False)


@pytest.mark.parametrize(("asked", "most"), [(None, 5e8), (10**12, 1e9), (10**6, 1e6)])
def test_a_task_stays_within_the_memory_limit_of_its_worker(cluster, asked, most):
    with spreader(cluster.address, asked) as spread:
        (budget,) = spread(partial(lambda item, control: control.budget), [0])
    assert most / 10 < budget <= most


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_data_outlives_every_worker_that_held_it(cluster):
    def task(data, item, control):
        time.sleep(0.1)
        return data[item]

    with spreader(cluster.address, None) as spread:
        results = spread(partial(task, np.arange(2_000_000) ** 2), range(12))
        first = next(results)
        for worker in cluster.workers:
            worker.kill()
            worker.wait(10)
        cluster.with_workers(2)
        assert [first, *results] == [item**2 for item in range(12)]


@pytest.mark.parametrize("lose_a_worker", [False, True])
def test_workers_get_only_the_cells_of_a_local_model(
    same_as_here, cluster, monkeypatch, lose_a_worker
):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(6000, 2)), columns=["a", "b"])
    frame.assign(y=np.sin(90 * frame["a"] * frame["b"])).to_csv("d.csv", index=False)
    sizes = []
    submit = distributed.Client.submit

    def measuring(client, function, *arguments, **options):
        sizes.append(len(pickle.dumps((function, [a for a in arguments if isinstance(a, bytes)]))))
        if lose_a_worker and len(sizes) == 9:
            cluster.workers[0].kill()
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", measuring)
    monkeypatch.setattr("svmcli.svm.local.cells.CELLS_PER_TASK", 2)
    monkeypatch.setattr("svmcli.svm.local.fit.SAMPLE_ROWS", 128)
    assert same_as_here("tune d.csv").table.loc[0, "local"]
    assert len(sizes) > 40
    assert max(sizes) < frame.to_numpy().nbytes / 2


def test_a_worker_killed_midway(same_as_here, cluster, waves, tasks):
    tasks.after = 3
    tasks.then = cluster.workers[0].kill
    same_as_here(waves)
    assert cluster.workers[0].wait(10) == -9


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_a_cluster_that_is_empty_or_lost(svm, waves, tasks, tmp_path, monkeypatch, lost):
    monkeypatch.setattr("svmcli.workflow.cluster.SECONDS_FOR_A_WORKER", 0.2)
    with started(tmp_path) as cluster:
        assert "has no workers" in svm(f"{waves} {cluster.option}", status=2).err
        (worker,) = cluster.with_workers(1).workers
        tasks.after = 2
        tasks.then = (worker if lost == "workers" else cluster.scheduler).kill
        done = svm(f"{waves} {cluster.option}", status=2)
    assert "the cluster stopped working" in done.err
    assert "--resume" in done.err
    assert "resuming with" in svm(f"{waves} --resume").err


def test_a_malformed_address_is_one_line(shell):
    done = shell("svm tune penguins.csv --quiet --cluster 127.0.0.1:port", status=2)
    assert done.err.count("\n") == 1
    assert "tcp://HOST:8786" in done.err


def test_a_closed_port(svm, folder, monkeypatch):
    monkeypatch.setattr("svmcli.workflow.cluster.SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        done = svm(f"tune penguins.csv --cluster {address}", status=2)
    assert "no Dask scheduler answers" in done.err
    assert not list(folder.glob("*.svm*"))
