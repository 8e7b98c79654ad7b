"""Probabilities beside CalibratedClassifierCV, and the coverage of prediction intervals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import svmcli
from benchmarks import peers
from benchmarks.datasets import numeric, table
from benchmarks.timing import Table, chosen, fastest, measure, race, warmed

SPLITS = 10
# The tables, each with the number of its rows to use; None is all.
CLASSIFIED = {"college": None, "homes": None, "wine": None, "spam": None, "satellite": None}
CLASSIFIED |= {"flights": 4000}
REGRESSED = {"bodyfat": None, "solubility": None, "ames": None, "california": 4000}


def _prepared(name: str, rows: int | None) -> pd.DataFrame:
    """Return the table without repeated rows, so that neither side is scored on seen rows."""
    frame = table(name).iloc[:rows]
    return pd.concat([numeric(frame), frame["y"]], axis=1).drop_duplicates()


def _ours(frame: pd.DataFrame) -> Any:
    gamma = 1 / (frame.shape[1] - 1)
    return svmcli.fit(frame, target="y", probability=True, no_scale=True, gamma=gamma)


def _theirs(frame: pd.DataFrame, module: str, dtype: Any, jobs: int = -1) -> Any:
    X = frame.iloc[:, :-1].to_numpy(dtype)
    y = pd.factorize(frame["y"], sort=True)[0]
    svm = peers.estimator(module, "SVC", gamma=1 / X.shape[1])
    return CalibratedClassifierCV(svm, ensemble=False, n_jobs=jobs).fit(X, y)


def _losses(frame: pd.DataFrame, seed: int) -> tuple[float, float]:
    train, test = train_test_split(frame, test_size=0.2, random_state=seed, stratify=frame["y"])
    columns = [f"prob_{label}" for label in sorted(set(frame["y"]))]
    ours = _ours(train).predict(test, proba=True)[columns]
    theirs = _theirs(train, "sklearn.svm", float, 1).predict_proba(test.iloc[:, :-1].to_numpy())
    return log_loss(test["y"], ours), log_loss(test["y"], theirs)


def _coverage(frame: pd.DataFrame, seed: int) -> float:
    train, test = train_test_split(frame, test_size=0.2, random_state=seed)
    found = svmcli.fit(train, target="y", intervals=True).predict(test, interval=0.9)
    return float(
        np.mean((found["lower"] <= test["y"].values) & (test["y"].values <= found["upper"]))
    )


def run() -> None:
    report = Table("data", "log loss", "the peer's", "svmcli s", "fastest peer s", "ratio")
    for name, rows in chosen(CLASSIFIED):
        frame = _prepared(name, rows)
        losses = np.mean([_losses(frame, seed) for seed in range(SPLITS)], axis=0)
        ours = measure(partial(warmed, _ours, frame))
        peer = fastest(race(peers.for_each(partial(warmed, _theirs, frame))))
        report.row(f"{name} ({len(frame):,} rows)", *losses, ours, peer, report.ratio(ours, peer))
    report.close()
    print()
    report = Table("data", "held-out rows inside the 90% interval")
    for name, rows in chosen(REGRESSED):
        frame = _prepared(name, rows)
        report.row(name, f"{np.mean([_coverage(frame, seed) for seed in range(3 * SPLITS)]):.1%}")
