"""Tasks on a Dask cluster, through joblib."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from svmcli import __version__
from svmcli.control import Control
from svmcli.errors import SvmError, import_extra

SECONDS_TO_CONNECT = 3
SECONDS_FOR_A_WORKER = 10


class _Abandoned(threading.Event):
    """Set once nobody waits for the worker's current task, which Dask would let run on."""

    def __init__(self, worker: Any) -> None:
        self.task = worker.state.tasks[worker.get_current_task()]

    def is_set(self) -> bool:
        return self.task.state == "cancelled"


def _run(task: Callable[..., Any], memory: int | None, item: tuple[Any], *shared: Any) -> Any:
    """On a worker, whose threads each take one task and share its memory."""
    from distributed import get_worker

    worker = get_worker()
    whole = Control(memory=memory).budget
    share = Control(1, whole // worker.state.nthreads, whole_memory=whole)
    return task(*shared, *item, replace(share, stops=(_Abandoned(worker),)))


class _Spreader:
    """What `Control.spread` takes. Each argument of a task goes to each worker once."""

    def __init__(self, client: Any, where: str, memory: int | None) -> None:
        self.client = client
        self.where = where
        self.memory = memory
        self.threads = sum(client.nthreads().values())
        self._on_workers: WeakKeyDictionary[object, Any] = WeakKeyDictionary()

    def __call__(self, task: "partial[Any]", items: Iterable[Any]) -> Iterator[Any]:
        from distributed import KilledWorker
        from joblib import Parallel, delayed

        try:
            shared = [self._sent(argument) for argument in task.args]
            options = {"return_as": "generator", "batch_size": 1, "pre_dispatch": "4*n_jobs"}
            # An item in a tuple travels with its task; joblib might leave a bare one on one worker.
            calls = (delayed(_run)(task.func, self.memory, (item,), *shared) for item in items)
            results = Parallel(-1, _backend(self.client, self.threads), **options)(calls)
            try:
                for result in results:
                    if isinstance(result, CancelledError):
                        raise result
                    yield result
            finally:
                with warnings.catch_warnings(action="ignore"):  # that tasks were cancelled
                    results.close()
        except (OSError, CancelledError, KilledWorker) as error:
            cure = "see that the scheduler and its workers are running"
            raise SvmError("the cluster stopped working", self.where, cure) from error

    def _sent(self, value: Any) -> Any:
        """An object that is known by its identity stays on the workers for as long as it lives."""
        if value is None or isinstance(value, float) or callable(value):
            return value
        kept = self._on_workers if type(value).__hash__ is object.__hash__ else None
        if kept is not None and value in kept:
            return kept[value]
        (future,) = self.client.scatter([value], broadcast=True, hash=False)
        if kept is not None:
            kept[value] = future
        return future


def _backend(client: Any, threads: int) -> Any:
    from joblib._dask import DaskDistributedBackend

    class Backend(DaskDistributedBackend):
        def effective_n_jobs(self, n_jobs: int) -> int:
            """With one worker thread, joblib would run the tasks here."""
            return max(2, threads)

    return Backend(client=client)


@contextmanager
def spreader(address: str, memory: int | None) -> Iterator[_Spreader]:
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
        try:
            client.wait_for_workers(1, timeout=SECONDS_FOR_A_WORKER)
        except (TimeoutError, distributed.exceptions.WorkerStartTimeoutError):
            cure = f"start some with 'dask worker {address}'"
            raise SvmError("the cluster has no workers", where, cure) from None
        _check_versions(client, where)
        yield _Spreader(client, where, memory)


def _check_versions(client: Any, where: str) -> None:
    """Another release might give other numbers, or fail to read the tasks."""
    for worker, found in client.run(_version, on_error="return").items():
        if found != __version__ and not isinstance(found, OSError):
            has = f"svmcli {found}" if isinstance(found, str) else "no svmcli"
            cure = f"install svmcli {__version__} there"
            raise SvmError(f"the worker {worker} has {has}", where, cure)


def _version() -> str:
    return __version__
