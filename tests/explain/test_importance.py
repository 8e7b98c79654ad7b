import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import svmcli
from svmcli.explain import Evidence, distances, importance
from svmcli.explain.importance import leading_importance

SCORES = {
    "accuracy": lambda truth, out: metrics.accuracy_score(truth, out["prediction"]),
    "roc_auc": lambda truth, out: metrics.roc_auc_score(truth == "yes", out["decision"]),
    "log_loss": lambda truth, out: -metrics.log_loss(truth, out.filter(like="prob_")),
    "rmse": lambda truth, out: -metrics.root_mean_squared_error(truth, out["prediction"]),
}


@pytest.mark.parametrize(
    ("target", "metric", "wanted"),
    [
        ("kind", "accuracy", {}),
        ("flag", "roc_auc", {"decision": True}),
        ("kind", "log_loss", {"proba": True}),
        ("amount", "rmse", {}),
    ],
)
def test_it_equals_shuffling_whole_tables(blobs, target, metric, wanted):
    blobs["level"] = pd.Series(np.where(blobs["a"] > 60, "high", "low")).mask(blobs["w"] < 0.8)
    blobs["b"] = blobs["b"].round(1).mask(blobs["w"] > 2.7)
    settings = {"probability": True} if "proba" in wanted else {}
    model = svmcli.fit(blobs[:90], target=target, features="a,b,level", **settings)
    new = blobs[90:]
    random = np.random.default_rng(4)
    orders = [random.permutation(len(new)) for _ in range(2)]

    def score(frame):
        return SCORES[metric](new[target], model.predict(frame, **wanted))

    found = importance(Evidence(model, new, metric=metric, seed=4, repeats=2)).set_index("feature")
    for name in ("a", "b", "level"):
        shuffled = (new.assign(**{name: new[name].to_numpy()[order]}) for order in orders)
        losses = pd.Series([score(new) - score(frame) for frame in shuffled])
        assert found.loc[name].tolist() == pytest.approx([losses.mean(), losses.sem()], abs=1e-9)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("kind", {"kernel": "rbf", "probability": True, "metric": "log_loss"}),
        ("amount", {"kernel": "matern"}),
        ("amount", {"kernel": "laplace", "approximate": 30}),
        ("amount", {"kernel": "matern", "column_weights": True, "warps": True}),
    ],
)
def test_updated_distances_give_what_new_predictions_do(blobs, monkeypatch, target, settings):
    blobs["level"] = pd.cut(blobs["a"], 3, labels=["low", "middle", "high"])
    model = svmcli.fit(blobs[:90], target=target, features="a,b,level", **settings)
    expected = importance(Evidence(model, blobs[90:]))
    monkeypatch.setattr(distances, "MIN_COLUMNS", 1)
    assert distances.can_update(model)
    pd.testing.assert_frame_equal(importance(Evidence(model, blobs[90:])), expected, atol=1e-4)


def test_noise_is_last_and_the_holdout_is_used_with_or_without_data(blobs):
    model = svmcli.fit(blobs, target="amount", features="a,b,noise", holdout=0.4)
    table = importance(Evidence(model))
    assert table["feature"].tolist() == ["a", "b", "noise"]
    assert abs(table["importance"][2]) < 0.1 * table["importance"][1]
    assert table.attrs == {"measure": "rise in rmse", "rows": "60 held-out rows"}
    pd.testing.assert_frame_equal(table, importance(Evidence(model, blobs)))
    assert importance(Evidence(model, rows="train")).attrs["rows"] == "90 training rows"


def test_the_model_s_own_metric_is_the_default(blobs):
    model = svmcli.fit(blobs, target="amount", features="a,b", holdout=0.2, metric="r2")
    assert importance(Evidence(model)).attrs["measure"] == "fall in r2"


def test_only_the_seed_changes_it(blobs):
    blobs = pd.concat([blobs] * 5, ignore_index=True)
    model = svmcli.fit(blobs, target="amount", features="a,b,noise")
    table = importance(Evidence(model))
    pd.testing.assert_frame_equal(table, importance(Evidence(model, memory="1MB", jobs=1)))
    assert importance(Evidence(model), "b")["importance"][0] == table["importance"][1]
    assert not table.equals(importance(Evidence(model, seed=1)))


def test_sparse_columns_give_what_dense_ones_do(blobs, tmp_path):
    X = (blobs[["a", "b", "noise"]] / [60, 0.1, 1]).clip(lower=0).round(3)
    dump_svmlight_file(X.to_numpy(), blobs["amount"].round(3), str(tmp_path / "s.libsvm"))
    dense = svmcli.fit(X.assign(y=blobs["amount"].round(3)), no_scale=True, tol=1e-7)
    sparse = svmcli.fit(tmp_path / "s.libsvm", tol=1e-7)
    found, expected = (
        importance(Evidence(model, rows="train"))["importance"] for model in (sparse, dense)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_novelty_counts_changed_labels(blobs):
    table = importance(Evidence(svmcli.fit(blobs, task="novelty", features="a,amount", nu=0.1)))
    assert table.attrs["measure"] == "share of labels that change"
    assert table["importance"].between(0.05, 0.6).all()


def test_a_model_that_predicts_one_class_is_ranked_by_its_output(blobs, caplog):
    settings = {"features": "noise,a", "cost": 1e-4, "class_weight": "none"}
    model = svmcli.fit(blobs, target="flag", **settings)
    table = importance(Evidence(model))
    assert table["feature"].tolist() == ["a", "noise"]
    assert table["importance"].min() > 0
    assert table.attrs["measure"] == "mean change in the output"
    named = importance(Evidence(model, metric="accuracy"))
    assert not named["importance"].any()
    assert "no ranking" in caplog.text


def test_an_undefined_metric_is_refused(blobs):
    model = svmcli.fit(blobs[:90], target="flag", features="a,b")
    with pytest.raises(svmcli.SvmError, match="roc_auc is undefined"):
        importance(Evidence(model, blobs[90:].query("flag == 'no'"), metric="roc_auc"))


def test_a_noise_column_planted_in_spam_is_near_zero(shared):
    spam = pd.read_csv(shared / "data/bench/spam.csv")
    spam.insert(0, "noise", np.random.default_rng(0).normal(size=len(spam)))
    table = importance(Evidence(svmcli.fit(spam, holdout=0.2))).set_index("feature")
    assert abs(table["importance"]["noise"]) < 0.004 < 0.01 < table["importance"].max()


def test_a_wide_table_is_measured_on_a_few_unseen_rows():
    numbers = np.random.default_rng(0).normal(size=(600, 600))
    rows = pd.DataFrame(numbers).add_prefix("x").assign(y=numbers[:, 0])
    evidence = Evidence(svmcli.fit(rows))
    leading = leading_importance(evidence)["feature"]
    assert (len(leading), leading[0]) == (50, "x0")
    table = importance(evidence, "x0,x1")
    assert table.attrs["rows"] == "240 out-of-fold rows"
    assert table["importance"][0] > 10 * abs(table["importance"][1])
