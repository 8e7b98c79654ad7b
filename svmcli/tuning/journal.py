"""Finished folds, appended to a file as they come, so that a search can be resumed.

The first line names the data and the settings. Each later line is one task's results in JSON; a
line that a kill cut short is ignored. Strategies are deterministic, so replaying restores a search.
"""

import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np

from svmcli import __version__
from svmcli.errors import SvmError
from svmcli.files.atomic import atomic_write, is_stream
from svmcli.workflow.data.dataset import Parts
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.training.folds import FoldResult

_MARK = "svmcli search journal"
_TYPES = {"test": np.intp, "converged": bool, "errors": object}
_NOTHING = "there is nothing to resume, so the search starts at the beginning"

Keys = tuple[str, ...]


def digest(*parts: Any) -> str:
    summary = hashlib.blake2b(digest_size=12)
    for part in parts:
        summary.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return summary.hexdigest()


class Holding(NamedTuple):
    """Results of one group of candidates by fold; the wanted ones `at` stand at `places` there."""

    by_fold: dict[int, FoldResult]
    at: np.ndarray
    places: np.ndarray


class Journal:
    """The results of tasks, by their candidates' keys and their fold.

    spent: the search has run to its end, so that its file is of no further use.
    """

    def __init__(self) -> None:
        self.fits = 0
        self.spent = False
        self._groups: dict[Keys, int] = {}
        self._results: list[dict[int, FoldResult]] = []
        self._places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def add(self, keys: Keys, fold: int, result: FoldResult) -> None:
        line = self._file and json.dumps([keys, fold, vars(result)], default=np.ndarray.tolist)
        with self._lock:
            group = self._groups.setdefault(keys, len(self._results))
            if group == len(self._results):
                self._results.append({})
                for place, key in enumerate(keys):
                    self._places[key].append((group, place))
            self._results[group][fold] = result
            self.fits += len(keys)
            if self._file:
                # A full disk costs the means to resume, and not the search.
                with suppress(OSError):
                    self._file.write(f"\n{line}".encode())

    def holding(self, keys: Sequence[str]) -> list[Holding]:
        pairs = defaultdict(list)
        for at, key in enumerate(keys):
            for group, place in self._places.get(key, ()):
                pairs[group].append((at, place))
        return [Holding(self._results[group], *np.transpose(each)) for group, each in pairs.items()]

    def replay(self, line: bytes) -> None:
        with suppress(ValueError, TypeError, KeyError):
            keys, fold, saved = json.loads(line)
            arrays = {
                name: None if values is None else np.array(values, _TYPES.get(name, float))
                for name, values in dict(saved).items()
            }
            self.add(tuple(keys), fold, FoldResult(**arrays))  # type: ignore[arg-type]

    @contextmanager
    def appending(self, path: str) -> Iterator[None]:
        with open(path, "ab", buffering=0) as self._file:
            try:
                yield
            finally:
                with self._lock:
                    self._file = None


def journal_path(model_path: str | None) -> str | None:
    return None if model_path is None or is_stream(model_path) else f"{model_path}.resume"


@contextmanager
def journal_at(path: str | None, parts: Parts) -> Iterator[Journal]:
    """The journal of a search. Its file outlives only a search that was cut short."""
    journal = Journal()
    resume = parts.config.settings.resume
    if path is None:
        if resume:
            raise SvmError("there is no model file to resume beside", "--resume", "give -o")
        yield journal
        return
    heading = _heading(parts)
    earlier = _earlier_lines(path, heading, resume)
    if resume:
        for line in earlier:
            journal.replay(line)
        log_info(f"resuming with {counted(journal.fits, 'fit')} done" if earlier else _NOTHING)
    elif earlier:
        log_info(f"starting again, though {path} holds part of this search (--resume continues it)")
    with atomic_write(path) as stream:
        stream.write(b"\n".join([json.dumps(heading).encode(), *earlier]))
    try:
        with journal.appending(path):
            yield journal
    finally:
        if (journal.fits or earlier) and not journal.spent:
            log_info(f"the finished fits are in {path}; add --resume to continue")
        else:
            with suppress(FileNotFoundError):
                os.remove(path)


def _heading(parts: Parts) -> dict[str, str]:
    data = parts.everything
    settings = parts.config.settings
    design = [value for value in vars(data.design).values() if value is not None]
    blocks = [
        (block.settings.changed() | {"data": ""}, block.axes) for block in parts.config.blocks
    ]
    return {
        "file": _MARK,
        "version": __version__,
        "data": digest(data.hashes, data.weights, *design),
        "settings": digest(blocks, settings.search, settings.candidates, settings.nested),
    }


def _earlier_lines(path: str, heading: dict[str, str], resume: bool) -> list[bytes]:
    """The results of the search with this heading. Another search cannot be resumed."""
    try:
        with open(path, "rb") as stream:
            first = stream.readline(1000)
            earlier = json.loads(first) if _MARK.encode() in first else None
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
