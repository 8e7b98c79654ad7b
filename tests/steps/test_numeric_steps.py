import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps import Columns
from tests.steps.tables import baked, learned, numbers, table

SEEDS = st.integers(0, 10_000)


def gappy(seed, rows=30, width=6):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, width)) * 10.0 ** rng.integers(-3, 4, width)
    matrix[3:][rng.random((rows - 3, width)) < 0.1] = np.nan
    return matrix


def awkward(seed):
    """Return a matrix of mostly zeros, with copies, sums, constants and correlated columns."""
    rng = np.random.default_rng(seed)
    base = rng.integers(1, 4, (60, 36)) * (rng.random((60, 36)) < rng.random(36) ** 2)
    extra = [base[:, 0], base[:, 1] + base[:, 2], np.ones(60), base[:, 3] + (base[:, 4] > 2)]
    return rng.permutation(np.column_stack([base, *extra]).astype(float), axis=1)


@given(SEEDS)
def test_scaling_and_filling_agree_with_pandas(seed):
    data = numbers(gappy(seed))
    x = data.frame
    assert_allclose(baked(["normalize"], data), (x - x.mean()) / x.std(), atol=1e-12)
    assert_allclose(baked(["range"], data), (x - x.min()) / (x.max() - x.min()))
    assert_allclose(baked(["impute_mean"], data), x.fillna(x.mean()))
    assert_allclose(baked(["impute_median"], data), x.fillna(x.median()))


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_constant_column_is_only_centred_and_affects_no_other(unit):
    data = table({"same": [0.1] * 3, "x": np.array([1, 2, 3.0]) * unit})
    assert_allclose(baked(["normalize"], data), [[0, -1], [0, 0], [0, 1]], atol=1e-15)
    assert baked(["normalize"], data, table({"same": [1.1], "x": [0]})).same[0] == pytest.approx(1)


def test_range_clips_new_values():
    assert baked(["range"], table({"x": [1, 3]}), table({"x": [0, 2, 9]})).x.tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("seed", range(4))
def test_power_transformations_agree_with_scipy(seed):
    x = np.random.default_rng(seed).gamma(2, size=200)
    for values in (x, -x, x - 2, x * 1e6):
        expected, power = stats.yeojohnson(values)
        data = table({"x": values})
        assert learned(["yeo_johnson"], data).steps[0].lambdas == pytest.approx([power], abs=2e-5)
        assert_allclose(baked(["yeo_johnson"], data).x, expected, rtol=1e-3)
    assert_allclose(baked(["box_cox"], table({"x": x})).x, stats.boxcox(x)[0], rtol=1e-4)


def test_box_cox_says_why_it_leaves_a_column():
    data = table({"zero": range(6), "few": [1, 2] * 3, "limit": [1, 95, 97, 98, 99, 100.0]})
    data.frame["limit"] += 1000
    assert_array_equal(baked(["box_cox"], data), data.frame)
    reasons = ["a value is not positive", "under 5 distinct values", "lambda is at its limit"]
    assert learned(["box_cox"], data).tidy().value.tolist() == reasons


def test_log_refuses_in_training_and_leaves_a_gap_later():
    with pytest.raises(SvmError, match="row 2, column x: recipe step log: 0 has no logarithm"):
        learned(["log"], table({"x": [1, 0]}))
    recipe = learned([{"log": {"base": 10, "offset": 1}}], table({"x": [0, 1]}))
    prepared = recipe.apply(table({"x": [99, -1]}))
    assert prepared.matrix[0, 0] == pytest.approx(2)
    assert prepared.usable.tolist() == [True, False]
    assert "too small for the step log" in prepared.notes[0]


@pytest.mark.parametrize("shape", [(40, 12), (12, 40), (6, 4)])
@pytest.mark.parametrize("sparse", [False, True])
def test_pca_agrees_with_the_svd(shape, sparse):
    matrix = np.random.default_rng(0).normal(size=shape)
    data = table({}, matrix) if sparse else numbers(matrix)
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    found = baked([{"pca": {"num_comp": 3}}], data)
    assert list(found) == ["PC1", "PC2", "PC3"]
    assert_allclose(abs(found), abs(left * singular)[:, :3], atol=1e-9)


def plain_nzv(matrix):
    counts = [pd.Series(column).value_counts().to_numpy() for column in matrix.T]
    return [len(c) < 2 or (c[0] / c[1] > 19 and len(c) <= len(matrix) / 10) for c in counts]


def plain_corr(matrix):
    r = pd.DataFrame(matrix).corr().abs().fillna(0).to_numpy(copy=True)
    np.fill_diagonal(r, 1)
    mean = r.mean(axis=0)
    gone = np.zeros(len(r), bool)
    for i, j in zip(*np.nonzero(np.triu(r, 1) > 0.9), strict=True):
        gone[j if mean[j] > mean[i] + 1e-12 else i] = True
    return gone


def plain_lincomb(matrix):
    ranks = [np.linalg.matrix_rank(matrix[:, : end + 1]) for end in range(matrix.shape[1])]
    return np.diff([0, *ranks]) == 0


PLAIN = {
    "zv": lambda matrix: pd.DataFrame(matrix).nunique() < 2,
    "nzv": plain_nzv,
    "corr": plain_corr,
    "lincomb": plain_lincomb,
}


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("seed", range(5))
def test_filters_agree_with_plain_definitions_dense_or_sparse(name, seed):
    matrix = awkward(seed)[: 25 if seed == 4 else None]
    expected = [f"s{place}" for place in np.flatnonzero(PLAIN[name](matrix))]
    for data in (numbers(matrix), table({}, matrix)):
        for control in (Control(), Control(memory=25_000)):
            assert learned([name], data, control=control).steps[0].columns == expected


@pytest.mark.parametrize("name", ["zv", "nzv", "corr"])
def test_filters_ignore_gaps(name):
    matrix = awkward(0)
    matrix[np.random.default_rng(0).random(matrix.shape) < 0.05] = np.nan
    expected = [f"s{place}" for place in np.flatnonzero(PLAIN[name](matrix))]
    assert learned([name], numbers(matrix)).steps[0].columns == expected


def test_corr_names_the_partner():
    tidy = learned(["corr"], table({"a": [1, 2, 4], "b": [-2, -4, -8], "c": [1, 0, 1]})).tidy()
    assert tidy.values.tolist() == [
        [1, "corr", "a", "dropped", "absolute correlation 1.000 with b"]
    ]


def test_lincomb_refuses_what_it_cannot_do():
    with pytest.raises(SvmError, match="raise --memory"):
        learned(["lincomb"], table({}, np.eye(50)), control=Control(memory=1000))
    with pytest.raises(SvmError, match="every row has a gap"):
        learned(["lincomb"], table({"a": [1, np.nan], "b": [np.nan, 1]}))


@pytest.mark.parametrize("seed", range(3))
def test_impute_knn_agrees_with_a_plain_definition_for_any_limits(seed):
    matrix = gappy(seed)
    expected = matrix.copy()
    ranges = np.nanmax(matrix, axis=0) - np.nanmin(matrix, axis=0)
    for row, column in zip(*np.nonzero(np.isnan(matrix)), strict=True):
        donors = matrix[~np.isnan(matrix[:, column])]
        distances = np.nanmean(abs(donors - matrix[row]) / ranges, axis=1)
        expected[row, column] = donors[np.argsort(distances)[:5], column].mean()
    found = baked(["impute_knn"], numbers(matrix), control=Control(jobs=1))
    assert_allclose(found, expected)
    tight = baked(["impute_knn"], numbers(matrix), control=Control(jobs=3, memory=1))
    assert_array_equal(tight, found)


def test_impute_knn_fills_categories_and_rows_with_nothing_to_compare():
    training = table({"x": [0, 1, 2, 10, 12], "kind": list("aaabb"), "y": [0, 0, 0, 5, 5]})
    new = table({"x": [11, np.nan, np.nan], "kind": [None, "b", None], "y": [0, np.nan, np.nan]})
    step = {"impute_knn": {"neighbors": 2, "impute_with": ["-y"]}}
    assert baked([step], training, new).values.tolist() == [[11, "b", 0], [11, "b", 5], [5, "a", 2]]


@pytest.mark.parametrize(("name", "shape"), [("corr", (50, 1500)), ("impute_knn", (2500, 3))])
def test_quadratic_steps_stay_within_the_memory_budget(name, shape):
    data = Columns.of(numbers(gappy(0, *shape)))
    tracemalloc.start()
    learned([name], data, control=Control(memory=2_000_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000 + 2 * data.numbers.nbytes
