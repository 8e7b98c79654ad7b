import io

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.files import reading


def test_columns_and_one_decision_rule(svm):
    svm("fit penguins.csv -t sex --probability")
    plain = svm("predict penguins.svm penguins.csv").table
    full = svm(
        "predict penguins.svm penguins.csv --proba --decision --interval 0.99 --keep year"
    ).table
    assert list(full) == ["year", "prediction", "prob_female", "prob_male", "decision", "set"]
    assert plain["prediction"].equals(full["prediction"])
    assert len(full) == 344
    assert np.allclose(full["prob_female"] + full["prob_male"], 1)
    assert ((full["prob_male"] > 0.5) == (full["prediction"] == "male")).all()
    assert full["decision"].corr(full["prob_female"], method="spearman") > 0.999
    assert set(full["set"]) == {"female", "male", "female|male"}


def test_threshold_and_class_weights_set_the_rule(svm):
    svm("fit penguins.csv -t sex --threshold 0.1 --positive male")
    table = svm("predict penguins.svm penguins.csv --proba").table
    assert ((table["prob_male"] >= 0.1) == (table["prediction"] == "male")).all()
    svm("fit penguins.csv -t sex --probability --class-weight male=4")
    table = svm("predict penguins.svm penguins.csv --proba").table
    assert ((table["prob_male"] > 0.2) == (table["prediction"] == "male")).all()


def test_intervals_cover_new_rows(svm):
    svm("split diabetes.csv --train a.csv --test b.csv --holdout 0.4")
    svm("fit a.csv --intervals")
    table = svm("predict a.svm b.csv --interval 0.9 --keep progression").table
    assert 0.83 < table["progression"].between(table["lower"], table["upper"]).mean() < 0.97


@pytest.mark.parametrize(
    "labels", [("Yes", "no match"), ("007", "010"), ("+1", "-1"), ("TRUE", "FALSE")]
)
def test_labels_and_identifiers_come_back_as_written(svm, folder, labels):
    rows = [(f"0{i}", i % 2 * 5 + i / 50, labels[i % 2]) for i in range(12)]
    (folder / "a.csv").write_text("id,x,y\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    svm("fit a.csv")
    assert svm("predict a.svm a.csv").lines == ["id,prediction", *(f"{a},{c}" for a, _, c in rows)]
    assert svm("predict a.svm a.csv --format value").lines == [c for *_, c in rows]


def test_rows_alone_and_columns_in_any_order(svm):
    svm("fit penguins.csv -t body_mass_g")
    penguins = pd.read_csv("penguins.csv")
    penguins.iloc[[7], ::-1].assign(extra="x").drop(columns="body_mass_g").to_csv(
        "one.csv", index=False
    )
    batch = svm("predict penguins.svm penguins.csv --format value").lines
    assert svm("predict penguins.svm one.csv --format value").lines == [batch[7]]
    penguins.drop(columns=["sex", "year"]).to_csv("less.csv", index=False)
    assert "sex, year" in svm("predict penguins.svm less.csv", status=2).err
    penguins[:0].to_csv("none.csv", index=False)
    assert svm("predict penguins.svm none.csv").out == "prediction\n"


def test_gaps_and_new_categories(svm):
    svm("fit penguins.csv --drop-missing --probability")
    penguins = pd.read_csv("penguins.csv")
    penguins.assign(island="Mars").to_csv("mars.csv", index=False)
    result = svm("predict penguins.svm mars.csv --proba --interval 0.9 --format json")
    assert [row["prediction"] is None for row in result.json] == penguins.isna().any(
        axis=1
    ).tolist()
    assert set(result.json[3].values()) == {None}
    assert "empty for 11 rows" in result.err
    assert "Mars (333 rows)" in result.err


def test_novelty(svm):
    svm("fit diabetes.csv --task novelty --nu 0.1 --recipe classic")
    table = svm("predict diabetes.svm diabetes.csv --decision").table
    assert ((table["decision"] < 0) == (table["prediction"] == "outlier")).all()
    share = svm("evaluate diabetes.svm diabetes.csv --format value")
    assert float(share.out) == pytest.approx(0.1, abs=0.03)


def test_an_error_midway_leaves_no_file(svm, folder, monkeypatch):
    monkeypatch.setattr(reading.read_chunks, "__defaults__", (None, None, 2000))
    svm("fit diabetes.csv")
    svm("predict diabetes.svm diabetes.csv -o out.csv")
    whole = pd.read_csv("out.csv")
    assert whole.equals(svmcli.load("diabetes.svm").predict(pd.read_csv("diabetes.csv")))
    with open("diabetes.csv", "a") as data:
        data.write("old,1,1,1,1,1,1,1,1,1,1\n")
    assert "line 444" in svm("predict diabetes.svm diabetes.csv -o new.csv", status=2).err
    assert not list(folder.glob("*new.csv*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--proba", "--probability"),
        ("--interval 0.9", "--probability"),
        ("--interval 90", "below 1"),
        ("--decision --format value", "use csv"),
        ("--keep nothing", "no column is named"),
        ("--columns predicton", "did you mean prediction"),
        ("--columns prob_Adelie", "--proba adds"),
        ("--columns a=year,a=sex", "a is given twice"),
        ("--columns =year", "needs names"),
        ("--columns year,sex --format value", "use csv"),
        ("--top 5", "three or more classes"),
        ("--top 0", "whole number"),
        ("--on-error skip", "choose from"),
        ("--format xml", "choose from"),
        ("-o penguins.csv", "overwrite an input"),
        ("-o penguins.svm", "overwrite an input"),
    ],
)
def test_refusals(svm, options, message):
    svm("fit penguins.csv")
    assert message in svm(f"predict penguins.svm penguins.csv {options}", status=2).err


def test_reading_options_carry_over(svm, folder):
    (folder / "a.data").write_text("1.5,a\n2,a\n7,b\n8,b\n9,b\n-999,b\n")
    svm("fit a.data --no-header --na -999 -C 100")
    assert svm("predict a.svm a.data --format value").lines == [*"aabbbb"]


def test_another_threshold_needs_no_refit(svm):
    svm("fit penguins.csv -t sex --probability --positive male")
    table = svm("predict penguins.svm penguins.csv --proba --threshold 0.9").table
    assert ((table["prob_male"] >= 0.9) == (table["prediction"] == "male")).all()
    from_python = svmcli.load("penguins.svm").predict("penguins.csv", threshold=0.9)
    assert from_python["prediction"].tolist() == table["prediction"].tolist()
    assert "below 1" in svm("predict penguins.svm penguins.csv --threshold 90", status=2).err
    for options, message in [("-t sex", "--probability"), ("--probability", "two classes")]:
        svm(f"fit penguins.csv {options} -o m.svm")
        assert message in svm("predict m.svm penguins.csv --threshold 0.9", status=2).err


def test_columns_chooses_orders_and_renames(svm):
    svm("fit penguins.csv -t sex --probability")
    full = svm("predict penguins.svm penguins.csv --proba --keep year").table
    line = "predict penguins.svm penguins.csv --proba --columns p=prob_male,Year"
    line += " --columns Sex=prediction"
    expected = full[["prob_male", "year", "prediction"]].set_axis(["p", "Year", "Sex"], axis=1)
    pd.testing.assert_frame_equal(svm(line).table, expected)
    one = svm("predict penguins.svm penguins.csv --proba --columns prob_male --format value")
    assert list(map(float, one.lines)) == full["prob_male"].tolist()
    chosen = {"p": "prob_male", "Year": "year", "Sex": "prediction"}
    in_python = svmcli.load("penguins.svm").predict("penguins.csv", proba=True, columns=chosen)
    pd.testing.assert_frame_equal(in_python.astype({"Year": int}), expected)


@pytest.mark.parametrize(
    ("fit", "shown", "score", "sign"),
    [
        ("-t sex --probability --positive male", "--proba --interval 0.9", "prob_male", 1),
        ("-t sex --positive male", "--decision --reasons 1", "decision", 1),
        ("-t sex --positive female --drop-missing", "--decision", "decision", 1),
        ("-t body_mass_g", "--familiar", "prediction", 1),
        ("--task novelty", "--decision", "decision", -1),
    ],
)
@pytest.mark.parametrize("count", [7, 1000])
def test_top_is_the_head_of_the_sorted_table(svm, monkeypatch, fit, shown, score, sign, count):
    monkeypatch.setattr(reading.read_chunks, "__defaults__", (None, None, 5000))
    svm(f"fit penguins.csv {fit}")
    full = svm(f"predict penguins.svm penguins.csv {shown}").table.dropna(subset=score)
    expected = full.sort_values(score, ascending=sign < 0, kind="stable").head(count)
    top = svm(f"predict penguins.svm penguins.csv {shown} --top {count}").table
    assert top.pop("row").tolist() == (expected.index + 1).tolist()
    pd.testing.assert_frame_equal(top, pd.read_csv(io.StringIO(expected.to_csv(index=False))))
    birds = pd.read_csv("penguins.csv").rename(index=str)
    in_python = svmcli.load("penguins.svm").predict(birds, top=count)
    assert in_python.index.tolist() == list(map(str, expected.index))
