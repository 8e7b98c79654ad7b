"""`solve_path` on its own, checked against the optimality conditions in plain float64 numpy."""

import time
from dataclasses import astuple, replace
from itertools import count

import numpy as np
import pytest
from scipy.sparse import csr_array

from svmcli.kernels import OutOfRange, make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.runtime.control import Control
from svmcli.solver import heuristics
from svmcli.solver.path import solve_path
from svmcli.solver.problem import Problem, ProblemBatch
from tests.kernels.test_operator import kernel_matrix

TOL = 1e-3
FORMULATIONS = ["c_svc", "nu_svc", "epsilon_svr", "one_class"]


def make_data(n, n_indicators=0):
    rng = np.random.default_rng(n)
    X = np.hstack([rng.normal(size=(n, 6)), rng.random((n, n_indicators)) < 0.1])
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, -1] + rng.normal(size=n) / 5


def pose(formulation, target):
    """Return LIBSVM's dual problem at cost 1, with nu = 0.4."""
    n = len(target)
    zeros = np.zeros(n)
    ones = np.ones(n)
    one_group = np.zeros(n, np.uint8)
    y = np.where(target > np.median(target), 1.0, -1.0)
    bounds = np.minimum(y, 0), np.maximum(y, 0)
    problem = {
        "c_svc": Problem(y, *bounds, zeros, one_group),
        "nu_svc": Problem(zeros, *bounds, 0.4 * y, (y < 0).astype(np.uint8)),
        "epsilon_svr": Problem(target, -ones, ones, zeros, one_group, 0.3),
        "one_class": Problem(zeros, zeros, ones, 0.4 * ones, one_group),
    }[formulation]
    return ProblemBatch(problem, np.array([0, n]), np.arange(n))


def assert_feasible(problem, b, cost):
    slack = 1e-9 * cost
    assert np.all((cost * problem.lower - slack <= b) & (b <= cost * problem.upper + slack))
    for group in 0, 1:
        excess = (b - cost * problem.start)[problem.group == group].sum()
        assert abs(excess) <= 1e-9 * np.abs(b).sum()


def assert_optimal(kernel, X, problem, costs, path, tolerance=TOL):
    assert path.converged.all()
    support = np.flatnonzero(path.coef.any(axis=0))
    parts = np.array_split(support, len(support) // 200 + 1)
    sums = sum(path.coef[:, part] @ kernel_matrix(kernel, X[part], X) for part in parts)
    for step, cost in enumerate(costs):
        b = path.coef[step]
        G = problem.linear_term - sums[step]
        assert_feasible(problem, b, cost)
        gain = G - np.where(b >= 0, problem.epsilon, -problem.epsilon)
        loss = G + np.where(b <= 0, problem.epsilon, -problem.epsilon)
        for group in np.unique(problem.group):
            best_gain = gain[(problem.group == group) & (b < cost * (problem.upper - 1e-9))].max()
            least_loss = loss[(problem.group == group) & (b > cost * (problem.lower + 1e-9))].min()
            assert best_gain - least_loss <= 2 * tolerance
            multiplier = path.multipliers[step, 0, group]
            assert best_gain - 2 * tolerance <= multiplier <= least_loss + 2 * tolerance


@pytest.mark.parametrize(
    ("formulation", "name", "n_indicators", "costs"),
    [
        ("c_svc", "rbf", 0, [0.1, 1, 10, 100]),
        ("epsilon_svr", "matern", 12, [0.1, 1, 10]),
        ("nu_svc", "poly", 0, [0.01, 0.1]),
        ("c_svc", "linear", 12, [0.01, 1, 1000]),
    ],
)
def test_ten_thousand_rows_are_optimal_along_a_path_of_costs(
    formulation, name, n_indicators, costs
):
    X, target = make_data(10_000, n_indicators)
    kernel = make_kernel(name, X)
    batch = pose(formulation, target)
    path = solve_path(CpuOperator(kernel, X, Control()), batch, costs, TOL)
    assert_optimal(kernel, X, batch.problem, costs, path)


@pytest.mark.parametrize("formulation", FORMULATIONS)
@pytest.mark.parametrize(
    ("n", "name", "tolerance"),
    [(150, "rbf", TOL), (150, "poly", 1e-6), (2600, "laplace", TOL), (2600, "linear", TOL)],
)
def test_each_method_is_optimal(formulation, n, name, tolerance):
    X, target = make_data(n, 10)
    kernel = make_kernel(name, X)
    batch = pose(formulation, target)
    costs = [0.3, 30]
    path = solve_path(CpuOperator(kernel, X, Control()), batch, costs, tolerance)
    assert_optimal(kernel, X, batch.problem, costs, path, tolerance)


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_pools_within_pools_are_optimal(formulation, monkeypatch):
    monkeypatch.setattr(heuristics, "MIN_ROWS_FOR_POOL", 1000)
    monkeypatch.setattr(heuristics, "MAX_WORKING_SET", 250)
    monkeypatch.setattr(heuristics, "MAX_SHRUNKEN_BLOCK", 250)
    X, target = make_data(4400)
    kernel = make_kernel("rbf", X)
    batch = pose(formulation, target)
    path = solve_path(CpuOperator(kernel, X, Control()), batch, [0.1, 1], TOL)
    assert_optimal(kernel, X, batch.problem, [0.1, 1], path)


@pytest.mark.parametrize("formulation", ["c_svc", "nu_svc"])
@pytest.mark.parametrize(("name", "n_indicators"), [("rbf", 0), ("matern", 40), ("poly", 40)])
@pytest.mark.parametrize("n", [500, 1400])
def test_each_problem_of_a_batch_is_optimal(formulation, name, n_indicators, n, monkeypatch):
    """Rows are copied from one block, or computed one by one. The last problem is too large."""
    monkeypatch.setattr(heuristics, "MAX_LAZY_ROWS", 700)
    X, target = make_data(n, n_indicators)
    kernel = make_kernel(name, X)
    members = [np.random.default_rng(size).permutation(n)[:size] for size in (450, 64, 10, 800)]
    problems = [pose(formulation, target[rows]).problem for rows in members]
    arrays = zip(*(astuple(problem)[:5] for problem in problems), strict=True)
    edges = np.cumsum([0, *map(len, members)])
    batch = ProblemBatch(Problem(*map(np.concatenate, arrays)), edges, np.concatenate(members))
    costs = [0.3, 3, 300]
    path = solve_path(CpuOperator(kernel, X, Control()), batch, costs, TOL)
    for number, (rows, problem) in enumerate(zip(members, problems, strict=True)):
        own = replace(
            path,
            coef=path.coef[:, batch.variables(number)],
            multipliers=path.multipliers[:, number, None],
        )
        assert_optimal(kernel, X[rows], problem, costs, own)


@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr"])
def test_a_wide_linear_problem_takes_few_newton_steps(formulation):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2600, 210))
    batch = pose(formulation, X[:, :100].sum(axis=1) / 10 + rng.normal(size=len(X)) / 3)
    kernel = make_kernel("linear")
    path = solve_path(CpuOperator(kernel, X, Control()), batch, [1], TOL)
    assert_optimal(kernel, X, batch.problem, [1], path)
    assert path.iterations.sum() < 90


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_never_passes_for_optimal(value):
    problem = pose("one_class", np.zeros(100)).problem
    G = np.zeros(100)
    assert problem.kkt_violation(problem.start, G)[0] == 0
    G[37] = value
    assert problem.kkt_violation(problem.start, G)[0] > 1


@pytest.mark.parametrize("formulation", ["c_svc", "one_class"])
@pytest.mark.parametrize(("n", "name"), [(200, "rbf"), (2600, "rbf"), (2600, "linear")])
@pytest.mark.parametrize("deadline", [0, 1, 2, 5, 12, 30])
def test_a_deadline_at_any_moment_leaves_a_feasible_point_that_is_honestly_labelled(
    formulation, n, name, deadline, monkeypatch
):
    X, target = make_data(n)
    kernel = make_kernel(name, X)
    batch = pose(formulation, target)
    # The clock moves on whenever it is read.
    clock = count()
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    operator = CpuOperator(kernel, X, Control(jobs=1, deadline=deadline))
    path = solve_path(operator, batch, [1, 10], TOL)
    assert next(clock) < deadline + 40
    for b, cost in zip(path.coef, [1, 10], strict=True):
        assert_feasible(batch.problem, b, cost)
    assert np.isfinite(path.multipliers).all()
    if path.converged.all():
        assert deadline > 0
        assert_optimal(kernel, X, batch.problem, [1, 10], path)


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize("name", ["rbf", "laplace", "matern", "poly"])
@pytest.mark.parametrize("unit", [1e-130, 1e-20, 1e20, 1e130])
def test_the_unit_of_the_columns_does_not_matter_with_a_gamma_rule(n, name, unit):
    X, target = make_data(n)
    batch = pose("c_svc", target)
    for form in (np.asarray, csr_array) if n == 100 else (np.asarray,):
        scaled = form(X * unit)
        operator = CpuOperator(make_kernel(name, scaled), scaled, Control())
        path = solve_path(operator, batch, [1], TOL)
        assert_optimal(make_kernel(name, X), X, batch.problem, [1], path)


@pytest.mark.parametrize("name", ["rbf", "matern"])
@pytest.mark.parametrize("value", [1e6, 1e12, 1e20, -1e39, 1e139])
def test_one_huge_value_does_not_disturb_the_other_rows(name, value):
    X, target = make_data(2000)
    kernel = make_kernel(name, X)
    X[0, 3] = value
    batch = pose("c_svc", target)
    path = solve_path(CpuOperator(kernel, X, Control()), batch, [1], TOL)
    assert_optimal(kernel, X, batch.problem, [1], path)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("name", "gamma", "unit", "message"),
    [
        ("rbf", "scale", 1e300, "too large"),
        ("rbf", "sigest", 1e-300, "too small"),
        ("laplace", "scale", 1e-200, "too small"),
        ("laplace", 1e-200, 1e200, "too large"),
        ("bessel", 1.0, 1e200, "too large"),
        ("linear", None, 1e100, "overflows"),
        ("linear", None, 1e20, "cannot resolve"),
        ("poly", 1.0, 1e30, "overflows"),
    ],
)
def test_values_beyond_a_float_are_refused_by_column(name, gamma, unit, message, form):
    X, target = make_data(50)
    X[:, 2] *= 100
    X = form(X * unit)
    with pytest.raises(OutOfRange, match=f"feature 3: .*{message}") as caught:
        operator = CpuOperator(make_kernel(name, X, gamma=gamma), X, Control())
        solve_path(operator, pose("c_svc", target), [1], TOL)
    assert str(caught.value.named(list("abcdef"))).startswith("column c: ")
