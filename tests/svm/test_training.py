import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import make_kernel
from svmcli.svm import SVMParams, estimate, vote
from svmcli.svm.training import decide_many, train

RBF = make_kernel("rbf", gamma=0.5)


def rings(n, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    radius = np.linalg.norm(X, axis=1) + rng.normal(size=n) / 10
    if not classes:
        return X, np.sin(2 * radius)
    return X, np.searchsorted(np.quantile(radius, np.arange(1, classes) / classes), radius)


@pytest.mark.parametrize("nu", [None, 0.4])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_an_approximate_machine_is_the_exact_svm_of_its_landmarks_kernel(classes, nu):
    X, y = rings(500, classes)
    spec = SVMParams(
        "classification" if classes else "regression", RBF, 5.0, nu=nu, rank=30, tol=1e-5
    )
    machine = train(X, y, spec)
    cross = rbf_kernel(X, machine.vectors, gamma=0.5)
    K = cross @ np.linalg.solve(rbf_kernel(machine.vectors, gamma=0.5), cross.T)
    kind = ("Nu" if nu else "") + ("SVC" if classes else "SVR")
    peer = getattr(svm, kind)(kernel="precomputed", tol=1e-6)
    given = {"C": 5.0, "nu": nu, "decision_function_shape": "ovo"}
    peer.set_params(**{k: v for k, v in given.items() if k in peer.get_params()}).fit(K, y)
    expected = peer.decision_function(K) if classes else peer.predict(K)
    expected = expected.reshape(len(X), -1) * (-1 if classes == 2 else 1)
    assert machine.converged and len(machine.support) == 30
    np.testing.assert_allclose(machine.decision(X), expected, atol=5e-3)


def test_an_approximate_search_equals_single_fits_on_many_rows():
    X, y = rings(30_000)
    specs = [SVMParams("classification", RBF, cost, rank=80) for cost in (0.1, 1, 10)]
    outcomes = decide_many(X, y, specs, X[:500], control=Control(jobs=1))
    for spec, outcome in zip(specs[::2], outcomes[::2], strict=True):
        assert outcome.converged
        np.testing.assert_allclose(outcome.decision, train(X, y, spec).decision(X[:500]), atol=0.02)
    assert np.mean(vote(outcomes[-1].decision, 2) == y[:500]) > 0.93


def test_a_rank_that_the_memory_cannot_hold_is_refused():
    X, y = rings(3000)
    with pytest.raises(SvmError, match=r"rank 2,000 needs about 0\.51 GB.*--approximate 883"):
        train(X, y, SVMParams("classification", RBF, rank=2000), control=Control(memory=10**8))


def test_training_that_the_memory_cannot_hold_is_refused():
    X, y = rings(600_000)
    with pytest.raises(SvmError, match=r"600,000 rows needs about 0\.\d+ GB"):
        train(X, y, SVMParams("classification", RBF), control=Control(memory=10**8))


@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize("kernel", [RBF, make_kernel("linear")])
@pytest.mark.parametrize("n", [200, 3000])
def test_a_fit_past_its_deadline_is_usable_and_says_that_it_did_not_converge(n, kernel, rank):
    X, y = rings(n)
    spec = SVMParams("classification", kernel, rank=rank)
    machine = train(X, y, spec, control=Control(deadline=time.monotonic() - 1))
    assert not machine.converged and np.isfinite(machine.decision(X)).all()


def test_a_class_without_weight_never_wins_and_changes_no_other_pair():
    X, y = rings(300, 3)
    spec = SVMParams("classification", RBF, tol=1e-6)
    machine = train(X, y, spec, (y != 1).astype(float))
    kept = y != 1
    alone = train(X[kept], y[kept] // 2, spec)
    np.testing.assert_allclose(machine.decision(X)[:, 1:2], alone.decision(X), atol=1e-4)
    np.testing.assert_array_equal(machine.support, np.flatnonzero(kept)[alone.support])
    assert 1 not in vote(machine.decision(X), 3)


def test_only_the_overflowing_spec_of_a_search_fails():
    X, y = rings(50)
    sound = SVMParams("classification", make_kernel("poly", gamma=1.0))
    huge = replace(sound, kernel=make_kernel("poly", gamma=100.0, degree=60))
    failed, fine = decide_many(X * 10, y, [huge, sound], X)
    assert "overflows" in failed.error and failed.decision is None and fine.error is None


def test_only_a_large_kernel_fit_gets_an_estimate():
    X, y = rings(200_000)
    spec = SVMParams("classification", RBF)
    assert estimate.seconds_to_train(X[:5000], y[:5000], spec) is None
    assert estimate.seconds_to_train(X, y, replace(spec, rank=0)) is None
    assert estimate.seconds_to_train(X, y, spec) > 0


def test_the_estimate_grows_with_the_cost(monkeypatch):
    monkeypatch.setattr(estimate, "seconds_a_value", lambda *_: 1e-9)
    monkeypatch.setattr(estimate, "_SECONDS_FOR_SAMPLES", 1000)
    X = np.random.default_rng(0).normal(size=(200_000, 6))
    y = (X[:, 0] + np.random.default_rng(1).normal(size=len(X)) > 0).astype(int)
    low, high = (
        estimate.seconds_to_train(X, y, SVMParams("classification", RBF, c)) for c in (1, 100)
    )
    assert high > 4 * low


@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize("classes", [2, 3])
def test_quick_signs_are_those_of_the_decision_even_on_the_boundary(classes, shift):
    X, y = rings(3000, classes)
    X = np.pad(X, ((0, 0), (0, 30))) + shift
    machine = train(X, y, SVMParams("classification", RBF, 1000.0))
    inside = X[y == 0][:500]
    outside = X[y == 1][:500]
    for _ in range(25):
        middle = (inside + outside) / 2
        first = machine.decision(middle)[:, :1] > 0
        inside = np.where(first, middle, inside)
        outside = np.where(first, outside, middle)
    rows = np.concatenate([inside, outside, *[X] * 8])
    quick = machine.signs(rows, Control())
    exact = machine.decision(rows)
    assert (quick != exact).any()
    np.testing.assert_array_equal(np.sign(quick), np.sign(exact))


@pytest.mark.parametrize(("cost", "single"), [(1.0, True), (1e5, False)])
def test_rough_decisions_use_float32_only_where_it_is_within_the_tolerance(cost, single):
    X, y = rings(3000, 3)
    X = np.pad(X, ((0, 0), (0, 30)))
    machine = train(X, y, SVMParams("classification", RBF, cost))
    rows = np.concatenate([X, X[:5] + 1e30])
    error = np.abs(machine.decision(rows, Control(rough=True)) - machine.decision(rows)).max()
    assert (0 < error < 1e-3) if single else error == 0


@pytest.mark.parametrize("nu", [None, 0.3])
@pytest.mark.parametrize("rows", [300, 3000])
def test_unbeaten_rows_are_predicted_right_and_are_most_of_those(rows, nu):
    X, y = rings(rows, 4)
    machine = train(X, y, SVMParams("classification", RBF, 10.0, nu=nu))
    right = vote(machine.decision(X), 4) == y
    assert right[machine.unbeaten].all() and machine.unbeaten.sum() > 0.9 * right.sum()
