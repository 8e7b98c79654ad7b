"""Times and peak memory of fits and predictions on 100,000 to 5,000,000 rows."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

import svmcli
from benchmarks import peers
from benchmarks.datasets import arrays, generated, table
from benchmarks.timing import SVM, Table, Timing, chosen, measure

# Only a lower bound on the ratio is reported for a peer that takes longer than this.
MAX_PEER_SECONDS = 150
# The last flights, on which every fit is scored.
TEST_ROWS = 27_346
# A child's peak memory counts its parent's at the fork, so a small process starts the command.
MEMORY_WATCHER = """
import os, subprocess, sys
process = subprocess.Popen(sys.argv[1], shell=True)
_, status, usage = os.wait4(process.pid, 0)
print(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(bool(status))
"""


def _shell(line: str) -> Timing:
    """Return the wall time of a pipeline, and the peak memory of its largest process."""
    start = time.perf_counter()
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", MEMORY_WATCHER, line.replace("svm ", f"{SVM} ", 1)]
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    return Timing(time.perf_counter() - start, float(done.stdout.split()[-1]))


def _fit(report: Table, name: str, data: str, options: str, command: str = "fit") -> None:
    """Time the whole command, reading included, and score its model on test.csv."""
    timing = _shell(f"svm {command} {data} -o m.svm {options}")
    model = svmcli.load("m.svm")
    test = pd.read_csv("test.csv")
    accuracy = np.mean(model.predict(test)["prediction"].to_numpy() == test["y"].to_numpy())
    report.row(name, timing, f"{timing.megabytes:.0f}", f"accuracy {accuracy:.4f}")


def _peer(X: np.ndarray, y: np.ndarray, module: str, dtype: Any) -> Callable[[], Any]:
    model = peers.estimator(module, "SVC", C=10, gamma=1 / X.var(axis=0).sum())
    rows = X.astype(dtype)
    return lambda: model.fit(rows, y)


def _flights(report: Table) -> None:
    frame = table("flights")
    X, y = arrays("flights")
    frame.iloc[-TEST_ROWS:].to_csv("test.csv", index=False)
    name, peer = next(iter(peers.PEERS.items()))
    for rows in (100_000, 300_000):
        frame.iloc[:rows].to_csv("data.csv", index=False)
        _fit(report, f"flights, {rows:,} rows, exact", "data.csv", "-C 10 --memory 2GB")
        setup = partial(_peer, X[:rows], y[:rows], *peer)
        timing = measure(
            setup, MAX_PEER_SECONDS, lambda model: model.score(X[-TEST_ROWS:], y[-TEST_ROWS:])
        )
        result = (
            ("", "") if timing.cut else (f"{timing.megabytes:.0f}", f"accuracy {timing.result:.4f}")
        )
        report.row(f"flights, {rows:,} rows, {name}", timing, *result)
    _fit(report, "flights, 300,000 rows, --approximate", "data.csv", "-C 10 --approximate")


def _curved(report: Table) -> None:
    frame = generated(1_050_000, 20, 2).round(4)
    frame.iloc[1_000_000:].to_csv("test.csv", index=False)
    frame.iloc[:100_000].to_parquet("small.parquet")
    frame.iloc[:1_000_000].to_parquet("large.parquet")
    _fit(report, "generated, 100,000 x 20, exact", "small.parquet", "")
    _fit(report, "generated, 100,000 x 20, --approximate", "small.parquet", "--approximate")
    _fit(report, "generated, 1,000,000 x 20, --approximate", "large.parquet", "--approximate")


def _searched(report: Table) -> None:
    frame = generated(5_050_000, 20, 2).round(4)
    frame.iloc[5_000_000:].to_csv("test.csv", index=False)
    for rows in (50_000, 500_000, 5_000_000):
        frame.iloc[:rows].to_parquet("data.parquet")
        _fit(report, f"generated, {rows:,} x 20, tune", "data.parquet", "--memory 4GB", "tune")


def _linear(report: Table) -> None:
    frame = generated(1_000_000, 50, 2)
    X = np.ascontiguousarray(frame.iloc[:, :-1])
    y = np.where(frame["y"] == "c1", 1, -1)
    _beside_liblinear(report, "linear, 1,000,000 x 50", X, y)


def _words(report: Table) -> None:
    """Time linear fits on the TF-IDF of documents of 60 words with Zipf's frequencies."""
    rng = np.random.default_rng(0)
    rows = 200_000
    width = 100_000
    length = 60
    words = (width ** rng.random(rows * length)).astype(np.int32) - 1
    starts = np.arange(rows + 1, dtype=np.int32) * length
    counts = csr_array((np.ones(len(words)), words, starts), (rows, width))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    score = X @ rng.normal(size=width) + rng.normal(size=rows) / 4
    y = np.where(score > np.median(score), 1, -1)
    _beside_liblinear(report, "linear, 200,000 x 100,000 sparse", X, y)


def _beside_liblinear(report: Table, work: str, X: Any, y: np.ndarray) -> None:
    def objective(model: Any) -> float:
        hinge = np.maximum(0, 1 - y * model.decision_function(X)).sum()
        return float((model.coef_ @ model.coef_.T).sum() / 2 + hinge)

    models = {
        "svmcli": svmcli.SVC(kernel="linear", cache_size=4000),
        "LinearSVC": LinearSVC(loss="hinge"),
    }
    for name, model in models.items():
        timing = measure(lambda model=model: lambda: model.fit(X, y), keep=objective)
        result = (
            ("", "")
            if timing.cut
            else (f"{timing.megabytes:.0f}", f"objective {timing.result:.2f}")
        )
        report.row(f"{work}, {name}", timing, *result)


def _stream(report: Table) -> None:
    frame = generated(100_000, 8, 2).round(3)
    svmcli.fit(frame.iloc[:5000], output="m.svm")
    frame.to_csv("rows.csv", index=False)
    rows = "(head -n 1 rows.csv; for i in $(seq 50); do tail -n +2 rows.csv; done)"
    timing = _shell(f"{rows} | svm predict m.svm - > /dev/null")
    report.row("predict, 5,000,000 rows through a pipe", timing, f"{timing.megabytes:.0f}", "")


def run() -> None:
    report = Table("work", "s", "peak MB", "result")
    each = _flights, _curved, _searched, _linear, _words, _stream
    cases = {case.__name__: case for case in each}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for _, case in chosen(cases):
            case(report)
