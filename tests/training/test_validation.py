"""Many candidates on shared folds, against scikit-learn on the same folds."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from svmcli.dataset.inference import read_problem
from svmcli.runtime.control import Control
from svmcli.settings.config import configure
from svmcli.steps.column_weights import ColumnWeights
from svmcli.training import preparation
from svmcli.training.journal import Journal
from svmcli.training.results import averaged
from svmcli.training.validation import CrossValidator

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(60, 3)) * [1, 10, 100], columns=list("abc"))
FRAME["y"] = (FRAME["a"] + RANDOM.normal(size=60) > 0).astype(int)


def validated(data=FRAME, control=None, **options):
    """Return a validator for the data, and its results for the grid of these options."""
    options = {"tol": 1e-6, "cv": 4, "recipe": "classic", **options}
    parts = read_problem(data, configure(options, search=True))
    control = control or Control(jobs=2)
    validator = CrossValidator(parts.training, parts.config.settings, control, Journal())
    return validator, validator.cross_validate(parts.config.candidates())


def peer_decisions(settings, split):
    X = FRAME[list("abc")]
    y = FRAME["y"]
    X = (X - X.iloc[split.train].mean()) / X.iloc[split.train].std()
    peer = SVC(
        kernel=settings.kernel, C=settings.cost or 1, gamma=settings.gamma or 1 / 3, tol=1e-6
    )
    return peer.fit(X.iloc[split.train], y[split.train]).decision_function(X.iloc[split.test])


def test_scores_means_and_errors():
    validator, results = validated(
        kernel="linear,rbf", cost="0.5,5", gamma="0.1,1", metric="roc_auc"
    )
    assert len(results) == 6
    for result in results:
        expected = [
            roc_auc_score(FRAME["y"][split.test], peer_decisions(result.settings, split))
            for split in validator.folds
        ]
        assert result.scores[:, 0] == pytest.approx(expected)
        assert result.mean[0] == pytest.approx(np.mean(expected))
        assert result.se[0] == pytest.approx(np.std(expected, ddof=1) / 2)


def test_leave_one_out_pools_its_predictions():
    validator, (result,) = validated(cv="loo", metric="roc_auc")
    pooled = np.empty(60)
    for split in validator.folds:
        pooled[split.test] = peer_decisions(result.settings, split)
    assert -result.values()[:, 0] == pytest.approx(pooled, abs=1e-4)
    assert result.mean[0] == pytest.approx(roc_auc_score(FRAME["y"], pooled))
    assert 0 < result.se[0] < 0.2


def test_an_average_is_scored_from_its_members_values():
    validator, results = validated(kernel="linear,rbf", members=2, metric="roc_auc")
    average = averaged(results, [3, 1], Control())
    expected = []
    for split in validator.folds:
        first, second = (peer_decisions(result.settings, split) for result in results)
        expected.append(roc_auc_score(FRAME["y"][split.test], 3 * first + second))
    assert average.scores[:, 0] == pytest.approx(expected)
    members = average.settings.weighted_members()
    assert [(member.kernel, weight) for member, weight in members] == [
        ("linear", 0.75),
        ("rbf", 0.25),
    ]


def test_each_distinct_recipe_is_learned_once_a_fold(monkeypatch):
    calls = []
    original = preparation.learn_recipe
    monkeypatch.setattr(preparation, "learn_recipe", lambda *a: calls.append(a) or original(*a))
    validator, results = validated(kernel="linear,rbf", cost="1,2,3", corr="0.8,0.9")
    validator.cross_validate([replace(results[0].candidate, cost=7.0)])
    assert len(calls) == 2 * 4
    assert len(results) == 12
    assert all(result.converged and result.training > 0.6 for result in results)


def test_a_failing_candidate_fails_alone():
    _, (sound, failed) = validated(kernel="poly", degree="2,600", gamma=100)
    assert sound.note is None
    assert not np.isnan(sound.mean[0])
    assert "overflow" in failed.note
    assert np.isnan(failed.mean[0])
    assert not failed.converged


def test_tasks_survive_the_trip_to_a_cluster(folder):
    def spread(task, items):
        sent = pickle.loads(pickle.dumps(task))
        return [pickle.loads(pickle.dumps(sent(item, Control(1)))) for item in items]

    spread.threads = 2
    options = {"cost": "0.1,1", "probability": True, "metric": "log_loss"}
    _, local = validated("penguins.csv", **options)
    _, remote = validated("penguins.csv", Control(spread=spread), **options)
    for here, there in zip(local, remote, strict=True):
        assert np.array_equal(here.scores, there.scores)
        assert here.mean[0] < 0.3


def test_a_calibration_forward_in_time_never_sees_later_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"when": np.arange(600) + 0.5, "x": rng.normal(size=600)})
    frame["y"] = np.where(frame["x"] + rng.normal(size=600) > 0, "yes", "no")
    changed = frame.assign(y=np.where(frame["when"] > 520, "no", frame["y"]))
    options = {"time": "when", "cv": 5, "probability": True, "metric": "log_loss"}
    first, second = (validated(each, **options)[1][0].scores.ravel() for each in (frame, changed))
    assert np.isnan(first[0])
    assert first[-1] != second[-1]
    np.testing.assert_array_equal(first[1:-1], second[1:-1])


def test_a_supervised_step_is_learned_once_a_fold_for_recipes_that_differ_later(monkeypatch):
    calls = []
    original = ColumnWeights.learn_with_target
    monkeypatch.setattr(
        ColumnWeights, "learn_with_target", lambda *a: calls.append(a) or original(*a)
    )
    recipe = ["normalize", "column_weights", {"corr": {"threshold": [0.8, 0.9]}}]
    _, results = validated(recipe=recipe, cost="1,2")
    assert len(results) == 4
    assert [len(arguments[0]) for arguments in calls] == [45] * 4
