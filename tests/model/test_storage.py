"""Saving and loading a model, and what may be replaced when one is written."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.files.archive import load_archive, save_archive
from svmcli.model.frames import frame_state
from svmcli.model.storage import default_path


@pytest.fixture
def model(folder):
    return svmcli.fit("penguins.csv", holdout=0.2, probability=True, output="m.svm")


def unconverged(model):
    return model.with_metadata(figures=model.metadata.figures | {"converged": False})


def model_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.svm")}


def test_round_trip(model, folder):
    loaded = svmcli.load("m.svm")
    penguins = pd.read_csv("penguins.csv")
    assert loaded.predict(penguins, proba=True).equals(model.predict("penguins.csv", proba=True))
    assert loaded.evaluate().equals(model.evaluate())
    assert loaded.summary() == model.summary()
    loaded.save("again.svm")
    assert (folder / "again.svm").read_bytes() == (folder / "m.svm").read_bytes()


def test_the_saved_keys_are_the_documented_ones(model, pytestconfig):
    file_format, content = load_archive("m.svm")
    page = (pytestconfig.rootpath / "docs" / "model-format.md").read_text()
    keys = [*content, *content["members"][0], *content["metadata"], *content["postprocessor"]]
    assert file_format == 3
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_the_support_vectors_are_the_named_rows_of_the_file(model):
    loaded = svmcli.load("m.svm")
    rows = pd.read_csv("penguins.csv").iloc[loaded.metadata.support_rows]
    prepared = svmcli.workflow.prep(rows, loaded)
    assert np.array_equal(prepared.iloc[:, :-1], loaded.members[0].svm.vectors)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_model_holds_no_rows_but_the_support_vectors_that_it_needs(folder, kernel):
    values = np.random.default_rng(0).normal(size=(200, 2))
    frame = pd.DataFrame(values, columns=["a", "b"]).assign(y=values[:, 0] > 0)
    model = svmcli.fit(frame, kernel=kernel, recipe="dummy", holdout=0.2, output="m.svm")
    with zipfile.ZipFile("m.svm") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    needed = [] if kernel == "linear" else sorted(model.metadata.support_rows)
    for content in (saved, pickle.dumps(model)):
        assert [
            row for row in range(200) if all(v.tobytes() in content for v in values[row])
        ] == needed
        held = [row for row in range(200) if values[row, 1].tobytes() in content]
        assert len(set(held) - set(needed)) <= 2  # the least and the greatest may be summaries


def test_tuning_table(model, svm):
    assert "svm tune" in svm("inspect m.svm --show tuning", status=2).err
    table = pd.DataFrame({"rank": [1, 2], "gamma": ["scale", 0.1], "rmse": [0.5, np.nan]})
    model.with_metadata(tuning=frame_state(table)).save("m.svm")
    assert svm("inspect m.svm --show tuning").lines == ["rank,gamma,rmse", "1,scale,0.5", "2,0.1,"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["target", "labels"], ["a", "b"]),
        (["target", "positive"], 7),
        (["recipes", 0, "features"], ["one"]),
        (["members"], []),
        (["members", 0, "weight"], 0.5),
        (["members", 0, "scaling", "transform"], "square"),
        (["members", 0, "svm", "intercept"], np.full(3, np.nan)),
        (["metadata", "holdout", "output", "probabilities"], np.zeros((2, 3))),
        (["postprocessor", "calibration"], {"n_classes": 3}),
    ],
)
def test_parts_that_do_not_match_are_refused(model, path, value):
    content = load_archive("m.svm")[1]
    part = content
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    save_archive("m.svm", content)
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


@pytest.mark.parametrize(
    "earlier", ["tune penguins.csv --cost 1,2 --cv 2", "fit penguins.csv --cost 3"]
)
def test_the_default_name_keeps_a_different_model(svm, folder, earlier):
    svm(earlier)
    before = (folder / "penguins.svm").read_bytes()
    assert "is kept as penguins.1.svm" in svm("fit penguins.csv").err
    assert (folder / "penguins.1.svm").read_bytes() == before
    assert (folder / "penguins.svm").read_bytes() != before


@pytest.mark.parametrize(
    "lines",
    [
        ["fit penguins.csv"] * 2,
        ["tune penguins.csv --cost 1,2 --cv 2"] * 2,
        ["tune penguins.csv --cost 1,2 --cv 2", "fit diabetes.csv -o penguins.svm"],
    ],
)
def test_an_equal_refit_or_a_chosen_name_replaces_the_model(svm, folder, lines):
    for line in lines:
        svm(line)
    assert list(model_files(folder)) == ["penguins.svm"]


def test_an_unconverged_model_does_not_replace_a_converged_one(model, folder):
    converged = (folder / "m.svm").read_bytes()
    for _ in range(2):
        unconverged(model).save("m.svm")
    assert model_files(folder).keys() == {"m.svm", "m.unconverged.svm"}
    assert (folder / "m.svm").read_bytes() == converged


@pytest.mark.parametrize(
    "line", ["predict m.svm penguins.csv", "evaluate m.svm", "inspect m.svm --show recipe"]
)
def test_whoever_uses_an_unconverged_model_is_told(model, svm, line):
    assert "converge" not in svm(line).err
    unconverged(model).save("u.svm")
    assert svm(line.replace("m.svm", "u.svm")).err.count("u.svm did not converge") == 1


def test_python_shows_that_warning_without_any_logging_set_up(model, shell):
    unconverged(model).save("u.svm")
    notes = shell("python -c \"import svmcli; svmcli.load('u.svm')\"").err
    assert "u.svm did not converge" in notes
