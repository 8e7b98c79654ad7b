import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.coverage import CASES, coverage
from svmcli.metrics import METRICS, Predictions, differences, estimates, metrics_for


def with_errors(n, wrong):
    truth = np.arange(n) % 2
    return Predictions("classification", truth, truth ^ (np.arange(n) < wrong), ("a", "b"), 0)


@pytest.mark.parametrize(("n", "wrong"), [(200, 0), (200, 3), (200, 80), (10**5, 2), (10**5, 9000)])
def test_error_rate_is_near_clopper_pearson(n, wrong):
    [found] = estimates(with_errors(n, wrong), [METRICS["error"]])
    low, high = stats.binomtest(wrong, n).proportion_ci()
    assert (found.estimate, found.n) == (wrong / n, n)
    assert (found.lower, found.upper) == pytest.approx((low, high), abs=0.1 * (high - low))


@pytest.mark.parametrize("weighted", [False, True])
def test_many_rows_give_the_normal_interval(regressed, weighted):
    rows = regressed(50_000, weighted=weighted)
    [found] = estimates(rows, [METRICS["mae"]])
    parts = rows.row_weights * (np.abs(rows.predicted - rows.truth) - found.estimate)
    width = 2 * 1.96 * np.linalg.norm(parts) / rows.row_weights.sum()
    assert found.upper - found.lower == pytest.approx(width, rel=0.12)


def test_roc_auc_of_many_rows_is_near_delong(classified):
    rows = classified(2, n=30_000)
    events, others = (np.sort(rows.probabilities[rows.truth == code, 1]) for code in (1, 0))
    variance = sum(
        np.var(np.searchsorted(b, a) / len(b)) / len(a)
        for a, b in ((events, others), (others, events))
    )
    [found] = estimates(rows, [METRICS["roc_auc"]])
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * variance**0.5, rel=0.12)


@pytest.mark.parametrize(
    ("case", "paired"),
    [("two classes, near perfect", False), ("lognormal errors", False), ("skewed target", True)],
)
def test_intervals_cover(case, paired):
    assert coverage(*CASES[case], trials=120, paired=paired, population=100_000).min() >= 0.92


def test_pairing_detects_what_separate_intervals_cannot():
    better = with_errors(400, 100)
    worse = with_errors(400, 112)
    metric = [METRICS["accuracy"]]
    [found] = differences(better, worse, metric)
    assert estimates(better, metric)[0].lower < estimates(worse, metric)[0].upper
    assert 0 < found.lower < found.estimate == pytest.approx(0.03)


def test_a_model_does_not_differ_from_itself(classified):
    rows = classified(3, n=2500)
    for found in differences(rows, rows, metrics_for("classification", True)):
        assert -0.01 < found.lower <= found.estimate == 0 <= found.upper < 0.01


def test_interval_is_the_same_whatever_else_is_asked(classified):
    rows = classified(3)
    every = metrics_for("classification", True)
    assert estimates(rows, every)[3] == estimates(rows, [every[3]])[0]


def test_weight_zero_is_leaving_the_row_out(regressed):
    rows = regressed()
    kept = np.arange(120) % 3 > 0
    every = metrics_for("regression")
    assert estimates(replace(rows, weights=kept * 1.0), every) == estimates(rows.take(kept), every)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), max_size=8), st.sampled_from([None, 0]))
def test_any_tiny_input_gives_an_ordered_interval_or_a_reason(cells, positive):
    truth, *predicted = np.array(cells, int).reshape(-1, 3).T
    classes = [
        Predictions("classification", truth, each, ("a", "b", "c"), positive, None, np.eye(3)[each])
        for each in predicted
    ]
    numbers = [Predictions("regression", truth * 1.0, each * 1.0) for each in predicted]
    for first, second in (classes, numbers):
        every = metrics_for(first.task, True)
        for found in estimates(first, every) + differences(first, second, every):
            assert np.isnan(found.estimate) == (found.reason is not None)
            if found.reason is None and len(cells) > 1:
                assert found.lower <= found.estimate <= found.upper, found


def test_a_group_of_copies_counts_like_one_row():
    rows = with_errors(60, 15)
    copies = replace(rows, groups=np.arange(60)).take(np.arange(60).repeat(50))
    [found] = estimates(copies, [METRICS["error"]])
    low, high = stats.binomtest(15, 60).proportion_ci()
    assert (found.lower, found.upper) == pytest.approx((low, high), abs=0.1 * (high - low))
    [paired] = differences(copies, replace(copies, predicted=copies.truth), [METRICS["error"]])
    assert paired.upper - paired.lower > 0.9 * (high - low)


@pytest.mark.parametrize("size", [2, 200])
def test_groups_of_independent_rows_widen_nothing(regressed, size):
    rows = regressed(40_000)
    [plain] = estimates(rows, [METRICS["mae"]])
    [grouped] = estimates(replace(rows, groups=np.arange(40_000) // size), [METRICS["mae"]])
    assert grouped.upper - grouped.lower == pytest.approx(plain.upper - plain.lower, rel=0.2)


def test_intervals_of_few_groups_cover():
    random = np.random.default_rng(0)
    groups = np.arange(120) // 15
    covered = 0
    for _ in range(100):
        wrong = random.random(120) < random.beta(1, 3, 8)[groups]
        truth = np.arange(120) % 2
        rows = Predictions("classification", truth, truth ^ wrong, ("a", "b"), groups=groups)
        [found] = estimates(rows, [METRICS["error"]])
        covered += found.lower <= 0.25 <= found.upper
    assert covered >= 92


def test_one_group_gives_no_interval():
    rows = replace(with_errors(50, 5), groups=np.zeros(50, int))
    [found] = estimates(rows, [METRICS["error"]])
    assert found.estimate == 0.1
    assert np.isnan(found.lower)


def test_many_classes_need_little_memory_and_get_a_fair_interval():
    random = np.random.default_rng(0)
    truth = np.arange(1000) % 100
    scores = random.normal(size=(1000, 100)) + np.eye(100)[truth]
    labels = tuple(map(str, range(100)))
    rows = Predictions("classification", truth, scores.argmax(axis=1), labels, scores=scores)
    tracemalloc.start()
    [found] = estimates(rows, [METRICS["roc_auc"]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    standard_error = stats.norm.cdf(rows.of_true_class(scores)).std() / 1000**0.5
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * standard_error, rel=0.25)
    assert peak < 30e6


@pytest.mark.parametrize("size", [1e-300, 1e300])
@pytest.mark.parametrize("groups", [None, np.arange(80) // 4])
def test_scores_and_intervals_follow_the_unit_of_the_target(size, groups):
    truth, noise = np.random.default_rng(0).normal(size=(2, 80))
    plain = Predictions("regression", truth, truth + noise / 3, groups=groups)
    scaled = replace(plain, truth=truth * size, predicted=plain.predicted * size)
    for name, unit in {"rmse": size, "mae": size, "r2": 1, "rsq": 1}.items():
        [expected] = estimates(plain, [METRICS[name]])
        [found] = estimates(scaled, [METRICS[name]])
        assert np.divide(found[1:4], unit) == pytest.approx(expected[1:4])
    assert "to square" in estimates(scaled, [METRICS["mse"]])[0].reason
