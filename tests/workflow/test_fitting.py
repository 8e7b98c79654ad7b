"""The Python interface, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import svm as peer
from sklearn.metrics.pairwise import rbf_kernel

import svmcli
from svmcli.explain import Evidence
from svmcli.workflow import prep


@pytest.fixture
def diabetes(folder):
    return pd.read_csv("diabetes.csv")


@pytest.fixture
def classes(diabetes):
    return diabetes.assign(progression=np.where(diabetes["progression"] > 200, "high", "low"))


def scaled(frame):
    return (frame - frame.mean()) / frame.std()


def decisions(model, frame):
    return model.predict(frame, decision=True)["decision"].to_numpy()


def test_regression(diabetes):
    X = scaled(diabetes.iloc[:, :-1])
    y = diabetes["progression"]
    expected = peer.SVR(gamma=0.1, tol=1e-6).fit(X, scaled(y)).predict(X) * y.std() + y.mean()
    expected += y.mean() - expected.mean()
    model = svmcli.fit(diabetes, tol=1e-6)
    assert model.predict(diabetes)["prediction"].to_numpy() == pytest.approx(expected, abs=0.01)
    error = np.mean(((expected - y) / y.std()) ** 2)
    assert model.summary()["training_error"] == pytest.approx(error, rel=1e-4)


def test_class_and_row_weights(classes):
    X = scaled(classes.iloc[:, :-1])
    y = classes["progression"] == "high"
    weights = 1 + np.arange(len(y)) % 3
    fitted = peer.SVC(gamma=0.1, tol=1e-6, class_weight={True: 3, False: 1}).fit(X, y, weights)
    frame = classes.assign(w=weights)
    model = svmcli.fit(frame, weights="w", class_weight={"high": 3}, tol=1e-6)
    assert decisions(model, classes) == pytest.approx(fitted.decision_function(X), abs=1e-4)
    fitted = peer.SVC(gamma=0.1, tol=1e-6, class_weight="balanced").fit(X, y)
    model = svmcli.fit(classes, class_weight="balanced", tol=1e-6)
    assert decisions(model, classes) == pytest.approx(fitted.decision_function(X), abs=1e-4)


def test_weight_zero_is_leaving_out(classes):
    frame = classes.assign(w=1.0)
    frame.loc[:49, ["w", "progression"]] = 0, "other"
    weighted = svmcli.fit(frame, weights="w")
    without = svmcli.fit(classes[50:])
    assert np.array_equal(decisions(weighted, classes), decisions(without, classes))
    assert np.array_equal(weighted.metadata.support_rows, without.metadata.support_rows + 50)


def test_row_order_does_not_matter(classes):
    first, second = (
        svmcli.fit(frame, probability=True, holdout=0.2, tol=1e-6).predict(classes, proba=True)
        for frame in (classes, classes[::-1])
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-4)


def test_held_out_rows_influence_nothing(classes):
    options = {"threshold": "auto", "gamma": "sigest", "corr": 0.8}
    model = svmcli.fit(classes, holdout=0.3, **options)
    alone = svmcli.fit(classes.drop(model.metadata.holdout.rows), **options)
    assert model.predict(classes, proba=True).equals(alone.predict(classes, proba=True))


def test_precomputed_equals_its_kernel(classes):
    raw = classes.assign(t=np.arange(len(classes)) // 50)
    raw.loc[3, "progression"] = None
    X = classes.iloc[:, :-1]
    gram = pd.DataFrame(rbf_kernel(X, gamma=1e-3)).add_prefix("k").join(raw[["progression", "t"]])
    options = {"target": "progression", "group": "t", "holdout": 0.25, "cv": 3, "tol": 1e-6}
    given = svmcli.fit(gram, kernel="precomputed", **options)
    direct = svmcli.fit(raw, gamma=1e-3, no_scale=True, **options)
    assert decisions(given, gram) == pytest.approx(decisions(direct, raw), abs=1e-4)
    assert given.summary()["cv_accuracy"] == direct.summary()["cv_accuracy"]
    assert given.evaluate(gram, metric="roc_auc").equals(given.evaluate(metric="roc_auc"))


@pytest.mark.parametrize("rows", [2, 4])
def test_probabilities_from_very_few_rows(rows):
    frame = pd.DataFrame({"x": [1.5, 7, 2, 8], "y": list("abab")})[:rows]
    table = svmcli.fit(frame, probability=True).predict(frame, proba=True)
    assert np.allclose(table["prob_a"] + table["prob_b"], 1)
    assert table["prob_b"][1] >= table["prob_b"][0]


def test_python_writes_only_when_asked_and_keeps_the_index(classes, folder):
    model = svmcli.fit("diabetes.csv", C=2)
    assert not list(folder.glob("*.svm"))
    assert model.settings.cost == 2
    assert model.predict(classes[10:20]).index.tolist() == list(range(10, 20))
    with pytest.raises(svmcli.SvmError, match="did you mean cost"):
        svmcli.fit(classes, cots=1)
    with pytest.raises(svmcli.SvmError, match="not met"):
        svmcli.fit(classes, holdout=0.2, require="accuracy>0.99")


def test_a_keyword_that_would_be_ignored_is_refused(diabetes):
    model = svmcli.fit(diabetes, target="sex", holdout=0.2, probability=True)
    for call, message in [
        (lambda: model.predict(diabetes, probability=True), "probability does not apply"),
        (lambda: model.predict(diabetes, output="a.csv"), "output does not apply"),
        (lambda: model.evaluate(diabetes, cost=3), "cost does not apply"),
        (lambda: model.evaluate(metrics="f1"), "did you mean metric"),
        (lambda: Evidence(model, cost=2), "cost does not apply"),
        (lambda: svmcli.fit(diabetes, diabetes["sex"]), "with target="),
        (lambda: svmcli.tune(diabetes, grid=[{"cost": 1}]), "of a config file"),
        (lambda: svmcli.fit(diabetes, features=[]), "at least one name"),
        (lambda: svmcli.fit(diabetes, require=""), "at least one name"),
    ]:
        with pytest.raises(svmcli.SvmError, match=message):
            call()


def test_arguments_as_python_programs_have_them(diabetes):
    model = svmcli.fit(diabetes, holdout=0.2, output="m.svm")
    assert model.evaluate(against="m.svm", metric="rmse")["estimate"].tolist() == [0]
    assert prep(diabetes, model="m.svm").equals(prep(diabetes, model=model))
    assert list(model.predict(diabetes, keep=diabetes.columns[:2])) == ["age", "sex", "prediction"]
    unlisted = svmcli.fit(diabetes, ignore=[], categorical=[], metric=[], require=[])
    assert unlisted.summary() == svmcli.fit(diabetes).summary()
    tuned = svmcli.tune(
        diabetes, target="sex", class_weight=[None, "balanced"], cv=2, search="grid"
    )
    assert len(tuned.tuning()) == 2
