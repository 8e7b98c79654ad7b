"""Fits, predictions and a search on the GPU, beside the same machine's CPU."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import svmcli
from benchmarks.datasets import arrays, generated, table
from benchmarks.timing import Table, Timing, chosen
from svmcli.kernels.gpu.device import find_gpu

# The CPU is not timed on more rows than this, since it would take most of the run.
MAX_CPU_ROWS = 300_000


def _generated(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    frame = generated(rows, columns, 2)
    return np.ascontiguousarray(frame.iloc[:, :-1]), np.asarray(frame["y"] == "c1")


CASES = {
    "letter, two classes": partial(arrays, "letter/2"),
    "letter, 26 classes": partial(arrays, "letter"),
    "california": partial(arrays, "california"),
    "adult": partial(arrays, "adult"),
    "fashion, two classes": partial(arrays, "fashion/2"),
    "fashion, ten classes": partial(arrays, "fashion"),
    "flights, 100,000 rows": partial(arrays, "flights", 100_000),
    "flights, 300,000 rows": partial(arrays, "flights", 300_000),
    "generated, 100,000 x 500": partial(_generated, 100_000, 500),
    "generated, 1,000,000 x 20": partial(_generated, 1_000_000, 20),
}


def _seconds(work: Callable[[], Any]) -> float:
    """Time the work in this process, since a forked one cannot use a card that is open here."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run() -> None:
    cupy, reason = find_gpu()
    if cupy is None:
        print(f"Not run: {reason}.")
        return
    # CuPy compiles its kernels on first use.
    X, y = _generated(5000, 200)
    svmcli.SVC(device="gpu").fit(X, y).predict(X)
    report = Table("work", "GPU s", "CPU s", "support vectors on each", "ratio")
    for name, load in chosen(CASES):
        X, y = load()
        devices = ["gpu", "cpu"] if len(X) <= MAX_CPU_ROWS else ["gpu"]
        estimator = svmcli.SVR if y.dtype.kind == "f" else svmcli.SVC
        models = [estimator(device=device, cache_size=4000) for device in devices]
        missing = [""] * (2 - len(devices))
        fits = [_seconds(partial(model.fit, X, y)) for model in models]
        counts = ", ".join(f"{len(model.support_):,}" for model in models)
        ratio = report.ratio(*map(Timing, fits)) if len(fits) == 2 else ""
        report.row(f"{name}, fit", *fits, *missing, counts, ratio)
        predictions = [_seconds(partial(model.predict, X[:100_000])) for model in models]
        report.row(f"{name}, predict", *predictions, *missing, "", "")
    grid = {"cost": [0.1, 1, 10, 100], "gamma": [0.003, 0.01, 0.03], "cv": 5, "target": "y"}
    for name, data in chosen({"adult, 12 candidates x 5 folds": "adult"}):
        search = partial(svmcli.tune, table(data), **grid)
        times = (_seconds(partial(search, device=each)) for each in ("gpu", "cpu"))
        report.row(name, *times, "", "")
    report.close()
