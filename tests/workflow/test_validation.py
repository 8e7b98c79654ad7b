"""Many candidates on shared folds, against scikit-learn on the same folds."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from svmcli.control import Control
from svmcli.workflow.data.dataset import prepare
from svmcli.workflow.settings.config import configure
from svmcli.workflow.settings.scoring import metrics_of
from svmcli.workflow.training import learning
from svmcli.workflow.training.folds import plan_trial, run_fold
from svmcli.workflow.training.validation import cross_validate

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(60, 3)) * [1, 10, 100], columns=list("abc"))
FRAME["y"] = (FRAME["a"] + RANDOM.normal(size=60) > 0).astype(int)


def search(data=FRAME, **options):
    parts = prepare(data, configure({"tol": 1e-6, "cv": 4, **options}, search=True))
    settings = parts.config.settings
    return (
        parts.training,
        parts.config.candidates(),
        parts.training.folds(settings),
        metrics_of(settings),
    )


def peer_decisions(settings, split):
    X = FRAME[list("abc")]
    y = FRAME["y"]
    X = (X - X.iloc[split.train].mean()) / X.iloc[split.train].std()
    peer = SVC(kernel=settings.kernel, C=settings.cost, gamma=settings.gamma or 1 / 3, tol=1e-6)
    return peer.fit(X.iloc[split.train], y[split.train]).decision_function(X.iloc[split.test])


def test_scores_means_and_errors():
    options = {"kernel": "linear,rbf", "cost": "0.5,5", "gamma": "0.1,1", "metric": "roc_auc"}
    dataset, candidates, folds, metrics = search(**options)
    found = cross_validate(dataset, candidates, folds, metrics, Control(jobs=2))
    expected = np.array(
        [
            [
                roc_auc_score(FRAME["y"][split.test], peer_decisions(each, split))
                for each in candidates
            ]
            for split in folds
        ]
    )
    assert found.scores[..., 0] == pytest.approx(expected) and expected.shape == (4, 6)
    assert found.mean[:, 0] == pytest.approx(expected.mean(axis=0))
    assert found.se[:, 0] == pytest.approx(expected.std(axis=0, ddof=1) / 2)


def test_leave_one_out_pools_its_predictions():
    dataset, candidates, folds, metrics = search(cv="loo", metric="roc_auc")
    pooled = np.empty(60)
    for split in folds:
        pooled[split.test] = peer_decisions(candidates[0], split)
    found = cross_validate(dataset, candidates, folds, metrics, Control())
    assert found.mean[0, 0] == pytest.approx(roc_auc_score(FRAME["y"], pooled))
    assert 0 < found.se[0, 0] < 0.2


def test_each_distinct_recipe_is_learned_once(monkeypatch):
    calls = []
    original = learning.learn_recipe
    monkeypatch.setattr(learning, "learn_recipe", lambda *a: calls.append(a) or original(*a))
    dataset, candidates, folds, metrics = search(kernel="linear,rbf", cost="1,2,3", corr="0.8,0.9")
    trial = plan_trial(dataset, candidates, metrics, score_training=True)
    result = run_fold(dataset, trial, folds[0], Control())
    assert len(calls) == 2 and result.converged.all() and len(result.scores) == 12
    assert (result.training_scores > 0.6).all()


def test_a_failing_candidate_fails_alone():
    dataset, candidates, folds, metrics = search(kernel="poly", degree="2,600", gamma=100)
    found = cross_validate(dataset, candidates, folds, metrics, Control())
    assert found.errors[0] is None and "overflow" in found.errors[1]
    assert np.isnan(found.mean[:, 0]).tolist() == [False, True] and not found.converged[1]


def test_tasks_survive_the_trip_to_a_cluster(folder):
    def spread(task, items):
        sent = pickle.loads(pickle.dumps(task))
        return [pickle.loads(pickle.dumps(sent(item, Control(1)))) for item in items]

    arguments = search("penguins.csv", cost="0.1,1", probability=True, metric="log_loss")
    local, remote = (
        cross_validate(*arguments, control)
        for control in (Control(), replace(Control(), spread=spread))
    )
    assert np.array_equal(local.scores, remote.scores) and (local.mean < 0.3).all()


def test_a_calibration_forward_in_time_never_sees_later_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"when": np.arange(600) + 0.5, "x": rng.normal(size=600)})
    frame["y"] = np.where(frame["x"] + rng.normal(size=600) > 0, "yes", "no")
    changed = frame.assign(y=np.where(frame["when"] > 520, "no", frame["y"]))
    options = {"time": "when", "cv": 5, "probability": True, "metric": "log_loss"}
    first, second = (
        cross_validate(*search(each, **options), Control()).scores.ravel()
        for each in (frame, changed)
    )
    assert np.isnan(first[0]) and first[-1] != second[-1]
    np.testing.assert_array_equal(first[1:-1], second[1:-1])
