"""Writes that leave the old file or the whole new one, never a part."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from svmcli.errors import SvmError

_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_OPEN_FILES = "/proc/self/fd"


def check_output(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is an input."""
    if is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise SvmError("this is a folder", str(path), "name a file to write")
    if not os.path.isdir(target.parent):
        raise SvmError(f"there is no folder {target.parent}", str(path), "create it first")
    if not os.access(target.parent, os.W_OK) or (
        os.path.exists(target) and not os.access(target, os.W_OK)
    ):
        raise SvmError("no permission to write here", str(path), "choose another place")
    if any(source is not None and _is_same(source, target) for source in inputs):
        raise SvmError("writing here would overwrite an input", str(path), "choose another name")


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """A binary stream whose content takes the place of `path` when the block ends well.

    A symbolic link is followed, and the old file's permissions are kept. `-`, a device or a
    pipe cannot be replaced, and is written directly.
    """
    check_output(path)
    try:
        if str(path) in _STANDARD_OUTPUT:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_stream(path):
            with open(path, "ab") as stream:
                yield stream
        else:
            with _replacing(Path(os.path.realpath(path))) as replacement:
                yield replacement
    except BrokenPipeError:
        raise
    except OSError as error:
        what = f"cannot write: {error.strerror or error}"
        raise SvmError(what, str(path), "free some space or choose another place") from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """The draft is named only once it is whole, if the system allows, so a kill leaves nothing."""
    # A name of its own for each writer: of two at once, the later one wins whole.
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        nameless = _nameless_file(target.parent)
        with nameless or open(draft, "xb") as stream:
            descriptor = stream.fileno()
            path = f"{_OPEN_FILES}/{descriptor}" if nameless else draft
            with suppress(FileNotFoundError, PermissionError):
                os.chmod(path, stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(descriptor)
            if nameless:
                # Only with a src_dir_fd, which an absolute path ignores, is the link followed.
                os.link(path, draft, src_dir_fd=descriptor)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """A new file that vanishes with its process. Only Linux has them, on most file systems."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def is_stream(path: str | Path) -> bool:
    if str(path) in _STANDARD_OUTPUT or str(path).startswith(("/dev/stderr", "/dev/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_same(source: str | Path, target: Path) -> bool:
    """Also through links, through `svm ... - < target`, and where neither file exists yet."""
    try:
        return os.path.samestat(os.stat(0 if str(source) == "-" else source), target.stat())
    except OSError:
        return Path(os.path.realpath(source)) == target
