"""Searches beside `GridSearchCV` on all cores, with the same folds and the same preprocessing."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmcli
from benchmarks import peers
from benchmarks.datasets import n_classes, numeric, table
from benchmarks.timing import SVM, Table, Timing, chosen, command_seconds, fastest, measure, race


class Grid(NamedTuple):
    data: str
    rows: int | None
    folds: int
    axes: dict[str, list[Any]]
    likely: str = "sklearn"


def _powers(base: float, first: int, last: int, step: int = 1, unit: float = 1) -> list[float]:
    return [unit * float(base) ** power for power in range(first, last + 1, step)]


LIBSVM_GRID = {"gamma": _powers(2, -15, 3, 2), "cost": _powers(2, -5, 15, 2)}
KERNELS = ["linear", "poly", "rbf", "sigmoid"]
GRIDS = {
    "College, 4 kernels x 30 costs x 10 folds": Grid(
        "college",
        None,
        10,
        {
            "kernel": KERNELS,
            "gamma": [1 / 17],
            "coef0": [0],
            "cost": [c / 10 for c in range(1, 31)],
        },
    ),
    "solubility, 14 costs x 10 folds": Grid(
        "solubility", None, 10, {"gamma": [0.002688], "cost": _powers(2, -2, 11)}, "intelex32"
    ),
    "spam, 7 costs x 5 gammas x 5 folds": Grid(
        "spam", None, 5, {"gamma": _powers(4, -2, 2, unit=1 / 57), "cost": _powers(4, -1, 5)}
    ),
    "satellite, 5 costs x 4 gammas x 5 folds": Grid(
        "satellite", None, 5, {"gamma": _powers(4, -1, 2, unit=1 / 36), "cost": _powers(4, -1, 3)}
    ),
    "california (10,000 rows), 4 costs x 3 gammas x 5 folds": Grid(
        "california", 10_000, 5, {"gamma": [0.03, 0.1, 0.3], "cost": _powers(4, -1, 2)}, "intelex32"
    ),
    "wine, LIBSVM's 110 points x 5 folds": Grid("wine", None, 5, LIBSVM_GRID),
}
COMMON_AXES = {"gamma": _powers(4, -3, -1), "cost": _powers(4, -1, 2)}


def _folded(grid: Grid) -> pd.DataFrame:
    """Numbers only, a standardised target if it is a number, and a column of folds."""
    frame = table(grid.data).iloc[: grid.rows]
    y = frame["y"]
    y = y if n_classes(grid.data) else (y - y.mean()) / y.std()
    folds = pd.Series(np.arange(len(y)) % grid.folds, name="fold")
    return pd.concat([numeric(frame), y, folds], axis=1).copy()


def _ours(frame: pd.DataFrame, axes: dict[str, list[Any]]) -> Callable[[], Any]:
    """Return our search. The classic recipe scales the columns as the peer's pipeline does."""
    tune = partial(svmcli.tune, target="y", fold_column="fold", recipe="classic")
    if frame["y"].dtype.kind != "f" and frame["y"].nunique() == 2:
        tune = partial(tune, class_weight="none")  # The peers do not weight a rare class.
    tune(frame.iloc[:200], cost=[1, 2])
    return lambda: tune(frame, **axes)


def _theirs(frame: pd.DataFrame, grid: Grid, module: str, dtype: Any) -> Callable[[], Any]:
    classes = n_classes(grid.data)
    X = frame.iloc[:, :-2].to_numpy(dtype)
    y = frame["y"]
    y = pd.factorize(y)[0] if classes else y.to_numpy(dtype)
    pipeline = make_pipeline(StandardScaler(), peers.estimator(module, "SVC" if classes else "SVR"))
    step = pipeline.steps[-1][0]
    axes = {f"{step}__{'C' if name == 'cost' else name}": v for name, v in grid.axes.items()}
    scoring = "accuracy" if classes else "neg_root_mean_squared_error"
    GridSearchCV(pipeline, {f"{step}__C": [1, 2]}, cv=4, n_jobs=-1).fit(X[:200], y[:200])
    search = GridSearchCV(pipeline, axes, scoring=scoring, n_jobs=-1)
    return lambda: search.set_params(cv=PredefinedSplit(frame["fold"])).fit(X, y)


def _race(frame: pd.DataFrame, grid: Grid, limit: float = 900) -> dict[str, Timing]:
    def scores(search: Any) -> np.ndarray:
        found = pd.DataFrame(search.cv_results_)
        convex = [point.get("svc__kernel") != "sigmoid" for point in found["params"]]
        return np.sort(found["mean_test_score"][convex].abs())

    return race(peers.for_each(partial(_theirs, frame, grid), grid.likely), scores, limit)


def _our_scores(model: Any) -> np.ndarray:
    found = model.tuning()
    found = found[found["kernel"] != "sigmoid"] if "kernel" in found else found
    return np.sort(found["accuracy" if "accuracy" in found else "rmse"])


def _whole_process(frame: pd.DataFrame, grid: Grid) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        frame.to_csv(path, index=False)
        axes = [f"--{name}={','.join(map(str, values))}" for name, values in grid.axes.items()]
        command = [SVM, "tune", str(path), "-t", "y", "--fold-column", "fold", *axes]
        command += ["--recipe", "classic"]
        return command_seconds([*command, "-o", f"{path}.svm"], repeats=1)[0]


def grids(cases: dict[str, Grid] = GRIDS) -> None:
    report = Table(
        *("grid", "svmcli s", "scikit-learn s", "intelex s", "ratio"),
        *("largest relative gap in a score", "svm tune, whole process s"),
    )
    for name, grid in chosen(cases):
        frame = _folded(grid)
        ours = measure(partial(_ours, frame, grid.axes), keep=_our_scores)
        timings = _race(frame, grid)
        peer = fastest(timings)
        gap = f"{np.abs(ours.result / peer.result - 1).max():.2%}"
        whole = f"{_whole_process(frame, grid):.2f}"
        report.row(name, ours, *peers.columns(timings), report.ratio(ours, peer), gap, whole)
    report.close()


def common_grids() -> None:
    """Time 4 costs x 3 gammas x 5 folds on two-class tables of the commonest shape."""
    _two_class_grids("flchain", "k401ksubs", "Computers")


def unseen_grids() -> None:
    """Time the same on tables by which nothing was chosen."""
    _two_class_grids("mlc_churn", "VietNamH", "catholic")


def _two_class_grids(*names: str) -> None:
    grids({name: Grid(name, None, 5, COMMON_AXES, "intelex32") for name in names})
