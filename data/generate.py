"""Writes the simulated example tables beside this file: python data/generate.py"""

from pathlib import Path

import numpy as np
import pandas as pd


def clouds(random: np.random.Generator, centre: float) -> pd.DataFrame:
    low = random.normal(0.2, 0.12, (40, 2))
    high = random.normal(centre, 0.12, (40, 2))
    x1, x2 = np.vstack([low, high]).T
    return pd.DataFrame({"x1": x1, "x2": x2, "class": np.repeat(["low", "high"], 40)})


def rings(random: np.random.Generator) -> pd.DataFrame:
    radius = np.repeat([1.0, 2.0], 100) + random.normal(0, 0.22, 200)
    angle = random.uniform(0, 2 * np.pi, 200)
    x1 = radius * np.cos(angle)
    x2 = radius * np.sin(angle)
    return pd.DataFrame({"x1": x1, "x2": x2, "class": np.repeat(["inner", "outer"], 100)})


def sine(random: np.random.Generator) -> pd.DataFrame:
    x = np.sort(random.uniform(0, 4 * np.pi, 200))
    return pd.DataFrame({"x": x, "y": np.sin(x) + random.normal(0, 0.2, 200)})


def tables() -> dict[str, pd.DataFrame]:
    seeded = np.random.default_rng
    return {
        "separable.csv": clouds(seeded(1), 0.7),
        "overlapping.csv": clouds(seeded(1), 0.45),
        "rings.csv": rings(seeded(2)),
        "sine.csv": sine(seeded(3)),
    }


if __name__ == "__main__":
    for name, table in tables().items():
        table.round(4).to_csv(Path(__file__).with_name(name), index=False, lineterminator="\n")
