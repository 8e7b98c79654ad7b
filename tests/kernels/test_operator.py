"""The kernel operator on the CPU, against kernel matrices from scipy and scikit-learn."""

import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern

from svmcli.kernels import heuristics, make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.operator import KernelOperator, TimeUp
from svmcli.runtime.control import Control
from svmcli.solver import subspace

DENSE_KERNELS = ["linear", "poly", "sigmoid", "rbf", "laplace", "matern"]
PRECISIONS = [np.float32, np.float64]


def kernel_matrix(kernel, X, Z):
    """Return K(X, Z) in float64, by other libraries' code."""
    gamma, coef0, degree = (kernel.settings.get(key) for key in ("gamma", "coef0", "degree"))
    return {
        "linear": lambda: X @ Z.T,
        "poly": lambda: (gamma * X @ Z.T + coef0) ** degree,
        "sigmoid": lambda: np.tanh(gamma * X @ Z.T + coef0),
        "rbf": lambda: np.exp(-gamma * cdist(X, Z, "sqeuclidean")),
        "laplace": lambda: np.exp(-gamma * cdist(X, Z)),
        "matern": lambda: Matern(1 / gamma, nu=1.5)(X, Z),
    }[kernel.name]()


def table(n_numbers, n_indicators, n=300, seed=0):
    """Return rows with numbers and 0/1 columns in a mixed order."""
    rng = np.random.default_rng(seed)
    X = np.hstack([rng.normal(size=(n, n_numbers)) + 1, rng.random((n, n_indicators)) < 0.3])
    return X[:, np.random.default_rng(0).permutation(X.shape[1])]


def operator_on(X, name="rbf", **limits):
    return CpuOperator(make_kernel(name, X), X, Control(**limits))


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("columns", [(9, 0), (3, 8), (0, 33), (5, 130), (200, 0)])
@pytest.mark.parametrize("name", DENSE_KERNELS)
def test_blocks_and_products_are_within_the_error_bound(name, columns, dtype):
    check_error_bound(operator_on(table(*columns), name), dtype)


def check_error_bound(whole, dtype):
    """Hold an operator on any device to its contract."""
    X = whole.data
    rng = np.random.default_rng(1)
    index = rng.integers(len(X), size=290)
    operator = whole.take(index)
    operator.cache_rows(dtype, 10)
    K = kernel_matrix(operator.kernel, X[index], X[index])
    bound = operator.error_bound()
    # The reference has roundings of its own.
    allowed = np.outer(bound.error_scale, bound.norms) * np.finfo(dtype).eps + 1e-13 * abs(K).max()
    rows = rng.permutation(len(index))[:70]
    cols = np.sort(rng.permutation(len(index))[:200])
    weights = rng.normal(size=(3, len(rows)))
    assert np.all(abs(K) <= np.outer(bound.norms, bound.norms) * (1 + 1e-12))
    assert np.all(
        abs(operator.block(rows, cols, dtype) - K[rows][:, cols]) <= allowed[rows][:, cols]
    )
    for given, which in (None, slice(None)), (cols, cols), (operator.take(cols), cols):
        error = operator.matvec(rows, given, weights, dtype) - weights @ K[rows][:, which]
        assert np.all(abs(error) <= abs(weights) @ allowed[rows][:, which])
    square = operator.padded_block(cols, dtype)
    assert np.isfinite(square).all()
    assert np.all(abs(square[:, : len(cols)] - K[cols][:, cols]) <= allowed[cols][:, cols])
    np.testing.assert_allclose(operator.diagonal(), K.diagonal(), rtol=1e-12)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("n", [1, 7, 64, 65, 137, 1500])
def test_a_mirrored_block_is_the_plain_one_to_the_last_bit(n, name, dtype):
    rows = np.arange(n) + 2
    operator = operator_on(table(9, 20, n + 3), name, jobs=2)
    mirrored = operator.padded_block(rows, dtype)
    np.testing.assert_array_equal(mirrored[:, :n], operator.block(rows, rows, dtype))
    assert np.isfinite(mirrored).all()


def test_scratch_is_reused_only_when_no_array_refers_to_it():
    X = table(5, 0)
    block = operator_on(X).padded_block(None, np.float64)[:, :300]
    expected = block.copy()
    operator_on(X, "linear").padded_block(None, np.float64)
    np.testing.assert_array_equal(block, expected)


def test_indicator_columns_cost_little():
    assert operator_on(table(17, 423)).work_per_value < 50


@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_new_rows_may_hold_other_values_in_indicator_columns(name):
    X = table(4, 40)
    new = table(4, 40, 50, seed=1)
    new[::3, np.isin(X, (0, 1)).all(axis=0).argmax()] = 0.25
    operator = operator_on(X, name)
    weights = np.random.default_rng(2).normal(size=(2, len(X)))
    terms = [(np.arange(len(X)), weights, np.arange(2))]
    control = Control()
    K = kernel_matrix(operator.kernel, X, new)
    together = operator.expand(new, terms, 2, control)
    np.testing.assert_allclose(together, (weights @ K).T, rtol=1e-9)
    one_by_one = [operator.expand(row[None], terms, 2, control)[0] for row in new]
    np.testing.assert_array_equal(together, one_by_one)
    other = operator.on(new)
    np.testing.assert_allclose(operator.block(np.arange(len(X)), other), K, rtol=1e-12)
    np.testing.assert_allclose(other.block(np.arange(len(new)), operator), K.T, rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_cache_that_evicts_rows_changes_no_bit_for_any_gamma(form):
    X = form(table(200, 0))
    plain = operator_on(X)
    cached = operator_on(X, memory=150_000).take(np.arange(300), n_kernels=2)
    cached.cache_rows(np.float32, 10)
    rng = np.random.default_rng(0)
    for gamma in 0.001, 0.01, 0.001:
        rows = rng.permutation(300)[:100]
        weights = rng.normal(size=(1, 100))
        results = []
        for operator in plain, cached:
            operator.set_kernel(make_kernel("rbf", gamma=gamma))
            sums = operator.matvec(rows, None, weights, np.float32)
            results.append(np.append(sums, operator.padded_block(rows, np.float32)[:, :100]))
        np.testing.assert_array_equal(*results)


def test_a_device_needs_only_blocks_and_products():
    class PlainOperator(KernelOperator):
        def block(self, rows, cols=None, dtype=np.float64):
            other = self._columns(cols)
            X = self.data[self.index[rows]]
            return kernel_matrix(self.kernel, X, other.data[other.index]).astype(dtype)

        def matvec(self, rows, cols, weights, dtype=np.float64):
            return weights @ self.block(rows, cols, dtype)

    X = table(5, 0)
    cpu = operator_on(X)
    plain = PlainOperator(cpu.kernel, X, Control())
    terms = [(np.arange(20), np.ones((1, 20)), np.arange(1))]
    np.testing.assert_allclose(*(each.expand(X, terms, 1, Control()) for each in (plain, cpu)))
    blocks = (each.padded_block(None, np.float64)[:, :300] for each in (plain, cpu))
    np.testing.assert_allclose(*blocks)


@pytest.mark.parametrize("name", ["rbf", "anova", "subsequence", "weighted-degree"])
def test_a_block_stops_between_its_pieces_at_the_deadline(name, monkeypatch):
    monkeypatch.setattr(heuristics, "STRING_STEPS_PER_CALL", 1)
    monkeypatch.setattr(heuristics, "MIN_TASK_WORK", 1)
    monkeypatch.setattr(heuristics, "PACKING_WORK", 0)
    monkeypatch.setattr(heuristics, "MAX_TASK_WORK", 1)
    X = table(30, 0, 1500) if name in ("rbf", "anova") else np.array(["abcab"] * 20, object)
    kernel = make_kernel(name, X)
    data = kernel.measure.embed(X)
    control = Control(jobs=1, deadline=10)
    clock = count()
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    operator = CpuOperator(kernel, data, control)
    with pytest.raises(TimeUp):
        operator.block(np.arange(20))
    assert next(clock) < 15


def test_the_digits_of_a_prediction_do_not_depend_on_whether_numba_is_loaded():
    script = """
import sys
import svmcli

model = svmcli.load("tests/fixtures/format_2/laplace.svm")
before = model.predict("tests/fixtures/format_2/mixed.csv", decision=True)
assert "numba" not in sys.modules
import numba
assert before.equals(model.predict("tests/fixtures/format_2/mixed.csv", decision=True))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("columns", [(9, 0), (5, 40)])
def test_rows_computed_on_demand_are_those_of_the_whole_block(columns, dtype):
    X = table(*columns)
    operator = CpuOperator(make_kernel("rbf", X), X, Control())
    rows = np.arange(0, len(X), 3)
    expected = operator.block(rows, rows, dtype)
    wanted = np.array([70, 2, 5])
    square = np.empty((3, 3))
    K, source = operator.lazy_block(rows, dtype)
    subspace._gather(K, source, wanted, square)
    np.testing.assert_array_equal(K[wanted, : len(rows)], expected[wanted])
    np.testing.assert_array_equal(square, expected[np.ix_(wanted, wanted)])
