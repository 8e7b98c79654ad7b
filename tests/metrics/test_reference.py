"""Agreement with yardstick."""

import json

import numpy as np
import pandas as pd
import pytest

from svmcli.metrics import METRICS, Predictions
from svmcli.metrics.tables import average_table, class_table, confusion_table, pr_table, roc_table

OUR_NAMES = {
    "kap": "kappa",
    "sens": "recall",
    "spec": "specificity",
    "ppv": "precision",
    "bal_accuracy": "balanced_accuracy",
    "f_meas": "f1",
    "rsq_trad": "r2",
    "mn_log_loss": "log_loss",
    "brier_class": "brier",
    "roc_auc_hand_till": "roc_auc",
}


@pytest.fixture
def reference(shared):
    return json.loads((shared / "reference" / "metrics.json").read_text())


@pytest.fixture
def read(shared):
    return lambda name: pd.read_csv(shared / "reference" / "metrics" / f"{name}.csv")


def predictions(frame, event=None):
    labels = sorted(set(frame.truth))
    truth, predicted = (np.searchsorted(labels, frame[name]) for name in ("truth", "predicted"))
    chances = frame.filter(like="p_").to_numpy()
    return Predictions(
        "classification",
        truth,
        predicted,
        tuple(labels),
        labels.index(event) if event else None,
        probabilities=chances if chances.size else None,
    )


def assert_agrees(expected, rows, table_row=()):
    """Each number is in the table's row, or else is the metric of that name."""
    for theirs, value in expected.items():
        if isinstance(value, float):
            name = OUR_NAMES.get(theirs, theirs)
            found = table_row[name] if name in table_row else METRICS[name](rows)
            assert found == pytest.approx(value, rel=1e-8), theirs


@pytest.mark.parametrize("event", ["No", "Yes"])
def test_binary(reference, read, event):
    rows = predictions(read("binary"), event)
    expected = reference["binary"][f"event_{event}"]
    of_event = class_table(rows).set_index("class").loc[event]
    assert_agrees(expected, rows, of_event)
    assert_agrees(reference["binary"] | expected, rows, of_event[["detection_prevalence"]])


@pytest.mark.parametrize("name", ["multiclass", "multiclass_never_predicted"])
def test_several_classes(reference, read, name):
    rows = predictions(read(name))
    expected = reference[name]
    averages = average_table(rows).set_index("average")
    assert_agrees(expected, rows)
    for kind in {"macro", "macro_weighted", "micro"} & set(expected):
        # These two follow scikit-learn, since yardstick's let a class that is missed go unpunished.
        expected[kind].pop("bal_accuracy", None)
        if name == "multiclass_never_predicted":
            expected[kind].pop("f_meas", None)
        assert_agrees(expected[kind], rows, averages.loc[kind.removeprefix("macro_")])
    only_in_table = averages.loc["macro"].filter(["detection_prevalence", "roc_auc"])
    assert_agrees(expected["macro"], rows, only_in_table)


@pytest.mark.parametrize("name", ["binary", "multiclass", "multiclass_never_predicted"])
def test_confusion(reference, read, name):
    table = confusion_table(predictions(read(name)))
    wide = table.pivot(index="truth", columns="prediction", values="count")
    assert wide.to_dict() == reference[name]["predicted_by_truth"]


def test_regression(reference, read):
    frame = read("regression")
    rows = Predictions("regression", frame.truth.to_numpy(), frame.predicted.to_numpy())
    assert_agrees(reference["regression"], rows)


@pytest.mark.parametrize("name", ["binary_roc", "binary_pr", "multiclass_roc"])
def test_curves(read, name):
    data, kind = name.split("_")
    ours = {"roc": roc_table, "pr": pr_table}[kind](predictions(read(data)))
    theirs = read(name)
    theirs = theirs[theirs[".threshold"] > -np.inf].sort_values(".threshold", ascending=False)
    for level, curve in theirs.groupby(".level") if ".level" in theirs else [("No", theirs)]:
        expected = curve.iloc[:, -3:].replace(np.inf, np.nan)
        np.testing.assert_allclose(ours[ours["class"] == level].iloc[:, 1:], expected, atol=1e-9)
