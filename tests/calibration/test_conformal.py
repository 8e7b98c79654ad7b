import numpy as np
import pytest
from scipy.sparse import csr_array

from svmcli.calibration.conformal import MAX_SCORES, ConformalIntervals, ConformalSets
from svmcli.calibration.probability import calibrate
from svmcli.errors import SvmError
from svmcli.svm import class_margins


def intervals_of(errors, X=None):
    return ConformalIntervals.fit(np.zeros(len(errors)), errors, X)


def test_the_margin_is_the_conformal_order_statistic():
    predicted = np.r_[np.zeros(19), np.nan]
    fitted = ConformalIntervals.fit(predicted, -np.arange(1.0, 21), None)
    loaded = ConformalIntervals.from_state(fitted.state())
    limits = [loaded.interval(np.array([100.0]), None, level) for level in (1e-12, 0.55, 0.95)]
    assert np.ravel(limits).tolist() == [99, 101, 89, 111, 81, 119]


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_cover_skewed_errors(level):
    seen, new = np.random.default_rng(0).lognormal(size=(2, 50_000)) - 1
    fitted = intervals_of(seen)
    lower, upper = fitted.interval(np.zeros(len(new)), None, level)
    assert np.mean((lower <= new) & (new <= upper)) == pytest.approx(level, abs=0.01)
    assert len(fitted.scores) == MAX_SCORES
    assert upper[0] == np.sort(np.abs(seen))[int(np.ceil(level * 50_001)) - 1]


@pytest.mark.parametrize("cause", ["column", "bend", "indicator", "prediction"])
def test_intervals_cover_the_quiet_rows_and_the_noisy_ones_alike(cause):
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 30))
    X[:, 5] = X[:, 5] > 0.8
    predicted = X[:, 10:].sum(axis=1)
    noise = {
        "column": np.exp(X[:, 3]),
        "bend": 0.1 + np.abs(X[:, 4]),
        "indicator": 1 + 9 * X[:, 5],
        "prediction": np.exp(predicted / 5),
    }[cause]
    y = predicted + 1e-6 * noise * random.normal(size=8000)
    X = csr_array(X) if cause == "prediction" else X
    fitted = ConformalIntervals.fit(predicted[:2000], y[:2000], X[:2000])
    loaded = ConformalIntervals.from_state(fitted.state())
    lower, upper = loaded.interval(predicted[2000:], X[2000:], 0.9)
    inside = (lower <= y[2000:]) & (y[2000:] <= upper)
    by_fifth = inside[np.argsort(noise[2000:], kind="stable")].reshape(5, -1).mean(axis=1)
    assert by_fifth.min() > 0.83
    assert by_fifth.max() < 0.97


def test_columns_of_noise_do_not_lower_the_coverage_of_few_rows():
    random = np.random.default_rng(0)
    shares = []
    for _ in range(100):
        X = random.normal(size=(300, 40))
        y = random.standard_t(3, 300)
        fitted = ConformalIntervals.fit(X[:79, 0] / 1000, y[:79], X[:79])
        lower, upper = fitted.interval(X[79:, 0] / 1000, X[79:], 0.9)
        shares.append(np.mean((lower <= y[79:]) & (y[79:] <= upper)))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.015)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exact_rows", [60, 100])
def test_errors_of_zero_give_finite_intervals(exact_rows):
    X = np.arange(100.0)[:, None]
    lower, upper = intervals_of((X[:, 0] >= exact_rows) * 1.0, X).interval(np.zeros(100), X, 0.9)
    assert np.isfinite(upper).all()
    assert (lower <= upper).all()


@pytest.mark.parametrize("shares", [[0.97, 0.03], np.geomspace(1, 0.2, 20)])
def test_sets_cover_each_class_and_are_never_empty(shares):
    random = np.random.default_rng(0)
    k = len(shares)
    y = random.choice(k, 30_000, p=np.divide(shares, np.sum(shares)))
    scores = random.normal(size=(len(y), k)) + np.diag(np.linspace(2.5, 1, k))[y]
    first, second = np.triu_indices(k, 1)
    margins = class_margins(scores[:, first] - scores[:, second], k)
    chances = calibrate(margins[:8000], y[:8000], k).probabilities(margins)
    fitted = ConformalSets.from_state(ConformalSets.fit(chances[:8000], y[:8000]).state())
    covered = fitted.class_sets(chances, 0.9)[np.arange(len(y)), y][8000:]
    by_class = np.bincount(y[8000:], covered) / np.bincount(y[8000:])
    assert by_class.min() > 0.83
    assert by_class.mean() > 0.885
    assert fitted.class_sets(chances, 0.05).any(axis=1).all()


def test_a_class_with_too_few_rows_for_the_level_is_in_every_set():
    y = np.repeat([0, 1, 2], [50, 50, 3])
    chances = 0.1 + 0.7 * np.eye(3)[y]
    sets = ConformalSets.fit(chances, y).class_sets(chances[[0, 50]], 0.9)
    assert sets.tolist() == [[True, False, True], [False, True, True]]


def test_the_sets_of_an_older_model_have_one_limit_for_all_classes():
    fitted = ConformalSets([np.arange(1, 10) / 10])
    sets = fitted.class_sets(np.array([[0.6, 0.25, 0.15]]), 0.8)
    assert sets.tolist() == [[True, True, False]]


@pytest.mark.parametrize(("level", "message"), [(90, "between 0 and 1"), (0.99, "0.95 or less")])
def test_an_unsupported_level_is_refused(level, message):
    with pytest.raises(SvmError, match=message):
        intervals_of(np.ones(19)).check_level(level)
