"""The shape of a text file: separators, encodings, headers and rows that are not data."""

import bz2
import gzip
import lzma

import pytest

from svmcli.errors import SvmError
from svmcli.files import streams
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.reading import read_chunks, read_table
from svmcli.files.selectors import is_unnamed
from svmcli.runtime import host

CLEAN = "size,town,y\n1.5,Köln,a\n2,Genève,b\n-3.25,Köln,a\n"
RIGHT = {"size": [1.5, 2, -3.25], "town": ["Köln", "Genève", "Köln"], "y": ["a", "b", "a"]}
FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "aligned": "  size  town    y\n  1.5   Köln    a\n  2\tGenève  b \n \n -3.25  Köln    a\n",
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",Köln", ', "Köln" '),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "title": "My towns\n\n" + CLEAN,
    "padded title": "My towns,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Ann\n" + CLEAN,
    "group names": "Measured,,Outcome\n" + CLEAN,
    "underlined header": CLEAN.replace("y\n", "y\n----,----,-\n"),
    "comment": "# made by hand\n" + CLEAN,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("b\n", "b\n\n,,\n  \n") + ",,\n\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator in the header": CLEAN.replace("y\n", "y,\n"),
    "trailing separator in one row": CLEAN.replace("b\n", "b,\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,").removesuffix(","),
}


@pytest.mark.parametrize("expected", [[], ["Y"]])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_equals_its_clean_form(read, values, form, expected):
    assert values(read(FORMS[form], expected)) == RIGHT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (" \n\n", "the file is empty"),
        ("a,b,c\n1,2,3,4\n5,6,7\n8,9,1\n", "line 2: this row has 4 cells, but the table has 3"),
        ("a,b,c\n1,2,3\n5,6\n8,9,1\n", "line 3: this row has 2 cells"),
        ("a,b,c\n1,2,3\n5,6\n8,9,1,2\n1,1,1\n", "line 3: this row has 2 cells"),
        ('a,b,c\n1,"x,y",3\n5,z\n8,z,1\n', "line 3: this row has 2 cells"),
        ('a,b\n"two\nlines",1\n\nx,2\ny,3\nz,oops\n', "line 7, column b: 'oops' is not a number"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quoted cell does not end"),
        ("a,b\n" + '1,"x"\n' * 200 + '2,"y" z\n', "line 202: a quoted cell does not end"),
        ('"a","b"\n1,"x"\n2,"u \\"v\\" w"\n', 'line 3: a quoted cell does not end.* as ""'),
        ('a,"b" c\n1,2\n', "line 1: a quoted cell does not end"),
        ("a,b\n1,x\na,b\n2,y\n", "line 3: the header is repeated"),
        ("a,b\nu,x\na,b\nv,y\n", "line 3: the header is repeated"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4: this is a row of totals"),
        ("a,b\n" + "1,2\n" * 6 + "6,12\n", "line 8: this row sums the others"),
        ("5.1,3.5,x\n4.9,3,y\n", "line 1: the first row looks like data.*--no-header"),
        ("?,3.5\n4.9,3\n", "--no-header"),
        ("red,yes\nblue,no\nred,no\n", "--no-header"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "the compressed file is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(20), "save it as .xlsx"),
    ],
)
def test_a_bad_file_gets_its_cause_and_place(read, content, message):
    with pytest.raises(SvmError, match=message):
        read(content)


@pytest.mark.parametrize("end", ["1,2", '"1",2'])
def test_a_long_row_is_seen_wherever_the_parser_starts_a_buffer(read, end):
    with pytest.raises(SvmError, match="line 262146: this row has 3 cells"):
        read("a,b\n" + "1,2\n" * 2**18 + f"1,2,3\n{end}\n")


def test_no_header_numbers_the_columns(read, values):
    assert values(read("Title\n1,5;x\n2,5;y\n", no_header=True)) == {
        "1": [1.5, 2.5],
        "2": ["x", "y"],
    }


def test_names_that_are_numbers(read):
    assert read("0,1,2\n.5,.2,7\n").names == ["0", "1", "2"]
    assert read("400,450,kind\n.5,.2,x\n", ["kind"]).names == ["400", "450", "kind"]


@pytest.mark.parametrize(
    "content", ['"","a","y"\n"1",5,"u"\n"2",6,"v"\n', '"a" "y"\n"1" 5 "u"\n"2" 6 "v"\n']
)
def test_row_names_of_r(read, values, content):
    assert values(read(content)) == {"Unnamed: 0": [1, 2], "a": [5, 6], "y": ["u", "v"]}


def test_one_column_keeps_its_empty_cells_and_its_spaces(read, values):
    assert values(read("x\n1\n\n2\n\n")) == {"x": [1, None, 2]}
    assert values(read("text\ngood food\nbad food\n", ["text"])) == {
        "text": ["good food", "bad food"]
    }


def test_a_row_of_missing_values_is_a_row(read, values):
    assert values(read("a,b\n1,2\nNA,NA\n,\n3,\n")) == {"a": [1, None, 3], "b": [2, None, None]}


def test_a_header_alone_gives_no_rows(read):
    table = read("a,b\n")
    assert (len(table), table.names) == (0, ["a", "b"])


def test_options_settle_what_cannot_be_inferred(read, values):
    table = read("a:b\n1:Омск\n".encode("cp1251"), sep=":", encoding="cp1251")
    assert values(table) == {"a": [1], "b": ["Омск"]}
    assert read("a b\tc\n1\t2\n", sep="tab").names == ["a b", "c"]


@pytest.mark.parametrize("text", ["€5 off", "°²", "SÃO ÉÉÉ", "£1 £2"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_short_odd_text_is_decoded(read, values, text, encoding):
    assert values(read(f"a,b\n{text},1\n".encode(encoding)))["a"] == [text]


@pytest.mark.parametrize("option", [{"sep": "ab"}, {"decimal": ";"}, {"date_order": "ymd"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(SvmError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


def test_options_that_cannot_apply(read, tmp_path):
    with pytest.raises(SvmError, match="unknown --encoding zip"):
        read(CLEAN, encoding="zip")
    with pytest.raises(SvmError, match="--sheet applies only to Excel"):
        read(CLEAN, sheet="1")
    with pytest.raises(SvmError, match="cannot read: No such file"):
        read_table(tmp_path / "absent.csv")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(streams, "MAX_COLUMNS", 2)
    with pytest.raises(SvmError, match="3 columns pass the limit of 2"):
        read(CLEAN)
    monkeypatch.setattr(host, "_SURELY_FITS_BYTES", 0)
    monkeypatch.setattr(host, "available_memory", lambda: 2**20)
    with pytest.raises(SvmError, match="GB of memory"):
        read(gzip.compress(b"1\n" * 2**21))


@pytest.mark.parametrize(
    "content",
    [
        '"a" "y"\n"70" 5 "u, ""v"" w"\n"31" 6 "x, z"\n',
        '"a","y"\n"70",5,"u, ""v"" w"\n"31",6,"x, z"\n',
        'a\ty\n70\t5\tu, "v" w\n31\t6\tx, z\n',
    ],
)
def test_row_names_in_any_order_beside_text_with_commas_and_quotes(read, values, content):
    assert values(read(content)) == {"Unnamed: 0": [70, 31], "a": [5, 6], "y": ['u, "v" w', "x, z"]}


def test_a_single_row_with_a_row_name(read, values):
    assert values(read('"a" "y"\n"7" 5 "u"\n')) == {"Unnamed: 0": [7], "a": [5], "y": ["u"]}


def test_a_decimal_comma_between_commas_is_not_taken_for_row_names(read):
    with pytest.raises(SvmError, match="line 2: this row has 3 cells"):
        read("price,y\n70,5,u\n31,25,v\n")


@pytest.mark.parametrize("header", [",Unnamed: 0", "Unnamed: 0.1,Unnamed: 0", ","])
def test_two_index_columns_of_pandas(read, header):
    table = read(f"{header},a\n0,4,1.5\n1,9,2.5\n")
    assert [is_unnamed(name) for name in table.names] == [True, True, False]


def test_an_unnamed_column_may_be_filled_late(read, values):
    table = read("a,b,,\n" + "1,x,,\n" * 200 + "2,y,late,\n3,z\n")
    assert table.names == ["a", "b", "Unnamed: 2"]
    assert values(table)["Unnamed: 2"][-3:] == [None, "late", None]
    with pytest.raises(SvmError, match="line 202: this row has 3 cells"):
        read("a,b,\n" + "1,x,\n" * 200 + "2,5,y,\n")


def test_columns_aligned_by_spaces_with_a_tab(read, values):
    content = '18.0   8   130.0\t"buick 320"\n15.0   4   ?    \t"ford, pinto"\n'
    assert values(read(content, no_header=True)) == {
        "1": [18, 15],
        "2": [8, 4],
        "3": [130, None],
        "4": ["buick 320", "ford, pinto"],
    }
    assert read("Ann Lee\t1 200\nBo Yu\t3 400\n", no_header=True).names == ["1", "2"]


@pytest.mark.parametrize("chunk_bytes", [8, 10_000])
@pytest.mark.parametrize(
    "notes",
    [['"never', "plain", "more"], ['"never', "plain", 'a 5"'], ['"never', 'a 5"'], ['"a', '"b']],
)
def test_a_stray_quote_between_tabs_is_a_character(save, values, notes, chunk_bytes):
    notes = ["first", *notes, "last"]
    path = save("tone\tnote\n" + "".join(f"moan\t{note}\n" for note in notes))
    chunks = read_chunks(path, hints=Hints(["tone"]), chunk_bytes=chunk_bytes)
    assert [note for chunk in chunks for note in values(chunk)["note"]] == notes


@pytest.mark.parametrize("later", ['moan,"cold" again', 'moan,"a, b"'])
def test_a_stray_quote_between_commas_is_refused(read, later):
    with pytest.raises(SvmError, match="line 3: a quoted cell does not end"):
        read(f'tone,note\nmoan,first\nmoan,"never\n{later}\nmoan,last\n', ["tone"])


def test_a_cell_of_two_lines_may_hold_the_separator(read, values):
    table = read('name,address\nAnn,"12 High St\nLondon, UK"\nBo,"3 Elm Rd\nLeeds, UK"\n', ["name"])
    assert values(table)["address"] == ["12 High St\nLondon, UK", "3 Elm Rd\nLeeds, UK"]


def test_unquoted_row_names_in_no_order_beside_decimal_points(read, values):
    table = read("x,y\n51,1.5,a\n7,2.5,b\n99,0.5,a\n")
    assert values(table) == {"Unnamed: 0": [51, 7, 99], "x": [1.5, 2.5, 0.5], "y": ["a", "b", "a"]}


def test_two_columns_with_one_name_are_told_apart_unless_one_is_the_target(read, values):
    table = read("a,b, a,a.1,a\n1,2,3,4,5\n", ["b"])
    assert values(table) == {"a": [1], "b": [2], "a.2": [3], "a.1": [4], "a.3": [5]}
    assert table.warnings[0].startswith("a heads 3 columns")
    assert values(read("a,b,a,a.1,a\n1,2,3,4,5\n", formats=table.formats)) == values(table)
    with pytest.raises(SvmError, match="line 1: 2 columns have the name a"):
        read("a,b,a\n1,2,3\n", ["a"])


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ("land,1990,1995,2014", {}),
        ("land,400,450,2014", {"expected": ["2014"]}),
        ("land,400,450,2", {"header_rows": 1}),
    ],
)
def test_years_and_named_numbers_are_headings(read, header, settings):
    content = f"{header}\nPeru,1.5,2.5,3.5\nChad,4.5,5.5,6.5\n"
    assert read(content, **settings).names == header.split(",")


def test_a_number_that_is_also_a_position_proves_no_header(read):
    with pytest.raises(SvmError, match=r"--no-header.*--header-rows 1"):
        read("Peru,7,2,5\nChad,4,5,6\n", ["2"])


NUMBERS = "".join(f"{n},{n}.5,{'ab'[n % 2]}\n" for n in range(60))
WORDS = "".join(f"r{n},{'uvw'[n % 3]},{'ab'[n % 2]}\n" for n in range(60))


@pytest.mark.parametrize(
    ("header", "rows", "body"),
    [
        ("p,q,y\nmm,g,\n", 2, NUMBERS),
        ("Title\n\np,q,y\n\nmm,g,\n", 3, NUMBERS),
        ('p,q,y\n"How old\nare you?",How tall?,Again?\n{id},{id},{id}\n', 3, NUMBERS),
        ("p,q,y\nc,c,d\n,,class\n", 3, NUMBERS),
        ("p,q,y\n,Response,Response\n", 2, WORDS),
    ],
    ids=["units", "blank rows", "questions", "types", "words"],
)
def test_further_header_rows_are_refused_with_the_option_that_skips_them(
    read, save, values, header, rows, body
):
    clean = read("p,q,y\n" + body)
    for formats in (None, clean.formats):
        with pytest.raises(SvmError, match=f"part of the header; add --header-rows {rows};"):
            read(header + body, formats=formats)
    assert values(read(header + body, header_rows=rows)) == values(clean)
    options = ReadOptions(header_rows=rows)
    chunks = read_chunks(save(header + body), options, Hints(formats=clean.formats), 8)
    assert [cell for chunk in chunks for cell in values(chunk)["y"]] == values(clean)["y"]


def test_an_unusual_first_row_can_be_data(read):
    assert len(read("p,q,y\nr,new,a\n" + WORDS)) == 61
    assert len(read("p,q,y\nr,new,c\n" + WORDS, header_rows=1)) == 61


def test_header_rows_count_from_the_names_even_above_fuller_rows(read):
    rows = "1,30,1,0,1,0\n2,40,0,0,1,1\n"
    table = read("id,age,Which?,,,\n,,tea,milk,rum,gin\n" + rows, header_rows=2)
    assert (len(table), table.names[:4]) == (2, ["id", "age", "Which?", "Unnamed: 3"])


def test_a_prediction_keeps_a_row_of_empty_cells_but_no_blank_line(read, save, values):
    hints = Hints(formats=read("a,b\n1,x\n").formats)
    (table,) = read_chunks(save("a,b\n1,x\n,\n\n3,y\n,\n"), hints=hints)
    assert values(table) == {"a": [1, None, 3, None], "b": ["x", None, "y", None]}
    assert table.where(2).endswith("line 5")


def test_short_cells_count_towards_the_memory(read, monkeypatch):
    monkeypatch.setattr(host, "_SURELY_FITS_BYTES", 0)
    monkeypatch.setattr(host, "available_memory", lambda: 2**20)
    assert len(read("a,b\n" + "1.0000001,2.0000001\n" * 4000)) == 4000
    with pytest.raises(SvmError, match="GB of memory"):
        read("a,b\n" + "1,2\n" * 20_000)


def test_a_prediction_without_a_header_keeps_a_first_row_of_empty_cells(read, save, values):
    hints = Hints(formats=read("1,x\n2,y\n", no_header=True).formats)
    (table,) = read_chunks(save(",\n3,y\n"), ReadOptions(no_header=True), hints)
    assert values(table)["1"] == [None, 3]


def test_a_quote_that_starts_a_line_inside_a_quoted_cell_is_kept(read, values):
    table = read(b'a\ty\n"w\n""q"\tu\n"big" nail\tv\n', ["y"])
    assert values(table)["a"] == ['w\n"q', '"big" nail']
