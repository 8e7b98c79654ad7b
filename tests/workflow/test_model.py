"""The public `Model`: several members, a transformed target, and its use from a notebook."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import svmcli
from svmcli.model import parts

WEIGHTS = (0.25, 0.75)


@pytest.fixture
def penguins(folder):
    return pd.read_csv("penguins.csv").dropna()


def two_members(data, **settings):
    """Return two models that use different columns and kernels, and their weighted average."""
    first = svmcli.fit(data, ignore="year", **settings)
    second = svmcli.fit(data, ignore="island", kernel="linear", **settings)
    members = [first.members[0], second.members[0]]
    averaged = replace(
        first,
        roles=replace(first.roles, predictors=[*first.roles.predictors, "year"]),
        formats=first.formats | second.formats,
        members=tuple(replace(m, weight=w) for m, w in zip(members, WEIGHTS, strict=True)),
    )
    support_rows = np.r_[first.metadata.support_rows, second.metadata.support_rows]
    averaged.with_metadata(support_rows=support_rows).save("averaged.svm")
    return first, second, svmcli.load("averaged.svm")


@pytest.mark.parametrize(("target", "column"), [("sex", "decision"), ("body_mass_g", "prediction")])
def test_members_are_averaged_by_their_weights(penguins, target, column):
    models = two_members(penguins, target=target)
    *own, averaged = (m.predict(penguins, decision=target == "sex")[column] for m in models)
    assert np.allclose(averaged, np.average(own, axis=0, weights=WEIGHTS))


def test_three_classes_are_chosen_by_the_mean_margin(penguins):
    def margins(model):
        ab, ac, bc = np.arcsinh(model.predict(penguins, decision=True).iloc[:, 1:].to_numpy().T)
        return -logsumexp(-4 * np.array([[ab, ac], [-ab, bc], [-ac, -bc]]), axis=1) / 4

    first, second, averaged = two_members(penguins, cost=0.003)
    expected = np.average([margins(first), margins(second)], axis=0, weights=WEIGHTS).argmax(axis=0)
    predicted = averaged.predict(penguins)["prediction"]
    assert predicted.tolist() == np.array(averaged.target.labels)[expected].tolist()
    assert not predicted.equals(first.predict(penguins)["prediction"])


def test_an_averaged_model_serves_the_commands(penguins, svm):
    first, second, _ = two_members(penguins, probability=True)
    summary = svm("inspect averaged.svm --format json").json
    assert summary["members"] == 2
    assert summary["kernel"] == ["rbf", "linear"]
    assert summary["n_support"] == first.n_support + second.n_support
    table = svm("predict averaged.svm penguins.csv --proba --interval 0.9").table
    assert np.allclose(table.filter(like="prob_").sum(axis=1), 1)
    assert (
        float(svm("evaluate averaged.svm penguins.csv --metric accuracy --format value").out) > 0.9
    )


def test_a_log_target_comes_back_in_its_units(penguins):
    settings = {"target": "body_mass_g", "holdout": 0.25, "intervals": True, "strata": "species"}
    svmcli.fit(penguins, target_transform="log", output="log.svm", **settings)
    model = svmcli.load("log.svm")
    logged = penguins.assign(body_mass_g=np.log(penguins["body_mass_g"]))
    by_hand = svmcli.fit(logged, target="body_mass_g").predict(penguins)["prediction"]
    direct = svmcli.fit(penguins, target="body_mass_g", target_transform="log").predict(penguins)
    assert np.allclose(direct["prediction"], np.exp(by_hand), rtol=0.01)
    table = model.predict(penguins, interval=0.9)
    assert 0.85 < penguins["body_mass_g"].between(table["lower"], table["upper"]).mean() < 0.98
    assert 200 < model.evaluate(metric="rmse")["estimate"][0] < 400


@pytest.mark.parametrize("probability", [False, True])
def test_many_classes_keep_one_value_a_class(folder, monkeypatch, probability):
    random = np.random.default_rng(0)
    codes = np.arange(600) % 30
    values = random.normal(size=(600, 4)) + 2 * random.normal(size=(30, 4))[codes]
    frame = pd.DataFrame(values).add_prefix("x").assign(y=[f"c{code}" for code in codes])
    svmcli.fit(frame, holdout=0.5, probability=probability, output="m.svm")
    model = svmcli.load("m.svm")
    output = model.metadata.holdout.output
    assert output.decision is None
    assert (output.probabilities if probability else output.scores).shape == (300, 30)
    whole = model.predict(frame, decision=True, proba=probability)
    monkeypatch.setattr(parts, "MAX_BLOCK_DECISIONS", 435 * 70)
    pd.testing.assert_frame_equal(model.predict(frame, decision=True, proba=probability), whole)
    metrics = ["accuracy", "roc_auc"]
    again = model.evaluate(frame, metric=metrics)
    assert np.allclose(again["estimate"], model.evaluate(metric=metrics)["estimate"])


def test_rows_may_be_dicts(penguins):
    model = svmcli.fit(penguins, target="body_mass_g")
    rows = penguins[:3].reset_index(drop=True)
    rows.loc[1, ["sex", "bill_depth_mm"]] = None
    expected = model.predict(rows)
    records = [row.dropna().to_dict() for _, row in rows.iterrows()]
    assert model.predict(records).equals(expected)
    assert model.predict(rows.to_dict("list")).equals(expected)
    assert model.predict(records[0]).equals(expected[:1])
    assert model.predict(rows.iloc[2]).equals(expected[2:])
    gaps = records[1] | {"sex": None, "bill_depth_mm": None}
    assert model.predict(gaps)["prediction"][0] == expected["prediction"][1]
    for bad, message in [(records[1], "missing"), ([], "dict"), ([1], "dict"), ({}, "missing")]:
        with pytest.raises(svmcli.SvmError, match=message):
            model.predict(bad)


def test_a_model_displays_itself_and_names_stay_text(penguins):
    model = svmcli.fit(penguins.rename(columns={"species": "<b>\x1b"}))
    assert "Adelie, Chinstrap, Gentoo" in repr(model)
    assert "\x1b" not in repr(model)
    html = model._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


@pytest.mark.parametrize("dtype", ["int64", "bool", "float64", "category", "Int8"])
def test_labels_come_back_in_their_type(penguins, dtype):
    data = penguins.assign(sex=(penguins["sex"] == "male").astype(int).astype(dtype))
    svmcli.fit(data, target="sex", holdout=0.2, output="m.svm")
    model = svmcli.load("m.svm")
    predicted = model.predict(data)["prediction"]
    assert predicted.dtype == data["sex"].dtype
    assert (predicted == data["sex"]).mean() > 0.85
    scored = model.evaluate(show="predictions")
    assert scored["truth"].tolist() == data["sex"].iloc[scored["row"] - 1].tolist()


def test_columns_that_feature_elimination_dropped_are_not_needed_to_predict(penguins):
    recipe = ["dummy", "normalize", {"rfe": {"max_features": 2}}]
    model = svmcli.fit(penguins, target="sex", recipe=recipe)
    kept = penguins[list(model.inputs)]
    options = {"decision": True, "reasons": 2, "familiar": True}
    assert kept.shape[1] == 2
    assert model.predict(kept, **options).equals(model.predict(penguins, **options))
    with pytest.raises(svmcli.SvmError, match="cannot be recognised"):
        model.evaluate(kept.assign(sex=penguins["sex"]))
