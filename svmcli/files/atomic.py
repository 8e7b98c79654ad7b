"""Atomic writes, which leave either the old file or the whole new one."""

import errno
import filecmp
import itertools
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from svmcli.errors import SvmError
from svmcli.files.privacy import note_source, privacy_scope, restrict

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
    """Yield a binary stream whose content replaces `path` if the block ends without an error.

    A symbolic link is followed. The old file's permissions are kept, unless the data that was
    read is more private. `-`, a device or a pipe cannot be replaced, and is written directly.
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
        if sys.platform == "win32" and error.errno == errno.EINVAL and is_stream(path):
            raise BrokenPipeError from error  # how Windows reports a pipe with no reader
        what = f"cannot write: {error.strerror or error}"
        raise SvmError(what, str(path), "free some space or choose another place") from error


def keep_earlier(path: str | Path) -> str:
    """Copy a file that is about to be replaced, such as a.svm to a.1.svm, and return the name.

    The number is the first that is free, or that already holds the same bytes.
    """
    stem, extension = os.path.splitext(path)
    names = (f"{stem}.{number}{extension}" for number in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name) or _same_bytes(path, name))
    if not os.path.lexists(kept):
        with privacy_scope(), atomic_write(kept) as copy, open(path, "rb") as original:
            note_source(original)
            shutil.copyfileobj(original, copy)
    return kept


def _same_bytes(first: str | Path, second: str) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """Yield a draft that is renamed to `target` once it is complete.

    Where the system allows, the draft has no name until then, so that a kill leaves nothing.
    """
    # Each writer has a draft of its own, so that of two writers the later one wins whole.
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        nameless = _nameless_file(target.parent)
        with nameless or open(draft, "xb") as stream:
            descriptor = stream.fileno()
            path = f"{_OPEN_FILES}/{descriptor}" if nameless else draft
            mode = os.fstat(descriptor).st_mode
            with suppress(FileNotFoundError, PermissionError):
                mode = target.stat().st_mode
            # A streaming command opens its data later, so the readers are known only at the end.
            _set_mode(path, stat.S_IRUSR | stat.S_IWUSR)
            yield stream
            stream.flush()
            _set_mode(path, restrict(descriptor, stat.S_IMODE(mode)))
            os.fsync(descriptor)
            if nameless:
                # Only with a src_dir_fd, which an absolute path ignores, is the link followed.
                os.link(path, draft, src_dir_fd=descriptor)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _set_mode(path: str | Path, mode: int) -> None:
    with suppress(OSError):  # file systems such as FAT have no permissions
        os.chmod(path, mode)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """Open a new file that vanishes with its process, or return None. Only Linux has them."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def is_stream(path: str | Path) -> bool:
    """Return whether a path is standard output, a device or a pipe rather than a file."""
    if str(path) in _STANDARD_OUTPUT or str(path).startswith(("/dev/stderr", "/dev/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_same(source: str | Path, target: Path) -> bool:
    """Return whether two paths are one file, also through links or redirected standard input."""
    try:
        return os.path.samestat(os.stat(0 if str(source) == "-" else source), target.stat())
    except OSError:
        return Path(os.path.realpath(source)) == target
