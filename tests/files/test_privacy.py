"""A file made from private data is as private."""

import os
import stat
import struct
from pathlib import Path

import pytest

from svmcli.files.archive import load_archive, save_archive
from svmcli.files.outputs import open_output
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
    for text in ("later", "later", "a,b\n1,2\n", "last"):
        with open_output("m.svm", default_name=True) as stream:
            stream.write(text.encode())
    assert not Path("m.3.svm").exists()
    assert Path("m.1.svm").read_text() == "a,b\n1,2\n"
    assert Path("m.2.svm").read_text() == "later"
    assert mode_of("m.1.svm") == 0o600


def set_acl(name, named_user, group, others, kind="access"):
    """Do what setfacl does, with a mask that allows reading."""
    entries = [(1, 7), (2, named_user), (4, group), (16, 4), (32, others)]
    packed = b"".join(struct.pack("<HHI", tag, bits, 12345) for tag, bits in entries)
    try:
        os.setxattr(name, f"system.posix_acl_{kind}", struct.pack("<I", 2) + packed)
    except (AttributeError, OSError):
        pytest.skip("this file system has no ACLs")


@pytest.mark.parametrize(
    ("named_user", "group", "others", "made"),
    [(4, 0, 0, 0o600), (4, 4, 0, 0o640), (0, 4, 4, 0o600), (4, 4, 4, 0o644)],
)
def test_the_entries_of_an_acl_count_and_not_its_mask(named_user, group, others, made):
    set_acl(source(0o600), named_user, group, others)
    write_table(read_table("data.csv").frame, "out.csv")
    assert mode_of("out.csv") == made


def test_a_folder_adds_no_readers_to_a_private_output():
    frame = read_table(source(0o640)).frame
    set_acl(".", 4, 4, 0, "default")
    write_table(frame, "out.csv")
    assert "system.posix_acl_access" not in os.listxattr("out.csv")
    assert mode_of("out.csv") == 0o640
