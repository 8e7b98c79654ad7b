"""The model file: a zip of one JSON document and .npy arrays. It holds data and never code.

`model.json` is `{"format": 3, "content": ...}`. In the content, an object with the key `$`
stands for something that JSON lacks: an array, a sparse matrix, a float that is not finite,
or a mapping that itself has the key `$`. The last member, `seal`, lists the checksums of the
others, which binds them together: parts of two models, or an edited one, are not taken for a model.
"""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from svmcli.errors import SvmError
from svmcli.files.outputs import MODEL, open_output
from svmcli.files.privacy import note_source
from svmcli.files.streams import open_input

FORMAT = 3
"""The format that is written. The formats differ only in the content, which the model migrates."""
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_EXPANSION = 100
"""Members are written uncompressed, so no model unpacks to far more than its file's size."""

_DOCUMENT = "model.json"
_SEAL = "seal"
_ZIP_START = b"PK\x03\x04"
_ZIP_END_BYTES = 2**17  # a zip's directory is announced within so many bytes of its end
_REMAKE = "copy it again, or fit it again"


def save_archive(path: str | Path, content: Mapping[str, Any], default_name: bool = False) -> None:
    """Save JSON values, numpy arrays and sparse matrices, nested in lists and str-keyed dicts.

    Equal content gives equal bytes. Tuples come back as lists, arrays of strings as object
    arrays, and sparse matrices as `csr_array`.
    """
    arrays: list[np.ndarray] = []
    document = json.dumps({"format": FORMAT, "content": _pack(content, arrays)}).encode()
    _check_size(len(document) + sum(array.nbytes for array in arrays), MAX_UNPACKED_BYTES, path)
    packed = io.BytesIO()  # zipfile writes other bytes to a stream that cannot seek
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(_member(_DOCUMENT), document)
        for number, array in enumerate(arrays):
            with archive.open(_member(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        archive.writestr(_member(_SEAL), _seal(archive))
    with open_output(path, MODEL, default_name) as stream:
        stream.write(packed.getbuffer())


def load_archive(path: str | Path) -> tuple[int, dict[str, Any]]:
    """Return the format number and the content of a model file, after verifying its checksums."""
    with open_input(path) as stream:
        note_source(stream)
        start = stream.read(len(_ZIP_START))
        if not start or not _ZIP_START.startswith(start):
            raise _not_a_model(path)
        data = start + stream.read()
    if not zipfile.is_zipfile(io.BytesIO(data[-_ZIP_END_BYTES:])):
        raise SvmError("the model file is truncated", str(path), _REMAKE)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _read_content(archive, len(data), path)
    except (SvmError, MemoryError):
        raise
    except Exception as error:  # zipfile, json and NumPy raise a dozen types for damaged bytes
        raise SvmError(f"the model file is damaged ({error})", str(path), _REMAKE) from error


def _read_content(
    archive: zipfile.ZipFile, size: int, path: str | Path
) -> tuple[int, dict[str, Any]]:
    if _DOCUMENT not in archive.namelist():
        raise _not_a_model(path)
    unpacked = sum(member.file_size for member in archive.infolist())
    _check_size(unpacked, min(MAX_UNPACKED_BYTES, MAX_EXPANSION * size), path)
    document = json.loads(_read_member(archive, _DOCUMENT))
    if not isinstance(document, dict) or "format" not in document:
        raise _not_a_model(path)
    if document["format"] > FORMAT:
        what = f"the model has the newer format {document['format']}; this release reads {FORMAT}"
        raise SvmError(what, str(path), "upgrade svmcli")
    if document["format"] not in range(1, FORMAT + 1):
        raise ValueError("its format is unknown")
    content = dict(_unpack(document["content"], archive, set()))
    if _read_member(archive, _SEAL) != _seal(archive):
        raise ValueError("its parts were changed after it was written")
    return int(document["format"]), content


def _seal(archive: zipfile.ZipFile) -> bytes:
    """Return the checksums of all other members, as JSON."""
    checksums = {each.filename: each.CRC for each in archive.infolist() if each.filename != _SEAL}
    return json.dumps(checksums, sort_keys=True).encode()


def _not_a_model(path: str | Path) -> SvmError:
    return SvmError("this is not a model file", str(path), "give the .svm file that svm fit wrote")


def _check_size(size: int, limit: int, path: str | Path) -> None:
    if size > limit:
        what = f"the model's unpacked size of {size:,} bytes passes the limit of {limit:,}"
        raise SvmError(what, str(path), "fit it again, with --approximate if it is that large")


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # dated 1980, whenever it is written
    member.create_system = 3  # Unix, wherever it is written
    member.external_attr = 0o644 << 16
    return member


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return a value in JSON's types, moving its numeric arrays to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": str(value)}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _pack(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OUT":
            return {"$": "strings", "shape": value.shape, "value": value.ravel().tolist()}
        arrays.append(np.asarray(value, order="C"))
        return {"$": "array", "value": f"{len(arrays) - 1}.npy"}
    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        parts = _pack([matrix.data, matrix.indices, matrix.indptr], arrays)
        return {"$": "sparse", "shape": _pack(matrix.shape, arrays), "value": parts}
    if isinstance(value, Mapping):
        packed = {key: _pack(item, arrays) for key, item in value.items()}
        return {"$": "pairs", "value": list(packed.items())} if "$" in packed else packed
    return value


def _unpack(value: Any, archive: zipfile.ZipFile, seen: set[str]) -> Any:
    """Undo `_pack`. `seen` collects the members that have been read."""
    if isinstance(value, list):
        return [item if type(item) is str else _unpack(item, archive, seen) for item in value]
    if not isinstance(value, dict):
        return value
    if "$" not in value:
        return {key: _unpack(item, archive, seen) for key, item in value.items()}
    inner = _unpack(value["value"], archive, seen)
    match value["$"]:
        case "float":
            return float(inner)
        case "pairs":
            return dict(inner)
        case "strings":
            return np.array(inner, dtype=object).reshape(value["shape"])
        case "array" if inner not in seen:  # once each, or the size limit would not hold
            seen.add(inner)
            return _read_array(_read_member(archive, inner))
        case "sparse":
            from scipy.sparse import csr_array

            matrix = csr_array(tuple(inner), shape=tuple(value["shape"]))
            matrix.check_format(full_check=True)  # compiled loops trust the indices
            return matrix
    raise ValueError(f"unexpected {value['$']}")


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"unknown compression of {name}")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)


def _read_array(data: bytes) -> np.ndarray:
    """Read a .npy member. `np.load` would allocate whatever size a damaged header claims."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if fortran else "C").copy()
