import gzip
import json
import tempfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from sklearn.datasets import load_svmlight_file

from svmcli.errors import SvmError
from svmcli.files.reading import read_table
from svmcli.files.writing import format_of, json_text, libsvm_lines, write_table

FRAME = pd.DataFrame(
    {"=x": [0.1 + 0.2, np.nan, 1e-300], "y": pd.Categorical(["=1+1", 'é,"\n|b', None])}
)


@pytest.mark.parametrize(
    "name", ["t.csv", "t.TSV", "t.csv.gz", "t.parquet", "t.xlsx", "t.json", "t.jsonl.gz"]
)
def test_chunks_read_back_exactly(tmp_path, values, name):
    write_table([FRAME[:1], FRAME[1:]], tmp_path / name)
    assert values(read_table(tmp_path / name)) == {
        "=x": [0.3 if name == "t.xlsx" else 0.1 + 0.2, None, 1e-300],  # a sheet has 16 digits
        "y": ["=1+1", 'é,"\n|b', None],
    }


def test_a_formula_stays_text_in_a_sheet(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "{=1}", "007", "bell\a"]}), tmp_path / "t.xlsx")
    cells = load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=a", "=1+1", "{=1}", "007", "bell\\x07"]
    assert {cell.data_type for cell in cells} == {"s"}


def test_a_sheet_holds_any_character_and_type_and_needs_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    kept = ["<r>a & 'b'</r>", " a\n", "_x0041_", "😀", True, 7, datetime(2024, 1, 2, 9, 41, 7)]
    spelled = {
        "\uffff": "\\uffff",
        "\ud800": "\\ud800",
        datetime(1850, 1, 1): "1850-01-01 00:00:00",
    }
    cells = [*kept, *spelled, *range(30)]
    write_table(pd.DataFrame([cells], dtype=object), tmp_path / "t.xlsx")
    read_back = [cell.value for cell in load_workbook(tmp_path / "t.xlsx").active[2]]
    assert read_back == [*kept, *spelled.values(), *range(30)]


@pytest.mark.parametrize("cells", [[0] * 16_385, ["a" * 32_768]], ids=["wide", "long"])
def test_a_table_too_large_for_a_sheet_leaves_no_file(tmp_path, cells):
    with pytest.raises(SvmError, match="too large"):
        write_table(pd.DataFrame([cells]), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_json(capsys):
    write_table([FRAME[:0], FRAME[:1], FRAME[2:]], format="json")
    assert json.loads(capsys.readouterr().out) == [
        {"=x": 0.1 + 0.2, "y": "=1+1"},
        {"=x": 1e-300, "y": None},
    ]
    assert json_text({"a": np.array([1, np.inf]), "b": np.True_}) == '{"a": [1.0, null], "b": true}'


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("csv", "=x,y\n"),
        ("json", "[]\n"),
        ("value", ""),
        ("markdown", "| =x | y |\n| ---: | --- |\n"),
    ],
)
def test_no_rows(capsys, format, text):
    write_table(FRAME[:0], format=format)
    assert capsys.readouterr().out == text


def test_values_take_one_line_each(capsys):
    write_table(FRAME[["y"]], format="value")
    assert capsys.readouterr().out == '=1+1\né,"\\n|b\n\n'


def test_markdown_shows_text_as_typed(capsys):
    write_table(pd.DataFrame({"roc_auc": ["[red]<b>$x$|\x1b"]}), format="markdown")
    assert capsys.readouterr().out.splitlines()[::2] == [
        "| roc_auc |",
        r"| \[red\]\<b\>\$x\$\|\\x1b |",
    ]


def test_libsvm(tmp_path):
    matrix = np.array([[0.1 + 0.2, 0], [0, -2]])
    (tmp_path / "a.libsvm").write_bytes(b"".join(libsvm_lines([1, -1], matrix)))
    back, labels = load_svmlight_file(tmp_path / "a.libsvm", zero_based=False)
    assert (back.toarray().tolist(), labels.tolist()) == (matrix.tolist(), [1, -1])
    write_table(
        pd.DataFrame({"y": [1, -1], "a": matrix[:, 0], "b": matrix[:, 1]}), tmp_path / "b.libsvm.gz"
    )
    assert (
        gzip.decompress((tmp_path / "b.libsvm.gz").read_bytes())
        == (tmp_path / "a.libsvm").read_bytes()
    )
    with pytest.raises(SvmError, match="only numbers, unlike y"):
        write_table(FRAME, tmp_path / "c.libsvm")


def test_format_of():
    assert [format_of(name) for name in ("a.JSON", "a.tsv.gz", "a.txt", "-")] == [
        "json",
        "tsv",
        "csv",
        "csv",
    ]
    with pytest.raises(SvmError, match=r"cannot write a table as \.xls"):
        format_of("a.xls")
