"""The serial share of large fits, which limits what many cores can gain (Amdahl's law)."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest import mock

import svmcli
from benchmarks.datasets import arrays
from benchmarks.timing import Table, chosen, measure
from svmcli.runtime.control import Control

CASES = {
    "adult": ("adult", None, {"C": 1}),
    "shuttle": ("shuttle", None, {"C": 10}),
    "flights, 50,000 rows": ("flights", 50_000, {"C": 10}),
    "flights, 100,000 rows": ("flights", 100_000, {"C": 10}),
    "flights, 300,000 rows": ("flights", 300_000, {"C": 10}),
    "adult, linear": ("adult", None, {"kernel": "linear"}),
    "flights, 300,000 rows, linear": ("flights", 300_000, {"kernel": "linear"}),
}


def _serial_seconds(work: Callable[[], Any]) -> float:
    """Return the time that the work spends outside every `Control.map` of several items."""
    plain_map = Control.map
    is_inside = threading.Lock()
    shared = 0.0

    def timed_map(control: Control, task: Any, items: Sequence[Any], what: Any = None) -> Any:
        nonlocal shared
        if len(items) < 2 or not is_inside.acquire(blocking=False):
            return plain_map(control, task, items, what)
        start = time.perf_counter()
        results = plain_map(control, task, items, what)
        shared += time.perf_counter() - start
        is_inside.release()
        return results

    with mock.patch.object(Control, "map", timed_map):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start - shared


def _least_serial_seconds(work: Callable[[], Any], _: Any) -> float:
    return min(_serial_seconds(work) for _ in range(3))


def run() -> None:
    report = Table("fit", "one thread s", "every core s", "serial s", "serial share")
    for name, (data, rows, settings) in chosen(CASES):
        X, y = arrays(data, rows)
        models = (svmcli.SVC(gamma="auto", n_jobs=jobs, **settings) for jobs in (1, None))
        alone, together = (partial(model.fit, X, y) for model in models)
        one = measure(lambda work=alone: work)
        every = measure(lambda work=together: work, keep=partial(_least_serial_seconds, together))
        report.row(name, one, every, every.result, f"{every.result / one.seconds:.1%}")
