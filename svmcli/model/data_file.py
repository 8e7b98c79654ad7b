"""The file that a model was trained on: where to look for it, and how to recognise it."""

import itertools
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath

from svmcli.files.outputs import checksum, is_stream, numbered_names
from svmcli.files.saved import Saved


@dataclass(frozen=True)
class DataFile(Saved):
    """The place and the checksum of a training file.

    given: the path as the user gave it.
    path: where the file should be now, as an absolute path. A model file stores it relative to
        its own folder, so the two may move together.
    size, crc32: of the file's bytes; None in a model of format 1.
    model_folder: where the model file lay when it was loaded.
    """

    given: str
    path: str
    size: int | None = None
    crc32: int | None = None
    model_folder: str | None = None

    @classmethod
    def of(cls, path: str | None) -> "DataFile | None":
        """Describe the file at `path`; return None for a DataFrame, standard input or a pipe."""
        if path is None or path == "/dev/stdin" or is_stream(path) or not os.path.isfile(path):
            return None
        return cls(path, os.path.realpath(path), os.path.getsize(path), checksum(path))

    def candidates(self) -> list[str]:
        """Return the existing files that may be this one, the likeliest first."""
        places = [self.path, self.given]
        if self.model_folder is not None:
            places.append(os.path.join(self.model_folder, os.path.basename(self.path)))
        places += itertools.takewhile(os.path.lexists, numbered_names(self.path))
        distinct = {os.path.realpath(place): place for place in places if os.path.isfile(place)}
        return list(distinct.values())

    def is_at(self, path: str) -> bool:
        """Whether `path` is this file, even if edited since, or has its size and checksum."""
        if not os.path.isfile(path):
            return False
        places = self.candidates()
        if self.size is not None and os.path.isfile(self.path):
            places = [self.path]
        if any(os.path.samefile(place, path) for place in places):
            return True
        with suppress(OSError):
            return os.path.getsize(path) == self.size and checksum(path) == self.crc32
        return False

    def saved_in(self, model_path: str) -> "DataFile":
        """Return a copy whose path is relative to the model file that will hold it."""
        path = self.path
        with suppress(ValueError):  # Windows has no relative path from one drive to another
            path = os.path.relpath(path, _folder_of(model_path))
        return replace(self, path=PurePath(path).as_posix(), model_folder=None)

    def loaded_from(self, model_path: str) -> "DataFile":
        """Undo `saved_in`, for a model file that now lies at `model_path`."""
        folder = _folder_of(model_path)
        path = os.path.normpath(os.path.join(folder, self.path))
        return replace(self, given=os.fspath(self.given), path=path, model_folder=folder)


def _folder_of(model_path: str) -> str:
    return os.getcwd() if is_stream(model_path) else os.path.dirname(os.path.realpath(model_path))
