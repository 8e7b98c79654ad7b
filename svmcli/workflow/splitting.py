"""One table into a training file and a test file, by the rules of `--holdout`."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.archive import check_result_path
from svmcli.files.privacy import privacy_scope
from svmcli.files.table import Table
from svmcli.files.writing import format_of, libsvm_lines, open_output, write_frames
from svmcli.resampling import make_holdout
from svmcli.workflow.data.dataset import Dataset, make_dataset
from svmcli.workflow.data.roles import reading_hints
from svmcli.workflow.data.sources import Source, open_table
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.settings.declared import Settings, read_options

DEFAULT_HOLDOUT = 0.25
# A sign, a leading zero, or more digits than a float holds.
_LABEL_LIKE = r"\+|0\d|-?\d{16,}$"


@privacy_scope()
def split(
    data: Source,
    train: str | os.PathLike[str] | None = None,
    test: str | os.PathLike[str] | None = None,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training and the test rows, written to `train` and `test` if given.

    Every row goes to one side, with its cells as written; one with no target goes to training.
    """
    settings = read_options(options)
    paths = [os.fspath(path) if path else None for path in (train, test)]
    source = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    if paths[0] and paths[1] and os.path.realpath(paths[0]) == os.path.realpath(paths[1]):
        raise SvmError("the training and the test file are the same", "--test", "name another")
    for path in filter(None, paths):
        format_of(path)
        check_result_path(path, [source])
    table = open_table(data, settings, reading_hints(settings))
    log_info(*table.notes)
    for path in filter(None, paths):
        if table.sparse is not None and format_of(path, "libsvm") != "libsvm":
            raise SvmError(
                "sparse data is split into LIBSVM files", path, "end the name in .libsvm"
            )
    dataset = _dataset(table, settings)
    _, held, notes = make_holdout(
        dataset.design, settings.holdout or DEFAULT_HOLDOUT, settings.seed
    )
    sides = np.delete(np.arange(len(table)), dataset.rows[held]), dataset.rows[held]
    log_info(*notes, f"{counted(len(sides[0]))} to train on, and {len(sides[1])} to test on")
    with ExitStack() as drafts:  # a new side beside an old one would share rows with it
        for destination, rows in zip(paths, sides, strict=True):
            if destination:
                stream = drafts.enter_context(open_output(destination))
                _write(table.take(rows), stream, format_of(destination), settings)
                stream.flush()
    return sides


def _dataset(table: Table, settings: Settings) -> Dataset:
    """Splitting needs neither a usable target nor predictors, but is better for having them."""
    try:
        dataset = make_dataset(table, settings)
    except SvmError as error:
        if settings.target is not None or settings.task is not None or not len(table):
            raise
        settings = replace(settings, task="novelty")
        dataset = make_dataset(table, settings)
        log_info(f"not stratified by a target, because {error.what} (--target names one)")
    if dataset.roles.predictors:
        return dataset
    return make_dataset(table, replace(settings, features=("*",), id=(), ignore=()))


def _write(table: Table, stream: BinaryIO, format: str, settings: Settings) -> None:
    if table.sparse is not None:
        labels = table.written(table.frame.columns[0])
        stream.writelines(libsvm_lines(labels, table.sparse, table.sparse_names))
        return
    delimited = format in ("csv", "tsv")
    frame = pd.DataFrame({name: _cells(table, name, delimited) for name in table.frame})
    if settings.no_header and delimited:
        frame = frame.iloc[1:].set_axis(frame.iloc[0].fillna(""), axis=1)
    write_frames(frame, stream, format)


def _cells(table: Table, name: str, delimited: bool) -> Any:
    """As written; but typed in a format that has types, or where the text could be misread.

    One side may lack the rows that told a decimal comma, or the order of day and month.
    """
    column = table.frame[name]
    written = table.written(name)
    if column.dtype.kind == "M":
        return column
    if column.dtype.kind == "f":
        spellings = written.categories.str
        if delimited:
            typed = (
                table.formats.get(name, {}).get("decimal") == ","
                and spellings.contains("[,.]").any()
            )
        else:
            typed = not spellings.match(_LABEL_LIKE).any()
        if typed:
            return column
    return pd.array(written, "str")
