"""Random tables in random dialects come back unchanged; random damage gives a clear error."""

import csv
import gzip
import io
from contextlib import suppress
from datetime import datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from svmcli.errors import SvmError
from svmcli.files.options import Hints
from svmcli.files.reading import read_chunks

WORDS = st.text('abcxyzéß €,;|"\n', max_size=8).map(lambda text: f"w{text}q")
CELLS = [
    st.floats(allow_nan=False, allow_infinity=False).filter(lambda x: repr(x)[-4:-3] != "."),
    st.integers(-(10**6), 10**6),
    WORDS,
    st.dates(datetime(1900, 1, 1).date()).map(lambda day: datetime(day.year, day.month, day.day)),
]
PIECES = st.sampled_from(
    [
        *'{}[],,,;\t|""\n\n\n\r  .-:#%$é\0\ufeff',
        "1",
        "2.5",
        "1,234",
        "a",
        "b",
        "NA",
        "inf",
        "True",
        "1/2/2024",
        "5kg",
        "1 2:3",
        "sep=",
        "9" * 25,
    ]
)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 10))
    table = {}
    for number, cells in enumerate(draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))):
        table[f"col {number}"] = draw(st.lists(st.none() | cells, min_size=rows, max_size=rows))
    return table | {"y": draw(st.lists(st.sampled_from(["u", "v"]), min_size=rows, max_size=rows))}


@st.composite
def files(draw):
    table = draw(tables())
    mark = draw(st.sampled_from(".,"))
    gap = draw(st.sampled_from(["", "NA", "?"]))

    def spell(value):
        return (
            gap
            if value is None
            else repr(value).replace(".", mark)
            if isinstance(value, float)
            else value
        )

    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows(draw(st.sampled_from([[], [["Report"]], [["Report"], []]])))
    padding = [""] * draw(st.integers(0, 2))
    for row in [table, *zip(*table.values(), strict=True)]:
        writer.writerow([*map(spell, row), *padding])
        writer.writerows(draw(st.sampled_from([[], [], [], [[]], [[""] * len(row)]])))
    data = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return table, gzip.compress(data, mtime=0) if draw(st.booleans()) else data


@settings(max_examples=100)
@given(files(), st.integers(8, 200))
def test_any_dialect_whole_and_in_chunks(read, save, values, file, size):
    right, data = file
    table = read(data, ["y"])
    assert values(table) == right
    chunks = list(read_chunks(save(data), hints=Hints(formats=table.formats), chunk_bytes=size))
    chunks = [chunk.take(chunk.frame["y"].notna()) for chunk in chunks]  # less the empty rows
    assert {name: [x for chunk in chunks for x in values(chunk)[name]] for name in right} == right
    places = [chunk.where(row) for chunk in chunks for row in range(len(chunk))]
    assert places == [table.where(row) for row in range(len(table))]


@settings(max_examples=400)
@given(
    st.sampled_from(
        [
            "",
            "a,b\n",
            "a;b;c\n1;x;2\n",
            "a b\n1 2\n",
            "1 1:2\n",
            '{"a": 1}\n{"a": ',
            "@relation r\n@attribute a real\n@data\n",
        ]
    ),
    st.lists(PIECES, max_size=25),
    st.booleans(),
)
def test_any_text_gives_a_table_or_a_clear_error(read, start, pieces, no_header):
    with suppress(SvmError):
        table = read(start + "".join(pieces), no_header=no_header)
        assert all(len(table.written(name)) == len(table) for name in table.names)
        assert not len(table) or "t.csv, " in table.where(len(table) - 1)
        again = read(start + "".join(pieces), formats=table.formats, no_header=no_header)
        assert all(len(again.written(name)) == len(again) for name in again.names)


@settings(max_examples=100)
@given(st.sampled_from([b"", b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15", b"\xff\xfe"]), st.binary())
def test_any_bytes_give_a_table_or_a_clear_error(read, start, rest):
    with suppress(SvmError):
        table = read(start + rest)
        assert len(table.rows) == len(table)
