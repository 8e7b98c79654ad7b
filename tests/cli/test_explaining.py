"""`svm inspect`, `svm plot` and `svm report`, on every sort of model."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import svmcli
from svmcli.cli.explaining import MEASURED
from svmcli.explain import Evidence
from svmcli.report import plot


@pytest.fixture
def fitted(svm):
    svm("fit penguins.csv -t sex -k linear --holdout 0.25 -o m.svm")


def test_inspect_prints_the_tables(svm, fitted):
    support = svm("inspect m.svm --show support").table
    sexes = pd.read_csv("penguins.csv")["sex"]
    assert support["class"].tolist() == sexes[support["row"] - 1].tolist()
    assert len(support) == svm("inspect m.svm --format json").json["n_support"]
    assert svm("inspect m.svm --show weights").lines[0] == "feature,weight,weight_original,favours"
    stored = svm("inspect m.svm --show importance")
    assert stored.table["feature"][0] == "body_mass_g"
    assert "83 held-out rows" in stored.err
    assert svm("inspect m.svm penguins.csv --show importance").out == stored.out
    assert len(svm("inspect m.svm --show dependence --columns island --format value").lines) == 3


def test_contributions_need_no_target_and_add_up_to_the_decision(svm, fitted):
    pd.read_csv("penguins.csv").drop(columns="sex").to_csv("new.csv", index=False)
    table = svm("inspect m.svm new.csv --show contributions").table
    assert table.columns.tolist() == ["row", "feature", "contribution"]
    assert table["row"][table["feature"] == "(baseline)"].tolist() == list(range(1, 345))
    decision = svm("predict m.svm new.csv --decision").table["decision"]
    np.testing.assert_allclose(table.groupby("row")["contribution"].sum(), decision, atol=1e-9)


def test_reasons_are_the_largest_contributions(svm, fitted):
    table = svm("predict m.svm penguins.csv --reasons 2 --familiar").table
    lines = svm("inspect m.svm penguins.csv --show contributions").table
    lines = lines[lines["feature"] != "(baseline)"]
    ranked = lines.sort_values("contribution", key=abs, ascending=False).groupby("row")
    for place in (1, 2):
        expected = ranked.nth(place - 1).sort_values("row")
        assert table[f"reason_{place}"].tolist() == expected["feature"].tolist()
        np.testing.assert_allclose(table[f"effect_{place}"], expected["contribution"])
    assert table["familiar"].mean() > 0.95


def test_a_rule_on_drift_sets_the_status_and_the_table_is_still_printed(svm, fitted):
    rows = pd.read_csv("penguins.csv").drop(columns="sex")
    rows.assign(body_mass_g=rows["body_mass_g"] / 1000).to_csv("kg.csv", index=False)
    svm("inspect m.svm penguins.csv --show drift --require drifted<1 --require drift<0.1")
    failed = svm("inspect m.svm kg.csv --show drift --require drifted<1", status=3)
    assert failed.table["feature"][failed.table["drifted"]].tolist() == ["body_mass_g"]
    assert "drifted is 1" in failed.err


def test_plot_goes_to_the_terminal_or_to_a_file(svm, fitted, folder):
    line = "plot boundary m.svm --columns bill_depth_mm,body_mass_g --slice species=Gentoo"
    assert "species=Gentoo" in svm(line).out
    assert svm(f"{line} -o a.svg").out == ""
    assert "species=Gentoo" in (folder / "a.svg").read_text()
    assert "333 rows, partly used in training" in svm("plot roc m.svm penguins.csv --rows all").out


@pytest.mark.parametrize("line", ["plot boundary", "inspect --show importance", "report -o -"])
def test_a_training_file_that_has_moved_is_asked_for(svm, fitted, folder, line):
    before = svm(f"{line} m.svm").out
    (folder / "penguins.csv").rename("moved.csv")
    assert "give DATA" in svm(f"{line} m.svm", status=2).err
    after = svm(f"{line} m.svm moved.csv").out
    assert ("support vectors" in after) == ("support vectors" in before)
    assert "83 held-out rows" in svm("plot confusion m.svm").out


def test_outputs_spare_the_training_data_and_are_as_private(svm, folder):
    (folder / "penguins.csv").chmod(0o600)
    svm("fit penguins.csv -t sex --features bill* -o m.svm")
    assert "trained on" in svm("inspect m.svm --show support -o penguins.csv", status=2).err
    (folder / "m.svm").chmod(0o644)
    svm("plot roc m.svm -o command.svg")
    plot("roc", Evidence(svmcli.load("m.svm"))).save("python.svg")
    assert [path.stat().st_mode & 0o077 for path in folder.glob("*.svg")] == [0, 0]


def test_data_can_come_from_a_pipe(shell, fitted):
    assert "83 held-out rows" in shell("cat penguins.csv | svm plot importance m.svm -").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot rock m.svm", "did you mean roc"),
        ("plot fit m.svm", "a classification model has no fit plot"),
        ("plot roc m.svm -o a.jpg", ".png, .svg or .pdf"),
        ("plot roc m.svm -o m.svm", "overwrite an input"),
        ("plot roc m.svm --slice year=2008", "--slice: this does not apply"),
        ("plot roc m.svm --rows all", "give DATA"),
        ("plot calibration m.svm", "fit with --probability"),
        ("plot tuning m.svm", "no tuning table"),
        ("plot importance m.svm --repeats 0", "--repeats"),
        ("plot importance m.svm --metric rmse", "metric for regression"),
        ("plot dependence m.svm --columns iland", "did you mean island"),
        ("plot roc m.svm diabetes.csv", "sex"),
        ("inspect m.svm --show support --columns year", "--columns: this does not apply"),
        ("inspect m.svm --show drift", "give DATA"),
        ("inspect m.svm penguins.csv --show drift --require drif<1", "did you mean drift"),
        ("inspect m.svm --require drift<1", "--require: this does not apply"),
        ("plot contributions m.svm penguins.csv --row 345", "from 1 to 344"),
        ("plot contributions m.svm --row 0", "--row"),
        ("plot roc m.svm --row 1", "--row: this does not apply"),
        ("report m.svm", "Missing option '--output'"),
        ("report m.svm -o diabetes.csv", "end the name in .html"),
    ],
)
def test_mistakes_are_refused_and_write_nothing(svm, fitted, folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in svm(line, status=2).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_report_s_commands_make_it_again(svm, folder):
    svm("fit diabetes.csv --features bmi,s5 --holdout 0.2 --refit-all -o 'my model.svm'")
    svm("report 'my model.svm' --seed 3 -o first.html")
    page = (folder / "first.html").read_text()
    (folder / "my model.svm").unlink()
    for line in html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]).splitlines():
        svm(line.removeprefix("svm"))
    assert (folder / "report.html").read_text() == page
    assert "before the model was trained" in page


@pytest.fixture
def special(folder):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 3)).clip(0).round(2)
    y = np.where(X[:, 0] > 0.2, "yes", "no")
    dump_svmlight_file(X, y == "yes", "sparse.libsvm")
    pd.DataFrame(X @ X.T).add_prefix("k").assign(y=y).to_csv("gram.csv", index=False)
    chains = ["C" * (1 + n % 9) + "NO"[label == "yes"] for n, label in enumerate(y)]
    pd.DataFrame({"s": chains, "y": y}).to_csv("chains.csv", index=False)
    pd.DataFrame({"x": X[:, 0], "gap": None, "y": X[:, 1]}).to_csv("flat.csv", index=False)


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ("sparse.libsvm -k linear", {}),
        ("flat.csv -k linear --epsilon 9", {}),
        ("penguins.csv --features bill* --approximate 30", {"support": "landmarks"}),
        ("chains.csv --text s", {"dependence": "no range of values"}),
        ("chains.csv --text s -k spectrum", {"dependence": "no range of values"}),
        ("chains.csv --smiles s", {"dependence": "no range of values"}),
        ("gram.csv -k precomputed", dict.fromkeys([*MEASURED], "precomputed")),
    ],
)
def test_every_sort_of_model_is_explained_or_refused_by_name(svm, special, options, refused):
    kernel = svm(f"fit {options} -o m.svm --format json").json["kernel"]
    if kernel != "linear":
        refused = refused | {"weights": f"the kernel is {kernel}"}
    for show, first in {
        "support": "row",
        "weights": "feature",
        "importance": "feature",
        "dependence": "feature",
        "contributions": "row",
        "drift": "feature",
    }.items():
        result = svm(
            f"inspect m.svm {options.split()[0]} --show {show}", status=2 * (show in refused)
        )
        assert refused[show] in result.err if show in refused else result.out.startswith(first)
    page = svm("report m.svm -o -").out
    assert "<figure" in page
    assert ("Not drawn" in page) == ("dependence" in refused)
