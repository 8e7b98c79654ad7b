"""Mean metrics against R's, on the same folds."""

import numpy as np
import pandas as pd
import pytest

import svmcli

FILTERS = ["nzv", "corr", "lincomb"]
# R's engine scales again after the recipe, indicators included.
COURSE = {"recipe": ["normalize", "dummy", *FILTERS, "normalize"]}
MASS = [{"categorical": {"columns": ["year"]}}, "dummy", *FILTERS, "normalize", "yeo_johnson"]
CASES = {
    "college": ("data/course/college.csv", "Private", {"coef0": 0}),
    "toy_sine": ("reference/inputs/toy_sine.csv", "y", {}),
    "solubility": ("data/course/solubility_train.csv", "solubility", {"gamma": 0.002688029924873}),
    "bodyfat_radial": ("data/course/bodyfat.csv", "BodyFat", COURSE),
    "bodyfat_linear": ("data/course/bodyfat.csv", "BodyFat", COURSE | {"kernel": "linear"}),
    "bodyfat_polynomial": (
        "data/course/bodyfat.csv",
        "BodyFat",
        COURSE | {"kernel": "poly", "gamma": 1},
    ),
    "wine_linear": (
        "data/course/wine.csv",
        "Quality",
        COURSE | {"kernel": "linear", "positive": "high"},
    ),
    "penguins_mass": (
        "data/course/penguins.csv",
        "body_mass_g",
        {"gamma": 0.1, "recipe": [*MASS, "normalize"]},
    ),
}


def compared(shared, name):
    """Our table; and R's lines, with our mean beside each."""
    path, target, options = CASES[name]
    folds, theirs = (
        pd.read_csv(shared / "reference" / "resampling" / f"{name}_{part}.csv")
        for part in ("folds", "results")
    )
    frame = (
        pd.read_csv(shared / path)
        .iloc[folds["row"] - 1]
        .copy()
        .assign(fold=folds["fold"].to_numpy())
    )
    theirs = theirs.replace({"polynomial": "poly", "radial": "rbf"})
    axes = {axis: theirs[axis].unique().tolist() for axis in theirs.loc[:, :"metric"].columns}
    options = {"recipe": "classic", "search": "grid"} | options
    if frame[target].dtype.kind in "if":
        options |= {"no_shift": True, "min_prediction": "none"}
    ours = svmcli.tune(frame, target=target, fold_column="fold", **options, **axes).tuning()
    means = ours.melt([*axes][:-1], axes["metric"], "metric", "ours")
    found = theirs.astype(means.dtypes.drop("ours")).merge(means, on=[*axes])
    assert len(found) == len(theirs)
    return ours, found[found["kernel"] != "sigmoid"] if "kernel" in found else found


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"college"}))
def test_means_are_within_one_percent(shared, name):
    found = compared(shared, name)[1]
    assert np.abs(found["ours"] / found["mean"] - 1).max() < 0.01


def test_college(shared):
    """One row in 777 is 2% of these errors, and a few rows lie within the solvers' tolerance."""
    table, found = compared(shared, "college")
    rows_apart = np.abs(found["ours"] - found["mean"]) * 777
    assert rows_apart.max() < 2.1
    assert (rows_apart < 0.1).mean() > 0.9
    assert len(table) == 120
    assert table.columns[:4].tolist() == ["rank", "kernel", "cost", "error"]
    assert table.iloc[0, 1:4].tolist() == ["linear", 0.8, pytest.approx(0.05537796)]
