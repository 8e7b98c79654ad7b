"""Excel, Parquet, ARFF and LIBSVM input."""

import io
from datetime import datetime

import pandas as pd
import pytest
from openpyxl import Workbook

from svmcli.errors import SvmError
from svmcli.files.options import Hints
from svmcli.files.reading import read_chunks

ARFF = """% a comment
@RELATION\tr
@attribute 'the size' numeric
@attribute day date "yyyy-MM-dd"
@attribute y {0,1}
@data
1.5,2024-01-31,1
?,?,0
"""
LIBSVM = "# a comment\n-1\n+1 1:0.5 3:2 # more\n\n-1 2:1e-3\n"


def workbook(**sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def test_excel(read, values):
    rows = [
        ["Title"],
        [],
        [None, "x", "typed", "day", "y"],
        [None, 1.234, "12,5", datetime(2024, 1, 2), "01"],
        [None, 2, "1,5", None, "02"],
    ]
    content = workbook(Notes=[["about this"]], Data=rows)
    table = read(content)
    assert values(table) == {
        "x": [1.234, 2],
        "typed": [12.5, 1.5],
        "day": [datetime(2024, 1, 2), None],
        "y": [1, 2],
    }
    assert table.labels("y").tolist() == ["01", "02"]
    assert table.where(1).endswith("sheet Data, line 5")
    assert "--sheet chooses another: Notes" in table.notes[0]
    assert read(content, sheet="notes").names == read(content, sheet="2").names == ["about this"]
    with pytest.raises(SvmError, match="no sheet Dta; did you mean Data"):
        read(content, sheet="Dta")
    with pytest.raises(SvmError, match="no readable Excel workbook"):
        read(content[:-30])


def test_parquet(read, save, values):
    content = (
        pd.DataFrame({"id": ["a", "b"], "x": [1, 2], "y": ["u", None]}).set_index("id").to_parquet()
    )
    table = read(content)
    assert values(table) == {"id": ["a", "b"], "x": [1, 2], "y": ["u", None]}
    chunks = read_chunks(save(content), hints=Hints(formats=table.formats), chunk_bytes=8)
    assert [(values(chunk)["id"], chunk.rows.tolist()) for chunk in chunks] == [
        (["a"], [0]),
        (["b"], [1]),
    ]
    with pytest.raises(SvmError, match="Parquet file is damaged"):
        read(content[:-9])
    content = pd.DataFrame({"y": ["word"]}).to_parquet(compression=None)
    with pytest.raises(SvmError, match="Parquet file is damaged"):
        read(content.replace(b"word", b"w\xffrd"))


def test_arff(read, values):
    assert values(read(ARFF)) == {
        "the size": [1.5, None],
        "day": [datetime(2024, 1, 31), None],
        "y": ["1", "0"],
    }
    with pytest.raises(SvmError, match="line 9: not valid ARFF: '7' in y is not one of 0, 1"):
        read(ARFF + "1,?,7\n")


def test_libsvm_stays_sparse(read):
    table = read(LIBSVM)
    assert table.names == ["label", "1", "2", "3"]
    assert table.sparse.toarray().tolist() == [[0, 0, 0], [0.5, 0, 2], [0, 0.001, 0]]
    assert table.labels("label").tolist() == ["-1", "+1", "-1"]
    part = table.take([2, 1]).select(["3", "label"])
    assert part.sparse.toarray().tolist() == [[0], [2]]
    assert part.written("3").tolist() == ["0", "2"]
    assert part.where(0).endswith("line 5")


def test_libsvm_has_the_columns_that_a_model_expects(read):
    assert read("1 1:1\n", ["0", "3"]).sparse_names == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    "line", ["1 3:1 2:1", "1 2:x", "1 2", "a 1:1", "1 1:inf", "1 99999999999999:1"]
)
def test_a_bad_libsvm_line_is_named(read, line):
    with pytest.raises(SvmError, match="line 6: not valid LIBSVM data"):
        read(LIBSVM + line + "\n1 1:1\n")
