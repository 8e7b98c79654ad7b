"""LIBSVM's sparse format: `label index:value ...`, where an absent value is 0."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import ALWAYS_COLUMNS, Hints, ReadOptions
from svmcli.files.streams import ByteChunk
from svmcli.files.table import Table

_LABEL = re.compile(rb"[^\s:]*+(?!:)|")


@dataclass
class _Lines:
    """The `RowSource` of a table whose first row is the file's row `first`."""

    labels: pd.Categorical
    lines: np.ndarray
    first: int

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        return self.labels.take(rows - self.first) if name == "label" else None

    def place(self, row: int) -> str:
        return f"line {self.lines[row - self.first]}"


def libsvm_tables(
    blocks: Iterable[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """The column `label`, and sparse columns named by their index."""
    expected = [
        int(name) for name in hints.names if name.isascii() and name.isdigit() and len(name) < 8
    ]
    line = row = 0
    for data, _ in blocks:
        numbered = enumerate(data.split(b"\n"), line + 1)
        rows = {at: body for at, text in numbered if (body := text.partition(b"#")[0].strip())}
        line += data.count(b"\n")
        if not rows:
            continue
        labels = [_LABEL.match(text)[0] for text in rows.values()]  # type: ignore[index]
        if hints.sparse:
            pairs = zip(rows.items(), labels, strict=True)
            rows = {at: b"0 " + text[len(label) :] for (at, text), label in pairs}
        sparse, indices = _columns(_matrix(rows, source), expected)
        cells = pd.DataFrame({"label": [label.decode() for label in labels]})
        table = frame_table(cells, source, options, hints, row)
        yield replace(
            table,
            sparse=sparse,
            sparse_names=list(map(str, indices.tolist())),
            origin=_Lines(table.written("label"), np.array(list(rows)), row),
        )
        row += len(rows)


def _columns(matrix: Any, expected: list[int]) -> tuple[Any, np.ndarray]:
    """The matrix with a column for each index that has one, and those indices.

    Far indices that never occur get none, so the work follows the values and not the largest index.
    """
    near = np.arange(1, min(max(matrix.shape[1], *expected, 2), ALWAYS_COLUMNS + 1))
    indices = np.unique(np.concatenate([near, matrix.indices, np.array(expected, int)]))
    places = np.searchsorted(indices, matrix.indices).astype(matrix.indices.dtype)
    shape = matrix.shape[0], len(indices)
    return type(matrix)((matrix.data, places, matrix.indptr), shape=shape), indices


def _matrix(rows: dict[int, bytes], source: str) -> Any:
    """scikit-learn's errors name no line, so the first bad one is found by halving."""
    texts = list(rows.values())
    try:
        return _parse(texts)
    except (ValueError, OverflowError) as error:
        problem = error
    start = 0
    end = len(texts)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            _parse(texts[start:middle])
            start = middle
        except (ValueError, OverflowError) as error:
            problem = error
            end = middle
    where = f"{source}, line {list(rows)[start]}"
    cure = "write a numeric label, then index:value pairs with rising indices below 2**31"
    raise SvmError(f"not valid LIBSVM data: {str(problem).rstrip('.')}", where, cure)


def _parse(texts: list[bytes]) -> Any:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    matrix, _ = load_svmlight_file(io.BytesIO(b"\n".join(texts)), zero_based=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError("a value is infinite or missing")
    return csr_array(matrix)
