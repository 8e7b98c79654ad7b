"""A search's finished tasks, appended to a file as they come, so that it can be resumed.

The first line identifies the data and the settings. Each later line is one task's results in JSON,
and a line that a kill cut short is ignored. Strategies are deterministic, so a resumed search asks
for the same candidates again and finds them here.
"""

import base64
import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from svmcli import __version__
from svmcli.dataset.inference import Problem
from svmcli.errors import SvmError
from svmcli.files.outputs import is_stream, open_output
from svmcli.runtime.log import counted, log_info
from svmcli.training.fold_scores import FoldResult

_FILE_MARK = "svmcli search journal"
_MAX_HEADING_BYTES = 1000
_NOTHING_TO_RESUME = "there is nothing to resume, so the search starts at the beginning"


def digest(*parts: Any) -> str:
    """Return a short hash of arrays and of other values by their `repr`."""
    hashed = hashlib.blake2b(digest_size=12)
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()


class Journal:
    """The tasks of an interrupted search, and the file to which new ones are appended.

    n_fits: the fits that the file holds, old and new.
    complete: the search has run to its end, so the file is of no further use.
    """

    def __init__(self) -> None:
        self.n_fits = 0
        self.complete = False
        self._earlier: dict[str, dict[int, FoldResult]] = defaultdict(dict)
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def add(self, keys: Sequence[str], fold: int, results: list[FoldResult]) -> None:
        """Append the results of the candidates with these keys on one fold."""
        line = json.dumps([keys, fold, results], default=_encoded) if self._file else ""
        with self._lock:
            self.n_fits += len(keys)
            if self._file:
                with suppress(OSError):  # A full disk ends the journal, but not the search.
                    self._file.write(f"\n{line}".encode())

    def earlier(self, key: str) -> dict[int, FoldResult]:
        """Hand over a candidate's earlier results, by fold."""
        return self._earlier.pop(key, {})

    def replay(self, line: bytes) -> None:
        """Take in one line of an earlier file, unless it is damaged."""
        with suppress(ValueError, TypeError, KeyError):
            keys, fold, results = json.loads(line)
            for key, fields in zip(keys, results, strict=True):
                self._earlier[key][fold] = FoldResult(*map(_decoded, fields))
            self.n_fits += len(keys)

    @contextmanager
    def appending(self, path: str) -> Iterator[None]:
        with open(path, "ab", buffering=0) as self._file:
            try:
                yield
            finally:
                with self._lock:
                    self._file = None


def _encoded(array: np.ndarray) -> dict[str, Any]:
    """Return an array as JSON. Its bytes are exact, and far quicker to write than digits."""
    data = base64.b64encode(array.tobytes()).decode()
    return {"type": array.dtype.str, "shape": array.shape, "data": data}


def _decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return np.frombuffer(base64.b64decode(value["data"]), value["type"]).reshape(value["shape"])


def journal_path(model_path: str | None) -> str | None:
    return None if model_path is None or is_stream(model_path) else f"{model_path}.resume"


@contextmanager
def journal_at(path: str | None, problem: Problem) -> Iterator[Journal]:
    """Open the journal of a search. Its file is removed unless the search is cut short."""
    journal = Journal()
    resume = problem.config.settings.resume
    if path is None:
        if resume:
            raise SvmError("there is no model file to resume beside", "--resume", "give -o")
        yield journal
        return
    heading = _heading(problem)
    earlier = _earlier_lines(path, heading, resume)
    if resume:
        for line in earlier:
            journal.replay(line)
        resuming = f"resuming with {counted(journal.n_fits, 'fit')} done"
        log_info(resuming if earlier else _NOTHING_TO_RESUME)
    elif earlier:
        log_info(f"starting again, though {path} holds part of this search (--resume continues it)")
    with open_output(path) as stream:
        stream.write(b"\n".join([json.dumps(heading).encode(), *earlier]))
    try:
        with journal.appending(path):
            yield journal
    finally:
        if (journal.n_fits or earlier) and not journal.complete:
            log_info(f"the finished fits are in {path}; add --resume to continue")
        else:
            with suppress(FileNotFoundError):
                os.remove(path)


def _heading(problem: Problem) -> dict[str, str]:
    """Return what must be unchanged for a search to be resumed."""
    data = problem.everything
    settings = problem.config.settings
    design = [value for value in vars(data.design).values() if value is not None]
    blocks = [
        (block.settings.changed() | {"data": ""}, block.axes) for block in problem.config.blocks
    ]
    return {
        "file": _FILE_MARK,
        "version": __version__,
        "data": digest(data.hashes, data.weights, *design),
        "settings": digest(
            blocks,
            settings.search,
            settings.candidates,
            settings.nested,
            settings.max_members,
            not settings.predictions,
        ),
    }


def _earlier_lines(path: str, heading: dict[str, str], resume: bool) -> list[bytes]:
    """Return the file's results if it has this heading. Refuse to resume another search."""
    try:
        with open(path, "rb") as stream:
            first = stream.readline(_MAX_HEADING_BYTES)
            earlier = json.loads(first) if _FILE_MARK.encode() in first else None
            if earlier == heading:
                return stream.read().splitlines()
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        earlier = None
    if not isinstance(earlier, dict):
        raise SvmError("this file is in the way of the search's journal", path, "move it away")
    if resume:
        changed = " and the ".join(name for name in heading if earlier.get(name) != heading[name])
        what = f"the {changed} changed since the search was interrupted"
        raise SvmError(what, path, "leave out --resume to start again")
    log_info(f"replacing {path}, which is from a search with other data or settings")
    return []
