import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

from svmcli.errors import SvmError
from svmcli.metrics import METRICS, Predictions, baseline, find_metric, ranking_metric

YES_NO = ("no", "yes")


def binary(truth, predicted, **more):
    return Predictions("classification", np.array(truth), np.array(predicted), YES_NO, 1, **more)


def assert_values(rows, expected):
    assert {name: float(METRICS[name](rows)) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_classification_equals_scikit_learn(classified, k, ties, weighted):
    rows = classified(k, ties=ties, weighted=weighted)
    y = rows.truth
    predicted = rows.predicted
    chances = rows.probabilities
    by = {"sample_weight": rows.weights}
    averaged = {"average": "binary" if k == 2 else "macro", **by}
    events, scores = (y, chances[:, 1]) if k == 2 else (np.eye(k)[y], chances)
    expected = {
        "accuracy": sk.accuracy_score(y, predicted, **by),
        "error": sk.zero_one_loss(y, predicted, **by),
        "kappa": sk.cohen_kappa_score(y, predicted, **by),
        "mcc": sk.matthews_corrcoef(y, predicted, **by),
        "precision": sk.precision_score(y, predicted, **averaged),
        "recall": sk.recall_score(y, predicted, **averaged),
        "f1": sk.f1_score(y, predicted, **averaged),
        "log_loss": sk.log_loss(y, chances, **by),
        "average_precision": sk.average_precision_score(events, scores, **by),
        "brier": k / 2 * sk.mean_squared_error(np.eye(k)[y], chances, **by),
    }
    expected["balanced_accuracy"] = sk.balanced_accuracy_score(y, predicted, **by)
    if k == 2:
        expected |= {
            "roc_auc": sk.roc_auc_score(y, scores, **by),
            "specificity": sk.recall_score(y, predicted, pos_label=0, **by),
            "npv": sk.precision_score(y, predicted, pos_label=0, **by),
            "j_index": sk.balanced_accuracy_score(y, predicted, adjusted=True, **by),
        }
    elif not weighted:
        expected["roc_auc"] = sk.roc_auc_score(y, chances, multi_class="ovo")
    if k == 2 and not ties:
        precision, recall, _ = sk.precision_recall_curve(y, scores, **by)
        expected["pr_auc"] = sk.auc(recall, precision)
    assert_values(rows, expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_regression_equals_scikit_learn(regressed, weighted):
    rows = replace(regressed(weighted=weighted), quantile=0.8)
    both = (rows.truth, rows.predicted)
    by = {"sample_weight": rows.weights}
    covariance = np.cov(*both, aweights=rows.weights)
    expected = {
        "rmse": sk.root_mean_squared_error(*both, **by),
        "mse": sk.mean_squared_error(*both, **by),
        "mae": sk.mean_absolute_error(*both, **by),
        "mape": 100 * sk.mean_absolute_percentage_error(*both, **by),
        "r2": sk.r2_score(*both, **by),
        "pinball": sk.mean_pinball_loss(*both, alpha=0.8, **by),
        "coverage": np.average(rows.truth <= rows.predicted, weights=rows.weights),
        "rsq": covariance[0, 1] ** 2 / covariance.diagonal().prod(),
    }
    assert_values(rows, expected)


@pytest.fixture(params=[(name, k) for name in METRICS for k in (2, 3)], ids=str)
def case(request, classified, regressed):
    """A metric, and three candidates' predictions of the same rows."""
    metric = METRICS[request.param[0]]
    k = request.param[1]
    if metric.task == "classification":
        made = [classified(k, seed=seed, ties=k == 3) for seed in range(3)]
    else:
        made = [regressed(seed=seed) for seed in range(3)]
    if metric.task == "novelty":
        made = [replace(rows, task="novelty", predicted=rows.predicted > 12) for rows in made]
    shared = {"truth": made[0].truth, "error_cost": (1.0, 5.0), "quantile": 0.9}
    return metric, [replace(rows, **shared) for rows in made]


def test_candidates_and_weights_broadcast(case):
    metric, candidates = case
    counts = np.random.default_rng(0).poisson(1, (4, len(candidates[0])))
    stacked = {
        name: np.stack([getattr(rows, name) for rows in candidates])
        for name in ("predicted", "probabilities")
        if getattr(candidates[0], name) is not None
    }
    repeated = [np.repeat(np.arange(len(count)), count) for count in counts]
    expected = [[metric(rows.take(taken)) for rows in candidates] for taken in repeated]
    together = metric(replace(candidates[0], weights=counts[:, None], **stacked))
    np.testing.assert_allclose(together, expected, atol=1e-12)
    np.testing.assert_allclose(
        metric(replace(candidates[0], **stacked)), [metric(rows) for rows in candidates]
    )


def test_no_rows_give_nan(case):
    metric, (rows, *_) = case
    assert np.isnan(metric(rows.take(np.arange(0))))


def test_metric_can_go_to_a_worker_and_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()
    for name, metric in METRICS.items():
        assert pickle.loads(pickle.dumps(metric)) is metric
        assert f"| `{name}`" in page


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (binary([0, 1, 1], [0, 0, 0]), "precision mcc"),
        (binary([0, 1, 1], [1, 1, 1]), "npv mcc"),
        (binary([0, 0], [0, 0], scores=np.eye(2)), "recall f1 kappa j_index roc_auc pr_auc"),
        (binary([1, 1], [0, 1], scores=np.eye(2)), "specificity balanced_accuracy roc_auc"),
        (Predictions("regression", np.full(7, 0.1), np.arange(7.0)), "r2 rsq"),
        (Predictions("regression", np.arange(7.0), np.full(7, 0.1)), "rsq mape"),
        (Predictions("regression", np.ones(2), np.array([1e300, 1])), "rmse"),
    ],
)
def test_undefined_is_nan(rows, names):
    assert all(np.isnan(METRICS[name](rows)) for name in names.split())


def test_decision_scores_rank_without_probabilities():
    decision = np.array([-2.0, 0.5, -0.1, 3.0])
    rows = binary([0, 0, 1, 1], decision > 0, scores=np.column_stack([-decision, decision]))
    assert_values(rows, {"roc_auc": 0.75, "average_precision": 5 / 6})


def test_baseline_predicts_the_commonest_class_or_the_mean():
    rows = binary([0, 0, 0, 1], [1, 1, 1, 1])
    expected = {"accuracy": 0.75, "roc_auc": 0.5, "pr_auc": 0.25, "brier": 3 / 16, "kappa": 0}
    assert_values(baseline(rows), expected)
    assert_values(baseline(rows, np.array([1, 9])), {"accuracy": 0.25})
    numbers = Predictions("regression", np.array([1.0, 3.0]), np.zeros(2))
    assert_values(baseline(numbers), {"rmse": 1, "r2": 0})
    assert_values(baseline(numbers, 3.0), {"mse": 2})


def test_baseline_follows_the_costs_and_the_quantile():
    rows = binary([0, 0, 0, 1], [1, 1, 1, 1], error_cost=(1.0, 5.0))
    assert_values(baseline(rows), {"error_cost": 0.75, "recall": 1})
    numbers = Predictions("regression", np.arange(11.0), np.zeros(11), quantile=0.9)
    assert baseline(numbers).predicted[0] == 9


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("truth", [[0, 0, 1, 1, 2, 2], [0, 0, 0, 0, 2, 2]])
def test_a_class_never_predicted_counts_against_the_mean(truth):
    predicted = [0, 0, 1, 0, 1, 0]
    rows = Predictions("classification", np.array(truth), np.array(predicted), tuple("abcd"))
    expected = {
        "f1": sk.f1_score(truth, predicted, average="macro"),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, predicted),
    }
    assert_values(rows, expected)


def test_a_class_unknown_to_a_model_of_two_counts_against_balanced_accuracy():
    rows = replace(binary([0, 1, 2, 2], [0, 1, 0, 0]), labels=(*YES_NO, "unsure"))
    assert_values(rows, {"balanced_accuracy": 2 / 3})


def test_a_negative_correlation_explains_nothing():
    assert_values(Predictions("regression", np.arange(5.0), -np.arange(5.0)), {"rsq": 0})


def test_error_cost_is_the_mean_price_of_the_mistakes():
    rows = binary([0, 0, 0, 1, 1], [1, 1, 0, 0, 1], error_cost=(2.0, 7.0))
    assert_values(rows, {"error_cost": (2 + 2 + 7) / 5})
    with pytest.raises(SvmError, match="--error-cost"):
        METRICS["error_cost"](replace(rows, error_cost=None))


def test_lift_is_the_rate_in_the_top_tenth_over_the_overall_rate(classified):
    rows = classified(2, n=200)
    top = np.argsort(-rows.probabilities[:, 1])[:20]
    assert_values(rows, {"lift": rows.truth[top].mean() / rows.truth.mean()})
    assert_values(baseline(rows), {"lift": 1})


def test_rmsle_equals_scikit_learn():
    truth, predicted, weights = np.random.default_rng(0).lognormal(size=(3, 50))
    rows = Predictions("regression", truth - 0.5, predicted, weights=weights)
    expected = sk.root_mean_squared_log_error(truth - 0.5, predicted, sample_weight=weights)
    assert METRICS["rmsle"](rows) == pytest.approx(expected)
    assert np.isnan(METRICS["rmsle"](Predictions("regression", truth, -predicted)))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sens", "recall"),
        ("Sensitivity", "recall"),
        ("spec", "specificity"),
        ("f_meas", "f1"),
        ("kap", "kappa"),
    ],
)
def test_the_names_of_r(typed, meant):
    assert find_metric(typed).name == meant


def test_a_misspelt_sensitivity_leads_to_recall():
    with pytest.raises(ValueError, match="did you mean recall"):
        find_metric("sensitivty")


def test_outlier_share():
    flags = np.array([True, False, False, False])
    assert_values(Predictions("novelty", flags, flags), {"outlier_share": 0.25})


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("acuracy",), "did you mean accuracy"),
        (("rmse", "classification"), "metric for regression.*choose from accuracy"),
        (("brier", "classification", False), "--probability"),
    ],
)
def test_wrong_metric_is_refused(asked, message):
    with pytest.raises(SvmError, match=message):
        find_metric(*asked)


def test_ranking_metric():
    assert ranking_metric("classification") is find_metric(" Accuracy")
    assert ranking_metric("classification", "balanced").name == "balanced_accuracy"
    assert ranking_metric("classification", "auto").name == "weighted_accuracy"
    assert ranking_metric("regression").name == "rmse"


def test_imports_stay_light():
    code = (
        "import sys, svmcli.metrics, svmcli.resampling, svmcli.calibration.probability,"
        " svmcli.calibration.conformal; print({'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
