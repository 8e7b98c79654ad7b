"""The test loss and the time of `svm tune`, as ratios to those of CatBoost with its defaults.

The loss is the RMSE, or for classes the root of the mean squared error of the probabilities, summed
over the classes.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import svmcli
from benchmarks import timing
from benchmarks.datasets import SHARED
from svmcli.metrics.classification import MIN_CLASS_SHARE

WHOLE_TABLES = {
    "adult": ("adult.csv.gz", "income", "classification"),
    "california": ("california_housing.csv.gz", "median_house_value", "regression"),
    "diamonds": ("diamonds.csv.gz", "price", "regression"),
    "letter": ("letter.csv", "lettr", "classification"),
}
TEST_SHARE = 0.2
WARM_UP_ROWS = 100


class Case(NamedTuple):
    """A table cut into training rows and test rows."""

    name: str
    train: pd.DataFrame
    test: pd.DataFrame
    target: str
    task: str


class Score(NamedTuple):
    """The test loss, the test accuracy (NaN in regression) and the seconds that training took."""

    loss: float
    accuracy: float
    seconds: float


def small_tables() -> None:
    compare(_small_cases())


def whole_tables() -> None:
    compare(_whole_cases())


def _small_cases() -> Iterator[Case]:
    folder = SHARED / "quality"
    index = pd.read_csv(folder / "index.csv").set_index("name")
    for name, entry in timing.chosen(dict(index.iterrows())):
        train = pd.read_csv(folder / f"{name}_train.csv.gz")
        test = pd.read_csv(folder / f"{name}_test.csv.gz")
        yield Case(name, train, test, entry["target"], entry["task"])


def _whole_cases() -> Iterator[Case]:
    for name, (file, target, task) in timing.chosen(WHOLE_TABLES):
        table = pd.read_csv(SHARED / "bench" / file)
        test = table.sample(frac=TEST_SHARE, random_state=0)
        yield Case(name, table.drop(test.index), test, target, task)


def compare(cases: Iterator[Case]) -> None:
    """Print one row for each table, and then what the ratios add up to."""
    table = timing.Table(
        *("table", "rows", "CatBoost s", "loss", "time", "loss, 5 members", "time, 5 members"),
        "accuracy less CatBoost's",
    )
    ratios: dict[str, list[tuple[float, float]]] = {"svm tune": [], "--members 5": []}
    accuracy_gains = []
    gains_if_asked = []
    for case in cases:
        classifies = case.task == "classification"
        peer = _run(_catboost, case)
        for members, found in zip((1, 5), ratios.values(), strict=True):
            ours = _run(partial(_svmcli, probability=classifies, members=members), case)
            found.append((ours.loss / peer.loss, ours.seconds / peer.seconds))
        if classifies:
            accuracy_gains.append(_run(_svmcli, case).accuracy - peer.accuracy)
            gains_if_asked.append(accuracy_gains[-1])
            if _has_rare_class(case):
                asked = _run(partial(_svmcli, metric="accuracy"), case)
                gains_if_asked[-1] = asked.accuracy - peer.accuracy
        cells = [f"{ratio:.3f}" for found in ratios.values() for ratio in found[-1]]
        gain = f"{accuracy_gains[-1]:+.3f}" if classifies else ""
        table.row(case.name, len(case.train), f"{peer.seconds:.2f}", *cells, gain)
    for label, found in ratios.items():
        losses, times = zip(*found, strict=True)
        print(
            f"\n{label}: loss {statistics.geometric_mean(losses):.3f} in geometric mean, ahead on "
            f"{sum(loss < 1 for loss in losses)} of {len(losses)}, worst {max(losses):.3f}; "
            f"time {statistics.geometric_mean(times):.2f}."
        )
    if accuracy_gains:
        print(
            f"\nWithout probabilities, accuracy is {np.mean(accuracy_gains):+.4f} on average, and "
            f"{np.mean(gains_if_asked):+.4f} with --metric accuracy where a class is rare."
        )


def _has_rare_class(case: Case) -> bool:
    """Return whether the default weights a rare class, and so gives up some accuracy."""
    shares = case.train[case.target].value_counts(normalize=True)
    return len(shares) == 2 and shares.min() < MIN_CLASS_SHARE


def _run(contender: Callable[[Case], Score], case: Case) -> Score:
    """Return a contender's score from a process of its own, after a run on a few rows."""

    def setup() -> timing.Work:
        contender(case._replace(train=case.train.sample(WARM_UP_ROWS, random_state=0)))
        return partial(contender, case)

    return timing.measure(setup, keep=lambda score: score).result


def _svmcli(case: Case, **options: Any) -> Score:
    start = time.perf_counter()
    model = svmcli.tune(case.train, target=case.target, task=case.task, **options)
    seconds = time.perf_counter() - start
    said = model.predict(case.test, proba=bool(options.get("probability")))
    probabilities = said.filter(regex="^prob_").rename(columns=lambda name: name[len("prob_") :])
    return _score(case, said["prediction"].to_numpy(), probabilities, seconds)


def _catboost(case: Case) -> Score:
    from catboost import CatBoostClassifier, CatBoostRegressor

    classifies = case.task == "classification"
    texts = case.train.drop(columns=case.target).select_dtypes(exclude="number").columns.tolist()

    def predictors(rows: pd.DataFrame) -> pd.DataFrame:
        filled = {name: rows[name].astype(str).fillna("").astype(object) for name in texts}
        return rows.drop(columns=case.target).assign(**filled)

    kind = CatBoostClassifier if classifies else CatBoostRegressor
    model = kind(verbose=0, allow_writing_files=False, cat_features=texts)
    X = predictors(case.train)
    start = time.perf_counter()
    model.fit(X, case.train[case.target])
    seconds = time.perf_counter() - start
    X_test = predictors(case.test)
    probabilities = pd.DataFrame()
    if classifies:
        probabilities = pd.DataFrame(model.predict_proba(X_test), columns=map(str, model.classes_))
    return _score(case, model.predict(X_test).ravel(), probabilities, seconds)


def _score(case: Case, said: np.ndarray, probabilities: pd.DataFrame, seconds: float) -> Score:
    truth = case.test[case.target].to_numpy()
    if case.task == "regression":
        return Score(float(np.sqrt(np.mean(np.square(said - truth)))), np.nan, seconds)
    labels = truth.astype(str)
    indicators = labels[:, None] == probabilities.columns.to_numpy(str)
    # A class that training lacked has the probability 0, and so an error of 1.
    squares = np.square(probabilities.to_numpy() - indicators).sum(axis=1) + ~indicators.any(axis=1)
    accuracy = float(np.mean(said.astype(str) == labels))
    return Score(float(np.sqrt(squares.mean())), accuracy, seconds)
