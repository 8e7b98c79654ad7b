"""Which rows are found to belong together: copies, one person's, a series, a scaffold."""

import numpy as np
import pandas as pd
import pytest

from svmcli import SvmError
from svmcli.workflow.data.dataset import prepare
from svmcli.workflow.settings.config import configure


@pytest.fixture
def random():
    return np.random.default_rng(0)


def dataset(frame, **options):
    return prepare(frame, configure({"target": "y", **options})).everything


def table(values, random):
    """Return the values as predictors, with a target that has nothing to do with them."""
    return pd.DataFrame(values).add_prefix("x").assign(y=random.choice(["a", "b"], len(values)))


def visits(random, name="patient_id"):
    person = np.arange(360) // 6
    frame = table(random.normal(size=(60, 8)), random).iloc[person].reset_index(drop=True)
    frame.iloc[:, :8] += 0.1 * random.normal(size=(360, 8))
    return frame.assign(**{name: [f"p{number}" for number in person]})


def sensors(random, rows=700):
    """Return random walks, with a target that drifts by itself."""
    walks = random.normal(size=(rows, 5)).cumsum(axis=0)
    drift = np.sin(np.arange(rows) / 15 + random.normal(size=rows).cumsum() / 8)
    return pd.DataFrame(walks).add_prefix("x").assign(y=np.where(drift > 0, "a", "b"))


def cross_validated(svm, frame, options=""):
    frame.to_csv("d.csv", index=False)
    result = svm(f"fit d.csv -t y -C 30 --cv 5 --format json {options}")
    return result.json["cv_accuracy"], result.err


@pytest.mark.parametrize(
    ("make", "overruled"),
    [
        (lambda random: pd.concat([table(random.normal(size=(120, 10)), random)] * 4), "rows"),
        (visits, "none"),
        (sensors, "none"),
    ],
)
def test_noise_scores_as_noise_unless_the_user_insists(svm, random, make, overruled):
    frame = make(random)
    score, notes = cross_validated(svm, frame)
    assert score < 0.65 and f"--group {overruled}" in notes
    assert cross_validated(svm, frame, f"--group {overruled}")[0] > 0.85


@pytest.mark.parametrize(
    ("values", "by_chance"),
    [
        (lambda random: random.integers(3, size=(600, 3)), True),
        (lambda random: random.integers(18, 80, size=(900, 1)), True),
        (lambda random: np.eye(12)[random.integers(12, size=600)], True),
        (lambda random: random.integers(9, size=(600, 1)) * [1, 2, 3], True),
        (lambda random: random.integers(2, size=(200, 11)), False),
        (lambda random: random.normal(size=(200, 1)), False),
    ],
)
def test_rows_repeat_by_chance_only_if_few_are_possible(random, values, by_chance):
    frame = pd.concat([table(values(random), random)] * 5)
    assert dataset(frame).design.chance_repeats == by_chance


@pytest.mark.parametrize("name", ["patient_id", "Subject", "CustomerNo", "sample_id"])
def test_an_identifier_whose_rows_share_the_target_is_the_group(random, name):
    found = dataset(visits(random, name))
    assert found.roles.group == name and name not in found.roles.predictors
    assert found.groups.max() == 59
    assert len(found.take(np.arange(48)).folds(configure({"cv": 10}).settings)) == 8


def test_other_columns_of_levels_stay_predictors(random):
    assert "shop" in dataset(visits(random, "shop")).roles.predictors
    unrelated = visits(random).assign(y=random.choice(["a", "b"], 360))
    assert "patient_id" in dataset(unrelated).roles.predictors


def test_people_who_share_a_row_stay_together(random):
    frame = visits(random)
    again = frame[:6].assign(patient_id="entered twice")
    groups = dataset(pd.concat([frame, again])).groups
    assert groups[0] == groups[-1] and groups.max() == 59


def test_an_empty_identifier_stands_alone(random):
    frame = visits(random)
    frame.loc[:5, "patient_id"] = None
    assert dataset(frame).groups.max() == 59 + 5


def test_a_shuffled_series_is_found_by_its_dates(random):
    frame = sensors(random).assign(taken=pd.date_range("2024-03-04", periods=700, freq="10min"))
    order = random.permutation(700)
    assert (dataset(frame.iloc[order]).design.sequence == order).all()


@pytest.mark.parametrize("keys", ["x0", "y", "kind", ["kind", "x0"], ["y", "x1"]])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_sorted_table_is_no_series(random, keys, task):
    kind = random.integers(12, size=1500)
    size = random.normal(size=(1500, 1)) + 4 * random.normal(size=(12, 4))[kind]
    frame = pd.DataFrame(size + 0.1 * random.normal(size=(1500, 4))).add_prefix("x")
    y = kind % 6 if task == "classification" else frame.x0 + random.normal(size=1500)
    frame = frame.assign(kind=[f"k{each}" for each in kind], y=y)
    assert dataset(frame.sort_values(keys, kind="stable")).design.sequence is None


def test_real_tables_have_no_inferred_groups(shared):
    index = pd.read_csv(shared / "data" / "quality" / "index.csv")
    for name, target in zip(index.iloc[:, 0], index.target, strict=True):
        found = dataset(shared / "data" / "quality" / f"{name}_train.csv.gz", target=target)
        assert (found.roles.group, found.roles.stretches, found.roles.id) == (None, False, []), name


def test_a_time_column_of_numbers_is_no_predictor(random):
    frame = table(random.normal(size=(50, 2)), random).assign(week=np.arange(50) // 5)
    assert dataset(frame, time="week", cv=2).roles.predictors == ["x0", "x1"]
    assert dataset(frame, time="week", cv=2, features="x0,week").roles.predictors == ["x0", "week"]


def test_molecules_are_grouped_by_scaffold():
    pytest.importorskip("rdkit")
    smiles = ["Cc1ccccc1", "Oc1ccccc1", "CC1CCCCC1", "C1CCCCC1N", "CCO", "CCCN", "c1ccncc1", "x("]
    frame = pd.DataFrame({"smiles": smiles, "y": ["a", "b"] * 4})
    groups = dataset(frame, smiles="smiles", group="scaffold", cv=2).groups
    assert pd.factorize(groups)[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 4]
    with pytest.raises(SvmError, match="--smiles"):
        dataset(frame, group="scaffold", cv=2)
    named = frame.assign(scaffold=np.arange(8) % 3)
    assert dataset(named, smiles="smiles", group="scaffold", cv=2).roles.group == "scaffold"


def test_a_table_sorted_by_one_column_with_ties_in_price_order_is_no_series(shared):
    diamonds = pd.read_csv(shared / "data" / "bench" / "diamonds.csv.gz")
    found = dataset(diamonds.sort_values("depth", kind="stable"), target="price")
    assert not found.roles.stretches


@pytest.mark.parametrize("name", ["subj", "pid", "name", "animal", "respondent_uuid"])
def test_people_go_by_many_names(random, name):
    assert dataset(visits(random, name)).roles.group == name


def test_an_amount_for_each_person_is_no_identifier(random):
    frame = table(random.normal(size=(400, 2)), random)
    frame["cost_per_patient"] = random.integers(30, size=400)
    frame["y"] = frame.cost_per_patient > 15
    assert "cost_per_patient" in dataset(frame).roles.predictors


def test_a_shop_that_explains_most_of_a_number_stays_a_predictor(random):
    shop = random.integers(50, size=1000)
    frame = table(random.normal(size=(1000, 2)), random).assign(shop_id=[f"s{s}" for s in shop])
    frame["y"] = random.normal(size=50)[shop] + 0.05 * random.normal(size=1000)
    assert "shop_id" in dataset(frame).roles.predictors


@pytest.mark.parametrize(
    ("name", "make", "is_counter"),
    [
        ("k", lambda random: np.arange(-200, 200), True),
        ("k", lambda random: random.integers(1, 200, 400).cumsum(), True),
        ("k", lambda random: 900_000 - random.integers(1, 300, 400).cumsum(), True),
        ("k", lambda random: np.sort(random.integers(10**8, size=400)), False),
        ("year_built", lambda random: random.permutation(400) + 1600, False),
    ],
)
def test_a_counter_may_start_anywhere_and_run_either_way(random, name, make, is_counter):
    frame = table(random.normal(size=(400, 2)), random).assign(**{name: make(random)})
    assert dataset(frame).roles.id == [name] * is_counter


def test_a_marker_in_the_target_counts_as_missing_in_every_score(svm, random):
    frame = table(random.normal(size=(200, 2)), random)
    frame["y"] = np.where(np.arange(200) % 20 == 0, -9999, frame.x0)
    frame[:100].to_csv("d.csv", index=False)
    frame[100:].to_csv("new.csv", index=False)
    fitted = svm("fit d.csv --cv 3 -o m.svm --format json")
    assert "marker -9999: 5 rows" in fitted.err
    assert fitted.json["rows"] == 95 and fitted.json["cv_rmse"] < 0.5
    [rmse] = svm("evaluate m.svm new.csv --metric rmse --format json").json
    assert rmse["n"] == 95 and rmse["estimate"] < 0.5
    assert svm("fit d.csv --recipe classic -o m.svm --format json").json["rows"] == 100


def test_a_holdout_and_its_folds_speak_of_copies_once(svm, random):
    frame = pd.concat([table(random.normal(size=(60, 3)), random)] * 2)
    assert cross_validated(svm, frame, "--holdout 0.25")[1].count("repeat another") == 1
