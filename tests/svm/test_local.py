"""The local model, against scikit-learn and plain linear algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge

from svmcli.kernels import make_kernel
from svmcli.kernels.cpu.mixed import PackedCoordinates
from svmcli.runtime.control import Control
from svmcli.svm.local import cells
from svmcli.svm.local.fit import fit_local
from svmcli.svm.local.model import LocalSVM
from svmcli.svm.local.partition import make_partition
from svmcli.svm.multiclass import vote
from svmcli.svm.packing import PackedRows
from svmcli.svm.params import SVMParams

MATERN = make_kernel("matern", gamma=1.0)
QUICK = settings(max_examples=25, deadline=None, derandomize=True)


def matern(A, B, n_warps):
    plain = A.shape[1] - n_warps
    squared = cdist(A[:, :plain], B[:, :plain], "sqeuclidean")
    r = np.sqrt(3 * (squared + cdist(A[:, plain:], B[:, plain:], "cityblock")))
    return (1 + r) * np.exp(-r)


def fitted(X, y, n_classes=0, weights=None, control=None):
    params = SVMParams("classification" if n_classes else "regression", MATERN, loss="squared")
    return fit_local(X, y, weights, np.arange(X.shape[1]), params, n_classes, control or Control())


def ripples(n_rows, seed=0):
    """A target with structure too fine for the low-rank part, and two columns of noise."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 4))
    return X, np.sin(25 * X[:, 0] * X[:, 1]) + 0.1 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def rippled():
    X, y = ripples(4000)
    return X, y, fitted(X, y)


def test_kernel_values_add_absolute_differences():
    Z = np.random.default_rng(0).normal(size=(150, 11)).astype("f4") / 4
    packed = PackedCoordinates(Z, 3)
    np.testing.assert_allclose(packed.block(form=MATERN.form), matern(Z, Z, 3), atol=1e-6)
    np.testing.assert_allclose(packed.block(Z[:7], MATERN.form), matern(Z[:7], Z, 3), atol=1e-6)


def test_a_cell_is_a_kernel_ridge_regression_with_its_leave_one_out_predictions():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(40, 4)).astype("f4")
    y = rng.normal(size=(40, 2)).astype("f4")
    weights = rng.uniform(0.5, 2, 40)
    coef, left_out = cells._solve_cell(1, MATERN.form, cells._Cell(Z, y, 0.5 / weights, 5))
    K = matern(Z, Z, 1) + 1
    peer = KernelRidge(alpha=0.5, kernel="precomputed")
    np.testing.assert_allclose(coef, peer.fit(K, y, weights).dual_coef_, atol=2e-3)
    for row in range(5):
        rest = np.arange(40) != row
        peer.fit(K[rest][:, rest], y[rest], weights[rest])
        np.testing.assert_allclose(left_out[row], peer.predict(K[[row]][:, rest])[0], atol=2e-3)


@QUICK
@given(arrays("f4", st.tuples(st.integers(1, 80), st.integers(1, 10)), elements=st.integers(0, 3)))
def test_distinct_rows_are_routed_to_their_own_small_cells(Z):
    Z = np.unique(Z, axis=0)
    partition, own = make_partition(Z, 1, 4, np.random.default_rng(0))
    sizes = np.bincount(own, minlength=partition.n_cells)
    assert set(sizes) <= {1, 2, 3, 4}
    np.testing.assert_array_equal(partition.cells(Z), own)


@QUICK
@given(st.integers(1, 3000), st.lists(st.sampled_from([1, 2, 3, 300, 10**6]), min_size=1))
def test_packing_loses_nothing(n_rows, levels):
    X = np.random.default_rng(0).integers(levels, size=(n_rows, len(levels))) / 7
    packed = PackedRows.from_state(PackedRows.of(X).state())
    np.testing.assert_array_equal(packed.unpacked(), X)
    assert packed.values.nbytes + packed.codes.nbytes <= X.nbytes


def test_cells_find_fine_structure_better_than_boosted_trees(rippled):
    X, y, svm = rippled
    new, truth = ripples(2000, seed=1)
    trees = GradientBoostingRegressor(max_depth=6, n_estimators=40, learning_rate=0.3).fit(X, y)
    ours = np.std(svm.decision_function(new)[:, 0] - truth)
    assert ours < 0.2
    assert ours < 0.5 * np.std(trees.predict(new) - truth)
    assert svm.rows_held == 4000


def test_threads_memory_and_the_order_of_rows_change_nothing(rippled):
    X, y, svm = rippled
    again = fitted(X[::-1], y[::-1], control=Control(jobs=1, memory=10**6))
    np.testing.assert_array_equal(again.decision_function(X), svm.decision_function(X))


def test_a_row_is_predicted_alone_as_in_a_batch_and_after_saving(rippled):
    X, _, svm = rippled
    restored = LocalSVM.from_state(svm.state())
    alone = [restored.decision_function(X[[row]])[0] for row in range(20)]
    np.testing.assert_array_equal(alone, svm.decision_function(X)[:20])
    assert restored.decision_function(X[:0]).shape == (0, 1)


@pytest.mark.parametrize("key", ["children", "coordinates"])
def test_a_tree_that_leads_outside_its_arrays_is_refused(rippled, key):
    state = rippled[2].state()
    partition = state["local"]["cells"]["partitions"][0]
    partition[key] = partition[key] + 1000
    with pytest.raises(ValueError, match="do not"):
        LocalSVM.from_state(state)


def test_on_a_smooth_noisy_target_only_the_landmarks_are_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    log_odds = X[:, 0] - X[:, 1]
    y = (rng.logistic(size=3000) > log_odds).astype(int)
    svm = fitted(X, y, 2)
    assert svm.rows_held == 400
    assert np.std(svm.decision_function(X)[:, 0] - log_odds) < 0.2


@pytest.mark.parametrize("n_classes", [2, 4])
def test_separable_classes_are_told_apart_as_well_as_by_boosted_trees(n_classes):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    y = (np.arctan2(X[:, 0], X[:, 1]) + np.hypot(X[:, 0], X[:, 1])) * n_classes // np.pi
    y = y.astype(int) % n_classes
    predicted = vote(fitted(X[:3000], y[:3000], n_classes).decision_function(X[3000:]), n_classes)
    trees = GradientBoostingClassifier(max_depth=6, n_estimators=15, learning_rate=0.4).fit(
        X[:3000], y[:3000]
    )
    assert np.mean(predicted == y[3000:]) >= trees.score(X[3000:], y[3000:])


def test_many_copies_of_few_rows_give_their_weighted_means():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(6000, 2)).astype(float)
    y = (X[:, 0] != X[:, 1]) + rng.integers(2, size=6000) * 1.0
    weights = 1 + 2 * (y - (X[:, 0] != X[:, 1]))
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
    predicted = fitted(X, y, weights=weights).decision_function(corners)[:, 0]
    assert predicted == pytest.approx([0.75, 1.75, 1.75, 0.75], abs=0.04)


def test_past_the_deadline_it_is_unconverged_but_has_learned_from_a_sample():
    X = np.random.default_rng(0).normal(size=(8000, 3))
    svm = fitted(X, np.sin(X[:, 0]), control=Control(deadline=1.0))
    assert not svm.converged
    assert np.std(svm.decision_function(X)[:, 0] - np.sin(X[:, 0])) < 0.1
