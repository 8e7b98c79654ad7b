import time
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

import svmcli
from svmcli.errors import SvmError
from svmcli.kernels import make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.runtime.control import Control
from svmcli.svm import (
    FittedSVM,
    SVMParams,
    class_scores,
    decision_functions,
    heuristics,
    vote,
)
from svmcli.svm.training import fit_svm, fit_svms

RBF = make_kernel("rbf", gamma=0.5)
LINEAR = make_kernel("linear")


def rings(n, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    radius = np.linalg.norm(X, axis=1) + rng.normal(size=n) / 10
    if not classes:
        return X, np.sin(2 * radius)
    return X, np.searchsorted(np.quantile(radius, np.arange(1, classes) / classes), radius)


@pytest.mark.parametrize("nu", [None, 0.4])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_an_approximate_svm_is_the_exact_svm_of_its_landmarks_kernel(classes, nu):
    X, y = rings(500, classes)
    params = SVMParams(
        "classification" if classes else "regression", RBF, 5.0, nu=nu, rank=30, tol=1e-5
    )
    fitted = fit_svm(X, y, None, params)
    cross = rbf_kernel(X, fitted.vectors, gamma=0.5)
    K = cross @ np.linalg.solve(rbf_kernel(fitted.vectors, gamma=0.5), cross.T)
    kind = ("Nu" if nu else "") + ("SVC" if classes else "SVR")
    peer = getattr(svm, kind)(kernel="precomputed", tol=1e-6)
    given = {"C": 5.0, "nu": nu, "decision_function_shape": "ovo"}
    peer.set_params(**{k: v for k, v in given.items() if k in peer.get_params()}).fit(K, y)
    expected = peer.decision_function(K) if classes else peer.predict(K)
    expected = expected.reshape(len(X), -1) * (-1 if classes == 2 else 1)
    assert fitted.converged
    assert len(fitted.support) == 30
    np.testing.assert_allclose(fitted.decision_function(X), expected, atol=5e-3)


def test_an_approximate_search_equals_single_fits_on_many_rows():
    X, y = rings(30_000)
    path = [SVMParams("classification", RBF, cost, rank=80) for cost in (0.1, 1, 10)]
    svms = fit_svms(X, y, None, path, Control(jobs=1))
    decisions = decision_functions(svms, X[:500])
    assert all(each.converged for each in svms)
    for params, decision in zip(path[::2], decisions[::2], strict=True):
        alone = fit_svm(X, y, None, params)
        np.testing.assert_allclose(decision, alone.decision_function(X[:500]), atol=0.02)
    assert np.mean(vote(decisions[-1], 2) == y[:500]) > 0.93


def test_a_rank_that_the_memory_cannot_hold_is_refused():
    X, y = rings(3000)
    with pytest.raises(SvmError, match=r"rank 2,000 needs about 0\.51 GB.*--approximate 883"):
        fit_svm(
            X, y, None, SVMParams("classification", RBF, rank=2000), control=Control(memory=10**8)
        )


def test_training_that_the_memory_cannot_hold_is_refused():
    X, y = rings(600_000)
    with pytest.raises(SvmError, match=r"600,000 rows needs about 0\.\d+ GB"):
        fit_svm(X, y, None, SVMParams("classification", RBF), control=Control(memory=10**8))


@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize("kernel", [RBF, LINEAR])
@pytest.mark.parametrize("n", [200, 3000])
def test_a_fit_past_its_deadline_is_usable_and_says_that_it_did_not_converge(n, kernel, rank):
    X, y = rings(n)
    params = SVMParams("classification", kernel, rank=rank)
    fitted = fit_svm(X, y, None, params, control=Control(deadline=time.monotonic() - 1))
    assert not fitted.converged
    assert np.isfinite(fitted.decision_function(X)).all()


def test_a_class_without_weight_never_wins_and_changes_no_other_pair():
    X, y = rings(300, 3)
    params = SVMParams("classification", RBF, tol=1e-6)
    fitted = fit_svm(X, y, (y != 1).astype(float), params)
    kept = y != 1
    alone = fit_svm(X[kept], y[kept] // 2, None, params)
    np.testing.assert_allclose(
        fitted.decision_function(X)[:, 1:2], alone.decision_function(X), atol=1e-4
    )
    np.testing.assert_array_equal(fitted.support, np.flatnonzero(kept)[alone.support])
    assert 1 not in vote(fitted.decision_function(X), 3)


def test_only_the_overflowing_candidate_of_a_search_fails():
    X, y = rings(50)
    sound = SVMParams("classification", make_kernel("poly", gamma=1.0))
    huge = replace(sound, kernel=make_kernel("poly", gamma=100.0, degree=60))
    failed, fine = fit_svms(X * 10, y, None, [huge, sound])
    assert isinstance(failed, SvmError)
    assert "overflows" in str(failed)
    assert isinstance(fine, FittedSVM)


@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_quick_vote_is_the_exact_one_even_on_the_boundary(classes, shift):
    X, y = rings(3000, classes)
    X = np.pad(X, ((0, 0), (0, 30))) + shift
    fitted = fit_svm(X, y, None, SVMParams("classification", RBF, 1000.0))
    inside = X[y == 0][:500]
    outside = X[y == 1][:500]
    for _ in range(25):
        middle = (inside + outside) / 2
        first = fitted.decision_function(middle)[:, :1] > 0
        inside = np.where(first, middle, inside)
        outside = np.where(first, outside, middle)
    rows = np.concatenate([inside, outside, *[X] * 8])
    quick = fitted.decision_function(rows, precision="sign")
    exact = fitted.decision_function(rows)
    assert (quick != exact).any()
    np.testing.assert_array_equal(vote(quick, classes), vote(exact, classes))


def wide_rows(kind):
    rng = np.random.default_rng(0)
    if kind == "copies":  # Without dithering, equal numbers would all round the same way.
        return np.repeat(rng.integers(4, size=(1200, 6)), 50, axis=1).astype(float)
    X = rng.normal(size=(1200, 41))
    X[0] *= 30 if kind == "outlier" else 1
    return X + 1e6 * (kind == "far")


@pytest.mark.parametrize("cost", [0.01, 10.0])
@pytest.mark.parametrize("name", ["rbf", "matern", "laplace"])
@pytest.mark.parametrize("kind", ["plain", "copies", "outlier", "far"])
def test_decisions_in_16_bits_are_within_their_bound_or_unknown(kind, name, cost):
    X = wide_rows(kind)
    score = X.sum(axis=1) + X.sum(axis=1).std() * np.random.default_rng(1).normal(size=len(X)) / 2
    y = np.searchsorted(np.quantile(score, [0.3, 0.7]), score)
    params = SVMParams("classification", make_kernel(name, X), cost)
    fitted = fit_svm(X[::2], y[::2], None, params)
    rows = np.concatenate([X, X[:1] + 1e3, X[:1] - 1e300])
    operator = fitted._operator
    quick = operator.expand(rows, fitted._terms, 3, Control(), np.int16) + fitted.intercept
    known = ~np.isnan(quick[:, 0])
    assert known[:-2].mean() > 0.98
    assert not known[-2:].any()
    error = np.abs(quick[known] - fitted.decision_function(rows[known])).max()
    assert 0 < error < operator.expansion_error(fitted._terms, np.int16) < 1


@pytest.mark.parametrize("classes", [2, 4])
def test_labels_from_16_bits_are_exact_in_the_estimator_and_the_command(classes, monkeypatch):
    X = wide_rows("plain")
    y = np.searchsorted(np.quantile(X[:, 0], np.arange(1, classes) / classes), X[:, 0])
    rng = np.random.default_rng(1)
    rows = np.concatenate([rng.normal(size=(9000, 41)), 1e4 * X[:3]])
    rows[:, 0] /= 300  # so that many lie near a boundary
    precisions = []
    expand = CpuOperator.expand

    def recording(operator, X, terms, n_outputs, control, dtype=np.float64):
        precisions.append(dtype)
        return expand(operator, X, terms, n_outputs, control, dtype)

    monkeypatch.setattr(CpuOperator, "expand", recording)
    estimator = svmcli.SVC(break_ties=True).fit(X, y)
    exact = vote(estimator.svm_.decision_function(rows), classes)
    np.testing.assert_array_equal(estimator.predict(rows), exact)
    assert np.int16 in precisions
    model = svmcli.fit(pd.DataFrame(X).add_prefix("x").assign(y=y))
    frame = pd.DataFrame(rows).add_prefix("x")
    precisions.clear()
    expected = model.predict(frame, decision=True)["prediction"]
    assert np.int16 not in precisions
    assert model.predict(frame)["prediction"].equals(expected)
    assert np.int16 in precisions


@pytest.mark.parametrize("name", ["laplace", "rbf"])
def test_a_low_rank_squared_loss_is_ridge_regression_on_its_features(name):
    X, y = rings(1500, 0)
    kernel = make_kernel(name, gamma=0.5)
    fitted = fit_svm(X, y, None, SVMParams("regression", kernel, 5.0, rank=220, loss="squared"))
    power = 2 if name == "rbf" else 1
    among = np.exp(-0.5 * cdist(fitted.vectors, fitted.vectors) ** power)
    R = np.linalg.cholesky(among).T
    features = np.linalg.solve(R.T, np.exp(-0.5 * cdist(fitted.vectors, X) ** power)).T
    expected = Ridge(alpha=1 / 5).fit(features, y).predict(features)
    assert fitted.converged
    assert len(np.unique(fitted.vectors, axis=0)) == 220
    np.testing.assert_allclose(fitted.decision_function(X)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(("cost", "single"), [(1.0, True), (1e5, False)])
def test_float32_is_used_only_where_it_is_within_the_tolerance(cost, single):
    X, y = rings(3000, 3)
    X = np.pad(X, ((0, 0), (0, 30)))
    fitted = fit_svm(X, y, None, SVMParams("classification", RBF, cost))
    rows = np.concatenate([X, X[:5] + 1e30])
    error = np.abs(
        fitted.decision_function(rows, precision="float32") - fitted.decision_function(rows)
    ).max()
    assert (0 < error < 1e-3) if single else error == 0


@pytest.mark.parametrize("nu", [None, 0.3])
@pytest.mark.parametrize("rows", [300, 3000])
def test_unbeaten_rows_are_predicted_right_and_are_most_of_those(rows, nu):
    X, y = rings(rows, 4)
    fitted = fit_svm(X, y, None, SVMParams("classification", RBF, 10.0, nu=nu))
    right = vote(fitted.decision_function(X), 4) == y
    assert right[fitted.unbeaten].all()
    assert fitted.unbeaten.sum() > 0.9 * right.sum()


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_mixed_list_gives_each_candidate_the_svm_that_it_gets_alone(classes):
    X, y = rings(150, classes)
    task = "classification" if classes else "regression"
    variants = [{}, {"nu": 0.3}, {"loss": "squared"}, {"rank": 20}]
    if classes:
        variants.append({"class_weight": (2.0, 1.0, 0.0, 1.0)[:classes]})
    candidates = [
        SVMParams(task, kernel, cost, tol=1e-7, **variant)
        for cost in (10.0, 0.5)
        for variant in variants
        for kernel in (RBF, make_kernel("rbf", gamma=0.1), LINEAR)
        if not (kernel is LINEAR and "nu" in variant)
    ]
    svms = fit_svms(X, y, None, candidates)
    decisions = decision_functions(svms, X)
    for params, shared, decision in zip(candidates, svms, decisions, strict=True):
        alone = fit_svm(X, y, None, params)
        if params.kernel is not LINEAR:  # whose optimum is not unique on rings
            np.testing.assert_allclose(decision, alone.decision_function(X), atol=1e-4)
            np.testing.assert_array_equal(shared.compact().support, alone.support)
        np.testing.assert_allclose(shared.objective, alone.objective, rtol=1e-6)
        np.testing.assert_allclose(decision, shared.compact().decision_function(X), atol=1e-9)


def test_a_class_weight_of_zero_leaves_its_rows_out_in_a_list_too():
    X, y = rings(300, 3)
    params = SVMParams("classification", RBF, class_weight=(1.0, 0.0, 1.0))
    dropped, kept = fit_svms(X, y, None, [params, replace(params, class_weight=None)])
    without = fit_svm(X, y, (y != 1).astype(float), replace(params, class_weight=None))
    np.testing.assert_allclose(dropped.decision_function(X), without.decision_function(X))
    assert 1 in vote(kept.decision_function(X), 3)


def blobs(classes, rows_per_class):
    rng = np.random.default_rng(0)
    y = np.arange(classes * rows_per_class) % classes
    return rng.normal(size=(len(y), 3)) + 3 * rng.normal(size=(classes, 3))[y], y


def test_many_classes_are_scored_without_holding_rows_times_pairs(monkeypatch):
    monkeypatch.setattr(heuristics, "MAX_BLOCK_VALUES", 2**15)
    X, y = blobs(60, 25)
    fitted = fit_svm(X, y, None, SVMParams("classification", RBF))
    control = Control(jobs=1)
    decision = fitted.decision_function(X, control, precision="float64")
    tracemalloc.start()
    scores = fitted.decision_function(X, control, partial(class_scores, n_classes=60), "float64")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(scores, class_scores(decision, 60), atol=1e-12)
    assert peak < decision.nbytes / 4


def test_no_class_pair_is_begun_after_the_deadline():
    X, y = blobs(100, 10)
    late = Control(deadline=time.monotonic() - 1)
    fitted = fit_svm(X, y, None, SVMParams("classification", RBF), late)
    assert not fitted.converged
    assert not len(fitted.support)
    assert np.isfinite(fitted.decision_function(X[:5])).all()


@pytest.mark.parametrize("kind", ["dense", "approximate", "sparse"])
def test_a_linear_svm_saves_its_weights_and_no_rows(kind):
    X, y = blobs(6, 20)
    if kind == "sparse":
        X = random_array((len(y), 50_000), density=1e-3, format="csr", rng=0)
    params = SVMParams("classification", LINEAR, rank=10 if kind == "approximate" else None)
    with_rows = fit_svm(X, y, None, params, keep_vectors=True)
    state = with_rows.compact().state()
    assert state["vectors"] is None
    assert state["linear_weights"].shape == (15, X.shape[1])
    assert isinstance(state["linear_weights"], np.ndarray) == (kind != "sparse")
    loaded = FittedSVM.from_state(state)
    np.testing.assert_array_equal(loaded.decision_function(X), with_rows.decision_function(X))
    with pytest.raises(ValueError, match="do not match"):
        FittedSVM.from_state(state | {"linear_weights": state["linear_weights"][:3]})
