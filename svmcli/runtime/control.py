"""Limit a long computation's cores, memory and time, report its progress, and stop it.

Threads come from one pool of sleeping workers. The caller always takes part, and tasks are
claimed one at a time, so a busy core slows the work down by its share and no more.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import takewhile
from typing import Any, Protocol, TypeVar

from svmcli.runtime.host import available_memory, usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# The size of the thread pool. More threads than this gain nothing on any machine in use.
MAX_THREADS = 256
# Of the available memory. The rest is for the data itself and for other programs.
DEFAULT_MEMORY_SHARE = 0.25
DEVICES = ("auto", "cpu", "gpu")


class Stopped(BaseException):
    """Raised in a task when the work that it belongs to has failed or was interrupted."""


class Cluster(Protocol):
    """Other machines, which run `threads` tasks at once."""

    threads: int

    def __call__(self, task: "partial[Any]", items: Iterable[Any]) -> Iterable[Any]:
        """Yield the task's result for each item, in order. The items share its bound arguments."""


@dataclass(frozen=True)
class Control:
    """The limits of one computation. Threads and memory never change a result.

    jobs: threads; None is every usable core.
    memory: bytes for caches and working arrays; None is a quarter of what is available.
    deadline: the `time.monotonic()` at which to return the best answer so far.
    progress: called with a short description and the share done, from 0 to 1.
    whole_memory: inside a task, the bytes that all the tasks have together.
    spread: the cluster that `distribute` and `stream` use, if there is one.
    stops: events that end the computation when any of them is set.
    device: where kernel values are computed: "cpu", "gpu", or "auto" for a GPU if there is one
        and the work is large.
    """

    jobs: int | None = None
    memory: int | None = None
    deadline: float | None = None
    progress: Callable[[str, float], None] | None = None
    spread: Cluster | None = None
    whole_memory: int | None = None
    stops: tuple[threading.Event, ...] = field(default=(), repr=False)
    device: str = "cpu"

    @property
    def threads(self) -> int:
        return min(self.jobs or usable_cores(), MAX_THREADS)

    @property
    def budget(self) -> int:
        return self.memory or int(DEFAULT_MEMORY_SHARE * available_memory())

    @property
    def whole_budget(self) -> int:
        """The bytes of all tasks together, for choices that must not depend on their number."""
        return self.whole_memory or self.budget

    def expired(self) -> bool:
        """Return whether time is up, or raise `Stopped`. Long loops should call this often."""
        for stop in self.stops:
            if stop.is_set():
                raise Stopped
        return self.deadline is not None and time.monotonic() >= self.deadline

    def report(self, what: str, share: float) -> None:
        if self.progress:
            self.progress(what, share)

    def map(
        self,
        task: Callable[[Item, "Control"], Result],
        items: Sequence[Item],
        what: str | None = None,
        task_bytes: int = 0,
    ) -> list[Result]:
        """Return `task(item, control)` for each item, in order. The tasks share the limits.

        With `what`, the share of finished items is reported as progress. If a task needs
        `task_bytes` of memory, no more run at once than the budget holds.
        """
        if len(items) == 1:
            return [task(items[0], self)]
        budget = self.budget
        affordable = budget // task_bytes if task_bytes else MAX_THREADS
        workers = max(1, min(self.threads, len(items), affordable))
        stop = threading.Event()
        share = replace(
            self,
            jobs=self.threads // workers,
            memory=budget // workers,
            whole_memory=self.whole_budget,
            progress=None,
            spread=None,
            stops=(*self.stops, stop),
        )
        results: dict[int, Result] = {}
        unclaimed = iter(range(len(items)))

        def work() -> None:
            try:
                for index in unclaimed:
                    share.expired()
                    results[index] = task(items[index], share)
                    if what:
                        self.report(what, len(results) / len(items))
            except BaseException:
                stop.set()
                raise

        _run_together(work, workers, stop)
        self.expired()
        return [results[index] for index in range(len(items))]

    def distribute(
        self, task: "partial[Result]", items: Sequence[Any], what: str, task_bytes: int = 0
    ) -> list[Result]:
        """Run `map` on the cluster if there is one. The task and the items must be picklable."""
        if self.spread is None or len(items) == 1:
            return self.map(task, items, what, task_bytes)
        results = []
        for result in self.spread(self._for_cluster(task), items):
            results.append(result)
            self.report(what, len(results) / len(items))
        return results

    def stream(
        self,
        task: "partial[Result]",
        items: Sequence[Any],
        take: Callable[[int, Result], None],
        task_bytes: int = 0,
    ) -> None:
        """Hand each result to `take` with its number, and start no task once time is up."""

        def run(number: int, share: Control) -> None:
            if not self.expired():
                take(number, task(items[number], replace(share, progress=None)))

        if self.spread is None:
            self.map(run, range(len(items)), task_bytes=task_bytes)
        elif items:
            in_time = takewhile(lambda _: not self.expired(), items)
            for number, result in enumerate(self.spread(self._for_cluster(task), in_time)):
                take(number, result)

    def _for_cluster(self, task: "partial[Result]") -> "partial[Result]":
        """Give the task its device and its deadline, as a time of day: no other clock is shared."""
        until = self.deadline and time.time() + self.deadline - time.monotonic()
        return partial(_run_until, until, self.device, task.func, *task.args)


def _run_until(
    until: float | None, device: str, task: Callable[..., Result], *arguments: Any
) -> Result:
    *leading, control = arguments
    deadline = until and time.monotonic() + until - time.time()
    return task(*leading, replace(control, deadline=deadline, device=device))


def _run_together(work: Callable[[], None], workers: int, stop: threading.Event) -> None:
    """Run `work` here and on pool threads; wait for all, and raise the first real failure.

    An interrupt waits for nobody: the other threads end when they next ask `expired`.
    """
    failures: list[BaseException | None] = []
    try:
        helpers = [_pool(os.getpid()).submit(work) for _ in range(workers - 1)]
        try:
            work()
        except (Exception, Stopped) as failure:
            failures.append(failure)
        failures += [helper.exception() for helper in helpers if not helper.cancel()]
    except BaseException:
        stop.set()
        raise
    for raised in failures:
        if raised is not None and not isinstance(raised, Stopped):
            raise raised


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child inherits its parent's but not the threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="svmcli")
