import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.explain import Evidence, dependence
from svmcli.explain.grids import response_grid


@pytest.fixture
def mixed(blobs):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(blobs["a"].round(), "D")
    return blobs.assign(day=days, level=np.where(blobs["b"] > 0, "up, high", "down"))


@pytest.mark.parametrize(
    ("settings", "response"),
    [
        ({"target": "amount"}, lambda model, rows, _: model.predict(rows)["prediction"]),
        ({"target": "flag"}, lambda model, rows, _: model.predict(rows, decision=True)["decision"]),
        ({"target": "kind"}, lambda model, rows, label: model.predict(rows)["prediction"] == label),
        (
            {"target": "kind", "probability": True},
            lambda model, rows, label: model.predict(rows, proba=True)[f"prob_{label}"],
        ),
    ],
)
def test_it_is_the_mean_response_with_the_column_set(mixed, settings, response):
    model = svmcli.fit(mixed, features="a,day,level", **settings)
    table = dependence(Evidence(model))
    assert table["feature"].unique().tolist() == ["a", "day", "level"]
    assert table["value"].min() == pytest.approx(mixed["a"].quantile(0.05))
    for _, line in table.groupby("feature").tail(2).iterrows():
        value = line["value"] if pd.isna(line["level"]) else line["level"]
        rows = mixed.assign(**{line["feature"]: value})
        assert line["dependence"] == pytest.approx(response(model, rows, line.get("class")).mean())


def test_many_columns_give_way_to_the_most_important(blobs):
    model = svmcli.fit(blobs, target="amount", features="a,b,noise")
    assert dependence(Evidence(model), most=2)["feature"].unique().tolist() == ["a", "b"]


def test_a_grid_holds_the_others_at_the_slice_or_at_typical_values(mixed):
    model = svmcli.fit(mixed, target="amount", features="a,b,day,level,kind")
    grid = response_grid(Evidence(model), 1, "a", ["level=up, high", "day=2024-03-01,KIND=r"])
    held = {"b": sorted(mixed["b"])[74], "level": "up, high", "day": "2024-03-01", "kind": "r"}
    expected = model.predict(pd.DataFrame({"a": grid.axes[0], **held}))["prediction"]
    np.testing.assert_allclose(grid.predicted, expected)
    assert grid.held.startswith("level=up, high, day=2024-03-01, kind=r, b=")


def test_a_grid_keeps_the_order_of_its_columns(blobs):
    model = svmcli.fit(blobs, target="kind", features="a,b")
    grid = response_grid(Evidence(model), 2, "b,a")
    b, a = (values.ravel() for values in np.meshgrid(*grid.axes))
    expected = model.predict(pd.DataFrame({"a": a, "b": b}))["prediction"]
    assert np.array(model.target.labels)[grid.predicted.ravel()].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("columns", "held", "message"),
    [
        ("level", (), "one numeric column, not level"),
        ("a,b", (), "one numeric column, not a, b"),
        ("a", "a=1", "is an axis"),
        ("a", "b", "has no value"),
        ("a", "b=many", "give a number"),
        ("a", {"day": "soon"}, "give a date"),
        ("a", "level=dwn", "did you mean down"),
        ("a", "levl=down", "did you mean level"),
    ],
)
def test_a_wrong_grid_is_refused(mixed, columns, held, message):
    model = svmcli.fit(mixed, target="amount", features="a,b,day,level")
    with pytest.raises(svmcli.SvmError, match=message):
        response_grid(Evidence(model), 1, columns, held)
