"""Commands on the kinds of model that combine several features."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import svmcli

SEARCHED = {"warps": True, "column_weights": True, "kernel": "matern", "loss": "squared"}
MEMBERS = [{"weight": 0.6, **SEARCHED}, {"weight": 0.4, "kernel": "rbf"}]


@pytest.fixture
def table(folder):
    """Write train.csv and new.csv, where `flag` follows `a` alone, and return the first."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 3)).round(3), columns=["a", "b", "c"])
    rows["flag"] = np.where(rows["a"] + random.normal(0, 0.3, 400) > 1, "yes", "no")
    rows[:200].to_csv("train.csv", index=False)
    rows[200:].to_csv("new.csv", index=False)
    return rows[:200]


def test_an_average_shows_every_member(svm, table):
    svm(f"fit train.csv --members {shlex.quote(json.dumps(MEMBERS))} -o both.svm")
    svm("fit train.csv -o second.svm")
    for show in ("support", "features", "recipe"):
        shown = svm(f"inspect both.svm --show {show}").table
        second = shown[shown["member"] == 2].drop(columns="member").reset_index(drop=True)
        alone = svm(f"inspect second.svm --show {show}").table
        pd.testing.assert_frame_equal(second[alone.columns], alone, check_dtype=False, atol=1e-6)
    support = svm("inspect both.svm --show support").table
    assert support.query("member == 1")["row"].tolist() == list(range(1, 201))
    page = svm("report both.svm -o -").out
    assert "Member 1" in page
    assert "Member 2" in page
    assert "Not drawn" not in page


def test_column_weights_are_the_weights_of_a_curved_model(svm, table):
    svmcli.fit(table.eval("y = sin(2 * a)"), target="y", ignore="flag", output="m.svm", **SEARCHED)
    weights = svm("inspect m.svm --show column-weights").table
    assert weights["feature"][0] == "a"
    assert weights["weight"][0] > 0.6
    assert weights["weight"].sum() == pytest.approx(1)
    assert svm("inspect m.svm --show weights").table.equals(weights)
    svm("fit train.csv -o plain.svm")
    assert "--column-weights" in svm("inspect plain.svm --show column-weights", 2).err


def test_evaluate_gates_on_drift_and_metrics_together(svm, table):
    svm("fit train.csv --holdout 0.2 -o m.svm")
    pd.read_csv("new.csv").eval("c = c + 2").to_csv("moved.csv", index=False)
    svm("evaluate m.svm new.csv --require 'drifted<1,accuracy>0.7'")
    failed = svm("evaluate m.svm moved.csv --require 'drifted<1' --require 'accuracy>1'", 3)
    assert "drifted is 1" in failed.err
    assert "accuracy>1 is not met" in failed.err
    assert "accuracy" in failed.out
    assert "drifted: c" in svm("inspect m.svm moved.csv --show drift --require 'drifted<1'", 3).err
    assert "give DATA" in svm("evaluate m.svm --require 'drift<0.2'", 2).err
    with pytest.raises(svmcli.SvmError, match="drifted is 1"):
        svmcli.load("m.svm").evaluate("moved.csv", require="drifted<1")


def test_later_dates_are_no_drift_and_stay_familiar(svm, table):
    days = pd.date_range("2021-01-01", periods=1400, freq="2D")
    new = pd.read_csv("new.csv")
    table.assign(day=days[600:800]).to_csv("dated.csv", index=False)
    new.assign(day=days[1200:]).to_csv("later.csv", index=False)
    new.assign(day=days[:200]).to_csv("earlier.csv", index=False)
    svm("fit dated.csv -t flag -o m.svm")
    svm("inspect m.svm later.csv --show drift --require 'drifted<1,outside<0.1'")
    assert svm("predict m.svm later.csv --familiar").table["familiar"].mean() > 0.93
    assert "drifted: day" in svm("inspect m.svm earlier.csv --show drift").err


def test_labelled_outliers_have_curves_importance_and_a_report(svm, table):
    svm("fit train.csv --task novelty --target flag --positive yes -o m.svm")
    new = pd.read_csv("new.csv")
    decision = svm("predict m.svm new.csv --decision").table["decision"]
    area = roc_auc_score(new["flag"] == "yes", -decision)
    curve = svm("plot roc m.svm new.csv").out
    assert f"outlier (area {area:.3f})" in curve
    assert "inlier" not in curve
    importance = svm("inspect m.svm new.csv --show importance")
    assert "fall in roc_auc" in importance.err
    assert importance.table["feature"][0] == "a"
    for data in ("", "new.csv"):
        page = svm(f"report m.svm {data} -o -").out
        assert "its roc_auc is" in page
        assert "Not drawn" not in page
    assert f"<strong>{area:.4g}</strong>" in page


@pytest.mark.parametrize(
    ("options", "metric", "baseline"),
    [
        ("-t a --quantile 0.9", "pinball", "the 0.9 quantile"),
        ("--error-cost fp=1,fn=9", "error_cost", "the class that costs less"),
        ("--metric lift --cv 3", "lift", "the commonest class"),
    ],
)
def test_a_model_is_explained_by_the_metric_it_was_fitted_for(
    svm, table, options, metric, baseline
):
    svm(f"fit train.csv {options} -o m.svm")
    assert f" in {metric} " in svm("inspect m.svm new.csv --show importance").err
    page = svm("report m.svm new.csv -o -").out
    assert f"its {metric} is" in page
    assert f"always predicts {baseline}." in page


def test_a_report_on_training_rows_leads_with_the_cross_validated_figure(svm, table):
    expected = svm("fit train.csv --cv 5 -o m.svm --format json").json["cv_weighted_accuracy"]
    assert f"cross-validated one, <strong>{expected:.4g}<" in svm("report m.svm -o -").out


def test_the_boundary_s_axes_are_not_copies_of_each_other(svm, table):
    table.eval("twice = 2 * a").to_csv("copied.csv", index=False)
    svm("fit copied.csv -t flag -o m.svm")
    (note,) = [line for line in svm("plot boundary m.svm").err.splitlines() if "columns:" in line]
    assert len({"a", "twice"} & set(note.removeprefix("columns: ").split(", "))) == 1


def test_the_interval_of_a_log_target_stops_at_zero(svm, table):
    noise = np.random.default_rng(1).normal(size=len(table))
    table.assign(y=np.exp(table["a"] + noise)).to_csv("sizes.csv", index=False)
    svm("fit sizes.csv -t y --target-transform log --intervals -o m.svm")
    assert svm("predict m.svm new.csv --interval 0.95").table["lower"].min() == 0


@pytest.mark.parametrize("data", ["", "new.csv"])
def test_another_threshold_is_scored_without_a_refit(svm, table, data):
    svm("fit train.csv --probability --holdout 0.3 -o m.svm")
    rows = svm(f"evaluate m.svm {data} --show predictions").table
    expected = ((rows["prob_yes"] >= 0.03) == (rows["truth"] == "yes")).mean()
    assert expected < (rows["prediction"] == rows["truth"]).mean()
    scored = svm(f"evaluate m.svm {data} --threshold 0.03 --metric accuracy").table
    assert scored["estimate"][0] == pytest.approx(expected)


def test_a_file_gets_one_note_although_numpy_predicts_only_its_first_rows(svm, table, monkeypatch):
    monkeypatch.setattr("svmcli.workflow.prediction.rows_for_numpy", lambda *_: 50)
    svm("fit train.csv -o m.svm")
    table.assign(c=10).to_csv("far.csv", index=False)
    result = svm("predict m.svm far.csv --decision")
    (note,) = result.err.splitlines()
    assert "200" in note
    expected = svmcli.load("m.svm").evaluate("far.csv", "predictions")["decision"]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.out))["decision"], expected)


@pytest.mark.parametrize(
    "command",
    [
        "split penguins.csv --train train.csv --test test.csv",
        "prep penguins.csv -o train.csv",
        "predict other.svm penguins.csv -o train.csv",
        "fit penguins.csv --cv 3 --predictions train.csv",
    ],
)
def test_the_training_file_of_a_model_nearby_is_kept(svm, table, command):
    svm("fit penguins.csv -o other.svm")
    svm("fit train.csv -o m.svm")
    before = Path("train.csv").read_bytes()
    importance = svm("inspect m.svm --show importance").out
    assert "kept as train.1.csv" in svm(command).err
    assert Path("train.1.csv").read_bytes() == before != Path("train.csv").read_bytes()
    assert svm("inspect m.svm --show importance").out == importance


def test_a_script_that_runs_twice_leaves_no_copies(svm):
    for _ in range(2):
        svm("split penguins.csv --train train.csv --test test.csv")
        svm("fit train.csv")
    assert not list(Path().glob("*.1.*"))


@pytest.mark.parametrize("name", ["Yes, often", "a=1,b", '{"x', "-1", "it's $5", "none"])
def test_the_summarys_command_runs_whatever_a_class_is_called(svm, name):
    pd.DataFrame({"x": range(40), "y": [name, "other"] * 20}).to_csv("d.csv", index=False)
    config = {"class_weight": {name: 3, "other": 1}, "positive": name, "na": ["no, none"]}
    Path("c.yaml").write_text(json.dumps(config))
    first = svm("fit d.csv -c c.yaml --format json").json
    assert svm(first["command"].removeprefix("svm ") + " --format json").json == first


@pytest.mark.parametrize("trained", ["cp1251", "koi8-u", "utf-16-le"])
def test_new_rows_are_read_in_the_encoding_of_training_unless_they_are_unicode(svm, trained):
    text = "region,y\n" + "север,a\nюг,b\n" * 20
    Path("d.csv").write_text(text, trained)
    svm(f"fit d.csv --encoding {trained}")
    for encoding in (trained, "utf-8", "utf-16"):
        Path("new.csv").write_text(text, encoding)
        assert svm("predict d.svm new.csv --format value").lines == ["a", "b"] * 20


def test_a_row_of_empty_cells_is_answered_and_prepared(svm):
    svm("fit penguins.csv --features bill_length_mm,bill_depth_mm")
    Path("new.csv").write_text("bill_length_mm,bill_depth_mm\n38,19\n,\n48,14\n")
    result = svm("predict penguins.svm new.csv --format value")
    assert result.lines[2] == "Gentoo"
    assert "a row of empty cells gets an answer" in result.err
    assert len(svm("prep new.csv --model penguins.svm").table) == 3


def test_the_readers_warnings_are_logged_as_warnings(svm, caplog):
    Path("d.csv").write_text("x,x,y\n" + "".join(f"{n},{n % 7},{n % 2}\n" for n in range(40)))
    commands = ["fit d.csv", "predict d.svm d.csv", "evaluate d.svm d.csv", "prep d.csv"]
    for command in [*commands, "prep d.csv --model d.svm"]:
        caplog.clear()
        svm(command)
        assert [each.levelname for each in caplog.records if "heads" in each.message] == ["WARNING"]


@pytest.fixture
def limits(folder):
    """A table whose numbers in `conc` are sometimes below a limit."""
    cells = ["<0.5" if n % 7 == 0 else f"{n * 0.37 % 9 + 1:.2f}" for n in range(120)]
    table = pd.DataFrame({"conc": cells, "k": [n % 5 for n in range(120)], "y": ["a", "b"] * 60})
    table.to_csv("lab.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("options", "predictors"),
    [("--target conc", ["k", "y"]), ("--features conc", ["conc (form)", "conc"])],
)
def test_the_forms_of_a_column_are_a_predictor_only_if_it_is_one(svm, limits, options, predictors):
    columns = svm(f"check lab.csv {options}").table
    assert columns[columns.role == "predictor"].column.tolist() == predictors


def test_a_split_keeps_limits_as_written(svm, limits):
    svm("split lab.csv --train a.csv --test b.parquet")
    sides = pd.concat([pd.read_csv("a.csv", dtype={"conc": str}), pd.read_parquet("b.parquet")])
    assert sides.columns.tolist() == ["conc", "k", "y"]
    assert sorted(sides.conc) == sorted(limits.conc)
