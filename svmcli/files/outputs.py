"""Opening an output. Every file is written through `open_output`, so that none is lost.

An output replaces only a file of its own kind, and only once it is complete. If that file holds a
model's training data, it is kept under another name: `svm split` and `svm prep` write the very
files that models are trained on, and scripts run them again, so this cannot be refused.
"""

import errno
import filecmp
import gzip
import itertools
import json
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from svmcli.errors import SvmError
from svmcli.files.privacy import mode_without_acl, restrict
from svmcli.runtime.log import log_info, log_warning

MODEL = "a model"
SAVED_CONFIG = "a generated config"
ONNX = "an ONNX graph"
TEXT = "plain text"
_HANDWRITTEN = "a handwritten config or script"
CONFIG_MARK = "# Written by svm, and replaced by it while this line is here."

# The first bytes that tell each kind of file. The first match counts.
_SIGNATURES = {
    MODEL: rb"PK\x03\x04.{26}model\.json",
    SAVED_CONFIG: rb"# Written by svm( tune)?, and replaced by it",
    ONNX: rb"\x08.\x12",
    "a Parquet file": rb"PAR1\x15",
    "a workbook": rb"PK\x03\x04.*xl/",
    "an image": rb"\x89PNG|%PDF",
    "a database": rb"SQLite format",
    "binary data": rb".*\0",
    _HANDWRITTEN: rb"#!/|(?:\s|---|#[^\n]*+)*+[a-z_]++:(?: [^\n,\t]*+)?\r?\n",
}
_KINDS_BY_EXTENSION = {
    ".parquet": "a Parquet file",
    ".xlsx": "a workbook",
    ".onnx": ONNX,
    **dict.fromkeys((".png", ".pdf", ".svg"), "an image"),
    **dict.fromkeys((".html", ".htm"), "a web page"),
}
_SOURCE_EXTENSION = re.compile(r"\.(ya?ml|toml|ini|cfg|conf|env|py|ipynb|r|rmd|qmd|sh|sql|tex|xml)")
_START_BYTES = 4096
_READ_BYTES = 2**20
_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_OPEN_FILES = "/proc/self/fd"
# What gzip, zipfile and json raise for a damaged file.
_UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, ValueError, RuntimeError)


def check_output(
    path: str | Path, inputs: Iterable[str | Path | None] = (), kind: str | None = None
) -> None:
    """Refuse a place that cannot be written, an input, or a file of another kind than `kind`.

    Call it before long work. By default, the kind is the one that the extension stands for.
    """
    if is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise SvmError("this is a folder", str(path), "name a file to write")
    if not os.path.isdir(target.parent):
        raise SvmError(f"there is no folder {target.parent}", str(path), "create it first")
    exists = os.path.exists(target)
    if not os.access(target.parent, os.W_OK) or (exists and not os.access(target, os.W_OK)):
        raise SvmError("no permission to write here", str(path), "choose another place")
    if any(source is not None and _is_same(source, target) for source in inputs):
        raise SvmError("writing here would overwrite an input", str(path), "choose another name")
    kind = kind or _KINDS_BY_EXTENSION.get(extension(path), TEXT)
    earlier = _kind_of_file(target) if exists and os.path.getsize(target) else kind
    if earlier not in (kind, SAVED_CONFIG):
        what = f"writing here would overwrite {earlier} with {kind}"
        raise SvmError(what, str(path), "choose another name, or remove the file")


@contextmanager
def open_output(
    path: str | Path, kind: str | None = None, default_name: bool = False
) -> Iterator[Any]:
    """Yield a binary stream whose content replaces `path` if the block ends without an error.

    A symbolic link is followed. The old file's permissions are kept, unless the data that was
    read is more private. `-`, a device or a pipe cannot be replaced, and is written directly.

    kind: as in `check_output`. Without one, a name that ends in .gz is compressed.
    default_name: the user did not choose `path`, so a different file there is kept.
    """
    check_output(path, kind=kind)
    try:
        with ExitStack() as stack:
            if str(path) in _STANDARD_OUTPUT:
                sys.stdout.flush()
                stream: Any = sys.stdout.buffer
            elif is_stream(path):
                stream = stack.enter_context(open(path, "ab"))
            else:
                stream = stack.enter_context(_replacing(path, default_name))
            if kind is None and str(path).lower().endswith(".gz"):
                stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
            yield stream
            stream.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and is_stream(path):
            raise BrokenPipeError from error  # how Windows reports a pipe with no reader
        what = f"cannot write: {error.strerror or error}"
        raise SvmError(what, str(path), "free some space or choose another place") from error


def extension(path: str | Path) -> str:
    """Return a name's extension in lower case, ignoring a final `.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def numbered_names(path: str | Path) -> Iterator[str]:
    """Yield the names under which earlier versions of a.csv are kept: a.1.csv, a.2.csv, ..."""
    stem, suffix = os.path.splitext(path)
    return (f"{stem}.{number}{suffix}" for number in itertools.count(1))


def checksum(path: str | Path) -> int:
    """Return the CRC-32 by which a model recognises its training file."""
    value = 0
    with open(path, "rb") as stream:
        while block := stream.read(_READ_BYTES):
            value = zlib.crc32(block, value)
    return value


def kind_by_signature(start: bytes) -> str | None:
    """Return the kind of file that starts with these bytes, or None for plain text."""
    start = start[:_START_BYTES]
    return next((kind for kind in _SIGNATURES if re.match(_SIGNATURES[kind], start, re.S)), None)


def _kind_of_file(path: Path) -> str:
    try:
        with open(path, "rb") as file, gzip.open(file) as unpacked:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            kind = kind_by_signature((unpacked if is_packed else file).read(_START_BYTES))
    except _UNREADABLE:
        return "an unreadable file"
    if kind is None and _SOURCE_EXTENSION.fullmatch(extension(path)):
        return _HANDWRITTEN
    return kind or _KINDS_BY_EXTENSION.get(extension(path), TEXT)


def _keep_if_needed(path: str | Path, draft: Path, default_name: bool) -> None:
    """Keep the file that `draft` will replace, unless that would lose nothing of value."""
    if not os.path.isfile(path):
        return
    model = None if default_name else _model_trained_on(Path(path))
    if not (default_name or model) or filecmp.cmp(path, draft, shallow=False):
        return
    earlier = os.path.realpath(path) if os.path.islink(path) else path
    for kept in numbered_names(earlier):
        if not os.path.lexists(kept):
            try:
                os.link(earlier, kept)
            except FileExistsError:  # another command has just taken this name
                continue
            except OSError:  # file systems such as FAT have no links
                os.rename(earlier, kept)
            break
        if os.path.isfile(kept) and filecmp.cmp(earlier, kept, shallow=False):
            break
    if model:
        log_warning(f"{path} held the training data of {model}, which is kept as {kept}")
    else:
        log_info(f"the earlier {path} is kept as {kept} (-o {path} replaces it)")


def _model_trained_on(path: Path) -> Path | None:
    """Return a model beside `path`, or in the current folder, that was trained on its bytes."""
    models = {model for folder in (path.parent, Path()) for model in folder.glob("*.svm")}
    for model in sorted(filter(Path.is_file, models)) if path.suffix != ".svm" else ():
        with suppress(*_UNREADABLE, LookupError, TypeError), zipfile.ZipFile(model) as archive:
            if archive.getinfo("model.json").compress_type == zipfile.ZIP_STORED:
                data = json.loads(archive.read("model.json"))["content"]["metadata"]["data_file"]
                if data["size"] == path.stat().st_size and data["crc32"] == checksum(path):
                    return model
    return None


@contextmanager
def _replacing(path: str | Path, default_name: bool) -> Iterator[BinaryIO]:
    """Yield a draft that is renamed to `path` once it is complete.

    Where the system allows, the draft has no name until then, so that a kill leaves nothing.
    """
    target = Path(os.path.realpath(path))
    # Each writer has a draft of its own, so that of two writers the later one wins whole.
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        nameless = _nameless_file(target.parent)
        with nameless or open(draft, "xb") as stream:
            descriptor = stream.fileno()
            opened = f"{_OPEN_FILES}/{descriptor}" if nameless else draft
            mode = os.fstat(descriptor).st_mode
            with suppress(FileNotFoundError, PermissionError):
                mode = mode_without_acl(target)
            # A streaming command opens its data later, so the readers are known only at the end.
            _set_mode(opened, stat.S_IRUSR | stat.S_IWUSR)
            yield stream
            stream.flush()
            _set_mode(opened, restrict(descriptor, stat.S_IMODE(mode)))
            os.fsync(descriptor)
            if nameless:
                # Only with a src_dir_fd, which an absolute path ignores, is the link followed.
                os.link(opened, draft, src_dir_fd=descriptor)
        _keep_if_needed(path, draft, default_name)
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
