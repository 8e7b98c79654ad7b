"""Small tables for the tests of steps, and the columns that come out."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from svmcli.files.table import Table
from svmcli.steps import Supervision, parse_recipe
from svmcli.steps.engine.recipe import learn_steps


def table(columns, sparse=None):
    """Return a table from a dict or a DataFrame; `sparse` adds the columns s0, s1, ..."""
    frame = pd.DataFrame(columns).reset_index(drop=True)
    types = {"i": float, "f": float, "M": "datetime64[us]", "O": "category"}
    frame = frame.astype({name: types[frame[name].dtype.kind] for name in frame})
    if sparse is None:
        return Table(frame)
    frame = frame.reindex(range(sparse.shape[0]))
    names = [f"s{number}" for number in range(sparse.shape[1])]
    return Table(frame, sparse=csr_array(sparse), sparse_names=names)


def numbers(matrix):
    return table({f"s{number}": column for number, column in enumerate(np.asarray(matrix).T)})


def frame_of(data):
    """Return columns as a DataFrame, with text as str and all else as floats."""
    return pd.DataFrame(
        {
            name: pd.Series(data.categories[name].texts(), dtype="str")
            if name in data.categories
            else data.values([name])[0]
            for name in data.kinds
        },
        index=range(len(data)),
    )


def learned(entries, training, **options):
    options.setdefault("target", any_target(training))
    return learn_steps(parse_recipe(entries), training, **options)[0]


def any_target(training):
    """Return a target for a step that needs one. It is the same for a row in any first rows."""
    return Supervision("regression", np.arange(len(training)) % 3 + np.arange(len(training)) / 50)


def baked(entries, training, new=None, **options):
    """Learn the steps, and return what they make of the training rows or of new ones."""
    recipe = learned(entries, training, **options)
    return frame_of(recipe.transform(training if new is None else new, **options))
