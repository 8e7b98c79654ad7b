"""Time whole processes: `svm` beside equivalent scripts, and every command at two sizes."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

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
# Each command, and the same from Python. In order, since the later ones use the models.
COMMANDS: dict[str, tuple[str, Callable[[], Any]]] = {
    "fit": ("fit data.csv --holdout 0.2 -o m.svm", lambda: svmcli.fit("data.csv", holdout=0.2)),
    "fit --probability": (
        "fit data.csv --holdout 0.2 --probability -o p.svm",
        lambda: svmcli.fit("data.csv", holdout=0.2, probability=True),
    ),
    "tune": ("tune data.csv -o t.svm", lambda: svmcli.tune("data.csv")),
    "predict": ("predict m.svm data.csv", lambda: svmcli.load("m.svm").predict("data.csv")),
    "predict --proba": (
        "predict p.svm data.csv --proba",
        lambda: svmcli.load("p.svm").predict("data.csv", proba=True),
    ),
    "predict --reasons": (
        "predict m.svm data.csv --reasons 3 --familiar",
        lambda: svmcli.load("m.svm").predict("data.csv", reasons=3, familiar=True),
    ),
    "evaluate": (
        "evaluate p.svm data.csv --rows all",
        lambda: svmcli.load("p.svm").evaluate("data.csv", rows="all"),
    ),
    "evaluate --by": ("evaluate m.svm --by x14", lambda: svmcli.load("m.svm").evaluate(by="x14")),
    "compare": ("compare m.svm p.svm", lambda: svmcli.compare(["m.svm", "p.svm"])),
    "inspect": ("inspect m.svm", lambda: svmcli.load("m.svm").summary()),
    "inspect --show importance": (
        "inspect m.svm --show importance",
        lambda: explain.importance(_evidence("m.svm")),
    ),
    "inspect --show drift": (
        "inspect m.svm data.csv --show drift",
        lambda: explain.drift(_evidence("m.svm", "data.csv")),
    ),
    "plot boundary": (
        "plot boundary m.svm --columns x1,x2 -o b.png",
        lambda: plot("boundary", _evidence("m.svm"), ["x1", "x2"]).save("b.png"),
    ),
    "report": ("report p.svm -o r.html", lambda: report_html(_evidence("p.svm"))),
    "split": (
        "split data.csv --train a.csv --test b.csv",
        lambda: svmcli.workflow.split("data.csv", "a.csv", "b.csv"),
    ),
    "prep": ("prep data.csv -o prepared.csv", lambda: svmcli.workflow.prep("data.csv")),
    "export": (
        "export p.svm --to onnx -o m.onnx",
        lambda: export(svmcli.load("p.svm"), "m.onnx", to="onnx"),
    ),
}
SIZES = (500, 50_000)  # rows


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
    """Time every command and its Python call on three classes, 12 numbers and two categories."""
    times: dict[str, list[str]] = {name: [] for name, _ in chosen(COMMANDS)}
    for rows in SIZES:
        frame = generated(rows, 14, 3, seed=7)
        frame["x13"] = "a" + frame["x13"].round().astype(str)
        frame["x14"] = frame["x14"] > 0
        frame.loc[::50, "x3"] = None
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            frame.to_csv(Path("data.csv"), index=False, float_format="%.5g")
            for name, (line, call) in chosen(COMMANDS):
                (seconds,) = command_seconds([SVM, *line.split()], repeats=int(rows < 10_000))
                from_python = measure(partial(_after_one_run, call), keep=lambda _: None)
                times[name] += [f"{seconds:.2f}", f"{from_python.seconds:.2f}"]
    report = Table(
        "command", *(f"{rows:,} rows, {how} s" for rows in SIZES for how in ("svm", "Python"))
    )
    for name, cells in times.items():
        report.row(name, *cells)
