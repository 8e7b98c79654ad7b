"""What is inferred from a table."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score

from svmcli import SvmError
from svmcli.dataset.baselines import cv_baseline, holdout_baseline
from svmcli.dataset.inference import read_problem
from svmcli.dataset.targets import Target
from svmcli.metrics import METRICS
from svmcli.settings.config import configure

N = 40
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=N)


def dataset(columns, **options):
    return read_problem(pd.DataFrame(columns), configure(options)).everything


def cycled(*values):
    return np.resize(np.array(values), N)


def test_target_by_name_or_position():
    assert dataset({"Class": cycled(0, 1), "x": X}).target.name == "Class"
    assert dataset({"x": X, "y": cycled(0, 1), "w": cycled(1, 2)}, weights="w").target.name == "y"


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (("a", "b", "c"), "classification"),
        ((0.5, 1.5), "classification"),
        (range(10), "classification"),
        (range(11), "regression"),
        ((0.5, 1, 2), "regression"),
    ],
)
def test_task(values, task):
    assert dataset({"x": X, "y": cycled(*values)}).target.task == task


@pytest.mark.parametrize(
    ("values", "positive"),
    [
        (("YES", "YES", "no"), "YES"),
        ((1, 1, 0), "1"),
        ((True, True, False), "True"),
        (("Y", "Y", "N"), "Y"),
        (("T", "T", "F"), "T"),
        (("pos", "pos", "neg"), "pos"),
        (("a", "b", "b"), "a"),
        (("b", "a"), "b"),
        ((10, 9), "10"),
    ],
)
def test_positive_class(values, positive):
    target = dataset({"x": X, "y": cycled(*values)}).target
    assert target.labels[target.positive] == positive


def test_identifiers():
    columns = {
        "": X,
        "name": [f"n{i}" for i in range(N)],
        "Shop_ID": np.arange(N) // 1.5,
        "row": RANDOM.permutation(N) + 1,
        "kind_id": cycled(1, 2, 3),
        "day": pd.date_range("2024-01-01", periods=N).astype(str),
        "y": cycled(0, 1),
    }
    roles = dataset(columns).roles
    assert roles.predictors == ["kind_id", "day"]
    assert roles.id[1:] == ["name", "Shop_ID", "row"]
    roles = dataset(columns, features="row,name").roles
    assert roles.predictors == ["name", "row"]
    assert "Shop_ID" in roles.id
    assert dataset({"t": np.arange(N), "y": X}).roles.predictors == ["t"]
    with pytest.raises(SvmError, match="identifier"):
        dataset({"x": X, "y": np.arange(N)})


def test_an_invoice_number_on_several_lines_is_no_predictor():
    lines = np.arange(120)
    found = dataset({"InvoiceNo": 536365 + lines // 3, "x": np.sin(lines), "y": lines % 2})
    assert found.roles.predictors == ["x"]


def test_a_glob_that_covers_the_target_spares_it():
    found = dataset({"x": X, "g1": X * 2, "g2": X * 3}, target="g2", ignore="g*")
    assert found.roles.predictors == ["x"]
    assert found.target.task == "regression"


def test_bad_weights_name_their_row():
    with pytest.raises(SvmError, match="row 2, column w"):
        dataset({"w": cycled(1, -1), "x": X, "y": X}, weights="w")


def test_hashes_tell_rows_apart():
    grid = np.indices((4, 4, 4)).reshape(3, -1)
    columns = {"a": grid[0], "b": grid[1], "c": grid[2].astype(str), "y": grid[0] % 2}
    hashes = dataset(columns, categorical="c").hashes
    assert len(set(hashes)) == 64
    assert (
        dataset(dict(reversed(columns.items())), target="y", categorical="c").hashes == hashes
    ).all()


@pytest.mark.parametrize(
    ("name", "values", "identifies"),
    [
        ("No", np.delete(np.arange(1, 55), slice(0, None, 4)), True),
        ("No", [np.nan, *range(1, N)], True),
        ("CustomerID", 5000 + 37 * np.arange(N), True),
        ("Customer Id", 5000 + 37 * np.arange(N), True),
        ("order.id", 5000 + 37 * np.arange(N), True),
        ("record", 5001 + np.arange(N), True),
        ("nr", RANDOM.permutation(7000 + np.cumsum(cycled(1, 1, 2, 1))), True),
        ("nr", 2024000000 + np.cumsum(RANDOM.integers(1, 500, N)), True),
        ("Invoice No", RANDOM.integers(10**6, size=N), True),
        ("income", np.sort(RANDOM.integers(20_000, 90_000, N)), False),
        ("Pipe ID", 2 + np.arange(N) / 7, False),
        ("PAID", 5000 + 37 * np.arange(N), False),
        ("StoreID", cycled(1, 2, 3), False),
        ("dose", 2 * np.arange(N), False),
        ("age", 5 + np.arange(N), False),
        ("year", np.delete(np.arange(1950, 1991), 7), False),
        ("rare", [1, 2, 3, *[np.nan] * (N - 3)], False),
    ],
)
def test_identifiers_in_other_forms(name, values, identifies):
    roles = dataset({name: values, "x": X, "y": cycled(0, 1)}).roles
    assert (roles.id, name in roles.predictors) == ([name] * identifies, not identifies)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(cycled(3, 1, 2)),
        pd.Series(cycled(3, 1), dtype="Int8"),
        pd.Series(cycled(True, False)),
        pd.Series(cycled(0.5, 1.5)),
        pd.Series(cycled("b", "a")),
        pd.Series(pd.Categorical(cycled("low", "high"), ["low", "unused", "high"], ordered=True)),
        pd.Series(pd.Categorical(cycled(20, 10))),
    ],
)
def test_labels_keep_their_type(labels):
    found = dataset({"x": X, "y": labels})
    target = Target.from_state(json.loads(json.dumps(found.target.state())))
    pd.testing.assert_series_equal(pd.Series(target.typed_labels(found.y)), labels)
    assert pd.isna(target.typed_labels(np.array([0, -1]))).tolist() == [False, True]


def test_baselines_equal_scikit_learn():
    parts = read_problem(pd.DataFrame({"x": X, "y": X**2}), configure({"holdout": 0.25, "cv": 3}))
    training = parts.training
    folds = training.folds(parts.config.settings)
    splits = [(split.train, split.test) for split in folds]
    mean = DummyRegressor(strategy="constant", constant=training.y.mean())
    scores = cross_val_score(mean, training.y, training.y, cv=splits, scoring="r2")
    assert cv_baseline(training, folds, [METRICS["r2"]]) == pytest.approx({"r2": scores.mean()})
    error = np.abs(parts.holdout.y - training.y.mean()).mean()
    found = holdout_baseline(training, parts.holdout, [METRICS["mae"]])
    assert found == pytest.approx({"mae": error})


def test_folds_of_one_class_do_not_lower_the_baseline():
    found = dataset({"x": X, "part": cycled(1, 2), "y": cycled("a", "b")}, fold_column="part")
    folds = found.folds(configure({}).settings)
    assert cv_baseline(found, folds, [METRICS["accuracy"]]) == {"accuracy": 0.5}
