"""Drift and familiar rows, from the summaries in a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import svmcli
from svmcli.explain import Evidence, drift


def drawn(seed, n=600):
    """Return columns of many shapes, of which `a` and `b` move together."""
    random = np.random.default_rng(seed)
    a = random.normal(size=n)
    return pd.DataFrame(
        {
            "a": a,
            "b": a + 0.2 * random.normal(size=n),
            "skewed": random.lognormal(size=n),
            "tenths": random.choice([0.1, 0.2, 0.7], n),
            "gaps": np.where(random.random(n) < 0.6, np.nan, random.normal(size=n)),
            "level": random.choice(["p", "q", "r"], n, p=[0.6, 0.3, 0.1]),
            "town": [f"t{code}" for code in random.zipf(1.6, n)],
            "y": np.where(a + random.normal(size=n) > 0, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A linear model, which has no support vectors, loaded without its data."""
    path = tmp_path_factory.mktemp("drift") / "m.svm"
    svmcli.fit(drawn(0), kernel="linear").save(path)
    return svmcli.load(path)


def is_familiar(model, rows):
    return model.predict(rows, familiar=True)["familiar"]


@pytest.mark.parametrize("n", [5, 100, 5000])
def test_nothing_drifts_in_fresh_samples(model, n):
    for seed in range(1, 6):
        rows = drawn(seed, n).astype({"tenths": np.float32})
        assert not drift(Evidence(model, rows))["drifted"].any()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a", lambda column: column + 0.5),
        ("skewed", lambda column: column**2.5),
        ("tenths", lambda column: column.replace(0.1, -5)),
        ("gaps", lambda column: column.fillna(0)),
        ("level", lambda column: column.replace("q", "r")),
        ("level", lambda column: column.replace("q", "new")),
    ],
)
def test_exactly_the_changed_column_drifts(model, name, change):
    rows = drawn(1)
    table = drift(Evidence(model, rows.assign(**{name: change(rows[name])})))
    assert table["feature"][table["drifted"]].tolist() == [name]


def test_the_figures_are_the_ks_distance_and_the_share_outside(model):
    old = drawn(0)
    new = drawn(1).eval("a = a + 2")
    found = drift(Evidence(model, new)).set_index("feature")
    assert found["drift"]["a"] == pytest.approx(ks_2samp(old["a"], new["a"]).statistic, abs=0.02)
    assert found["outside"]["a"] == pytest.approx((new["a"] > old["a"].max()).mean(), abs=0.005)
    assert found["outside"]["town"] == (~new["town"].isin(old["town"])).mean()


def test_a_failed_rule_raises_with_the_table(model):
    with pytest.raises(svmcli.SvmError, match=r"outside<0\.5 is not met") as raised:
        drift(Evidence(model, drawn(1).assign(a=9.5)), require="outside<0.5")
    assert raised.value.table["feature"][0] == "a"


def test_fresh_rows_are_familiar_and_strange_ones_are_not(model):
    assert is_familiar(model, drawn(1)).mean() > 0.95
    rows = drawn(1, 50)
    for strange in ({"a": 50.0, "b": 50.0}, {"level": "new"}, {"a": 2.0, "b": -2.0}):
        assert not is_familiar(model, rows.assign(**strange)).any()


def test_a_marker_in_training_does_not_stretch_the_range():
    rows = drawn(0)[["a", "y"]]
    rows.loc[0, "a"] = -9999
    found = is_familiar(svmcli.fit(rows), pd.DataFrame({"a": [0.5, -9, 500, -9999]}))
    assert found.tolist() == [True, False, False, False]


def test_foreign_molecules_are_outside_the_domain():
    pytest.importorskip("rdkit")
    rows = pd.DataFrame(
        [
            ("C" * left + middle + "C" * right, "yes" if "O" in middle else "no")
            for left in range(1, 7)
            for right in range(4)
            for middle in ("O", "N", "C(=O)", "C(N)")
        ],
        columns=["s", "y"],
    )
    assert is_familiar(svmcli.fit(rows[:80], smiles="s"), rows[80:]).mean() > 0.8
    model = svmcli.fit(rows, smiles="s")
    foreign = pd.DataFrame({"s": ["c1ccsc1", "FC(F)(F)Br", "c1ccncc1"] * 20})
    assert not is_familiar(model, foreign).any()
    assert drift(Evidence(model, foreign))["outside"].tolist() == [1]


def test_the_summaries_hold_no_value_of_a_row(model):
    content = Path(model.path).read_bytes()
    values = drawn(0)[["a", "b", "skewed"]].to_numpy().ravel()
    assert not any(value.tobytes() in content for value in values)
