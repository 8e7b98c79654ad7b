import pytest

from svmcli.errors import SvmError
from svmcli.files.selectors import find_column, is_unnamed, select_columns

NAMES = ["id", "Bill Length", "bill_depth", "a:b", "mass, g", "[red]<b>$x$", "-1", "day"]
KINDS = ["text", "number", "number", "number", "number", "text", "number", "date"]


@pytest.mark.parametrize(
    ("patterns", "positions"),
    [
        ("day,id", [0, 7]),
        (["bill_length"], [1]),
        ("bill*", [2]),
        ("BILL*", [1, 2]),
        ("id:bill_depth", [0, 1, 2]),
        ("bill_depth:a:b", [2, 3]),
        (":Bill Length", [0, 1]),
        ("id,mass, g,a:b", [0, 3, 4]),
        ("[red]<b>$x$,-1", [5, 6]),
        ("numeric,-bill*,!a:b", [1, 4, 6]),
        ("categorical,date", [0, 5, 7]),
        ("-id:-1", [7]),
        ([], []),
    ],
)
def test_patterns(patterns, positions):
    assert select_columns(patterns, NAMES, KINDS) == [NAMES[at] for at in positions]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("dya", "--ignore: no column is named dya; did you mean day"),
        ("z*", "no column matches z"),
        ("id:end", "named end"),
    ],
)
def test_what_matches_nothing(pattern, message):
    with pytest.raises(SvmError, match=message):
        select_columns(pattern, NAMES, KINDS, "--ignore")
    assert select_columns(pattern, NAMES, strict=False) == []


def test_an_exact_name_wins_and_a_doubtful_one_is_refused():
    assert find_column("Ab", ["ab", "Ab"]) == "Ab"
    with pytest.raises(SvmError, match="AB could be ab, Ab"):
        find_column("AB", ["ab", "Ab"])


def test_unnamed():
    assert [is_unnamed(name) for name in ("Unnamed: 0", "name")] == [True, False]
