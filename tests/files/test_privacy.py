"""A file made from private data is as private."""

import os
import stat
from pathlib import Path

import pytest

from svmcli.files.archive import load_archive, save_archive
from svmcli.files.atomic import keep_earlier
from svmcli.files.privacy import current_privacy, privacy_scope
from svmcli.files.reading import read_chunks, read_table
from svmcli.files.writing import write_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = os.umask(0o022)
    with privacy_scope():
        yield
    os.umask(earlier)


def source(mode, name="data.csv"):
    Path(name).write_text("a,b\n1,2\n")
    os.chmod(name, mode)
    return name


def mode_of(name):
    return stat.S_IMODE(os.stat(name).st_mode)


@pytest.mark.parametrize(
    ("given", "made"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o444, 0o644)]
)
def test_an_output_has_no_more_readers_than_its_source(given, made):
    write_table(read_table(source(given)).frame, "out.csv")
    assert mode_of("out.csv") == made


def test_a_source_that_is_opened_after_the_output_counts_and_narrows_an_old_file():
    source(0o666, "out.csv")
    write_table((table.frame for table in read_chunks(source(0o600))), "out.csv")
    assert mode_of("out.csv") == 0o600


def test_privacy_passes_through_a_model():
    with privacy_scope():
        read_table(source(0o600))
        privacy = current_privacy()
    with privacy_scope(privacy):
        save_archive("m.svm", {})
    with privacy_scope():
        load_archive("m.svm")
        write_table(read_table(source(0o644)).frame, "out.csv")
    assert (mode_of("m.svm"), mode_of("out.csv")) == (0o600, 0o600)


def test_a_scope_starts_afresh_but_counts_for_the_one_around_it():
    with privacy_scope():
        frame = read_table(source(0o600)).frame
    with privacy_scope():
        write_table(read_table(source(0o644)).frame, "public.csv")
    write_table(frame, "private.csv")
    assert (mode_of("public.csv"), mode_of("private.csv")) == (0o644, 0o600)


def test_a_group_that_cannot_be_kept_reads_nothing(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "fchown", refuse)
    write_table(read_table(source(0o640)).frame, "out.csv")
    assert mode_of("out.csv") == 0o600


def test_an_earlier_file_is_kept_once_and_as_private():
    source(0o600, "m.svm")
    assert [keep_earlier("m.svm"), keep_earlier("m.svm")] == ["m.1.svm", "m.1.svm"]
    Path("m.svm").write_text("later")
    assert keep_earlier("m.svm") == "m.2.svm"
    assert Path("m.1.svm").read_text() == "a,b\n1,2\n"
    assert Path("m.2.svm").read_text() == "later"
    assert mode_of("m.1.svm") == 0o600
