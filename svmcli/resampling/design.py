"""What is known of the rows to be split: classes, strata, duplicates, groups and times."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed

QUARTILES = 4
ROWS_PER_BIN = 20
MAX_LEVELS = 5  # a number with no more values than this is a category

_COLUMNS = ("classes", "strata", "hashes", "groups", "times", "folds")
_OPTIONS = {"groups": "--group", "times": "--time", "folds": "--fold-column"}


@dataclass(frozen=True, eq=False)
class Design:
    """The rows to split. Every array has one entry a row.

    classes: class codes, with their names in `labels`. Splits are stratified by them.
    strata: floats (a numeric target), cut at their quartiles, or the integer codes of a category.
    hashes: uint64, equal for identical rows. With them, the order of the rows does not matter.
    groups: sortable values; rows that share one stay together.
    times: numbers or datetimes; rows are tested only on models of earlier rows.
    folds: sortable values that name each row's fold.
    """

    rows: int
    classes: np.ndarray | None = None
    labels: tuple[str, ...] = ()
    strata: np.ndarray | None = None
    hashes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    folds: np.ndarray | None = None

    def __post_init__(self) -> None:
        given = {o: getattr(self, n) for n, o in _OPTIONS.items() if getattr(self, n) is not None}
        if len(given) > 1:
            raise SvmError(f"{' and '.join(given)} cannot be combined", cure="give one of them")
        for option, values in given.items():
            if missing := int(pd.isna(values).sum()):
                raise SvmError(
                    f"the column is empty in {missing} of {self.rows} rows",
                    option,
                    "fill in or remove those rows",
                )

    def take(self, rows: np.ndarray) -> "Design":
        """The design of the rows with those indices."""
        kept = {n: getattr(self, n)[rows] for n in _COLUMNS if getattr(self, n) is not None}
        return replace(self, rows=len(rows), **kept)

    def names(self, codes: np.ndarray) -> str:
        """Classes as a message names them."""
        names = listed(self.labels[code] if self.labels else code for code in codes)
        return f"class {names}" if len(codes) == 1 else f"classes {names}"

    def stratum_codes(self) -> np.ndarray:
        """One code a row, in order of class and then of stratum."""
        codes = np.zeros(self.rows, np.intp)
        if self.strata is not None:
            codes = _bins(self.strata) if self.strata.dtype.kind == "f" else ranks(self.strata)
        if self.classes is not None:
            codes = ranks(self.classes.astype(np.intp) * (codes.max(initial=0) + 1) + codes)
        return codes


def ranks(values: np.ndarray) -> np.ndarray:
    """0 for the smallest value, 1 for the next, and so on; missing values come last."""
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]


def _bins(values: np.ndarray) -> np.ndarray:
    """Quartile bins, closed on the right; fewer on few rows. Missing values have their own."""
    known = values[~np.isnan(values)]
    if len(pd.unique(known)) <= MAX_LEVELS:
        return ranks(values)
    count = min(QUARTILES, len(known) // ROWS_PER_BIN)
    cuts = np.unique(np.quantile(known, np.arange(1, count) / max(count, 1)))
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
