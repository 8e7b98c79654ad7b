"""Reading LIBSVM's sparse format: `label index:value ...`, where an absent value is 0."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import ALWAYS_COLUMNS, Hints, ReadOptions
from svmcli.files.selectors import select_columns
from svmcli.files.streams import ByteChunk
from svmcli.files.table import Table

_LABEL = re.compile(rb"[^\s:]*+(?!:)|")
_MAX_INDEX_DIGITS = 7  # a longer name is looked for in the file, but not made a column of zeros


def libsvm_tables(
    chunks: Iterable[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """Yield tables with the column `label`, and sparse columns that are named by their index."""
    digits = [name for name in hints.names if name.isascii() and name.isdigit()]
    expected = [int(name) for name in digits if len(name) <= _MAX_INDEX_DIGITS]
    first_line = 1
    first_row = 0
    for data, _ in chunks:
        if hints.precomputed and hints.sparse:
            data = data.replace(b"0:?", b"0:0")  # LIBSVM lets a new row's serial number be anything
        bodies = (line.partition(b"#")[0].strip() for line in data.split(b"\n"))
        rows = {line: body for line, body in enumerate(bodies, first_line) if body}
        first_line += data.count(b"\n")
        if not rows:
            continue
        labels = [next(_LABEL.finditer(text))[0] for text in rows.values()]
        if hints.sparse:  # new rows may have any label or none
            pairs = zip(rows.items(), labels, strict=True)
            rows = {line: b"0 " + text[len(label) :] for (line, text), label in pairs}
        read = partial(
            frame_table, options=options, hints=hints, source=source, first_row=first_row
        )
        places = read(pd.DataFrame(index=range(len(rows))), lines=list(rows))
        sparse, indices = _compacted(_matrix(list(rows.values()), places, 0), expected)
        cells = pd.DataFrame({"label": [label.decode() for label in labels]})
        table = replace(read(cells, lines=list(rows)), errors=places.errors)
        table = replace(table, sparse=sparse, sparse_names=list(map(str, indices.tolist())))
        yield _with_index_zero_settled(table, hints) if indices[0] == 0 else table
        first_row += len(rows)


def _with_index_zero_settled(table: Table, hints: Hints) -> Table:
    """Refuse an index 0 that training lacked, or use it as the serial number of a kernel's row.

    A serial number names the column that holds the kernel values against that row. The columns
    are put in the order of the rows, as a precomputed kernel has them in any other table.
    """
    values = table.column("0").to_numpy()
    if hints.counts_from_one and values.any():
        what = "this row has the index 0, but the model was trained on indices from 1"
        cure = "write the file with indices from 1 (zero_based=False in scikit-learn)"
        for row in np.flatnonzero(values).tolist():
            table.refuse(row, None, what, cure)
    if not hints.precomputed or hints.formats is not None or (values % 1).any() or values.min() < 1:
        return table
    serials = [f"{value:.0f}" for value in values]
    wrong = pd.Index(serials).duplicated() | ~pd.Index(serials).isin(table.sparse_names)
    if wrong.any():
        row = int(wrong.argmax())
        what = f"the serial number {serials[row]} is repeated, or no column has that index"
        raise SvmError(what, table.where(row), "number the rows from 1 at index 0")
    named = select_columns(hints.text, ["0"], strict=False)  # as by --ignore 0
    return table.select(["label", *named, *serials])


def _compacted(matrix: Any, expected: list[int]) -> tuple[Any, np.ndarray]:
    """Return the matrix with a column for each index that needs one, and those indices.

    Far indices that never occur get none, so the work follows the values and not the largest index.
    """
    near = np.arange(1, min(max(matrix.shape[1], *expected, 2), ALWAYS_COLUMNS + 1))
    indices = np.unique(np.concatenate([near, matrix.indices, np.array(expected, int)]))
    places = np.searchsorted(indices, matrix.indices).astype(matrix.indices.dtype)
    shape = (matrix.shape[0], len(indices))
    return type(matrix)((matrix.data, places, matrix.indptr), shape=shape), indices


def _matrix(texts: list[bytes], table: Table, start: int) -> Any:
    """Parse the table's rows from `start` on. scikit-learn names no bad row, so bisection does."""
    from scipy.sparse import vstack

    try:
        return _parse(texts)
    except (ValueError, OverflowError) as error:
        problem = str(error).rstrip(".")
    if len(texts) == 1:
        cure = "write a numeric label, then index:value pairs with rising indices below 2**31"
        table.refuse(start, None, f"not valid LIBSVM data: {problem}", cure)
        return _parse([b"0"])
    half = len(texts) // 2
    parts = [_matrix(texts[:half], table, start), _matrix(texts[half:], table, start + half)]
    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], width)
    return vstack(parts, format="csr")


def _parse(texts: list[bytes]) -> Any:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    matrix, _ = load_svmlight_file(io.BytesIO(b"\n".join(texts)), zero_based=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError("a value is infinite or missing")
    return csr_array(matrix)
