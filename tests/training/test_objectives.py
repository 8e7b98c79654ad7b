"""Losses, a log target, averaged members, error costs, out-of-fold predictions and novelty."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss, roc_auc_score
from sklearn.svm import SVR

import svmcli


@pytest.fixture
def prices(folder):
    """prices.csv: 300 rows whose target is the exponential of a noisy line."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 2)), columns=["a", "b"])
    frame["y"] = 100 * np.exp(frame["a"] + 0.6 * random.normal(size=300))
    frame.to_csv("prices.csv", index=False)
    return frame


def standardized(values):
    return (values - values.mean()) / values.std()


def test_a_log_target_is_predicted_in_its_own_units_and_without_bias(prices):
    options = {"recipe": "classic", "kernel": "linear", "tol": 1e-6}
    predicted = svmcli.fit(prices, target_transform="log", **options).predict(prices)["prediction"]
    X = standardized(prices[["a", "b"]])
    logs = np.log(prices["y"])
    fitted = SVR(kernel="linear", tol=1e-6).fit(X, standardized(logs)).predict(X)
    expected = np.exp(fitted * logs.std() + logs.mean())
    assert predicted.to_numpy() == pytest.approx(
        expected * prices["y"].sum() / expected.sum(), 1e-3
    )


def test_a_log_target_takes_zeros_and_gives_intervals(svm, prices):
    counts = prices.assign(y=prices["y"] // 30)
    table = svmcli.fit(counts, target_transform="log", intervals=True).predict(counts, interval=0.9)
    assert 0.85 < counts["y"].between(table["lower"], table["upper"]).mean() < 0.98
    prices.assign(y=prices["y"].mask(prices.index == 5, -1)).to_csv("minus.csv", index=False)
    assert "line 7" in svm("fit minus.csv --target-transform log", status=2).err


def test_loss_and_transform_are_axes_that_multiply_only_what_applies(svm, prices):
    line = "tune prices.csv --loss hinge,squared --target-transform none,log --epsilon 0.1,0.2"
    table = svm(f"{line} --cost 1,4 --cv 3").table
    assert table["loss"].value_counts().to_dict() == {"hinge": 8, "squared": 4}
    assert table["epsilon"].isna().tolist() == (table["loss"] == "squared").tolist()
    assert {*table["target_transform"]} == {"none", "log"}


@pytest.mark.parametrize("transform", ["none", "log"])
def test_a_quantile_has_its_share_of_rows_below_it(svm, prices, transform):
    line = f"fit prices.csv --quantile 0.9 --target-transform {transform} --cv 3 --cost 10"
    summary = svm(f"{line} --predictions folds.csv --format json").json
    folds = pd.read_csv("folds.csv")
    assert (folds["truth"] <= folds["prediction"]).mean() == pytest.approx(0.9, abs=0.06)
    by_fold = [
        mean_pinball_loss(rows["truth"], rows["prediction"], alpha=0.9)
        for _, rows in folds.groupby("fold")
    ]
    assert summary["cv_pinball"] == pytest.approx(np.mean(by_fold))


def test_members_are_averaged_by_their_weights(prices):
    members = [{"weight": 3, "kernel": "linear", "target_transform": "log"}, {"loss": "squared"}]
    alone = [
        svmcli.fit(prices, cost=2, kernel="linear", target_transform="log"),
        svmcli.fit(prices, cost=2, loss="squared"),
    ]
    first, second = (model.predict(prices)["prediction"].to_numpy() for model in alone)
    predicted = svmcli.fit(prices, cost=2, members=members).predict(prices)["prediction"]
    assert predicted.to_numpy() == pytest.approx(0.75 * first + 0.25 * second)


def test_a_saved_config_and_the_command_reproduce_several_members(svm):
    line = (
        "tune penguins.csv -t island -k linear,rbf -C 0.1,1,10 --probability --metric brier --cv 5"
    )
    table = svm(f"{line} --members 3 --save-config best.yaml -o tuned.svm").table
    summary = svm("fit -c best.yaml -o again.svm --format json").json
    assert 1 < summary["members"] == table["chosen"].sum() <= 3
    svm(summary["command"].removeprefix("svm ") + " -o third.svm")
    tuned, again, third = (
        svm(f"predict {name}.svm penguins.csv --proba").table
        for name in ("tuned", "again", "third")
    )
    pd.testing.assert_frame_equal(tuned, again, atol=5e-3)
    pd.testing.assert_frame_equal(again, third)


def test_error_costs_set_the_threshold_and_the_metric(svm):
    line = "fit diabetes.csv -t sex --error-cost fn=4 --cv 5 --predictions folds.csv --format json"
    summary = svm(line).json
    assert summary["threshold"] == pytest.approx(0.2)
    assert "fp=1.0,fn=4.0" in summary["command"]
    folds = pd.read_csv("folds.csv")
    positive = int(summary["positive"])
    called = folds["prediction"] == positive
    assert called.tolist() == (folds[f"prob_{positive}"] >= 0.2).tolist()
    costs = (folds["prediction"] != folds["truth"]) * np.where(called, 1, 4)
    assert summary["cv_error_cost"] == pytest.approx(costs.groupby(folds["fold"]).mean().mean())
    assert summary["cv_error_cost"] < summary["cv_error_cost_baseline"]


def test_a_search_writes_its_winners_out_of_fold_predictions(svm):
    table = svm("tune penguins.csv -C 0.01,1 --cv 3 --repeats 2 --predictions folds.csv").table
    folds = pd.read_csv("folds.csv")
    scores = [f"score_{name}" for name in ("Adelie", "Chinstrap", "Gentoo")]
    assert list(folds) == ["row", "repeat", "fold", "truth", "prediction", *scores]
    assert folds["row"].tolist() == [*range(1, 345)] * 2
    assert folds["truth"][:344].tolist() == pd.read_csv("penguins.csv")["species"].tolist()
    right = (folds["truth"] == folds["prediction"]).groupby([folds["repeat"], folds["fold"]])
    assert right.mean().mean() == pytest.approx(table["accuracy"][0])


def test_novelty_detection_learns_from_ordinary_rows_and_is_tuned_on_labels(svm, folder):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"])
    frame["kind"] = np.where(random.random(200) < 0.15, "attack", "normal")
    frame.loc[frame["kind"] == "attack", "a"] += 3
    frame.to_csv("traffic.csv", index=False)
    options = "--task novelty -t kind --positive attack"
    table = svm(f"tune traffic.csv {options} --cv 4 --predictions folds.csv").table
    assert "cost" not in table
    assert table["roc_auc"][0] > 0.9
    by_fold = [
        roc_auc_score(rows["truth"] == "outlier", -rows["decision"])
        for _, rows in pd.read_csv("folds.csv").groupby("fold")
    ]
    assert table["roc_auc"][0] == pytest.approx(np.mean(by_fold))
    ordinary = frame.query("kind == 'normal'")[["a", "b"]]
    unlabelled = svmcli.fit(ordinary, task="novelty", gamma=table["gamma"][0])
    assert svmcli.load("traffic.svm").predict(frame).equals(unlabelled.predict(frame))


def members(*entries):
    return f"--members '{json.dumps(entries)}'"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit penguins.csv --loss quantile", "quantile loss does not apply to classification"),
        ("fit penguins.csv --target-transform log", "does not apply to classification"),
        ("fit diabetes.csv --loss squared --epsilon 0.2", "does not apply to the squared loss"),
        ("fit diabetes.csv --loss hinge --quantile 0.9", "does not apply to the hinge loss"),
        ("fit diabetes.csv -k linear --column-weights", "does not apply to the linear kernel"),
        ("fit diabetes.csv --members 3", "use svm tune --members 3"),
        (f"tune diabetes.csv {members({'cost': 1})}", "chooses the members itself"),
        (f"fit diabetes.csv {members({'seed': 1})}", "must be the same for all members"),
        (f"fit diabetes.csv {members({'weight': 0})}", "a number above 0"),
        (f"fit diabetes.csv {members({}, {'degree': 2})}", "degree of member 2 does not apply"),
        ("fit diabetes.csv --members [1]", "a list of the settings"),
        ("fit penguins.csv --error-cost fn=2", "needs two classes"),
        ("fit diabetes.csv -t sex --error-cost fx=2", "no choice 'fx'"),
        ("fit diabetes.csv -t sex --error-cost fp=0", "a number above 0"),
        ("fit diabetes.csv --cv 3 --metric pinball", "--quantile"),
        ("tune diabetes.csv --quantile 0.9 --metric coverage", "cannot rank"),
        ("fit diabetes.csv --predictions p.csv", "without --cv"),
        ("fit diabetes.csv --cv 3 --predictions diabetes.csv", "overwrite an input"),
        ("fit diabetes.csv --task novelty --positive 1", "without --target"),
    ],
)
def test_a_request_that_cannot_apply_is_refused(svm, folder, line, message):
    assert message in svm(line, status=2).err
    assert not list(folder.glob("*.svm"))


@pytest.mark.parametrize("recipe", [None, "normalize"])
def test_max_features_keeps_the_useful_columns_and_is_an_axis(recipe):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 30))).add_prefix("x")
    frame["y"] = np.where(frame["x3"] + frame["x17"] > 0, "yes", "no")
    model = svmcli.tune(frame, max_features=[2, 30], cost=[1], cv=3, recipe=recipe)
    assert model.tuning()["max_features"].tolist() == [2, 30]
    assert model.recipe.features == ["x3", "x17"]


def test_max_features_chooses_inside_each_fold_so_noise_scores_as_noise():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 400))).add_prefix("x")
    frame["y"] = np.random.default_rng(1).permutation(80) % 2
    summary = svmcli.fit(frame, target="y", max_features=10, kernel="linear", cv=5).summary()
    assert summary["training_error"] < 0.15
    assert summary["cv_accuracy"] < 0.65
