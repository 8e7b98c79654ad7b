"""Finished folds, appended to a file as they come, so that a search can be resumed.

The first line names the data and the settings. Each later line is one task's results in JSON; a
line that a kill cut short is ignored. Strategies are deterministic, so replaying restores a search.
"""

import hashlib
import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import IO, Any

import numpy as np

from svmcli import __version__
from svmcli.errors import SvmError
from svmcli.files.atomic import atomic_write
from svmcli.workflow.dataset import Parts
from svmcli.workflow.folds import FoldResult
from svmcli.workflow.notes import tell

_MARK = "svmcli search journal"
_TYPES = {"test": np.intp, "converged": bool}


def digest(*parts: Any) -> str:
    summary = hashlib.blake2b(digest_size=12)
    for part in parts:
        summary.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return summary.hexdigest()


class Journal:
    """(candidate's key, fold) -> the result that holds it, and its position there."""

    def __init__(self) -> None:
        self.found: dict[tuple[str, int], tuple[FoldResult, int]] = {}
        self.file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def add(self, keys: Sequence[str], fold: int, result: FoldResult) -> None:
        self.found.update({(key, fold): (result, place) for place, key in enumerate(keys)})
        if self.file is not None:
            line = json.dumps([keys, fold, vars(result)], default=np.ndarray.tolist)
            # A full disk costs the means to resume, and not the search.
            with self._lock, suppress(OSError):
                self.file.write(f"\n{line}".encode())

    def replay(self, line: bytes) -> None:
        with suppress(ValueError, TypeError, KeyError):
            keys, fold, saved = json.loads(line)
            for name in (field.name for field in fields(FoldResult)):
                if name != "errors" and saved[name] is not None:
                    saved[name] = np.array(saved[name], _TYPES.get(name, float))
            self.add(keys, fold, FoldResult(**saved))


@contextmanager
def journal_beside(model_path: str | None, parts: Parts) -> Iterator[Journal]:
    """The journal of a search. Its file outlives only a search that was cut short."""
    journal, resume = Journal(), parts.config.settings.resume
    if model_path is None or model_path.startswith("/dev/"):
        if resume:
            raise SvmError(
                "there is no model file to resume beside", "--resume", "name one with -o"
            )
        yield journal
        return
    path, heading = model_path + ".resume", _heading(parts)
    earlier = _earlier_lines(path, heading if resume else None)
    for line in earlier:
        journal.replay(line)
    if resume:
        tell(f"resuming with {len(journal.found)} fits done" if earlier else "nothing to resume")
    with atomic_write(path) as stream:
        stream.write(b"\n".join([json.dumps(heading).encode(), *earlier]))
    keep = False
    with open(path, "ab", buffering=0) as journal.file:
        try:
            yield journal
        except (KeyboardInterrupt, SystemExit):
            keep = True
            tell(f"the finished fits are in {path}; add --resume to continue")
            raise
        finally:
            journal.file = None
            if not keep:
                with suppress(FileNotFoundError):
                    os.remove(path)


def _heading(parts: Parts) -> dict[str, str]:
    data, settings = parts.everything, parts.config.settings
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


def _earlier_lines(path: str, heading: dict[str, str] | None) -> list[bytes]:
    """The results of the search with this heading; none if no search is to be resumed."""
    try:
        with open(path, "rb") as stream:
            first = stream.readline(1000)
            earlier = json.loads(first) if _MARK.encode() in first else None
            lines = stream.read().splitlines() if heading and earlier else []
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        earlier = None
    if not isinstance(earlier, dict):
        raise SvmError("this file is in the way of the search's journal", path, "move it away")
    for name in ("data", "settings", "version") if heading else ():
        if heading and earlier.get(name) != heading[name]:
            what = f"the {name} changed since the search was interrupted"
            raise SvmError(what, path, "leave out --resume to start again")
    return lines
