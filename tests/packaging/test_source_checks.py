"""The checks that `make lint` runs on the source."""

from tools.check_source import import_circles, packed_assignments


def test_a_circle_through_a_late_import_is_found(tmp_path, monkeypatch):
    package = tmp_path / "circular"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "low.py").write_text("def late():\n    from circular import high\n")
    (package / "high.py").write_text("from circular import low\n")
    monkeypatch.syspath_prepend(tmp_path)
    (fault,) = import_circles("circular")
    assert "circular.high -> circular.low" in fault
    (package / "low.py").write_text("")
    assert not list(import_circles("circular"))


def test_packed_assignments_are_found_but_not_swaps_or_unpacking(tmp_path):
    path = tmp_path / "packed.py"
    path.write_text("a, b = 1, 2\na = b = 0\na, b = b, a\na, b = divmod(a, b)\n")
    assert [fault.split(":")[-2] for fault in packed_assignments(path)] == ["1", "2"]
