"""The table, the model, --results, --save-config and --require."""

import numpy as np
import pandas as pd
import pytest

import svmcli

SEARCH = "tune penguins.csv --cost 0.1,10 --cv 3"


def test_the_table_is_stored_and_comes_in_every_format(svm, folder):
    table = svm(f"{SEARCH} --metric kappa,accuracy").table
    assert table.columns.tolist()[:8] == [
        *("rank", "cost", "kappa", "kappa_se", "accuracy", "accuracy_se", "folds", "converged")
    ]
    pd.testing.assert_frame_equal(svmcli.load("penguins.svm").tuning(), table)
    values = svm(f"{SEARCH} --metric kappa --format value --quiet")
    assert list(map(float, values.lines)) == pytest.approx(table["kappa"])
    assert not values.err
    assert [row["cost"] for row in svm(f"{SEARCH} --format json").json] == [10, 0.1]
    assert {path.name for path in folder.glob("*.svm*")} == {
        "penguins.svm",
        "penguins.1.svm",
        "penguins.2.svm",
    }


def test_the_saved_config_reproduces_the_winner_from_another_folder(svm, folder, monkeypatch):
    frame = pd.read_csv("penguins.csv").dropna()
    frame["sex"] = frame["sex"].map({"male": "01", "female": "+1"})
    frame.to_csv("odd.csv", sep=";", index=False)
    (folder / "deep" / "er").mkdir(parents=True)
    (folder / "link").symlink_to(folder / "deep" / "er")
    (folder / "grid.yaml").write_text(
        "data: odd.csv\ntarget: sex\npositive: 01\nholdout: 0.2\ncv: 3\nseed: 4\n"
        "probability: true\nrecipe: [dummy, {corr: {threshold: [0.7, 0.95]}}, normalize]\n"
        "class_weight: [{01: 2}, {+1: 3}]\nkernel: [poly, rbf]\ndegree: 2\nselect: one-se\n"
    )
    svm("tune --grid grid.yaml -o tuned.svm --save-config link/best.yaml")
    monkeypatch.chdir(folder / "deep")
    svm("fit --config ../link/best.yaml -o again.svm")
    tuned, again = (
        svm(f"predict {model} ../odd.csv --proba --decision").out
        for model in ("../tuned.svm", "again.svm")
    )
    assert tuned == again


def test_only_a_saved_config_is_replaced(svm, folder, tasks):
    svm(f"{SEARCH} --save-config best.yaml")
    svm("tune penguins.csv --cost 5,7 --cv 3 --save-config best.yaml")
    assert "cost: 10" not in (folder / "best.yaml").read_text()
    (folder / "mine.yaml").write_text("cost: [1, 2]\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = tasks.count
    for options, message in {
        "--save-config mine.yaml": "overwrite a handwritten config",
        "--save-config diabetes.csv": "overwrite plain text",
        "--save-config penguins.csv": "overwrite an input",
        "--grid best.yaml --save-config best.yaml": "overwrite an input",
        "--results penguins.csv": "overwrite an input",
        "--results a.csv --save-config a.csv": "two outputs",
        "--save-config penguins.svm.resume": "two outputs",
        "--results -": "standard output",
        "--results absent/a.csv": "no folder",
        "-o diabetes.csv": "plain text with a model",
    }.items():
        assert message in svm(f"{SEARCH} {options}", status=2).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert tasks.count == done


def test_a_failed_requirement_shows_the_table_and_releases_nothing(svm, folder):
    options = "--results folds.csv --save-config best.yaml --require"
    done = svm(f"{SEARCH} {options} 'kappa>1'", status=3)
    assert len(done.table) == 2
    assert "kappa" in done.table
    assert "cross-validation" in done.err
    assert {path.name for path in folder.iterdir()} == {"penguins.csv", "diabetes.csv", "folds.csv"}
    assert "holdout" in svm(f"{SEARCH} --holdout 0.2 {options} 'kappa>1'", 3).err.splitlines()[-1]
    svm(f"{SEARCH} --holdout 0.2 --refit-all {options} 'kappa>0.9'")
    assert svmcli.load("penguins.svm").summary()["rows"] == 344


@pytest.mark.parametrize(
    "search",
    [
        "diabetes.csv --gamma 0.01,0.1,1 --cost 0.5,4,30 --epsilon 0.1,0.3 --cv 3",
        "diabetes.csv -k linear,poly,rbf --cv 3",
        "diabetes.csv --search race --cv 5",
        "diabetes.csv --search bayes --candidates 8 --cv 3 --nested 2",
        "diabetes.csv --approximate 40 --gamma 0.01,0.1 --cost 1,4 --cv 3",
        "penguins.csv --gamma 0.01,0.1 --cost 1,4 --probability --metric log_loss --cv 3",
    ],
)
def test_jobs_and_memory_change_no_byte(svm, folder, search):
    found = {
        (svm(f"tune {search} -o m.svm {limits}").out, (folder / "m.svm").read_bytes())
        for limits in ("--jobs 1", "--jobs 7", "--jobs 2 --memory 2MB")
    }
    assert len(found) == 1


def test_a_rank_that_the_memory_sets_is_the_same_for_any_jobs(svm):
    line = "tune diabetes.csv --approximate --memory 2MB --gamma 0.1,1 --cv 3 --jobs"
    assert svm(f"{line} 1").out == svm(f"{line} 4").out
    line = "diabetes.csv --approximate 120 --memory 2MB --cv 3 --gamma 0.1"
    alone = svm(f"fit {line} --format json").json["cv_rmse"]
    assert svm(f"tune {line} --search grid").table["rmse"][0] == pytest.approx(alone)


def test_from_python_nothing_is_written(rings, folder):
    before = {*folder.iterdir()}
    model = svmcli.tune(rings, cost=np.array([0.01, 3]), cv=3)
    assert model.tuning()["cost"].tolist() == [3, 0.01]
    assert {*folder.iterdir()} == before
