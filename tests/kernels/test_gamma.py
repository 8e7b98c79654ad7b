"""The rules that take gamma from the data."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from svmcli.kernels import make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.gamma import GAMMA_RULES, scale, sigest
from svmcli.runtime.control import Control

X = np.random.default_rng(0).poisson(0.8, (300, 12)) * np.linspace(1, 3, 12)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_scale_is_one_over_the_summed_variances(form):
    assert scale(form(X)) == pytest.approx(1 / X.var(axis=0, ddof=1).sum())


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_sigest_is_near_its_value_over_all_pairs(form):
    expected = np.mean(1 / np.quantile(pdist(X, "sqeuclidean"), [0.1, 0.9]))
    assert sigest(form(X)) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("rule", GAMMA_RULES.values())
def test_row_order_and_rows_without_weight_do_not_matter(rule):
    rows = np.random.default_rng(1).normal(size=(100, 3))
    padded = np.vstack([rows[::-1], 1e3 * rows])
    weights = np.repeat([2.0, 0.0], 100)
    assert rule(padded, weights) == pytest.approx(rule(rows))


@pytest.mark.parametrize("rule", GAMMA_RULES.values())
@pytest.mark.parametrize("rows", [1, 5])
def test_rows_that_are_all_alike_give_one(rule, rows):
    assert rule(np.full((rows, 2), 3.0)) == 1


@pytest.mark.parametrize("rule", GAMMA_RULES)
@pytest.mark.parametrize("name", ["rbf", "laplace", "matern", "bessel"])
def test_a_rule_gives_the_same_kernel_values_in_any_unit_and_at_any_width(name, rule):
    def values(rows):
        kernel = make_kernel(name, rows, gamma=rule)
        return CpuOperator(kernel, rows, Control()).block(np.arange(40))

    rows = np.random.default_rng(0).normal(size=(40, 3))
    np.testing.assert_allclose(values(rows * 1000), values(rows), atol=1e-9)
    np.testing.assert_allclose(values(np.tile(rows, 50)), values(rows), atol=1e-9)


def test_sigest_agrees_with_kernlab(shared):
    frame = pd.read_csv(shared / "data/course/solubility_train.csv").drop(columns="solubility")
    draws = pd.read_csv(shared / "reference/sigest_solubility.csv", index_col="draw")["sigma"]
    found = sigest(((frame - frame.mean()) / frame.std()).to_numpy())
    assert found == pytest.approx(draws["all_pairs"], rel=0.02)
