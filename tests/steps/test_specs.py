import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmcli.errors import SvmError
from svmcli.steps import STEPS, default_recipe, parse_recipe, recipe_axes


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["zv", "normalise"], r"\(1,\): there is no step normalise; did you mean normalize"),
        ([{"corr": {"treshold": 1}}], r"'treshold'\): .* did you mean threshold"),
        ([{"corr": {"threshold": 2}}], "threshold of corr must be a number from 0 to 1, not 2"),
        ([{"corr": {"threshold": [0.8, 0.9]}}], "must be a number"),
        ([{"log": {"offset": float("nan")}}], "must be a number"),
        ([{"pca": {"num_comp": 1.5}}], "a whole number of at least 1"),
        ([{"pca": {"num_comp": True}}], "a whole number"),
        ([{"dummy": {"one_hot": "maybe"}}], "true or false"),
        ([{"date": {"parts": ["mnth"]}}], "did you mean month"),
        ([{"zv": {"columns": [["a"]]}}], "a list of names"),
        ([{"corr": 0.9}], "need names"),
        ([{"zv": None, "nzv": None}], "one step"),
        ("zv", "a list of steps"),
        (["zv"] * 1001, "at most 1000"),
    ],
)
def test_mistakes_are_placed_and_explained(entries, message):
    with pytest.raises(SvmError, match=message):
        parse_recipe(entries, str)


def test_a_recipe_reads_back_what_it_writes():
    specs = default_recipe(corr=0.8, categorical=["1"], text=["t"], smiles=["m"], lincomb=True)
    assert parse_recipe([spec.entry() for spec in specs]) == specs


def test_lists_and_ranges_are_axes_unless_the_setting_is_a_list():
    span = {"from": 1, "to": 3}
    entries = [
        {"corr": {"threshold": [0.8, 0.9], "columns": ["a", 3]}},
        {"pca": {"num_comp": span}},
    ]
    specs, axes = recipe_axes(entries)
    assert axes == {(0, "threshold"): [0.8, 0.9], (1, "num_comp"): span}
    assert specs[0].changed(threshold=0.8).resolved() == {"columns": ["a", "3"], "threshold": 0.8}
    with pytest.raises(SvmError, match="from 0 to 1"):
        specs[0].changed(threshold=8)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.integers(), inner, max_size=2),
    max_leaves=3,
)


@given(VALUES)
def test_any_value_is_taken_in_its_declared_type_or_refused_clearly(value):
    for name, step in STEPS.items():
        for key, setting in step.declared().items():
            with contextlib.suppress(SvmError):
                found = parse_recipe([{name: {key: value}}])[0].settings[key]
                assert found is None or type(found) is setting.type
