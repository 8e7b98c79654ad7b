"""Reading with the default recipe beside pandas and a ColumnTransformer, and each step's growth."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.datasets import table
from benchmarks.timing import Table, measure
from svmcli.files.formats.frames import frame_table
from svmcli.files.reading import read_table
from svmcli.runtime.control import Control
from svmcli.steps import STEPS, Supervision, default_recipe, learn_recipe, step_spec

ROWS = 2000
COLUMNS = 20
_ON_CATEGORIES = {"dummy", "unknown", "novel", "other", "impute_mode"}
_WITH_GAPS = {
    "impute_median",
    "impute_mean",
    "impute_mode",
    "impute_knn",
    "unknown",
    "drop_missing",
}


def _ours(path: Path) -> object:
    data = read_table(str(path))
    return learn_recipe(default_recipe(), data.select(data.names[:-1]), Control())


def _theirs(path: Path) -> object:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    recipe = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    return recipe.fit_transform(pd.read_csv(path).iloc[:, :-1])


def _step_seconds(step: str, rows: int, columns: int) -> float:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(rows, columns))).add_prefix("x")
    if step in _ON_CATEGORIES:
        frame = "level" + frame.clip(upper=8).astype(int).astype(str)
    elif step == "categorical":
        frame = frame.clip(upper=8).round()
    elif step == "date":
        frame = frame.apply(lambda days: pd.to_datetime(days * 100, unit="D"))
    if step in _WITH_GAPS:
        frame = frame.mask(rng.random(frame.shape) < 0.1 / columns)
    data = frame_table(frame)
    steps = [step_spec(step, **({"columns": ["x*"]} if step == "categorical" else {}))]
    if step in _ON_CATEGORIES | {"categorical"}:
        steps += [step_spec("dummy")] * (step != "dummy")
    target = Supervision("regression", rng.normal(size=rows))
    learn = partial(learn_recipe, steps, data, Control(), target=target)
    return min(timeit.repeat(learn, number=1, repeat=3))


def run() -> None:
    report = Table("data", "svmcli s", "pandas and ColumnTransformer s", "share of its time")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("flights", "fashion"):
            path = Path(folder, f"{name}.csv")
            table(name).to_csv(path, index=False)
            ours, theirs = (measure(lambda f=f, p=path: lambda: f(p)) for f in (_ours, _theirs))
            report.row(name, ours, theirs, f"{ours.seconds / theirs.seconds:.2f}")
    print()
    report = Table("step", f"ms at {ROWS:,} x {COLUMNS}", "10x the rows", "10x the columns")
    for step in (name for name in STEPS if name not in ("tfidf", "fingerprint")):
        sizes = (ROWS, COLUMNS), (10 * ROWS, COLUMNS), (ROWS, 10 * COLUMNS)
        base, long, wide = (_step_seconds(step, *size) for size in sizes)
        report.row(step, f"{base * 1e3:.2g}", f"{long / base:.0f}x", f"{wide / base:.0f}x")
