import numpy as np
import pandas as pd
import pytest

from svmcli.errors import SvmError
from svmcli.resampling import Design, make_holdout, subsample

CLASSES = np.repeat([0, 1, 2], [700, 280, 20])


def test_holdout_has_its_share_of_each_class():
    train, test, notes = make_holdout(Design(1000, CLASSES), 0.2)
    assert np.bincount(CLASSES[test]).tolist() == [140, 56, 4]
    assert sorted([*train, *test]) == list(range(1000))
    assert notes == []
    assert test.tolist() != make_holdout(Design(1000, CLASSES), 0.2, seed=1).test.tolist()


def test_holdout_has_its_share_of_each_quartile():
    values = np.random.default_rng(0).lognormal(size=200)
    test = make_holdout(Design(200, strata=values), 0.3).test
    assert pd.qcut(values, 4)[test].value_counts().tolist() == [15] * 4


def test_every_class_stays_in_training():
    classes = np.repeat([0, 1, 2], [30, 2, 1])
    train, _, notes = make_holdout(Design(33, classes, ("a", "b", "c")), 0.9)
    assert set(classes[train]) == {0, 1, 2}
    assert notes == ["the holdout has no row of class c"]


def test_identical_rows_stay_on_one_side_in_any_row_order():
    random = np.random.default_rng(0)
    design = Design(1000, CLASSES, hashes=random.integers(2000, size=1000).astype(np.uint64))
    shuffled = design.take(random.permutation(1000))
    train, test, _ = make_holdout(design, 0.25)
    assert not set(design.hashes[train]) & set(design.hashes[test])
    assert set(design.hashes[test]) == set(shuffled.hashes[make_holdout(shuffled, 0.25).test])
    assert abs(len(test) - 250) <= 2


@pytest.mark.parametrize("seed", range(5))
def test_a_huge_group_does_not_swamp_the_holdout(seed):
    groups = np.maximum(np.arange(100), 69) // 2
    train, test, _ = make_holdout(Design(100, groups=groups), 0.2, seed)
    assert len(test) == 20
    assert not set(groups[train]) & set(groups[test])


def test_latest_rows_are_held_out_and_ties_stay_together():
    times = np.array([5, 1, 5, 2, 5, 3, 3, 4, 1, 5.0])
    _, test, notes = make_holdout(Design(10, times=times), 0.2)
    assert test.tolist() == [0, 2, 4, 9]
    assert "40%" in notes[0]


@pytest.mark.parametrize(
    ("design", "share", "message"),
    [
        (Design(10), 20, "between 0 and 1"),
        (Design(10), float("nan"), "between 0 and 1"),
        (Design(1), 0.2, "at least 2 rows"),
        (Design(4, groups=np.zeros(4)), 0.2, "too few groups"),
        (Design(2, np.arange(2)), 0.5, "every class"),
        (Design(4, times=np.zeros(4)), 0.2, "same time"),
    ],
)
def test_impossible_holdout_is_refused(design, share, message):
    with pytest.raises(SvmError, match=message):
        make_holdout(design, share)


def test_samples_are_nested_stratified_and_keep_rare_classes():
    small, large, whole = (subsample(Design(1000, CLASSES), size) for size in (100, 600, 5000))
    assert np.bincount(CLASSES[small]).tolist() == [70, 28, 10]
    assert np.bincount(CLASSES[large]).tolist() == [420, 168, 12]
    assert set(small) < set(large) < set(whole) == set(range(1000))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("copies", [20, 60])
def test_a_row_with_many_copies_does_not_skew_the_classes(seed, copies):
    classes = np.repeat([0, 1], [300, 100])
    hashes = np.minimum(np.arange(400), 400 - copies).astype(np.uint64)
    test = make_holdout(Design(400, classes, hashes=hashes), 0.25, seed).test
    assert np.bincount(classes[test]).tolist() == [75, 25]
