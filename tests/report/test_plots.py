from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from rich.text import Text
from sklearn.metrics import confusion_matrix, roc_auc_score

import svmcli
from svmcli.explain import Evidence, contributions
from svmcli.model.frames import frame_state
from svmcli.report import KINDS, plot, report_html
from svmcli.report.images import image_bytes
from svmcli.report.marks import Heat

DIABETES = Path(__file__).parents[2] / "data/diabetes.csv"
CLASS_KINDS = [
    "confusion",
    "roc",
    "pr",
    "gains",
    "calibration",
    "importance",
    "dependence",
    "boundary",
]
CASES = [
    *(("two", kind) for kind in [*CLASS_KINDS, "tuning"]),
    *(("twelve", kind) for kind in CLASS_KINDS),
    *(("regression", kind) for kind in ["observed", "residuals", "dependence", "fit"]),
    ("novelty", "boundary"),
    ("twelve", "contributions"),
    ("regression", "drift"),
]


def texts_in(chart):
    return set(ElementTree.fromstring(image_bytes(chart, "svg")).itertext())


def test_every_kind_is_tried():
    assert {kind for _, kind in CASES} == set(KINDS)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_plot_is_labelled_and_unclipped(models, tmp_path, name, kind):
    chart = plot(kind, Evidence(models[name], DIABETES if kind == "drift" else None))
    chart.save(tmp_path / "a.png")
    inked = imread(tmp_path / "a.png").min(axis=2) < 1
    assert inked[5:-5, 5:-5].sum() == inked.sum() > 10_000
    text = chart.text(80)
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    for panel in chart.panels:
        assert panel.x.label in text
        assert panel.y.label


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
def test_files_are_reproducible(models, tmp_path, monkeypatch, suffix, start):
    for day in (1, 2):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(day * 86_400))
        plot("boundary", Evidence(models["novelty"])).save(tmp_path / f"{day}.{suffix}")
    first, second = (path.read_bytes() for path in tmp_path.iterdir())
    assert first == second
    assert first.startswith(start)


def test_names_are_shown_as_typed(odd):
    model, names = odd
    chart = plot("boundary", Evidence(model))
    assert set(names) <= texts_in(chart)
    assert all(name in chart.text(110, coloured=True) for name in names)
    confusion = plot("confusion", Evidence(model))
    assert "true <i>\\x1b[2J" in texts_in(confusion)
    assert "\x1b" not in confusion.text()


def test_charts_hold_the_model_s_figures(models):
    evidence = Evidence(models["two"])
    rows = models["two"].evaluate(show="predictions")
    (heat,) = plot("confusion", evidence).panels
    assert (heat.texts.astype(int) == confusion_matrix(rows["truth"], rows["prediction"])).all()
    _, curve = plot("roc", evidence).panels[0].marks
    area = roc_auc_score(rows["truth"] == "female", rows["prob_female"])
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(area)
    assert f"{area:.3f}" in curve.label
    rows = models["regression"].evaluate(show="predictions")
    points = plot("residuals", Evidence(models["regression"])).panels[0].marks[0]
    np.testing.assert_allclose([points.x, points.y], rows[["prediction", "residual"]].T)


def test_gains_count_the_positives_among_the_likeliest_rows(models):
    rows = models["two"].evaluate(show="predictions").sort_values("prob_female", ascending=False)
    is_positive = rows["truth"] == "female"
    _, curve = plot("gains", Evidence(models["two"])).panels[0].marks
    np.testing.assert_allclose(curve.x, np.linspace(0, 1, len(rows) + 1), atol=1e-12)
    np.testing.assert_allclose(curve.y[1:], is_positive.cumsum() / is_positive.sum())


def test_a_map_of_many_values_shows_the_best_score_in_each_range(models):
    cost = np.arange(1.0, 41)
    table = pd.DataFrame({"rank": range(1, 41), "cost": cost, "gamma": cost % 2, "rmse": cost})
    table = table.assign(rmse_se=0.1, folds=5)
    model = models["regression"].with_metadata(tuning=frame_state(table))
    heat = plot("tuning", Evidence(model)).panels[-1]
    assert heat.y.ticks == ["40", "32", "24", "16", "8"]
    assert heat.values.tolist() == [[34, 33], [26, 25], [18, 17], [10, 9], [2, 1]]


def test_the_margins_of_a_line_are_where_the_decision_is_one():
    frame = pd.DataFrame(
        {"a": [0.5, 1, 3, 3.5] * 2, "b": [0.5] * 4 + [2] * 4, "y": list("ppqq") * 2}
    )
    model = svmcli.fit(frame, kernel="linear", cost=100, no_scale=True)
    regions = plot("boundary", Evidence(model)).panels[0].marks[0]
    crossed = regions.x[regions.on_margin().any(axis=0)]
    np.testing.assert_allclose(crossed[[0, -1]], [1, 3], atol=0.03)
    assert (regions.codes == (regions.x > 2)).all()


def test_tuning_shows_the_best_at_each_value_and_a_heat_map(models):
    table = models["two"].tuning()
    chart = plot("tuning", Evidence(models["two"]))
    rbf = table[table["kernel"] == "rbf"]
    (cost,) = (panel for panel in chart.panels[:-1] if panel.x.label == "cost")
    lines = {mark.label: mark for mark in cost.marks}
    assert cost.x.log
    assert {"rbf training", "linear validation", "chosen"} <= lines.keys()
    assert lines["rbf validation"].y.tolist() == rbf.groupby("cost")["accuracy"].max().tolist()
    assert isinstance(chart.panels[-1], Heat)
    assert sorted(chart.panels[-1].values.ravel()) == sorted(rbf["accuracy"])


def test_tuning_takes_scattered_failed_and_dropped_candidates(models):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "rank": np.arange(1, 13),
            "cost": 10 ** random.uniform(-2, 2, 12),
            "class_weight": pd.array(["balanced", None] * 6, "str"),
            "degree": pd.array([2, 3, None] * 4, "Int64"),
            "rmse": [*np.linspace(1, 2, 11), np.nan],
            "rmse_se": 0.1,
            "folds": [5] * 9 + [2, 2, 0],
            "note": pd.array([None] * 9 + ["dropped", "dropped", "overflow"], "str"),
        }
    )
    model = models["regression"].with_metadata(tuning=frame_state(table))
    chart = plot("tuning", Evidence(model))
    assert {"dropped early", "balanced", "degree"} <= texts_in(chart)
    assert "11 candidates" in chart.text()
    assert np.nanmin(chart.panels[-1].values) == 1
    assert len(plot("tuning", Evidence(model), "cost").panels) == 1


def test_one_row_s_bars_are_its_contributions(models):
    evidence = Evidence(models["regression"], DIABETES)
    expected = contributions(evidence).query("row == 7")["contribution"].to_numpy()
    chart = plot("contributions", evidence, row=7)
    np.testing.assert_allclose(sorted(chart.panels[0].values), sorted(expected[1:]))
    assert f"to {expected.sum():.4g}" in chart.subtitle
    assert "█│" in chart.text()
    assert "bmi = 22" in ElementTree.fromstring(chart._repr_svg_()).itertext()


def test_no_character_breaks_an_image_or_the_page():
    name = "a\uffff\ufffe\x0b"
    frame = pd.DataFrame({name: np.arange(40) / 7 % 1, "b": np.arange(40) / 3 % 1})
    evidence = Evidence(svmcli.fit(frame.assign(y=np.where(frame["b"] > 0.5, name, "z"))))
    assert any("a\\uffff" in text for text in texts_in(plot("boundary", evidence)))
    assert not set(name[1:]) & set(report_html(evidence))


def test_colour_is_only_added(models):
    chart = plot("roc", Evidence(models["two"]))
    coloured = chart.text(coloured=True)
    assert "\x1b[" in coloured
    assert Text.from_ansi(coloured).plain.split() == chart.text().split()
