"""The default recipe keeps the signal of untidy columns, and leaves tidy ones as they were."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from svmcli.steps import default_recipe, learn_recipe, target_scaling
from tests.steps.tables import baked, table

N_ROWS = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def features(columns, new=None, **options):
    """Return the default recipe's features and notes, for the training rows or for new ones."""
    recipe, prepared = learn_recipe(default_recipe(**options), table(columns))
    if new is not None:
        prepared = recipe.apply(table(new))
    return pd.DataFrame(prepared.matrix, columns=prepared.names), prepared.notes


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_well_behaved_columns_are_scaled_as_in_the_classic_recipe(rng, kernel):
    columns = {
        "normal": rng.normal(5, 2, N_ROWS),
        "skewed": rng.exponential(size=N_ROWS),
        "count": rng.poisson(0.3, N_ROWS),
        "flag": rng.binomial(1, 0.2, N_ROWS),
        "tiny": rng.normal(size=N_ROWS) * 1e-17,
        "seconds": 1.7e9 + rng.integers(3, size=N_ROWS),
        "two_gaps": np.r_[np.nan, np.nan, rng.uniform(size=N_ROWS - 2)],
    }
    found, notes = features(columns, kernel=kernel)
    assert_array_equal(found, features(columns, kernel=kernel, classic=True)[0])
    assert not notes


@pytest.mark.parametrize("n_rows", [N_ROWS, 20_000])
@pytest.mark.parametrize(("wild", "share"), [(1e7, 0), (1e300, 0), (-9999, 0.03), (-9999, 0.6)])
def test_a_wild_value_moves_to_the_nearer_edge(rng, n_rows, wild, share):
    heights = rng.normal(170, 9, n_rows)
    marked = (rng.random(n_rows) < share) | (np.arange(n_rows) == 7)
    edge = heights[~marked].max() if wild > 0 else heights[~marked].min()
    found, notes = features({"x": np.where(marked, wild, heights)})
    assert_allclose(found["x"], features({"x": np.where(marked, edge, heights)})[0]["x"])
    assert notes[0].startswith("x: wild values count as the nearest ordinary one")
    assert found.iloc[:, 1:].to_numpy().T.tolist() == [marked.tolist()] * (share > 0)


def test_a_value_that_is_named_as_real_is_not_wild(rng):
    values = np.r_[rng.normal(170, 9, N_ROWS), 9999, -9999]
    found = features({"x": values}, real=[9999])[0]["x"].to_numpy()
    assert found[-2] > found[:-2].max()
    assert found[-1] == found[:-2].min()


def test_markers_among_few_values(rng):
    answers = rng.choice([1, 2, 3, 4, 5, 97, 98, 99], N_ROWS, p=[0.188] * 5 + [0.02] * 3)
    found = features({"x": answers})[0]
    assert_array_equal(found.iloc[:, 1:], answers[:, None] == [97, 98, 99])


def test_a_far_group_of_many_values_keeps_its_detail(rng):
    wholesale = rng.random(N_ROWS) < 0.1
    amount = np.where(wholesale, rng.uniform(1e4, 1e5, N_ROWS), rng.uniform(10, 100, N_ROWS))
    found, _ = features({"x": amount}, kernel="linear")
    assert np.corrcoef(found["x"], amount)[0, 1] == pytest.approx(1)
    assert found["x_log"][~wholesale].std() > 0.2


@pytest.mark.parametrize("tail", [np.exp, lambda x: 50 - np.exp(-x), np.sinh])
def test_a_long_tail_is_straightened(rng, tail):
    x = rng.uniform(-3, 3, N_ROWS) * rng.uniform(0.2, 3, N_ROWS)
    assert np.corrcoef(features({"x": tail(x)})[0]["x"], x)[0, 1] > 0.95
    linear, _ = features({"x": tail(x)}, kernel="linear")
    assert np.corrcoef(linear["x_log"], x)[0, 1] > 0.95
    assert np.corrcoef(linear["x"], tail(x))[0, 1] == pytest.approx(1)


def test_a_rare_flag_is_not_magnified():
    found, _ = features({"rare": 5.0 * (np.arange(N_ROWS) < 6)})
    assert np.ptp(found["rare"]) == pytest.approx(1)


@pytest.mark.parametrize(
    "values",
    [[0.7 + 0.1, 0.8], [0.8, float(np.float32(0.8))], [0, 0.1 + 0.2 - 0.3, 0.7 + 0.1 - 0.8]],
)
def test_a_column_of_rounding_errors_is_dropped(rng, values):
    columns = {"x": rng.normal(size=50), "total": rng.choice(values, 50)}
    assert list(features(columns)[0]) == ["x"]


def test_gaps_in_the_same_rows_share_one_indicator(rng):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    frame.loc[:9, ["a", "b"]] = np.nan
    frame.loc[20:22, "c"] = np.nan
    found, _ = features(frame)
    assert list(found) == ["a", "b", "c", "a_missing"]
    assert_array_equal(found["a_missing"], frame["a"].isna())


def test_only_a_local_kernel_holds_new_values_within_the_training_range():
    training = {"year": [2010, 2011] * 10}
    new = {"year": [2011, 2015, 1990]}
    found, notes = features(training, new)
    assert found["year"].tolist() == [found["year"][0], found["year"][0], -found["year"][0]]
    assert notes == [
        "rows beyond the training range, which count as being at its edge: 2 (in year)"
    ]
    for options in {"kernel": "linear"}, {"task": "novelty"}, {"classic": True}:
        found, notes = features(training, new, **options)
        assert found["year"][1] == pytest.approx(9 * found["year"][0])
        assert not notes


def test_values_just_beyond_the_range_get_a_note_only_if_they_are_many():
    training = {"batch": np.arange(100)}
    assert not features(training, {"batch": np.arange(50, 102)})[1]
    assert "edge: 10 (in batch)" in features(training, {"batch": np.arange(100, 110)})[1][0]


def test_in_novelty_detection_a_wild_value_stays_far(rng):
    training = {"x": np.r_[1e7, rng.normal(size=N_ROWS - 1)], "zero": 0, "tiny": 1e-9}
    training["empty"] = np.nan
    new = {"x": [-2, 2, 1e7, 0, 0], "zero": [0, 0, 0, 70, 0], "tiny": [1e-9] * 4 + [1e-6]}
    new["empty"] = 1
    found = features(training, new, task="novelty")[0].to_numpy()
    assert found[1, 0] - found[0, 0] > 2
    assert (np.abs(found).max(axis=1) > 10).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("start", "frequency", "periods", "parts"),
    [
        ("2022-03-07", "h", 168, "day_sin day_cos week_sin week_cos days"),
        ("2022-03-07", "D", 60, "week_sin week_cos days"),
        ("2022-03-07", "W", 110, "year_sin year_cos days"),
        ("2022-03-01", "MS", 30, "year_sin year_cos days"),
        ("1970-01-01", "17min", 80, "day_sin day_cos"),
    ],
)
def test_a_date_gives_the_cycles_that_training_covers(start, frequency, periods, parts):
    columns = {"t": pd.date_range(start, periods=periods, freq=frequency)}
    names = [f"t_{part}" for part in parts.split()]
    assert list(features(columns)[0]) == names
    assert list(features(columns, time="t")[0]) == names
    assert list(features(columns, task="novelty")[0]) == [
        name for name in names if name != "t_days"
    ]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_later_dates_repeat_their_cycles_and_stop_the_trend(kernel):
    week = pd.date_range("2022-03-07", periods=168, freq="h")
    before, _ = features({"t": week}, kernel=kernel)
    after, notes = features({"t": week}, {"t": week + pd.Timedelta(weeks=90)}, kernel=kernel)
    assert_allclose(after.drop(columns="t_days"), before.drop(columns="t_days"), atol=1e-12)
    assert_allclose(after["t_day_sin"], np.sin(2 * np.pi * week.hour / 24), atol=1e-12)
    assert (after["t_days"] == before["t_days"].max()).all()
    assert "168 (in t)" in notes[0]


def test_a_time_column_need_not_be_a_date():
    assert list(features({"t": [1, 2, 3]}, time="t")[0]) == ["t"]


@pytest.mark.parametrize("density", [0.05, 0.8])
def test_normalize_and_range_scale_sparse_input(rng, density):
    matrix = rng.normal(size=(200, 4)) * [1e-3, 1, 1e3, 1e6] * (rng.random((200, 4)) < density)
    is_dense = density > 0.1
    standard = StandardScaler(with_mean=is_dense).fit_transform(matrix) * np.sqrt(199 / 200)
    assert_allclose(baked(["normalize"], table({}, matrix)), standard)
    scaler = MinMaxScaler() if is_dense else MaxAbsScaler()
    assert_allclose(baked(["range"], table({}, matrix)), scaler.fit_transform(matrix), atol=1e-12)


def test_word_weights_are_not_normalized():
    data = table({"text": ["to be", "or not", "to be or"]})
    words = [{"tfidf": {"columns": ["text"]}}]
    assert_array_equal(baked([*words, "normalize"], data), baked(words, data))


@settings(max_examples=25)
@given(st.integers(-300, 290), st.integers(0, 99))
def test_the_unit_of_a_column_changes_nothing(exponent, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=80)
    frame = pd.DataFrame({"a": x, "b": np.exp(3 * x), "c": np.r_[9999, x[1:]]})
    assert_allclose(features(frame * 10.0**exponent)[0], features(frame)[0], atol=1e-9)


def test_a_target_is_scaled_by_its_mean_and_standard_deviation(rng):
    y = rng.gamma(2, size=N_ROWS)
    assert target_scaling(y) == (y.mean(), y.std(ddof=1))
    assert_allclose(target_scaling(y * 1e-300), np.multiply(target_scaling(y), 1e-300))


def test_a_few_high_doses_keep_their_differences(rng):
    dose = rng.choice([0, 1, 2, 3, 100, 200], N_ROWS)
    found, _ = features({"x": dose}, kernel="linear")
    assert len(found.drop_duplicates()) == 6
