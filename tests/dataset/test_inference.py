"""The rules that decide what the options leave open, each beside the options that touch it."""

import logging

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import svmcli
from svmcli import SvmError, explain
from svmcli.export import to_onnx


@pytest.fixture
def random():
    return np.random.default_rng(0)


def normal(random, n_rows, n_columns=3):
    return pd.DataFrame(random.normal(size=(n_rows, n_columns))).add_prefix("x")


def warnings_of(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


def claims(random, n_rows):
    frame = normal(random, n_rows)
    amounts = np.exp(5 + frame["x0"] + 0.5 * random.normal(size=n_rows))
    return frame.assign(y=amounts * (random.random(n_rows) < 0.4))


def sales(random, n_days=1000):
    frame = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=n_days)})
    return frame.assign(
        x0=random.normal(size=n_days), y=50 + np.arange(n_days) + random.normal(size=n_days)
    )


@pytest.mark.parametrize(
    ("name", "counts", "options", "task"),
    [
        ("y", [90, 50, 20, 8, 2], {}, "regression"),
        ("y", [3, 20, 70, 60, 15, 2], {}, "regression"),
        ("y", [40, 40, 40, 40], {}, "classification"),
        ("y", [90, 3, 40, 20, 2], {}, "classification"),
        ("class", [90, 50, 20, 8, 2], {}, "classification"),
        ("Label", [12] * 15, {}, "classification"),
        ("y", [12] * 15, {}, "regression"),
        ("y", [90, 50, 20, 8, 2], {"probability": True}, "classification"),
        ("y", [90, 50, 20, 8, 2], {"metric": "accuracy"}, "classification"),
        ("y", [40, 40, 40, 40], {"quantile": 0.9}, "regression"),
        ("label", [40, 40, 40, 40], {"metric": "rmse"}, "regression"),
    ],
)
def test_whole_numbers_are_counts_or_classes(random, name, counts, options, task):
    y = random.permutation(np.repeat(np.arange(len(counts)), counts))
    table = svmcli.check(normal(random, len(y)).assign(**{name: y}), **options)
    assert table["treatment"].iloc[-1].startswith(task)


@pytest.mark.parametrize("recipe", [None, "normalize"])
@pytest.mark.parametrize("code", [999, -200, -99.9])
def test_a_possible_code_for_a_gap_stops_until_the_user_says_what_it_is(random, code, recipe):
    frame = normal(random, 200).assign(y=random.uniform(1, 60, 200))
    frame.loc[10:19, "y"] = code
    with pytest.raises(SvmError, match=f"row 11, column y.*--na {code} .*--not-na {code} "):
        svmcli.fit(frame, recipe=recipe)
    assert svmcli.fit(frame, recipe=recipe, na=str(code)).summary()["rows"] == 190
    assert svmcli.fit(frame, recipe=recipe, not_na=code).summary()["rows"] == 200
    assert svmcli.fit(frame, recipe="classic").summary()["rows"] == 200


@pytest.mark.parametrize(("value", "low"), [(100_000, 1), (-100, -9)])
def test_other_far_targets_are_trained_on_and_scored(random, value, low):
    frame = normal(random, 600).assign(y=random.uniform(low, 20, 600))
    frame.loc[frame["x0"] > 1.3, "y"] = value
    model = svmcli.fit(frame[:400])
    errors = model.predict(frame[400:])["prediction"] - frame["y"][400:]
    rmse = model.evaluate(frame[400:], metric="rmse").iloc[0]
    assert (model.summary()["rows"], rmse["n"]) == (400, 200)
    assert rmse["estimate"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert rmse["estimate"] < 0.7 * rmse["baseline"]


@pytest.mark.parametrize("options", [{}, {"loss": "squared"}, {"recipe": "normalize"}])
def test_a_lone_extreme_target_is_pulled_in_for_training(random, caplog, options):
    frame = normal(random, 200).assign(y=lambda rows: rows["x0"])
    slipped = frame.assign(y=frame["y"].mask(frame.index == 7, 12345))

    def error(**more):
        predicted = svmcli.fit(slipped, **options, **more).predict(frame)["prediction"]
        return (predicted - frame["y"]).abs().median()

    assert error() < 0.15
    assert any("one y of 12345" in text for text in warnings_of(caplog))
    assert error(not_na=12345) > 10


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear"},
        {"recipe": "normalize"},
        {"target_transform": "log"},
        {"approximate": 50},
    ],
)
def test_predictions_keep_the_total_and_are_never_negative(random, options):
    frame = claims(random, 500)
    model = svmcli.fit(frame, intervals=True, **options)
    found = model.predict(frame, interval=0.9)
    assert found["prediction"].sum() == pytest.approx(frame["y"].sum(), rel=0.01)
    assert found["lower"].min() == 0
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    (exported,) = session.run(None, {name: frame[[name]].to_numpy() for name in model.inputs})
    np.testing.assert_allclose(exported, found["prediction"], atol=1e-6)


def test_the_shift_and_the_floor_are_each_overruled(random):
    frame = claims(random, 500)

    def predicted(**options):
        return svmcli.fit(frame, kernel="linear", **options).predict(frame)["prediction"]

    assert predicted(no_shift=True).sum() < 0.7 * frame["y"].sum()
    assert predicted(metric="mae").equals(predicted(no_shift=True))
    assert predicted(min_prediction="none", loss="squared").min() < 0
    assert predicted(min_prediction=60, loss="squared").min() == 60
    plain = predicted(no_shift=True, min_prediction="none")
    assert plain.sum() == pytest.approx(predicted(recipe="classic").sum(), rel=0.01)


def test_contributions_add_up_to_a_prediction_at_the_floor(random):
    frame = claims(random, 200)
    model = svmcli.fit(frame, kernel="linear", loss="squared")
    predicted = model.predict(frame)["prediction"]
    totals = (
        explain.contributions(explain.Evidence(model, frame)).groupby("row")["contribution"].sum()
    )
    assert (predicted == 0).any()
    np.testing.assert_allclose(totals, predicted, atol=1e-6)


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_covers_its_share_of_new_rows(random, quantile):
    frame = normal(random, 3400, 30)
    frame["y"] = frame["x0"] + frame["x1"] + 0.7 * random.normal(size=3400)

    def coverage(model):
        return (frame["y"][400:] <= model.predict(frame[400:])["prediction"]).mean()

    model = svmcli.fit(frame[:400], quantile=quantile, cv=5, metric="pinball,coverage", cost=3)
    assert coverage(model) == pytest.approx(quantile, abs=0.06)
    assert model.summary()["cv_coverage"] == pytest.approx(quantile, abs=0.02)
    unshifted = svmcli.fit(frame[:400], quantile=quantile, cost=3, no_shift=True)
    assert abs(coverage(unshifted) - quantile) > 0.1


def test_a_date_that_the_target_follows_acts_as_time(random, caplog):
    frame = sales(random).sample(frac=1, random_state=0, ignore_index=True)
    frame.loc[3, "day"] = None
    model = svmcli.fit(frame, holdout=0.25, kernel="linear", cv=3)
    assert any(text.startswith("time: day") for text in warnings_of(caplog))
    held = frame.iloc[model.metadata.holdout.rows]
    trained = frame.drop(held.index)
    assert held["day"].min() > trained["day"].max()
    summary = model.summary()
    assert summary["holdout_rmse"] < 15
    recent = trained.nlargest(75, "day")["y"].mean()
    expected = np.sqrt(np.mean((held["y"] - recent) ** 2))
    assert summary["holdout_rmse_baseline"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("options", "warned"),
    [({"time": "none"}, False), ({"group": "none"}, False), ({"repeats": 2}, True)],
)
def test_options_that_rule_out_forward_folds_keep_random_ones(random, caplog, options, warned):
    model = svmcli.fit(sales(random).sample(frac=1, random_state=0), cv=3, **options)
    assert model.roles.time is None
    assert any("may not hold for later rows" in text for text in warnings_of(caplog)) == warned


@pytest.mark.parametrize("slope", [1, -1, 0])
@pytest.mark.parametrize(
    "options",
    [{}, {"cv": 10}, {"cv": "split"}, {"kernel": "linear"}, {"approximate": 100, "cv": 5}],
)
def test_intervals_cover_later_rows_without_being_far_too_wide(random, slope, options):
    frame = sales(random).assign(y=2000 + slope * np.arange(1000) + 20 * random.normal(size=1000))
    model = svmcli.fit(frame[:750], time="day", intervals=True, **options)
    found = model.predict(frame[750:], interval=0.9)
    truth = frame["y"][750:]
    assert truth.between(found["lower"], found["upper"]).mean() > 0.85
    needed = (truth - found["prediction"]).abs().quantile(0.9)
    assert (found["upper"] - found["prediction"]).mean() < 2 * needed


@pytest.mark.parametrize("options", [{}, {"ignore": "day"}])
@pytest.mark.parametrize("dates", [True, False])
def test_a_saved_models_intervals_widen_after_the_last_training_time(
    random, folder, options, dates
):
    frame = sales(random, 400).assign(x0=np.arange(400) % 2)
    if not dates:
        frame["day"] = np.arange(400)
    svmcli.fit(frame[:300], time="day", intervals=True, output="m.svm", **options)
    frame.iloc[[100, 300, 398]].to_csv("new.csv", index=False)
    found = svmcli.load("m.svm").predict("new.csv", interval=0.9)
    earlier, next_day, late = found["upper"] - found["prediction"]
    assert earlier == pytest.approx(next_day, rel=0.2)
    assert late > 1.5 * next_day


def test_intervals_are_finite_when_the_first_fold_trains_on_one_time(random):
    year = np.repeat(np.arange(7.0), 50)
    frame = pd.DataFrame({"year": year, "x": random.normal(size=350)})
    frame["y"] = year**4 + 0.01 * random.normal(size=350)
    model = svmcli.fit(frame[:300], time="year", intervals=True)
    assert np.isfinite(model.predict(frame[300:], interval=0.9)["upper"]).all()


def test_a_row_without_a_time_gets_the_interval_of_the_folds_longest_horizon(random):
    frame = sales(random, 400)
    model = svmcli.fit(frame[:300], time="day", ignore="day", intervals=True)
    row = frame[349:350]  # five folds cut 300 days into blocks of 50
    expected = model.predict(row, interval=0.9)["upper"].item()
    found = model.predict(row.drop(columns="day"), interval=0.9)["upper"].item()
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("search", "floor"),
    [
        ("{recipe: classic, cost: [1, 4], members: 2}", None),
        ("grid: [{recipe: classic}, {cost: 0.0001}]", 0),
    ],
)
def test_a_classic_winner_has_the_same_floor_when_it_is_fitted_again(random, folder, search, floor):
    frame = claims(random, 100)
    (folder / "search.yaml").write_text(search)
    winner = svmcli.tune(frame, "search.yaml", cv=3, loss="squared")
    assert winner.target.floor == floor
    assert svmcli.fit(frame, **winner.metadata.config).target.floor == floor


def test_a_date_that_the_target_does_not_follow_is_only_a_predictor(random):
    assert svmcli.fit(sales(random).assign(y=lambda rows: rows["x0"] ** 2)).roles.time is None


@pytest.mark.parametrize("command", [svmcli.fit, svmcli.tune])
def test_adjacent_replicates_get_a_second_score_and_a_warning(random, caplog, command):
    person = np.arange(180) // 6
    frame = normal(random, 30, 12).iloc[person].reset_index(drop=True) + 0.5 * normal(
        random, 180, 12
    )
    frame["y"] = random.choice(["a", "b"], 30)[person]
    summary = command(frame, cv=5, cost=3).summary()
    assert summary["cv_accuracy"] > 0.9
    assert summary["cv_accuracy_on_runs"] < 0.75
    assert any("on runs of them" in text for text in warnings_of(caplog))
    assert "cv_accuracy_on_runs" not in command(frame, cv=5, cost=3, group="none").summary()
    svmcli.fit(frame, holdout=0.3)
    assert any("a random holdout may flatter" in text for text in warnings_of(caplog))


def test_a_file_that_is_only_sorted_by_class_gets_no_second_score(random):
    frame = normal(random, 200).assign(y=np.repeat(["a", "b"], 100))
    frame.loc[100:, "x0"] += 2
    assert "cv_accuracy_on_runs" not in svmcli.fit(frame, cv=5).summary()


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": "x2"},
        {"ignore": "day,price,kind,id"},
        {"features": "kind"},
        {"categorical": "level"},
    ],
)
def test_the_split_does_not_depend_on_the_predictors(random, folder, options):
    frame = (
        normal(random, 150)
        .round(3)
        .assign(
            id=np.arange(150),
            day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=150), "D"),
            price=[f"${amount}" for amount in random.integers(90, size=150)],
            kind=random.choice(["a", "b", "c"], 150),
            level=random.integers(4, size=150),
            y=random.normal(size=150),
        )
    )
    frame.to_csv("d.csv", index=False)
    first, second = (svmcli.fit("d.csv", holdout=0.3, **given) for given in ({}, options))
    assert first.metadata.holdout.rows.tolist() == second.metadata.holdout.rows.tolist()


def test_copies_that_only_an_unused_column_tells_apart_are_named(random, caplog):
    frame = pd.concat([normal(random, 60).assign(y=random.normal(size=60))] * 3, ignore_index=True)
    frame.insert(0, "stamp", random.normal(size=180))
    svmcli.fit(frame, ignore="stamp", cv=3)
    assert any("in all but unused columns" in text for text in warnings_of(caplog))
    summary = svmcli.fit(frame, id="stamp", cv=3, cost=100, gamma=5).summary()
    assert summary["cv_rmse"] > 0.9 * summary["cv_rmse_baseline"]


@pytest.mark.parametrize(
    ("make_target", "make_copy"),
    [
        (lambda x: x > 0, lambda y: np.where(y, "alive", "dead")),
        (lambda x: np.digitize(x, [-0.5, 0.5]), lambda y: 7 - y),
        (np.exp, lambda y: np.log(y).round(5)),
    ],
)
def test_a_copy_of_the_target_is_kept_with_a_warning(random, make_target, make_copy):
    frame = normal(random, 100)
    y = make_target(frame["x0"] + random.normal(size=100))
    table = svmcli.check(frame.assign(twin=make_copy(y), y=y)).set_index("column")
    assert table.index[table["warning"].str.contains("another form")].tolist() == ["twin"]
    assert table["role"]["twin"] == "predictor"


@pytest.mark.parametrize(
    ("y", "column"),
    [
        (np.arange(200) < 2, np.arange(200) < 2),
        (np.arange(200) // 10 + 0.5, np.arange(200) % 10 == 9),
        (np.arange(200) // 10 + 0.5, np.arange(200) // 10 * (np.arange(200) % 10 != 5)),
    ],
)
def test_a_column_that_agrees_in_part_or_in_few_rows_is_no_copy(random, y, column):
    table = svmcli.check(normal(random, 200).assign(other=column.astype(float), y=y))
    assert not table["warning"].str.contains("another form").any()


def test_a_copy_of_a_row_does_not_give_it_its_own_target(random):
    frame = pd.DataFrame({"shop": [f"s{n}" for n in range(150)], "y": random.normal(size=150)})
    copies = pd.concat([frame] * 4).assign(x=0.0)
    table = svmcli.workflow.prep(copies, target="y", features="shop,x", recipe="target_encode")
    assert np.abs(table["shop_effect"]).max() < 1e-9


@pytest.mark.parametrize(
    "options",
    [{"column_weights": True}, {"approximate": 20}, {"recipe": "target_encode,normalize"}],
)
def test_the_seed_reaches_every_random_choice(random, options):
    frame = normal(random, 500).assign(shop=random.choice(list("abcdefgh"), 500))
    frame["y"] = frame["x0"] + (frame["shop"] < "d") + random.normal(size=500)
    first, again, other = (
        svmcli.fit(frame, seed=seed, **options).predict(frame) for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_members_share_the_columns_that_are_kept(random):
    frame = normal(random, 120, 8)
    frame["y"] = frame["x0"] + frame["x1"].abs() + 0.5 * frame.iloc[:, 2:5].sum(axis=1)
    assert len(svmcli.tune(frame, max_features=3, members=4, cv=3).inputs) == 3


def test_check_shows_each_column_and_a_model_shows_the_same(svm, folder, random):
    frame = normal(random, 90, 1).assign(
        id=np.arange(90) // 3,
        gain=np.where(np.arange(90) % 9, random.uniform(0, 50, 90), 99999),
        flat=1,
        note=random.normal(size=90),
        y=np.where(np.arange(90) == 5, np.nan, random.uniform(1, 2, 90)),
    )
    frame.to_csv("d.csv", index=False)
    checked = svm("check d.csv --ignore note --cv 3")
    assert not list(folder.glob("*.svm"))
    table = checked.table.set_index("column")
    assert list(table) == ["type", "role", "missing", "distinct", "treatment", "warning"]
    assert table["role"].tolist() == [
        "predictor",
        "group",
        "predictor",
        "predictor",
        "ignored",
        "target",
    ]
    assert table["missing"].tolist() == frame.isna().sum().tolist()
    assert table["distinct"].tolist() == frame.nunique().tolist()
    assert table["treatment"]["gain"].startswith("cap_wild")
    assert table["warning"].notna().tolist() == [False, True, True, True, False, True]
    for line in ("task: regression", "metric: rmse", "split: in whole groups of id, in 3 folds"):
        assert line in checked.err
    svm("fit d.csv --ignore note --cv 3")
    assert svm("inspect d.svm --show columns").out == checked.out


def test_an_older_model_shows_its_columns_and_its_reasons(svm, pytestconfig):
    kept = pytestconfig.rootpath / "tests" / "fixtures" / "format_2_defaults"
    table = svm(f"inspect {kept}/wild_copy.svm --show columns").table.set_index("column")
    assert table["role"].to_dict().items() >= {"orders": "predictor", "sales": "target"}.items()
    found = svm(f"predict {kept}/wild_copy.svm {kept}/new.csv --familiar --reasons 1").table
    assert set(found["reason_1"]) <= {"a", "orders", "colour"}


def test_importance_without_a_holdout_is_measured_out_of_fold(random):
    frame = normal(random, 300, 12)
    frame["y"] = frame["x0"] + random.normal(size=300)
    table = explain.importance(explain.Evidence(svmcli.fit(frame, cost=30)))
    assert table.attrs["rows"] == "300 out-of-fold rows"
    found = table.set_index("feature")["importance"]
    assert found["x0"] > 3 * found.drop("x0").abs().max()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_importance_passes_over_a_fold_whose_rows_all_have_gaps(random):
    frame = normal(random, 20, 2).assign(y=lambda rows: rows["x0"])
    frame.loc[4:, "x1"] = np.nan
    table = explain.importance(explain.Evidence(svmcli.fit(frame, drop_missing=True)))
    assert table["importance"].notna().all()


def drifted(model, frame):
    table = explain.drift(explain.Evidence(model, frame))
    return table["feature"][table["drifted"]].tolist()


def test_drift_counts_groups_and_not_their_rows(random):
    def patients():
        person = np.arange(600) // 20
        frame = normal(random, 30).iloc[person].reset_index(drop=True) + 0.1 * normal(random, 600)
        return frame.assign(patient=person, y=random.normal(size=600))

    model = svmcli.fit(patients())
    assert [drifted(model, patients()) for _ in range(5)] == [[]] * 5
    assert drifted(model, patients().assign(x1=lambda rows: rows["x1"] + 3)) == ["x1"]


def test_a_few_absurd_rows_are_drift_and_a_row_of_gaps_is_unfamiliar(random):
    model = svmcli.fit(normal(random, 300).assign(y=random.normal(size=300)))
    assert drifted(model, normal(random, 3)) == []
    assert drifted(model, normal(random, 3).assign(x2=[500, 600, 700])) == ["x2"]
    rows = [{"x0": 0, "x1": 0, "x2": None}, {"x0": None, "x1": None, "x2": None}]
    assert model.predict(rows, familiar=True)["familiar"].tolist() == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_a_training_row_is_as_familiar_alone_as_among_others(seed):
    frame = normal(np.random.default_rng(seed), 44, 12).assign(y=np.arange(44) % 2)
    model = svmcli.fit(frame)
    alone = [model.predict(frame[row : row + 1], familiar=True) for row in range(44)]
    assert pd.concat(alone).equals(model.predict(frame, familiar=True))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("moved", ["x0", "title"])
def test_a_text_is_not_blamed_for_another_columns_drift(random, moved, kernel):
    def texts(letter):
        return [" ".join(f"{letter}{n}" for n in random.zipf(1.5, 20) % 90) for _ in range(300)]

    def table():
        return normal(random, 300, 1).assign(
            title=texts("t"), body=texts("b"), y=np.arange(300) % 2
        )

    model = svmcli.fit(table(), text="title,body", kernel=kernel)
    change = {"x0": random.normal(4, 1, 300), "title": texts("u")}[moved]
    assert drifted(model, table().assign(**{moved: change})) == [moved]


def test_the_intervals_of_many_models_hold_together(random):
    frame = normal(random, 500, 6).assign(y=lambda rows: rows.sum(axis=1))
    models = {
        name: svmcli.fit(frame[:250], features=name, kernel="linear") for name in frame.columns[:6]
    }
    table = svmcli.compare(models, frame[250:], metric="rmse").set_index("model")
    pair = {name: models[name] for name in table.index[:2]}
    alone = svmcli.compare(pair, frame[250:], metric="rmse").iloc[1]
    together = table.iloc[1]
    widening = (together["upper"] - together["lower"]) / (alone["upper"] - alone["lower"])
    assert widening == pytest.approx(2.935 / 1.960, rel=0.01)  # normal quantiles for 15 pairs and 1


def test_a_model_of_no_skill_gets_no_high_limit_of_r2_from_one_far_target(random):
    frame = normal(random, 1200, 1).assign(y=np.exp(random.normal(5, 0.5, 1200)))
    frame.loc[700, "y"] = 9000
    assert svmcli.fit(frame[:200]).evaluate(frame[200:], metric="r2")["upper"][0] < 0.2
