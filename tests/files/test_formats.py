"""Excel, Parquet, ARFF, JSON and LIBSVM input."""

import io
import json
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from scipy.io.arff import loadarff

from svmcli.errors import SvmError
from svmcli.files.options import ROW_WEIGHTS, Hints
from svmcli.files.reading import read_chunks, read_table
from svmcli.runtime import host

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
        [None, 2, "1,05", None, "02"],
    ]
    content = workbook(Notes=[["about this"]], Data=rows)
    table = read(content)
    assert values(table) == {
        "x": [1.234, 2],
        "typed": [12.5, 1.05],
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


def test_merged_cells_fill_their_range_but_a_title_stays_a_title(read, values):
    book = Workbook()
    for row in [["Sites"], ["site", "x", "z"], ["north", 1, 2], [None, 3, None], ["south", 5, 6]]:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(stream := io.BytesIO())
    right = {"site": ["north", "north", "south"], "x": [1, 3, 5], "z": [2, 2, 6]}
    assert values(read(stream.getvalue())) == right


def with_saved_value(content, value):
    """Return a workbook in which each formula has this value."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % value, old.read(name)))
    return stream.getvalue()


def test_a_formula_needs_a_saved_value(read, values):
    content = workbook(Data=[["x", "twice"], [1, 2], [3, "=A3*2"]])
    for uncalculated in (content, with_saved_value(content, 0)):
        with pytest.raises(SvmError, match="sheet Data, cell B3: this formula has no saved value"):
            read(uncalculated)
    assert values(read(with_saved_value(content, 6)))["twice"] == [2, 6]


def parquet(columns, **settings):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, store_schema=False, **settings)
    return stream.getvalue()


def test_the_parquet_types_of_spark_and_impala(read, values):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0]}
    sparse = {"type": 0, "size": 2, "indices": [1], "values": [7.0]}
    columns = {
        "until": pa.array([datetime(9999, 12, 31), None], pa.timestamp("us")),
        "day": [date(2024, 1, 2), None],
        "town": ["Köln".encode(), None],
        "key": [b"\xffa", None],
        "price": [Decimal("1.250"), None],
        "reading": pa.array([-999.9, 0.5], pa.float32()),
        "flag": [True, None],
        "embedding": [[0.5, None], None],
        "place": [{"lat": 1.5, "name": "a"}, None],
        "counts": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
        "vector": [dense, sparse],
    }
    content = parquet(columns, use_deprecated_int96_timestamps=True)
    table = read(content, na=["-999.9"])
    assert values(table) == {
        "until": [datetime(9999, 12, 31), None],
        "day": [datetime(2024, 1, 2), None],
        "town": ["Köln", None],
        "key": ["\\xffa", None],
        "price": [1.25, None],
        "reading": [None, 0.5],
        "flag": ["True", None],
        "embedding_1": [0.5, None],
        "embedding_2": [None, None],
        "place.lat": [1.5, None],
        "place.name": ["a", None],
        "counts.a": [1, None],
        "vector_1": [1, 0],
        "vector_2": [2, 7],
    }


def test_a_long_identifier_with_gaps_keeps_its_digits(read):
    assert read(parquet({"id": [2**60 + 1, None]})).written("id").tolist() == [str(2**60 + 1), ""]


def test_lists_must_be_as_long_as_in_training(read, save, values):
    formats = read(parquet({"v": [[1, 2], [3, 4]]})).formats
    path = save(parquet({"v": [[5, 6], None]}))
    chunks = read_chunks(path, hints=Hints(formats=formats), chunk_bytes=8)
    assert [values(chunk)["v_2"] for chunk in chunks] == [[6], [None]]
    with pytest.raises(SvmError, match="row 2, column v: this list does not hold 2 numbers"):
        read(parquet({"v": [[5, 6], [7, 8, 9]]}), formats=formats)
    assert "v is read as text" in read(parquet({"v": [[5, 6], [7]]})).notes[0]


def test_a_named_range_index_is_in_every_chunk(save, values):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, pd.RangeIndex(10, 16, 2, name="id"))
    chunks = read_chunks(save(frame.to_parquet()), chunk_bytes=16)
    assert [values(chunk)["id"] for chunk in chunks] == [[10, 12], [14]]


WEKA = r"""@relation 'a b' % comment
@attribute 'start date' integer [1,9]
@attribute "it's, 5%"	{'no way', yes}
@attribute day date "dd.MM.yy 'at' HH:mm"
@attribute note string
@data
1.5,yes,'02.01.24 at 09:30','it\'s\n%' % checked
2	'no way'  ?	?, {3}
{0 4, 3 b}
"""


def test_arff_as_weka_reads_it(read, values):
    table = read(WEKA)
    assert values(table) == {
        ROW_WEIGHTS: [1, 3, 1],
        "start date": [1.5, 2, 4],
        "it's, 5%": ["yes", "no way", "no way"],
        "day": [datetime(2024, 1, 2, 9, 30), None, None],
        "note": ["it's\n%", None, "b"],
    }
    assert table.where(2).endswith("line 9")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,yes", "2 values for 4 attributes"),
        ("x,yes,?,?", "'x' in start date is not a number"),
        ("1,yes,2024-01-02,?", "not a date in the format dd.MM.yy"),
        ("1,yes,?,'open", "a quote is not closed"),
        ("{9 1}", "no attribute 9"),
    ],
)
def test_a_bad_arff_line_is_named(read, line, message):
    with pytest.raises(SvmError, match=f"line 10: not valid ARFF: .*{message}"):
        read(WEKA + line)


def test_arff_agrees_with_scipy(shared, values):
    path = shared / "data/wild/credit.g.arff"
    theirs = pd.DataFrame(loadarff(path)[0])
    ours = values(read_table(path))
    for name, column in theirs.items():
        decoded = [cell.decode() if isinstance(cell, bytes) else cell for cell in column]
        assert ours[name] == decoded


RECORDS = [
    {"id": 2**60 + 1, "x": 1.5, "on": True, "v": [1, 2], "who": {"town": "Köln"}},
    {"x": None, "id": 7, "on": False, "v": [3, 4]},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        f"// exported\n```json\n{json.dumps(RECORDS, indent=2)}\n```\n",
        "\n\n".join(map(json.dumps, RECORDS)),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=["array", "indented", "lines", "as jq prints"],
)
def test_json_whole_and_in_chunks(read, save, values, content):
    table = read(content)
    assert values(table.select(table.names[1:])) == {
        "x": [1.5, None],
        "on": ["true", "false"],
        "v_1": [1, 3],
        "v_2": [2, 4],
        "who.town": ["Köln", None],
    }
    assert table.written("id").tolist() == [str(2**60 + 1), "7"]
    chunks = list(read_chunks(save(content), hints=Hints(formats=table.formats), chunk_bytes=8))
    assert len(chunks) == (2 if "\n\n" in content else 1)
    for name, cells in values(table).items():
        assert [cell for chunk in chunks for cell in values(chunk)[name]] == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2,}\n', "line 2: not valid JSON"),
        ('{"a": 1}\n\n{"a": 2}\n{"a": "two"}\n', "line 4, column a: 'two' is not a number"),
        ('{"a": {"x": 1, "y": 2}}', "a single JSON object"),
        ("[[1, 2], [3, 4]]", "a row is not a JSON object"),
        ("[]", "no rows"),
        ("[{}, {}]", "no rows"),
        ('[{"a": "\\ud83d"}]', "half of a character"),
        ("[" + '{"a":' * 40 + "1" + "}" * 40 + "]", "nesting passes the limit"),
        ("[" + '{"a":' * 20_000, "nesting passes the limit"),
    ],
    ids=range(9),
)
def test_bad_json_gets_its_cause(read, content, message):
    with pytest.raises(SvmError, match=message):
        read(content)


def test_serial_numbers_put_a_precomputed_kernel_in_the_order_of_its_rows(save):
    content = "1 0:3 1:13 2:23 3:33\n0 0:1 1:11 2:12 3:13\n"
    table = read_table(save(content), hints=Hints(precomputed=True))
    assert table.sparse_names == ["3", "1"]
    assert table.sparse.toarray().tolist() == [[33, 13], [13, 11]]
    with pytest.raises(SvmError, match="line 3: the serial number 1 is repeated"):
        read_table(save(content + "0 0:1 1:11\n"), hints=Hints(precomputed=True))
    trained = Hints(formats={}, sparse=True, precomputed=True)
    assert len(read_table(save("1 0:? 1:5\n"), hints=trained)) == 1


def test_index_zero_is_refused_for_a_model_that_counts_from_one(save):
    hints = Hints(formats={}, sparse=True, counts_from_one=True)
    with pytest.raises(SvmError, match="line 2: this row has the index 0"):
        read_table(save("1 1:5\n1 0:2 1:5\n"), hints=hints)


@pytest.mark.parametrize("cell", ["XFD1048576", "ZZ100000", "C1048576"])
def test_a_far_stray_cell_is_named(read, cell):
    book = Workbook()
    for row in [["x", "y"], [1, "a"], [2, "b"]]:
        book.active.append(row)
    book.active[cell] = "note"
    book.save(stream := io.BytesIO())
    with pytest.raises(SvmError, match=f"cell {cell}: this cell lies far outside the table"):
        read(stream.getvalue())


LONG = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 1_000_000])


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        (LONG, {}),
        (pa.ListArray.from_arrays(range(0, 20_001, 10), LONG), {}),
        (LONG[:100], {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
    ids=["dictionary", "lists", "prefixes"],
)
def test_parquet_that_unpacks_past_the_memory_is_refused(read, monkeypatch, cells, settings):
    monkeypatch.setattr(host, "available_memory", lambda: 2**28)
    content = parquet(
        {"t": cells.cast("string") if settings else cells}, compression="zstd", **settings
    )
    with pytest.raises(SvmError, match="GB of memory"):
        read(content)


def test_repeated_text_in_parquet_streams_in_bounded_pieces(save):
    first = next(read_chunks(save(parquet({"t": LONG}, compression="zstd"))))
    assert 0 < len(first) <= 300


def test_a_level_that_arff_declares_is_never_missing(read, values):
    table = read("@relation r\n@attribute y {NA,Fair}\n@data\nNA\nFair\n?\n")
    assert values(table) == {"y": ["NA", "Fair", None]}
    assert values(read("y\nNA\n?\nFair\n", formats=table.formats)) == {"y": ["NA", None, "Fair"]}


def arff_date(pattern, cell):
    return f'@relation r\n@attribute t date "{pattern}"\n@data\n"{cell}"\n'


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("dd/MM/yy", "01/02/68", "1968-02-01"),
        ("dd/MM/yy", "01/02/30", "2030-02-01"),
        ("MMM dd HH:mm:ss z yyyy", "OCT 01 10:00:00 PST 2020", "2020-10-01 18:00"),
        ("yyyy-MM-dd HH:mm z", "2020-01-01 10:00 GMT+01:00", "2020-01-01 09:00"),
        ("yyyy-MM-dd'T'HH:mmXXX", "2020-01-01T10:00Z", "2020-01-01 10:00"),
    ],
)
def test_arff_dates_follow_the_patterns_of_java(read, values, pattern, cell, moment):
    table = read(arff_date(pattern, cell))
    assert values(table) == {"t": [pd.Timestamp(moment)]}
    assert values(read(arff_date(pattern, cell), formats=table.formats)) == values(table)


def test_an_earlier_model_keeps_its_century(read, values):
    table = read(arff_date("dd/MM/yy", "01/02/68"), formats={"t": {"kind": "date"}})
    assert values(table) == {"t": [datetime(2068, 2, 1)]}


def test_json_spells_truth_one_way(read, values):
    content = json.dumps([{"a": True, "b": True}, {"a": None, "b": "unsure"}])
    assert values(read(content)) == {"a": ["true", None], "b": ["true", "unsure"]}


def test_spark_vectors_in_json_and_objects_that_resemble_them(read, values):
    vectors = [{"type": 0, "size": 2, "indices": [1], "values": [7]}, {"type": 1, "values": [1, 2]}]
    content = json.dumps([{"v": vector} for vector in vectors])
    assert values(read(content)) == {"v_1": [0, 1], "v_2": [7, 2]}
    assert values(read(content, formats={"v.size": {"kind": "number"}}))["v.size"] == [2, None]
    shirt = {"type": "shirt", "size": "L", "indices": [0], "values": [2]}
    assert values(read(json.dumps([{"v": shirt}])))["v.size"] == ["L"]


@pytest.mark.parametrize("form", ["columns", "results", "table"])
def test_a_table_inside_one_json_object(read, save, values, form):
    right = {"x": [1.5, None], "y": ["a", "b"]}
    frame = pd.DataFrame(right, index=[3, 7])
    content = {
        "columns": frame.to_json(),
        "results": f'{{"count": 2, "results": {frame.to_json(orient="records")}}}\n',
        "table": frame.to_json(orient="table", index=False, indent=2),
    }[form]
    table = read(content)
    assert values(table) == right
    (chunk,) = read_chunks(save(content), hints=Hints(formats=table.formats))
    assert values(chunk) == right


def test_one_new_row_with_nested_objects_is_no_table(read, values):
    formats = {"x": {"kind": "number"}}
    assert values(read('{"x": 1, "items": [{"x": 2}, {"x": 3}]}', formats=formats))["x"] == [1]
