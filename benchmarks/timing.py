"""One measurement in one forked process, so that contenders share neither threads nor memory."""

import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import psutil

import svmcli
from svmcli.solver.heuristics import MAX_SMO_FIRST_ROWS

Case = TypeVar("Case")
Work = Callable[[], Any]
# Called untimed in the new process; it warms up, and returns the work to be timed.
Setup = Callable[[], Work]

ONLY = ""
SECONDS_OF_REPEATS = 1.0
MAX_REPEATS = 7
WARM_UP_ROWS = 400
SVM = str(Path(sys.executable).with_name("svm"))


@dataclass(frozen=True)
class Timing:
    """The best time, and the peak memory above that at the start. `cut` means still running."""

    seconds: float
    megabytes: float = float("nan")
    result: Any = None
    cut: bool = False

    def __str__(self) -> str:
        return f"{'>' if self.cut else ''}{self.seconds:.3g}"


def chosen(cases: Mapping[str, Case]) -> Iterable[tuple[str, Case]]:
    return [(name, case) for name, case in cases.items() if ONLY in name]


def compile_solver() -> None:
    """Compile or load each method before forking, so that no timing includes a compilation."""
    X = np.random.default_rng(0).normal(size=(MAX_SMO_FIRST_ROWS + 1, 3))
    for rows in (X[:100], X):
        for kernel, tol in ("rbf", 1e-3), ("rbf", 1e-6), ("linear", 1e-3):
            svmcli.SVC(kernel=kernel, tol=tol, n_jobs=1).fit(rows, rows[:, 0] > 0).predict(rows)
    # Subspace steps, the row cache and the 16-bit vote.
    for tol in 1e-3, 1e-6:
        svmcli.SVC(C=1e4, tol=tol, n_jobs=1).fit(X[:300], np.arange(300) % 2)
    wide = np.random.default_rng(0).normal(size=(1100, 700))
    svmcli.SVC(n_jobs=1).fit(wide, wide[:, 0] > 0).predict(wide)
    table = pd.DataFrame(X).assign(y=np.sin(20 * X[:, 0] * X[:, 1]))
    svmcli.fit(table, target="y", local=True, jobs=1)


def warmed(work: Callable[..., Any], frame: Any, *arguments: Any, **options: Any) -> Work:
    """With its arguments bound, a `Setup`: the work on `frame`, after a run on its first rows."""
    work(frame.iloc[:WARM_UP_ROWS], *arguments, **options)
    return lambda: work(frame, *arguments, **options)


def measure(setup: Setup, limit: float = 900, keep: Callable[[Any], Any] | None = None) -> Timing:
    """Time the work, repeating it while that is quick. `keep` digests its result, untimed."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_timed, args=(setup, keep, theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(limit):
            return Timing(limit, cut=True)
        ours.recv()
        return ours.recv()
    finally:
        # Helper processes that it started go with it.
        with suppress(ProcessLookupError):
            os.killpg(child.pid or 0, signal.SIGKILL)
        child.join()


def _timed(setup: Setup, keep: Callable[[Any], Any] | None, pipe: Any) -> None:
    import resource

    os.setpgrp()
    work = setup()
    times = list[float]()
    before = psutil.Process().memory_info().rss
    pipe.send("started")
    while sum(times) < SECONDS_OF_REPEATS and len(times) < MAX_REPEATS:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            pipe.send("finished once")
    peak *= 1 if sys.platform == "darwin" else 1024
    pipe.send(Timing(min(times), max(peak - before, 0) / 1e6, keep and keep(result)))


def race(
    setups: Mapping[str, Setup], keep: Callable[[Any], Any] | None = None, limit: float = 900
) -> dict[str, Timing]:
    """Time each peer in turn, and stop one as soon as it is clearly behind an earlier one."""
    found: dict[str, Timing] = {}
    for name, setup in setups.items():
        lead = min((each.seconds for each in found.values()), default=limit)
        found[name] = measure(setup, min(limit, 1.1 * lead + 0.5), keep)
    return found


def fastest(timings: Mapping[str, Timing]) -> Timing:
    return min(timings.values(), key=lambda each: (each.cut, each.seconds))


def command_seconds(*commands: list[str], repeats: int = 7) -> list[float]:
    """The median wall time of each command, taking turns, after a run that caches bytecode."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(repeats + 1):
        for command, found in zip(commands, times, strict=True):
            start = time.perf_counter()
            subprocess.run(command, env=environment, check=True, capture_output=True)
            found.append(time.perf_counter() - start)
    return [statistics.median(found[1:] or found) for found in times]


class Table:
    """Prints rows as they come, and at the end what the ratios add up to."""

    def __init__(self, *columns: str) -> None:
        self.ratios: list[float] = []
        self.bounded = False
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        shown = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(shown), "|", flush=True)

    def ratio(self, ours: Timing, peer: Timing) -> str:
        self.ratios.append(peer.seconds / ours.seconds)
        self.bounded |= peer.cut
        return f"{'>' if peer.cut else ''}{self.ratios[-1]:.1f}x"

    def close(self) -> None:
        if self.ratios:
            mean = f"{'at least ' * self.bounded}{statistics.geometric_mean(self.ratios):.1f}x"
            print(f"\nGeometric mean {mean}; least {min(self.ratios):.1f}x.", flush=True)
