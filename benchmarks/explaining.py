"""Time permutation importance against scikit-learn, and contributions against shap."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import svmcli
from benchmarks import datasets, timing
from svmcli.drift.comparison import profile_of
from svmcli.explain import Evidence, contributions, importance
from svmcli.explain.importance import DEFAULT_SHUFFLES

N_COLUMNS = 20
# shap takes seconds for a row, so errors are measured on few.
COMPARED_ROWS = 4


def _parts() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return training and test rows, with a first column of noise."""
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
    """Time permutation importance on spam."""
    table = timing.Table("jobs", "svm, s", "scikit-learn, s", "ratio", "noise", "largest", "r")
    for jobs in (1, 2):
        ours, peer = (
            timing.measure(partial(setup, jobs), keep=pd.Series) for setup in (_ours, _peer)
        )
        figures = ours.result["noise"], ours.result.max(), ours.result.corr(peer.result)
        table.row(jobs, ours, peer, table.ratio(ours, peer), *figures)
    table.close()


def _interacting(n_rows: int, seed: int) -> pd.DataFrame:
    """Return normal columns, and a class that depends on a product of two and on a third."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, N_COLUMNS))
    signal = X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * random.normal(size=n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=np.where(signal > 0, "yes", "no"))


def _timed_contributions(model: Any, rows: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Return the contributions (rows, columns), and the CPU seconds that a row takes."""
    contributions(Evidence(model, rows[:2], jobs=1))
    start = time.process_time()
    table = contributions(Evidence(model, rows, jobs=1))
    seconds = (time.process_time() - start) / len(rows)
    return table["contribution"].to_numpy().reshape(len(rows), -1)[:, 1:], seconds


def shapley() -> None:
    """Compare exact, sampled and shap's values for one rbf model and one background."""
    import shap
    from sklearn.svm import SVC
    from threadpoolctl import threadpool_limits

    train = _interacting(5000, seed=0)
    new = _interacting(10_000, seed=1)
    model = svmcli.fit(train, no_scale=True, gamma=1 / N_COLUMNS)
    exact, seconds = _timed_contributions(model, new)
    exact = exact[:COMPARED_ROWS]
    table = timing.Table("method", "CPU ms a row", "error")

    def add(method: str, values: np.ndarray, seconds: float) -> None:
        error = np.abs(values[:COMPARED_ROWS] - exact).sum() / np.abs(exact).sum()
        table.row(method, 1000 * seconds, f"{error:.1%}")

    add("svm, exact", exact, seconds)
    with patch("svmcli.explain.shapley.columns.PRODUCT_KERNELS", ()):
        add("svm, sampled", *_timed_contributions(model, new[:500]))
    peer = SVC(gamma=1 / N_COLUMNS).fit(train.iloc[:, :-1].to_numpy(), train["y"])
    means = profile_of(model, "").numbers.means
    background = np.random.default_rng(0).permuted(means, axis=1).T
    explainer = shap.KernelExplainer(peer.decision_function, background)
    rows = new.iloc[:COMPARED_ROWS, :-1].to_numpy()
    for n_samples in (100, 400, "auto"):
        np.random.seed(0)
        start = time.process_time()
        with threadpool_limits(1):
            values = explainer.shap_values(rows, nsamples=n_samples, l1_reg=False, silent=True)
        add(f"shap, {n_samples} samples", values, (time.process_time() - start) / len(rows))
