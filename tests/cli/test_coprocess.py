"""`svm predict MODEL -` gives the same answers however its input arrives, and outlives bad rows."""

import io
import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.files import reading
from svmcli.files.streams import ByteChunk


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    frame["c"] = rng.choice(["né", "q"], 80)
    frame["d"] = pd.date_range("2024-01-01", periods=80)
    frame = frame.assign(id=range(80), y=frame["a"] + frame["b"])
    return svmcli.fit(frame, id="id", time="none", output=tmp_path_factory.mktemp("m") / "m.svm")


def csv_line(number):
    return f"{number},{number / 7},0.5,q,2024-01-02\n".encode()


def json_line(number):
    row = {"id": number, "a": number / 7, "b": 0.5, "c": "q", "d": "2024-01-02"}
    return json.dumps(row).encode() + b"\n"


HEADER = b"id,a,b,c,d\n"
BAD_CSV = {
    b"x,oops,1,q,2024-01-02\n": "'oops' is not a number",
    b"x,inf,1,q,2024-01-02\n": "infinite",
    b"x,1,1,q,01/02/2024\n": "day or the month first",
    b"x,1,1,q,2024-02-30\n": "not a date",
    b"x,1\n": "2 cells",
    b"x,1,1,q,2024-01-02,9\n": "6 cells",
    b'x,"1\n2",1\n': "3 cells",
    b'x,"1"2,1,q,2024-01-02\n': "quote",
    b"x,1,1,\0,2024-01-02\n": "not text",
    HEADER: "header is repeated",
}
BAD_JSON = {
    b'{"a": "oops"}\n': "'oops' is not a number",
    b'{"a": true}\n': "'true' is not a number",
    b'{"a": [1, 2]}\n': "is not a number",
    b'{"a": 1e999}\n': "infinite",
    b'{"a": 1, "b":}\n': "not valid JSON",
    b'{"c": "\\ud800"}\n': "half of a character",
}
LATER_BAD_JSON = {b'{"a":\n': "not valid JSON", b"7\n": "not a JSON object"}


def answers(svm, monkeypatch, model, data, options="", status=0):
    """Deliver the data at once, by lines and in odd pieces, and return the one result."""
    ends = [at + 1 for at, byte in enumerate(data) if byte == ord("\n")]
    results = []
    for cuts in ([], ends[:8], range(7, len(data), 601)):
        spans = pairwise([0, *cuts, len(data)])
        chunks = [ByteChunk(data[start:stop], stop == len(data)) for start, stop in spans]
        monkeypatch.setattr(reading, "byte_chunks", lambda *_, own=chunks: iter(own))
        results.append(svm(f"predict {model.path} - {options}", status))
    assert [result.out for result in results] == [results[0].out] * 3
    return results[0]


@pytest.mark.parametrize(
    ("bad", "message", "place"),
    [(*case, place) for case in (BAD_CSV | BAD_JSON).items() for place in (0, 3)]
    + [(*case, 3) for case in LATER_BAD_JSON.items()],
)
def test_a_bad_row_costs_only_its_own_answer(svm, monkeypatch, model, bad, message, place):
    header, line = (HEADER, csv_line) if bad in BAD_CSV else (b"", json_line)
    good = [line(number) for number in range(70)]
    expected = model.predict([json.loads(json_line(number)) for number in range(70)])
    expected = expected.astype({"id": "str"})
    data = b"".join([header, *good[:place], bad, *good[place:]])
    where = f"line {place + 1 + bool(header)}"

    going_on = answers(svm, monkeypatch, model, data, "--on-error continue")
    table = pd.read_csv(io.StringIO(going_on.out), dtype={"id": "str"})
    assert table["error"].dropna().index.tolist() == [place]
    assert message in table["error"][place]
    assert where in table["error"][place]
    assert np.isnan(table["prediction"][place])
    pd.testing.assert_frame_equal(
        table.drop(place)[list(expected)].reset_index(drop=True), expected
    )

    stopped = answers(svm, monkeypatch, model, data, "--format value", status=2)
    assert list(map(float, stopped.lines)) == expected["prediction"][:place].tolist()
    assert table["error"][place].split(";")[0] in " ".join(stopped.err.split())


def test_no_row_changes_how_a_later_one_is_read(svm, monkeypatch, model):
    rows = ['"1,234",,né,13/01/2024', '"1,5",2,né,01/14/2024', "3k,1,q,", "5M,1,q,"]
    data = "\n".join(["a,b,c,d", *rows, ""]).encode() + b"1,1,n\xe9,\n"
    table = answers(svm, monkeypatch, model, data, "--on-error continue").table
    assert table["error"].notna().tolist() == [False, False, True, True, True]
    row = {"a": 1.5, "b": 2, "c": "né", "d": "2024-01-14"}
    assert table["prediction"][1] == model.predict(row)["prediction"].item()


def test_json_rows_may_omit_keys_but_some_row_must_have_each(svm, monkeypatch, model):
    data = b'{"a": 1.5}\n' + json_line(1)
    result = answers(svm, monkeypatch, model, data)
    alone = model.predict({"a": 1.5, "b": None, "c": None, "d": None})
    assert result.table["prediction"][0] == alone["prediction"].item()
    assert "lacks b, c, d" in result.err
    assert "no row has: b, c, d" in answers(svm, monkeypatch, model, data[:11], status=2).err


def test_a_bad_libsvm_row(svm, folder, monkeypatch):
    (folder / "a.libsvm").write_text(
        "".join(f"{i % 2} 1:{i % 2 + i / 99} 3:1\n" for i in range(20))
    )
    model = svmcli.fit("a.libsvm", output="a.svm")
    data = b"0 1:0\n0 1:x\n0 1:1 3:1\n"
    table = answers(svm, monkeypatch, model, data, "--on-error continue").table
    assert table["prediction"].tolist() == pytest.approx([0, np.nan, 1], nan_ok=True)
    assert "line 2: not valid LIBSVM" in table["error"][1]


def test_in_python_and_with_lists():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = svmcli.fit(pd.DataFrame({"v": list(X), "y": (X[:, 0] > 0) * 7}))
    rows = [{"v": [1, 0, 0]}, {"v": [1, 0]}, {"v": "text"}, {"v": [-1, 0, 0]}]
    table = model.predict(rows, on_error="continue", reasons=1, familiar=True)
    assert table["prediction"].tolist() == [7, pd.NA, pd.NA, 0]
    assert table["reason_1"].notna().tolist() == [True, False, False, True]
    assert "row 2, column v: this list does not hold 3 numbers" in table["error"][1]
    assert model.predict(rows[0])["prediction"].tolist() == [7]
    assert model.predict({"v": [[1, 0, 0], [-1, 0, 0]]})["prediction"].tolist() == [7, 0]
    with pytest.raises(svmcli.SvmError, match="row 2"):
        model.predict(rows)
    with pytest.raises(svmcli.SvmError, match="does not hold 3 numbers"):
        model.predict(rows[2])


@pytest.mark.parametrize(("header", "line"), [(HEADER, csv_line), (b"", json_line)])
def test_each_row_is_answered_before_the_next_is_sent(model, header, line):
    bad = b'x,"1"2\n' if header else b'{"a":\n'
    options = ["-", "--on-error", "continue", "--format", "jsonl"]
    command = [sys.executable, "-m", "svmcli", "predict", model.path, *options]
    found = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        for request in (header + line(1), bad, line(2)):
            run.stdin.write(request)
            found.append(json.loads(run.stdout.readline()))
    assert [(row["id"] or None, row["error"] is None) for row in found] == [
        ("1", True),
        (None, False),
        ("2", True),
    ]
    assert run.returncode == 0
