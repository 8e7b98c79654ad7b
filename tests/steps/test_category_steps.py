import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svmcli.errors import SvmError
from svmcli.runtime import host
from svmcli.steps import default_recipe, learn_recipe
from tests.steps.tables import baked, learned, table


def test_dummy_agrees_with_pandas():
    data = table({"c": list("cabca"), "x": range(5), "d": list("yyxxy")})
    for one_hot in (False, True):
        expected = pd.get_dummies(data.frame, drop_first=not one_hot, dtype=float)
        pd.testing.assert_frame_equal(baked([{"dummy": {"one_hot": one_hot}}], data), expected)


def test_an_unseen_level_sets_no_indicator_and_a_gap_stays_a_gap():
    recipe = learned([{"dummy": {"one_hot": True}}], table({"c": ["a", "b"]}))
    prepared = recipe.apply(table({"c": ["z", "b", "z", None, "y"]}))
    assert_array_equal(prepared.matrix, [[0, 0], [0, 1], [0, 0], [np.nan] * 2, [0, 0]])
    assert prepared.usable.tolist() == [True, True, True, False, True]
    assert prepared.notes == [
        "column c: not seen in training, so no indicator is set: z (2 rows), y (1 row)",
        "rows with a gap that the recipe does not fill: 1 (in c_a, c_b)",
    ]


def test_very_many_levels_never_explode():
    cities = [f"c{number}" for number in range(3000)] + ["zurich"] * 5
    recipe, prepared = learn_recipe(default_recipe(), table({"city": cities}))
    assert prepared.matrix.shape == (3005, 100)
    assert prepared.names[-2:] == ["city_zurich", "city_other"]
    assert (prepared.matrix.sum(axis=1) == 1).all()
    assert "3001 levels, so the rarest 2902 share" in prepared.notes[0]
    assert not recipe.apply(table({"city": ["nowhere"]})).matrix.any()


def test_new_names_never_take_an_existing_one():
    data = table({"a": ["b_c", "x"], "a_b": ["c", "d"], "a_x": [5, 6]})
    found = baked([{"dummy": {"one_hot": True}}], data)
    assert list(found) == ["a_x", "a_b_c", "a_x_2", "a_b_c_2", "a_b_d"]
    assert found.a_x.tolist() == [5, 6]


def test_relabelling():
    training = table({"c": ["b"] * 15 + ["other"] * 15 + ["rare", None], "d": list("xy") * 16})
    new = table({"c": ["rare", "zzz", None, "b"], "d": list("xyzx")})

    def levels(entry, column="c"):
        return baked([entry], training, new)[column].fillna("").tolist()

    assert levels("other") == ["other", "other", "", "b"]
    assert levels("other", "d") == list("xyzx")
    assert levels("novel") == ["rare", "new", "", "b"]
    assert levels({"unknown": {"level": "?"}}) == ["rare", "zzz", "?", "b"]
    assert levels("impute_mode") == ["rare", "zzz", "b", "b"]
    notes = learned(["other"], training).transform(new).notes
    assert notes == ("column c: not seen in training, so counted as other: zzz (1 row)",)


def test_categorical_names_levels_as_people_write_numbers():
    found = baked(["categorical"], table({"x": [2007, 0.5, -0.0, 0, np.nan]}))
    assert found.x.fillna("").tolist() == ["2007", "0.5", "0", "0", ""]


def test_date_parts_agree_with_pandas():
    times = pd.Series(pd.to_datetime(["1969-12-31 23:30", "2024-02-29 06:00", None]))
    parts = ["days", "year", "month", "day", "day_of_year", "weekday", "hour"]
    found = baked([{"date": {"parts": parts}}], table({"t": times}))
    t = times.dt
    days = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    expected = [
        days,
        t.year,
        t.month,
        t.day,
        t.day_of_year,
        t.day_of_week + 1,
        t.hour + t.minute / 60,
    ]
    assert list(found) == [f"t_{part}" for part in parts]
    assert_allclose(found, np.transpose(expected))
    assert list(baked(["date"], table({"t": t.normalize()}))) == ["t_days", "t_month", "t_weekday"]


def test_indicators_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 10**8)
    codes = pd.Categorical.from_codes(np.arange(200_000) % 100, [f"{n:02}" for n in range(100)])
    with pytest.raises(SvmError, match=r"99 indicators for 200,000 rows needs 0\.3 GB"):
        learned(["dummy"], table({"c": codes}))


def test_ordinal_numbers_the_levels_in_the_order_given():
    entries = [{"ordinal": {"levels": ["poor", "fair", "good"]}}]
    training = table({"grade": ["good", "poor", None]})
    new = table({"grade": ["fair", "good", "superb", None, "poor"]})
    np.testing.assert_array_equal(baked(entries, training, new)["grade"], [2, 3, np.nan, np.nan, 1])
    assert "superb" in learned(entries, training).transform(new).notes[0]
    with pytest.raises(SvmError, match=r"row 3, column grade: .*superb is not among"):
        learned(entries, new)


@pytest.mark.parametrize("settings", [{}, {"levels": ["a", "a"]}])
def test_ordinal_needs_distinct_levels(settings):
    with pytest.raises(SvmError, match="each level once"):
        learned([{"ordinal": settings}], table({"grade": ["a"]}))
