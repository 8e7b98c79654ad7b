"""No option that writes a file may lose one."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

SEARCH = "tune penguins.csv --cost 1,2 --cv 2 -o best.svm"
WRITERS = [
    "predict m.svm penguins.csv -o {}",
    "prep penguins.csv -o {}",
    "inspect m.svm --format json -o {}",
    "split penguins.csv --train {} --test test.csv",
    "fit penguins.csv -o {}",
    "fit penguins.csv -o other.svm --cv 2 --predictions {}",
    SEARCH + " --results {}",
    SEARCH + " --save-config {}",
    "export m.svm --to libsvm -o {}",
    "export m.svm --to onnx -o {}",
]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_of_another_kind_is_not_replaced(svm, writer):
    svm("fit penguins.csv -o m.svm")
    with closing(sqlite3.connect("crm.db")) as database:
        database.execute("create table customers(id)")
    Path("mine.yaml").write_text("{cost: 3}")
    Path("settings").write_text("# Mine\n\ncost: 3\n")
    Path("train.py").write_text("import svmcli\n")
    Path("backup.gz").write_bytes(gzip.compress(Path("crm.db").read_bytes()))
    for name in ("crm.db", "mine.yaml", "settings", "train.py", "backup.gz"):
        before = Path(name).read_bytes()
        assert f"{name}: writing here would overwrite" in svm(writer.format(name), status=2).err
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        *(f"predict m.svm penguins.csv -o p{end}" for end in ("", ".csv.gz", ".xlsx", ".parquet")),
        "export m.svm --to onnx -o graph.bin",
        "export m.svm --to libsvm -o m.model",
        "inspect m.svm --show config -o saved.yaml",
    ],
)
def test_a_command_replaces_its_own_output(svm, command):
    svm("fit penguins.csv -o m.svm")
    svm(command)
    svm("fit penguins.csv -o m.svm --target island")
    output = Path(command.split()[-1])
    before = output.read_bytes()
    svm(command)
    assert output.read_bytes() != before


def test_the_results_of_a_search_keep_another_models_training_file(svm):
    before = Path("diabetes.csv").read_bytes()
    svm("fit diabetes.csv")
    assert "kept as diabetes.1.csv" in svm(f"{SEARCH} --results diabetes.csv").err
    assert Path("diabetes.1.csv").read_bytes() == before
