"""Shapley values, against their definition."""

from dataclasses import replace
from itertools import combinations, product
from math import comb

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.drift import profile
from svmcli.drift.comparison import profile_of
from svmcli.explain import Evidence, contributions, support_vectors, weights
from svmcli.explain.shapley.kernels import mixture
from svmcli.explain.shapley.products import product_shapley, quadrature
from svmcli.report import report_html

# The kind of model that the default search finds.
SEARCHED = {"warps": True, "column_weights": True, "kernel": "matern", "loss": "squared"}


@pytest.fixture
def rows(blobs, monkeypatch):
    """Four slices a column keep the enumeration small. The levels have equal shares."""
    monkeypatch.setattr(profile, "MAX_SLICES", 4)
    return blobs.assign(level=np.where(blobs["w"] > blobs["w"].median(), "up", "down"))


def by_enumeration(model, row, response):
    """Return the baseline and the Shapley values, over every subset and background combination."""
    numbers = profile_of(model, "").numbers
    background = dict(zip(numbers.names, numbers.means, strict=True)) | {"level": ["up", "down"]}
    names = list(model.inputs)
    grid = pd.DataFrame(product(*(background[name] for name in names)), columns=names)
    subsets = [frozenset(s) for size in range(len(names) + 1) for s in combinations(names, size)]
    cases = pd.concat([grid.assign(**{name: row[name] for name in s}) for s in subsets])
    means = response(cases).to_numpy().reshape(len(subsets), -1).mean(axis=1)
    worth = dict(zip(subsets, means, strict=True))
    shapley = [
        sum(
            (worth[s | {name}] - worth[s]) / (len(names) * comb(len(names) - 1, len(s)))
            for s in subsets
            if name not in s
        )
        for name in names
    ]
    return [worth[frozenset()], *shapley]


def response_of(model, lines):
    def response(frame):
        if model.target.task == "regression":
            return model.predict(frame)["prediction"]
        decided = model.predict(frame, decision=True)
        if "class" not in lines:
            return decided["decision"]
        own, other = lines[["class", "against"]].iloc[0]
        if own < other:
            return decided[f"decision_{own}/{other}"]
        return -decided[f"decision_{other}/{own}"]

    return response


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"target": "flag"}, 1e-9),
        ({"target": "flag", "kernel": "spline", "positive": "no"}, 1e-9),
        ({"target": "kind"}, 1e-9),
        ({"target": "kind", "kernel": "linear", "probability": True}, 1e-9),
        ({"target": "kind", "approximate": 20}, 1e-9),
        ({"target": "amount", "nu": 0.5}, 1e-9),
        ({"task": "novelty"}, 1e-9),
        ({"target": "amount", "kernel": "laplace"}, 1e-3),
        ({"target": "kind", "kernel": "matern"}, 2e-4),
        ({"target": "flag", "ramps": True, "column_weights": True}, 1e-9),
        ({"target": "flag", "warps": True, "column_weights": True}, 1e-9),
        ({"target": "amount", **SEARCHED}, 1e-3),
        ({"target": "kind", "kernel": "poly"}, 0.06),
        ({"target": "flag", "recipe": "dummy,normalize,pca"}, 0.06),
    ],
)
def test_they_equal_the_enumeration_of_all_subsets(rows, settings, tolerance):
    model = svmcli.fit(rows, features="a,b,noise,level", **settings)
    table = contributions(Evidence(model, rows[:3]))
    for number, lines in table.groupby("row"):
        response = response_of(model, lines)
        expected = by_enumeration(model, rows.iloc[number - 1], response)
        size = np.abs(expected[1:]).sum()
        np.testing.assert_allclose(lines["contribution"], expected, atol=tolerance * size)
        assert lines["contribution"].sum() == pytest.approx(response(rows[:3])[number - 1])
        if "class" in lines:
            assert set(lines["class"]) == {model.predict(rows[:3])["prediction"][number - 1]}


def test_a_linear_model_gives_weight_times_distance_from_the_mean(blobs):
    rows = blobs[:140]
    model = svmcli.fit(rows, target="amount", features="a,b", kernel="linear", recipe="classic")
    found = contributions(Evidence(model)).query("feature == 'a'")["contribution"]
    slope = weights(model)["weight_original"][0]
    np.testing.assert_allclose(found, slope * (rows["a"] - rows["a"].mean()), atol=1e-9)


def test_few_nodes_integrate_a_product_of_many_factors():
    random = np.random.default_rng(0)
    own = random.uniform(0.3, 1, (300, 1, 64))
    mean = random.uniform(0.6, 1, (300, 64))
    coef = random.uniform(size=64)
    nodes, node_weights = np.polynomial.legendre.leggauss(150)
    exact = product_shapley(own, 0.0, mean, coef, (nodes + 1) / 2, node_weights / 2)
    np.testing.assert_allclose(
        product_shapley(own, 0.0, mean, coef, *quadrature(300)), exact, rtol=1e-9
    )
    assert exact.sum() == pytest.approx(coef @ (own.prod(0)[0] - mean.prod(0)), rel=1e-9, abs=0)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_row_s_values_do_not_depend_on_the_other_rows_or_on_resources(blobs, kernel):
    model = svmcli.fit(blobs, target="flag", features="a,b,kind", kernel=kernel)
    whole = contributions(Evidence(model, blobs[:30]))["contribution"]
    alone = contributions(Evidence(model, blobs[29:30], jobs=1, memory="1MB"))["contribution"]
    np.testing.assert_allclose(whole[-4:], alone, rtol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "matern", "poly"])
def test_text_dates_and_gaps_add_up(blobs, kernel):
    rows = blobs.assign(
        note=np.where(blobs["flag"] == "yes", "fine cup", "poor pen"),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(blobs["a"].round(), "D"),
        b=blobs["b"].mask(blobs["w"] < 1),
    )
    model = svmcli.fit(rows, target="flag", features="b,note,day", text="note", kernel=kernel)
    table = contributions(Evidence(model, rows[:20]))
    decision = model.predict(rows[:20], decision=True)["decision"]
    np.testing.assert_allclose(table.groupby("row")["contribution"].sum(), decision, atol=1e-9)


def test_an_average_with_a_log_target_is_explained_in_the_target_s_units(blobs):
    options = {"target": "amount", "features": "a,b,noise", "holdout": 0.2}
    model = svmcli.fit(blobs, kernel="linear", **options)
    curved = svmcli.fit(blobs, **options).members[0]
    logged = replace(curved.scaling, center=5.0, scale=0.2, transform="log")
    members = replace(model.members[0], weight=0.3), replace(curved, weight=0.7, scaling=logged)
    model = replace(model, members=members)
    model = model.with_metadata(support_rows=np.arange(model.n_support))
    table = contributions(Evidence(model, blobs))
    predicted = model.predict(blobs)["prediction"]
    np.testing.assert_allclose(table.groupby("row")["contribution"].sum(), predicted)
    assert set(weights(model)["member"]) == {1}
    assert len(support_vectors(model))
    page = report_html(Evidence(model))
    assert "an average of 2" in page
    assert "Not drawn" not in page


def test_the_gaussian_mixtures_match_their_kernels():
    d = np.linspace(0, 30, 20_000)
    r = np.sqrt(3) * d
    matern = (1 + r) * np.exp(-r)
    for terms, exact, bound in (
        (mixture("matern"), matern, 5e-5),
        (mixture("precise matern"), matern, 5e-7),
        (mixture("laplace"), np.exp(-d), 3e-4),
    ):
        fitted = sum(weight * np.exp(-rate * d * d) for weight, rate in terms)
        assert np.abs(fitted - exact).max() < bound


def test_those_of_a_local_model_add_up_to_its_predictions(blobs):
    blobs["level"] = np.where(blobs["w"] > 2, "high", "low")
    model = svmcli.fit(blobs, target="amount", features="a,b,level", local=True)
    sums = contributions(Evidence(model, blobs)).groupby("row")["contribution"].sum()
    np.testing.assert_allclose(sums, model.predict(blobs)["prediction"], rtol=1e-4)
