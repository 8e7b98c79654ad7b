"""Run the tasks of a `Control` on a Dask cluster, and carry on when a worker is lost."""

import logging
import math
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from svmcli import __version__
from svmcli.errors import SvmError, import_extra
from svmcli.runtime.control import DEFAULT_MEMORY_SHARE, Control
from svmcli.runtime.host import available_memory

SECONDS_TO_CONNECT = 3
SECONDS_FOR_A_WORKER = 10
# How often a running task asks whether it is still wanted, and the client whether workers remain.
SECONDS_BETWEEN_CHECKS = 0.5
# Tasks submitted ahead for each worker thread: enough to keep it busy, few enough to stop soon.
TASKS_PER_THREAD = 4
# Of a worker's memory limit. Dask starts to spill at 0.6, and kills the worker at 0.95.
MAX_WORKER_MEMORY_SHARE = 0.5


class _Cancellation(threading.Event):
    """An event that is set once nobody waits for a worker's task, which Dask would let run on."""

    def __init__(self, worker: Any) -> None:
        super().__init__()
        self.address = worker.address
        self.key = worker.get_current_task()
        self.last_check = time.monotonic()

    def is_set(self) -> bool:
        from distributed import get_client

        if time.monotonic() - self.last_check > SECONDS_BETWEEN_CHECKS:
            self.last_check = time.monotonic()
            if self.key not in get_client().processing().get(self.address, ()):
                self.set()
        return super().is_set()


def _run_on_worker(
    function: Callable[..., Any],
    memory: int | None,
    limit: float,
    threads: int,
    item: Any,
    *data: Any,
) -> Any:
    """Run one task with its share of `memory`, on a worker with this memory limit and threads."""
    from distributed import get_worker

    if memory is None:
        memory = int(DEFAULT_MEMORY_SHARE * min(available_memory(), limit))
    memory = int(min(memory, MAX_WORKER_MEMORY_SHARE * limit))
    stops = (_Cancellation(get_worker()),)
    control = Control(jobs=1, memory=memory // threads, whole_memory=memory, stops=stops)
    return function(*data, item, control)


class _ClusterMap:
    """The `spread` of a `Control`. The data that the items share goes to the cluster once.

    The data is a task too, so that Dask itself can compute again whatever a lost worker held.
    """

    def __init__(self, client: Any, where: str, memory: int | None) -> None:
        self.client = client
        self.where = where
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.threads = sum(worker["nthreads"] for worker in workers)
        limit = min(worker["memory_limit"] or math.inf for worker in workers)
        self._limits = memory, limit, max(worker["nthreads"] for worker in workers)
        self._sent: WeakKeyDictionary[object, Any] = WeakKeyDictionary()

    def __call__(self, task: "partial[Any]", items: Iterable[Any]) -> Iterator[Any]:
        """Yield the task's result for each item, in order."""
        from distributed import KilledWorker

        futures: deque[Any] = deque()
        any_done = threading.Event()
        items = iter(items)
        try:
            data = [self._send(value) for value in task.args]
            while True:
                any_done.clear()
                running = sum(not future.done() for future in futures)
                for item in islice(items, max(0, TASKS_PER_THREAD * self.threads - running)):
                    # Inside a partial, Dask does not search the item or read it as a task.
                    call = partial(_run_on_worker, task.func, *self._limits, item)
                    futures.append(self.client.submit(call, *data, pure=False))
                    futures[-1].add_done_callback(lambda _: any_done.set())
                if not futures:
                    return
                if futures[0].done():
                    yield self._fetch(futures.popleft())
                elif not any_done.wait(SECONDS_BETWEEN_CHECKS):
                    self._require_a_worker()
        except (OSError, CancelledError, KilledWorker) as error:
            cure = "see that the scheduler and its workers are running"
            raise SvmError("the cluster stopped working", self.where, cure) from error
        finally:
            for future in futures:
                future.release()

    def _fetch(self, future: Any) -> Any:
        """Return a result, which has to be computed again if its worker has just been lost."""
        seconds = SECONDS_BETWEEN_CHECKS
        while True:
            try:
                return future.result(seconds)
            except TimeoutError:
                self._require_a_worker()
                seconds *= 4

    def _require_a_worker(self) -> None:
        """Raise an `OSError` if the scheduler is gone, or no worker is there or comes soon."""
        if self.client.status != "running" or not _has_a_worker(self.client):
            raise ConnectionError("no worker is left")

    def _send(self, value: Any) -> Any:
        """Return a future of the value. One that is hashed by identity is kept while it lives."""
        if value is None or isinstance(value, float | str) or callable(value):
            return value
        is_kept = type(value).__hash__ is object.__hash__
        if is_kept and value in self._sent:
            return self._sent[value]
        future = self.client.submit(pickle.loads, pickle.dumps(value), pure=False)
        if is_kept:
            self._sent[value] = future
        return future


@contextmanager
def spreader(address: str, memory: int | None) -> Iterator[_ClusterMap]:
    """Connect to the scheduler at `address`. `memory` is the budget of each worker, in bytes."""
    distributed = import_extra("distributed", "cluster", "--cluster")
    where = f"--cluster {address}"
    try:
        # A client made with a malformed address hangs when it is collected.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        cure = "start one with 'dask scheduler', and give its address as tcp://HOST:8786"
        raise SvmError("no Dask scheduler answers here", where, cure) from None
    with _silenced_dask(), client:
        if not _has_a_worker(client):
            cure = f"start some with 'dask worker {address}'"
            raise SvmError("the cluster has no workers", where, cure)
        _check_versions(client, where)
        yield _ClusterMap(client, where, memory)


@contextmanager
def _silenced_dask() -> Iterator[None]:
    """Hide Dask's warning that the data is large, and its tracebacks for a lost scheduler."""
    import dask

    with ExitStack() as stack:
        for handler in logging.getLogger("distributed").handlers:
            stack.callback(handler.setLevel, handler.level)
            handler.setLevel(logging.CRITICAL)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            yield


def _has_a_worker(client: Any) -> bool:
    """Return whether the cluster has a worker, after waiting a while for one."""
    deadline = time.monotonic() + SECONDS_FOR_A_WORKER
    while not client.nthreads():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def _check_versions(client: Any, where: str) -> None:
    """Refuse workers with another release, which might give other numbers or fail."""
    for worker, found in client.run(_version, on_error="return").items():
        if found != __version__ and not isinstance(found, OSError):
            has = f"svmcli {found}" if isinstance(found, str) else "no svmcli"
            cure = f"install svmcli {__version__} there"
            raise SvmError(f"the worker {worker} has {has}", where, cure)


def _version() -> str:
    return __version__
