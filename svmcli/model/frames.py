"""Convert tables to arrays and plain values, which a model file can hold, and back."""

from typing import Any

import numpy as np
import pandas as pd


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
    if column.dtype.kind == "O":
        return {"cells": column.astype(object).where(column.notna(), None).tolist()}
    return {"values": column.to_numpy()}


def restore_frame(state: dict[str, Any]) -> pd.DataFrame:
    """Restore what `frame_state` returned."""
    others = {name: _restore_column(saved) for name, saved in state["others"].items()}
    floats = pd.DataFrame(state["floats"], columns=[n for n in state["names"] if n not in others])
    return pd.concat([floats, pd.DataFrame(others, index=floats.index)], axis=1)[state["names"]]


def _restore_column(saved: dict[str, Any]) -> Any:
    if "codes" in saved:  # in the sampled rows of format 1
        return pd.Categorical.from_codes(saved["codes"], pd.Index(saved["levels"], dtype="str"))
    return np.array(saved["cells"], object) if "cells" in saved else saved["values"]
