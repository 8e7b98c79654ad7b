"""Time one row at a time against a scikit-learn pipeline, in Python and through an open pipe."""

import json
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import svmcli
from benchmarks import datasets, timing

TABLES = ("wine", "spam", "homes", "california", "diamonds", "adult", "ames")
TRAINING_ROWS = 2000
WARM_UP_ROWS = 10
TIMED_ROWS = 100

# The coprocess that a user of scikit-learn would write, for JSON lines or for CSV.
PEER_SCRIPT = """
import csv, json, pickle, sys
import pandas as pd
with open(sys.argv[1], "rb") as file:
    pipeline, numbers = pickle.load(file)
def typed(row):
    return {k: float(v or "nan") if k in numbers else v or None for k, v in row.items()}
is_csv = sys.argv[2] == "csv"
for row in map(typed, csv.DictReader(sys.stdin)) if is_csv else map(json.loads, sys.stdin):
    print(pipeline.predict(pd.DataFrame([row]))[0], flush=True)
"""


def _pipeline(X: pd.DataFrame, y: pd.Series, task: str) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.svm import SVC, SVR

    numbers = X.select_dtypes("number").columns
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), X.columns.drop(numbers)),
    )
    return make_pipeline(columns, SVR() if task == "regression" else SVC()).fit(X, y)


@contextmanager
def _coprocess(command: list[str], header: str = "") -> Iterator[Callable[[str], str]]:
    """Yield a function that sends a line to the command, and returns the line that it answers."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdin
        run.stdin.write(header)

        def ask(line: str) -> str:
            assert run.stdin
            assert run.stdout
            print(line, file=run.stdin, flush=True)
            return run.stdout.readline()

        yield ask


def _compare(table: timing.Table, names: list[str], calls: list[Any], rows: list[Any]) -> None:
    """Give each row to our call and then to the peer's, and print the median times."""
    times: list[list[float]] = [[], []]
    for row in rows:
        for call, found in zip(calls, times, strict=True):
            start = time.perf_counter()
            answer = call(row)
            found.append(time.perf_counter() - start)
            assert len(answer)
    ours, peer = (timing.Timing(statistics.median(found[WARM_UP_ROWS:])) for found in times)
    table.row(*names, 1000 * ours.seconds, 1000 * peer.seconds, table.ratio(ours, peer))


def _time_table(table: timing.Table, name: str, folder: Path) -> None:
    frame = datasets.table(name)
    frame = frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), "absent"))
    X = frame.iloc[:, :-1]
    training = slice(WARM_UP_ROWS + TIMED_ROWS, WARM_UP_ROWS + TIMED_ROWS + TRAINING_ROWS)
    model = svmcli.fit(frame[training], target=frame.columns[-1], output=folder / f"{name}.svm")
    pipeline = _pipeline(X[training], frame.iloc[training, -1], model.target.task)
    (folder / "peer").write_bytes(pickle.dumps((pipeline, set(X.select_dtypes("number")))))
    new = X[: training.start]
    records = new.to_dict("records")
    calls = [model.predict, lambda row: pipeline.predict(pd.DataFrame([row]))]
    _compare(table, [name, "Python"], calls, records)
    header, *lines = new.to_csv(index=False).splitlines()
    ours = [timing.SVM, "predict", str(model.path), "-", "--format", "value", "-q"]
    for form, rows in ("csv", lines), ("jsonl", list(map(json.dumps, records))):
        peer = [sys.executable, "-c", PEER_SCRIPT, str(folder / "peer"), form]
        start = f"{header}\n" if form == "csv" else ""
        with ExitStack() as stack:
            calls = [stack.enter_context(_coprocess(each, start)) for each in (ours, peer)]
            _compare(table, [name, f"pipe, {form}"], calls, rows)


def run() -> None:
    """Time the default model of each table on new rows, each answered before the next is sent."""
    table = timing.Table("table", "through", "svm, ms", "scikit-learn, ms", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name, _ in timing.chosen(dict.fromkeys(TABLES)):
            _time_table(table, name, Path(folder))
    table.close()
