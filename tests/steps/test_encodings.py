"""Ramps and target encoding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import svmcli
from svmcli.steps import Supervision, learn_recipe, parse_recipe
from tests.steps.tables import baked, table


def encoded(levels, target):
    data = table({"c": [f"level {level}" for level in levels]})
    return learn_recipe(parse_recipe(["target_encode"]), data, target=target)


def test_ramps_rise_between_quantiles():
    x = np.arange(9.0) ** 2
    found = baked([{"ramps": {"pieces": 4}}], table({"x": x, "flag": np.arange(9) % 2}))
    ramps = np.column_stack([np.interp(x, x[[at, at + 2]], [0, 1]) for at in range(0, 8, 2)])
    assert list(found) == ["flag", "x_ramp1", "x_ramp2", "x_ramp3", "x_ramp4"]
    assert_allclose(found.iloc[:, 1:], ramps / np.sqrt(ramps.var(axis=0, ddof=1).sum()))


def test_ramps_cut_the_rest_of_a_column_of_zeros():
    x = np.r_[np.zeros(9400), np.arange(1, 601)]
    found = baked([{"ramps": {"keep": True}}], table({"x": x}))
    assert found.shape[1] == 1 + 10
    assert (found["x"] == x).all()


def test_effects_are_those_of_a_balanced_random_effects_model():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(8, 1)) + rng.normal(size=(8, 5))
    recipe, _ = encoded(np.repeat(np.arange(8), 5), Supervision("regression", y.ravel()))
    kept_share = 1 - y.var(axis=1, ddof=1).mean() / (5 * y.mean(axis=1).var(ddof=1))
    expected = kept_share * (y.mean(axis=1) - y.mean()) / y.std(ddof=1)
    new = table({"c": [*(f"level {level}" for level in range(8)), "unseen", None]})
    assert_allclose(recipe.apply(new).matrix[:, 0], [*expected, 0, 0])


def test_a_training_row_is_encoded_without_its_own_target():
    rng = np.random.default_rng(1)
    levels = rng.integers(30, size=300)
    y = (levels % 2).astype(float)
    changed = np.r_[1 - y[0], y[1:]]
    values = [
        encoded(levels, Supervision("regression", each))[1].matrix[0, 0] * each.std()
        for each in (y, changed)
    ]
    assert values[0] == pytest.approx(values[1])


def test_rows_without_weight_teach_nothing():
    levels = np.arange(80) % 2
    y = np.r_[levels[:40], 1 - levels[40:]]
    _, prepared = encoded(levels, Supervision("classification", y, np.repeat([1.0, 0.0], 40)))
    assert roc_auc_score(levels, prepared.matrix[:, 0]) == 1


@pytest.mark.parametrize(("signal", "low", "high"), [(0, 0.4, 0.58), (5, 0.85, 1)])
def test_hundreds_of_levels_keep_their_signal_and_leak_none(signal, low, high):
    rng = np.random.default_rng(2)
    shop = rng.integers(300, size=2000)
    score = signal * rng.normal(size=300)[shop] + rng.normal(size=2000)
    frame = pd.DataFrame({"shop": [f"s{s}" for s in shop], "y": np.where(score > 0, "yes", "no")})
    summary = svmcli.fit(frame, cv=5, group="none").summary()
    assert low < summary["cv_accuracy"] <= high
