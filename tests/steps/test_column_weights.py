"""The step that learns column weights, and the gradient that it follows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps import Supervision
from svmcli.steps.weights import relevance
from svmcli.steps.weights.leave_one_out import SquaredLoss, leave_one_out_gradient
from tests.steps.tables import learned, table

KERNELS = {"rbf": RBF(0.5**0.5), "laplace": Matern(nu=0.5), "matern": Matern(nu=1.5)}


def refitted_loss(Z, y, kernel, ridge):
    """The loss from really fitting without each row in turn."""
    K = KERNELS[kernel](Z) + 1
    residuals = []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        coef = np.linalg.solve(K[rest][:, rest] + ridge * np.eye(len(y) - 1), y[rest])
        residuals.append(y[row] - K[row, rest] @ coef)
    return len(y) / 2 * np.log(np.mean(np.square(residuals)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradient_is_that_of_refitting_without_each_row(kernel):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(25, 3)) / 2
    y = np.sin(3 * Z[:, 0]) + 0.1 * rng.normal(size=25)
    rows = np.arange(25)
    by_weight, by_ridge = leave_one_out_gradient(
        Z, rows, SquaredLoss(y[:, None]), np.ones(25), kernel, 0.1
    )
    step = 1e-6
    base = refitted_loss(Z, y, kernel, 0.1)
    moved = [refitted_loss(Z * np.exp(step / 2 * unit), y, kernel, 0.1) for unit in np.eye(3)]
    assert by_weight == pytest.approx((np.array(moved) - base) / step, rel=1e-3)
    wider = refitted_loss(Z, y, kernel, 0.1 + step)
    assert by_ridge == pytest.approx((wider - base) / step, rel=1e-3)


def test_samples_that_run_together_give_the_same_weights_on_any_threads(monkeypatch):
    monkeypatch.setattr(relevance, "MIN_BATCH_ROWS", 50)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    y = (np.sin(2 * X[:, 2]) > rng.normal(size=4000) / 4).astype(int)
    arguments = X, y, True, np.ones(4000), [relevance.Grouping(np.arange(6), 1.0)], "matern"
    alone, together = (relevance.learn_relevance(*arguments, 0, Control(jobs)) for jobs in (1, 3))
    np.testing.assert_array_equal(alone.weights, together.weights)
    assert alone.weights[2] > 0.9 * alone.weights.sum()


def shares(frame, target):
    recipe = learned(["dummy", "column_weights"], table(frame), target=target)
    weights = recipe.tidy().query("step == 'column_weights'")
    return weights.set_index("column")["value"].astype(float)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    numbers = pd.DataFrame(rng.normal(size=(600, 10))).add_prefix("x")
    return numbers.assign(colour=rng.choice(["red", "green", "blue"], 600))


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_columns_that_matter_get_most_of_the_weight(frame, classes):
    y = (np.sin(2 * frame["x3"]) + (frame["colour"] == "red")).to_numpy()
    target = Supervision("regression", y)
    if classes:
        target = Supervision("classification", pd.qcut(y, classes, labels=False))
    found = shares(frame, target)
    assert set(found.index[:2]) == {"x3", "colour"}
    assert found[:2].sum() > 0.8
    assert found.sum() == pytest.approx(1)


def test_the_order_of_the_rows_does_not_change_the_weights(frame):
    y = np.sin(2 * frame["x3"]).to_numpy()
    plain = shares(frame, Supervision("regression", y))
    found = shares(frame[::-1], Supervision("regression", y[::-1]))
    assert found.to_dict() == pytest.approx(plain.to_dict(), abs=1e-3)


def test_a_constant_target_leaves_the_weights_equal(frame):
    recipe = learned(
        ["column_weights"], table(frame), target=Supervision("regression", np.ones(600))
    )
    assert np.ptp(recipe.steps[0].factors) == 0


def test_a_column_that_overflows_is_named(frame):
    with pytest.raises(SvmError, match="x2 is too large"):
        learned(["column_weights"], table(frame.assign(x2=frame["x2"] * 1e200)))
