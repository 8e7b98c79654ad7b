import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps import (
    FeatureOrigin,
    OutOfTime,
    Recipe,
    default_recipe,
    learn_recipe,
    parse_recipe,
)
from tests.steps.tables import baked, learned, numbers, table

MIXED = {
    "x": [1, np.nan, 3, 8],
    "c": ["a", "b", None, "a"],
    "same": [2] * 4,
    "empty": [np.nan] * 4,
    "year": [2007, 2008, 2008, 2007],
}


def test_the_default_recipe():
    _, prepared = learn_recipe(default_recipe(categorical=["year"]), table(MIXED))
    x = pd.Series([1, 3, 3, 8])
    assert prepared.names == ["x", "c_a", "c_b", "c_unknown", "year_2007", "year_2008"]
    assert_allclose(prepared.matrix[:, 0], (x - x.mean()) / x.std())
    assert_array_equal(prepared.matrix[:, 1:4], np.eye(3)[[0, 1, 2, 0]])
    assert prepared.matrix.flags.c_contiguous
    assert prepared.usable.all()
    assert prepared.notes == ["the step zv dropped constant columns: same, empty"]


def test_the_switches():
    def names(**switches):
        return [spec.name for spec in default_recipe(**switches)]

    assert "normalize" not in names(scale=False)
    assert names(nzv=True, corr=0.0, lincomb=True) == [*names(), "nzv", "corr", "lincomb"]


def test_dropped_rows_teach_nothing_and_keep_their_place():
    data = table({"x": [1, 100, 3], "c": ["a", None, "b"]})
    recipe, prepared = learn_recipe(default_recipe(drop_missing=True), data)
    assert prepared.usable.tolist() == recipe.apply(data).usable.tolist() == [True, False, True]
    assert prepared.names == ["x", "c_a", "c_b"]
    assert_allclose(prepared.matrix[prepared.usable, 0], [-(0.5**0.5), 0.5**0.5])
    assert prepared.notes == ["rows with a missing value, left out by drop_missing: 1"]


@pytest.mark.parametrize(
    ("entries", "columns", "message"),
    [
        (["zv"], {"x": [1, 1]}, "no predictors are left.*dropped constant columns: x"),
        ([], {"c": ["a"]}, "not numeric: c; add the step dummy"),
        ([], {"t": pd.to_datetime(["2020-01-01"])}, "not numeric: t; add the step date"),
        ([{"log": {"columns": "C"}}], {"c": ["a"]}, "takes numbers, but c holds categories"),
        (["drop_missing", "zv"], {"x": [np.nan]}, "no rows are left"),
    ],
)
def test_a_recipe_that_cannot_give_a_matrix(entries, columns, message):
    with pytest.raises(SvmError, match=message):
        learn_recipe(parse_recipe(entries), table(columns))


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["b", "a1"], ["a1", "b"]),
        (["a*"], ["a1", "a2"]),
        (["a2:b"], ["a2", "b"]),
        (["numeric", "-a1"], ["a2", "b"]),
        (["-b"], ["a1", "a2"]),
        (["gone", "b"], ["b"]),
    ],
)
def test_selectors(patterns, expected):
    data = table({"a1": [1, 2], "a2": [1, 2], "ac": ["u", "v"], "gone": [0, 0], "b": [1, 2]})
    recipe = learned(["zv", {"normalize": {"columns": patterns}}], data)
    assert recipe.steps[1].columns == expected


def test_a_column_of_another_kind_is_refused_unless_it_is_empty():
    recipe, _ = learn_recipe(default_recipe(), table({"x": [1, 2], "c": ["1", "b"]}))
    with pytest.raises(SvmError, match="x holds categories, but held numbers in training"):
        recipe.apply(table({"x": ["one"], "c": ["b"]}))
    new = table({"x": pd.Series([None, None], dtype="str"), "c": [1, np.nan]})
    assert_array_equal(recipe.apply(new).matrix, [[0, 1, 0], [0, 0, 0]])


def test_sparse_data_stays_sparse_and_unscaled_at_any_width():
    matrix = np.array([[1, 0, 0, 5], [0, 0, 2, 0], [3, 0, 0, 0.0]])
    recipe, prepared = learn_recipe(default_recipe(), table({}, matrix))
    assert_array_equal(prepared.matrix.toarray(), matrix[:, [0, 2, 3]])
    assert recipe.apply(table({}, np.ones((1, 3)))).matrix.toarray().tolist() == [[1, 1, 0]]
    assert recipe.apply(table({}, np.ones((1, 9)))).matrix.toarray().tolist() == [[1, 1, 1]]
    assert_array_equal(recipe.apply(numbers(matrix)).matrix.toarray(), prepared.matrix.toarray())
    assert recipe.apply(table({}, np.array([[np.nan], [1]]))).usable.tolist() == [False, True]


def test_a_model_of_dense_data_takes_sparse_rows():
    recipe, prepared = learn_recipe(default_recipe(), numbers(np.eye(3)))
    assert_array_equal(recipe.apply(table({}, np.eye(3))).matrix, prepared.matrix)


def test_strings_pass_through_alone():
    specs = default_recipe(takes="string", text=["dna"])
    recipe, prepared = learn_recipe(specs, table({"dna": ["GAT", None, "Ta c"]}), strings=True)
    assert prepared.matrix.tolist() == ["GAT", "", "Ta c"]
    assert prepared.usable.tolist() == [True, False, True]
    assert Recipe.from_state(recipe.state()).apply(table({"dna": ["C"]})).matrix.tolist() == ["C"]
    with pytest.raises(SvmError, match="one column of text, not dna, x"):
        learn_recipe(specs, table({"dna": ["GAT"], "x": [1]}), strings=True)


def test_a_precomputed_kernel_passes_untouched():
    gram = np.array([[1, 1, 1], [1, 2, 3], [1, 3, 5.0]])
    _, prepared = learn_recipe(default_recipe(takes="precomputed"), numbers(gram))
    assert_array_equal(prepared.matrix, gram)


def test_origins_undo_the_scaling():
    data = table({"x": [1, 2, 6], "y": [1, 10, 100], "c": list("aab"), "z": [4, 1, 2]})
    entries = [
        {"log": {"columns": "y"}},
        {"pca": {"columns": "y:z"}},
        "dummy",
        "range",
        "normalize",
    ]
    recipe = learned(entries, data)
    origins = dict(zip(recipe.features, recipe.origins(), strict=True))
    found = baked(entries, data)
    x = origins["x"]
    c = origins["c_b"]
    assert (x.raw, x.columns, c.raw, c.columns) == (True, ("x",), False, ("c",))
    assert_allclose(found.x * x.scale + x.center, [1, 2, 6])
    assert_allclose(found.c_b * c.scale + c.center, [0, 0, 1], atol=1e-15)
    assert (origins["PC1"].columns, origins["PC1"].raw) == (("y", "z"), False)
    assert learned(["log"], data).origins()[0] == FeatureOrigin(("x",))


def test_a_step_from_a_later_release_is_named():
    with pytest.raises(SvmError, match="unknown step umap; upgrade"):
        Recipe.from_state({"steps": [{"step": "umap"}]})


def test_dense_recipes_import_nothing_heavy():
    script = """
import sys, pandas as pd
from svmcli.files.table import Table
from svmcli.steps import *
data = Table(pd.DataFrame({"x": [1, 2, 4, 9, None, 20], "c": pd.Categorical(list("aabbab"))}))
specs = parse_recipe(["impute_knn", "pca"]) + default_recipe(corr=0.9, lincomb=True)
learn_recipe(specs, data)[0].apply(data)
print([name for name in ("scipy", "sklearn", "numba", "rdkit") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    "entry",
    [
        "impute_knn",
        "pca",
        "corr",
        "lincomb",
        "yeo_johnson",
        {"rfe": {"max_features": 1}},
        {"tfidf": {"columns": ["c"]}},
        {"fingerprint": {"columns": ["c"]}},
    ],
    ids=str,
)
def test_slow_steps_stop_at_the_deadline(entry):
    data = table({"x": [1, np.nan, 3, 8], "z": [2, 1, 5, 4], "c": ["C", "CO", "N", "C"]})
    with pytest.raises(OutOfTime, match=r"--time-limit: recipe step \w+: time ran out"):
        learned([entry], data, control=Control(deadline=0))


@pytest.mark.parametrize("unit", [1e-300, 1e300])
@pytest.mark.parametrize("step", ["corr", "lincomb", "normalize", "range", "ramps", "pca"])
@pytest.mark.parametrize("sparse", [False, True])
def test_extreme_units_change_nothing(step, unit, sparse):
    matrix = np.random.default_rng(0).normal(size=(30, 12))
    matrix[:, 5] = 2 * matrix[:, 1]
    plain, extreme = (table({}, m) if sparse else numbers(m) for m in (matrix, matrix * unit))
    steps = [step, "normalize"]
    assert_allclose(baked(steps, extreme), baked(steps, plain), atol=1e-8)
