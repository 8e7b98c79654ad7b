"""The real LIBSVM, on the output of `svm prep`, must give what `svm predict` gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from libsvm import svmutil
from threadpoolctl import threadpool_limits

import svmcli
from svmcli.errors import SvmError
from svmcli.export import export, label_map, to_libsvm
from tests.conftest import ROOT


@pytest.fixture
def run(svm):
    """Return a function that fits and exports, and gives the model and a runner of LIBSVM."""

    def exported(options, data="penguins.csv"):
        svm(f"fit {data} -o m.svm {options}")
        svm(f"prep {data} --model m.svm -o rows.libsvm")
        model = svmcli.load("m.svm")
        export(model, "m.model", "libsvm")
        problem = svmutil.svm_read_problem("rows.libsvm")
        theirs = svmutil.svm_load_model("m.model")

        def predict(flags=""):
            with threadpool_limits(1, "openmp"):  # its threads spin for every row
                codes, _, values = svmutil.svm_predict(*problem, theirs, f"-q {flags}")
            if model.target.task == "regression":
                return np.array(codes)
            labels = json.loads(Path("m.model.labels.json").read_text())
            by_code = {code: label for label, code in labels.items()}
            return np.array([by_code[code] for code in codes]), np.array(values)

        return model, predict

    return exported


@pytest.mark.parametrize(
    "options",
    [
        *(f"-t sex -k {kernel}" for kernel in ("linear", "poly", "rbf", "sigmoid")),
        "-t sex --positive male",
        "-t sex --positive female",
        "-t sex --approximate 20",
        "-t sex --positive male --approximate 5 -k linear",
        "-t sex --positive male -k linear",
        "-t species",
        "-t species -k linear",
        "-t species --loss squared",
        "-t species --nu 0.2",
        "-t species --approximate 20",
        "-t species --approximate 5 -k linear",
        "-t island --class-weight balanced",
        "-t year -C 50",
        "--task novelty --nu 0.2",
        "--task novelty --nu 0.2 -k linear",
    ],
)
def test_labels_and_decision_values(run, options):
    model, predict = run(options)
    expected = model.predict("penguins.csv", decision=True)
    (labels, values) = predict()
    decision = expected.filter(like="decision").to_numpy()
    np.testing.assert_allclose(values, decision, atol=1e-8)
    tied = np.zeros(len(labels), bool)
    if decision.shape[1] == 3:
        tied = np.abs(np.sign(decision) @ [1, -1, 1]) == 3
    assert (labels == expected["prediction"])[~tied].all()
    assert tied.mean() < 0.1


@pytest.mark.parametrize(
    "options", ["", "-k linear", "--nu 0.5", "--approximate 20", "--epsilon 9"]
)
def test_regression_in_original_units(run, options):
    model, predict = run(f"-t body_mass_g {options}")
    np.testing.assert_allclose(predict(), model.predict("penguins.csv")["prediction"], atol=1e-6)


@pytest.mark.parametrize("positive", ["male", "female"])
@pytest.mark.parametrize("rule", ["", "--threshold 0.15", "--class-weight male=6"])
def test_two_classes_keep_their_rule_and_probabilities(run, positive, rule):
    model, predict = run(f"-t sex --probability --positive {positive} {rule}")
    expected = model.predict("penguins.csv", proba=True)
    assert predict()[0].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(predict("-b 1")[1][:, 0], expected[f"prob_{positive}"], atol=1e-6)


def test_sparse_text(run):
    data = ROOT / "data" / "reviews.csv"
    model, predict = run("--text review", data)
    expected = model.predict(str(data), decision=True)
    np.testing.assert_allclose(predict()[1][:, 0], expected["decision"], atol=1e-8)


def test_subtree_counts(run):
    smiles = ["C" * size + end for size in range(1, 6) for end in ("O", "N", "c1ccccc1")]
    pd.DataFrame({"smiles": smiles, "y": np.arange(15) / 4}).to_csv("a.csv", index=False)
    model, predict = run("--smiles smiles -k wl", "a.csv")
    np.testing.assert_allclose(predict(), model.predict("a.csv")["prediction"], atol=1e-8)


def test_the_map_agrees_with_the_labels_of_prep(run):
    model, _ = run("")
    written, _ = svmutil.svm_read_problem("rows.libsvm")
    assert written == pd.read_csv("penguins.csv")["species"].map(label_map(model)).tolist()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kernel": "matern"}, "matern kernel.*--kernel rbf"),
        ({"probability": True}, "probabilities"),
        ({"target": "body_mass_g", "target_transform": "log"}, "log transform"),
    ],
)
def test_refusals_name_the_cause(penguins, settings, cause):
    with pytest.raises(SvmError, match=cause):
        to_libsvm(svmcli.fit(penguins, **settings))
