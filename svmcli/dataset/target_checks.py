"""Rules about the target's values: codes for a gap, a lone extreme, the floor, copies."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.decisions import Decision
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.cells.text_cells import spell
from svmcli.settings.declared import Settings
from svmcli.steps import Columns, target_scaling
from svmcli.steps.wild import MIN_ROWS_FOR_WILD_VALUES

# A code for a gap lies at least this many of the other values' standard deviations beyond them.
MIN_CODE_DISTANCE = 3
# A lone value is extreme if it lies this many times the range of the other values beyond them.
MIN_EXTREME_DISTANCE = 10
# A copy of the target is looked for in a sample of this many rows.
SAMPLED_ROWS = 1000
# Columns agree by chance with fewer rows outside the commonest class, or fewer distinct numbers.
MIN_EVIDENCE = 10
# A copy of a number may be rounded, but changes with it, and only with it, this often.
MIN_COPY_AGREEMENT = 0.9

_ALL_NINES = re.compile(r"-?99+(?:\.9+)?")


def refuse_gap_code(dataset: Dataset, real: Sequence[float]) -> None:
    """Stop if a regression's least or greatest target may be a code for a gap, such as -9999.

    Either reading would give a very different model, and a wrong one would go unnoticed.
    """
    y = dataset.y
    for value in {y.min(), y.max()}.difference(real):
        others = y[y != value]
        count = len(y) - len(others)
        if count < 2 or len(others) < 2 or others.min() == others.max():
            continue
        is_far = np.abs(others - value).min() > MIN_CODE_DISTANCE * target_scaling(others)[1]
        text = spell(float(value))
        if is_far and (_ALL_NINES.fullmatch(text) or value < 0 <= others.min()):
            raise SvmError(
                f"{count} rows hold {text}, far from the other values, so it may mean missing",
                dataset.table.where(dataset.rows[np.argmax(y == value)], dataset.target.name),
                f"add --na {text} if it does, or --not-na {text} if it is real",
            )


def with_range(target: Target, y: np.ndarray, settings: Settings, record: list[Decision]) -> Target:
    """Return a regression's target with the floor of its predictions and its training limits."""
    floor = settings.min_prediction
    if floor is None and not settings.classic_recipe and y.min() >= 0:
        floor = 0.0
        text = f"no prediction is below 0, as {target.name} is never negative"
        record.append(Decision("floor", target.name, text, "--min-prediction changes it", "detail"))
    target = replace(target, floor=None if isinstance(floor, str) else floor)
    if settings.classic_recipe or len(y) < MIN_ROWS_FOR_WILD_VALUES:
        return target
    least, low, high, greatest = np.partition(y, [0, 1, -2, -1])[[0, 1, -2, -1]].tolist()
    reach = MIN_EXTREME_DISTANCE * (high - low)
    limits = [-np.inf, np.inf]
    for side, (value, edge) in enumerate([(least, low), (greatest, high)]):
        if abs(value - edge) > reach > 0 and value not in settings.not_na:
            limits[side] = edge
            text = (
                f"one {target.name} of {spell(value)} lies far from the rest, and is trained on as "
                f"{spell(edge)}, though scored as it is"
            )
            overrule = f"--not-na {spell(value)} keeps it"
            record.append(Decision("lone extreme", target.name, text, overrule, "warning"))
    return replace(target, limits=(limits[0], limits[1]))


def note_target_copies(dataset: Dataset, record: list[Decision]) -> None:
    """Warn of each predictor that is the target under another name, in other words or units."""
    target = dataset.target
    if target.task == "novelty":
        return
    # The sample is sorted by the target, and has both ends of it and so the rarest classes too.
    by_target = np.argsort(dataset.y)
    rows = by_target[np.unique(np.linspace(0, len(dataset) - 1, SAMPLED_ROWS).astype(np.intp))]
    for name in _copies(dataset.columns.take(rows), dataset.y[rows], target.task):
        text = f"{name} is the target {target.name} in another form, so every score flatters"
        record.append(Decision("target copy", name, text, f"--ignore {name}", "warning"))


def _copies(columns: Columns, y: np.ndarray, task: str) -> list[str]:
    """Return the columns that map one to one to the classes, or monotonically to a sorted `y`."""
    names = [*columns.number_names, *(columns.categories if task == "classification" else ())]
    _, starts, counts = np.unique(y, return_index=True, return_counts=True)
    # The range of each column within each value of the target: (columns, values).
    values = columns.values(names)
    low = np.minimum.reduceat(values, starts, axis=1)
    high = np.maximum.reduceat(values, starts, axis=1)
    if task == "classification":
        if len(y) - counts.max() < MIN_EVIDENCE:
            return []
        places = np.flatnonzero((low == high).all(axis=1))
        return [names[at] for at in places if len(np.unique(low[at])) == len(starts)]
    if len(starts) <= MIN_EVIDENCE:
        return []
    rises = (high[:, :-1] <= low[:, 1:]).all(axis=1)
    falls = (low[:, :-1] >= high[:, 1:]).all(axis=1)
    agreement = np.minimum((low == high).mean(axis=1), (low[:, 1:] != low[:, :-1]).mean(axis=1))
    return [names[at] for at in np.flatnonzero((rises | falls) & (agreement >= MIN_COPY_AGREEMENT))]
