"""Single fits and predictions, through the estimator classes, at tolerance 1e-3 and gamma 1/p."""

import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.datasets import COMMON, UNSEEN, arrays
from benchmarks.timing import Table, chosen, fastest, measure, race

# The data set, how many of its rows, the estimator class, and its settings.
Case = tuple[str, int | None, str, dict[str, Any]]


def _cases(*cases: Case) -> dict[str, Case]:
    def name(data: str, rows: int | None, kind: str, settings: dict[str, Any]) -> str:
        shown = " ".join(
            f"{key}={value}".removeprefix("kernel=") for key, value in settings.items()
        )
        return f"{data} {kind} {shown}" + (f" ({rows:,} rows)" if rows else "")

    return {name(*case): case for case in cases}


LARGE = _cases(
    ("spam", None, "SVC", {"C": 0.1}),
    ("spam", None, "SVC", {"C": 10}),
    ("spam", None, "SVC", {"C": 1000}),
    ("spam", None, "SVC", {"kernel": "poly", "coef0": 1, "C": 1}),
    ("letter/2", None, "SVC", {"C": 10}),
    ("letter/2", None, "SVC", {"C": 1000}),
    ("letter/2", None, "NuSVC", {"nu": 0.2}),
    ("letter", None, "SVC", {"C": 10}),
    ("satellite", None, "SVC", {"C": 10}),
    ("shuttle", None, "SVC", {"C": 10}),
    ("adult", None, "SVC", {"C": 1}),
    ("flights", 30_000, "SVC", {"C": 10}),
    ("fashion/2", 10_000, "SVC", {"C": 10}),
    ("fashion", 10_000, "SVC", {"C": 10}),
    ("diamonds", 20_000, "SVR", {"C": 1}),
    ("california", None, "SVR", {"C": 10}),
    ("california", None, "NuSVR", {"nu": 0.5}),
    ("california", None, "OneClassSVM", {"nu": 0.1}),
)
SMALL = _cases(
    *(("spam", rows, "SVC", {"C": 1}) for rows in (100, 300, 1000, 3000)),
    ("satellite", 100, "SVC", {"C": 1}),
    ("satellite", 1000, "SVC", {"C": 10}),
    ("letter", 500, "SVC", {"C": 10}),
    ("letter", 3000, "SVC", {"C": 10}),
    ("fashion", 1000, "SVC", {"C": 10}),
    ("california", 100, "SVR", {"C": 1}),
    ("california", 1000, "NuSVR", {"nu": 0.5}),
    ("california", 300, "OneClassSVM", {"nu": 0.1}),
    ("ames", None, "SVR", {"C": 10}),
)
LINEAR = _cases(
    *(
        (data, rows, kind, {"kernel": "linear", "C": cost})
        for data, rows, kind in [
            ("spam", None, "SVC"),
            ("satellite", None, "SVC"),
            ("adult", None, "SVC"),
            ("ames", None, "SVR"),
            ("california", None, "SVR"),
            ("fashion/2", 10_000, "SVC"),
        ]
        for cost in (1, 100)
    )
)
PREDICTED = _cases(
    ("letter/2", None, "SVC", {"C": 10}),
    ("letter", None, "SVC", {"C": 10}),
    ("adult", 30_000, "SVC", {"C": 1}),
    ("diamonds", 30_000, "SVR", {"C": 1}),
    ("fashion/2", None, "SVC", {"C": 10}),
)
SHAPES = _cases(
    ("ten-classes", None, "SVC", {"C": 10}),
    ("64-columns", None, "SVC", {"C": 10}),
    ("64-columns/2", None, "SVC", {"C": 10}),
    ("indicators", None, "SVR", {"C": 1}),
)
WIDE_LINEAR = _cases(
    ("400-columns", None, "SVC", {"kernel": "linear", "C": 1}),
    ("indicators", None, "SVR", {"kernel": "linear", "C": 1}),
)
# Only a lower bound on the ratio is reported for a peer that takes this long, or 30 times ours.
MAX_LINEAR_PEER_SECONDS = 15


def _fit(case: Case, X: np.ndarray, y: np.ndarray, module: str, dtype: Any) -> Callable[[], Any]:
    settings = {"gamma": 1 / X.shape[1], **case[3]}
    model = peers.estimator(module, case[2], **settings)
    X = X.astype(dtype)
    if case[2].endswith("SVR"):
        y = y.astype(dtype)
    peers.estimator(module, case[2], kernel=model.kernel).fit(X[:100], np.arange(100) % 2)
    return lambda: model.fit(X, y)


def _answers(X: np.ndarray, model: Any) -> tuple[int, np.ndarray]:
    return len(model.support_), model.predict(X[:2000])


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> str:
    if ours.dtype.kind == "f":
        return f"within {np.abs(ours - theirs).max():.0e}"
    return f"{np.mean(ours == theirs):.2%}"


def _compare(cases: dict[str, Case], limit: Callable[[float], float] = lambda _: 900) -> None:
    table = Table(
        *("case", "rows x columns", "svmcli s", "scikit-learn s", "intelex s", "ratio"),
        *("peak MB, svmcli / peer", "support vectors, svmcli / peer", "predictions agree"),
    )
    for name, case in chosen(cases):
        X, y = arrays(*case[:2])
        setup = partial(_fit, case, X, y)
        keep = partial(_answers, X)
        ours = measure(partial(setup, "svmcli", float), keep=keep)
        timings = race(peers.for_each(setup, kind=case[2]), keep, limit(ours.seconds))
        peer = fastest(timings)
        support, answers = ours.result
        table.row(
            *(name, f"{len(X):,} x {X.shape[1]}", ours, *peers.columns(timings)),
            table.ratio(ours, peer),
            f"{ours.megabytes:.0f} / {'?' if peer.cut else round(peer.megabytes)}",
            f"{support} / {'?' if peer.cut else peer.result[0]}",
            "" if peer.cut else _agreement(answers, peer.result[1]),
        )
    table.close()


def _linear_limit(our_seconds: float) -> float:
    return min(30 * our_seconds + 0.5, MAX_LINEAR_PEER_SECONDS)


def large() -> None:
    """Time kernel fits on thousands of rows."""
    _compare(LARGE)


def small() -> None:
    """Time fits of 100 to 3,000 rows."""
    _compare(SMALL)


def linear() -> None:
    """Time fits with the linear kernel."""
    _compare(LINEAR, limit=_linear_limit)


def shapes() -> None:
    """Time generated tables with many classes, many indicators and many columns."""
    _compare(SHAPES)
    prediction(SHAPES)
    _compare(WIDE_LINEAR, limit=_linear_limit)


def common() -> None:
    """Time fits and predictions on two-class tables of the commonest shape."""
    _two_classes(COMMON)


def unseen() -> None:
    """Time the same on the tables by which nothing was chosen."""
    _two_classes(UNSEEN)


def _two_classes(names: Iterable[str]) -> None:
    _compare(_cases(*((name, None, "SVC", {"C": cost}) for name in names for cost in (1, 10))))
    print()
    prediction(_cases(*((name, None, "SVC", {"C": 1}) for name in names)))


def busy() -> None:
    """Time the large fits again, beside a process that keeps one core busy."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            _compare(LARGE)
        finally:
            spinner.kill()


def prediction(cases: dict[str, Case] = PREDICTED) -> None:
    """Time each side's prediction of all rows with its own model, fitted on half of them."""
    table = Table("case", "rows x columns", "svmcli s", "scikit-learn s", "intelex s", "ratio")
    for name, case in chosen(cases):
        X, y = arrays(*case[:2])

        def setup(module: str, dtype: Any, case: Case = case, X: Any = X, y: Any = y) -> Any:
            model = _fit(case, X[::2], y[::2], module, dtype)()
            rows = X.astype(dtype)
            return lambda: model.predict(rows)

        ours = measure(partial(setup, "svmcli", float))
        timings = race(peers.for_each(setup))
        ratio = table.ratio(ours, fastest(timings))
        table.row(name, f"{len(X):,} x {X.shape[1]}", ours, *peers.columns(timings), ratio)
    table.close()
