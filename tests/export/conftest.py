import os

import numpy as np
import pandas as pd
import pytest

from tests.conftest import ROOT

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def penguins():
    return pd.read_csv(ROOT / "data" / "penguins.csv")


@pytest.fixture(scope="session")
def awkward(penguins):
    """Return the penguins, and again with gaps, unseen levels, far values and empty rows."""
    rng = np.random.default_rng(0)
    frame = penguins.sample(frac=1, random_state=0, ignore_index=True)
    frame.loc[::7, "island"] = "Atlantis"
    frame.loc[::11, "year"] = 1999
    frame.loc[::13, "bill_depth_mm"] *= -1
    frame.loc[::17, "flipper_length_mm"] *= 2
    frame = frame.mask(rng.random(frame.shape) < 0.08)
    frame.loc[:1] = np.nan
    return pd.concat([penguins, frame], ignore_index=True)
