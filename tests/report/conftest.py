from pathlib import Path

import pandas as pd
import pytest

import svmcli

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(scope="package")
def models():
    penguins = DATA / "penguins.csv"
    diabetes = DATA / "diabetes.csv"
    grid = {"kernel": ["linear", "rbf"], "cost": [0.1, 1, 10], "gamma": [0.01, 0.1], "cv": 3}
    letters = pd.read_csv(diabetes, usecols=["bmi", "bp", "progression"])
    letters["progression"] = pd.qcut(letters["progression"], 12, list("ABCDEFGHIJKL"))
    return {
        "two": svmcli.tune(penguins, target="sex", holdout=0.25, probability=True, **grid),
        "twelve": svmcli.fit(letters, holdout=0.25, probability=True),
        "regression": svmcli.fit(diabetes, features="bmi,bp,s5", holdout=0.25),
        "novelty": svmcli.fit(penguins, task="novelty", features="bill*", nu=0.1),
    }


@pytest.fixture(scope="package")
def odd():
    """A model whose names look like markup, and those names: two columns, then the classes."""
    columns = {"bill_length_mm": "[red]<b>$x$", "bill_depth_mm": "_{{ 7 * 7 }} $\\frac{$"}
    labels = {"Adelie": "_$a$", "Gentoo": "<script>x()</script>", "Chinstrap": '"><img src=x>'}
    frame = pd.read_csv(DATA / "penguins.csv", usecols=[*columns, "species"])
    frame = frame.rename(columns=columns | {"species": "<i>\x1b[2J"}).replace(labels)
    return svmcli.fit(frame, holdout=0.25, kernel="linear"), [*columns.values(), *labels.values()]
