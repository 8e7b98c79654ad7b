import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.files.archive import read_archive, write_archive
from svmcli.workflow.fitted import snapshots
from svmcli.workflow.fitted.storage import default_path


@pytest.fixture
def model(folder):
    return svmcli.fit("penguins.csv", holdout=0.2, probability=True, output="m.svm")


def test_round_trip(model, folder):
    loaded = svmcli.load("m.svm")
    penguins = pd.read_csv("penguins.csv")
    assert loaded.predict(penguins, proba=True).equals(model.predict("penguins.csv", proba=True))
    assert loaded.evaluate().equals(model.evaluate()) and loaded.summary() == model.summary()
    loaded.save("again.svm")
    assert (folder / "again.svm").read_bytes() == (folder / "m.svm").read_bytes()


def test_stored_rows_are_the_files_rows(model):
    loaded = svmcli.load("m.svm")
    penguins = pd.read_csv("penguins.csv")
    held = loaded.sample("holdout")
    assert held.frame["species"].tolist() == penguins["species"][held.rows].tolist()
    assert np.array_equal(
        loaded.forecast(held)[0].decision, loaded.record.holdout.forecast.decision
    )
    support = svmcli.workflow.prep(penguins.iloc[loaded.record.support_rows], loaded)
    assert np.array_equal(support.iloc[:, :-1], loaded.machine.vectors)


def test_samples_are_capped(folder, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_SAMPLE_BYTES", 8800)
    assert len(svmcli.fit("diabetes.csv").sample("train")) == 100


def test_tuning_table(model, svm):
    assert "svm tune" in svm("inspect m.svm --show tuning", status=2).err
    table = pd.DataFrame({"rank": [1, 2], "gamma": ["scale", 0.1], "rmse": [0.5, np.nan]})
    model.noting(tuning=snapshots.frame_state(table)).save("m.svm")
    assert svm("inspect m.svm --show tuning").lines == ["rank,gamma,rmse", "1,scale,0.5", "2,0.1,"]


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("target", "labels", ["a", "b"]),
        ("target", "positive", 7),
        ("recipe", "features", ["one"]),
        ("machine", "intercept", np.full(3, np.nan)),
        ("record", "hashes", None),
        ("rule", "calibration", {"n_classes": 3}),
    ],
)
def test_parts_that_do_not_match_are_refused(model, part, key, value):
    content = read_archive("m.svm")
    content[part][key] = value
    write_archive("m.svm", content)
    with pytest.raises(svmcli.SvmError, match="damaged"):
        svmcli.load("m.svm")


def test_other_files_are_named_for_what_they_are(model, svm, folder):
    (folder / "cut.svm").write_bytes((folder / "m.svm").read_bytes()[:5000])
    assert "truncated" in svm("inspect cut.svm", status=2).err
    assert "not a model" in svm("predict penguins.csv m.svm", status=2).err


@pytest.mark.parametrize(
    ("data", "path"), [("a/b.csv", "b.svm"), ("b.v2.csv.gz", "b.v2.svm"), ("-", "model.svm")]
)
def test_default_path(data, path):
    assert default_path(data) == path
