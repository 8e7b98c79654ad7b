import pytest

from svmcli.files.options import Hints, ReadOptions
from svmcli.files.reading import read_table


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Write text or bytes to a file, replacing the last one of that name."""
    folder = tmp_path_factory.mktemp("files")

    def save(content, name="t.csv"):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def read(save):
    def read(content, expected=(), text=(), formats=None, **options):
        return read_table(save(content), ReadOptions(**options), Hints(expected, text, formats))

    return read


@pytest.fixture(scope="session")
def values():
    """A table as lists by column, with None for what is missing."""

    def values(table):
        frame = table.frame.astype(object)
        return frame.where(frame.notna(), None).to_dict("list")

    return values
