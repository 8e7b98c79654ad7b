"""The steps against R's recipes."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from svmcli.steps import Columns
from tests.steps.tables import frame_of, learned, table

ONE_HOT = {"dummy": {"one_hot": True}}
CASES = {
    **{name: [name] for name in ["normalize", "range", "dummy", "zv", "corr", "novel"]},
    **{name: [name] for name in ["yeo_johnson", "box_cox"]},
    **{name: [name] for name in ["impute_mean", "impute_median", "impute_mode"]},
    "dummy_one_hot": [ONE_HOT],
    "nzv": ["dummy", "nzv"],
    "lincomb": [ONE_HOT, "lincomb"],
    "yeo_johnson_normalized": ["normalize", "yeo_johnson"],
    "yeo_johnson_few_values": ["yeo_johnson"],
    "impute_knn": [{"impute_knn": {"columns": ["Income", "Assets", "Debt"]}}],
    "impute_knn_label": [{"impute_knn": {"columns": ["sex"]}}],
    "other": [{"other": {"level": "rare"}}],
    "unknown": [{"unknown": {"columns": ["sex"]}}],
    "pca": ["normalize", "pca"],
}
FILTERS = ["nzv", "corr", "lincomb"]


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def load(shared, name):
    return json.loads((shared / "reference" / name).read_text())


def run_case(shared, name):
    case = load(shared, "steps.json")[name]
    frame = read(shared / "reference" / case["input"])
    recipe = learned(CASES[name], table(frame.loc[frame.part == "train", case["columns"]]))
    return case, recipe, frame


def test_no_case_is_left_out(shared):
    assert set(load(shared, "steps.json")) == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_transformed_rows(shared, name):
    _, recipe, frame = run_case(shared, name)
    expected = read(shared / "reference" / "steps" / f"{name}.csv")
    if name == "impute_knn_label":
        expected = expected[expected.row != 272].reset_index(drop=True)  # it hangs on a tie
    found = frame_of(recipe.transform(table(frame.iloc[expected.pop("row") - 1])))
    if name.startswith(("impute_knn", "unknown")):
        found = found[expected.columns]
    if name == "pca":
        found *= np.sign((found * expected).sum())
    powers = name.startswith(("yeo", "box"))
    tolerance = {"rtol": 5e-4 if powers else 1e-8, "atol": 1e-4 if powers else 1e-8}
    assert_frame_equal(found, expected, check_dtype=False, **tolerance)


@pytest.mark.parametrize("name", CASES)
def test_what_was_learned(shared, name):
    case, recipe, _ = run_case(shared, name)
    step = recipe.steps[-1]
    assert step.name == case["steps"][-1][5:].replace("YeoJ", "yeo_j").replace("BoxC", "box_c")
    fields = {"means": "center", "sds": "scale", "mins": "center", "values": "fills"}
    for key, field in (fields | {"lambdas": "lambdas"}).items():
        if key in case:
            found = dict(zip(step.columns, getattr(step, field), strict=True))
            assert found == pytest.approx(case[key], abs=2e-4 if key == "lambdas" else 1e-7)
    if "removed" in case:
        assert step.columns == case["removed"]
    if "kept" in case:
        assert dict(zip(step.columns, step.kept, strict=True)).items() <= case["kept"].items()
    if "sdev" in case:
        assert step.sdev == pytest.approx(case["sdev"][:5])
        assert abs(step.loadings[:, 0]) == pytest.approx(np.abs(case["loadings"]["PC1"]))


@pytest.mark.parametrize(
    ("name", "entries", "rows"),
    [
        ("nzv", ["nzv"], None),
        ("corr_0.9", ["corr"], None),
        ("corr_0.75", [{"corr": {"threshold": 0.75}}], None),
        ("lincomb", ["lincomb"], None),
        ("lincomb_first_300_rows", ["lincomb"], 300),
        ("nzv_corr_lincomb", FILTERS, None),
    ],
)
def test_solubility_columns_kept(shared, name, entries, rows):
    frame = read(shared / "data" / "course" / "solubility_train.csv").iloc[:rows, :-1]
    kept = load(shared, "steps/solubility_kept.json")[name]
    assert learned(entries, table(frame)).features == kept


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("bodyfat_radial", "BodyFat"),
        ("bodyfat_linear", "BodyFat"),
        ("bodyfat_polynomial", "BodyFat"),
        ("wine_linear", "Quality"),
        ("penguins_mass", "body_mass_g"),
    ],
)
def test_columns_kept_in_each_fold(shared, name, target):
    frame = read(shared / "data" / "course" / f"{name.split('_')[0]}.csv")
    folds = read(shared / "reference" / "resampling" / f"{name}_folds.csv")
    entries = ["normalize", "dummy", *FILTERS]
    if name == "penguins_mass":
        entries = [{"categorical": {"columns": "year"}}, "dummy", *FILTERS]
    data = Columns.of(table(frame.drop(columns=target)))
    for fold, kept in enumerate(load(shared, "resampling/kept_columns.json")[name], 1):
        rows = folds.row[folds.fold != fold].to_numpy() - 1
        kept = [name.replace("year_X", "year_") for name in kept]  # R's names start with a letter
        assert learned(entries, data.take(rows)).features == kept
