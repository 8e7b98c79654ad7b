"""A cache of compiled code that is damaged or cannot be written costs only a compilation."""

import errno
import importlib.util
import os
import sys
from pathlib import Path

import pytest

from svmcli.runtime import compiling
from svmcli.runtime.log import log_warning

SOURCE = """
from svmcli.runtime.compiling import compiled

@compiled
def twice(x):
    return 2 * x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Call a compiled function as a new process would. Return whether it came from the cache."""
    path = tmp_path / "toy.py"
    path.write_text(SOURCE)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr(compiling, "_note_once", log_warning)

    def call():
        spec = importlib.util.spec_from_file_location("toy", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "toy", module)
        spec.loader.exec_module(module)
        assert module.twice(21) == 42
        return bool(module.twice.stats.cache_hits)

    return call


def flip_bytes(content):
    middle = len(content) // 4
    return (
        content[:middle]
        + bytes(255 - byte for byte in content[middle:][:64])
        + content[middle + 64 :]
    )


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:40], flip_bytes])
def test_a_damaged_cache_is_compiled_again_and_mended(run, tmp_path, suffix, damage):
    assert not run()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert not run()
    assert run()


def test_a_full_disk_is_done_without(run, monkeypatch, caplog):
    replace = os.replace

    def full(source, target):
        if Path(target).suffix == ".nbc":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full)
    assert not run()
    assert not run()
    assert "NUMBA_CACHE_DIR" in caplog.text


def test_only_a_compilation_is_announced(run, caplog):
    run()
    run()
    assert caplog.text.count("compiling the solver") == 1
