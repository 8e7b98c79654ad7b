"""The value beside a reason, and the words behind a text."""

import numpy as np
import pandas as pd
import pytest

import svmcli


def test_a_reason_comes_with_the_rows_value(svm):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "size": random.normal(size=80).round(3).astype(str),
            "count": random.integers(0, 50, 80).astype(str),
            "level": random.choice(["a", "b", "c"], 80),
            "day": random.choice(["2024-01-05", "2024-06-01T10:30:00", "2025-02-03"], 80),
            "clock": random.choice(["00:00", "09:30", "17:45:10"], 80),
            "y": random.normal(size=80),
        }
    )
    rows.loc[:9, "size"] = None
    rows.to_csv("t.csv", index=False)
    svm("fit t.csv --time none")
    svm("predict t.svm t.csv --reasons 5 -o out.csv")
    found = pd.read_csv("out.csv", dtype=str)
    assert list(found)[:4] == ["prediction", "reason_1", "value_1", "effect_1"]
    for place in range(1, 6):
        expected = [rows.at[row, name] for row, name in found[f"reason_{place}"].items()]
        assert found[f"value_{place}"].equals(pd.Series(expected, dtype="str"))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("labels", [("good", "bad"), ("good", "bad", "dull")])
def test_the_words_behind_a_text_are_those_that_decide(kernel, labels):
    random = np.random.default_rng(0)
    truth = random.choice(labels, 150)
    fillers = [" ".join(random.choice(list("pqrstu"), 3) + "x") for _ in truth]
    rows = pd.DataFrame(
        {"note": truth + " " + np.array(fillers), "n": random.random(150), "y": truth}
    )
    model = svmcli.fit(rows, text="note", kernel=kernel)
    found = model.predict(rows, reasons=2)
    assert found["value_1"].tolist() == rows["note"].tolist()
    assert found["words_1"].str.split(", ").str[0].tolist() == truth.tolist()
    assert found["words_2"].isna().all()
    assert model.predict(rows[7:8], reasons=2)["words_1"].item() == found["words_1"][7]


def test_a_negative_zero_is_shown_as_zero():
    model = svmcli.fit(pd.DataFrame({"x": np.arange(30.0) / 2, "y": np.arange(30) / 7}))
    assert model.predict({"x": -0.0}, reasons=1)["value_1"].tolist() == ["0"]
