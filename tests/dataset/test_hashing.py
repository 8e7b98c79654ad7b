"""Recognising training rows in another file."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmcli
from svmcli.dataset.hashing import KnownRows
from svmcli.dataset.targets import Target
from svmcli.files.table import Table
from svmcli.model.training_data import find_training_rows, training_rows
from svmcli.steps import Columns
from tests.conftest import ROOT

TARGET = Target("regression", "y")
ROUNDINGS = {
    "six digits": np.vectorize(lambda value: float(f"{value:.6g}")),
    "eight digits": np.vectorize(lambda value: float(f"{value:.8g}")),
    "ten digits": np.vectorize(lambda value: float(f"{value:.10g}")),
    "ten decimals": np.vectorize(lambda value: float(f"{value:.10f}")),
    "six decimals": lambda values: values.round(6),
    "float32": lambda values: values.astype(np.float32).astype(float),
    "printed float32": lambda values: values.astype(np.float32).astype(str).astype(float),
}


def rows(values):
    """Return the last column as the target and the others as predictors."""
    return Columns.of(Table(pd.DataFrame(values[:, :-1]).add_prefix("x"))), TARGET, values[:, -1]


def known(values, chance_repeats=False):
    return KnownRows.from_state(KnownRows.of(*rows(values), chance_repeats).state())


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("shape", "decimals"), [((900, 3), 15), ((40, 500), 15), ((500, 9), 7)])
def test_rounded_rows_are_found_and_new_rows_are_not(rounding, shape, decimals):
    random = np.random.default_rng(0)
    values = (random.normal(size=shape) * 10.0 ** random.integers(-1, 4, shape[1])).round(decimals)
    values[::7, 0] = np.nan
    half = len(values) // 2
    found = known(values[:half]).find(*rows(ROUNDINGS[rounding](values)))
    assert found.complete
    assert found.mask.tolist() == [True] * half + [False] * half


def test_short_numbers_are_found_after_float32_and_told_from_their_neighbours():
    values = np.column_stack([1000 + np.arange(200) / 100, np.full(200, 0.1)]).round(2)
    found = known(values[::2]).find(*rows(ROUNDINGS["float32"](values)))
    assert found.mask.tolist() == [True, False] * 100


@pytest.mark.parametrize("scale", [1e-12, 1e20])
def test_any_unit_will_do(scale):
    values = np.random.default_rng(0).normal(size=(200, 4)) * scale
    found = known(values[:100]).find(*rows(ROUNDINGS["six digits"](values)))
    assert found.mask.tolist() == [True] * 100 + [False] * 100


def test_new_rows_that_differ_only_past_six_digits_are_new():
    values = (47.6 + 1e-4 * np.random.default_rng(0).normal(size=(400, 3))).round(7)
    assert not known(values[:200]).find(*rows(values[200:])).mask.any()


def test_a_sparse_row_is_found_in_a_dense_table():
    matrix = sparse.random_array((60, 30), density=0.2, format="csr", rng=0)
    table = Table(pd.DataFrame(index=range(60)), "", matrix, [f"x{j}" for j in range(30)])
    y = np.arange(60.0)
    trained = KnownRows.of(Columns.of(table), TARGET, y, False)
    dense = ROUNDINGS["six digits"](np.column_stack([matrix.toarray(), y]))
    assert trained.find(*rows(dense)).mask.all()


def test_rows_that_repeat_by_chance_each_stand_for_one():
    values = np.array([[1.0, 0], [1, 0], [2, 0], [1, 0], [2, 0]])
    found = known(values[:3], chance_repeats=True).find(*rows(values))
    assert found.complete
    assert found.mask.tolist() == [True, True, True, False, False]


@pytest.mark.parametrize(
    "name", ["format_1/regression", "format_1/classification", "format_1_parts/default_recipe"]
)
def test_the_hashes_of_releases_0_1_and_0_2_find_the_rows_that_they_stored(name):
    model = svmcli.load(ROOT / "tests" / "fixtures" / f"{name}.svm")
    assert find_training_rows(model, training_rows(model, "train")).complete


@pytest.mark.parametrize("rounding", ["six digits", "eight digits", "float32"])
def test_the_coarse_hashes_of_release_0_3_still_serve(rounding):
    trained = [[1 / 3, -2e5 / 7, np.pi], [0, np.nan, 1e-3 / 7], [5e9 / 3, 0.25, -1 / 9]]
    fine = [0xA04D61937026E68F, 0xBDDAE430F0F5100F, 0xBEC35360D8E03FE4]
    coarse = [0x2A3883BCD17C420F, 0x97E8AD05650409BC, 0xA1538D986A2DDB69]
    state = {
        "hashes": np.array(fine, np.uint64),
        "chance_repeats": False,
        "rounded": True,
        "coarse_hashes": np.array([coarse, fine], np.uint64),
        "bins": {"width": 6.24e-05, "offset": 0.1},
        "digits": 12,
    }
    values = ROUNDINGS[rounding](np.array([*trained, [1 / 3, -2e5 / 7, 3.15]]))
    assert KnownRows.from_state(state).find(*rows(values)).mask.tolist() == [True] * 3 + [False]
