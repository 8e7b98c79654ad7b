import pickle

import pandas as pd
import pytest

from svmcli.files.table import Table

TEXT = (
    "Title\nid,cost,kind,y\n007,$1.50,a,+1\n\n12345678901234567891,NA,NA,-1\n"
    "9,$2,b,1.0\n10,$3,b,+1\n11,$4,b,\n"
)


def test_cells_keep_their_spelling_and_their_line(read):
    table = pickle.loads(pickle.dumps(read(TEXT).take([1, 0])))
    assert {name: table.written(name).tolist() for name in table.names} == {
        "id": ["12345678901234567891", "007"],
        "cost": ["NA", "$1.50"],
        "kind": ["NA", "a"],
        "y": ["-1", "+1"],
    }
    assert table.where(0, "cost").endswith("t.csv, line 5, column cost")
    assert table.rows.tolist() == [1, 0]


@pytest.mark.parametrize("expected", [[], ["id"]])
def test_labels_are_as_written(read, expected):
    labels = read(TEXT, expected).labels("y")
    assert labels.tolist()[:4] == ["+1", "-1", "+1", "+1"]
    assert pd.isna(labels[4])
    assert read("x,y\n1,01\n2,02\n", expected).labels("y").tolist() == ["01", "02"]


def test_take_and_select(read):
    table = read(TEXT)
    part = table.take(table.frame["kind"] == "b").take(slice(1, None)).select(["kind", "id"])
    assert (part.names, part.kinds, list(part.formats)) == (
        ["kind", "id"],
        ["text", "number"],
        ["kind", "id"],
    )
    assert part.frame.index.tolist() == [0, 1]
    assert part.written("id").tolist() == ["10", "11"]
    assert part.labels("kind").categories.tolist() == ["b"]
    assert len(table.select([])) == 5


def test_a_table_without_an_origin():
    table = Table(pd.DataFrame({"x": [1.0, 2.5, None]}))
    assert table.written("x").tolist() == ["1", "2.5", ""]
    assert table.take([2]).where(0) == "the data, row 3"
