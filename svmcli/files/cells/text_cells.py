"""Columns of text, held as categories so that work is done once for each distinct value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def relabel(cells: pd.Categorical, labels: Sequence[str | None] | pd.Index) -> pd.Categorical:
    """Give each category a new label. Equal labels merge, and None makes its cells missing."""
    codes, categories = pd.factorize(pd.Index(labels, dtype="str"), sort=True)
    if np.array_equal(codes, np.arange(len(codes))):
        codes = cells.codes
    else:
        codes = np.append(codes, -1).astype(cells.codes.dtype).take(cells.codes)
    return pd.Categorical.from_codes(codes, categories, validate=False)


def as_text(column: pd.Series) -> pd.Categorical:
    """Return any column as trimmed text, empty where missing, and with 1.0 written as 1."""
    if column.dtype == object:
        # Factorizing would merge True with 1, and cannot hash a list.
        column = column.map(spell, na_action="ignore").astype("str")
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
        values = column.array.categories
    else:
        codes, values = pd.factorize(column)
    if isinstance(values, pd.DatetimeIndex):
        values = values.astype("str")
    elif values.dtype != "str":
        values = pd.Index([spell(value) for value in values.tolist()], dtype="str")
    labels = values.str.strip()
    if not labels.str.isascii().all():
        labels = labels.str.normalize("NFC").str.replace("\u00a0", " ")
    if (codes < 0).any():
        codes = np.where(codes < 0, len(labels), codes.astype(np.intp))
        labels = labels.insert(len(labels), "")
    return relabel(pd.Categorical.from_codes(codes, pd.RangeIndex(len(labels))), labels)


def spell(value: object) -> str:
    """Return a value as text, with a whole number written without its `.0`."""
    if isinstance(value, bytes):  # Impala and Hive write text to Parquet without marking it so
        return value.decode(errors="backslashreplace")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
