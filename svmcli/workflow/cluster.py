"""Run the tasks of a `Control` on a Dask cluster, and carry on when a worker is lost."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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
# How often one task may be sent. A task that is lost this often probably kills its workers.
MAX_ATTEMPTS = 4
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


def _run_on_worker(function: Callable[..., Any], memory: int | None, item: Any, *data: Any) -> Any:
    """Run one task on one of a worker's threads, with that thread's share of the memory."""
    from distributed import get_worker

    worker = get_worker()
    worker_limit = worker.memory_manager.memory_limit
    if memory is None:
        memory = int(DEFAULT_MEMORY_SHARE * min(available_memory(), worker_limit or float("inf")))
    elif worker_limit:
        memory = min(memory, int(MAX_WORKER_MEMORY_SHARE * worker_limit))
    control = Control(
        jobs=1,
        memory=memory // worker.state.nthreads,
        whole_memory=memory,
        stops=(_Cancellation(worker),),
    )
    return function(*data, item, control)


@dataclass
class _Call:
    """One item, and the future of its latest attempt."""

    item: Any
    future: Any
    attempts: int = 1


class _ClusterMap:
    """The `spread` of a `Control`. The data that the items share goes to each worker once."""

    def __init__(self, client: Any, where: str, memory: int | None) -> None:
        self.client = client
        self.where = where
        self.memory = memory
        self.threads = sum(client.nthreads().values())
        self._on_workers: WeakKeyDictionary[object, Any] = WeakKeyDictionary()
        self._any_done = threading.Event()

    def __call__(self, task: "partial[Any]", items: Iterable[Any]) -> Iterator[Any]:
        """Yield the task's result for each item, in order."""
        from distributed import KilledWorker

        calls: deque[_Call] = deque()
        try:
            yield from self._results(task, iter(items), calls)
        except (OSError, CancelledError, KilledWorker) as error:
            cure = "see that the scheduler and its workers are running"
            raise SvmError("the cluster stopped working", self.where, cure) from error
        finally:
            for call in calls:
                call.future.release()

    def _results(
        self, task: "partial[Any]", items: Iterator[Any], calls: deque[_Call]
    ) -> Iterator[Any]:
        """Keep the workers busy. `calls` holds those whose results have not been yielded."""
        data = self._send_all(task.args)
        while True:
            self._any_done.clear()
            running = sum(not call.future.done() for call in calls)
            for item in islice(items, max(0, TASKS_PER_THREAD * self.threads - running)):
                calls.append(_Call(item, self._submit(task, item, data)))
            if not calls:
                return
            if not calls[0].future.done():
                if not self._any_done.wait(SECONDS_BETWEEN_CHECKS):
                    self._require_a_worker()
                continue
            try:
                result = self._fetch(calls[0].future)
            except CancelledError:
                # Dask runs a lost task again by itself, but not one whose data was lost with it.
                if calls[0].attempts == MAX_ATTEMPTS:
                    raise
                self._on_workers.clear()
                data = self._send_all(task.args)
                for call in calls:
                    if call is calls[0] or call.future.status != "finished":
                        call.future = self._submit(task, call.item, data)
                        call.attempts += 1
                continue
            calls.popleft()
            yield result

    def _submit(self, task: "partial[Any]", item: Any, data: list[Any]) -> Any:
        # Inside a partial, Dask does not search the item for futures or read it as a task.
        call = partial(_run_on_worker, task.func, self.memory, item)
        future = self.client.submit(call, *data, pure=False)
        future.add_done_callback(lambda _: self._any_done.set())
        return future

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

    def _send_all(self, values: tuple[Any, ...]) -> list[Any]:
        """Send each value to the workers, and try again if one of them is lost meanwhile."""
        for _ in range(MAX_ATTEMPTS - 1):
            self._require_a_worker()
            with suppress(OSError):
                return [self._send(value) for value in values]
            time.sleep(SECONDS_BETWEEN_CHECKS)
        return [self._send(value) for value in values]

    def _send(self, value: Any) -> Any:
        """Return a future of the value. One that is hashed by identity is kept while it lives."""
        if value is None or isinstance(value, float) or callable(value):
            return value
        is_kept = type(value).__hash__ is object.__hash__
        if is_kept and value in self._on_workers:
            return self._on_workers[value]
        (future,) = self.client.scatter([value], broadcast=True, hash=False)
        if is_kept:
            self._on_workers[value] = future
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
    # Dask logs tracebacks when it loses the scheduler, which is reported here in one line.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        if not _has_a_worker(client):
            cure = f"start some with 'dask worker {address}'"
            raise SvmError("the cluster has no workers", where, cure)
        _check_versions(client, where)
        yield _ClusterMap(client, where, memory)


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
