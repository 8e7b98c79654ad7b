"""Files as they were found in public repositories."""

import json

import pytest

from svmcli.dataset.identifiers import identifiers
from svmcli.errors import SvmError
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.reading import read_table

DAMAGED = "Algerian_forest_fires.csv"


def column_name(name):
    return str(name).strip() or "Unnamed: 0"


@pytest.mark.parametrize("with_target", [True, False])
@pytest.mark.parametrize("number", range(17))
def test_each_file_matches_its_description(shared, number, with_target):
    about = json.loads((shared / "data/wild/index.json").read_text("utf-8"))["files"][number]
    path = shared / "data/wild" / about["file"]
    target = column_name(about["target"])
    options = ReadOptions(no_header=not about["has_header"] and about["format"] == "delimited")
    hints = Hints(expected=[target] if with_target else [])
    if about["file"] == DAMAGED:
        with pytest.raises(SvmError, match="line 127: the header is repeated"):
            read_table(path, options, hints)
        return
    table = read_table(path, options, hints)
    assert len(table) == about["rows"]
    assert table.names == [column_name(name) for name in about["column_names"]]
    numeric = {
        name for name, kind in zip(table.names, table.kinds, strict=True) if kind == "number"
    }
    assert numeric == {column_name(name) for name in about["numeric_columns"]}
    gaps = {name: count for name, count in table.frame.isna().sum().items() if count}
    assert gaps == about["missing_cells"]
    if about["classes"]:
        assert table.labels(target).value_counts().to_dict() == about["classes"]
    if about["has_header"]:
        found = identifiers(table, [name for name in table.names if name != target])
        assert set(found) == set(map(column_name, about["id_columns"])) - {"rank"}  # not in order
    again = read_table(path, options, Hints(formats=table.formats))
    assert again.frame.equals(table.frame)


@pytest.mark.parametrize(
    "name", ["diagnosis.data", "ecoli.data", "breast-cancer-wisconsin.data", "horse-colic.data"]
)
def test_a_first_data_row_is_no_header(shared, name):
    with pytest.raises(SvmError, match="--no-header"):
        read_table(shared / "data/wild" / name, hints=Hints(expected=["2"]))
