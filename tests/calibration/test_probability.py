import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, logsumexp, softmax
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from svmcli.calibration.probability import (
    THRESHOLDS_PER_CLASS,
    PairwiseCalibration,
    calibrate,
    calibration_from_state,
    choose_threshold,
    out_of_fold,
)
from svmcli.svm import class_margins, class_pairs


def pair_decisions(X, y, X_new):
    decision = SVC(decision_function_shape="ovo").fit(X, y).decision_function(X_new)
    return -decision[:, None] if decision.ndim == 1 else decision


def simulated(k, n=200, gap=1.5, seed=0):
    """Decision values from normal scores, in which the true class leads by `gap`."""
    y = np.arange(n) % k
    scores = np.random.default_rng(seed).normal(size=(n, k)) + gap * np.eye(k)[y]
    return np.column_stack([scores[:, a] - scores[:, b] for a, b in class_pairs(k)]), y


@pytest.mark.parametrize("name", ["breast_cancer", "iris", "wine", "digits"])
def test_log_loss_is_no_worse_than_scikit_learns(name):
    X, y = (values[:500] for values in getattr(datasets, f"load_{name}")(return_X_y=True))
    k = y.max() + 1
    losses = []
    for seed in range(3):
        A, B, a, b = train_test_split(scale(X), y, stratify=y, random_state=seed)
        held_out = np.empty((len(a), len(class_pairs(k))))
        for train, test in StratifiedKFold(5).split(A, a):
            held_out[test] = pair_decisions(A[train], a[train], A[test])
        ours = calibrate(class_margins(held_out, k), a, k).from_decision(pair_decisions(A, a, B))
        theirs = CalibratedClassifierCV(SVC(), ensemble=False).fit(A, a).predict_proba(B)
        losses.append([log_loss(b, ours), log_loss(b, theirs)])
        if k == 2:
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
    ours, theirs = np.mean(losses, axis=0)
    assert ours <= 1.02 * theirs


def test_the_coupling_of_older_models_recovers_consistent_probabilities():
    chances = np.random.default_rng(0).dirichlet(np.ones(4), 50)
    decision = np.column_stack([np.log(chances[:, a] / chances[:, b]) for a, b in class_pairs(4)])
    found = PairwiseCalibration(4, np.ones(6), np.zeros(6), 1.0).from_decision(decision)
    np.testing.assert_allclose(found, chances, atol=1e-10)


@pytest.mark.parametrize("k", [2, 5, 20, 45])
def test_a_row_alone_equals_the_row_in_a_batch_after_saving(k):
    decision, y = simulated(k)
    fitted = calibrate(class_margins(decision, k), y, k)
    decision[3] = np.nan
    batch = fitted.from_decision(decision)
    loaded = calibration_from_state(fitted.state())
    np.testing.assert_array_equal(
        np.vstack([loaded.from_decision(d[None]) for d in decision]), batch
    )
    assert np.isnan(batch).sum() == k
    assert loaded.from_decision(decision[:0]).shape == (0, k)


@pytest.mark.parametrize("values", [[-1, -1, -1, 1], [2, 2, 2, 2], [1, 2, 3, np.nan]])
def test_backward_or_useless_decisions_give_the_base_rate(values):
    fitted = calibrate(np.array(values, float)[:, None], np.array([0, 0, 0, 1]), 2)
    np.testing.assert_allclose(fitted.probabilities(np.array([[-9], [9]])), [[0.75, 0.25]] * 2)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_separable_rows_get_platts_targets_at_any_scale(unit):
    decision = unit * np.array([[1.0], [1], [-1], [-1]])
    found = calibrate(decision, np.array([0, 0, 1, 1]), 2).probabilities(decision)
    np.testing.assert_allclose(found[:, 0], [0.75, 0.75, 0.25, 0.25], atol=1e-6)


@pytest.mark.filterwarnings("error")
@given(st.integers(2, 4), st.integers(2, 12), st.integers(0, 999))
def test_tiny_noise_never_runs_backwards(k, n, seed):
    random = np.random.default_rng(seed)
    decision = random.standard_cauchy((n, len(class_pairs(k))))
    fitted = calibrate(class_margins(decision, k), random.integers(k, size=n), k)
    found = fitted.from_decision(1e3 * decision)
    slopes = fitted.slopes if k == 2 else np.r_[fitted.curve, fitted.mixing.diagonal()]
    assert (slopes >= 0).all()
    assert (found >= 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_weights_shift_the_odds_and_zero_leaves_a_row_out():
    decision, y = simulated(2, n=4000)
    plain = calibrate(decision, y, 2)
    weighted = calibrate(decision, y, 2, np.where(y, 1.0, 3.0))
    assert weighted.offsets - plain.offsets == pytest.approx(logit(0.75), abs=0.05)
    kept = np.arange(4000) < 100
    zeroed = calibrate(decision, y, 2, kept * 5.0)
    dropped = calibrate(decision[kept], y[kept], 2)
    assert zeroed.slopes == pytest.approx(dropped.slopes)


@pytest.mark.parametrize(("n", "slack"), [(150, 0), (5000, 1 / THRESHOLDS_PER_CLASS)])
def test_threshold_is_as_good_as_trying_every_row(n, slack):
    random = np.random.default_rng(0)
    chance = random.beta(1, 8, n)
    positive = random.random(n) < chance

    def youden(called):
        return called[..., positive].mean(-1) - called[..., ~positive].mean(-1)

    cut = choose_threshold(chance, positive, youden)
    assert youden(chance >= cut) >= youden(chance >= chance[:, None]).max() - slack


@pytest.mark.parametrize("score", [1.0, np.nan])
def test_threshold_stays_at_a_half_when_the_score_is_indifferent(score):
    chance = np.linspace(0, 1, 8)
    assert choose_threshold(chance, chance > 0.2, lambda called: np.full(len(called), score)) == 0.5


def test_a_margin_is_the_soft_minimum_of_a_classs_decision_values():
    decision = 10 * np.random.default_rng(0).standard_cauchy((2, 30, 10))
    first, second = np.triu_indices(5, 1)
    against = np.full((2, 30, 5, 5), np.inf)
    against[..., first, second] = decision
    against[..., second, first] = -decision
    expected = -logsumexp(-4 * np.arcsinh(against), axis=-1) / 4
    np.testing.assert_allclose(class_margins(decision, 5), expected, atol=1e-12)


@pytest.mark.parametrize("k", [4, 50])
@pytest.mark.parametrize("members", [1, 3])
def test_probabilities_come_near_the_true_ones_also_for_averaged_margins(k, members):
    random = np.random.default_rng(0)
    y = np.arange(4000) % k
    scores = random.normal(size=(members, 4000, k)) + 2 * np.eye(k)[y]
    first, second = np.triu_indices(k, 1)
    margins = np.mean([class_margins((s[:, first] - s[:, second]) / 3, k) for s in scores], axis=0)
    found = calibrate(margins[:2000], y[:2000], k).probabilities(margins[2000:])
    truth = softmax(2 * scores[:, 2000:].sum(axis=0), axis=1)
    assert log_loss(y[2000:], found) < log_loss(y[2000:], truth) + 0.05


def test_classes_that_no_fold_tested_get_their_base_rates():
    fitted = calibrate(np.full((4, 3), np.nan), np.array([0, 0, 1, 2]), 3)
    np.testing.assert_allclose(fitted.probabilities(np.eye(3)), [[0.5, 0.25, 0.25]] * 3)


def test_out_of_fold_values_are_averaged_over_repeats():
    parts = [
        (np.array([0, 2]), np.array([[1.0], [np.nan]])),
        (np.array([0, 1]), np.full((2, 1), 3)),
    ]
    np.testing.assert_array_equal(out_of_fold(parts, 4)[:, 0], [2, 3, np.nan, np.nan])
