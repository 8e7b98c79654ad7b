"""A model finds its training file again, and nothing that is made from it replaces that file."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.model.training_data import training_rows


@pytest.fixture
def model(folder):
    """project/models/m.svm, made from project/data/train.dat with `project` as current folder."""
    for name in ("project/data", "project/models", "elsewhere"):
        (folder / name).mkdir(parents=True)
    shutil.copy("penguins.csv", "project/data/train.dat")
    os.chdir("project")
    model = svmcli.fit("data/train.dat", target="sex", holdout=0.25, output="models/m.svm")
    os.chdir(folder)
    return model


def assert_rows_found(model):
    train = training_rows(model, "train")
    holdout = training_rows(model, "holdout")
    assert len(train) == model.summary()["rows"]
    assert not set(train.rows) & set(holdout.rows)
    assert np.allclose(model.decision_function(holdout), model.metadata.holdout.output.decision)


def test_the_rows_are_found_from_another_folder(model):
    assert_rows_found(model)
    os.chdir("elsewhere")
    assert_rows_found(svmcli.load("../project/models/m.svm"))


def test_the_rows_are_found_after_model_and_data_moved_together(model):
    os.rename("project", "renamed")
    assert_rows_found(svmcli.load("renamed/models/m.svm"))
    shutil.move("renamed/models/m.svm", "elsewhere")
    shutil.move("renamed/data/train.dat", "elsewhere")
    assert_rows_found(svmcli.load("elsewhere/m.svm"))


def test_the_rows_are_found_in_a_file_that_was_sorted_and_extended(model):
    penguins = pd.read_csv("penguins.csv")
    grown = pd.concat([penguins, penguins[:9].assign(year=2020)])
    grown[::-1].to_csv("project/data/train.dat", index=False)
    assert_rows_found(svmcli.load("project/models/m.svm"))


def test_the_file_is_read_with_the_options_of_training(folder):
    pd.read_csv("penguins.csv").to_csv("t.txt", index=False, sep="~", encoding="cp037")
    svmcli.fit("t.txt", sep="~", encoding="cp037", holdout=0.2, output="m.svm")
    assert_rows_found(svmcli.load("m.svm"))


def test_changed_or_missing_data_is_asked_for(model):
    pd.read_csv("penguins.csv")[1:].to_csv("project/data/train.dat", index=False)
    with pytest.raises(svmcli.SvmError, match=r"no longer the data.*give DATA"):
        training_rows(model, "train")
    os.remove("project/data/train.dat")
    with pytest.raises(svmcli.SvmError, match=r"train\.dat.*no longer here.*give DATA"):
        training_rows(model, "train")


def test_the_rows_of_a_data_frame_stay_in_memory_only(folder):
    model = svmcli.fit(pd.read_csv("penguins.csv"), holdout=0.2, output="m.svm")
    assert_rows_found(model)
    with pytest.raises(svmcli.SvmError, match="give DATA"):
        training_rows(svmcli.load("m.svm"), "train")


def test_a_refitted_model_was_trained_on_every_row(folder):
    model = svmcli.fit("diabetes.csv", holdout=0.2, refit_all=True)
    assert len(training_rows(model, "train")) == 442
    with pytest.raises(svmcli.SvmError, match="no held-out rows"):
        training_rows(model, "holdout")


def test_a_path_on_another_drive_is_stored_whole(model, folder, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", across_drives)
        model.save("m.svm")
    shutil.move("m.svm", "elsewhere")
    assert_rows_found(svmcli.load("elsewhere/m.svm"))


@pytest.mark.parametrize(
    "line",
    [
        "predict {model} diabetes.csv",
        "evaluate {model}",
        "inspect {model} --show recipe",
        "inspect {model} --show config",
        "prep diabetes.csv --model {model}",
        "compare {model} {model}",
        "export {model} --to libsvm",
    ],
)
def test_no_command_writes_over_the_training_data(model, svm, folder, line):
    result = svm(line.format(model="project/models/m.svm") + " -o project/data/train.dat", 2)
    assert "trained on" in result.err
    assert (folder / "project/data/train.dat").read_bytes() == (
        folder / "penguins.csv"
    ).read_bytes()


@pytest.mark.parametrize(
    ("line", "name"), [("report m.svm", "train.html"), ("plot roc m.svm", "train.svg")]
)
def test_no_picture_or_page_replaces_the_training_data(svm, folder, line, name):
    shutil.copy("penguins.csv", "train.csv")
    svm("fit train.csv --holdout 0.2 -o m.svm")
    os.symlink("train.csv", name)
    svm(f"{line} -o {name}", status=2)
    assert (folder / "train.csv").read_bytes() == (folder / "penguins.csv").read_bytes()


def test_the_training_data_is_known_when_edited_linked_or_renamed(model, svm, folder):
    predict = "predict project/models/m.svm penguins.csv -o"
    os.rename("project/data/train.dat", "renamed.csv")
    assert "trained on" in svm(f"{predict} renamed.csv", status=2).err
    (folder / "project/data/train.dat").write_text("edited\n")
    os.symlink("project/data/train.dat", "link.csv")
    assert "trained on" in svm(f"{predict} link.csv", status=2).err


def test_another_file_of_the_same_name_may_be_replaced(model, svm, folder):
    (folder / "data").mkdir()
    for _ in range(2):
        svm("predict project/models/m.svm penguins.csv -o data/train.dat")
    assert list(pd.read_csv("data/train.dat")) == ["prediction"]
