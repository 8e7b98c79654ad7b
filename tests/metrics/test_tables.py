from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from svmcli.errors import SvmError
from svmcli.metrics import METRICS, baseline
from svmcli.metrics.tables import (
    average_table,
    calibration_table,
    class_table,
    comparison_table,
    confusion_table,
    metric_table,
    pr_table,
    roc_table,
    segment_table,
)


def test_metric_table_gives_the_baseline_and_says_why_a_value_is_empty(classified):
    rows = replace(classified(2), predicted=np.zeros(120, int))
    table, notes = metric_table(rows, [METRICS["recall"], METRICS["precision"]], baseline(rows))
    assert list(table) == ["metric", "estimate", "lower", "upper", "n", "baseline"]
    assert table.estimate[0] == table.baseline[0] == 0 < table.upper[0]
    assert table.loc[1, ["estimate", "lower", "upper"]].isna().all()
    assert notes == ["precision is undefined: no row is predicted as the positive class"]


def test_a_class_left_out_of_an_average_is_named(classified):
    rows = classified(3)
    _, [note] = metric_table(replace(rows, predicted=rows.predicted % 2), [METRICS["precision"]])
    assert "precision" in note
    assert note.endswith("class c")


def test_comparison_is_first_minus_second(regressed):
    rows = regressed()
    [line] = comparison_table(rows, baseline(rows), [METRICS["rmse"]])[0].itertuples()
    assert line.lower < line.estimate == line.model - line.against < line.upper < 0


@pytest.mark.parametrize("weighted", [False, True])
def test_confusion_and_classes_equal_scikit_learn(classified, weighted):
    rows = classified(3, weighted=weighted)
    both = (rows.truth, rows.predicted)
    by = {"sample_weight": rows.weights}
    confusion = confusion_table(rows)
    assert confusion.loc[1, ["truth", "prediction"]].tolist() == ["a", "b"]
    assert confusion["count"].dtype.kind == ("f" if weighted else "i")
    np.testing.assert_allclose(confusion["count"], sk.confusion_matrix(*both, **by).ravel())
    names = ["precision", "recall", "f1"]
    np.testing.assert_allclose(
        class_table(rows)[[*names, "n"]].T, sk.precision_recall_fscore_support(*both, **by)
    )
    for kind, found in average_table(rows).set_index("average").iterrows():
        expected = sk.precision_recall_fscore_support(*both, average=kind, **by)[:3]
        np.testing.assert_allclose(found[names], expected)


def test_curves_equal_scikit_learn(classified):
    rows = classified(3, ties=True, weighted=True)
    both = (rows.truth == 1, rows.probabilities[:, 1])
    by = {"sample_weight": rows.weights}
    alarms, hits, at = sk.roc_curve(*both, drop_intermediate=False, **by)
    roc, pr = (table[table["class"] == "b"] for table in (roc_table(rows), pr_table(rows)))
    np.testing.assert_allclose(roc.iloc[:, 1:].T, [[np.nan, *at[1:]], 1 - alarms, hits], atol=1e-12)
    precision, recall, _ = sk.precision_recall_curve(*both, **by)
    np.testing.assert_allclose(pr[["recall", "precision"]][::-1].T, [recall, precision])


def test_calibration_equals_scikit_learn(classified):
    rows = classified(2)
    table = calibration_table(rows).query("`class` == 'b'")
    expected = calibration_curve(rows.truth, rows.probabilities[:, 1], n_bins=10)
    np.testing.assert_allclose(table[["observed", "predicted"]].T, expected)
    assert table.n.sum() == len(rows)
    with pytest.raises(SvmError, match="--probability"):
        calibration_table(replace(rows, probabilities=None))


def test_each_segment_has_its_own_scores(classified):
    rows = classified(2)
    shops = pd.Series(np.resize([7.0, 3.0, np.nan], len(rows)), name="shop")
    table, _ = segment_table(rows, [METRICS["accuracy"]], shops, baseline(rows))
    right = pd.Series(rows.truth == rows.predicted).groupby(shops, dropna=False).mean()
    assert list(table) == ["shop", "metric", "estimate", "lower", "upper", "n", "baseline"]
    assert table.shop.tolist() == [3, 7, None]
    assert table.n.tolist() == [40] * 3
    np.testing.assert_allclose(table.estimate, right)


def test_a_measurement_is_segmented_by_range(regressed):
    rows = regressed(100)
    table, [note] = segment_table(rows, [METRICS["mae"]], pd.Series(np.arange(100.0), name="n"))
    assert table.by_n.tolist()[:2] == ["0 to 19", "20 to 39"]
    assert "ranges" in note
    assert table.estimate[4] == pytest.approx(np.abs(rows.predicted - rows.truth)[80:].mean())


def test_too_many_segments_are_refused(regressed):
    names = pd.Series(np.arange(1001).astype(str), name="name")
    with pytest.raises(SvmError, match="--by: name has 1,001 different values"):
        segment_table(regressed(1001), [METRICS["mae"]], names)
