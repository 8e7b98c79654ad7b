import os
import sys
import tempfile

import onnx
import pytest

import svmcli
from svmcli.export import FORMATS, export, to_libsvm, to_onnx


@pytest.fixture
def model(svm):
    svm("fit penguins.csv -o m.svm")
    return svmcli.load("m.svm")


def test_onnx(svm, model):
    result = svm("export m.svm --to onnx -o m.onnx")
    assert onnx.load("m.onnx") == to_onnx(model)
    assert not result.out


def test_libsvm_comes_with_its_labels(svm, model, folder):
    result = svm("export m.svm --to libsvm -o m.model")
    assert (folder / "m.model").read_text() == to_libsvm(model)
    assert "0 is Adelie" in result.err
    assert "m.model.labels.json" in result.err


def test_standard_output_gets_no_file_beside_it(svm, model, folder):
    before = set(folder.iterdir())
    assert svm("export m.svm --to libsvm -o -").out == to_libsvm(model)
    assert set(folder.iterdir()) == before


def test_a_device_gets_no_file_beside_it(model):
    assert export(model, os.devnull, "libsvm") == [os.devnull]


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_folder_in_memory_gets_the_labels(model):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        export(model, f"{folder}/m", "libsvm")
        assert sorted(os.listdir(folder)) == ["m", "m.labels.json"]


def test_help_lists_the_formats(svm):
    assert "|".join(FORMATS) in svm("export --help").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.svm --to onxx -o out", "did you mean onnx?"),
        ("m.svm -o out", "Missing option '--to'"),
        ("m.svm --to onnx -o m.svm", "overwrite an input"),
        ("penguins.csv --to onnx -o out", "penguins.csv"),
    ],
)
def test_mistakes_change_no_file(svm, model, folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in svm(f"export {line}", status=2).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_missing_extra_gives_the_install_command(svm, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install ".[onnx]"' in svm("export m.svm --to onnx -o out", status=2).err
    svm("export m.svm --to libsvm -o out")
