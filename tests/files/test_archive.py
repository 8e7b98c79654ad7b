import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from svmcli.errors import SvmError
from svmcli.files.archive import load_archive, save_archive

SMALL = {"name": "é", "coef": np.arange(3.0)}


def zipped(content, format=1, **arrays):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", json.dumps({"format": format, "content": content}))
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.save(member, array)
    return stream.getvalue()


def test_content_comes_back_and_the_bytes_repeat(tmp_path):
    content = {
        "plain": [1, 0.1 + 0.2, None, True, "é", np.int32(4), float("inf"), {"$": 1}],
        "arrays": [
            np.ones((2, 3), "f4", order="F"),
            np.empty((0, 3)),
            np.array(5),
            np.array([True]),
        ],
        "strings": np.array(["a", "é\0"], object),
        "sparse": csr_array(np.eye(2)),
    }
    save_archive(tmp_path / "a", content)
    back = load_archive(tmp_path / "a")[1]
    save_archive(tmp_path / "b", back)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert back["plain"] == content["plain"]
    for read, written in zip(
        [*back["arrays"], back["strings"]], [*content["arrays"], content["strings"]], strict=True
    ):
        np.testing.assert_array_equal(read, written, strict=True)
        assert read.flags.writeable
    assert back["sparse"].toarray().tolist() == [[1, 0], [0, 1]]
    assert {member.date_time[0] for member in zipfile.ZipFile(tmp_path / "a").infolist()} == {1980}


def test_damage_at_any_byte_is_an_error_or_harmless(tmp_path, save):
    save_archive(tmp_path / "m", SMALL)
    data = (tmp_path / "m").read_bytes()
    for at in range(len(data)):
        for flip in (1, 8, 255):
            try:
                back = load_archive(save(data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :]))[1]
            except SvmError:
                continue
            np.testing.assert_equal(back, SMALL)
        with pytest.raises(SvmError, match="truncated" if at else "not a model"):
            load_archive(save(data[:at]))[1]


def array(name):
    return {"$": "array", "value": name}


BAD = {
    "not a model": b"a,b\n1,2\n",
    "newer format 4.*upgrade": zipped({}, format=4),
    "damaged.*OBJECT": zipped({"x": array("a")}, a=np.array([print], object)),
    "damaged.*unexpected array": zipped({"x": [array("a"), array("a")]}, a=np.ones(2)),
    "passes the limit": zipped({"x": array("a")}, a=np.zeros(10**6)),
    "damaged.*must be < 2": zipped(
        {"x": {"$": "sparse", "shape": [1, 2], "value": [array(name) for name in "abc"]}},
        a=np.ones(1),
        b=np.array([7]),
        c=np.array([0, 1]),
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_the_error_says_which(save, message):
    with pytest.raises(SvmError, match=message):
        load_archive(save(BAD[message]))[1]


def test_the_reader_is_told_the_format(tmp_path):
    save_archive(tmp_path / "m", SMALL)
    assert load_archive(tmp_path / "m")[0] == 3
    old = min((Path(__file__).parents[1] / "fixtures").rglob("*.svm"))
    assert load_archive(old)[0] == 1
