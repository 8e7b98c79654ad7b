"""Splitting one table into a training file and a test file, by the rules of `--holdout`."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.decisions import Decision, log_decisions
from svmcli.dataset.inference import make_dataset, reading_decisions
from svmcli.dataset.roles import reading_hints
from svmcli.dataset.sources import Source, open_table
from svmcli.errors import SvmError
from svmcli.files.options import Format
from svmcli.files.outputs import check_output, open_output
from svmcli.files.privacy import privacy_scope
from svmcli.files.table import Table
from svmcli.files.writing import format_of, libsvm_lines, write_frames
from svmcli.resampling import make_holdout
from svmcli.runtime.log import counted, log_info, log_warning
from svmcli.settings.declared import Settings, read_options

DEFAULT_HOLDOUT = 0.25
# A sign, a leading zero, or more digits than a float holds.
_LABEL_LIKE = re.compile(r"^(?:\+|0\d|-?\d{16,}$)", re.MULTILINE)
_DELIMITED = ("csv", "tsv")


@privacy_scope()
def split(
    data: Source,
    train: str | os.PathLike[str] | None = None,
    test: str | os.PathLike[str] | None = None,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the training and the test rows, and write them to any files named.

    Every row goes to one side, with its cells as written; one with no target goes to training.
    """
    settings = replace(read_options(options), derive=())
    paths = [os.fspath(path) if path else None for path in (train, test)]
    source = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    if paths[0] and paths[1] and os.path.realpath(paths[0]) == os.path.realpath(paths[1]):
        raise SvmError("the training and the test file are the same", "--test", "name another")
    for path in filter(None, paths):
        format_of(path)
        check_output(path, [source])
    table = open_table(data, settings, reading_hints(settings))
    log_decisions(reading_decisions(table))
    for path in filter(None, paths):
        if table.sparse is not None and format_of(path, "libsvm") != "libsvm":
            what = "sparse data is split into LIBSVM files"
            raise SvmError(what, path, "end the name in .libsvm")
    share = settings.holdout or DEFAULT_HOLDOUT
    dataset = _dataset(table, replace(settings, holdout=share))
    _, held, notes = make_holdout(dataset.design, share, settings.seed)
    test_rows = dataset.rows[held]
    sides = (np.delete(np.arange(len(table)), test_rows), test_rows)
    log_warning(*notes)
    log_info(f"{counted(len(sides[0]))} to train on, and {len(sides[1])} to test on")
    _write_sides(table, sides, paths, settings.no_header)
    return sides


def _write_sides(
    table: Table, sides: Sequence[np.ndarray], paths: Sequence[str | None], no_header: bool
) -> None:
    """Replace both files or neither, as a new side beside an old one would share rows with it."""
    cells = cache(partial(_cells, table))
    with ExitStack() as drafts:
        for path, rows in zip(paths, sides, strict=True):
            if not path:
                continue
            stream = drafts.enter_context(open_output(path))
            format = format_of(path)
            if table.sparse is not None:
                labels = table.written(table.frame.columns[0])[rows]
                stream.writelines(libsvm_lines(labels, table.sparse[rows], table.sparse_names))
            else:
                side = cells(format in _DELIMITED).take(rows)
                if no_header and format in _DELIMITED:  # the first row takes the header's place
                    side = side.iloc[1:].set_axis(side.iloc[0].fillna(""), axis=1)
                write_frames(side, stream, format)
            stream.flush()


def _dataset(table: Table, settings: Settings) -> Dataset:
    """Give the columns their roles, doing without a target or predictors if there are none."""
    record: list[Decision] = []
    try:
        dataset = make_dataset(table, settings, record)
    except SvmError as error:
        if settings.target is not None or settings.task is not None or not len(table):
            raise
        settings = replace(settings, task="novelty")
        dataset = make_dataset(table, settings, [])
        record = [
            Decision(
                "target",
                None,
                f"not stratified by a target, because {error.what}",
                "--target names one",
            )
        ]
    log_decisions(record)
    if dataset.roles.predictors:
        return dataset
    return make_dataset(table, replace(settings, features=("*",), id=(), ignore=()), [])


def _cells(table: Table, delimited: bool) -> pd.DataFrame:
    """Return the cells as written, or their values where the text could be misread.

    One side may lack the rows that showed a decimal comma, or the order of day and month. A format
    that has types also gets numbers as numbers, unless they are labels such as 007.
    """
    kinds = dict(zip(table.names, table.kinds, strict=True))
    added = set(table.form_columns.values())
    formats = {name: table.formats.get(name, {}) for name in table.frame if name not in added}
    typed = [name for name in formats if kinds[name] == "date" and not formats[name].get("clock")]
    names = [name for name in formats if kinds[name] != "date" or formats[name].get("clock")]
    written = table.written_block(names)
    is_text = [
        kinds[name] != "number" or not _needs_values(cells, formats[name], delimited)
        for name, cells in zip(names, written.T, strict=True)
    ]
    text = pd.DataFrame(written, columns=names, dtype=object).loc[:, is_text]
    typed += [name for name in names if name not in text]
    return pd.concat([text, table.frame[typed]], axis=1)[list(formats)]


def _needs_values(cells: np.ndarray, format: Format, delimited: bool) -> bool:
    if "forms" in format:  # the value of <0.5 would lose its limit
        return False
    if not delimited:
        return not _LABEL_LIKE.search("\n".join(cells))
    has_marks = format.get("decimal") == "," and any("," in cell or "." in cell for cell in cells)
    return has_marks or "multiplied" in format
