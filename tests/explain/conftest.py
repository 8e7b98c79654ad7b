import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def blobs():
    """Three overlapping classes in columns of unlike scales, with a number and row weights."""
    random = np.random.default_rng(0)
    codes = np.arange(150) % 3
    frame = pd.DataFrame(
        {
            "a": 50 + 10 * (codes + random.normal(size=150)),
            "b": 0.1 * ((codes == 1) + random.normal(size=150)),
            "noise": random.normal(size=150),
            "w": random.uniform(0.5, 3, 150),
            "kind": np.array(["p", "q", "r"])[codes],
        }
    )
    frame["flag"] = np.where(codes == 2, "yes", "no")
    frame["amount"] = 3 * frame["a"] - 200 * frame["b"] + random.normal(0, 9, 150)
    return frame
