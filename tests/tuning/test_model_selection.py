"""The automatic search of a whole model: what it chooses, what it leaves alone, and its honesty."""

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.training import fold_scores
from svmcli.tuning import model_selection


def numbers(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


def diluted(rows, seed=0):
    """A target that two columns of twelve decide."""
    frame, rng = numbers(rows, 12, seed)
    return frame.assign(y=np.sin(2 * frame["x0"]) * frame["x1"] + 0.1 * rng.normal(size=rows))


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame)["prediction"] - frame["y"]) ** 2))


def test_learned_weights_beat_a_search_of_cost_and_gamma(svm):
    diluted(300).to_csv("d.csv", index=False)
    table = svm("tune d.csv -o best.svm --save-config best.yaml").table
    assert {"kernel", "loss", "ramps", "column_weights"} <= set(table.columns)
    assert {"matern", "rbf", "linear"} <= set(table["kernel"])
    assert set(table["loss"]) == {"squared", "hinge"}
    assert table.loc[0, "column_weights"]
    assert table.loc[0, "folds"] == 5

    new = diluted(500, seed=1)
    best = svmcli.load("best.svm")
    assert rmse(best, new) < 0.5 * rmse(svmcli.tune("d.csv", recipe="classic"), new)
    weights = best.recipe.tidy().query("step == 'column_weights'")
    assert set(weights["column"][:2]) == {"x0", "x1"}
    svm("fit -c best.yaml -o again.svm")
    assert svm("predict again.svm d.csv").out == svm("predict best.svm d.csv").out


def test_a_step_gets_warps_and_a_nearly_exact_smooth_target_does_not():
    frame, rng = numbers(300, 3)
    steps = np.floor(2 * frame["x0"]) % 2 + (frame["x1"] > 0) + 0.05 * rng.normal(size=300)
    assert svmcli.tune(frame.assign(y=steps), target="y").tuning().loc[0, "warps"]
    smooth = np.sin(frame["x0"]) * frame["x1"] + 0.001 * rng.normal(size=300)
    assert not svmcli.tune(frame.assign(y=smooth), target="y").tuning().loc[0, "warps"]


def test_a_multiplicative_target_gets_a_logarithm():
    frame, rng = numbers(200, 3)
    frame["y"] = np.exp(frame.sum(axis=1) / 2 + 0.02 * rng.normal(size=200))
    assert svmcli.tune(frame, target="y").summary()["target_transform"] == "log"


@pytest.mark.parametrize(
    ("given", "fixed", "varied"),
    [
        ({"kernel": "rbf"}, "kernel", "loss"),
        ({"loss": "hinge"}, "loss", "kernel"),
        ({"epsilon": 0.2}, "loss", "kernel"),
        ({"ramps": False}, "ramps", "kernel"),
        ({"ramps": False}, "warps", "kernel"),
        ({"ramps": True}, "warps", "kernel"),
        ({"warps": False}, "warps", "kernel"),
        ({"warps": True, "column_weights": True}, "ramps", "kernel"),
        ({"column_weights": True}, "column_weights", "kernel"),
        ({"column_weights": False}, "kernel", "gamma"),
        ({"recipe": "classic"}, "kernel", "gamma"),
        ({"cost": 2}, "kernel", "gamma"),
    ],
)
def test_what_is_given_is_not_searched(given, fixed, varied):
    table = svmcli.tune(diluted(60), target="y", cv=2, **given).tuning()
    assert fixed not in table
    assert varied in table


def test_on_noise_the_reported_score_is_chance():
    scores = []
    for seed in range(4):
        frame, rng = numbers(80, 40, seed)
        frame["y"] = rng.permutation(["a", "b"] * 40)
        scores.append(svmcli.tune(frame, target="y").summary()["cv_accuracy"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.07)


def test_probabilities_are_ranked_by_their_own_score_and_threads_change_nothing():
    frame = diluted(120)
    frame["y"] = pd.qcut(frame["y"], 3, labels=["low", "mid", "top"])
    one, two = (svmcli.tune(frame, target="y", probability=True, jobs=jobs) for jobs in (1, 2))
    assert one.tuning()["brier"].is_monotonic_increasing
    assert "accuracy" in one.tuning()
    pd.testing.assert_frame_equal(one.tuning(), two.tuning(), check_exact=True)


def test_members_are_different_models_and_their_config_reproduces_them(svm):
    frame, rng = numbers(120, 4)
    frame.assign(y=frame["x0"] + rng.normal(size=120)).to_csv("d.csv", index=False)
    chosen = svm("tune d.csv --members 3 -o best.svm --save-config best.yaml").table.query("chosen")
    assert len(chosen.drop_duplicates(["kernel", "loss", "ramps", "column_weights"])) == 3
    svm("fit -c best.yaml -o again.svm")
    assert svm("predict again.svm d.csv").out == svm("predict best.svm d.csv").out


def test_correlated_columns_are_whitened():
    rng = np.random.default_rng(0)
    bands = np.cos(np.outer(np.arange(8), np.linspace(0, 3, 40)))
    amounts = rng.normal(size=(400, 8)) * 0.3 ** np.arange(8)
    frame = pd.DataFrame(amounts @ bands).add_prefix("x").assign(y=np.abs(amounts[:, 5]) / 0.3**5)
    model = svmcli.tune(frame[:150], target="y")
    assert model.tuning().loc[0, "whiten"] == "10"
    assert rmse(model, frame[150:]) < 0.4 * frame["y"].std()


def test_rmsle_tries_a_logarithm_of_a_target_that_is_not_skewed():
    frame, rng = numbers(80, 2)
    frame["y"] = 10 + frame["x0"] + rng.uniform(size=80)
    assert "target_transform" not in svmcli.tune(frame, target="y").tuning()
    assert "log" in set(svmcli.tune(frame, target="y", metric="rmsle").tuning()["target_transform"])


def test_only_the_finalists_get_every_fold(monkeypatch):
    monkeypatch.setattr(model_selection, "SCREENING_TEST_ROWS", 10)
    table = svmcli.tune(diluted(100), target="y").tuning()
    assert table["folds"].tolist() == [5, 5] + [2] * (len(table) - 2)
    assert set(table["note"][2:]) == {"dropped after 2 folds"}


def test_the_next_best_wins_if_the_finalists_fail_on_a_later_fold(monkeypatch):
    monkeypatch.setattr(model_selection, "SCREENING_TEST_ROWS", 10)
    frame = diluted(100)
    first = svmcli.tune(frame, target="y").tuning()
    fit_candidates = fold_scores.fit_candidates
    failing = []

    def fail_the_finalists(dataset, group, split, *others):
        if split.fold == 4 and len(failing) < 2:
            failing.extend(group.settings)
            raise svmcli.SvmError("this fold fails")
        return fit_candidates(dataset, group, split, *others)

    monkeypatch.setattr(fold_scores, "fit_candidates", fail_the_finalists)
    table = svmcli.tune(frame, target="y").tuning()
    choices = ["kernel", "loss", "ramps", "column_weights"]
    assert table.loc[0, choices].tolist() == first.loc[2, choices].tolist()
    assert table.loc[0, "folds"] == 5
    assert "this fold fails" in set(table["note"])
