"""The worked examples against figures from R, and what their pages cannot show by running."""

import io
import runpy
import shutil

import pandas as pd
import pytest

import svmcli
from tests.conftest import ROOT

CONFIGS = ROOT / "configs"


def test_the_simulated_tables_come_from_their_script():
    for name, table in runpy.run_path(str(ROOT / "data/generate.py"))["tables"]().items():
        pd.testing.assert_frame_equal(pd.read_csv(ROOT / "data" / name), table, atol=1e-4)


def test_penguin_sex_is_kernlabs_model():
    model = svmcli.fit(config=CONFIGS / "penguin_sex.yaml")
    summary = model.summary()
    assert summary["n_support"] == pytest.approx(137, abs=2)
    assert summary["objective"] == pytest.approx(-31.8005, rel=2e-5)
    assert summary["training_error"] == pytest.approx(0.052209, abs=1e-6)
    scores = model.evaluate(ROOT / "data/penguins_test.csv", metric="accuracy")
    assert scores["estimate"].item() == pytest.approx(0.892857, abs=1e-6)


def test_college_ranks_the_kernels_as_e1071_does(shared):
    table = svmcli.tune(shared / "data/course/college.csv", CONFIGS / "college.yaml").tuning()
    theirs = pd.read_csv(shared / "reference/resampling/college_results.csv")
    theirs["kernel"] = theirs["kernel"].replace({"polynomial": "poly", "radial": "rbf"})
    assert len(table) == 120
    best = table.groupby("kernel", observed=True)["error"].min().to_dict()
    assert best == pytest.approx(theirs.groupby("kernel")["mean"].min().to_dict(), abs=0.015)


def test_solubility_has_carets_width_and_error(shared):
    model = svmcli.tune(shared / "data/course/solubility_train.csv", CONFIGS / "solubility.yaml")
    assert model.summary()["gamma"] == pytest.approx(0.00276, rel=0.05)
    assert model.tuning()["rmse"].min() == pytest.approx(0.605, abs=0.02)


def test_the_script_scores_with_the_old_model_when_the_new_one_fails(shell, folder):
    script = f"{ROOT}/examples/retrain.sh"
    penguins = pd.read_csv("penguins.csv")
    shuffled = penguins["species"].sample(frac=1, random_state=0).to_numpy()
    penguins.assign(species=shuffled).to_csv("noise.csv", index=False)

    refused = shell(f"{script} noise.csv live.svm < penguins.csv", status=3)
    assert refused.out == ""
    assert not (folder / "live.svm").exists()

    first = shell(f"{script} penguins.csv live.svm < penguins.csv")
    assert (pd.read_csv(io.StringIO(first.out))["prediction"] == penguins["species"]).mean() > 0.98
    shutil.copy("live.svm", "before.svm")

    second = shell(f"{script} noise.csv live.svm < penguins.csv", status=3)
    assert second.out == first.out
    assert (folder / "live.svm").read_bytes() == (folder / "before.svm").read_bytes()
