"""The worked examples against figures from R, and what their pages cannot show by running."""

import io
import json
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import svmcli
from tests.conftest import ROOT
from tests.docs.pages import blocks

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


def best_of_each_kernel(model, metric):
    """Return each kernel's best score. The table is sorted best first."""
    return model.tuning().groupby("kernel", observed=True)[metric].first().to_dict()


def test_only_curved_kernels_separate_the_rings():
    best = best_of_each_kernel(svmcli.tune(config=CONFIGS / "rings.yaml"), "accuracy")
    expected = {"poly": 0.985, "rbf": 0.985, "laplace": 0.98, "linear": 0.58, "sigmoid": 0.57}
    assert best == pytest.approx(expected, abs=0.011)


def test_two_rows_hold_the_hard_margin():
    model = svmcli.fit(config=CONFIGS / "margin.yaml")
    assert svmcli.explain.support_vectors(model)["row"].sort_values().tolist() == [12, 42]
    weights = svmcli.explain.weights(model)["weight"].tolist()
    assert weights == pytest.approx([-3.830205, -6.061492, 4.305398, 0.2789312], rel=1e-3)


@pytest.mark.parametrize(("name", "rmse"), [("sine", 0.2084255), ("penguin_mass", 254.1756)])
def test_a_search_has_the_printed_holdout_error(name, rmse):
    model = svmcli.tune(config=CONFIGS / f"{name}.yaml")
    assert model.summary()["holdout_rmse"] == pytest.approx(rmse, rel=2e-3)


def test_home_quality_has_the_printed_accuracy(shared):
    model = svmcli.fit(shared / "data/course/home_sales.csv", CONFIGS / "home_quality.yaml")
    assert model.summary()["n_support"] == pytest.approx(197, abs=2)
    assert model.summary()["holdout_accuracy"] == pytest.approx(0.876923, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "metric", "expected"),
    [
        ("bodyfat", "rmse", {"linear": 4.0852, "rbf": 4.2051, "poly": 4.4782}),
        ("wine", "accuracy", {"rbf": 0.8593, "poly": 0.8569, "linear": 0.8144}),
    ],
)
def test_three_kernels_have_the_printed_scores(shared, name, metric, expected):
    model = svmcli.tune(shared / f"data/course/{name}.csv", CONFIGS / f"{name}.yaml")
    assert best_of_each_kernel(model, metric) == pytest.approx(expected, rel=2e-3)


def test_college_ranks_the_kernels_as_e1071_does(shared):
    table = svmcli.tune(shared / "data/course/college.csv", CONFIGS / "college.yaml").tuning()
    theirs = pd.read_csv(shared / "reference/resampling/college_results.csv")
    theirs["kernel"] = theirs["kernel"].replace({"polynomial": "poly", "radial": "rbf"})
    assert len(table) == 120
    best = table.groupby("kernel", observed=True)["error"].min().to_dict()
    assert best["linear"] == pytest.approx(0.0554, abs=0.0015)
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


def test_the_web_application_answers_rows_and_refuses_the_rest(folder):
    birds = pd.read_csv("penguins.csv")
    model = svmcli.fit(birds, target="sex", probability=True, output="sex.svm")
    (code,) = (block.code for block in blocks("docs/daily-use.md") if block.language == "python")
    names = {}
    exec(code, names)

    def post(request):
        body = json.dumps(request).encode()
        started = []
        environ = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": len(body)}
        (answer,) = names["application"](environ, lambda status, _: started.append(status))
        return started[0], json.loads(answer)

    rows = birds.dropna()[:40].to_dict("records")
    with ThreadPoolExecutor(4) as threads:
        answers = [answer["prob_male"] for _, (answer,) in threads.map(post, rows)]
    assert answers == pytest.approx(model.predict(rows, proba=True)["prob_male"].tolist())
    for bad in ("penguins.csv", [], rows[0] | {"year": "soon"}):
        assert post(bad)[0] == "400 Bad Request"
