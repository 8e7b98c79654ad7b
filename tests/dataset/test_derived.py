"""A derived column must act exactly as the same column computed with pandas."""

import shlex

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import svmcli
from svmcli.dataset.derived import OPERATIONS, bind, with_derived
from svmcli.errors import SvmError
from svmcli.explain import Evidence
from svmcli.export import to_onnx
from svmcli.export.derived import derived_column
from svmcli.export.graph import Graph
from svmcli.settings.expressions import read_definitions
from tests.export.test_onnx import assert_same, run
from tests.steps.tables import table

GAP = np.nan
FRAME = pd.DataFrame(
    {
        "a": [1.0, -7.0, 0.0, GAP],
        "1stFlr.SF": [2.0, 2.0, 0.0, 4.0],
        "b c": [2.5, 3.5, GAP, 0.0],
        "name": ["Braund, Mr. Owen", "Cumings, Mrs. John", "120/80", None],
        "start": pd.to_datetime(["2024-02-29 06:00", "2023-12-31 00:00", None, "1969-01-01 00:00"]),
        "end": pd.to_datetime(["2024-03-01"] * 4),
    }
)
NUMERIC = {
    "a + 1stFlr.SF * 2 - 1": [4, -4, -1, GAP],
    "A - 1 - 1": [-1, -9, -2, GAP],
    "-a ^ 2": [-1, -49, 0, GAP],
    "2 ** 1stFlr.SF ^ -1": [2**0.5, 2**0.5, GAP, 2**0.25],
    "a ^ 0": [1, 1, 1, GAP],
    "1 / a": [1, -1 / 7, GAP, GAP],
    "1 / (1 / a)": [1, -7, GAP, GAP],
    "a % 3": [1, 2, 0, GAP],
    "a % -3": [-2, -1, 0, GAP],
    "a > 0": [1, 0, 0, GAP],
    "a >= 0 and not a == 1 or a < -5": [0, 1, 1, GAP],
    "(a != 0) + (a <= 0)": [1, 2, 1, GAP],
    "log(a) + sqrt(a) + exp(a)": [1 + np.e, GAP, GAP, GAP],
    "abs(a) + floor(`b c`) + round(b_c)": [5, 14, GAP, GAP],
    "min(a, 0) + max(a, .5e1)": [5, -2, 5, GAP],
    "if(a > 0, 9, `b c`)": [9, 3.5, GAP, GAP],
    "if(missing(a), 5, a)": [1, -7, 0, 5],
    "fill(1 / a, 0)": [1, -1 / 7, 0, 0],
    "end - start": [0.75, 61, GAP, 20148],
    "start < end": [1, 1, GAP, 1],
    "year(start) * 100 + month(start)": [202402, 202312, GAP, 196901],
    "day(start) + day_of_year(start) + hour(start)": [95, 396, GAP, 2],
    "weekday(start) + days(end)": [19787, 19790, GAP, 19786],
}
TEXTUAL = {
    "split(split(name, ',', 2), \".\", 1)": ["Mr", "Mrs", GAP, GAP],
    "split(name, ' ', -1)": ["Owen", "John", "120/80", GAP],
    "split(name, '', 1)": ["B", "C", "1", GAP],
    "number(split(name, '/', 2))": [GAP, GAP, 80, GAP],
    "length(name) + contains(name, 'Mrs')": [16, 19, 6, GAP],
    "name == '120/80'": [0, 0, 1, GAP],
    "if(a > 0, 'up', fill(name, 'none'))": ["up", "Cumings, Mrs. John", "120/80", GAP],
}


def derived(definition, frame=FRAME):
    return with_derived(table(frame), bind(read_definitions(definition), frame)).frame


@pytest.mark.parametrize(("expression", "expected"), (NUMERIC | TEXTUAL).items())
def test_values(expression, expected):
    assert derived(f"x = {expression}")["x"].tolist() == pytest.approx(expected, nan_ok=True)
    assert derived(f"x = {expression}", FRAME[:0])["x"].tolist() == []


@pytest.mark.parametrize(("expression", "expected"), NUMERIC.items())
def test_values_in_onnx(expression, expected):
    names = FRAME.columns.drop("name")
    graph = Graph(names)
    columns = {name: graph.input(name, float) for name in names}
    tree = bind([("x", expression)], names)["x"]
    graph.output("x", derived_column(graph, tree, columns, ["start", "end"]), float, 1)
    assert run(graph.model({}), FRAME)["x"][:, 0] == pytest.approx(expected, nan_ok=True)


def test_every_operation_has_a_case():
    trees = [bind([("x", text)], FRAME)["x"] for text in NUMERIC | TEXTUAL]
    used = {node.value for tree in trees for node in tree.walk() if node.kind == "call"}
    assert used == {name for name, *_ in OPERATIONS}


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("a + 1", "needs a name and an expression"),
        ("x y = a", "needs a name of letters"),
        ("x = a, x = a", "x is given twice"),
        ("x = ", "character 1: expected a column, a number or a function, not the end"),
        ("x = (a + 1", r"character 7: expected an operator or \)"),
        ("x = b c", "character 3: .*backticks"),
        ("x = a = 1", "character 3: .*compare with =="),
        ("x = 0 < a < 1", "character 7: comparisons cannot be chained"),
        ("x = a + 'b", "character 5: .*close the text"),
        ("x = 'b c' * 2", "reads no column"),
        ("x = a * 1e999", "too large"),
        ("x = 1 + nane", "character 5: .*did you mean name"),
        ("x = x + 1", "character 1: .*x"),
        ("x = sqr(a)", "no function sqr; did you mean sqrt"),
        ("x = __import__(name)", "no function __import__"),
        ("x = a + name", r"character 3: \+ takes \(number, number\), not \(number, text\)"),
        ("x = log(a, 2)", r"log takes \(number\), not \(number, number\)"),
        ("x = start", "cannot be a date"),
        pytest.param("x = " + "(" * 900 + "a" + ")" * 900, "nest over 100", id="brackets"),
        pytest.param("x = a" + "+a" * 900, "nest over 100", id="sum"),
        pytest.param("x = " + "a" * 2001, "over 2,000 characters", id="long"),
        ({f"x{i}": "a" for i in range(201)}, "at most 200"),
    ],
)
def test_mistakes(definition, message):
    with pytest.raises(SvmError, match=message):
        derived(definition)


DERIVE = {
    "shape": "bill_length_mm / Bill_Depth_mm",
    "big": "if(shape > 2.5, 1, 0)",
    "initial": "split(island, '', 1)",
}
SETTINGS = {"target": "sex", "ignore": "bill_*,island", "holdout": 0.25}


@pytest.fixture
def birds(folder):
    return pd.read_csv("penguins.csv")


def by_pandas(birds):
    shape = birds["bill_length_mm"] / birds["bill_depth_mm"]
    big = (shape > 2.5).astype(float).mask(shape.isna())
    return birds.assign(shape=shape, big=big, initial=birds["island"].str[0])


def test_a_saved_model_acts_as_with_columns_from_pandas(birds):
    settings = SETTINGS | {"holdout": None}
    svmcli.fit("penguins.csv", derive=DERIVE, output="m.svm", **settings)
    ours = svmcli.load("m.svm")
    plain = svmcli.fit(by_pandas(birds), **settings)
    wanted = {"decision": True, "reasons": 2, "familiar": True}
    expected = plain.predict(by_pandas(birds), **wanted)
    assert_frame_equal(ours.predict("penguins.csv", **wanted), expected)
    assert_frame_equal(ours.predict(birds.assign(shape=0), **wanted), expected)
    for table_of in (svmcli.explain.importance, svmcli.explain.drift):
        assert_frame_equal(
            table_of(Evidence(ours, birds)), table_of(Evidence(plain, by_pandas(birds)))
        )
    assert_frame_equal(
        svmcli.workflow.prep(birds, ours), svmcli.workflow.prep(by_pandas(birds), plain)
    )
    with pytest.raises(SvmError, match="initial needs the column island"):
        ours.predict(birds.drop(columns="island"))


def test_a_derived_column_changes_no_split_and_models_compare(birds):
    settings = SETTINGS | {"ignore": "island"}
    models = [svmcli.fit(birds, derive=derive, **settings) for derive in (None, DERIVE)]
    assert models[0].metadata.holdout.rows.tolist() == models[1].metadata.holdout.rows.tolist()
    assert set(svmcli.compare(models, birds)["n"]) == {len(models[0].metadata.holdout.rows)}
    other = svmcli.fit(birds, derive="shape = year", **SETTINGS)
    with pytest.raises(SvmError, match="define the column shape differently"):
        svmcli.compare([models[1], other], birds)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t body_mass_g --derive 'x = log(BODY_MASS_G)'", "x reads the target body_mass_g"),
        ("-t sex --derive 'x = missing(sex)' --derive 'y = x' --ignore x", "x reads the target"),
        ("--derive 'x = length(species)'", "x reads the target species"),
        ("--derive 'x = year + 1' -t x", "x is derived"),
        ("--derive 'Sex = year'", "there is a column sex already"),
    ],
)
def test_the_target_cannot_be_read_or_replaced(svm, options, message):
    assert message in svm(f"fit penguins.csv {options}", status=2).err


def test_check_shows_the_expression(birds):
    shown = svmcli.check(birds, derive=DERIVE, **SETTINGS).set_index("column")
    assert shown.loc["initial", ["type", "role"]].tolist() == ["text", "predictor"]
    assert shown.loc["initial", "treatment"].startswith("derived as split(island, '', 1)")
    assert shown.loc["island", ["role", "treatment"]].tolist() == ["ignored", "gives initial"]


def test_the_saved_config_and_the_command_repeat_a_search(svm):
    derive = " ".join(f"--derive {shlex.quote(f'{k} = {v}')}" for k, v in DERIVE.items())
    svm(f"tune penguins.csv -t sex {derive} -C 1,2 --cv 2 --save-config best.yaml -o a.svm")
    svm("fit -c best.yaml -o b.svm")
    svm(svmcli.load("a.svm").summary()["command"].removeprefix("svm ") + " -o c.svm")
    tuned = svm("predict a.svm penguins.csv --decision").table
    for name in ("b.svm", "c.svm"):
        assert svmcli.load(name).roles.derived == DERIVE
        assert_frame_equal(svm(f"predict {name} penguins.csv --decision").table, tuned, atol=0.01)


def test_onnx_takes_the_raw_columns_and_refuses_text(birds):
    numeric = {name: DERIVE[name] for name in ("shape", "big")}
    assert_same(svmcli.fit(birds, derive=numeric, categorical="big", **SETTINGS), birds)
    with pytest.raises(SvmError, match="initial, character 7: ONNX cannot"):
        to_onnx(svmcli.fit(birds, derive=DERIVE, **SETTINGS))


def test_a_derived_column_is_a_group_only_if_named_so(birds):
    family = {"derive": "family = round(flipper_length_mm / 5)", "target": "sex"}
    assert svmcli.fit(birds, **family).roles.group is None
    assert svmcli.fit(birds, group="family", holdout=0.3, **family).roles.group == "family"
