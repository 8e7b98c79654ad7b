import numpy as np
import pandas as pd
import pytest

SEX = "fit penguins.csv -t sex"


def test_summary_and_default_file(svm, folder):
    result = svm("fit penguins.csv --kernel radial --format json")
    expected = {"task": "classification", "target": "species", "rows": 344, "kernel": "rbf"}
    assert expected.items() <= result.json.items()
    assert result.json["converged"] is True
    assert len(result.json["objective"]) == 3
    assert "--target" in result.err
    assert "--task" in result.err
    assert svm("inspect penguins.svm --format json").out == result.out
    assert svm("inspect penguins.svm").lines[:2] == ["name,value", "task,classification"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--degree 2", "--degree: degree does not apply to the rbf kernel"),
        ("--epsilon 0.2", "does not apply to classification"),
        ("--intervals", "does not apply to classification"),
        ("--nu 0.1 -C 2", "nu takes its place"),
        ("--repeats 2", "without --cv"),
        ("--refit-all", "without --holdout"),
        ("--require accuracy>0.5", "without --holdout or --cv"),
        ("--recipe dummy --nzv", "runs as written"),
        ("-k sigmoid --approximate", "sigmoid"),
        ("--positive Adelie", "needs two classes"),
        ("-C 1,2", "svm tune"),
        ("-C nan", "a number above 0"),
        ("--holdout 20", "below 1"),
        ("--memory lots", "such as 500MB"),
        ("-k rfb", "did you mean rbf"),
        ("-t specie", "did you mean species"),
        ("--cv 5 --metric rmse", "a metric for regression"),
        ("--cv 5 --metric log_loss", "--probability"),
        ("--class-weight Adele=2", "did you mean Adelie"),
        ("--features species -t species", "is the target"),
        ("--ignore island:year", "no predictors are left"),
        ("--class-weight Adelie=0,Gentoo=0", "is left with Chinstrap"),
        ("--nu 0.99", "largest feasible nu"),
        ("-k spectrum", "--text"),
        ("-k spectrum --text island", "and not bill_length_mm"),
        ("-k precomputed", "one full column"),
        ("-k poly --degree 600 --gamma 100", "overflow"),
        ("-o penguins.csv", "overwrite an input"),
        ("-o diabetes.csv", "plain text with a model"),
        ("-o no/such.svm", "no folder"),
    ],
)
def test_refusals(svm, folder, options, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in svm(f"fit penguins.csv {options}", status=2).err.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "options",
    [
        "-t sex --holdout 0.2 --cv 3 --threshold auto --class-weight male=2 --positive male",
        """-t body_mass_g --intervals --nu 0.3 --categorical year --ignore sex
           --recipe '[{"impute_knn": {"neighbors": 3}}, "dummy", "normalize"]'""",
        "--task novelty --features 'bill*' -k laplace --gamma sigest",
        "--approximate 20 --drop-missing --nzv --corr 0.8 --lincomb",
    ],
)
def test_reproducible_by_command_and_config(svm, folder, options):
    summary = svm(f"fit penguins.csv {options} --jobs 1 --memory 64MB --format json -o a.svm").json
    svm(summary["command"].removeprefix("svm") + " --jobs 3 -o b.svm")
    svm("inspect a.svm --show config -o again.yaml")
    svm("fit -c again.yaml -o c.svm")
    assert len({(folder / f"{name}.svm").read_bytes() for name in "abc"}) == 1


def test_require_writes_no_model_when_it_fails(svm, folder):
    result = svm(f"{SEX} --holdout 0.2 --require 'roc_auc>=0.9999' --format json", status=3)
    assert result.json["holdout_roc_auc"] < 0.9999
    assert "not met" in result.err
    svm(f"{SEX} --cv 3 --require 'error<0.01' --require 'accuracy>0.5'", status=3)
    assert not (folder / "penguins.svm").exists()
    svm(f"{SEX} --cv 3 --require 'accuracy>0.8'")


def test_refit_all_keeps_the_holdout_score(svm):
    plain = svm(f"{SEX} --holdout 0.3 -o plain.svm --format json").json
    refit = svm(f"{SEX} --holdout 0.3 --refit-all --format json").json
    assert refit["rows"] == 333 > plain["rows"]
    assert refit["objective"] == svm(f"{SEX} -o all.svm --format json").json["objective"]
    assert svm("evaluate penguins.svm").out == svm("evaluate plain.svm").out


def test_time_limit_writes_an_unconverged_model(svm):
    noise = np.random.default_rng(0).normal(size=(4000, 3))
    pd.DataFrame(noise).add_prefix("x").to_csv("a.csv", index=False)
    result = svm("fit a.csv -C 1000 --time-limit 1e-9 --format json", status=4)
    assert result.json["converged"] is False
    assert svm("predict a.svm a.csv").table["prediction"].count() == 4000


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        ("--cv 4 --repeats 2", 8),
        ("--cv 3 --strata island", 3),
        ("--cv loo --group year", 3),
        ("--fold-column year", 3),
        ("--cv 2 --time year", 2),
        ("--cv 3 --probability --metric log_loss,accuracy", 3),
    ],
)
def test_resampling(svm, options, folds):
    summary = svm(f"{SEX} {options} --format json").json
    assert summary["cv_folds"] == folds
    assert summary["cv_accuracy"] > 0.8
    assert summary["cv_accuracy_se"] > 0
    features = svm("inspect penguins.svm --show features --format value").lines
    assert ("year" in features) == ("year" not in options or "--time" in options)


def test_every_target_within_epsilon(svm):
    assert "no support vectors" in svm("fit diabetes.csv --epsilon 10").err
    assert svm("predict diabetes.svm diabetes.csv").table["prediction"].nunique() == 1


@pytest.mark.parametrize("options", ["--cv 10", "--probability"])
def test_a_class_of_two_rows(svm, options):
    penguins = pd.read_csv("penguins.csv")
    penguins.loc[:1, "species"] = "Emperor"
    penguins.to_csv("rare.csv", index=False)
    assert "Emperor" in svm(f"fit rare.csv {options}").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "no rows"),
        ("x,y\n1,a\n5,a\n", "only one class"),
        ("x,y\n1,\n5,\n", "no row has a target"),
        ("x,y\n1,a\n1,b\n", "no predictors are left"),
        ("x,y\n" + "".join(f"{i % 7},name{i}\n" for i in range(50)), "looks like an identifier"),
        ("x,y\n" + "".join(f"{i % 7},n{i // 2}\n" for i in range(4000)), "the limit is 1,000"),
        ("note,y\n" + "".join(f"some text {i},{i % 2}\n" for i in range(50)), "--text"),
    ],
    ids=lambda value: value[:20],
)
def test_data_that_cannot_be_learned(svm, folder, text, message):
    (folder / "a.csv").write_text(text)
    assert message in svm("fit a.csv", status=2).err


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("", "linear"),
        ("-k spectrum --length 3 --up-to", "spectrum"),
        ("-k subsequence --decay 0.4 --no-normalize-kernel -C 1000", "subsequence"),
        ("-k weighted-degree --degree 3", "weighted-degree"),
        ("--recipe tfidf", "linear"),
    ],
)
def test_text(svm, options, kernel):
    words = np.random.default_rng(0).choice(["cat", "dog", "elk", "fox", "owl"], (80, 3))
    notes = [f"{'good' if i % 2 else 'poor'} {' '.join(row)}" for i, row in enumerate(words)]
    pd.DataFrame({"note": notes, "y": np.arange(80) % 2}).to_csv("a.csv", index=False)
    summary = svm(f"fit a.csv --text note {options} --holdout 0.25 --cv 3 --format json").json
    assert summary["kernel"] == kernel
    assert summary["holdout_accuracy"] > 0.9
    assert float(svm("evaluate a.svm a.csv --metric accuracy --format value").out) > 0.9


@pytest.mark.parametrize("options", ["", "-k minmax", "-k wl"])
def test_molecules(svm, options):
    pytest.importorskip("rdkit")
    smiles = ["C" * size + end for size in range(1, 9) for end in ("O", "Cl")] + ["C(("]
    pd.DataFrame({"mol": smiles, "y": [*"ab" * 8, "a"]}).to_csv("a.csv", index=False)
    result = svm(f"fit a.csv --smiles mol {options} -C 10 --format json")
    assert result.json["rows"] == 16
    assert "line 18" in result.err
    assert result.json["kernel"] == (options[3:] or "tanimoto")
    assert svm("predict a.svm a.csv --format value").lines == [*"ab" * 8, ""]


def test_class_weights_add_up_over_repeated_options(svm):
    line = "fit penguins.csv --class-weight Adelie=2 --class-weight Gentoo=3 --format json"
    assert svm(line).json["class_weight"] == [2, 1, 3]


def test_a_config_goes_to_a_csv_file_as_rows(svm, folder):
    svm("fit penguins.csv")
    svm("inspect penguins.svm --show config -o c.csv")
    svm("inspect penguins.svm --show config -o c.yaml")
    assert (folder / "c.csv").read_text().startswith("name,value\ndata,penguins.csv\n")
    assert (folder / "c.yaml").read_text().splitlines()[1] == "data: penguins.csv"
