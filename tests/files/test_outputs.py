import os
import subprocess
import sys

import pytest

from svmcli.errors import SvmError
from svmcli.files.outputs import check_output, open_output
from svmcli.files.privacy import privacy_scope

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, signals and pipes")


@pytest.fixture(autouse=True)
def own_privacy():
    """Private files that earlier tests have read in this process must not count."""
    with privacy_scope():
        yield


@pytest.fixture(params=["nameless", "named"])
def old(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "file"
    path.write_bytes(b"old")
    return path


def writer(path, body):
    code = "import os, sys\nfrom svmcli.files.outputs import open_output\n"
    code += "" if hasattr(os, "O_TMPFILE") else "vars(os).pop('O_TMPFILE', None)\n"
    code += f"with open_output(sys.argv[1]) as f:\n {body}"
    return [sys.executable, "-c", code, str(path)]


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        return False
    return True


def test_an_interrupt_leaves_only_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), open_output(old) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]


def test_of_two_writers_one_wins_whole(old):
    with open_output(old) as first, open_output(old) as second:
        first.write(b"first")
        second.write(b"the second")
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"first"]


@posix
def test_a_kill_leaves_the_old_file(old):
    done = subprocess.run(writer(old, "f.write(b'new'); f.flush(); os.kill(os.getpid(), 9)"))
    assert (done.returncode, old.read_bytes()) == (-9, b"old")
    if has_nameless_files(old.parent):
        assert list(old.parent.iterdir()) == [old]


def test_a_new_file_gets_the_usual_permissions(old):
    with open_output(new := old.with_name("new")) as stream:
        stream.write(b"new")
    assert (new.stat().st_mode, new.stat().st_nlink) == (old.stat().st_mode, 1)


@posix
def test_a_full_disk_is_a_clear_error(old):
    body = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (10, 10)); f.write(bytes(99))"
    done = subprocess.run(writer(old, body), capture_output=True, text=True)
    assert "SvmError" in done.stderr
    assert "cannot write: File too large" in done.stderr
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]


@posix
def test_a_link_and_the_permissions_survive(old):
    old.chmod(0o600)
    link = old.with_name("link")
    link.symlink_to(old)
    with open_output(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), old.read_bytes(), old.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )
    with pytest.raises(SvmError, match="overwrite an input"):
        check_output(link, [None, old])


@posix
def test_standard_output_is_appended_to_not_replaced(old):
    with old.open("ab") as output:
        subprocess.run(writer("/dev/stdout", "f.write(b'new')"), stdout=output, check=True)
    assert old.read_bytes() == b"oldnew"


@posix
def test_a_named_pipe_is_written_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(writer(pipe, "f.write(b'new')")):
        assert pipe.read_bytes() == b"new"
    assert pipe.is_fifo()


def test_bad_places_are_refused_early(tmp_path):
    with pytest.raises(SvmError, match="this is a folder"):
        check_output(tmp_path)
    with pytest.raises(SvmError, match="there is no folder"):
        check_output(tmp_path / "absent" / "file")
