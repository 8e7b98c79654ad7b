"""What a column is read as, in training and then at prediction."""

import json

import numpy as np
import pandas as pd
import pytest

from svmcli.errors import SvmError
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import Hints


def column(*cells, sep=";"):
    return f"x{sep}y\n" + "".join(f'"{cell}"{sep}k\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (
            ["1.5", "12,5", "1 200", "$3,400", " ", "?", "2.25"],
            [1.5, 12.5, 1200, 3400, None, None, 2.25],
        ),
        (["1.234,5", "3.750", "0,5"], [1234.5, 3750, 0.5]),
        (["1,234.5", "3,750", "12,34,567"], [1234.5, 3750, 1234567]),
        (["1'234.5", "1\u202f000", "\u22122"], [1234.5, 1000, -2]),
        (["1.37kg", "2 kg", "N/A"], [1.37, 2, None]),
        (["12%", "0", "-1.5 %"], [12, 0, -1.5]),
        (["($5)", "-$6", "$-7", "$8"], [-5, -6, -7, 8]),
        (["950 sq ft", "1200 Sq. Ft.", "80 sqft"], [950, 1200, 80]),
        (["1 kilometer", "2.5 kilometers"], [1, 2.5]),
        (["1 day", "2 days", "3 Days"], [1, 2, 3]),
        (["18 kmpl", "21.5 kmpl", "17"], [18, 21.5, 17]),
        (["75 m2", "80m2"], [75, 80]),
        (["21.5 ° C", "19°C"], [21.5, 19]),
        (["$5/month", "$12.5/month"], [5, 12.5]),
        (["€565K", "€1.1M", "€0", "€2 bn"], [565_000, 1_100_000, 0, 2e9]),
        (["Rs. 250", "Rs. 1,200.5"], [250, 1200.5]),
        (["€ 12,-", "€ 1.250,--", "€ 3,50", "€ 4,00-"], [12, 1250, 3.5, -4]),
        (["1,50 €", "2.000,00 €"], [1.5, 2000]),
        (["1e-3", "+2", ".5", "007", "None", "-"], [0.001, 2, 0.5, 7, None, None]),
        (["1" + "0" * 30, "1"], [1e30, 1]),
        (["", "NA"], [None, None]),
    ],
)
def test_numbers_as_people_write_them(read, values, cells, numbers):
    table = read(column(*cells), ["y"])
    assert values(table)["x"] == numbers
    formats = json.loads(json.dumps(table.formats))
    assert values(read(column(*cells), formats=formats))["x"] == numbers


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "two"], "line 4, column x: 'two' is not a number.*--categorical x"),
        (["1", "2", "3a"], "line 4, column x: '3a' is not a number"),
        (["1kg", "2kg", "300g"], "'300g' is not a number in kg"),
        (["1kg", "2kg", "3 kg approx"], "'3 kg approx' is not a number in kg"),
        (
            [*["9 kmpl", "7 kmpl", "12 kmpl"] * 10, "8 km/kg"],
            "line 32, column x: '8 km/kg' is not a number in kmpl",
        ),
        (["5%", "6%", "0.07"], "'0.07' is not a number in %"),
        (["$1", "$2", "€3"], "'€3' is not a number in \\$"),
        (["1,234", "5"], "line 2, column x: '1,234' could have.*--decimal"),
        (["1", "-inf"], "line 3, column x: a number is infinite"),
        (["1", "1e999"], "infinite"),
        (["01/02/2024", "03/04/2024"], "line 2.*day or the month first.*--date-order"),
        (
            ["2024-01-02", "2024-02-30", "2024-01-03"],
            "line 3, column x: '2024-02-30' is not a date",
        ),
        (["2024-01-02", "soon", "2024-01-03"], "'soon' is not a date"),
    ],
)
def test_a_doubtful_cell_is_an_error(read, cells, message):
    with pytest.raises(SvmError, match=message):
        read(column(*cells), ["y"])


def test_a_late_oddity_is_seen(read, values):
    assert values(read("x,y\n" + "1,k\n" * 300 + '"2,5",k\n'))["x"][-1] == 2.5
    with pytest.raises(SvmError, match="line 302, column x: 'True'"):
        read("x,y\n" + "1,k\n" * 300 + "True,k\n")


def test_a_column_that_starts_empty(read, values):
    for cell, value in [("true", "true"), ("1.5", 1.5)]:
        assert values(read("x,y\n" + ",k\n" * 300 + f"{cell},k\n"))["x"][-1] == value


def test_options_and_other_columns_settle_a_lone_comma(read, values):
    assert values(read(column("1,234"), decimal=","))["x"] == [1.234]
    assert values(read(column("1,234"), decimal="."))["x"] == [1234]
    assert values(read("x;y;z\n1,234;0,5;3.750\n")) == {"x": [1.234], "y": [0.5], "z": [3750]}
    table = read(column("1,234", sep=","))
    assert values(table)["x"] == [1234]
    assert "--decimal" in table.notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["true", "FALSE"],
        ["None", "Some"],
        ["US", "NA", "DE"],
        ["+", "-"],
        ["1.2.3", "1.2.10"],
        ["300", "Up", "Jaws"],
    ],
)
def test_text_stays_as_written(read, values, cells):
    assert values(read(column(*cells), ["y"]))["x"] == cells


def test_missing_text(read, values):
    assert values(read(column("male", "NA", "?", "")))["x"] == ["male", None, None, None]
    assert values(read(column("US", "NA"), na=["NA"]))["x"] == ["US", None]
    assert values(read(column("male", "NA", "unsure"), na=["unsure"]))["x"] == ["male", "NA", None]
    table = read(column("1", "-999", "-999.0"), na=["-999"])
    assert values(table)["x"] == [1, None, None]
    assert values(read(column("-999"), formats=table.formats))["x"] == [None]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25",
        "2024/3/25",
        "25/03/2024",
        "3/25/24",
        "25.03.2024",
        "25-Mar-24",
        "March 25th, 2024",
        "Mon, 25 Mar 2024",
        "2024-03-25T02:00:00+02:00",
        "3/25/2024 12:00 AM",
    ],
)
def test_dates(read, values, cell):
    assert values(read(column(cell, "")))["x"] == [pd.Timestamp("2024-03-25"), None]


def test_date_order(read, values):
    first_of_february = pd.Timestamp("2024-02-01")
    assert values(read(column("01/02/2024"), date_order="dmy"))["x"] == [first_of_february]
    formats = read(column("01/02/2024", "13/02/2024")).formats
    assert (
        values(read(column("01/02/2024", "2024-02-01"), formats=formats))["x"]
        == [first_of_february] * 2
    )


@pytest.mark.parametrize(
    ("trained", "cell", "value"),
    [
        (["US", "NA"], "NA", "NA"),
        (["male", "NA"], "NA", None),
        (["a", "b", "01"], "01", "01"),
        (["true", "false"], "TRUE", "true"),
        (["1,5", "2.000"], "3.750", 3750),
        (["1,5"], "1,234", 1.234),
        (["1,5"], "2.5", 2.5),
        (["1kg"], "3", 3),
    ],
)
def test_a_row_alone_is_read_as_in_training(read, values, trained, cell, value):
    assert values(read(column(cell), formats=read(column(*trained), ["y"]).formats))["x"] == [value]


def test_prediction_refuses_another_type_or_unit(read):
    formats = read(column("1kg")).formats
    for cell in ("heavy", "3lb"):
        with pytest.raises(SvmError, match=f"line 2, column x: '{cell}' is not a number in kg"):
            read(column(cell), formats=formats)


def test_prediction_matches_names_forgivingly_and_leaves_other_columns_alone(read, values):
    formats = read("body_mass,sex\n1,f\n").formats
    table = read("note,SEX, Body Mass \n007,m,2\n", formats=formats)
    assert values(table) == {"note": ["007"], "sex": ["m"], "body_mass": [2]}


def test_columns_can_be_declared_text(read, values):
    assert values(read("a1,a2,b\n01,1,1\n2,x,2\n3,3,3\n", text=["a*", "absent"])) == {
        "a1": ["01", "2", "3"],
        "a2": ["1", "x", "3"],
        "b": [1, 2, 3],
    }


def test_a_frame_is_typed_like_a_file(values):
    frame = pd.DataFrame(
        {
            " n ": pd.array([1, None], "Int64"),
            0: ["$1,200", None],
            "flag": [True, False],
            "code": pd.Categorical([1, 2]),
            "mixed": [1, "2.5"],
            "day": pd.to_datetime(["2024-01-01 01:00+01:00", None]),
        },
        index=[7, 7],
    )
    assert values(frame_table(frame)) == {
        "n": [1, None],
        "0": [1200, None],
        "flag": ["True", "False"],
        "code": ["1", "2"],
        "mixed": [1, 2.5],
        "day": [pd.Timestamp("2024-01-01"), None],
    }
    hints = Hints(formats={"code": {"kind": "text"}})
    assert values(frame_table(pd.DataFrame({"Code": [1.0]}), hints=hints)) == {"code": ["1"]}
    with pytest.raises(SvmError, match="row 2, column x: a number is infinite"):
        frame_table(pd.DataFrame({"x": [1, np.inf]}))


@pytest.mark.parametrize(
    "cells",
    [
        ["12 Main St", "40 Oak Ave", "7 Elm Road"],
        ["12A", "14B", "3C", "7F", "9K"],
        ["1st", "2nd", "3rd", "4th", "5th", "6th", "7th"],
        ["1 Low", "2 Medium", "3 Very High"],
    ],
)
def test_codes_that_start_with_a_number_are_text(read, values, cells):
    assert values(read(column(*cells), ["y"]))["x"] == cells


def test_names_that_start_with_a_number_are_a_header(read, values):
    table = read("2023 Sales,2024 Net Sales,kind\n1,2,a\n3,4,b\n")
    assert values(table) == {"2023 Sales": [1, 3], "2024 Net Sales": [2, 4], "kind": ["a", "b"]}


def test_durations_are_numbers_and_periods_are_dates(values):
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta(["90s", None]),
            "month": pd.PeriodIndex(["2024-03", None], freq="M"),
        }
    )
    typed = {"wait": [90, None], "month": [pd.Timestamp("2024-03-01"), None]}
    assert values(frame_table(frame)) == typed
    as_trained = Hints(formats={"month": {"kind": "text"}})
    assert values(frame_table(frame, hints=as_trained))["month"] == ["2024-03", None]


def test_a_usual_marker_that_na_makes_a_category_is_named(read):
    (note,) = read(column("a", "NA", "b"), ["y"], na=["-999"]).notes
    assert "x has the category NA" in note
    assert not read(column("a", "NA", "b"), ["y"], na=["-999", "NA"]).notes


NUMBERS = [str(41000 + 7 * n) for n in range(90)]


@pytest.mark.parametrize(
    "cells",
    [
        NUMBERS + [f"A/5 {n}" for n in range(20)],
        ["1Fam"] * 95 + ["2fmCon", "Duplex", "Twnhs"],
        ["1Story", "2Story"] * 40 + ["1.5Fin", "SLvl"],
        ["0", "1", "2", "3+"] * 10,
        ["06:00", "14:00", "22:00"] * 10,
        [f"{minutes}:15" for minutes in range(5, 30)],
    ],
    ids=["tickets", "buildings", "storeys", "counts", "shifts", "laps"],
)
def test_codes_among_numbers_make_a_column_text(read, values, cells):
    assert values(read(column(*cells), ["y"]))["x"] == cells


@pytest.mark.parametrize("slips", [["12x", "l3", "smudged"], ["unknown"] * 4, ["12-5"]])
def test_a_few_slips_among_numbers_are_an_error(read, slips):
    with pytest.raises(SvmError, match=f"line 92, column x: '{slips[0]}' is not a number"):
        read(column(*NUMBERS, *slips), ["y"])


def test_limits_ranges_and_words_leave_the_numbers_and_are_told_apart(read, values):
    others = ["<0.5", "> 9", "1,200 - 1,400", "3+", "ND", "ND", "6 acres", ""]
    table = read(column(*NUMBERS, *others, sep=","), ["y"])
    assert table.names == ["x (form)", "x", "y"]
    assert values(table)["x"] == [*map(int, NUMBERS), 0.5, 9, 1300, 3, None, None, None, None]
    forms = ["number", "<#", "> #", "# - #", "#+", "ND", "ND", "# acres", None]
    assert values(table)["x (form)"][89:] == forms
    assert table.warnings[0].startswith("x has other cells among its numbers (7,")
    assert set(table.warnings) <= set(table.notes)
    formats = json.loads(json.dumps(table.formats))
    for cell, value, form in [("7", 7, "number"), ("<2", 2, "<#"), ("trace", None, "trace")]:
        for new in (
            read(column(cell), formats=formats),
            frame_table(pd.DataFrame({"x": [cell]}), hints=Hints(formats=formats)),
        ):
            assert (values(new)["x"], values(new)["x (form)"]) == ([value], [form])


@pytest.mark.parametrize("others", [["<0.5"], ["<0.5"] * 300, [f"{n} - 99" for n in range(40)]])
def test_a_column_of_measurements_stays_a_number_with_any_share_of_limits(read, values, others):
    assert values(read(column(*NUMBERS, *others), ["y"]))["x"][:90] == list(map(int, NUMBERS))


def test_a_limit_at_prediction_needs_one_in_training(read):
    with pytest.raises(SvmError, match="'<2' is not a number"):
        read(column("<2"), formats=read(column(*NUMBERS)).formats)


def test_dots_are_gaps_among_numbers(read, values):
    assert values(read(column("..", "1.5", "...", "2")))["x"] == [None, 1.5, None, 2]


BOXES = ["1", "2", "1,3", "2,4", "3", "1,2", "3,4", "2,3"]


@pytest.mark.parametrize("blanks", [0, 150])
def test_ticked_boxes_are_no_decimals_where_decimals_are_points(read, values, blanks):
    cells = ["1"] * blanks + BOXES
    table = read("x,score\n" + "".join(f'"{cell}",0.5\n' for cell in cells))
    assert values(table)["x"] == cells
    assert table.warnings == ["x is read as categories, as 1,2 looks like a list"]
    assert values(frame_table(pd.DataFrame({"x": cells, "score": 0.5})))["x"] == cells


def test_a_decimal_comma_needs_evidence_where_decimals_are_points(read, values):
    assert values(read(column(*BOXES)))["x"][2] == 1.3
    assert values(read(column(*BOXES, "1,2,4")))["x"][2] == "1,3"
    assert values(read('x,z\n"0,5",1.5\n"1,3",2.5\n"2,0",3.5\n'))["x"] == [0.5, 1.3, 2]
    with pytest.raises(SvmError, match="line 3, column x: '1,3' is not a number with a decimal"):
        read('x,z\n2,1.5\n"1,3",2.5\n')


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2021/04/01 1:30:00 PM GMT+1", "12:30"),
        ("2021-04-01 13:30:00 UTC+05:30", "08:00"),
        ("2021-04-01 13:30:00 EDT", "17:30"),
        ("Thu Apr 01 13:30:00 CEST 2021", "11:30"),
        ("Thu Apr 1 13:30:00 -0100 2021", "14:30"),
        ("2021-04-01 13:30 IST", "13:30"),
        ("2021-04-01 13:30 Europe/Paris", "13:30"),
    ],
)
def test_a_time_with_the_name_of_a_zone(read, values, cell, time):
    assert values(read(column(cell)))["x"] == [pd.Timestamp(f"2021-04-01 {time}")]


def test_dots_make_a_time_unless_most_cells_are_dates(read, values):
    times = [f"{hour:02}.{minute}.00" for hour in range(24) for minute in ("00", "10", "20")]
    right = pd.to_datetime([f"1970-01-01 {time.replace('.', ':')}" for time in times])
    assert values(read(column(*times)))["x"] == right.tolist()
    assert values(read(column("18.10.04")))["x"] == [pd.Timestamp("2004-10-18")]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["950", "1.2k", "1.1M", "2B"], [950, 1200, 1_100_000, 2e9]),
        (["1.2k", "3k"], [1200, 3000]),
        (["12K", "3.5M"], [12_000, 3_500_000]),
        (["300K", "310K"], [300, 310]),
        (["5m", "7m", "3"], [5, 7, 3]),
    ],
)
def test_a_suffix_multiplies_unless_it_is_the_unit(read, values, cells, numbers):
    table = read(column(*cells), ["y"])
    assert values(table)["x"] == numbers
    assert values(read(column(cells[1]), formats=table.formats))["x"] == [numbers[1]]


def test_a_rare_letter_case_is_the_usual_spelling(read, values):
    table = read(column(*["yes", "No"] * 10, "YES", "no.", "Na", "Na"), ["y"])
    assert table.labels("x").value_counts().to_dict() == {"yes": 11, "No": 11, "Na": 2}
    assert "YES as yes" in table.warnings[0]
    new = read(column("Yes", "NO", "NA", "maybe"), formats=table.formats)
    assert values(new)["x"] == ["yes", "No", None, "maybe"]


def test_letter_case_is_kept_where_it_tells_levels_apart(read, values):
    genotypes = ["AA"] * 49 + ["Aa"] * 42 + ["aa"] * 9
    assert values(read(column(*genotypes), ["y"]))["x"] == genotypes
    molecules = ["c1ccccc1"] * 20 + ["C1CCCCC1"]
    assert values(read(column(*molecules), ["y"], text=["x"]))["x"] == molecules


def test_clock_times_are_times_on_the_first_day_of_1970(read):
    cells = ["09:41", "9:41:07 PM", "12:00 am", "7 p.m.", "24:00", "NA"]
    table = read(column(*cells), ["y"])
    seconds = (table.frame["x"] - pd.Timestamp(0)).dt.total_seconds()
    np.testing.assert_array_equal(seconds, [34860, 78067, 0, 68400, 0, np.nan])
    assert read(column(*cells), formats=table.formats).frame["x"].equals(table.frame["x"])
    as_categories = read(column(*cells), formats={"x": {"kind": "text"}})
    assert as_categories.frame["x"].tolist() == cells
    with pytest.raises(SvmError, match="line 2, column x: '25:00' is not a time of day"):
        read(column("25:00"), formats=table.formats)


@pytest.mark.parametrize(
    "cells",
    [
        [f"C{number}" if number % 50 == 0 else number for number in range(5000, 7000)],
        [*range(1, 23), "X", "Y"] * 12,
        [0, 1, 2] * 300 + ["3+"] * 25,
    ],
)
def test_many_codes_among_numbers_are_text(read, cells):
    assert read(column(*cells)).frame["x"].tolist() == list(map(str, cells))


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"Yes": 70, "YES": 3, "yes": 1}, ["Yes"]),
        ({"C": 50, "c": 12}, ["C", "c"]),
        ({"a": 60, "A": 40}, ["A", "a"]),
        ({"AA": 90, "Aa": 9, "aa": 1}, ["AA", "Aa", "aa"]),
    ],
)
def test_only_a_much_rarer_case_is_a_slip_and_never_in_a_genotype(read, counts, levels):
    cells = np.repeat(list(counts), list(counts.values()))
    assert read(column(*cells)).frame["x"].array.categories.tolist() == levels


def test_bytes_are_text_unless_an_old_model_learned_their_literals(values):
    frame = pd.DataFrame({"x": [b"north", None]})
    assert values(frame_table(frame)) == {"x": ["north", None]}
    hints = Hints(formats={"x": {"kind": "text", "bytes_literals": True}})
    assert values(frame_table(frame, hints=hints)) == {"x": ["b'north'", None]}


def test_an_empty_list_among_embeddings_is_missing(values):
    frame = pd.DataFrame({"v": [[], [1.5, 2], [3, 4]]})
    assert values(frame_table(frame)) == {"v_1": [None, 1.5, 3], "v_2": [None, 2, 4]}
