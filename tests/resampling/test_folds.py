import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmcli.errors import SvmError
from svmcli.resampling import Design, make_folds, run_folds


def of_classes(*sizes, **more):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return Design(len(classes), classes, tuple("abcdef"[: len(sizes)]), **more)


def spread(counts):
    return np.ptp(np.asarray(counts), axis=-1).max()


def test_folds_are_even_within_each_class_and_overall():
    design = of_classes(146, 68, 119, 13)
    folds = make_folds(design, 10, repeats=3)
    assert [(split.repeat, split.fold) for split in folds][9:11] == [(0, 9), (1, 0)]
    assert len(folds) == 30
    assert folds.notes == []
    for repeat in folds.assignment:
        assert spread(pd.crosstab(design.classes, repeat)) == spread(np.bincount(repeat)) == 1
    assert len(np.unique(folds.assignment, axis=0)) == 3
    assert sorted([*folds[-1].train, *folds[-1].test]) == list(range(design.rows))


def test_seed_decides():
    same, again, other = (make_folds(Design(50), 5, seed=seed).assignment for seed in (1, 1, -1))
    assert (same == again).all()
    assert (same != other).any()


def test_numbers_are_stratified_by_quartile():
    values = np.random.default_rng(0).lognormal(size=200)
    [folds] = make_folds(Design(200, strata=values), 10).assignment
    assert (pd.crosstab(pd.qcut(values, 4), folds) == 5).all(axis=None)


def test_quartiles_equal_rsample(shared):
    split = pd.read_csv(shared / "reference" / "resampling" / "penguins_mass_split.csv")
    mass = pd.read_csv(shared / "data" / "course" / "penguins.csv").body_mass_g.to_numpy(float)
    codes = Design(len(split), strata=mass[split.row - 1]).stratum_codes()
    assert (pd.crosstab(codes, split.stratum) > 0).sum(axis=None) == 4


def test_another_column_stratifies_within_the_classes():
    design = of_classes(60, 40, strata=np.tile([0.0, 1.0, 7.0, np.nan], 25))
    [folds] = make_folds(design, 5).assignment
    assert spread(pd.crosstab([design.classes, np.nan_to_num(design.strata, nan=9)], folds)) == 0


def test_rare_classes_stay_in_training_and_are_named():
    design = of_classes(50, 2, 1)
    folds = make_folds(design, 10)
    assert all(set(design.classes[split.train]) == {0, 1, 2} for split in folds)
    assert "not tested (class c)" in folds.notes[0]
    assert "no row of class b" in folds.notes[1]


def test_identical_rows_stay_together():
    hashes = np.r_[np.arange(80), np.arange(20)].astype(np.uint64)
    folds = make_folds(Design(100, hashes=hashes), 5)
    assert (folds.assignment[0, :20] == folds.assignment[0, 80:]).all()
    assert np.bincount(folds.assignment[0]).tolist() == [20] * 5


def test_copies_stay_together_however_many_there_are():
    hashes = np.arange(200, dtype=np.uint64) % 20
    [folds] = make_folds(Design(200, hashes=hashes), 5).assignment
    assert (folds.reshape(10, 20) == folds[:20]).all()


def test_rows_that_repeat_by_chance_are_split_singly():
    design = Design(100, hashes=np.arange(100, dtype=np.uint64) % 3, chance_repeats=True)
    folds = make_folds(design, 10)
    assert np.bincount(folds.assignment[0]).tolist() == [10] * 10


def test_the_other_rows_make_up_for_one_with_many_copies():
    hashes = np.minimum(np.arange(400), 380).astype(np.uint64)
    design = of_classes(300, 100, hashes=hashes)
    [folds] = make_folds(design, 5).assignment
    assert (pd.crosstab(design.classes, folds).to_numpy() == [[60], [20]]).all()


@pytest.mark.parametrize("distinct", [7, 150, 10**9])
def test_row_order_does_not_matter(distinct):
    random = np.random.default_rng(0)
    hashes = random.integers(distinct, size=100).astype(np.uint64)
    design = of_classes(60, 40, hashes=hashes, chance_repeats=distinct < 10)

    def contents(rows):
        tests = (split.test for split in make_folds(rows, 5, repeats=2))
        return [sorted(zip(rows.hashes[t], rows.classes[t], strict=True)) for t in tests]

    assert contents(design) == contents(design.take(random.permutation(100)))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 14)), min_size=12, max_size=50),
    st.sampled_from([2, 3, 10, "loo"]),
)
def test_groups_never_straddle_and_every_class_trains(cells, cv):
    classes, groups = np.array(cells).T
    try:
        folds = make_folds(Design(len(cells), classes, groups=groups), cv, or_fewer=True)
    except SvmError as error:
        assert "too few" in str(error)
        return
    for train, test, *_ in folds:
        assert len(test)
        assert not set(groups[train]) & set(groups[test])
        assert set(classes[train]) == set(classes)


def test_repeats_differ_for_groups_of_distinct_sizes():
    groups = np.repeat(np.arange(20), np.arange(1, 21))
    first, second = make_folds(Design(210, groups=groups), 4, repeats=2).assignment
    assert len(set(zip(first, second, strict=True))) > 4


def test_leave_one_out():
    folds = make_folds(of_classes(4, 3), "loo")
    assert sorted(split.test.tolist() for split in folds) == [[row] for row in range(7)]
    assert folds.notes == []


def test_given_folds_are_followed():
    folds = make_folds(of_classes(3, 1, folds=np.array(["y", "x", "y", "x"], object)))
    assert [split.test.tolist() for split in folds] == [[1, 3], [0, 2]]
    assert folds.notes == ["one fold has no training row of class b"]


@given(
    st.lists(st.integers(0, 12), min_size=3).filter(lambda t: len(set(t)) > 2), st.integers(2, 9)
)
def test_time_runs_forward_and_ties_stay_together(days, cv):
    times = np.array(days, "datetime64[D]").astype("datetime64[s]")
    folds = make_folds(Design(len(times), times=times), cv, or_fewer=True)
    assert len(folds) == min(cv, len(set(days)) - 1)
    for train, test, *_ in folds:
        assert train.tolist() == np.flatnonzero(times < times[test].min()).tolist() != []
        assert np.isin(times, times[test]).sum() == len(test)


def test_time_blocks_are_even():
    folds = make_folds(of_classes(50, 10, times=np.arange(60.0)), 5)
    assert [(len(s.train), len(s.test)) for s in folds] == [(n, 10) for n in range(10, 60, 10)]
    assert "class b" in folds.notes[0]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"cv": 1}, "from 2 up"),
        ({}, {"cv": 10}, "6 rows: too few for 10 folds; ask for 6"),
        ({}, {"cv": "loo", "repeats": 2}, "same folds every time"),
        ({}, {"repeats": 0}, "--repeats"),
        ({"groups": np.arange(6) % 3}, {"cv": 5}, "3 groups"),
        ({"folds": np.ones(6)}, {}, "same fold"),
        ({"times": np.array([1, 2, 3, 4, 5, np.nan])}, {}, "--time: .* empty in 1 of 6"),
        ({"times": np.arange(6), "groups": np.arange(6)}, {}, "--group and --time"),
    ],
)
def test_impossible_folds_are_refused(columns, options, message):
    with pytest.raises(SvmError, match=message):
        make_folds(Design(6, **columns), **options)


def test_runs_are_the_unshuffled_stratified_folds_of_scikit_learn():
    from sklearn.model_selection import StratifiedKFold

    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [50, 25, 10]))
    ours = run_folds(Design(len(classes), classes), 5)
    theirs = StratifiedKFold(5).split(classes, classes)
    assert [split.test.tolist() for split in ours] == [test.tolist() for _, test in theirs]
