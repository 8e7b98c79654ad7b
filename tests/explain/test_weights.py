import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import svmcli
from svmcli.explain import weights

LINEAR = {"features": "a,b", "kernel": "linear", "tol": 1e-7}


def by_hand(table, frame):
    terms = table.set_index("feature")["weight_original"]
    return frame[["a", "b"]] @ terms[["a", "b"]] + terms["(intercept)"]


def test_scaled_weights_and_margin_are_those_of_scikit_learn(blobs):
    model = svmcli.fit(blobs, target="flag", **LINEAR)
    X = blobs[["a", "b"]].apply(lambda column: (column - column.mean()) / column.std())
    peer = SVC(kernel="linear", tol=1e-7).fit(X, blobs["flag"])
    expected = [*peer.coef_[0], peer.intercept_[0], 2 / np.linalg.norm(peer.coef_)]
    np.testing.assert_allclose(weights(model)["weight"], expected, atol=1e-4)
    assert weights(model)["favours"].fillna("").tolist() == ["yes", "no", "", ""]
    assert model.summary()["intercept"] == pytest.approx(peer.intercept_[0], abs=1e-4)


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_original_units_give_the_decision_value(blobs, positive):
    model = svmcli.fit(blobs, target="flag", positive=positive, **LINEAR)
    decided = model.predict(blobs, decision=True)["decision"]
    np.testing.assert_allclose(by_hand(weights(model), blobs), decided, atol=1e-9)


def test_each_pair_has_its_hyperplane(blobs):
    model = svmcli.fit(blobs, target="kind", **LINEAR)
    decided = model.predict(blobs, decision=True)
    pairs = weights(model).groupby("pair")
    assert list(pairs.groups) == ["p/q", "p/r", "q/r"]
    for pair, table in pairs:
        np.testing.assert_allclose(by_hand(table, blobs), decided[f"decision_{pair}"], atol=1e-9)


@pytest.mark.parametrize("more", [{}, {"nu": 0.5}, {"recipe": "range,normalize"}])
def test_original_units_give_a_regression_s_prediction(blobs, more):
    model = svmcli.fit(blobs, target="amount", **LINEAR, **more)
    np.testing.assert_allclose(by_hand(weights(model), blobs), model.predict(blobs)["prediction"])


def test_the_margin_is_the_gap_between_separable_classes():
    frame = pd.DataFrame({"x": [0.5, 10.5, 40.5, 90.5], "y": list("aabb")})
    table = weights(svmcli.fit(frame, kernel="linear", cost=1e4, tol=1e-7)).set_index("feature")
    assert table["weight_original"]["(margin width)"] == pytest.approx(30, rel=1e-5)


def test_a_text_model_lists_its_telling_words_first():
    texts = [
        f"the {thing} is {word}" for thing in ("cup", "pen", "hat") for word in ("fine", "bad")
    ]
    frame = pd.DataFrame({"note": texts * 2, "y": ["yes", "no"] * 6})
    table = weights(svmcli.fit(frame, text="note")).head(2)
    favoured = dict(zip(table["feature"], table["favours"], strict=True))
    assert favoured == {"note_fine": "yes", "note_bad": "no"}


def test_other_kernels_are_refused_by_name(blobs):
    with pytest.raises(svmcli.SvmError, match="the kernel is rbf"):
        weights(svmcli.fit(blobs, target="flag", features="a,b"))
