"""Whole fits at the default tolerance, against tight solutions by R's e1071 and kernlab."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.svm import class_pairs

VARIANTS = {
    "college": "two_linear linear linear_cost08 polynomial radial weighted nu polydot laplacedot",
    "homes": "radial linear",
    "solubility": "kernlab e1071",
    "penguins": "sex species species_kernlab mass one_class",
    "bodyfat": "radial linear nu",
    "toy": "separable overlap sine",
}
CONVEX = [f"{data}_{name}" for data, names in VARIANTS.items() for name in names.split()]
KERNLAB_KERNELS = {"rbfdot": "rbf", "polydot": "poly", "laplacedot": "laplace"}
R_NAMES = {"C": "cost", "sigma": "gamma", "offset": "coef0", "class.weights": "class_weight"}


@dataclass
class Comparison:
    reference: dict
    expected: pd.DataFrame
    model: object
    found: pd.DataFrame


@pytest.fixture(scope="module")
def fits(shared):
    return json.loads((shared / "reference/fits.json").read_text())


def settings_of(reference):
    given = dict(reference["settings"])
    kpar = given.pop("kpar", {})
    kind = given.pop("type", None)
    settings = {"no_scale": not given.pop("scale", True)}
    settings |= {R_NAMES.get(key, key): value for key, value in (given | kpar).items()}
    settings["kernel"] = KERNLAB_KERNELS.get(given["kernel"], given["kernel"])
    if gamma := settings.pop("scale", None) or reference["used"].get("gamma"):
        settings["gamma"] = gamma
    return settings | ({"task": "novelty"} if kind == "one-classification" else {})


def rows_of(shared, reference, expected):
    """The data in the order of `expected`, and the settings that code its columns as R does."""
    folder = shared / ("reference" if reference["data"].startswith("inputs") else "data/course")
    files = [pd.read_csv(folder / name) for name in reference["data"].split(" + ")]
    parts = (files[-1 if part == "test" else 0] for part in ("train", "test"))
    taken = [
        file.iloc[rows["row"] - 1].set_axis(rows.index)
        for file, part in zip(parts, ("train", "test"), strict=True)
        if len(rows := expected[expected["part"] == part])
    ]
    frame = pd.concat(taken).sort_index().drop(columns="Name", errors="ignore")
    target, terms = map(str.strip, reference["formula"].split("~"))
    features = [name for name in frame if name != target] if terms == "." else terms.split(" + ")
    settings = {"features": features, **({"target": target} if target else {})}
    if categories := [name for name in features if frame[name].dtype.kind not in "if"]:
        first = {"dummy": {"columns": categories[:1], "one_hot": True}}
        settings["recipe"] = ["normalize", first, "dummy"]
        if target and frame[target].dtype.kind in "if":
            settings["no_shift"] = True
    else:
        settings["recipe"] = "classic"
    return frame, settings


def compare(shared, fits, name):
    reference = fits[name]
    expected = pd.read_csv(shared / f"reference/fits/{name}.csv")
    frame, columns = rows_of(shared, reference, expected)
    settings = {key: value for key, value in settings_of(reference).items() if value is not False}
    model = svmcli.fit(frame[expected["part"] == "train"], **columns, **settings)
    return Comparison(
        reference, expected, model, model.predict(frame, decision="pairs" in reference)
    )


@pytest.fixture(scope="module", params=CONVEX)
def fit(request, shared, fits):
    return compare(shared, fits, request.param)


def pair_places(fit):
    """For each of R's pairs: its place among ours, and the sign that turns ours into R's."""
    labels = fit.model.target.labels
    ours = [{labels[a], labels[b]} for a, b in class_pairs(len(labels))]
    for first, second in (pair.split("/") for pair in fit.reference.get("pairs", ())):
        yield ours.index({first, second}), 1 if labels.index(first) < labels.index(second) else -1


def test_no_fit_is_left_out(fits):
    assert fits.keys() == {*CONVEX, "college_sigmoid"}


def test_support_vectors(fit):
    summary = fit.model.summary()
    expected = fit.reference["tight"]["n_sv"]
    assert summary["rows"] == fit.reference["n_train"]
    assert summary["converged"]
    assert abs(summary["n_support"] - expected) <= max(2, 0.01 * expected)


def test_objective(fit):
    places = [place for place, _ in pair_places(fit)] or [0]
    found = np.atleast_1d(fit.model.summary()["objective"])[places]
    tolerance = 2e-4 if "nu" in fit.reference["settings"] else 1e-5
    np.testing.assert_allclose(found, fit.reference["tight"]["objective"], rtol=tolerance)


def test_decision_values_and_predictions(fit):
    model = fit.model
    (member,) = model.members
    predicted = fit.expected["predicted_tight"]
    tolerance = 0.1 if member.svm.params.kernel.name in ("linear", "poly") else 5e-3
    if model.target.task == "regression":
        gaps = (fit.found["prediction"] - predicted) / member.scaling.scale
        assert gaps.abs().max() <= tolerance
        return
    places, signs = map(list, zip(*pair_places(fit), strict=True))
    found = fit.found.filter(like="decision").to_numpy()[:, places] * signs * model.target.sign
    expected = fit.expected[[f"{pair}_tight" for pair in fit.reference["pairs"]]].to_numpy()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    if model.target.task == "novelty":
        predicted = predicted.map({True: "inlier", False: "outlier"})
    clear = (np.abs(expected) > tolerance).all(axis=1)
    assert clear.mean() > 0.9
    assert (fit.found["prediction"] == predicted)[clear].all()


def test_sigmoid_loosely(shared, fits):
    """Its problem is not convex, so solvers end in different local optima."""
    fit = compare(shared, fits, "college_sigmoid")
    summary = fit.model.summary()
    tight = fit.reference["tight"]
    assert summary["converged"]
    assert summary["n_support"] == pytest.approx(tight["n_sv"], rel=0.25)
    assert 1 - summary["training_error"] > tight["train"]["accuracy"] - 0.03
    assert (fit.found["prediction"] == fit.expected["predicted_tight"]).mean() > 0.85
