"""Resampling schemes, nested cross-validation, and rows that must have no say."""

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.training import out_of_fold

AXES = {"gamma": [0.03, 0.3], "cost": [0.3, 3]}


@pytest.fixture
def annotated(rings):
    rows = np.arange(len(rings))
    rings.assign(site=rows // 10, day=rows, part=rows % 3).to_csv("more.csv", index=False)


@pytest.mark.parametrize(
    ("scheme", "repeats", "folds"),
    [
        ("--cv 4 --repeats 3", 3, 4),
        ("--cv 4 --strata part", 1, 4),
        ("--cv 4 --group site", 1, 4),
        ("--cv loo --group site", 1, 12),
        ("--cv 4 --time day", 1, 4),
        ("--fold-column part", 1, 3),
        ("--cv loo", 1, 120),
    ],
)
@pytest.mark.parametrize("search", ["grid", "race"])
def test_a_search_uses_the_folds_of_fit(svm, annotated, scheme, repeats, folds, search):
    data = f"more.csv -t y --features a:c {scheme} --metric roc_auc,accuracy --tol 1e-6 --gamma 0.3"
    table = svm(f"tune {data} --cost 0.3,3 --search {search} --results folds.csv").table
    alone = svm(f"fit {data} --cost {table['cost'][0]} --format json").json
    for name in ("roc_auc", "roc_auc_se", "accuracy", "folds"):
        assert table[name][0] == pytest.approx(alone[f"cv_{name}"])
    own = pd.read_csv("folds.csv").query("rank == 1")
    assert (len(own), own["repeat"].max(), own["fold"].max()) == (repeats * folds, repeats, folds)
    assert own["accuracy"].mean() == pytest.approx(table["accuracy"][0])


def test_no_row_calibrates_its_own_probability(folder, monkeypatch, rings):
    sizes = []
    learn = out_of_fold.learn_postprocessor

    def counting(plain, values, *others, **options):
        sizes.append(len(values))
        return learn(plain, values, *others, **options)

    monkeypatch.setattr(out_of_fold, "learn_postprocessor", counting)
    options = {"cost": [1], "probability": True, "metric": "brier"}
    scores = [svmcli.tune(rings, cv=cv, **options).tuning()["brier"][0] for cv in (10, "loo")]
    assert {*sizes} == {108, 114}
    assert scores[0] == pytest.approx(scores[1], rel=0.2)


@pytest.mark.parametrize("search", ["grid", "auto", "bayes"])
def test_held_out_rows_change_nothing_that_is_chosen(rings, search):
    frame = rings.assign(day=np.arange(120))
    options = {"target": "y", "time": "day", "holdout": 0.25, "cv": 3, "search": search}
    options |= AXES if search == "grid" else {}
    spoiled = frame.copy()
    spoiled.loc[90:, ["a", "b"]] *= 1000
    spoiled.loc[90:, "y"] = frame["y"][90:].to_numpy()[::-1]
    first, second = (svmcli.tune(each, **options) for each in (frame, spoiled))
    pd.testing.assert_frame_equal(first.tuning(), second.tuning(), check_exact=True)
    assert np.array_equal(first.members[0].svm.coef, second.members[0].svm.coef)
    assert first.summary()["holdout_accuracy"] > second.summary()["holdout_accuracy"]


def test_nested_figures_are_those_of_separate_searches(rings):
    frame = rings.assign(part=np.arange(120) % 4)
    options = {"target": "y", "fold_column": "part", **AXES}
    scores = []
    for _, tested in frame.groupby("part"):
        model = svmcli.tune(frame.drop(tested.index), **options)
        predicted = pd.DataFrame(model.predict(tested))["prediction"].to_numpy()
        scores.append(np.mean(predicted == tested["y"]))
    model = svmcli.tune(frame, nested=4, **options)
    assert model.summary()["nested_accuracy"] == pytest.approx(np.mean(scores))
    assert model.summary()["nested_accuracy_se"] == pytest.approx(np.std(scores, ddof=1) / 2)
    pd.testing.assert_frame_equal(model.tuning(), svmcli.tune(frame, **options).tuning())


def test_on_noise_the_winner_looks_good_and_the_reported_figures_do_not(svm, folder):
    random = np.random.default_rng(3)
    noise = pd.DataFrame(random.normal(size=(40, 4))).add_prefix("x")
    noise.assign(y=np.arange(40) % 2).to_csv("noise.csv", index=False)
    line = "tune noise.csv -k poly,rbf,sigmoid --cv 4"
    own = svm(f"{line} --nested 5").table["accuracy"][0]
    summary = svm("inspect noise.svm --format json").json
    assert summary["cv_accuracy_uncorrected"] == own
    assert max(summary["cv_accuracy"], summary["nested_accuracy"]) < own - 0.05
    rule = f"--require 'accuracy>={own - 0.01}'"
    svm(f"{line} {rule}", status=3)
    svm(f"{line} {rule} --nested 5", status=3)


@pytest.mark.parametrize("scheme", ["--group site", "--time day", "--repeats 2", "--probability"])
def test_nested_follows_the_scheme(svm, annotated, scheme):
    done = svm(f"tune more.csv -t y --features a:c --cv 3 --nested 3 --cost 1,4 {scheme}")
    assert 0.6 < svmcli.load("more.svm").summary()["nested_accuracy"] < 1
    assert "nested accuracy: 0." in done.err
    assert " ± " in done.err


def test_given_folds_are_the_outer_folds(svm, annotated):
    assert "--nested 3" in svm("tune more.csv -t y --fold-column part --nested 5", status=2).err
