"""What `fit` and `tune` do unasked: rare classes, baselines, honest figures and time limits."""

import ntpath
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.svm import SVC

import svmcli
from svmcli.runtime import control
from svmcli.settings import config, resources
from svmcli.training import validation
from svmcli.training.preparation import TrainingData


def normal(n_rows, n_columns, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return pd.DataFrame(values).add_prefix("x")


@pytest.fixture
def rare(folder):
    """rare.csv: 600 rows, of which 30 are fraud and lie 1.6 deviations from the others."""
    frame = normal(600, 3)
    is_fraud = np.arange(600) % 20 == 0
    frame["x0"] += 1.6 * is_fraud
    frame["y"] = np.where(is_fraud, "fraud", "fine")
    frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    frame.to_csv("rare.csv", index=False)
    return frame


def test_a_rare_class_counts_as_a_fifth_of_the_rows(svm, rare):
    done = svm("fit rare.csv --recipe classic --cv 3 --tol 1e-6 --format json")
    assert "fraud has 5.0% of the rows, and counts as 20%" in done.err
    assert done.json["cv_weighted_accuracy_baseline"] == pytest.approx(0.8)
    assert done.json["cv_accuracy_baseline"] == pytest.approx(0.95)
    assert done.json["cv_balanced_accuracy"] > 0.55
    X = rare.iloc[:, :-1]
    X = (X - X.mean()) / X.std()
    weights = {"fraud": 0.2 / 0.05, "fine": 0.8 / 0.95}
    peer = SVC(gamma=1 / 3, class_weight=weights, tol=1e-6).fit(X, rare["y"])
    assert svm("predict rare.svm rare.csv").table["prediction"].tolist() == list(peer.predict(X))
    assert svm("tune rare.csv --cost 1,2 --cv 3").table.columns[2] == "weighted_accuracy"


@pytest.mark.parametrize(
    ("given", "weight"),
    [
        ("--class-weight none", None),
        ("--metric accuracy", None),
        ("--metric balanced_accuracy", 10),
        ("--metric balanced_accuracy --recipe normalize", 10),
        ("--metric weighted_accuracy", 4),
        ("--metric roc_auc,accuracy", 4),
        ("--threshold 0.5", 4),
        ("--weights w", 0.2 / (60 / 630)),
    ],
)
def test_class_weights_suit_the_options_beside_them(svm, rare, given, weight):
    doubled = {"w": 1 + (rare["y"] == "fraud")} if "--weights" in given else {}
    rare.assign(**doubled).to_csv("rare.csv", index=False)
    summary = svm(f"fit rare.csv -t y {given} --format json").json
    assert summary.get("class_weight", [None, None])[1] == pytest.approx(weight)


@pytest.mark.parametrize("n_rare", [59, 60, 61, 119, 120, 121])
def test_the_weight_of_a_rare_class_has_no_cliff(n_rare):
    frame = normal(600, 2).assign(y=np.arange(600) < n_rare)
    weights = svmcli.fit(frame).summary().get("class_weight", [1, 1])
    assert weights[1] == pytest.approx(max(120 / n_rare, 1))


@pytest.mark.parametrize("search", ["grid", "race"])
def test_a_search_is_not_won_by_predicting_one_class(rare, search):
    grid = {"cost": [0.001, 1000], "gamma": 1.0, "metric": "accuracy", "search": search}
    table = svmcli.tune(rare, **grid).tuning()
    assert table["cost"].tolist() == [1000, 0.001]
    assert table["note"][1] == "predicts only one class"
    assert table["accuracy"][1] > table["accuracy"][0]


def test_probabilities_stay_calibrated_under_the_aim(rare):
    table = svmcli.fit(rare, probability=True).predict(rare, proba=True)
    assert table["prob_fraud"].mean() == pytest.approx(0.05, abs=0.02)
    assert (table["prediction"] == "fraud")[rare["y"] == "fraud"].mean() > 0.3


@pytest.mark.parametrize(
    ("options", "rows"),
    [("-C 0.01", "its training rows"), ("-C 1000 --gamma 1000 --cv 3", "any fold's test rows")],
)
def test_a_class_that_is_never_predicted_is_named(svm, rare, options, rows):
    assert (
        f"never predicts fraud on {rows}" in svm(f"fit rare.csv --class-weight none {options}").err
    )
    assert "never" not in svm("fit rare.csv --cv 3").err


def test_a_regressions_figures_stand_beside_those_of_the_mean(folder):
    frame = pd.read_csv("diabetes.csv")
    model = svmcli.fit(frame, holdout=0.25, cv=4)
    held = frame["progression"].iloc[model.metadata.holdout.rows]
    errors = held - frame["progression"].drop(held.index).mean()
    summary = model.summary()
    assert summary["holdout_rmse_baseline"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert summary["cv_rmse_baseline"] == pytest.approx(frame["progression"].std(), rel=0.05)


@pytest.mark.parametrize(
    ("axes", "searched"),
    [
        ({"epsilon": [0.05, 0.2]}, {"epsilon", "cost", "gamma"}),
        ({"epsilon": [0.05, 0.2], "cost": 2}, {"epsilon", "gamma"}),
        ({"epsilon": [0.05, 0.2], "cost": 2, "gamma": 0.1}, {"epsilon"}),
        ({"epsilon": [0.05, 0.2], "cost": [1, 2]}, {"epsilon", "cost"}),
    ],
)
def test_an_axis_for_another_setting_leaves_cost_and_gamma_searched(axes, searched):
    frame = normal(60, 2).assign(y=lambda rows: np.sin(3 * rows["x0"]))
    table = svmcli.tune(frame, cv=3, **axes).tuning()
    assert {*table.columns} & {"epsilon", "cost", "gamma"} == searched


def test_training_scores_follow_the_threshold(rare):
    options = {"cost": [1], "gamma": 0.3, "threshold": 0.1, "metric": "f1", "cv": 5}
    model = svmcli.tune(rare, **options)
    predicted = model.predict(rare)["prediction"]
    expected = f1_score(rare["y"], predicted, pos_label="fraud")
    assert model.tuning()["train_f1"][0] == pytest.approx(expected, abs=0.1)
    assert model.summary()["training_error"] == pytest.approx((predicted != rare["y"]).mean())


def test_a_search_calibrates_its_winner_on_the_folds_that_it_has(rare, monkeypatch):
    monkeypatch.setattr("svmcli.training.calibration._calibration_folds", None)
    model = svmcli.tune(rare, cost=[0.5, 2], cv=5, probability=True)
    assert model.predict(rare, proba=True)["prob_fraud"].mean() == pytest.approx(0.05, abs=0.02)


@pytest.fixture
def clock(monkeypatch):
    """A clock that stands still, except that each fold of a cross-validation takes 10 seconds."""
    now = SimpleNamespace(seconds=time.monotonic())
    fake = SimpleNamespace(monotonic=lambda: now.seconds, time=time.time)
    for module in (control, resources):
        monkeypatch.setattr(module, "time", fake)
    fit_and_score = validation.fit_and_score

    def slow_fold(*arguments):
        now.seconds += 10
        return fit_and_score(*arguments)

    monkeypatch.setattr(validation, "fit_and_score", slow_fold)


def test_folds_that_time_cut_short_are_left_out_and_pass_no_gate(svm, clock):
    line = "fit diabetes.csv --cv 10 --jobs 1 --format json"
    done = svm(f"{line} --time-limit 35 --predictions some.csv")
    assert done.json["cv_folds"] == 3
    assert "7 of 10 folds were cut short" in done.err
    svm(f"{line} --predictions all.csv")
    first = pd.read_csv("all.csv").query("fold <= 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("some.csv"), first)
    squares = (first["truth"] - first["prediction"]) ** 2
    assert done.json["cv_rmse"] == pytest.approx(
        np.sqrt(squares.groupby(first["fold"]).mean()).mean()
    )
    assert "cut short" in svm(f"{line} --time-limit 35 --require 'rmse<99'", status=3).err


def test_a_fold_that_did_not_converge_is_left_out_and_passes_no_gate(svm, monkeypatch):
    params = TrainingData.params

    def stalling_without_the_first_row(data, settings):
        return replace(params(data, settings), max_iter=None if data.rows[0] == 0 else 5)

    monkeypatch.setattr(TrainingData, "params", stalling_without_the_first_row)
    assert svm("fit diabetes.csv --cv 4 --format json").json["cv_folds"] == 3
    assert "did not converge" in svm("fit diabetes.csv --cv 4 --require 'rmse<99'", status=3).err


@pytest.mark.parametrize("limit", [5, 25])
def test_a_calibration_that_time_cut_short_is_usable_but_not_converged(svm, clock, limit):
    svm(f"fit penguins.csv --probability --jobs 1 --time-limit {limit}", status=4)
    table = svm("predict penguins.svm penguins.csv --keep species").table
    assert (table["prediction"] == table["species"]).mean() > 0.95


@pytest.mark.parametrize("command", [svmcli.fit, svmcli.tune])
def test_an_extreme_unscaled_column_is_refused_by_name(command):
    frame = normal(40, 2).assign(huge=lambda rows: rows["x0"] * 1e200, y=np.arange(40) % 2)
    with pytest.raises(svmcli.SvmError, match="huge"):
        command(frame, no_scale=True, target="y")


def test_a_config_on_another_drive_gets_an_absolute_path(monkeypatch):
    windows = SimpleNamespace(**vars(ntpath))
    windows.realpath = lambda path: ntpath.join("C:\\work", path)
    monkeypatch.setattr(config, "os", SimpleNamespace(path=windows))
    assert config.relocated({"data": "a.csv"}, "D:\\best.yaml") == {"data": "C:\\work\\a.csv"}
    assert config.relocated({"data": "a.csv"}, "sub\\best.yaml") == {"data": "..\\a.csv"}


def test_the_whole_holdout_is_scored_under_a_time_limit(svm):
    summary = svm("fit diabetes.csv --holdout 0.5 --time-limit 1000 --format json").json
    assert summary["holdout_rows"] == 221


@pytest.mark.parametrize("stalled_rows", [221, 442])
def test_an_unconverged_fit_or_refit_passes_no_gate(svm, folder, monkeypatch, stalled_rows):
    line = "fit diabetes.csv --holdout 0.5 --refit-all --require 'rmse<999'"
    svm(line)
    live = (folder / "diabetes.svm").read_bytes()
    params = TrainingData.params

    def stalling(data, settings):
        stalls = len(data.rows) == stalled_rows
        return replace(params(data, settings), max_iter=5 if stalls else None)

    monkeypatch.setattr(TrainingData, "params", stalling)
    assert "did not converge" in svm(line, status=3).err
    assert (folder / "diabetes.svm").read_bytes() == live
    svm("fit diabetes.csv --holdout 0.5 --refit-all -o late.svm", status=4 * (stalled_rows == 442))
    svm("evaluate late.svm --require 'rmse<999'", status=3 * (stalled_rows == 442))
