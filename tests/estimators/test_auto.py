"""AutoSVC and AutoSVR give what `svmcli.tune` gives, wherever scikit-learn takes an estimator."""

import inspect
import pickle
import pydoc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import svmcli
from svmcli import AutoSVC, AutoSVR
from tests.conftest import ROOT

QUICK = {"cost": [1, 4], "cv": 2, "jobs": 1}
POINTS, BLOBS = make_blobs(90, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)


@pytest.fixture(scope="module")
def birds():
    return pd.read_csv(ROOT / "data/penguins.csv").dropna(subset="body_mass_g")


@pytest.mark.parametrize(("auto", "target"), [(AutoSVC, "species"), (AutoSVR, "body_mass_g")])
def test_it_is_tune_on_a_raw_frame_and_survives_cloning_and_pickling(birds, auto, target):
    X = birds.drop(columns=target)
    fitted = clone(auto(**QUICK, random_state=3)).fit(X, birds[target])
    tuned = svmcli.tune(birds, target=target, seed=3, **QUICK)
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict(X), tuned.predict(X)["prediction"]
    )
    assert_array_equal(fitted.model_.tuning().iloc[:, 2], tuned.tuning().iloc[:, 2])
    assert fitted.feature_names_in_.tolist() == X.columns.tolist()


@pytest.mark.parametrize(
    "labels", [[10, 9, -1], ["b", "10", "9"], [True, False], [2.0, 1.0], ["yes", "no"]], ids=str
)
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_every_output_follows_classes(labels, form):
    y = np.array(labels)[BLOBS % len(labels)]
    X = form(POINTS)
    fitted = AutoSVC(probability=True, **QUICK).fit(X, y)
    decision = fitted.decision_function(X)
    by_decision = decision.argmax(axis=1) if len(labels) > 2 else (decision > 0).astype(int)
    assert_array_equal(fitted.predict(X), y, strict=True)
    assert_array_equal(fitted.classes_[by_decision], y)
    assert_array_equal(fitted.classes_[fitted.predict_proba(X).argmax(axis=1)], y)


def test_cross_validation_and_stacking():
    assert cross_val_score(AutoSVC(**QUICK), POINTS, BLOBS, cv=2).min() > 0.95
    stack = StackingClassifier([("svm", AutoSVC(**QUICK))], cv=2).fit(POINTS, BLOBS)
    assert stack.score(POINTS, BLOBS) > 0.95
    y = POINTS.sum(axis=1)
    assert (
        StackingRegressor([("svm", AutoSVR(**QUICK))], cv=2).fit(POINTS, y).score(POINTS, y) > 0.9
    )


def test_weights_and_a_predictor_named_target():
    X = pd.DataFrame(POINTS, columns=["target", "Weights"])
    weights = 1.0 + BLOBS
    fitted = AutoSVR(**QUICK).fit(X, POINTS.sum(axis=1), sample_weight=weights)
    data = X.assign(y=POINTS.sum(axis=1), w=weights)
    tuned = svmcli.tune(data, target="y", weights="w", **QUICK)
    assert_allclose(fitted.predict(X), tuned.predict(X)["prediction"])
    assert X.columns.tolist() == ["target", "Weights"]


def test_what_it_cannot_give():
    assert not hasattr(AutoSVC(), "predict_proba")
    with pytest.raises(NotFittedError):
        AutoSVR().predict(POINTS)
    with pytest.raises(svmcli.SvmError, match="read as only AS, EU"):
        AutoSVC(**QUICK).fit(POINTS, np.array(["EU", "EU ", "AS"])[BLOBS])
    with pytest.raises(svmcli.SvmError, match="no prediction for row 2"):
        AutoSVC(drop_missing=True, **QUICK).fit(POINTS, BLOBS).predict([[0, 0], [0, np.nan]])


def test_dir_and_help_show_the_public_calls_and_their_keywords():
    assert {"fit", "tune", "check", "load", "SVC", "AutoSVC", "explain"} <= set(dir(svmcli))
    assert "holdout: Share of the rows" in pydoc.render_doc(svmcli)
    for call in (svmcli.fit, svmcli.check, AutoSVC):
        assert "derive" in inspect.signature(call).parameters
    assert "sep" in inspect.signature(svmcli.Model.predict).parameters
