"""onnxruntime must give what `predict` gives."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest

import svmcli
from svmcli.calibration.probability import PairwiseCalibration
from svmcli.errors import SvmError
from svmcli.export import graph, to_onnx
from svmcli.export.dates import date_parts
from svmcli.export.decision import KERNEL_VALUES
from svmcli.export.steps import TRANSLATIONS
from svmcli.steps.catalog import STEPS
from svmcli.steps.date import PARTS
from svmcli.steps.engine.step import Filter
from tests.conftest import ROOT

CLOSE = {"rtol": 1e-9, "atol": 1e-9}


def run(proto, frame):
    import onnxruntime

    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feeds = {}
    for each in session.get_inputs():
        column = frame[each.name]
        if each.type == "tensor(string)":
            column = column.astype("str").fillna("").astype(object)
        elif column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        else:
            column = column.astype(float)
        feeds[each.name] = column.to_numpy()[:, None]
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_same(model, frame):
    calibrated = model.calibrated
    found = run(to_onnx(model), frame)
    expected = model.predict(frame, proba=calibrated)
    assert list(found) == ["prediction", "probabilities"][: 1 + calibrated]
    if model.target.task == "regression":
        np.testing.assert_allclose(found["prediction"], expected["prediction"], **CLOSE)
    else:
        assert found["prediction"].tolist() == [
            "" if pd.isna(x) else str(x) for x in expected["prediction"]
        ]
    if calibrated:
        np.testing.assert_allclose(found["probabilities"], expected.filter(like="prob_"), **CLOSE)
    return expected


@pytest.mark.parametrize("kernel", ["linear", *sorted(KERNEL_VALUES.keys() - {"precomputed"})])
@pytest.mark.parametrize("target", ["sex", "species", "body_mass_g"])
def test_kernels(penguins, awkward, kernel, target):
    recipe = {"recipe": "impute_mean,unknown,dummy,range"} if kernel == "spline" else {}
    assert_same(svmcli.fit(penguins, target=target, kernel=kernel, **recipe), awkward)


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "sex", "probability": True},
        {"target": "sex", "threshold": 0.2, "positive": "male"},
        {"target": "sex", "threshold": 0.2, "positive": "female"},
        {"target": "sex", "probability": True, "class_weight": "male=4"},
        {"target": "island", "probability": True},
        {"target": "island", "probability": True, "class_weight": "balanced"},
        {"target": "year", "nu": 0.6},
        {"target": "sex", "approximate": 30},
        {"target": "species", "approximate": 30, "probability": True},
        {"target": "species", "approximate": 5, "kernel": "linear"},
        {"target": "body_mass_g", "approximate": 30},
        {"target": "body_mass_g", "epsilon": 10},
        {"target": "body_mass_g", "nu": 0.4, "no_scale": True},
        {"target": "body_mass_g", "kernel": "anova", "degree": 2, "gamma": 0.3},
        {"target": "species", "drop_missing": True, "probability": True},
        {"target": "body_mass_g", "nzv": True, "corr": 0.6, "lincomb": True},
        {"task": "novelty", "nu": 0.2},
        {"task": "novelty", "nu": 0.2, "kernel": "linear"},
    ],
    ids=str,
)
def test_formulations_and_rules(penguins, awkward, settings):
    assert_same(svmcli.fit(penguins, **settings), awkward)


@pytest.mark.parametrize("probability", [False, True])
def test_many_classes_with_tied_votes(probability):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["v0", "v1", "größe"])
    frame["label"] = [
        f"é {code}" for code in (2 * frame["v0"] + rng.normal(size=400)).clip(-4, 3) // 1
    ]
    assert_same(svmcli.fit(frame, probability=probability, cost=30), frame.assign(v1=frame["v0"]))


RECIPES = [
    ["dummy", "normalize"],
    ["impute_mean", "impute_mode", "novel", "dummy", "range"],
    ["box_cox", "normalize", "impute_median", "unknown", "dummy"],
    ["normalize", "yeo_johnson", "drop_missing", "dummy"],
    [{"log": {"base": 10, "offset": 1}}, "impute_mean", {"other": {"threshold": 0.3}}, "dummy"],
    ["impute_median", "unknown", "dummy", "normalize", {"pca": {"num_comp": 3}}],
    ["impute_knn", "dummy", "normalize"],
    [{"ordinal": {"columns": ["sex"], "levels": ["male", "female"]}}, "impute_mean", "dummy"],
    [{"impute_knn": {"neighbors": 2, "impute_with": ["island", "year"]}}, "dummy", "normalize"],
    [{"categorical": {"columns": ["year"]}}, "normalize", {"dummy": {"max_levels": 2}}],
    ["indicate_missing", "impute_mean", {"ramps": {"pieces": 5}}, "target_encode", "normalize"],
    [{"categorical": {"columns": ["year"]}}, "target_encode", "clamp", "normalize"],
    ["impute_median", "normalize", {"ramps": {"keep": True}}, "unknown", "dummy"],
    ["impute_median", "normalize", "unknown", "dummy", {"rfe": {"max_features": 3}}],
    [{"categorical": {"columns": ["year"]}}, "impute_knn", "novel", "normalize", "dummy"],
]


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_recipes(penguins, awkward, recipe):
    expected = assert_same(svmcli.fit(penguins, target="body_mass_g", recipe=recipe), awkward)
    assert expected["prediction"].notna().mean() > 0.6


def test_only_text_steps_lack_a_translation():
    lacking = [n for n, s in STEPS.items() if n not in TRANSLATIONS and not issubclass(s, Filter)]
    assert lacking == ["tfidf", "fingerprint"]


def test_every_part_of_every_day():
    times = np.arange("1599-12-25", "2401-01-05", 86_399, dtype="M8[s]")
    built = graph.Graph(["t"])
    for name, part in zip(PARTS, date_parts(built.input("t", float), list(PARTS)), strict=True):
        built.output(name, part.take(0), float)
    found = run(built.model({}), pd.DataFrame({"t": times.astype(np.int64)}))
    for name, part in PARTS.items():
        np.testing.assert_array_equal(found[name], part(times), name)


@pytest.mark.parametrize("recipe", [None, "classic"])
def test_dates_with_gaps(recipe):
    rng = np.random.default_rng(2)
    times = pd.Series(pd.to_datetime(rng.integers(-1e9, 2e9, 80), unit="s"))
    frame = pd.DataFrame({"when": times.mask(rng.random(80) < 0.1), "y": rng.normal(size=80)})
    assert_same(svmcli.fit(frame[:40], recipe=recipe), frame)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_default_recipe_on_an_untidy_table(kernel, n_classes):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(900, 3))
    shop = rng.integers(110, size=900)
    y = x.sum(axis=1) + shop % 3
    frame = pd.DataFrame(
        {
            "marked": np.where(rng.random(900) < 0.05, -9999, x[:, 0]),
            "mixed": np.where(rng.random(900) < 0.05, rng.uniform(1e4, 1e5, 900), x[:, 1]),
            "long": np.where(np.arange(900) % 20, np.exp(3 * x[:, 2]), np.nan),
            "shop": [f"shop {number}" for number in shop],
            "y": pd.qcut(y, n_classes, list("abc")).astype(str) if n_classes else y,
        }
    )
    model = svmcli.fit(frame[:600], kernel=kernel)
    names = {step.name for step in model.recipe.steps}
    assert names >= {"cap_wild", "indicate_missing", "log_tails", "target_encode"}
    assert_same(model, frame[600:])


def test_levels_match_whatever_their_accents_spaces_and_case():
    cities = ["New York", "S\u00e3o Paulo", "Rio de Janeiro", "Oslo"]
    frame = pd.DataFrame({"city": cities * 20, "y": list("abcd") * 20})
    frame.loc[3, "city"] = "osLO"
    new = ["New\u00a0York", "Sa\u0303o\u00a0Paulo", "Rio\u00a0de Janeiro", "osLO", "NEW YORK"]
    expected = assert_same(svmcli.fit(frame), pd.DataFrame({"city": new}))
    assert expected["prediction"].tolist() == list("abcda")


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "sex"},
        {"target": "island"},
        {"target": "island", "probability": True},
        {"target": "body_mass_g", "target_transform": "log"},
    ],
    ids=str,
)
def test_several_members(penguins, awkward, settings):
    first = svmcli.fit(penguins, **settings)
    second = svmcli.fit(penguins, kernel="matern", ramps=True, **settings)
    members = replace(first.members[0], weight=0.3), replace(second.members[0], weight=0.7)
    assert_same(replace(first, members=members), awkward)


def test_the_pairwise_probabilities_of_older_models(penguins, awkward):
    model = svmcli.fit(penguins, target="island", probability=True)
    calibration = PairwiseCalibration(3, np.array([2.0, 1.5, 1]), np.array([0.1, -0.2, 0]), 1.2)
    postprocessor = replace(model.postprocessor, calibration=calibration)
    assert_same(replace(model, postprocessor=postprocessor), awkward)


def test_markers_and_truth_values_are_read_as_in_training():
    rng = np.random.default_rng(3)
    cells = {"x": [1.5, 2, 4, -999], "ok": ["true", "false", "none"], "y": np.arange(50) / 7}
    frame = pd.DataFrame({name: rng.choice(values, 90) for name, values in cells.items()})
    model = svmcli.fit(frame, na="-999,none")
    assert_same(model, frame.replace({"ok": {"true": "TRUE", "false": "False"}}))


def test_numbers_given_as_categories_are_strings(penguins):
    model = svmcli.fit(penguins, target="body_mass_g", categorical="year")
    assert_same(model, penguins)


def test_a_far_origin_costs_no_precision(penguins):
    frame = penguins[["bill_length_mm", "bill_depth_mm"]].dropna() + np.array([1e8, 0])
    assert_same(svmcli.fit(frame, no_scale=True, gamma=0.5), frame)


def test_precomputed():
    X = np.random.default_rng(4).normal(size=(40, 3))
    frame = pd.DataFrame(X @ X.T).add_prefix("k").assign(y=X[:, 0])
    assert_same(svmcli.fit(frame, kernel="precomputed", holdout=0.25), frame)


@pytest.mark.parametrize(("recipe", "rate"), [(None, 0.6), ("normalize", 0.6), ("range", 0.07)])
def test_sparse_columns(tmp_path, recipe, rate):
    X = np.random.default_rng(5).poisson(rate, (90, 4)) * [1, -1, 1, 1]
    lines = (" ".join(f"{j + 1}:{x}" for j, x in enumerate(row) if x) for row in X)
    path = tmp_path / "a.libsvm"
    path.write_text(
        "".join(f"{row.sum() / 3} {line}\n" for row, line in zip(X, lines, strict=True))
    )
    model = svmcli.fit(str(path), task="regression", recipe=recipe)
    found = run(to_onnx(model), pd.DataFrame(X, columns=list("1234")))
    np.testing.assert_allclose(found["prediction"], model.predict(str(path))["prediction"], **CLOSE)


@pytest.mark.parametrize("rows", [0, 1])
def test_any_batch_size(penguins, rows):
    model = svmcli.fit(penguins, probability=True, recipe="impute_knn,dummy,normalize")
    found = run(to_onnx(model), penguins[:rows])
    assert found["prediction"].shape == (rows,)
    assert found["probabilities"].shape == (rows, 3)


def test_inputs_and_metadata(penguins):
    proto = to_onnx(svmcli.fit(penguins))
    assert [each.name for each in proto.graph.input] == list(penguins.columns[:-1])
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    assert json.loads(metadata["classes"]) == ["Adelie", "Chinstrap", "Gentoo"]


def test_refusals_name_the_cause(penguins, monkeypatch):
    reviews = str(ROOT / "data" / "reviews.csv")
    refused = {
        "step tfidf": svmcli.fit(reviews, text="review"),
        "spectrum kernel": svmcli.fit(reviews, text="review", kernel="spectrum"),
        "bessel kernel": svmcli.fit(penguins, kernel="bessel"),
        "name prediction": svmcli.fit(penguins.rename(columns={"sex": "prediction"})),
    }
    for cause, model in refused.items():
        with pytest.raises(SvmError, match=cause):
            to_onnx(model)
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    with pytest.raises(SvmError, match="limit of an ONNX file"):
        to_onnx(svmcli.fit(penguins))


@pytest.mark.parametrize("kernel", ["rbf", "matern", "laplace"])
def test_warps(penguins, awkward, kernel):
    settings = {"kernel": kernel, "column_weights": True, "warps": True}
    assert_same(svmcli.fit(penguins, target="body_mass_g", **settings), awkward)


def test_ramps_do_not_tell_weekdays_apart_by_rounding():
    when = pd.date_range("2021-01-01", periods=200)
    frame = pd.DataFrame({"when": when, "y": np.arange(200) % 11 + 20.5 * (when.day_of_week > 4)})
    assert_same(svmcli.fit(frame, ramps=True), frame)


@pytest.mark.parametrize("labels", ["ab", "abc", "abcd"])
def test_a_tie_goes_to_the_first_class(labels):
    frame = pd.DataFrame([(g, y) for g in "uv" for y in labels * 5], columns=["g", "y"])
    model = svmcli.fit(frame.sample(frac=1, random_state=0))
    assert set(assert_same(model, frame)["prediction"]) == {"a"}
