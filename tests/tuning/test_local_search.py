"""Local models through the commands, and the search that chooses them on large tables."""

import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.dataset import aims
from svmcli.resampling import Design, make_folds
from svmcli.runtime import control
from svmcli.svm.local import fit
from svmcli.tuning import local_search, model_selection, winner


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    """Treat 1,000 rows as many, and learn weights on small samples."""
    monkeypatch.setattr(model_selection, "MAX_CHOLESKY_ROWS", 1000)
    monkeypatch.setattr(aims, "MAX_ROWS_FOR_FOLDS", 1000)
    monkeypatch.setattr(local_search, "PLAIN_SAMPLE_ROWS", 300)
    monkeypatch.setattr(fit, "SAMPLE_ROWS", 128)


def table(n_rows=2500, seed=0, classes=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 3)).round(4), columns=["a", "b", "noise"])
    frame["kind"] = rng.choice(list("xyz"), n_rows)
    y = np.sin(30 * frame["a"] * frame["b"]) + (frame["kind"] == "x") + rng.normal(0, 0.1, n_rows)
    return frame.assign(y=pd.qcut(y, classes, labels=list("pqr")[:classes]) if classes else y)


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame)["prediction"] - frame["y"]) ** 2))


def test_the_search_writes_a_local_model_whose_score_holds_and_whose_config_repeats_it(svm):
    table().to_csv("d.csv", index=False)
    ranks = svm("tune d.csv --intervals -o m.svm --save-config best.yaml").table
    assert ranks["local"].tolist() == [True, False]
    model = svmcli.load("m.svm")
    summary = model.summary()
    assert [summary[key] for key in ("type", "rows", "rows_held")] == ["local", 2500, 2500]
    assert [summary[key] for key in ("cv_folds", "cv_test_rows")] == [1, 500]
    new = table(2000, seed=1)
    assert summary["cv_rmse"] == pytest.approx(rmse(model, new), rel=0.35)
    limits = model.predict(new, interval=0.9)
    assert 0.87 < new["y"].between(limits["lower"], limits["upper"]).mean() < 0.97
    svm("fit -c best.yaml -o again.svm")
    predicted = [svm(f"predict {name}.svm d.csv --interval 0.9").out for name in ("m", "again")]
    assert predicted[0] == predicted[1]


def test_it_is_explained_like_any_other_model(svm):
    table().to_csv("d.csv", index=False)
    svm("fit d.csv --local -o m.svm")
    assert svm("inspect m.svm --show importance").table["feature"].iloc[-1] == "noise"
    weights = svm("inspect m.svm --show column-weights").table
    assert weights["weight"].sum() == pytest.approx(1)
    model = svmcli.load("m.svm")
    said = model.predict(table(30, seed=1), reasons=1, familiar=True)
    assert (said["reason_1"] == "noise").mean() < 0.1
    assert said["familiar"].mean() > 0.8
    with pytest.raises(svmcli.SvmError, match="LIBSVM cannot run a local model"):
        svmcli.export.to_libsvm(model)


@pytest.mark.parametrize(("classes", "kernel"), [(0, "matern"), (2, "laplace"), (3, "rbf")])
def test_onnx_agrees(classes, kernel):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = {"probability": True, "cv": "split"} if classes else {}
    model = svmcli.fit(table(4000, classes=classes), local=True, kernel=kernel, **options)
    assert model.summary()["rows_held"] == 4000
    new = table(200, seed=1).drop(columns="y")
    session = onnxruntime.InferenceSession(svmcli.export.to_onnx(model).SerializeToString())
    feeds = {name: new[[name]].to_numpy() for name in new}
    ours = model.predict(new, proba=bool(classes))
    ours = ours.filter(like="prob_") if classes else ours["prediction"]
    np.testing.assert_allclose(session.run(None, feeds)[-1], ours, atol=2e-3)
    assert not len(session.run(None, {name: rows[:0] for name, rows in feeds.items()})[0])


def test_a_logarithm_wins_on_a_multiplicative_target():
    frame = table(1500)
    frame["y"] = np.exp(3 * (frame["a"] + frame["b"] + frame["noise"]))
    assert svmcli.tune(frame).summary()["target_transform"] == "log"


def test_members_are_local_models_of_several_kernels():
    ranks = svmcli.tune(table(1500), members=3).tuning()
    assert set(ranks.query("local")["kernel"]) == {"matern", "rbf", "laplace"}


@pytest.mark.parametrize("given", [{"loss": "hinge"}, {"local": False}, {"quantile": 0.9}])
def test_a_setting_that_rules_it_out_gets_a_search_of_cost_and_gamma(given):
    ranks = svmcli.tune(table(1100), **given).tuning()
    assert "local" not in ranks
    assert "gamma" in ranks


@pytest.mark.parametrize("option", ["--kernel linear", "--loss hinge", "--approximate 9"])
def test_what_a_local_model_cannot_have_is_refused(svm, option):
    table(50).to_csv("d.csv", index=False)
    assert "a local model cannot have" in svm(f"fit d.csv --local {option}", status=2).err


def test_out_of_time_the_model_is_that_of_the_largest_sample_that_was_scored(monkeypatch, caplog):
    monkeypatch.setattr(local_search, "FIRST_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(local_search, "seconds_left", lambda control: 0)
    model = svmcli.tune(table(), time_limit=1000)
    assert [model.summary()[key] for key in ("type", "rows")] == ["local", 1000]
    assert not model.converged
    assert "trained on a sample of 1,000 rows" in caplog.text


def test_if_the_winners_fit_is_cut_short_a_quick_model_is_written_with_its_own_score(monkeypatch):
    final_model = winner.final_model

    def late(*arguments, **options):
        monkeypatch.setattr(
            control, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 2e3)
        )
        return final_model(*arguments, **options)

    monkeypatch.setattr(winner, "final_model", late)
    monkeypatch.setattr(winner, "LATE_SHARE", 0)
    model = svmcli.tune(table(), time_limit=1000)
    ranks = model.tuning()
    assert ranks["chosen"].tolist() == [False, True]
    assert model.summary()["cv_rmse"] == ranks.loc[1, "rmse"]
    assert model.summary()["cv_rmse"] == pytest.approx(rmse(model, table(seed=1)), rel=0.2)


def test_one_split_follows_groups_and_time():
    labels = np.arange(1000) // 5
    for design in (Design(1000, groups=labels), Design(1000, times=labels)):
        splits = list(make_folds(design, "split"))
        tested = np.concatenate([split.test for split in splits])
        assert len(tested) == pytest.approx(200, abs=10)
        for split in splits:
            assert sorted([*split.train, *tested]) == list(range(1000))
            assert not set(labels[split.train]) & set(labels[tested])
    assert splits[0].train.max() < tested.min()
