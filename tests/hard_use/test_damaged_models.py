"""A damaged model gives a clear error or the right answer."""

import copy
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.files.archive import load_archive, save_archive


@pytest.fixture
def rows(folder):
    """The few rows that m.svm was made from."""
    rows = pd.read_csv("penguins.csv")[::12]
    svmcli.fit(rows, probability=True, holdout=0.2, output="m.svm")
    return rows


def places(value, path=()):
    """The path of every part of a model's content, and of the first item of each plain list."""
    if isinstance(value, list):
        value = dict(enumerate(value if value and isinstance(value[0], dict) else value[:1]))
    for key, part in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from places(part, (*path, key))


def altered(content, path, change):
    """Return a copy of the content with `change` applied to the part at `path`."""
    content = copy.deepcopy(content)
    part = content
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = change(part[path[-1]])
    return content


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)


def test_damage_at_any_byte(rows, folder):
    data = (folder / "m.svm").read_bytes()
    right = svmcli.load("m.svm").predict(rows, proba=True)
    random = np.random.default_rng(0)
    refused = 0
    for at in random.choice(len(data), 600, replace=False).tolist():
        flipped = bytes([data[at] ^ 1 << random.integers(8)])
        (folder / "bad.svm").write_bytes(data[:at] + flipped + data[at + 1 :])
        try:
            model = svmcli.load("bad.svm")
        except svmcli.SvmError as error:
            refused += error.where == "bad.svm"
        else:
            assert model.predict(rows, proba=True).equals(right)
    assert refused > 450


def test_an_edited_model_is_refused_and_a_repacked_one_opens(rows, svm):
    parts = members("m.svm")
    rezip("repacked.svm", parts)
    assert svm("predict repacked.svm penguins.csv") == svm("predict m.svm penguins.csv")
    document = json.loads(parts["model.json"])
    document["content"]["target"]["labels"].reverse()
    rezip("edited.svm", parts | {"model.json": json.dumps(document)})
    rezip("swapped.svm", parts | {"1.npy": parts["2.npy"], "2.npy": parts["1.npy"]})
    for name in ("edited.svm", "swapped.svm"):
        assert "changed after it was written" in svm(f"predict {name} penguins.csv", status=2).err


def test_well_formed_but_inconsistent_content(rows):
    def shortened(value):
        return value[:-1] if isinstance(value, list | np.ndarray) else None

    content = load_archive("m.svm")[1]
    refused = 0
    for path in places(content):
        save_archive("bad.svm", altered(content, path, shortened))
        try:
            model = svmcli.load("bad.svm")
            assert len(model.predict(rows, proba=True)) == len(rows)
            assert model.summary()
        except svmcli.SvmError:
            refused += 1
    assert refused > 80
