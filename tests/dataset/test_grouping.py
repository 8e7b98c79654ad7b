"""Which rows are found to belong together: copies, one person's, a scaffold."""

import numpy as np
import pandas as pd
import pytest

from svmcli import SvmError
from svmcli.dataset.inference import read_problem
from svmcli.settings.config import configure


@pytest.fixture
def random():
    return np.random.default_rng(0)


def dataset(frame, **options):
    return read_problem(frame, configure({"target": "y", **options})).everything


def table(values, random):
    """Return the values as predictors, with a target that has nothing to do with them."""
    return pd.DataFrame(values).add_prefix("x").assign(y=random.choice(["a", "b"], len(values)))


def visits(random, name="patient_id"):
    person = np.arange(360) // 6
    frame = table(random.normal(size=(60, 8)), random).iloc[person].reset_index(drop=True)
    frame.iloc[:, :8] += 0.1 * random.normal(size=(360, 8))
    return frame.assign(**{name: [f"p{number}" for number in person]})


def cross_validated(svm, frame, options=""):
    frame.to_csv("d.csv", index=False)
    result = svm(f"fit d.csv -t y -C 30 --cv 5 --format json {options}")
    return result.json["cv_accuracy"], result.err


@pytest.mark.parametrize(
    ("make", "overruled"),
    [
        (lambda random: pd.concat([table(random.normal(size=(120, 10)), random)] * 4), "rows"),
        (visits, "none"),
    ],
)
def test_noise_scores_as_noise_unless_the_user_insists(svm, random, make, overruled):
    frame = make(random)
    score, notes = cross_validated(svm, frame)
    assert score < 0.65
    assert f"--group {overruled}" in notes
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


@pytest.mark.parametrize("name", ["patient_id", "Subject", "CustomerNo", "id"])
def test_a_repeating_identifier_is_the_group(random, name):
    found = dataset(visits(random, name))
    assert found.roles.group == name
    assert name not in found.roles.predictors
    assert found.groups.max() == 59
    assert len(found.take(np.arange(48)).folds(configure({"cv": 10}).settings)) == 8


def test_other_columns_of_levels_stay_predictors(random):
    assert "shop" in dataset(visits(random, "shop")).roles.predictors
    assert "product_id" in dataset(visits(random, "product_id")).roles.predictors


def test_people_are_groups_whatever_their_targets(random):
    unrelated = visits(random).assign(y=random.choice(["a", "b"], 360))
    assert dataset(unrelated).roles.group == "patient_id"
    assert "patient_id" in dataset(unrelated, group="none").roles.predictors
    assert "patient_id" in dataset(unrelated, features="x0,patient_id").roles.predictors
    assert dataset(visits(random, "code"), id="code").roles.group == "code"


def test_people_who_share_a_row_are_still_separate_groups(random):
    frame = visits(random)
    assert dataset(pd.concat([frame, frame[:1].assign(patient_id="other")])).groups.max() == 60


def test_a_name_that_seldom_repeats_is_an_identifier_and_copies_stay_together(random):
    frame = pd.concat([table(random.normal(size=(100, 3)), random)] * 2)
    found = dataset(frame.assign(name=[f"p{number % 195}" for number in range(200)]))
    assert (found.roles.group, found.roles.id) == (None, ["name"])
    assert found.groups.max() == 99


def test_an_empty_identifier_stands_alone(random):
    frame = visits(random)
    frame.loc[:5, "patient_id"] = None
    assert dataset(frame).groups.max() == 59 + 5


def test_real_tables_have_no_inferred_groups(shared):
    index = pd.read_csv(shared / "data" / "quality" / "index.csv")
    for name, target in zip(index.iloc[:, 0], index.target, strict=True):
        found = dataset(shared / "data" / "quality" / f"{name}_train.csv.gz", target=target)
        assert (found.roles.group, found.roles.time, found.roles.id) == (None, None, []), name


def test_a_time_column_stays_a_predictor(random):
    frame = table(random.normal(size=(50, 2)), random).assign(step=np.arange(50))
    assert dataset(frame, time="step", cv=2).roles.predictors == ["x0", "x1", "step"]
    assert dataset(frame, time="step", cv=2, ignore="step").roles.predictors == ["x0", "x1"]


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
        ("k", lambda random: 900_000 - random.integers(1, 4, 400).cumsum(), True),
        ("k", lambda random: random.integers(1, 200, 400).cumsum(), False),
        ("k", lambda random: random.permutation(400) + 20, False),
        ("k", lambda random: np.sort(random.integers(10**8, size=400)), False),
        ("t", lambda random: np.arange(400), False),
        ("SeasonStart", lambda random: np.arange(400), False),
        ("agent", lambda random: np.arange(400), True),
        ("year_built", lambda random: np.arange(400) + 1600, False),
    ],
)
def test_a_counter_takes_small_steps_in_the_order_of_the_file(random, name, make, is_counter):
    frame = table(random.normal(size=(400, 2)), random).assign(**{name: make(random)})
    assert dataset(frame).roles.id == [name] * is_counter


def test_a_holdout_and_its_folds_speak_of_copies_once(svm, random):
    frame = pd.concat([table(random.normal(size=(60, 3)), random)] * 2)
    assert cross_validated(svm, frame, "--holdout 0.25")[1].count("repeat another") == 1


@pytest.mark.parametrize("command", ["check d.csv", "split d.csv --train a.csv --test b.csv"])
def test_copies_are_counted_with_what_becomes_of_them(svm, random, command):
    rows = table(random.normal(size=(80, 3)), random)
    pd.concat([rows, rows[:20]]).to_csv("d.csv", index=False)
    assert "20 of 100 rows repeat another; identical rows stay" in svm(command).err
    table(random.integers(2, size=(100, 1)), random).to_csv("d.csv", index=False)
    assert "96 of 100 rows repeat another; so few distinct rows" in svm(command).err
