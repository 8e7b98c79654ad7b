"""Reading files and pipes in chunks of bytes, and turning those into lines of UTF-8."""

import codecs
import io
import os
import re
import select
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from svmcli.errors import SvmError
from svmcli.files.options import Hints
from svmcli.files.privacy import note_source
from svmcli.runtime.host import require_memory

MAX_ROW_BYTES = 64 * 2**20
MAX_COLUMNS = 200_000
UNDECODED = "\uffff"
"""Stands for bytes that are no text, if bad rows are kept. Unicode reserves it for such uses."""
codecs.register_error("svmcli.mark", lambda error: (UNDECODED, error.end))  # type: ignore[attr-defined]

# Reading and fitting take about this much memory for each byte of text, and for each cell.
_MEMORY_PER_BYTE = 4
_MEMORY_PER_CELL = 44
_READ_BYTES = 2**20
# A chunk from a pipe ends early after a pause this long, or once it has taken the longest wait.
_PAUSE_SECONDS = 0.02
_MAX_WAIT_SECONDS = 0.5
# Fewer bytes than a buffered writer sends at once are a request that waits for its answer.
_MIN_BULK_BYTES = 4096
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FOREIGN = re.compile(rb"[\x80-\xff].*")  # a line from its first byte that is not ASCII
_COMPRESSED = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "lzma"} | {
    b"BZh%d1AY" % level: "bz2" for level in range(1, 10)
}


class ByteChunk(NamedTuple):
    """Consecutive bytes of a source, and whether they are known to be its last."""

    data: bytes
    last: bool


def source_name(source: str | Path) -> str:
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def open_input(source: str | Path) -> Iterator[Any]:
    """Yield a buffered binary stream of a file, or of standard input for `-`."""
    try:
        if str(source) != "-":
            with open(source, "rb") as stream:
                yield stream
        elif sys.stdin is None or sys.stdin.isatty():
            raise SvmError("nothing was piped in", source_name(source), "pipe data or name a file")
        else:
            stdin: Any = sys.stdin.buffer
            yield stdin if hasattr(stdin, "peek") else io.BufferedReader(io.BytesIO(stdin.read()))
    except OSError as error:
        what = f"cannot read: {error.strerror or error}"
        raise SvmError(what, source_name(source), _cure_for(source, error)) from error


def _cure_for(source: str | Path, error: OSError) -> str:
    folder, name = os.path.split(source)
    with suppress(OSError):
        others = os.listdir(folder or ".") if isinstance(error, FileNotFoundError) else []
        for close in get_close_matches(name, others, n=1, cutoff=0.85):
            return f"did you mean {os.path.join(folder, close)}?"
    return "check the name and the file"


def byte_chunks(source: str | Path, size: int | None) -> Iterator[ByteChunk]:
    """Yield decompressed chunks of about `size` bytes, or fewer if a pipe pauses. None is all."""
    name = source_name(source)
    with open_input(source) as raw:
        note_source(raw)
        start = raw.peek(8)
        module = next((_COMPRESSED[key] for key in _COMPRESSED if start.startswith(key)), None)
        codec = import_module(module) if module else None
        stream = codec.open(raw) if codec else raw
        try:
            last = False
            while not last:
                chunk = _gather(stream, raw, size, name)
                last = chunk.last
                yield chunk
        except (EOFError, zlib.error, getattr(codec, "LZMAError", EOFError)) as error:
            raise SvmError("the compressed file is damaged", name, "copy it again") from error


def _gather(stream: Any, raw: Any, size: int | None, name: str) -> ByteChunk:
    """Read one chunk from `stream`, which is `raw` itself or decompresses it."""
    held = io.BytesIO()
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    can_pause = size is not None and os.name == "posix" and not raw.seekable()
    read = stream.read1 if can_pause else stream.read
    while piece := read(min(size or _READ_BYTES, _READ_BYTES)):
        held.write(piece)
        if size is None:
            check_memory(name, held.tell())
        elif held.tell() >= size:
            return ByteChunk(held.getvalue(), not can_pause and not stream.peek(1))
        elif can_pause:
            is_bulk = held.tell() >= _MIN_BULK_BYTES and piece.count(b"\n") > 1
            has_more = select.select([raw], [], [], _PAUSE_SECONDS if is_bulk else 0)[0]
            if not has_more or time.monotonic() > deadline:
                return ByteChunk(held.getvalue(), False)
    return ByteChunk(held.getvalue(), True)


def joined(chunks: Iterable[ByteChunk], name: str) -> bytes:
    """Return all the bytes of a format that cannot be read in pieces."""
    pieces = []
    size = 0
    for data, _ in chunks:
        pieces.append(data)
        size += len(data)
        check_memory(name, size)
    return b"".join(pieces)


def check_memory(name: str, size: int = 0, cells: int = 0) -> None:
    """Refuse a table of `size` unpacked bytes and so many cells if it would exhaust the memory."""
    needed = size * _MEMORY_PER_BYTE + cells * _MEMORY_PER_CELL
    require_memory(needed, "this table", "use fewer rows or columns, or a larger machine", name)


def check_shape(rows: int, columns: int, where: str) -> None:
    """Refuse a table that has too many columns, or too many cells for the memory."""
    if columns > MAX_COLUMNS:
        what = f"{columns:,} columns pass the limit of {MAX_COLUMNS:,}"
        raise SvmError(what, where, "use fewer, or LIBSVM's sparse format")
    check_memory(where, cells=int(rows * columns))


def check_row_size(size: int, where: str) -> None:
    """Refuse an unfinished row that has grown past the limit."""
    if size > MAX_ROW_BYTES:
        what = f"a row passes the limit of {MAX_ROW_BYTES:,} bytes"
        raise SvmError(what, where, "check for a quote that is never closed")


def text_chunks(
    chunks: Iterable[ByteChunk], encoding: str | None, name: str, hints: Hints
) -> Iterator[ByteChunk]:
    """Yield whole lines in UTF-8, ended by a plain newline, without a byte-order mark.

    The first chunk that is not ASCII settles the encoding, unless one is given.
    In a pipe, its first such line does. A model's applies to what is not evidently Unicode.
    """
    decoder = None
    undecoded = b""
    rest = b""
    is_start = True
    for data, last in chunks:
        data, undecoded = _whole_lines(undecoded + data, last, name)
        if decoder is None and (encoding or not data.isascii() or b"\0" in data):
            whole = data if last else data[: len(data) // 2 * 2]  # a line end of UTF-16 is 2 bytes
            if hints.piped and b"\0" not in whole and (foreign := _FOREIGN.search(whole)):
                whole = whole[: foreign.end()]
            decoder = _decoder(encoding or _detect_encoding(whole, hints.encoding), name)
            decoder.errors = "svmcli.mark" if hints.keep_bad_rows else "strict"
        if decoder is not None:
            try:
                data = decoder.decode(data, last).replace("\ufeff", "").encode()
            except UnicodeError as error:
                raise not_text(name) from error
        if hints.keep_bad_rows:
            data = data.replace(b"\0", UNDECODED.encode())
        if b"\0" in data or (is_start and UNDECODED.encode() in data.partition(b"\n")[0]):
            raise not_text(name)
        is_start = is_start and b"\n" not in data
        data, rest = _whole_lines(rest + data, last, name)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if data or last:
            yield ByteChunk(data.removesuffix(b"\x1a"), last)


def _whole_lines(data: bytes, last: bool, name: str) -> tuple[bytes, bytes]:
    """Cut after the last line end. A final carriage return may be half of one, so it waits."""
    if last:
        return data, b""
    end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    check_row_size(len(data) - end, name)
    return data[:end], data[end:]


def _detect_encoding(data: bytes, trained: str | None) -> str:
    from charset_normalizer import from_bytes

    # Cells are not prose, so the library's score for messy text is off, and the order decides.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=9, preemptive_behaviour=False)
    found = min((match.encoding for match in matches), key=_ENCODINGS.index, default="cp1252")
    is_unicode = found == "utf_16" or (found == "utf_8" and b"\0" not in data)
    return found if is_unicode else trained or found


def _decoder(encoding: str, name: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # refuses codecs that are not for text, such as zip
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError) as error:
        cure = "try utf-8, utf-16, cp1252 or latin-1"
        raise SvmError(f"unknown --encoding {encoding}", name, cure) from error


def not_text(name: str) -> SvmError:
    cure = "save it as UTF-8, or name the right one with --encoding, such as cp1252 or utf-16-le"
    return SvmError("this is not text, or not in the expected encoding", name, cure)
