import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils import estimator_checks

import svmcli
from svmcli.svm import heuristics

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def expected_failures(estimator):
    """Checks that scikit-learn's own classes fail too, with the defaults that ours share."""
    reason = "gamma='scale' ignores weights, and tol is 1e-3"
    failing = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    if isinstance(estimator, svmcli.NuSVC):
        failing["check_class_weight_classifiers"] = "such weights make nu infeasible"
    return failing


@estimator_checks.parametrize_with_checks(
    [getattr(svmcli, name)() for name in NAMES], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR"])
def test_weight_equivalence_checks_pass_with_a_fixed_gamma_and_a_tight_tol(name, storage):
    feasible = {"nu": 0.2} if name == "NuSVC" else {}
    check = getattr(estimator_checks, f"check_sample_weight_equivalence_on_{storage}_data")
    check(name, getattr(svmcli, name)(gamma=0.5, tol=1e-10, **feasible))


def test_a_weight_equals_repeated_rows_in_novelty_detection():
    """scikit-learn's check also compares the labels of rows exactly on the boundary."""
    X, _ = data_for("OneClassSVM")
    copies = np.random.default_rng(0).integers(4, size=len(X))
    model = svmcli.OneClassSVM(gamma=0.1, tol=1e-10)
    weighted = model.fit(X, sample_weight=copies).decision_function(X)
    repeated = model.fit(X.repeat(copies, axis=0)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        *(("SVC", "C", value) for value in (0, np.nan, "1", None)),
        *(("SVC", "gamma", value) for value in (-1, np.inf, "sigest")),
        *(("SVC", "kernel", value) for value in ("spectrum", 3)),
        ("SVC", "degree", 2.5),
        ("SVC", "class_weight", [1, 2]),
        ("SVC", "decision_function_shape", None),
        ("NuSVC", "nu", 1.1),
        ("SVR", "epsilon", -0.1),
        ("SVR", "coef0", np.nan),
        ("NuSVR", "tol", 0),
        ("OneClassSVM", "cache_size", 0),
        ("OneClassSVM", "max_iter", -2),
        ("OneClassSVM", "n_jobs", 1.5),
    ],
)
def test_a_bad_parameter_is_named_when_fitting(name, parameter, value):
    model = getattr(svmcli, name)(**{parameter: value})
    with pytest.raises(ValueError, match=f"the {parameter} parameter of {name} must be "):
        model.fit(*data_for(name))


def test_one_weight_for_all_rows_multiplies_the_cost():
    X, y = data_for("SVR")
    weighted = svmcli.SVR().fit(X, y, 3)
    dearer = svmcli.SVR(C=np.int64(3)).fit(X, y)
    np.testing.assert_allclose(weighted.predict(X), dearer.predict(X), atol=2e-3)
    with pytest.raises(ValueError, match="sample_weight"):
        weighted.fit(X, y, np.full(len(y), np.nan))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_infinite_cost_is_a_hard_margin(kernel):
    X, y = (each[:100] for each in load_iris(return_X_y=True))
    ours, theirs = (m.SVC(kernel=kernel, C=np.inf, tol=1e-6).fit(X, y) for m in (svmcli, svm))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def data_for(name, classes=3):
    X, y = (load_diabetes if "SVR" in name else load_wine)(return_X_y=True)
    return scale(X), scale(y) if "SVR" in name else y % classes


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_are_scikit_learns(name):
    theirs = getattr(svm, name)().get_params()
    theirs.pop("probability", None)
    assert theirs.items() <= getattr(svmcli, name)().get_params().items()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("name", "classes"), [(name, 3) for name in NAMES] + [("SVC", 2)])
def test_fitted_attributes_mean_the_same(name, classes, kernel, sparse):
    X, y = data_for(name, classes)
    X = X + (name == "OneClassSVM")
    X = csr_matrix(X) if sparse else X
    ours, theirs = (getattr(m, name)(kernel=kernel, tol=1e-8).fit(X, y) for m in (svmcli, svm))
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    for attribute in ["dual_coef_", "intercept_", "support_vectors_", "n_support_"] + (
        ["coef_"] if kernel == "linear" else []
    ):
        a, b = (getattr(model, attribute) for model in (ours, theirs))
        a, b = (x.toarray() if hasattr(x, "toarray") else x for x in (a, b))
        np.testing.assert_allclose(a, b, atol=2e-3, rtol=1e-4)
    method = "predict" if "SVR" in name else "decision_function"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)


def test_weights_match_scikit_learn():
    X, y = data_for("SVC")
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    ours, theirs = (
        m.SVC(class_weight="balanced", decision_function_shape="ovo").fit(X, y, weights)
        for m in (svmcli, svm)
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


def test_precomputed_and_callable_kernels_equal_the_linear_one():
    X, y = data_for("SVC")
    expected = svmcli.SVC(kernel="linear", tol=1e-7).fit(X[::2], y[::2]).decision_function(X)
    given = svmcli.SVC(kernel="precomputed", tol=1e-7).fit(X[::2] @ X[::2].T, y[::2])
    called = svmcli.SVC(kernel=lambda a, b: a @ b.T, tol=1e-7).fit(X[::2], y[::2])
    np.testing.assert_allclose(given.decision_function(X @ X[::2].T), expected, atol=1e-5)
    np.testing.assert_allclose(called.decision_function(X), expected, atol=1e-5)


def test_a_search_over_a_pipeline_scores_the_same():
    X, y = load_iris(return_X_y=True)
    grid = {"svc__C": [0.1, 10], "svc__gamma": [0.01, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), m.SVC()), grid).fit(X, y).cv_results_
        for m in (svmcli, svm)
    )
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.007)


def test_probabilities_survive_pickling_and_follow_the_labels():
    X, y = data_for("SVC")
    model = pickle.loads(pickle.dumps(svmcli.SVC(probability=np.True_).fit(X, y)))
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert (model.predict_proba(X).argmax(axis=1) == y).mean() > 0.98
    assert not hasattr(clone(model).set_params(probability=False), "predict_proba")


def test_max_iter_stops_early_and_warns():
    with pytest.warns(ConvergenceWarning):
        model = svmcli.SVR(max_iter=3).fit(*data_for("SVR"))
    assert (model.n_iter_, model.fit_status_) == (3, 1)


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


@pytest.mark.parametrize("name", NAMES)
def test_a_callable_kernel_gets_the_rows_untouched(name):
    words = ["abc", "abd", "abe", "xyz", "xyw", "xyv"]
    new = [{"a", "b"}, "xyzw", "q"]
    y = [0, 0, 0, 1, 1, 1]
    ours, theirs = (getattr(m, name)(kernel=shared_letters).fit(words, y) for m in (svmcli, svm))
    method = "predict" if "SVR" in name else "decision_function"
    np.testing.assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), atol=2e-3)


def test_a_small_cache_never_refuses_a_fit(monkeypatch):
    monkeypatch.setattr(heuristics, "MIN_BUDGET", 0)
    X, y = data_for("SVC")
    assert svmcli.SVC(cache_size=0.01).fit(X, y).score(X, y) > 0.99


def test_nu_svc_applies_class_weights_as_weights_of_rows():
    X, y = data_for("SVC", 2)
    ours = svmcli.NuSVC(nu=0.3, class_weight={0: 1, 1: 3}, tol=1e-6).fit(X, y)
    theirs = svm.NuSVC(nu=0.3, tol=1e-6).fit(X, y, np.where(y, 3.0, 1.0))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 2], [0, 0, 0, 0, 1, 2]])
def test_probabilities_of_tiny_classes_sum_to_one(y):
    X = np.arange(len(y))[:, None]
    np.testing.assert_allclose(svmcli.SVC(probability=True).fit(X, y).predict_proba(X).sum(1), 1)
