"""The five searches, and how the winner is chosen."""

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.tuning import parameters

GRID = "--gamma 0.001,0.3,30 --cost 0.01,1,10"


def test_with_a_recipe_and_no_axes_cost_and_gamma_are_searched(svm, rings):
    done = svm("tune rings.csv --recipe classic")
    assert "search: auto" in done.err
    assert "optimistic" in done.err
    assert done.table.columns[:4].tolist() == ["rank", "gamma", "cost", "accuracy"]
    assert done.table["accuracy"][0] >= svm(f"tune rings.csv {GRID}").table["accuracy"][0] - 0.02


def test_auto_widens_a_range_whose_edge_wins(folder):
    x = np.linspace(0, 1, 200)
    table = svmcli.tune(
        pd.DataFrame({"x": x, "y": np.sin(40 * x)}), cv=5, recipe="classic"
    ).tuning()
    # The first grid ends at gamma 4.
    assert table["gamma"][0] > 4
    assert table["rmse"][0] < 0.1


def test_auto_compares_kernels_and_keeps_a_given_value(svm, rings):
    table = svm("tune rings.csv -k linear,poly,rbf,sigmoid --cv 4").table
    assert table["kernel"].nunique() == 4
    assert table["kernel"][0] in ("poly", "rbf")
    assert table["gamma"].isna().tolist() == (table["kernel"] == "linear").tolist()
    assert "cost" not in svm("tune rings.csv --cost 3 --cv 4").table
    assert svmcli.load("rings.svm").summary()["cost"] == 3


def test_auto_narrows_the_field_on_samples(svm, waves, monkeypatch):
    monkeypatch.setattr(parameters, "FIRST_SAMPLE_ROWS", 50)
    done = svm("tune waves.csv --recipe classic --cv 3 --results folds.csv")
    assert done.table["note"].str.contains("dropped before 200 rows").any()
    finalists = done.table["note"].isna()
    assert finalists[:3].all()
    assert 3 <= finalists.sum() < len(finalists) / 2
    assert done.table["note"].dropna().str.contains("scored on a sample").all()


def test_on_large_data_only_the_leading_finalist_gets_every_fold(svm, waves, monkeypatch):
    monkeypatch.setattr(parameters, "FIRST_SAMPLE_ROWS", 200)
    monkeypatch.setattr(parameters, "ENOUGH_TEST_ROWS", 280)
    table = svm("tune waves.csv --no-column-weights").table
    dropped = table[table["note"].fillna("").str.startswith("dropped after")]
    assert table["folds"][0] == 10
    assert pd.isna(table["note"][0])
    assert len(dropped) == 2
    assert dropped["folds"].between(4, 9).all()
    alone = svm(f"tune waves.csv --cost {table['cost'][0]} --gamma {table['gamma'][0]}").table
    assert alone["rmse"][0] == pytest.approx(table["rmse"][0], rel=1e-3)
    table = svm("tune waves.csv --no-column-weights --select one-se").table
    assert table["folds"][table["note"].isna()].tolist() == [10] * 3


def test_random_fills_the_ranges_evenly(svm, rings, folder):
    (folder / "grid.yaml").write_text(
        "cost: {from: 0.01, to: 100, scale: log}\ngamma: {from: 0.2, to: 1}\n"
    )
    line = "tune rings.csv --grid grid.yaml --search random --cv 3"
    table = svm(line).table
    assert sorted((np.log10(table["cost"]) + 2) // 0.2) == list(range(20))
    assert sorted((table["gamma"] - 0.2) // 0.04) == list(range(20))
    assert {*svm(f"{line} --seed 1").table.eval("cost * gamma")} != {*table.eval("cost * gamma")}


@pytest.mark.parametrize("search", ["random", "race", "bayes"])
@pytest.mark.parametrize(("asked", "expected"), [(6, 6), (9, 9), (20_000, 9)])
def test_draws_from_lists_are_distinct(svm, rings, search, asked, expected):
    table = svm(f"tune rings.csv {GRID} --search {search} --candidates {asked} --cv 3").table
    assert len(table) == len(table[["gamma", "cost"]].drop_duplicates()) == expected


def test_a_race_drops_the_beaten_and_finds_the_grids_winner(svm, rings, tasks):
    full = svm(f"tune rings.csv {GRID}").table
    fits = tasks.fits
    raced = svm(f"tune rings.csv {GRID} --search race --results folds.csv").table
    assert fits == 90
    assert tasks.fits - fits == raced["folds"].sum() < 70
    assert raced.iloc[0, :5].tolist() == full.iloc[0, :5].tolist()
    dropped = raced[raced["folds"] < 10]
    assert dropped["note"].tolist() == [f"dropped after {n} folds" for n in dropped["folds"]]
    assert len(pd.read_csv("folds.csv")) == raced["folds"].sum()


def test_bayes_spends_its_later_candidates_on_good_settings(svm, rings):
    line = "tune rings.csv --candidates 40 --cv 4 --metric roc_auc --search"
    bayes, random = (svm(f"{line} {search}").table["roc_auc"] for search in ("bayes", "random"))
    assert len(bayes) == 40
    assert bayes.median() > random.median()


@pytest.mark.parametrize("costs", [[1000, 3000, 2000], [2000, 1000, 3000]])
def test_a_tie_goes_to_the_first_candidate(svm, folder, costs):
    pd.DataFrame({"x": np.r_[1:21, 101:121] / 7, "y": ["a"] * 20 + ["b"] * 20}).to_csv("apart.csv")
    table = svm(f"tune apart.csv --cost {','.join(map(str, costs))}").table
    assert (table["accuracy"] == 1).all()
    assert table["cost"].tolist() == costs
    assert svmcli.load("apart.svm").summary()["cost"] == table["cost"][0]


def test_one_se_takes_the_simplest_that_is_nearly_best(svm):
    table = svm("tune diabetes.csv --gamma 0.02 -C 0.01,0.3,0.5,1,2 --select one-se").table
    close = table[table["rmse"] <= table["rmse"][0] + table["rmse_se"][0]]
    (chosen,) = table["cost"][table["chosen"]]
    assert 0.01 < chosen == close["cost"].min() != table["cost"][0]
    assert svmcli.load("diabetes.svm").summary()["cost"] == chosen


@pytest.mark.parametrize("search", ["grid", "race", "bayes --candidates 3"])
def test_a_failing_candidate_is_marked_and_the_search_goes_on(svm, rings, search):
    done = svm(f"tune rings.csv -k poly --gamma 3 -C 1 --degree 600,2,700,800 --search {search}")
    failed = done.table[1:]
    assert done.table["degree"][0] == 2
    assert "cannot win" in done.err
    assert failed["accuracy"].isna().all()
    assert not failed["converged"].any()
    assert failed["note"].str.contains("overflow").all()


@pytest.fixture
def stalling(monkeypatch):
    """The solver gives up early on gammas above 0.1."""
    from dataclasses import replace

    from svmcli.training.preparation import TrainingData

    params = TrainingData.params
    monkeypatch.setattr(
        TrainingData,
        "params",
        lambda self, s: replace(params(self, s), max_iter=40) if s.gamma > 0.1 else params(self, s),
    )


def test_a_candidate_that_did_not_converge_cannot_win(svm, rings, stalling):
    table = svm("tune rings.csv --gamma 0.3,0.0001 --cost 20").table
    assert table["converged"].tolist() == [True, False]
    assert np.isnan(table["accuracy"][1])
    assert svmcli.load("rings.svm").summary()["gamma"] == 0.0001


def test_without_a_winner_the_table_still_shows_why(svm, rings, stalling, folder):
    done = svm("tune rings.csv --gamma 0.3,0.4 --cost 20", status=2)
    assert "did not converge" in done.err
    assert not done.table["converged"].any()
    assert not list(folder.glob("rings.svm*"))


def test_a_candidate_cannot_win_on_the_few_folds_where_its_metric_is_defined(svm, rings):
    line = "tune rings.csv --gamma 0.3 --metric precision --results folds.csv"
    done = svm(f"{line} --cost 0.1,0.11,0.12,0.13,0.14,0.15,0.16,1")
    defined = pd.read_csv("folds.csv").groupby("rank")["precision"].count().to_numpy()
    flukes = done.table[(defined > 0) & (defined < 5)]
    assert flukes["precision"].max() == 1
    assert flukes["note"].str.contains("undefined in").all()
    assert defined[0] >= 5
    assert "precision is undefined for" in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--search grid --candidates 3", "does not apply to the grid search"),
        ("--degree 2,3", "does not apply to the rbf kernel"),
        ("--epsilon 0.1,0.2", "does not apply to classification"),
        ("--metric log_loss", "--probability"),
        ("--task novelty", "use svm fit"),
        ("--class-weight maybe=2", "maybe"),
        ("--candidates 20001", "20"),
        ("--nested 500", "ask for 120 or fewer"),
        ("--cv 100 --repeats 1000 --candidates 101", "too many fits"),
        ("--probability --repeats 1000 --candidates 500 --memory 100MB", "raise --memory"),
    ],
)
def test_refusals_come_before_any_fit(svm, rings, tasks, folder, options, message):
    assert message in svm(f"tune rings.csv {options}", status=2).err
    assert not tasks.count
    assert not list(folder.glob("rings.svm*"))


@pytest.mark.parametrize("search", ["grid", "race", "auto"])
def test_a_huge_grid_is_refused_before_the_data_is_read(svm, folder, search):
    axis = "{from: 1, to: 2, steps: 10000}"
    (folder / "grid.yaml").write_text(f"cost: {axis}\ngamma: {axis}\n")
    line = "--grid grid.yaml --cv 2 --search"
    assert "100,000,000 candidates" in svm(f"tune absent.csv {line} {search}", status=2).err
    assert len(svm(f"tune penguins.csv {line} random --candidates 2").table) == 2


def test_a_class_of_one_row_leaves_a_search_a_defined_score():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=40), "y": ["a"] * 39 + ["b"]})
    assert svmcli.tune(frame, cost=[1, 2], cv=3).tuning()["weighted_accuracy"][0] > 0.8
