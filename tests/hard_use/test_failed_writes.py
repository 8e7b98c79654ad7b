"""A full disk is one message and loses nothing; a closed pipe is no error."""

import os

import pytest

WRITERS = [
    "fit penguins.csv --cost 5 -o old.svm",
    "tune penguins.csv --cost 1,5 --cv 3 -o old.svm",
    "predict m.svm penguins.csv --decision -o old.csv",
    "predict m.svm penguins.csv --decision -o old.xlsx",
    "predict m.svm penguins.csv --decision -o old.parquet",
    "prep penguins.csv -o old.csv.gz",
    "split penguins.csv --train old.csv --test new.csv",
    "split penguins.csv --train old.csv --test new.csv --holdout 0.95",
    "export m.svm --to libsvm -o old.libsvm",
]


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_loses_nothing(svm, start, folder, line):
    svm("fit penguins.csv -o m.svm")
    svm("fit diabetes.csv -o old.svm")
    for suffix in ("csv", "xlsx", "parquet", "csv.gz", "libsvm"):
        (folder / f"old.{suffix}").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    process = start(f"{line} --quiet", {"RLIMIT_FSIZE": 3000})
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 2, errors
    assert errors.count("\n") == 1, errors
    assert "cannot write" in errors, errors
    assert {path: path.read_bytes() for path in before} == before
    assert not list(folder.glob(".*.part"))
    assert not (folder / "new.csv").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["predict m.svm penguins.csv -q", "inspect m.svm", "--help"])
def test_full_standard_output_is_an_error(svm, start, line):
    svm("fit penguins.csv -o m.svm")
    with open("/dev/full", "w") as full:
        process = start(line, stdout=full)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 2, errors
    assert errors.count("\n") == 1, errors
    assert "space" in errors, errors


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("predict m.svm penguins.csv -q", 0),
        ("prep penguins.csv -q", 0),
        ("plot confusion m.svm -q", 0),
        ("--help", 0),
        ("evaluate m.svm --require accuracy>1 -q", 3),
    ],
)
def test_a_closed_pipe_is_quiet_and_keeps_the_status(svm, start, line, status):
    svm("fit penguins.csv --holdout 0.2 -o m.svm")
    reader, writer = os.pipe()
    os.close(reader)
    process = start(line, stdout=writer)
    os.close(writer)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == status, errors
    assert errors.count("\n") == bool(status), errors


def test_no_standard_streams_at_all(svm, shell):
    shell("svm fit penguins.csv -o m.svm <&- >&- 2>&-")
    assert svm("inspect m.svm --format json").json["rows"] == 344


@pytest.mark.parametrize(
    "line",
    [
        "predict m.svm penguins.csv -o other.svm",
        "evaluate m.svm penguins.csv -o other.svm",
        "split penguins.csv --train other.svm --test test.csv",
        "export m.svm --to libsvm -o other.svm",
    ],
)
def test_only_a_model_replaces_a_model(svm, folder, line):
    svm("fit penguins.csv -o m.svm")
    before = (folder / "m.svm").read_bytes()
    (folder / "other.svm").write_bytes(before)
    assert "overwrite a model" in svm(line, status=2).err
    assert (folder / "other.svm").read_bytes() == before
