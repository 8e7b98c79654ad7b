import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

SEX = "fit penguins.csv -t sex --holdout 0.3"


def test_metrics_agree_with_scikit_learn(svm):
    svm(f"{SEX} --probability --positive male")
    rows = svm("evaluate penguins.svm --show predictions").table
    table = svm("evaluate penguins.svm").table.set_index("metric")
    male = rows["truth"] == "male"
    called = rows["prediction"] == "male"
    expected = {
        "precision": metrics.precision_score(male, called),
        "roc_auc": metrics.roc_auc_score(male, rows["decision"]),
        "log_loss": metrics.log_loss(male, rows["prob_male"]),
    }
    assert table["estimate"][list(expected)].to_dict() == pytest.approx(expected)
    assert ((table["lower"] <= table["estimate"]) & (table["estimate"] <= table["upper"])).all()
    assert table.loc["accuracy", "baseline"] == pytest.approx(0.5, abs=0.02)
    assert (pd.read_csv("penguins.csv")["sex"][rows["row"] - 1].to_numpy() == rows["truth"]).all()


def test_every_table(svm):
    svm("fit penguins.csv --holdout 0.3 --probability")
    for show, column in [
        ("confusion", "count"),
        ("classes", "recall"),
        ("averages", "f1"),
        ("roc", "sensitivity"),
        ("pr", "precision"),
        ("calibration", "observed"),
        ("predictions", "decision_Adelie/Gentoo"),
    ]:
        assert svm(f"evaluate penguins.svm --show {show}").table[column].notna().all()
    matrix = svm("evaluate penguins.svm --show confusion --format table").lines
    assert matrix[0].split()[3:] == ["Adelie", "Chinstrap", "Gentoo"]
    assert len(matrix) == 5


def test_training_rows_are_left_out(svm):
    svm(SEX)
    stored = svm("evaluate penguins.svm")
    again = svm("evaluate penguins.svm penguins.csv")
    assert stored.out == again.out
    assert "trained on 233 of the 333 rows" in again.err
    penguins = pd.read_csv("penguins.csv")
    grown = pd.concat([penguins, penguins[:2].assign(year=2020)])
    grown.iloc[::-1, ::-1].to_csv("grown.tsv", sep="\t", index=False)
    sizes = {"": 102, "--rows holdout": 102, "--rows train": 233, "--rows all": 335}
    for option, size in sizes.items():
        assert svm(f"evaluate penguins.svm grown.tsv --metric error {option}").table["n"][0] == size


def test_training_figures_are_labelled_and_pass_no_gate(svm):
    svm("fit penguins.csv")
    assert "no holdout" in svm("evaluate penguins.svm", status=2).err
    command = "evaluate penguins.svm penguins.csv --require 'accuracy>0.5'"
    result = svm(command, status=3)
    assert "TRAINING" in result.err
    assert set(result.table["rows"]) == {"train"}
    svm(f"{command} --rows all", status=3)
    svm(f"{command} --rows train")
    pd.read_csv("penguins.csv")[::2].to_csv("half.csv", index=False)
    svm("evaluate penguins.svm half.csv --require 'accuracy>0.5'", status=3)


def test_data_in_which_most_rows_repeat(svm):
    x = np.random.default_rng(0).integers(0, 3, (200, 2))
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] > 0}).to_csv("a.csv", index=False)
    svm("fit a.csv --holdout 0.25")
    assert svm("evaluate a.svm a.csv --require 'accuracy>0.9'").table["n"][0] == 50


def test_undefined_is_empty_and_fails(svm):
    svm(SEX)
    pd.read_csv("penguins.csv").query("sex == 'male'").assign(year=2010).to_csv(
        "m.csv", index=False
    )
    result = svm("evaluate penguins.svm m.csv --metric roc_auc --format json")
    assert result.json[0]["estimate"] is None
    assert "only one class" in result.err
    svm("evaluate penguins.svm m.csv --require 'roc_auc>=0'", status=3)


def test_unknown_labels(svm):
    penguins = pd.read_csv("penguins.csv")
    penguins.query("species != 'Adelie'").to_csv("two.csv", index=False)
    svm("fit two.csv --holdout 0.2 --probability")
    result = svm("evaluate two.svm penguins.csv --show classes")
    assert result.table.set_index("class").loc["Adelie", "recall"] == 0
    assert "Adelie" in result.err
    assert len(svm("evaluate two.svm penguins.csv").table) > 10
    penguins.assign(species="x").to_csv("x.csv", index=False)
    assert "no label" in svm("evaluate two.svm x.csv", status=2).err
    penguins.drop(columns="species").to_csv("x.csv", index=False)
    assert "species is missing" in svm("evaluate two.svm x.csv", status=2).err


def test_against(svm):
    svm("fit diabetes.csv --holdout 0.3 -o a.svm")
    svm("fit diabetes.csv --holdout 0.3 -C 0.001 -o b.svm")
    row = svm("evaluate a.svm --against b.svm --metric rmse").table.iloc[0]
    assert row["estimate"] == pytest.approx(row["model"] - row["against"])
    assert row["upper"] < 0
    svm("fit diabetes.csv --holdout 0.3 --seed 1 --features bmi -o c.svm")
    assert "different holdouts" in svm("evaluate a.svm --against c.svm", status=2).err
    held = [set(svm(f"evaluate {name}.svm --show predictions").table["row"]) for name in "ac"]
    size = svm("evaluate a.svm diabetes.csv --against c.svm").table["n"][0]
    assert 0 < size <= len(held[0] & held[1])
    assert "no confusion table" in svm("evaluate a.svm --show confusion", status=2).err


@pytest.mark.parametrize("options", ["", "--holdout 0.2 --refit-all"])
def test_training_rows_are_known_after_a_save_with_fewer_digits(svm, options):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 9))).add_prefix("x")
    rows.to_csv("long.csv", index=False)
    rows.to_csv("short.csv", index=False, float_format="%.15g")
    (rows * 1.000001).to_csv("other.csv", index=False)
    svm(f"fit long.csv {options}")
    result = svm("evaluate long.svm short.csv --require 'r2>0'", 3)
    assert "trained on 100 of the 100 rows" in result.err
    assert "trained on 0 of the 100 rows" in svm("evaluate long.svm other.csv").err


@pytest.mark.parametrize("saved_as", ["part", "six digits", "float32"])
def test_every_training_row_is_left_out(svm, saved_as):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 6))).add_prefix("x")
    rows[:100].to_csv("train.csv", index=False)
    mixed = rows[70:].astype("float32" if saved_as == "float32" else float)
    mixed.to_csv("mixed.csv", index=False, float_format="%.6g" if "six" in saved_as else None)
    svm("fit train.csv")
    result = svm("evaluate train.svm mixed.csv --show predictions")
    assert result.table["row"].tolist() == list(range(31, 81))
    assert "trained on 30 of the 80 rows" in result.err
    svm("evaluate train.svm mixed.csv --rows all --require 'rmse<9'", status=3)


def test_intervals_follow_the_groups(svm):
    random = np.random.default_rng(0)
    site = np.arange(600) // 20
    x = random.normal(size=(30, 3))[site] + 0.05 * random.normal(size=(600, 3))
    frame = pd.DataFrame(x).add_prefix("x").assign(site=site, y=random.normal(size=30)[site])
    frame.to_csv("sites.csv", index=False)
    svm("fit sites.csv --group site --holdout 0.4")
    stored = svm("evaluate sites.svm --metric mae").table.iloc[0]
    again = svm("evaluate sites.svm sites.csv --metric mae").table.iloc[0]
    errors = svm("evaluate sites.svm --show predictions").table["residual"].abs()
    width_if_independent = 2 * 1.96 * errors.sem()
    for row in (stored, again):
        assert row["upper"] - row["lower"] > 3 * width_if_independent


def test_each_against_is_compared(svm):
    for name, cost in {"a": 1, "b": 0.001, "c": 100}.items():
        svm(f"fit diabetes.csv --holdout 0.3 -C {cost} -o {name}.svm")
    both = svm("evaluate a.svm --against b.svm --against c.svm --metric rmse").table
    alone = [svm(f"evaluate a.svm --against {name}.svm --metric rmse").table for name in "bc"]
    assert both.pop("against_model").tolist() == ["b.svm", "c.svm"]
    assert both.equals(pd.concat(alone, ignore_index=True))


@pytest.mark.parametrize("data", ["", "penguins.csv"])
def test_metrics_by_a_column(svm, data):
    svm(f"{SEX} --ignore island,body_mass_g")
    rows = svm("evaluate penguins.svm --show predictions").table
    islands = pd.read_csv("penguins.csv")["island"][rows["row"] - 1].to_numpy()
    expected = (rows["truth"] == rows["prediction"]).groupby(islands).mean()
    table = svm(f"evaluate penguins.svm {data} --by island --metric accuracy").table
    assert table.columns[0] == "island"
    assert table.set_index("island")["estimate"].to_dict() == pytest.approx(expected.to_dict())
    ranges = svm(f"evaluate penguins.svm {data} --by body_mass_g --metric accuracy").table
    assert len(ranges) <= 10
    assert ranges["n"].sum() == len(rows)
    assert "island" in svm(f"evaluate penguins.svm {data} --by iland", status=2).err
    assert "--by" in svm(f"evaluate penguins.svm {data} --by island --show roc", status=2).err
