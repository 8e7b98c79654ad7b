"""Time whole processes: `svm` beside equivalent scripts, and every command at two sizes."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from typing import Any

import pandas as pd

import svmcli
from benchmarks.datasets import ROOT, generated, table
from benchmarks.timing import SVM, Table, chosen, command_seconds, measure
from svmcli import explain
from svmcli.export import export
from svmcli.report import plot, report_html

FIT_SCRIPT = """
import sys, joblib, pandas as pd
from sklearn.compose import make_column_selector as of_type, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

data = pd.read_csv(sys.argv[1])
held = float(sys.argv[2])
data, test = train_test_split(data, test_size=held) if held else (data, data)
recipe = make_column_transformer(
    (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), of_type(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), of_type(dtype_exclude="number")),
    sparse_threshold=0,
)
model = make_pipeline(recipe, SVC(cache_size=4000)).fit(data.iloc[:, :-1], data.iloc[:, -1])
print(model.score(test.iloc[:, :-1], test.iloc[:, -1]))
joblib.dump(model, "peer.joblib")
"""  # noqa: E501
PREDICT_SCRIPT = """
import sys, joblib, pandas as pd
predicted = joblib.load("peer.joblib").predict(pd.read_csv(sys.argv[1]))
pd.DataFrame({"prediction": predicted}).to_csv(sys.stdout, index=False)
"""
_fit = partial(svmcli.fit, "data.csv")
# Each command, and the same from Python. In order, since the later ones use the models and files:
# m.svm is a plain fit, and t.svm the winner of a search, which on many rows is a local model.
COMMANDS: dict[str, Callable[[], Any]] = {
    "check data.csv": partial(svmcli.check, "data.csv"),
    "check data.xlsx": partial(svmcli.check, "data.xlsx"),
    "check data.jsonl": partial(svmcli.check, "data.jsonl"),
    "check data.parquet": partial(svmcli.check, "data.parquet"),
    "fit data.csv --holdout 0.2 -o m.svm": partial(_fit, holdout=0.2),
    "fit data.csv --probability -o p.svm": partial(_fit, probability=True),
    "fit data.csv --derive z=x1*x2 --group site --cv 3 -o g.svm": partial(
        _fit, derive="z=x1*x2", group="site", cv=3
    ),
    "fit data.csv -t x1 --time day --intervals -o i.svm": partial(
        _fit, target="x1", time="day", intervals=True
    ),
    "tune data.csv --holdout 0.2 --probability -o t.svm": partial(
        svmcli.tune, "data.csv", holdout=0.2, probability=True
    ),
    "predict m.svm data.csv": lambda: svmcli.load("m.svm").predict("data.csv"),
    "predict t.svm data.csv --proba": lambda: svmcli.load("t.svm").predict("data.csv", proba=True),
    "predict i.svm data.csv --top 100": lambda: svmcli.load("i.svm").predict("data.csv", top=100),
    "predict t.svm data.csv --familiar": lambda: svmcli.load("t.svm").predict(
        "data.csv", familiar=True
    ),
    "predict m.svm few.csv --reasons 3": lambda: svmcli.load("m.svm").predict("few.csv", reasons=3),
    "predict t.svm few.csv --reasons 3": lambda: svmcli.load("t.svm").predict("few.csv", reasons=3),
    "evaluate t.svm data.csv --rows all": lambda: svmcli.load("t.svm").evaluate(
        "data.csv", rows="all"
    ),
    "evaluate t.svm --by x14": lambda: svmcli.load("t.svm").evaluate(by="x14"),
    "compare m.svm t.svm": partial(svmcli.compare, ["m.svm", "t.svm"]),
    "inspect t.svm": lambda: svmcli.load("t.svm").summary(),
    "inspect t.svm --show importance": lambda: explain.importance(_evidence("t.svm")),
    "inspect p.svm --show importance": lambda: explain.importance(_evidence("p.svm")),
    "inspect t.svm data.csv --show drift": lambda: explain.drift(_evidence("t.svm", "data.csv")),
    "plot boundary t.svm --columns x1,x2 -o b.png": lambda: plot(
        "boundary", _evidence("t.svm"), ["x1", "x2"]
    ).save("b.png"),
    "report m.svm -o r.html": lambda: report_html(_evidence("m.svm")),
    "report t.svm -o r.html": lambda: report_html(_evidence("t.svm")),
    "split data.csv --train a.csv --test b.csv": lambda: svmcli.workflow.split(
        "data.csv", "a.csv", "b.csv"
    ),
    "prep data.csv -o prepared.csv": lambda: svmcli.workflow.prep("data.csv"),
    "export t.svm --to onnx -o t.onnx": lambda: export(svmcli.load("t.svm"), "t.onnx", to="onnx"),
}
SIZES = (500, 50_000)  # rows
EXPLAINED_ROWS = 500


def _evidence(model: str, data: str | None = None) -> explain.Evidence:
    return explain.Evidence(svmcli.load(model), data)


def _after_one_run(work: Callable[[], Any]) -> Callable[[], Any]:
    work()
    return work


def against_scripts() -> None:
    """Time `fit` and `predict` beside scripts that use pandas and scikit-learn."""
    report = Table("work", "svm s", "pandas and scikit-learn s", "share of its time")
    penguins = str(ROOT / "data" / "penguins.csv")
    python = [sys.executable, "-c"]
    cases = {
        "fit, penguins": (["fit", penguins], [FIT_SCRIPT, penguins, "0"], 7),
        "predict, penguins": (["predict", "penguins.svm", penguins], [PREDICT_SCRIPT, penguins], 7),
        "fit, adult, 20% held out": (
            ["fit", "adult.csv.gz", "--holdout", "0.2"],
            [FIT_SCRIPT, "adult.csv.gz", "0.2"],
            0,
        ),
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table("adult").to_csv("adult.csv.gz", index=False)
        for name, (ours, theirs, repeats) in chosen(cases):
            our_seconds, their_seconds = command_seconds(
                [SVM, *ours], [*python, *theirs], repeats=repeats
            )
            figures = (our_seconds, their_seconds, our_seconds / their_seconds)
            report.row(name, *(f"{figure:.2f}" for figure in figures))


def breadth() -> None:
    """Time every command and its Python call, on a table of three classes in each size."""
    for rows in SIZES:
        report = Table(f"command, {rows:,} rows", "svm s", "Python s")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            _write_tables(rows)
            for line, call in chosen(COMMANDS):
                (seconds,) = command_seconds([SVM, *line.split()], repeats=int(rows < 10_000))
                from_python = measure(partial(_after_one_run, call), keep=lambda _: None)
                report.row(line, f"{seconds:.2f}", f"{from_python.seconds:.2f}")
        print()


def _write_tables(rows: int) -> None:
    """Write 12 numbers, three categories, a date and the class, in each format."""
    frame = generated(rows, 14, 3, seed=7).round(4)
    frame["x13"] = "a" + frame["x13"].round().astype(str)
    frame["x14"] = frame["x14"] > 0
    frame.loc[::50, "x3"] = None
    frame.insert(0, "site", [f"s{row % 30}" for row in range(rows)])
    frame.insert(0, "day", pd.date_range("2020-01-01", periods=rows, freq="h").astype(str))
    frame.to_csv("data.csv", index=False)
    frame[:EXPLAINED_ROWS].to_csv("few.csv", index=False)
    frame.to_excel("data.xlsx", index=False)
    frame.to_json("data.jsonl", orient="records", lines=True)
    frame.to_parquet("data.parquet")
