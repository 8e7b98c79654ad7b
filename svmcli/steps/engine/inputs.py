"""Which columns a step works on, and how new data is matched to the columns of training."""

from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.files.selectors import fold, select_columns
from svmcli.steps.engine.category import Category, positions
from svmcli.steps.engine.columns import CATEGORY, DATE, NUMBER, SPARSE, TEXT, Columns
from svmcli.steps.engine.step import Step

SELECTOR_KINDS = {NUMBER: "number", SPARSE: "number", CATEGORY: "text", TEXT: "text", DATE: "date"}
_HOLDS = {
    NUMBER: "numbers",
    SPARSE: "sparse numbers",
    CATEGORY: "categories",
    TEXT: "text",
    DATE: "dates",
}


def selected(
    data: Columns, step: type[Step], patterns: list[str] | None, known: dict[str, str] | None = None
) -> list[str]:
    """Return the columns that match and suit the step, in the table's order.

    An unsuitable column is an error if it is named outright, and passed over otherwise.
    `known` adds the columns that filters have dropped. Naming one is no error, since another fold
    may have kept it.
    """
    suitable = data.named(*step.takes)
    if not patterns:
        return suitable if patterns is None else []
    known = known or data.kinds
    kinds = [SELECTOR_KINDS[kind] for kind in known.values()]
    matched = select_columns(patterns, list(known), kinds)
    outright = set(map(fold, patterns))
    for name in matched:
        if known[name] not in step.takes and fold(name) in outright:
            takes = " or ".join(_HOLDS[kind] for kind in step.takes)
            raise SvmError(f"it takes {takes}, but {name} holds {_HOLDS[known[name]]}")
    return list(filter(set(matched).__contains__, suitable))


def conformed(data: Columns, inputs: dict[str, str]) -> Columns:
    """Return exactly the columns `inputs`, in their order and of their kinds."""
    if list(data.kinds.items()) == list(inputs.items()):
        return data
    _require_columns(data, inputs)
    numbers = [name for name, kind in inputs.items() if kind in (NUMBER, DATE)]
    sparse = [name for name, kind in inputs.items() if kind == SPARSE]
    texts = [name for name, kind in inputs.items() if kind in (CATEGORY, TEXT)]
    return replace(
        data,
        kinds=dict(inputs),
        number_names=numbers,
        numbers=data.values(numbers),
        categories={
            name: data.categories.get(name) or Category.from_numbers(data.values([name])[0])
            for name in texts
        },
        sparse_names=sparse,
        sparse=_sparse_columns(data, sparse) if sparse else None,
    )


def _require_columns(data: Columns, inputs: dict[str, str]) -> None:
    """Refuse data that lacks an input column, or has one of another kind.

    A sparse file may leave out columns that are all zero, and an empty column suits any kind.
    """
    optional = SPARSE if data.sparse is not None else None
    absent = [name for name, kind in inputs.items() if name not in data.kinds and kind != optional]
    if absent:
        raise SvmError(
            f"the model needs columns that are missing: {listed(absent, most=100)}",
            data.source,
            "give the data the columns that it had in training",
        )
    for name, kind in inputs.items():
        found = data.kinds.get(name, kind)
        fits = found == kind or (found in (NUMBER, SPARSE) and kind != DATE)
        if not fits and {found, kind} != {CATEGORY, TEXT} and data.complete([name]).any():
            raise SvmError(
                f"the column {name} holds {_HOLDS[found]}, but held {_HOLDS[kind]} in training",
                data.source,
            )


def _sparse_columns(data: Columns, names: list[str]) -> object:
    """Return a csr_array (rows, names), with zeros for the columns that the data lacks."""
    from scipy.sparse import csr_array, hstack

    present = [name for name in names if name in data.kinds]
    zeros = csr_array(np.zeros((len(data), 1)))
    padded = hstack([csr_array(data.matrix(present)), zeros], format="csr")
    return padded[:, positions(names, present)]
