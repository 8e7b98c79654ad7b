import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmcli import SvmError
from svmcli.settings.config import configure
from svmcli.settings.declared import SETTINGS


@pytest.fixture
def read(tmp_path):
    def from_text(text, search=False, **options):
        (tmp_path / "c.yaml").write_text(text)
        return configure(options, tmp_path / "c.yaml", search)

    return from_text


def test_values_are_read_as_meant(read, tmp_path):
    text = "data: a.csv\nC: 2\ngamma: [1e-3]\nclass-weight: {yes: 5, no: 1}\npositive: +1\nid: [01]"
    settings = read(text, cost="3").settings
    assert settings.data == str(tmp_path / "a.csv")
    assert (settings.cost, settings.gamma, settings.positive) == (3, 0.001, "+1")
    assert settings.class_weight == (("yes", 5), ("no", 1))
    assert settings.id == ("01",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cots: 10", "line 2: there is no setting cots; did you mean cost"),
        ("cost: -1", "line 2: needs a number above 0"),
        ("cost: true", "line 2: needs a number"),
        ("C: 1\ncost: 2", "line 3: cost is given twice"),
        ("degree: 2", "line 2: degree does not apply"),
        ("cost: [1, 2]", "line 2: cost has several values"),
        ("search: race", "line 2: search belongs to a search"),
        ("holdout: [0.1, 0.2]", "not a list"),
        ("recipe:\n- dummy\n- normalise", "line 4: there is no step normalise"),
        ("recipe:\n- corr: {threshold: [0.5, 0.6]}", "corr.threshold has several values"),
        ("grid:\n- cost: 1", "use svm tune"),
    ],
)
def test_mistakes_name_their_line(read, text, message):
    with pytest.raises(SvmError, match=message):
        read(f"seed: 1\n{text}")


def test_an_axis_multiplies_only_the_kernels_it_applies_to(read):
    config = read(
        """
        kernel: [linear, radial]
        cost: {from: 0.25, to: 2048, steps: 14, scale: log}
        gamma: [1e-3, scale]
        metric: [rmse, mae]
        recipe:
          - dummy: {columns: [a, b]}
          - corr: {threshold: [0.8, 0.9]}
        """,
        search=True,
    )
    found = config.candidates()
    assert len(found) == 14 * 2 + 14 * 2 * 2
    assert config.settings.cv == 10
    assert {each.cost for each in found} == {
        0.25 * 2**power for each in found for power in range(14)
    }
    assert {each.gamma for each in found if each.kernel == "linear"} == {None}
    position, key = config.blocks[0].axes["corr.threshold"].step
    assert [each.recipe[position].resolved()[key] for each in found[:2]] == [0.8, 0.9]


def test_grid_blocks_and_options(read):
    text = "cost: [1, 2]\ngrid:\n- {kernel: poly, degree: {from: 1, to: 3}}\n- {nu: [0.1, 0.2]}"
    config = read(text, search=True, task="classification")
    assert [(each.kernel, each.degree, each.nu) for each in config.candidates()][::2] == [
        ("poly", 1, None),
        ("poly", 3, None),
        ("poly", 2, None),
        ("rbf", None, 0.1),
    ]
    assert len(read(text, search=True, cost="5", task="classification").candidates()) == 5
    weights = configure({"class_weight": "none,balanced"}, search=True).candidates()
    assert [each.class_weight for each in weights] == ["none", "balanced"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cost: {from: 1, to: 9, steps: 9999}\ngamma: {from: 1, to: 9, steps: 9999}", "limit"),
        ("cost: {from: 1, to: 9, steps: 1e9}", "steps of the range"),
        ("cost: {from: 0, to: 9, scale: log}", "above 0"),
        ("cost: {from: 1, to: 9, step: 3}", "did you mean steps"),
        ("cost: []", "empty"),
        ("kernel: [linear, rbf]\ndegree: [2, 3]", "does not apply"),
        ("grid:\n- target: y", "line 2: target must be the same"),
    ],
)
def test_bad_grids(read, text, message):
    with pytest.raises(SvmError, match=message):
        read(text, search=True).candidates()


WORDS = st.sampled_from(
    ["from", "to", "steps", "corr", "threshold", "cost", "auto", "", "a=1", "[", "1,2"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.floats() | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from([*SETTINGS, "grid"]), VALUES, max_size=2), st.booleans())
def test_any_config_gives_settings_or_a_clear_error(read, content, search):
    try:
        found = read(json.dumps(content), search).single()
    except SvmError as error:
        assert "c.yaml" in str(error)
    else:
        assert configure(found.changed()).single().changed() == found.changed()
