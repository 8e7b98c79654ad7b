"""What every step must do. A new step joins these tests by its entry in STEPS."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from svmcli.errors import SvmError
from svmcli.files.archive import load_archive, save_archive
from svmcli.steps import STEPS, Columns, Recipe, parse_recipe
from svmcli.steps.engine.recipe import learn_steps
from tests.steps.tables import any_target, frame_of, learned, table

TRAINING = np.arange(50)
SETTINGS = {
    "categorical": {"columns": ["rare"]},
    "ordinal": {"columns": ["colour"], "levels": ["red", "green", "blue", "mauve", "aqua"]},
    "rfe": {"max_features": 2},
    "log": {"offset": 10},
    "tfidf": {"columns": ["words"]},
    "fingerprint": {"columns": ["smiles"], "features": "wl"},
}

pytestmark = pytest.mark.parametrize("name", STEPS)


@pytest.fixture(scope="module")
def frame():
    """Return a table that every step changes. Its last rows bring new levels and extremes."""
    rng = np.random.default_rng(0)
    size = rng.lognormal(size=60)
    frame = pd.DataFrame(
        {
            "size": size,
            "colour": ["red", "green", "blue"] * 20,
            "twice": 2 * size,
            "gappy": np.where(np.arange(60) % 7 == 3, np.nan, rng.normal(size=60)),
            "marked": np.where(np.arange(60) % 9 == 4, 9999, rng.uniform(size=60)),
            "constant": 0.1,
            "rare": np.arange(60) == 5,
            "when": pd.date_range("2020-02-27", periods=60, freq="31h"),
            "words": rng.choice(["to be", "or not to be", "that is it"], 60),
            "smiles": rng.choice(["CCO", "c1ccccc1", "CC(=O)N"], 60),
        }
    ).astype({"rare": float})
    frame.loc[0, "colour"] = "mauve"
    frame.loc[[2, 51], ["colour", "when", "words", "smiles"]] = None
    frame.loc[55, ["size", "constant", "colour", "words", "smiles"]] = [99, 7, "aqua", "be a", "CS"]
    return frame


def entries(name):
    return [{name: SETTINGS.get(name, {})}]


def saved(recipe, path):
    save_archive(path, recipe.state())
    return path.read_bytes()


def test_changes_the_data_and_tells_what_it_learned(name, frame):
    data = Columns.of(table(frame))
    before = frame_of(data)
    recipe = learned(entries(name), data.take(TRAINING))
    after = recipe.transform(data)
    assert not (frame_of(after).equals(before) and after.usable.all())
    assert set(recipe.tidy()["step"]) == {name}
    assert_frame_equal(frame_of(data), before)


def test_learns_from_training_rows_only(name, frame, tmp_path):
    whole = Columns.of(table(frame))
    learned(entries(name), whole)  # whatever is shared between folds now knows all rows
    in_fold = learned(entries(name), whole.take(TRAINING))
    alone = learned(entries(name), table(frame.iloc[TRAINING]))
    assert saved(in_fold, tmp_path / "a") == saved(alone, tmp_path / "b")


def test_training_rows_come_out_as_when_applied(name, frame):
    if name == "target_encode":
        pytest.skip("it cross-fits the training rows")
    recipe, data = learn_steps(parse_recipe(entries(name)), table(frame), target=any_target(frame))
    assert_frame_equal(frame_of(data), frame_of(recipe.transform(table(frame))), check_exact=True)


def test_survives_saving(name, frame, tmp_path):
    recipe = learned(entries(name), table(frame.iloc[TRAINING]))
    first = saved(recipe, tmp_path / "a")
    loaded = Recipe.from_state(load_archive(tmp_path / "a")[1])
    sent = pickle.loads(pickle.dumps(Columns.of(table(frame))))
    expected = frame_of(recipe.transform(table(frame)))
    assert_frame_equal(frame_of(loaded.transform(sent)), expected, check_exact=True)
    assert_frame_equal(loaded.tidy(), recipe.tidy())
    assert saved(loaded, tmp_path / "b") == first


def test_a_row_alone_is_as_in_a_batch(name, frame):
    recipe = learned(entries(name), table(frame.iloc[TRAINING]))
    batch = recipe.transform(table(frame))
    for row in [51, 52, 55, 59]:
        alone = recipe.transform(table(frame.iloc[[row]]))
        expected = frame_of(batch.take(np.array([row])))
        assert_frame_equal(frame_of(alone), expected, rtol=1e-12, atol=1e-12)
        assert alone.usable[0] == batch.usable[row]


def test_zero_rows(name, frame):
    recipe = learned(entries(name), table(frame))
    empty = recipe.transform(table(frame.iloc[:0]))
    assert frame_of(empty).shape == (0, len(recipe.transform(table(frame)).kinds))
    with pytest.raises(SvmError, match="no rows"):
        learned(entries(name), table(frame.iloc[:0]))


def test_one_training_row(name, frame):
    recipe = learned(entries(name), table(frame.iloc[:1]))
    assert len(frame_of(recipe.transform(table(frame)))) == len(frame)


def test_an_empty_selection_changes_nothing(name, frame):
    recipe = learned([{name: {"columns": ["-all"]}}], table(frame))
    assert_frame_equal(frame_of(recipe.transform(table(frame))), frame_of(Columns.of(table(frame))))


def test_missing_columns_are_named(name, frame):
    with pytest.raises(SvmError, match=f"step {name}: .*colur.*did you mean colour"):
        learned([{name: {"columns": ["colur"]}}], table(frame))
    with pytest.raises(SvmError, match="missing: colour, words"):
        learned(entries(name), table(frame)).apply(table(frame.drop(columns=["colour", "words"])))


def test_columns_are_matched_by_name(name, frame):
    recipe = learned(entries(name), table(frame))
    shuffled = table(frame.iloc[:, ::-1].assign(extra=1.0))
    assert_frame_equal(
        frame_of(recipe.transform(shuffled)), frame_of(recipe.transform(table(frame)))
    )


def test_every_feature_has_an_origin(name, frame):
    recipe = learned(entries(name), table(frame))
    origins = recipe.origins()
    assert len(origins) == len(recipe.features)
    assert all(origin.columns and set(origin.columns) <= set(frame) for origin in origins)


def test_defaults_pass_their_own_checks(name):
    for key, setting in STEPS[name].declared().items():
        assert setting.check(key, setting.default) == setting.default
