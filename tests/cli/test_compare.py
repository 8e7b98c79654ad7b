"""`svm compare`, and `svmcli.compare`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, mean_absolute_error

import svmcli


@pytest.fixture
def circle(folder):
    """Write rows whose class only a curved model finds, and return the last 150 of them."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    frame["y"] = np.where(frame.a**2 + frame.b**2 > 1.4, "out", "in")
    frame[:250].to_csv("train.csv", index=False)
    frame.to_csv("all.csv", index=False)
    return frame[250:]


def test_models_are_ranked_on_the_rows_that_none_has_seen(svm, circle):
    svm("fit train.csv -k linear -o linear.svm")
    svm("fit train.csv -o rbf.svm")
    table = svm("compare linear.svm rbf.svm --data all.csv").table
    assert table.model.tolist() == ["rbf.svm", "linear.svm", "(baseline)"]
    assert table.n.tolist() == [150] * 3
    for row in table[:2].itertuples():
        predicted = svmcli.load(row.model).predict(circle).prediction
        assert row.accuracy == pytest.approx(accuracy_score(circle.y, predicted))
    np.testing.assert_allclose(table.difference, table.accuracy - table.accuracy[0])
    assert (table.lower[1:] < table.difference[1:]).all()
    assert (table.upper[1:] < 0).all()


def test_python_ranks_named_models_by_a_metric_that_is_better_when_smaller(folder):
    frame = pd.read_csv("diabetes.csv")
    models = {f"cost {cost}": svmcli.fit(frame[:300], cost=cost) for cost in (0.001, 1)}
    table = svmcli.compare(models, frame[300:], metric="mae")
    assert table.model.tolist() == ["cost 1", "cost 0.001", "(baseline)"]
    truth = frame.iloc[300:, -1]
    best = mean_absolute_error(truth, models["cost 1"].predict(frame[300:]).prediction)
    trivial = (truth - frame.iloc[:300, -1].mean()).abs().mean()
    assert table.mae[[0, 2]].tolist() == pytest.approx([best, trivial])
    assert table.lower[1] > 0


def test_the_common_holdout_needs_no_data(svm, circle):
    svm("fit all.csv --holdout 0.25 -k linear -o linear.svm")
    held = svm("fit all.csv --holdout 0.25 -o rbf.svm --format json").json
    table = svm("compare linear.svm rbf.svm").table
    assert table.accuracy[0] == pytest.approx(held["holdout_accuracy"])


@pytest.mark.parametrize(
    ("other", "arguments", "message"),
    [
        ("train.csv", "one.svm", "at least two"),
        ("train.csv --holdout 0.3", "one.svm other.svm", "different holdouts"),
        ("train.csv -t a", "one.svm other.svm --data all.csv", "the models predict"),
        ("train.csv", "one.svm other.svm --data all.csv --metric rmse", "for regression"),
    ],
)
def test_unlike_models_are_refused(svm, circle, other, arguments, message):
    svm("fit train.csv --holdout 0.2 -o one.svm")
    svm(f"fit {other} -o other.svm")
    assert message in svm(f"compare {arguments}", status=2).err
