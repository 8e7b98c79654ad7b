"""The correction of a search's winner for having been chosen."""

import numpy as np
import pytest

from svmcli.metrics import corrected_scores


def winner_of(scores, directions=(1,), **options):
    """Return the best candidate's reported and corrected scores."""
    means = np.nanmean(scores, axis=0)
    winner = int(np.argmax(directions[0] * means[:, 0]))
    return means[winner], corrected_scores(scores, directions, winner, means[winner], **options)[0]


@pytest.mark.parametrize("folds", [3, 10, 80])
def test_the_winner_among_equals_is_corrected_to_their_true_score(folds):
    random = np.random.default_rng(0)
    trials = [winner_of(random.normal(size=(folds, 30, 1)) * folds**0.5) for _ in range(60)]
    reported, corrected = np.mean(trials, axis=0)[:, 0]
    assert reported > 1.8
    assert abs(corrected) < 0.35


def test_agrees_with_the_published_algorithm():
    random = np.random.default_rng(1)
    scores = random.normal(size=(20, 15, 1)) + np.linspace(0, 0.5, 15)[:, None]
    out_of_bag = []
    for _ in range(2000):
        drawn = random.integers(20, size=20)
        best = scores[drawn].mean(axis=0).argmax()
        out_of_bag.append(np.delete(scores, drawn, axis=0)[:, best].mean())
    assert winner_of(scores)[1] == pytest.approx(np.mean(out_of_bag), abs=0.05)


def test_a_clear_winner_needs_no_correction():
    scores = np.random.default_rng(0).normal(size=(10, 5, 1))
    scores[:, 3] += 20
    reported, corrected = winner_of(scores)
    assert corrected == reported


def test_every_metric_is_corrected_in_its_own_direction():
    accuracy = np.random.default_rng(0).uniform(0.3, 0.7, size=(20, 20, 1))
    scores = np.concatenate([1 - accuracy, accuracy, accuracy], axis=2)
    reported, corrected = winner_of(scores, (-1, 1, 0), repeats=2)
    assert corrected[0] > reported[0]
    assert corrected[0] == pytest.approx(1 - corrected[1])
    assert corrected[2] == reported[2]


def test_candidates_dropped_after_easy_folds_do_not_win():
    scores = np.tile(np.r_[[0.9] * 3, [0.5] * 7][:, None, None], (1, 2, 1))
    scores[:, 1] -= 0.1
    scores[3:, 1] = np.nan
    assert corrected_scores(scores, [1], 0, np.array([0.62]))[0] == pytest.approx([0.62])


def test_a_correction_that_rests_on_one_fold_has_an_error_as_large():
    scores = np.tile([[10.0, 9.9]], (5, 1))[..., None]
    scores[0, 1] = 100
    (mean,), (error,) = corrected_scores(scores, [-1], 0, np.array([10.0]))
    assert mean > 20
    assert error == pytest.approx(mean - 10, rel=0.1)
