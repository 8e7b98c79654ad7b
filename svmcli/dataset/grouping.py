"""Finding the rows that must not be split apart: one person's, one scaffold's, and copies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from svmcli.dataset.roles import Roles
from svmcli.dataset.targets import Target
from svmcli.errors import import_extra
from svmcli.files.table import Table
from svmcli.steps import Columns
from svmcli.steps.engine.category import Levels
from svmcli.steps.molecules import parse_molecules

# With a smaller share of repeated rows, keeping copies together costs nothing and is not weighed.
MIN_REPEATED_SHARE = 0.25
# Rows repeat by chance if a new row would equal a known one at least this often.
MIN_CHANCE_OF_REPEAT = 0.5
# Rows do not repeat by chance in more columns than this.
MAX_CHANCE_COLUMNS = 1000
# A column of numbers with more distinct values is a measurement rather than a set of levels.
MAX_LEVELS = 20


def value_codes(column: pd.Series) -> np.ndarray:
    """Return a code for each distinct value. Each missing cell gets a code of its own."""
    codes = column.factorize(sort=True)[0]
    missing = codes < 0
    codes[missing] = codes.max(initial=-1) + 1 + np.arange(missing.sum())
    return codes


def repeat_by_chance(
    columns: Columns, roles: Roles, target: Target, y: np.ndarray, hashes: np.ndarray
) -> bool:
    """Return whether so few distinct rows are possible that new data would repeat these.

    That is the case if a row put together at random, column by column, is usually one of them.
    """
    if len(pd.unique(hashes)) > (1 - MIN_REPEATED_SHARE) * len(hashes):
        return False
    if roles.text or roles.smiles or len(columns.kinds) > MAX_CHANCE_COLUMNS:
        return False
    _, first, counts = np.unique(hashes, return_index=True, return_counts=True)
    numbers = y[first] if target.task == "regression" else None
    chances = np.ones(len(first))
    joint = np.zeros(len(first), np.intp)
    for codes, share_seen in _variables(columns.take(first), numbers):
        chances *= share_seen * (np.bincount(codes, counts) / len(hashes))[codes]
        joint = pd.factorize(joint * len(first) + codes)[0]
        if chances[np.unique(joint, return_index=True)[1]].sum() < MIN_CHANCE_OF_REPEAT:
            return False
    return True


def _variables(columns: Columns, y: np.ndarray | None) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each variable's codes, and the share of its possible values that occur.

    Adjacent indicators of one category make one variable. A column that only restates an earlier
    one makes none.
    """
    values = [(columns.values([name])[0], name in columns.categories) for name in columns.kinds]
    if y is not None:
        values.append((y, False))
    earlier: list[np.ndarray] = []
    indicators = np.zeros(len(columns), np.intp)
    for column, is_category in values:
        distinct, codes = np.unique(column, return_inverse=True)
        if len(distinct) == 1 or any(_determines(other, codes) for other in earlier):
            continue
        if len(distinct) == 2:
            if (indicators * codes).any():
                yield indicators, 1.0
                indicators = np.zeros(len(columns), np.intp)
            indicators = indicators + codes * (indicators.max() + 1)
        else:
            yield codes, 1.0 if is_category else _share_seen(distinct)
        if 2 * len(distinct) <= len(columns):
            earlier.append(codes)
    yield indicators, 1.0


def _determines(first: np.ndarray, second: np.ndarray) -> bool:
    return len(pd.unique(first * len(first) + second)) == first.max() + 1


def _share_seen(distinct: np.ndarray) -> float:
    """Estimate the share of a number's possible values that occur, from the steps between them."""
    steps = np.diff(distinct[~np.isnan(distinct)])
    if len(steps) < MAX_LEVELS:
        return 1.0
    return float(steps.min() / np.median(steps))


def groups_in(table: Table, roles: Roles) -> np.ndarray | None:
    """Return a code for each row's group in new data, or None if the rows are independent."""
    if roles.scaffolds and roles.smiles[0] in table.frame:
        return scaffold_codes(table.frame[roles.smiles[0]])
    if roles.group is not None and roles.group in table.frame:
        return value_codes(table.frame[roles.group])
    return None


def scaffold_codes(smiles: pd.Series) -> np.ndarray:
    """Return a code for each molecule's Murcko scaffold: its rings and the links between them.

    Molecules without a ring share the empty scaffold. A text that is no molecule stands alone.
    """
    murcko = import_extra("rdkit.Chem.Scaffolds.MurckoScaffold", "molecules", "--group scaffold")
    codes, texts = smiles.factorize()
    molecules = parse_molecules(Levels([str(text) for text in texts]))
    scaffolds = [
        f"unreadable {text}" if molecule is None else murcko.MurckoScaffoldSmiles(mol=molecule)
        for text, molecule in zip(texts, molecules, strict=True)
    ]
    return value_codes(pd.Series(np.array([*scaffolds, None], object)[codes]))
