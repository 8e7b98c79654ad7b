"""The default recipe beside `--recipe classic`: test loss on real tables, and time to fit."""

import logging
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import svmcli
from benchmarks.datasets import SHARED
from benchmarks.timing import Table, chosen

QUALITY = SHARED / "quality"
# A table counts as worse if its loss is over this many times that of the classic recipe.
WORSE_RATIO = 1.03
REPEATS = 5
# Rows, columns and kernel. A linear kernel fits fastest, so it shows the recipe's time most.
SHAPES = {
    "long": (200_000, 20, "linear"),
    "wide": (100, 20_000, "linear"),
    "medium": (5000, 50, "rbf"),
}


def run() -> None:
    logging.getLogger("svmcli").setLevel(logging.ERROR)
    if QUALITY.exists():
        _losses()
    _fitting_times()
    _elimination_times()


def _losses() -> None:
    """Print the ratios of test losses. Neither recipe gets class weights."""
    index = pd.read_csv(QUALITY / "index.csv", index_col="name")
    table = Table("table", "loss", "default", "classic", "ratio", "root Brier ratio")
    ratios = []
    brier_ratios = []
    for name, about in chosen(dict(index.iterrows())):
        loss = partial(_test_loss, name, about["target"], about["task"])
        default = loss()
        classic = loss(recipe="classic")
        ratios.append(default / classic)
        if about["task"] == "regression":
            brier_ratios.append(ratios[-1])
            table.row(name, "RMSE", default, classic, ratios[-1], "")
        else:
            brier_ratios.append(loss(probability=True) / loss(probability=True, recipe="classic"))
            table.row(name, "error rate", default, classic, ratios[-1], brier_ratios[-1])
    for what, found in ("Error rate or RMSE", ratios), ("Root Brier or RMSE", brier_ratios):
        if found:
            mean = statistics.geometric_mean(found)
            n_worse = sum(ratio > WORSE_RATIO for ratio in found)
            print(f"\n{what}: geometric mean {mean:.3f}; over 3% worse on {n_worse} tables.")


def _test_loss(name: str, target: str, task: str, **options: Any) -> float:
    """Return the RMSE, the error rate, or with probabilities the root of the Brier score."""
    test = QUALITY / f"{name}_test.csv.gz"
    if task == "classification":
        options["class_weight"] = "none"
    model = svmcli.fit(str(QUALITY / f"{name}_train.csv.gz"), target=target, task=task, **options)
    found = model.predict(str(test), proba=model.calibrated)
    truth = pd.read_csv(test, dtype={target: str})[target]
    if task == "regression":
        return float(np.sqrt(np.mean((found["prediction"] - truth.astype(float)) ** 2)))
    if not model.calibrated:
        return float(np.mean(found["prediction"].astype(str) != truth))
    errors = [found[f"prob_{label}"] - (truth == label) for label in model.target.labels]
    return float(np.sqrt(np.square(errors).sum(axis=0).mean()))


def _generated(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Return a table of normal numbers, with a class that follows the first three."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    score = frame.iloc[:, :3].sum(axis=1) + 0.5 * rng.normal(size=n_rows)
    return frame.assign(y=np.where(score > 0, "yes", "no"))


def _cpu_seconds(*works: Callable[[], Any], repeats: int = REPEATS) -> list[float]:
    """Return the least CPU time of each piece of work, running them in turns."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, own in zip(works, times, strict=True):
            start = time.process_time()
            work()
            own.append(time.process_time() - start)
    return [min(own) for own in times]


def _fitting_times() -> None:
    print()
    table = Table("shape", "kernel", "default (CPU s)", "classic (CPU s)", "ratio")
    for name, (n_rows, n_columns, kernel) in chosen(SHAPES):
        fit = partial(svmcli.fit, _generated(n_rows, n_columns), kernel=kernel, jobs=1)
        default, classic = _cpu_seconds(fit, partial(fit, recipe="classic"))
        table.row(
            f"{name}, {n_rows:,} x {n_columns:,}", kernel, default, classic, default / classic
        )


def _elimination_times() -> None:
    """Time the choice of 10 of 2,000 columns, beside scikit-learn's RFE with a linear SVC."""
    from sklearn.feature_selection import RFE
    from sklearn.svm import SVC

    print()
    frame = _generated(100, 2000)
    X = frame.drop(columns="y").to_numpy()
    table = Table("--max-features 10", "CPU s", "RFE(step=1)", "RFE(step=0.1)", "speed-up")
    for _, kernel in chosen({"rfe linear": "linear", "rfe rbf": "rbf"}):
        ours = partial(svmcli.fit, frame, kernel=kernel, max_features=10, jobs=1)
        peers = [
            partial(
                RFE(SVC(kernel="linear"), n_features_to_select=10, step=step).fit, X, frame["y"]
            )
            for step in (1, 0.1)
        ]
        seconds, coarse = _cpu_seconds(ours, peers[1])
        (peer,) = _cpu_seconds(peers[0], repeats=1)
        table.row(kernel, seconds, peer, coarse, f"{peer / seconds:.1f}x")
