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
    truth, *called = np.array(cells, int).reshape(-1, 3).T
    classes = [
        Predictions("classification", truth, each, ("a", "b", "c"), positive, None, np.eye(3)[each])
        for each in called
    ]
    numbers = [Predictions("regression", truth * 1.0, each * 1.0) for each in called]
    for first, second in (classes, numbers):
        every = metrics_for(first.task, True)
        for found in estimates(first, every) + differences(first, second, every):
            assert np.isnan(found.estimate) == (found.reason is not None)
            if found.reason is None and len(cells) > 1:
                assert found.lower <= found.estimate <= found.upper, found
