"""Every answer is checked against the optimality conditions, in plain float64 numpy."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from svmcli.kernels import make_kernel
from svmcli.runtime.control import Control
from svmcli.solver.coordinate_descent import CoordinateDescent
from svmcli.svm import SVMParams
from svmcli.svm.fitted import decision_functions
from svmcli.svm.training import fit_svm, fit_svms
from tests.kernels.test_operator import kernel_matrix

FORMULATIONS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
TOL = 1e-3


def train(X, y, params, weights=None, control=None):
    return fit_svm(X, y, weights, params, control, keep_vectors=True)


def decide_on_paths(X, y, candidates, X_new, weights=None):
    """Return each candidate's decision values, from fits that share kernels and warm starts."""
    svms = fit_svms(X, y, weights, candidates)
    assert all(svm.converged for svm in svms)
    return decision_functions(svms, X_new)


def make_case(seed, n, formulation, kernel, cost, gamma, weighted=False, awkward=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, rng.integers(1, 12)))
    y = np.sin(2 * X[:, 0]) + X[:, -1] + rng.normal(size=n) * rng.choice([0.05, 0.5])
    if awkward:
        X[rng.integers(n, size=2)] *= 30
        X[: n // 4] = X[n // 4 : 2 * (n // 4)]
    weights = rng.uniform(0.3, 3, n) if weighted else np.ones(n)
    task = {"SVC": "classification", "SVR": "regression", "SVM": "novelty"}[formulation[-3:]]
    if task == "classification":
        y = (y > np.quantile(y, 0.6)).astype(int)
    nu = None if formulation in ("SVC", "SVR") else rng.uniform(0.1, 0.3)
    kernel = make_kernel(kernel, **({} if kernel == "linear" else {"gamma": gamma}))
    return X, y, weights, SVMParams(task, kernel, cost, epsilon=0.1, nu=nu)


def full_coef(n, support, coef):
    b = np.zeros(n)
    b[support] = coef
    return b


def worst_violation(svm, K, y, weights):
    """Return the largest gap between a variable that can rise and one that can fall."""
    params = svm.params
    b = full_coef(len(K), svm.support, svm.coef[0])
    t = y
    epsilon = 0.0
    groups = [np.ones(len(b), bool)]
    unit = 1.0
    if params.task == "classification":
        t = 1 - 2.0 * y
        if params.nu:
            unit = np.abs(b).sum() / (params.nu * weights.sum())
            groups = [y == 0, y == 1]
        bound = t * weights * (unit if params.nu else params.cost)
        lower = np.minimum(bound, 0)
        upper = np.maximum(bound, 0)
    elif params.task == "novelty":
        t = 0
        lower = 0 * weights
        upper = weights
    else:
        lower = -params.cost * weights
        upper = params.cost * weights
        epsilon = params.epsilon
    slack = 1e-9 * (upper - lower)
    assert np.all((lower - slack <= b) & (b <= upper + slack))
    total = params.nu * weights.sum() if params.task == "novelty" else 0
    assert abs(b.sum() - total) <= 1e-8 * np.abs(b).sum()
    G = t - K @ b
    rises = b < upper - slack
    falls = b > lower + slack
    if params.task == "regression" and params.nu:
        assert np.abs(b).sum() <= params.nu * upper.sum() * (1 + 1e-8)
        pairs = [(G[rises], G[b > 0]), (G[b < 0], G[falls])]
    else:
        gain = G - np.where(b >= 0, epsilon, -epsilon)
        loss = G + np.where(b <= 0, epsilon, -epsilon)
        pairs = [(gain[rises & group], loss[falls & group]) for group in groups]
    return max(up.max(initial=-np.inf) - down.min(initial=np.inf) for up, down in pairs) / unit


def objective(params, b, K, y, weights):
    """Return the objective in the problem's own units, before nu-classification is rescaled."""
    if params.task == "classification" and params.nu:
        b = b * params.nu * weights.sum() / np.abs(b).sum()
    value = b @ K @ b / 2
    if params.task == "regression":
        return value - b @ y + (0 if params.nu else params.epsilon * np.abs(b).sum())
    return value - (np.abs(b).sum() if params.task == "classification" and not params.nu else 0)


def libsvm_coef(formulation, params, K, y, weights):
    model = getattr(sklearn.svm, formulation)(kernel="precomputed", max_iter=50_000)
    given = {"C": params.cost, "nu": params.nu, "epsilon": params.epsilon}
    model.set_params(**{key: value for key, value in given.items() if key in model.get_params()})
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(K, y, weights)
        except ValueError:
            return None
    return full_coef(len(K), model.support_, model.dual_coef_[0])


def check(formulation, X, y, weights, params, given=np.asarray):
    svm = train(given(X), y, params, weights)
    K = kernel_matrix(params.kernel, X, X)
    b = full_coef(len(X), svm.support, svm.coef[0])
    size = np.sqrt(np.abs(np.diag(K)))
    scale = params.cost if formulation in ("SVC", "SVR", "NuSVR") else 1
    if not svm.converged:
        assert 1e-16 * size.max() * np.linalg.norm(scale * weights * size) > TOL / 1000
        return
    assert worst_violation(svm, K, y, weights) <= 2 * TOL
    expected = K @ b + svm.intercept
    np.testing.assert_allclose(
        svm.decision_function(X)[:, 0], expected, atol=1e-12 * (abs(K) @ abs(b)).max() + 1e-9
    )
    if params.kernel.name != "sigmoid" and len(X) < 2000:
        theirs = libsvm_coef(formulation, params, K, y, weights)
        if theirs is not None:
            ours, theirs = (objective(params, coef, K, y, weights) for coef in (b, theirs))
            # Any solution within the tolerance is within about tol x |b| of the optimum.
            room = TOL * min(np.abs(b).sum(), scale * weights.sum())
            assert ours <= theirs + 1e-5 * abs(theirs) + room * (1 if params.nu else 0.1)


CASES = {
    "seed": st.integers(0, 10**6),
    "formulation": st.sampled_from(FORMULATIONS),
    "kernel": st.sampled_from(["rbf", "linear", "poly", "laplace", "matern", "sigmoid"]),
    "cost": st.integers(-3, 5).map(lambda power: 10.0**power),
    "gamma": st.integers(-5, 2).map(lambda power: 10.0**power),
    "weighted": st.booleans(),
    "awkward": st.booleans(),
}


@settings(max_examples=150)
@given(n=st.integers(12, 200), **CASES)
def test_small_problems_are_solved_exactly(**case):
    check(case["formulation"], *make_case(**case))


@settings(max_examples=20)
@given(n=st.integers(2600, 3200), **{**CASES, "cost": st.sampled_from([0.01, 1, 100]),
                                     "gamma": st.sampled_from([1e-3, 0.1, 1])})  # fmt: skip
def test_problems_of_many_blocks_are_solved_exactly(**case):
    if case["kernel"] == "poly":
        case["gamma"] = min(case["gamma"], 0.1)
    check(case["formulation"], *make_case(**case))


@pytest.mark.parametrize("n", [400, 3000])
def test_large_cost_with_small_gamma_duplicates_and_a_rare_class(n):
    X, y, weights, params = make_case(1, n, "SVC", "rbf", 1e5, 1e-3, awkward=True)
    y = (np.arange(n) % 100 == 0).astype(int)
    X[y == 1] += 1
    svm = train(X, y, params)
    assert svm.converged
    check("SVC", X, y, weights, params)


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("cost", [0.01, 1, 1e3])
def test_linear_problems_converge_on_unscaled_columns(n, cost):
    X, y, weights, params = make_case(5, n, "SVC", "linear", cost, None)
    X = X * np.geomspace(1e-2, 1e3, X.shape[1]) + 2000
    svm = train(X, y, params)
    assert svm.converged
    centred = X - X.mean(axis=0)
    assert worst_violation(svm, centred @ centred.T, y, weights) <= 2 * TOL
    assert np.mean((svm.decision_function(X)[:, 0] < 0) == y) > 0.7


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("columns", [5, 200, 4000])
def test_results_depend_on_neither_threads_nor_memory(kernel, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2700, columns)) * (rng.random((2700, columns)) < 30 / columns)
    y = (X[:, : columns // 2].sum(axis=1) + rng.normal(size=len(X)) > 0).astype(int)
    X = csr_array(X) if columns > 1000 else X
    params = SVMParams("classification", make_kernel(kernel, X))
    first, *others = (
        train(X, y, params, control=Control(jobs, memory))
        for jobs, memory in [(1, 10**9), (3, 4 * 10**6), (2, 1000)]
    )
    assert first.converged
    for other in others:
        np.testing.assert_array_equal(first.coef, other.coef)
        np.testing.assert_array_equal(
            first.decision_function(X), other.decision_function(X, Control(3))
        )


@pytest.mark.parametrize("n", [150, 2700])
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_warm_starts_reach_the_same_answers(formulation, n):
    X, y, weights, base = make_case(3, n, formulation, "rbf", 1, 1, weighted=True)
    X = X + 1
    kernels = [make_kernel("rbf", gamma=0.1), make_kernel("rbf", gamma=0.5), make_kernel("linear")]
    candidates = [
        SVMParams(base.task, kernel, cost, nu=base.nu and 0.6, tol=1e-4)
        for cost in (10, 0.1, 1)
        for kernel in kernels
    ]
    decisions = decide_on_paths(X, y, candidates, X[:50], weights)
    for params, decision in zip(candidates, decisions, strict=True):
        alone = train(X, y, params, weights).decision_function(X[:50])
        np.testing.assert_allclose(decision, alone, atol=0.02, rtol=1e-3)


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_a_long_linear_problem_is_solved_exactly(formulation):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 40)) + (formulation == "OneClassSVM")
    y = X[:, 0] + X[:, 1] ** 2 / 3 + rng.normal(size=len(X)) / 2
    params = make_case(0, 20, formulation, "linear", 10.0, None)[3]
    params = replace(params, nu=params.nu and 0.6)
    y = (y > 0).astype(int) if params.task == "classification" else y
    svm = train(X, y, params)

    class Product:
        def __len__(self):
            return len(X)

        def __matmul__(self, b):
            return X @ (b @ X)

    assert svm.converged
    assert worst_violation(svm, Product(), y, np.ones(len(X))) <= 2 * TOL


@pytest.mark.parametrize("nu", [None, 0.1])
@pytest.mark.parametrize("sizes", [[3, 40, 2, 25] * 6, [300] * 4, [700, 20, 30]])
def test_many_classes_equal_libsvm_however_they_are_batched(sizes, nu):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(sizes), 4))[y] + rng.normal(size=(len(y), 4))
    nu = nu and 2 * min(sizes) / (min(sizes) + max(sizes)) * 0.9
    params = SVMParams("classification", make_kernel("rbf", gamma=0.3), 3000.0, nu=nu, tol=1e-5)
    peer = sklearn.svm.NuSVC(nu=nu) if nu else sklearn.svm.SVC(C=3000)
    peer.set_params(gamma=0.3, tol=1e-6, decision_function_shape="ovo").fit(X, y)
    expected = peer.decision_function(X[:200])
    np.testing.assert_allclose(
        train(X, y, params).decision_function(X[:200]), expected, atol=0.02, rtol=0.01
    )


def words(X, width, seed):
    """Return rows of a few words each, whose first columns say something about the target."""
    rng = np.random.default_rng(seed)
    counts = (rng.random((len(X), width)) < 3 / np.arange(3, width + 3)).astype(float)
    counts[:, : X.shape[1]] = np.maximum(X - 0.5, 0)
    counts[:3] = 0
    return counts


@settings(max_examples=25)
@given(width=st.sampled_from([250, 1500]), **{**CASES, "kernel": st.just("linear")})
def test_sparse_linear_problems_are_solved_exactly(width, **case):
    X, y, weights, params = make_case(n=1100, **{**case, "cost": min(case["cost"], 100)})
    check(case["formulation"], words(X, width, case["seed"]), y, weights, params, csr_array)


def test_an_ill_conditioned_problem_leaves_its_working_sets_for_one_block():
    X, y, weights, params = make_case(187054, 1463, "SVR", "linear", 100.0, None, True, True)
    svm = train(csr_array(words(X, 1500, 187054)), y, params, weights)
    # Working sets alone take several million steps.
    assert svm.converged
    assert svm.iterations.sum() < 2_000_000


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_coordinate_descent_alone_solves_a_path_of_costs_on_text(formulation, monkeypatch):
    X, y, _, params = make_case(1, 1500, formulation, "linear", 1.0, None)
    X = words(X, 3000, 0)
    solve = CoordinateDescent.solve
    solved = []
    monkeypatch.setattr(
        CoordinateDescent, "solve", lambda *a: solved.append(solve(*a)) or solved[-1]
    )
    # With a small nu the two classes leave almost no margin, and it hands over.
    nu = 0.6 if formulation == "NuSVC" else params.nu
    candidates = [replace(params, cost=cost, nu=nu, tol=1e-5) for cost in (0.001, 0.03, 0.3)]
    decisions = decide_on_paths(csr_array(X), y, candidates, csr_array(X[:200]))
    assert len(solved) == 3
    assert all(each.converged for each in solved)
    for each, decision in zip(candidates, decisions, strict=True):
        dense = train(X, y, each).decision_function(X[:200])
        np.testing.assert_allclose(decision, dense, atol=2e-3)
