"""LIBSVM's sparse format: `label index:value ...`, where an absent value is 0."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.frames import frame_table
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.streams import Block
from svmcli.files.table import Table

MOST_INDEX = 5_000_000


@dataclass
class _Lines:
    """The `Origin` of a table whose first row is the file's row `first`."""

    labels: pd.Categorical
    lines: np.ndarray
    first: int

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        return self.labels.take(rows - self.first) if name == "label" else None

    def place(self, row: int) -> str:
        return f"line {self.lines[row - self.first]}"


def libsvm_tables(
    blocks: Iterable[Block], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """The column `label`, and sparse columns named by index, up to the largest one expected."""
    indices = [
        int(name) for name in hints.names if name.isascii() and name.isdigit() and len(name) < 8
    ]
    line = row = 0
    for data, _ in blocks:
        numbered = enumerate(data.split(b"\n"), line + 1)
        rows = {at: body for at, text in numbered if (body := text.partition(b"#")[0].strip())}
        line += data.count(b"\n")
        if not rows:
            continue
        matrix = _matrix(rows, source)
        start = 0 if 0 in indices or (matrix.indices == 0).any() else 1
        matrix.resize(len(rows), max(matrix.shape[1], max(indices, default=0) + 1))
        labels = pd.DataFrame(
            {"label": [text.split(None, 1)[0].decode() for text in rows.values()]}
        )
        table = frame_table(labels, source, options, hints, row)
        yield replace(
            table,
            sparse=matrix[:, start:],
            sparse_names=[str(index) for index in range(start, matrix.shape[1])],
            origin=_Lines(table.written("label"), np.array(list(rows)), row),
        )
        row += len(rows)


def _matrix(rows: dict[int, bytes], source: str) -> Any:
    """scikit-learn's errors name no line, so the first bad one is found by halving."""
    texts = list(rows.values())
    try:
        return _parse(texts)
    except (ValueError, OverflowError) as error:
        problem = error
    start, end = 0, len(texts)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            _parse(texts[start:middle])
            start = middle
        except (ValueError, OverflowError) as error:
            problem, end = error, middle
    where = f"{source}, line {list(rows)[start]}"
    cure = "write a numeric label, then index:value pairs with rising indices"
    raise SvmError(f"not valid LIBSVM data: {str(problem).rstrip('.')}", where, cure)


def _parse(texts: list[bytes]) -> Any:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    matrix, _ = load_svmlight_file(io.BytesIO(b"\n".join(texts)), zero_based=True)
    if matrix.shape[1] > MOST_INDEX + 1:
        raise ValueError(f"an index passes the limit of {MOST_INDEX:,}")
    if not np.isfinite(matrix.data).all():
        raise ValueError("a value is infinite or missing")
    return csr_array(matrix)
