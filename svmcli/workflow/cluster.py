"""Tasks on a Dask cluster, through joblib."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from svmcli.control import Control
from svmcli.errors import SvmError, import_extra

SECONDS_TO_CONNECT, SECONDS_FOR_A_WORKER = 3, 10


def _run(task: Callable[[Any, Control], Any], item: Any, memory: int | None) -> Any:
    """On a worker, whose threads each take one task and share its memory."""
    from distributed import get_worker

    threads = get_worker().state.nthreads
    return task(item, Control(jobs=1, memory=Control(memory=memory).budget // threads))


class _Spreader:
    """What `Control.spread` takes. A task holds the data, and goes to each worker once."""

    def __init__(self, client: Any, address: str, memory: int | None) -> None:
        self.client, self.address, self.memory = client, address, memory
        self.task: Any = None

    def __call__(self, task: Callable[..., Any], items: Sequence[Any]) -> Iterator[Any]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker
        from joblib import Parallel, delayed
        from joblib._dask import DaskDistributedBackend

        class Backend(DaskDistributedBackend):
            def effective_n_jobs(self, n_jobs: int) -> int:
                """With one worker thread, joblib would run the tasks here."""
                return max(2, super().effective_n_jobs(n_jobs))

        try:
            if task is not self.task:
                self.task, (self.sent,) = (
                    task,
                    self.client.scatter([task], broadcast=True, hash=False),
                )
            options = {"return_as": "generator", "batch_size": 1, "pre_dispatch": "4*n_jobs"}
            parallel = Parallel(-1, Backend(client=self.client), **options)
            yield from parallel(delayed(_run)(self.sent, item, self.memory) for item in items)
        except (OSError, CancelledError, KilledWorker) as error:
            cure = "see that the scheduler and its workers are running, with svmcli installed"
            raise SvmError(f"the cluster failed ({error})", self.address, cure) from None


@contextmanager
def spreader(address: str, memory: int | None) -> Iterator[_Spreader]:
    distributed = import_extra("distributed", "cluster", "--cluster")
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        cure = "start one with 'dask scheduler', and give its address as tcp://HOST:8786"
        raise SvmError("no Dask scheduler answers here", f"--cluster {address}", cure) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=SECONDS_FOR_A_WORKER)
        except (TimeoutError, distributed.exceptions.WorkerStartTimeoutError):
            cure = f"start some with 'dask worker {address}'"
            raise SvmError("the cluster has no workers", f"--cluster {address}", cure) from None
        yield _Spreader(client, address, memory)
