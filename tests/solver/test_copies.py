"""Copies of a row are solved as one variable, and give the model of the unmerged problem."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import svm as sklearn_svm

import svmcli
from svmcli.kernels.vectors import first_copies
from svmcli.solver.copies import Copies


@given(arrays(float, (12, 2), elements=st.sampled_from([0.0, 1.0, 1 + 2e-16, 1e308, -1e308, 1e20])))
def test_only_equal_rows_share_a_number(X):
    assert (X[first_copies(X)] == X).all()


def test_copies_get_the_number_of_the_first():
    X = np.array([[1.0, 2], [2, 1], [1, 2], [0, 0], [2, 1]])
    assert first_copies(X).tolist() == [0, 1, 0, 3, 1]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SVC", {"C": 3}),
        ("SVC", {"C": 0.3, "kernel": "linear", "class_weight": {0: 2}}),
        ("NuSVC", {"nu": 0.75}),
        ("SVR", {"C": 2, "epsilon": 0.2}),
        ("NuSVR", {"nu": 0.4}),
        ("OneClassSVM", {"nu": 0.3}),
    ],
    ids=str,
)
def test_the_model_is_that_of_libsvm(kind, settings, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(1500, 3)).astype(float)
    signal = np.sin(X[:, 0]) + X[:, 1] / 2 + rng.normal(size=1500)
    y = np.round(signal) if kind.endswith("SVR") else (signal > 1.2).astype(int)
    weights = rng.choice([1.0, 0.3], 1500)
    merged = []
    merge = Copies.merged
    monkeypatch.setattr(Copies, "merged", lambda self: merged.append(self) or merge(self))
    ours, theirs = (
        getattr(module, kind)(gamma=0.5, tol=1e-7, **settings).fit(X, y, weights)
        for module in (svmcli, sklearn_svm)
    )
    assert len(merged) == 1
    method = "predict" if kind.endswith("SVR") else "decision_function"
    assert getattr(ours, method)(X) == pytest.approx(getattr(theirs, method)(X), abs=1e-3)
    assert ours.dual_coef_.sum() == pytest.approx(theirs.dual_coef_.sum(), abs=1e-8)
    assert np.abs(ours.dual_coef_).max() == pytest.approx(np.abs(theirs.dual_coef_).max(), rel=1e-4)
    assert len(ours.support_) <= 1.05 * len(theirs.support_)
