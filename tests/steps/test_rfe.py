"""Recursive feature elimination, the step behind --max-features."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import svmcli
from svmcli.runtime.control import Control
from svmcli.steps import Supervision, rfe
from tests.steps.tables import learned, numbers, table


def kept(data, y, task="classification", **settings):
    return learned([{"rfe": settings}], data, target=Supervision(task, y)).steps[0].kept


def test_a_linear_kernel_keeps_what_scikit_learn_keeps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 10))
    y = (X @ rng.normal(size=10) + rng.normal(size=120) > 0).astype(int)
    peer = RFE(SVC(kernel="linear", class_weight="balanced"), n_features_to_select=4).fit(X, y)
    expected = [f"s{place}" for place in np.flatnonzero(peer.support_)]
    assert kept(numbers(X), y, max_features=4, kernel="linear") == expected


def test_the_rbf_importance_is_the_derivative_of_the_squared_weights():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(90, 4))
    y = np.argsort(np.argsort(X[:, 0] + X[:, 1] ** 2)) // 30
    gamma = 1 / X.var(axis=0, ddof=1).sum()
    expected = np.zeros(4)
    for pair in combinations(range(3), 2):
        peer = SVC(gamma=gamma, tol=1e-6).fit(X[np.isin(y, pair)], y[np.isin(y, pair)])
        coef = peer.dual_coef_[0]
        for place, step in enumerate(1e-6 * np.eye(4)):
            vectors = peer.support_vectors_
            stretched = rbf_kernel(vectors * np.sqrt(1 + step), gamma=gamma)
            expected[place] += coef @ (stretched - rbf_kernel(vectors, gamma=gamma)) @ coef / 1e-6
    found = rfe._feature_importance(X, Supervision("classification", y), "rbf", Control())
    assert_allclose(2 * gamma * found, expected, atol=0.01 * np.abs(expected).max())


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_curved_kernel_finds_columns_that_matter_only_together(task, sparse):
    X = np.random.default_rng(2).normal(size=(300, 12))
    y = X[:, 3] * X[:, 8]
    data = table({}, X) if sparse else numbers(X)
    y = y if task == "regression" else (y > 0).astype(int)
    assert kept(data, y, task, max_features=2) == ["s3", "s8"]


def test_whole_input_columns_are_kept_and_new_data_needs_no_others():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(200, 6))).add_prefix("x")
    frame["colour"] = rng.choice(["red", "green", "blue"], 200)
    frame["size"] = rng.choice(["small", "large"], 200)
    frame["y"] = frame["x2"] + 3 * (frame["colour"] == "red")
    model = svmcli.fit(frame, max_features=2)
    assert model.recipe.features == ["x2", "colour_blue", "colour_green", "colour_red"]
    alone = svmcli.fit(frame[["x2", "colour", "y"]])
    assert_allclose(model.predict(frame[["x2", "colour"]]), alone.predict(frame))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_on_noise_the_score_is_chance(kernel):
    frame = pd.DataFrame(np.random.default_rng(4).normal(size=(80, 300))).add_prefix("x")
    model = svmcli.fit(frame.assign(y=["no", "yes"] * 40), kernel=kernel, max_features=10, cv=5)
    assert model.summary()["cv_accuracy"] < 0.65 < 1 - model.summary()["training_error"]
