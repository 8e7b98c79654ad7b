"""The formulations that LIBSVM lacks, each against an independent solution."""

import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

from svmcli.errors import SvmError
from svmcli.kernels import make_kernel
from svmcli.runtime.control import Control
from svmcli.solver import heuristics as solver_heuristics
from svmcli.svm import FORMULATIONS, SVMParams, class_pairs, find_formulation, heuristics
from svmcli.svm.training import fit_svm, fit_svms

RBF = make_kernel("rbf", gamma=0.3)
LINEAR = make_kernel("linear")


def noisy_wave(n, width=4):
    """Return rows, targets and weights."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, width))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + random.normal(size=n) / 3
    return X, y, random.uniform(0.2, 3, n)


def bordered_solve(K, y, cost, weights):
    """Return the least-squares SVM's coefficients and intercept, as Suykens writes the system."""
    ones = np.ones((len(y), 1))
    system = np.block([[K + np.diag(1 / (cost * weights)), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.r_[y, 0])
    return solution[:-1], solution[-1]


@pytest.mark.parametrize("formulation", FORMULATIONS.values(), ids=FORMULATIONS)
def test_each_formulation_is_found_by_its_task_loss_and_nu(formulation):
    has_nu = "nu" in formulation.parameters
    assert find_formulation(formulation.task, formulation.loss, has_nu) is formulation


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("novelty", "squared"), "squared loss does not apply to novelty"),
        (("classification", "quantile"), "use hinge or squared"),
        (("regression", "squared", True), "nu does not apply"),
    ],
)
def test_a_combination_without_a_formulation_is_refused(arguments, message):
    with pytest.raises(SvmError, match=message):
        find_formulation(*arguments)


@pytest.mark.parametrize("cholesky_rows", [5000, 0])
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_least_squares_solves_its_linear_system_at_every_cost(cholesky_rows, tol, monkeypatch):
    monkeypatch.setattr(solver_heuristics, "MAX_CHOLESKY_ROWS", cholesky_rows)
    X, y, weights = noisy_wave(400)
    K = rbf_kernel(X, gamma=0.3)
    path = [SVMParams("regression", RBF, c, tol=tol, loss="squared") for c in (0.01, 1, 100, 1e4)]
    for params, svm in zip(path, fit_svms(X, y, weights, path), strict=True):
        coef, intercept = bordered_solve(K, y, params.cost, weights)
        decision = svm.decision_function(X)[:, 0]
        residuals = y - decision - svm.coef[0] / (params.cost * weights)
        assert svm.converged
        assert np.ptp(residuals) <= 2 * tol
        np.testing.assert_allclose(decision, K @ coef + intercept, atol=3 * tol)
        np.testing.assert_allclose(svm.training_decision[:, 0], decision, atol=tol)
        assert svm.objective[0] == pytest.approx(-coef @ y / 2, rel=1e-3)


def test_least_squares_fits_each_class_pair_with_row_and_class_weights():
    X, target, weights = noisy_wave(240)
    y = np.digitize(target, [-1, 0, 1])
    class_weight = (1.0, 3.0, 0.5, 1.0)
    params = SVMParams("classification", RBF, 5.0, class_weight=class_weight, loss="squared")
    decision = fit_svm(X, y, weights, params).decision_function(X)
    weights = weights * np.array(class_weight)[y]
    for pair, (first, second) in enumerate(class_pairs(4)):
        own = np.isin(y, [first, second])
        K = rbf_kernel(X, X[own], gamma=0.3)
        signs = np.where(y[own] == first, 1.0, -1.0)
        coef, intercept = bordered_solve(K[own], signs, 5.0, weights[own])
        np.testing.assert_allclose(decision[:, pair], K @ coef + intercept, atol=1e-3)


@pytest.mark.parametrize("shape", ["narrow", "far", "wide", "sparse"])
@pytest.mark.parametrize("cost", [0.1, 1000.0])
def test_linear_least_squares_is_ridge_regression(shape, cost, monkeypatch):
    X, y, weights = noisy_wave(300, 400 if shape == "wide" else 6)
    if shape == "far":
        X = X * [1, 100, 0.01, 1, 1, 1] + 1e5
    if shape == "sparse":
        monkeypatch.setattr(solver_heuristics, "MAX_CHOLESKY_ROWS", 0)
        X = random_array((300, 1000), density=0.02, format="csr", rng=0)
    svm = fit_svm(X, y, weights, SVMParams("regression", LINEAR, cost, loss="squared"))
    dense = X.toarray() if shape == "sparse" else X
    expected = Ridge(1 / cost, solver="svd").fit(dense, y, weights).predict(dense)
    assert svm.converged
    np.testing.assert_allclose(svm.decision_function(X)[:, 0], expected, atol=2e-3)


def test_approximate_least_squares_is_exact_for_its_landmarks_kernel():
    X, y, weights = noisy_wave(400)
    svm = fit_svm(X, y, weights, SVMParams("regression", RBF, 10.0, rank=30, loss="squared"))
    cross = rbf_kernel(X, svm.vectors, gamma=0.3)
    K = cross @ np.linalg.solve(rbf_kernel(svm.vectors, gamma=0.3), cross.T)
    coef, intercept = bordered_solve(K, y, 10.0, weights)
    np.testing.assert_allclose(svm.decision_function(X)[:, 0], K @ coef + intercept, atol=1e-5)


@pytest.mark.parametrize("n", [1500, heuristics.MAX_CHOLESKY_ROWS + 1])
def test_least_squares_is_the_same_for_any_threads_and_memory(n):
    X, y, _ = noisy_wave(n)
    params = SVMParams("regression", RBF, loss="squared")
    one, two = (fit_svm(X, y, None, params, c) for c in (Control(1, 10**8), Control(2, 10**9)))
    np.testing.assert_array_equal(one.coef, two.coef)


def test_least_squares_refuses_only_the_cost_at_which_a_kernel_is_indefinite():
    X, y, _ = noisy_wave(100)
    sigmoid = make_kernel("sigmoid", gamma=1.0)
    path = [SVMParams("regression", sigmoid, cost, loss="squared") for cost in (1e-3, 100.0)]
    low, high = fit_svms(X, y, None, path)
    assert low.converged
    assert "not positive definite" in str(high)


def test_least_squares_predicts_a_constant_target_and_stops_at_the_deadline():
    X, y, _ = noisy_wave(100)
    params = SVMParams("regression", RBF, loss="squared")
    np.testing.assert_allclose(fit_svm(X, np.full(100, 7.0), None, params).decision_function(X), 7)
    late = fit_svm(X, y, None, params, Control(deadline=time.monotonic() - 1))
    assert not late.converged
    assert np.isfinite(late.decision_function(X)).all()


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("n", [200, 3000])
def test_linear_quantile_regression_at_a_high_cost_is_scikit_learns(n, quantile):
    X, y, weights = noisy_wave(n)
    params = SVMParams("regression", LINEAR, 1000.0, tol=1e-6, loss="quantile", quantile=quantile)
    ours = fit_svm(X, y, weights, params).decision_function(X)[:, 0]
    theirs = QuantileRegressor(quantile=quantile, alpha=0).fit(X, y, weights).predict(X)
    losses = [
        mean_pinball_loss(y, f, sample_weight=weights, alpha=quantile) for f in (ours, theirs)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("rank", [None, 60])
def test_a_kernel_quantile_has_its_share_of_new_rows_below_it(rank):
    X, y, _ = noisy_wave(4000, 2)
    params = SVMParams("regression", RBF, 3.0, rank=rank, loss="quantile", quantile=0.9)
    limits = fit_svm(X[:1500], y[:1500], None, params).decision_function(X[1500:])[:, 0]
    assert np.mean(y[1500:] <= limits) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(("width", "rank"), [(1, None), (5, None), (50, None), (5, 100)])
@pytest.mark.parametrize(("nu", "least", "most"), [(None, 0.02, 0.08), (1e-9, 0, 0.015)])
def test_nu_is_the_share_of_new_rows_that_are_flagged(width, rank, nu, least, most):
    X = np.random.default_rng(0).normal(size=(3500, width))
    kernel = make_kernel("rbf", X)
    params = SVMParams("novelty", kernel, nu=nu, rank=rank, nu_on_new_rows=True)
    svm = fit_svm(X[:500], None, None, params)
    assert least <= np.mean(svm.decision_function(X[500:]) < 0) <= most
    assert (svm.decision_function(X[:20] + 100) < 0).all()
    np.testing.assert_allclose(svm.training_decision, svm.decision_function(X[:500]), atol=1e-3)


def test_a_wild_training_row_does_not_hide_other_wild_rows():
    X = np.random.default_rng(0).normal(size=(300, 3))
    X[0] = 1000
    svm = fit_svm(X, None, None, SVMParams("novelty", RBF, nu=1e-4, nu_on_new_rows=True))
    assert svm.decision_function(-X[:1])[0, 0] < 0


def test_a_tiny_nu_reaches_the_optimum_at_the_default_tolerance():
    X = np.random.default_rng(0).normal(size=(200, 3))
    params = SVMParams("novelty", RBF, nu=0.005)
    expected = OneClassSVM(gamma=0.3, nu=0.005, tol=1e-7).fit(X).decision_function(X)
    tiny = fit_svm(X, None, None, replace(params, nu=5e-9))
    np.testing.assert_allclose(1e6 * tiny.decision_function(X)[:, 0], expected, atol=2e-3)
