"""Permutation importance on spam, against scikit-learn's with its SVC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import svmcli
from benchmarks import datasets, timing
from svmcli.explain import Evidence, importance
from svmcli.explain.importance import DEFAULT_SHUFFLES


def _parts() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows, with a first column of noise."""
    frame = datasets.table("spam").sample(frac=1, random_state=0)
    frame.insert(0, "noise", np.random.default_rng(0).normal(size=len(frame)))
    return frame[len(frame) // 5 :], frame[: len(frame) // 5]


def _ours(jobs: int) -> Callable[[], Any]:
    train, test = _parts()
    model = svmcli.fit(train, jobs=jobs)

    def work() -> pd.Series:
        return importance(Evidence(model, test, jobs=jobs)).set_index("feature")["importance"]

    return work


def _peer(jobs: int) -> Callable[[], Any]:
    from sklearn.inspection import permutation_importance
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    train, test = _parts()
    scaler = StandardScaler()
    model = SVC().fit(scaler.fit_transform(train.iloc[:, :-1]), train.iloc[:, -1])
    X = scaler.transform(test.iloc[:, :-1])
    y = test.iloc[:, -1].to_numpy()

    # Start the worker processes, as the other suites do for their searches.
    permutation_importance(model, X[:5], y[:5], n_repeats=1, n_jobs=jobs)

    def work() -> pd.Series:
        found = permutation_importance(
            model, X, y, n_repeats=DEFAULT_SHUFFLES, n_jobs=jobs, random_state=0
        )
        return pd.Series(found.importances_mean, test.columns[:-1])

    return work


def run() -> None:
    table = timing.Table("jobs", "svm, s", "scikit-learn, s", "ratio", "noise", "largest", "r")
    for jobs in (1, 2):
        ours, peer = (
            timing.measure(partial(setup, jobs), keep=pd.Series) for setup in (_ours, _peer)
        )
        figures = ours.result["noise"], ours.result.max(), ours.result.corr(peer.result)
        table.row(jobs, ours, peer, table.ratio(ours, peer), *figures)
    table.close()
