"""Convert tables to arrays and plain values, which a model file can hold, and back."""

from typing import Any

import numpy as np
import pandas as pd

from svmcli.files.table import Table

MAX_SAMPLE_ROWS = 3000
MAX_SAMPLE_BYTES = 4 * 2**20


def frame_state(frame: pd.DataFrame) -> dict[str, Any]:
    """Return the state of a frame. Its floats share one array, since each array is a zip member."""
    floats = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]
    others = frame.drop(columns=floats)
    return {
        "names": frame.columns.tolist(),
        "floats": frame[floats].to_numpy(float),
        "others": {name: _column_state(column) for name, column in others.items()},
    }


def _column_state(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.array.remove_unused_categories()
        return {"codes": used.codes, "levels": used.categories.tolist()}
    if column.dtype.kind == "O":
        return {"cells": column.astype(object).where(column.notna(), None).tolist()}
    return {"values": column.to_numpy()}


def restore_frame(state: dict[str, Any]) -> pd.DataFrame:
    """Restore what `frame_state` returned."""
    others = {name: _restore_column(saved) for name, saved in state["others"].items()}
    floats = pd.DataFrame(state["floats"], columns=[n for n in state["names"] if n not in others])
    return pd.concat([floats, pd.DataFrame(others, index=floats.index)], axis=1)[state["names"]]


def _restore_column(saved: dict[str, Any]) -> Any:
    if "codes" in saved:
        return pd.Categorical.from_codes(saved["codes"], pd.Index(saved["levels"], dtype="str"))
    return np.array(saved["cells"], object) if "cells" in saved else saved["values"]


def table_state(table: Table) -> dict[str, Any]:
    return {
        "frame": frame_state(table.frame),
        "sparse": table.sparse,
        "sparse_names": list(table.sparse_names),
        "rows": table.rows,
    }


def restore_table(state: dict[str, Any], source: str) -> Table:
    """Restore one of the samples of rows that models of format 1 hold."""
    frame = restore_frame(state["frame"])
    return Table(frame, source, state["sparse"], state["sparse_names"], state["rows"])


def sample_size(table: Table, names: list[str]) -> int:
    """How many rows of these columns a snapshot may hold."""
    wanted = set(names)
    kinds = {name: kind for name, kind in table.frame.dtypes.items() if name in wanted}
    texts = (table.frame[name].array.categories for name, kind in kinds.items() if kind.kind == "O")
    shared = sum(levels.str.len().to_numpy().sum() for levels in texts)
    shared += 0 if table.sparse is None else 12 * table.sparse.nnz
    size = 8 * len(kinds) + shared / len(table)
    return max(1, min(MAX_SAMPLE_ROWS, int(MAX_SAMPLE_BYTES / max(size, 1))))
